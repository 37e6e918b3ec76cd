"""Looking at any images through a model: the functions behind ``diff``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from numpy.typing import ArrayLike

from metamerlab.errors import InputError
from metamerlab.formats.figures import check_figure_name, save_figure
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.geometry import Projection, WindowShape
from metamerlab.registry import Border
from metamerlab.stimuli.diff.blocks import blocks_of, tidy
from metamerlab.stimuli.diff.difference import Difference
from metamerlab.stimuli.diff.places import error_map, error_shares
from metamerlab.stimuli.framing import into_range
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.single import choose_model, geometry_of, located, read_as
from metamerlab.stimuli.synthesis.likeness import measure_likeness
from metamerlab.stimuli.tensors import choose_device, to_tensor

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Difference", "diff", "statistics"]

SWEEP = 0.5, 0.7, 1.4, 2
"""The other scalings that are tried, as multiples of the one given."""


@torch.no_grad()
def diff(
    target: Path | str | ArrayLike,
    image: Path | str | ArrayLike,
    *,
    model: str,
    scaling: float | None = None,
    ppd: float | None = None,
    sweep: Sequence[float] | None = None,
    layers: Sequence[str] | None = None,
    scales: int | None = None,
    window: WindowShape | None = None,
    aspect: float | None = None,
    overlap: float | None = None,
    acuity: bool = False,
    color: bool | None = None,
    encoding: Encoding = "auto",
    luminance_range: tuple[float, float] = (0.0, 1.0),
    fixation: tuple[float, float] | None = None,
    fovea: float = 0.5,
    projection: Projection = "linear",
    eccentricity: float | None = None,
    border: Border | None = None,
    highpass: bool = True,
    groups_off: Sequence[str] | None = None,
    max_band_error: float | None = None,
    device: str | None = None,
    figure: Path | str | None = None,
) -> Difference:
    """Measure `image` as a metamer of `target`, whoever made it.

    The keywords that it shares with `metamer` mean the same. `luminance_range` moves only the
    target's black and white, as it does there.

    Parameters
    ----------
    sweep
        Other scalings at which to take the band error. By default from half to twice `scaling`.
    figure
        A ``.png``, ``.pdf`` or ``.svg`` to draw `Difference.plot` in.

    Examples
    --------
    >>> import numpy as np
    >>> gray = np.full((32, 32), 0.5)
    >>> round(diff(gray, 1.1 * gray, model="luminance", scaling=1, ppd=8).band_error, 3)
    0.1
    """
    options = {
        "window": window,
        "aspect": aspect,
        "overlap": overlap,
        "acuity": acuity or None,
        "eccentricity_deg": eccentricity,
        "scales": scales,
        "highpass": None if highpass else False,
        "border": border,
        "groups_off": groups_off or None,
        "max_band_error": max_band_error,
    }
    choice = choose_model(model, scaling, layers, **options)
    others = [replace(choice, scaling=other) for other in _other_scalings(scaling, sweep)]
    sources = located(target, "The target"), located(image, "The image")
    if figure is not None:
        check_figure_name(figure)
        if Path(figure).resolve() in [x.resolve() for x in sources if isinstance(x, Path)]:
            raise InputError(f"{figure}: this is one of the two images. Choose another name.")
    first = into_range(read_as(sources[0], encoding, color), luminance_range)
    second = read_as(sources[1], encoding, first.ndim == 3)
    if first.shape != second.shape:
        name = sources[1] if isinstance(sources[1], Path) else "The image"
        raise InputError(
            f"{name}: has {second.shape[1]} × {second.shape[0]} pixels, and the target "
            f"{first.shape[1]} × {first.shape[0]}. Give two images of one size."
        )

    place = choose_device(device)
    geometry = geometry_of(first, scaling, ppd, fixation, projection)
    wanted, given = (to_tensor(x)[None].to(place) for x in (first, second))
    by_scaling = {}
    for other in others:
        made = other.make(geometry, first.ndim == 3, fovea).to(place)
        errors = made.criterion(made.statistics(wanted)).errors(made.statistics(given))
        by_scaling[other.scaling or 0] = float(errors.band)

    made = choice.make(geometry, first.ndim == 3, fovea).to(place)
    want, got = made.statistics(wanted), made.statistics(given)
    criterion = made.criterion(want)
    errors = criterion.errors(got)
    if scaling:
        by_scaling[scaling] = float(errors.band)
    blocks, shares = blocks_of(made, criterion.want), error_shares(criterion, got)
    columns = {"target": want, "image": got, "error_share": shares}
    tolerance = choice.tolerance(made)
    result = Difference(
        model=choice.label,
        target=first,
        image=second,
        band_error=float(errors.band),
        log_error=float(errors.log),
        group_errors=dict(zip(criterion.groups, errors.groups[0].tolist(), strict=True)),
        tolerance=tolerance,
        within_tolerance=bool(tolerance.met(errors)),
        error_map=float(errors.band) * error_map(made, criterion, blocks, shares, given) ** 0.5,
        likeness=measure_likeness(given[0], wanted[0], made.windows),
        by_scaling=dict(sorted(by_scaling.items())),
        table=partial(tidy, blocks, made.windows, columns),
    )
    if figure is not None:
        from matplotlib.figure import Figure

        save_figure(result.draw(Figure()), figure)
    return result


def _other_scalings(scaling: float | None, sweep: Sequence[float] | None) -> set[float]:
    if scaling is None:
        if sweep:
            raise InputError("--sweep is for models with a --scaling. Leave it out.")
        return set()
    if bad := [other for other in sweep or () if not 0 < other <= 3]:
        raise InputError(f"--sweep takes scalings above 0 and at most 3, not {bad[0]:g}.")
    usual = [min(float(f"{scaling * factor:.3g}"), 3) for factor in SWEEP]
    return set(sweep or usual) - {scaling}


@torch.no_grad()
def statistics(
    image: Path | str | ArrayLike,
    model: str | PoolingModel,
    *,
    scaling: float | None = None,
    ppd: float | None = None,
    color: bool | None = None,
    encoding: Encoding = "auto",
) -> "pd.DataFrame":
    """A model's statistics of an image: one row for each statistic under each window.

    The columns are its `group`, `name`, `scale`, `channel` and `orientation_deg`; the `window`'s
    number, its center (`x_px`, `y_px`, `eccentricity_deg`, and `angle_deg` counterclockwise from
    rightward) and `area_px`; and the `value`.

    Parameters
    ----------
    model
        A name, with `scaling` and `ppd` as for `metamer`. For other settings, a model itself.

    Examples
    --------
    >>> import numpy as np
    >>> table = statistics(np.full((32, 32), 0.5), "luminance", scaling=1, ppd=8)
    >>> set(table["name"]), round(float(table["value"].max()), 3)
    ({'mean luminance'}, 0.5)
    """
    source = located(image, "The image")
    if isinstance(model, str):
        pixels = read_as(source, encoding, color)
        choice = choose_model(model, scaling, None)
        model = choice.make(geometry_of(pixels, scaling, ppd), pixels.ndim == 3)
    elif scaling or ppd or color is not None:
        raise InputError("This model has its windows and its color. Leave out those keywords.")
    else:
        pixels = read_as(source, encoding, model.channels == 3)
    values = model.statistics(to_tensor(pixels)[None].to(model.opponent.device))
    matched = model.criterion(values).want
    return tidy(blocks_of(model, matched), model.windows, {"value": values})
