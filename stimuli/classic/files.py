"""A maker's stimuli as files, without a protocol: the function behind ``stim``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.pair_sets import PictureList, check_ready_path, write_ready
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import validate
from metamerlab.formats.stimulus_set import StimulusSet
from metamerlab.geometry import Geometry
from metamerlab.progress import Progress
from metamerlab.stimuli.makers import Request, plan

SET_SEEDS = {"texture-noise": 15}
"""Exemplars in a set, where the published experiments had more than a protocol's three."""


@dataclass(frozen=True)
class Written:
    """What `write_stimuli` left."""

    path: Path
    images: int
    unconverged: int
    series: tuple[str, ...]
    level: str
    """What `levels` measure."""
    levels: tuple[float, ...]
    protocol: Path | None
    """For a set, the protocol that shows it."""


def write_stimuli(
    maker: str,
    out: Path | str,
    geometry: Geometry,
    options: Mapping[str, Any] | None = None,
    *,
    photographs: Sequence[str] = (),
    levels: Sequence[float] = (),
    replace: bool = False,
    device: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Written:
    """Write a maker's whole design as a set (``.h5``), or one image (``.png`` or ``.npy``).

    The one image is the first series' test, at the level given or else the highest.

    Parameters
    ----------
    maker, options, photographs, levels, settings
        As in a protocol's ``[stimuli]``. Paths are relative to the current folder.
    replace
        As for `write_ready`.
    """
    out = Path(out)
    if out.suffix.lower() not in (".h5", ".npy", ".png"):
        raise InputError(f"{out}: end the name in .h5 for a set, or in .png or .npy for one image.")
    if single := out.suffix.lower() != ".h5":
        settings.setdefault("seeds", 1)
    else:
        check_ready_path(out, replace=replace)
        settings.setdefault("seeds", SET_SEEDS.get(maker, 3))
    # The size is the geometry's.
    settings |= {"maker": maker, "width_deg": 1, "height_deg": 1, "levels": levels}
    settings |= {"options": dict(options or {}), "photographs": photographs}
    asked = validate(StimulusSettings, settings, maker)
    request = Request(asked, geometry, Path(), device=device).with_photographs()
    wanted = plan(request)
    if single:
        return _write_one(wanted, out, request)
    protocol = write_ready(
        out, wanted, geometry, color=asked.color, replace=replace, progress=progress
    )
    with StimulusSet(out) as stored:
        missed = sum(not s.quality.converged for s in stored.stimuli.values() if s.quality)
    listed = wanted.listed
    series = tuple(dict.fromkeys(p.series for p in listed.pairs))
    made = tuple(sorted({p.level for p in listed.pairs}))
    return Written(out, len(wanted.pictures), missed, series, listed.level, made, protocol)


def _write_one(wanted: PictureList, out: Path, request: Request) -> Written:
    from metamerlab.stimuli.image_files import check_output, write_image

    photographs = [photograph.path for photograph in request.photographs.values()]
    if max(len(request.settings.levels), len(photographs), request.seeds) > 1:
        raise InputError(f"{out}: one image has one level, photograph and seed. Name an .h5 set.")
    check_output(out, *photographs)
    pairs = wanted.listed.pairs
    missed = list[bool]()
    pair = max((p for p in pairs if p.series == pairs[0].series), key=lambda p: p.level)

    @cache
    def pixels(key: str) -> Any:
        picture, needs = wanted.pictures[key]
        drawn = picture.draw(*map(pixels, needs))
        missed.append(not getattr(drawn, "converged", True))
        return np.asarray(getattr(drawn, "image", drawn), np.float32)

    write_image(out, pixels(pair.test))
    return Written(
        out, 1, int(any(missed)), (pair.series,), wanted.listed.level, (pair.level,), None
    )
