"""Whether the difference between a test and its reference survives a display's 256 levels."""

from itertools import takewhile

from metamerlab.calibration.luminance import MAX_DIFFERENCE_ERROR, DisplayTable
from metamerlab.experiment.selection import Family, Selection
from metamerlab.formats.profile import RigProfile
from metamerlab.formats.stimulus_set import StimulusSet


def lost_levels(selection: Selection, stored: StimulusSet, profile: RigProfile) -> list[str]:
    """A warning if rounding spoils some series' faintest levels, judged on one pair at each."""
    table = DisplayTable.from_profile(profile)
    lost = []

    def is_spoiled(family: Family) -> bool:
        reference, test = (stored.image(s.id) for s in selection.pairs[family][0])
        return table.difference_error(reference, test) > MAX_DIFFERENCE_ERROR

    for name, levels, images in selection.outline:
        spoiled = list(takewhile(is_spoiled, (Family(images[0], name, x) for x in levels)))
        if spoiled:
            lost.append(f"{name} up to {spoiled[-1].level:.3g}")
    if not lost:
        return []
    dither = "" if profile.screen.dither else ", or set screen.dither in the rig profile"
    return [
        f"Rounding to this display's levels changes the difference between test and reference by "
        f"over {MAX_DIFFERENCE_ERROR:.0%}: {', '.join(lost[:10])}. Use higher levels{dither}."
    ]
