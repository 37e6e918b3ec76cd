"""Planning a protocol before it is built, when only its maker knows the series."""

from functools import partial, update_wrapper
from pathlib import Path

from metamerlab.analysis import planning
from metamerlab.formats.pairs import Outline, outline_of
from metamerlab.formats.profile import read_profile
from metamerlab.formats.protocol import profile_path, read_protocol


def _ask_maker(protocol: Path) -> Outline:
    from metamerlab.stimuli import makers

    settings = read_protocol(protocol).stimuli
    profile = read_profile(profile_path(protocol))
    geometry = settings.geometry(profile.screen.pixels_per_degree)
    request = makers.Request(settings, geometry, protocol.parent, profile)
    listed = makers.plan(request.with_photographs()).listed
    return outline_of(listed.part(settings.series, ()).pairs)


plan = update_wrapper(partial(planning.plan, ask_maker=_ask_maker), planning.plan)
