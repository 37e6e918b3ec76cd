"""What `build` and the rig both say of a protocol's stimuli."""

from metamerlab.experiment.selection import Selection
from metamerlab.experiment.synthesis import cannot_be_repeated


def unconverged(selection: Selection) -> list[str]:
    """Metamers that miss the protocol's tolerances, with the cure for why they do."""
    if not selection.unconverged:
        return []
    first = selection.unconverged[0]
    count = f"{len(selection.unconverged)}, such as {first.id}"
    series = next(p.series for p in selection.listed.pairs if first.id in (p.test, p.reference))
    if first.scaling is None:
        return [
            f"Unconverged syntheses are in use: {count} in the series '{series}'. Build them from "
            "a protocol with a higher max_evaluations in its stimuli.options. If they stall, raise "
            "max_band_error there, and max_group_error for textures, and report that tolerance."
        ]
    assert first.quality
    if cannot_be_repeated(first):
        cure = (
            "An earlier release made them, and today's cannot be mixed with them. Leave out "
            f'{first.source}, or add set = "new-stimuli.h5" under [stimuli] and build all anew.'
        )
    elif first.quality.converged or not first.quality.starts:
        cure = "Run `metamerlab build`, which makes them again."
    elif first.quality.evaluations == first.settings.get("max_evaluations"):
        cure = "It ran out of evaluations. Raise the model's max_evaluations, and build again."
    else:
        cure = (
            "It stalled from every start, so more evaluations would not help. Large areas of pure "
            "black or white do this. Narrow stimuli.luminance_range, to [0.05, 0.95] or further, "
            f"or leave out {first.source}, and build again."
        )
    return [f"Unconverged {series} metamers would bias the critical scaling: {count}. {cure}"]


def near_copies(selection: Selection) -> list[str]:
    """Metamers that nearly reproduce their photograph."""
    copies = [s for s in selection.stimuli if s.quality and s.quality.near_copy]
    scalings = [s.scaling for s in copies if s.scaling]
    if not scalings:
        return []
    return [
        f"Near-copies of their photographs are in use: {len(scalings)}, at scalings up to "
        f"{max(scalings):g}. Chance performance on them says little about pooling. Larger images "
        "or scalings avoid it."
    ]
