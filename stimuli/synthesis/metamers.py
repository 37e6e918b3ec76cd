"""Making metamers, and judging them."""

import base64
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from metamerlab.errors import InputError
from metamerlab.stimuli.images import plot_image
from metamerlab.stimuli.models.base import Criterion, PoolingModel
from metamerlab.stimuli.synthesis.coarse import FULL_SIZE, from_coarse, pushing
from metamerlab.stimuli.synthesis.gamut import Gamut
from metamerlab.stimuli.synthesis.likeness import Likeness, Profile, measure_likeness
from metamerlab.stimuli.synthesis.memory import reusing_memory
from metamerlab.stimuli.synthesis.mending import Rounding, mend, rounded
from metamerlab.stimuli.synthesis.solver import Checkpoint, SolverProgress, Tolerance, solve
from metamerlab.stimuli.synthesis.tilt import Tilt
from metamerlab.stimuli.tensors import Image, checked_image, choose_device, to_image, to_tensor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RESTARTS = 2, 4, 4, 8
"""For each further start after a stall, the `widen` of `PoolingModel.settled`."""
MENDINGS = 1, 4
"""The same for each try at mending."""


@dataclass(frozen=True)
class Metamer:
    """A synthesized image, with the errors measured on exactly these pixels."""

    image: Image
    converged: bool
    band_error: float
    log_error: float
    group_errors: dict[str, float]
    near_copy: bool
    """Whether it has rebuilt the target in the outer half of the field."""
    likeness: Profile
    """(eccentricity in degrees, the finest octave's correlation with the target)."""
    statistics_per_pixel: float
    evaluations: int
    seconds: float
    starts: int = 1
    """More than one if the synthesis stalled."""
    mended: bool = False
    """Whether it missed its tolerance once rounded, and was solved again for those levels."""
    synthesis: str = "sampled"
    """Or "apart", if it was made as unlike its target as the tolerance allows."""
    octave_likeness: dict[int, Profile] = field(default_factory=dict)
    """`likeness` for every octave, by its period in pixels."""
    outer_likeness: dict[int, float] = field(default_factory=dict)
    """For each octave, over the outer half of the field."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the image, with its verdict, on `ax` or a new figure."""
        return plot_image(self.image, ax, repr(self))

    def summary(self) -> dict[str, object]:
        """Everything but the image."""
        return {name: value for name, value in vars(self).items() if name != "image"}

    def __repr__(self) -> str:
        height, width = self.image.shape[:2]
        verdict = "converged" if self.converged else "NOT converged"
        if self.near_copy:
            verdict += ", a near-copy"
        return f"Metamer({width} × {height}, {verdict}, band error {self.band_error:.2%})"

    def _repr_html_(self) -> str:
        from metamerlab.stimuli.image_files import as_png  # The core has no need of Pillow.

        png = base64.b64encode(as_png(self.image)).decode()
        return f'<img src="data:image/png;base64,{png}" alt="A metamer"><p>{self!r}</p>'


def generator(seed: int) -> torch.Generator:
    """A generator on the CPU, so that a seed gives the same start on every device."""
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    return torch.Generator().manual_seed(seed)


def model_input(values: ArrayLike, model: PoolingModel, name: str) -> Tensor:
    """A checked image of the size and color that `model` takes, as (channels, height, width)."""
    image = checked_image(values, name)
    expected = model.windows.shape + (() if model.channels == 1 else (3,))
    if image.shape != expected:
        raise InputError(f"{name} has shape {image.shape}, where {expected} is needed.")
    return to_tensor(image)


@torch.no_grad()
def judge(
    model: PoolingModel,
    criterion: Criterion,
    images: Tensor,
    targets: Tensor | None,
    tolerance: Tolerance,
    evaluations: Sequence[int],
    began_s: float,
) -> list[Metamer]:
    """Measure finished images. `began_s` is when work on them began, by `time.perf_counter`."""
    statistics = model.statistics(images)
    errors = criterion.errors(statistics)
    met, density = tolerance.met(errors), model.count(statistics) / images[0].numel()
    alike = [
        Likeness({}, {}) if targets is None else measure_likeness(image, targets[k], model.windows)
        for k, image in enumerate(images)
    ]
    return [
        Metamer(
            image=to_image(image),
            converged=bool(met[k]),
            band_error=float(errors.band[k]),
            log_error=float(errors.log[k]),
            group_errors=dict(zip(criterion.groups, errors.groups[k].tolist(), strict=True)),
            likeness=alike[k].finest,
            octave_likeness=alike[k].by_ring,
            outer_likeness=alike[k].outer,
            near_copy=alike[k].near_copy,
            statistics_per_pixel=density,
            evaluations=evaluations[k],
            seconds=(time.perf_counter() - began_s) / len(images),
        )
        for k, image in enumerate(images)
    ]


@reusing_memory()
def synthesize_batch(
    targets: Sequence[ArrayLike],
    model: PoolingModel,
    seeds: Sequence[int],
    *,
    apart: bool = False,
    start: ArrayLike | None = None,
    tolerance: Tolerance | None = None,
    rounding: Rounding | None = None,
    device: str | torch.device | None = None,
    progress: SolverProgress | None = None,
    checkpoint: Checkpoint | None = None,
) -> list[Metamer]:
    """`synthesize` for each target with its seed, all at once.

    A target that is listed several times, as the same object, is analyzed once.
    """
    began_s = time.perf_counter()
    tolerance = tolerance or Tolerance.default(model)
    place = choose_device(device)
    model.to(place)
    targets = list(targets)  # Going through an array twice would give new views of its rows.
    distinct = {id(target): target for target in targets}
    rows = [list(distinct).index(id(target)) for target in targets]
    wanted = torch.stack([model_input(x, model, "The target") for x in distinct.values()])
    with torch.no_grad():
        want = model.statistics(wanted.to(place))
    criterion = model.criterion({name: block[rows] for name, block in want.items()})
    wanted = wanted[rows]
    rngs = [generator(seed) for seed in seeds]
    noise = torch.stack([model.noise(x, rng) for x, rng in zip(wanted, rngs, strict=True)])
    aim = tolerance.scaled(tolerance.margin)
    wanted = wanted.to(place)
    noise = first = noise.to(place)
    if start is not None:
        first = model_input(start, model, "The starting image").to(place).expand_as(wanted)
    elif not (checkpoint and checkpoint.exists()):
        first = from_coarse(model, wanted, noise, aim, progress, apart)
    tilt = pushing(model, wanted, noise) if apart else None
    images, counts = _descend(model, criterion, first, wanted, aim, progress, tilt, checkpoint)
    made = judge(model, criterion, images, wanted, tolerance, counts.tolist(), began_s)
    for k, rng in enumerate(rngs):
        if start is None and not made[k].converged:
            target = wanted[k : k + 1]
            made[k] = _restarted(model, made[k], target, tolerance, aim, rng, progress, apart)
        if rounding:
            shown = as_rounded(model, made[k], to_image(wanted[k]), tolerance, rounding, progress)
            made[k] = replace(shown, image=rounding(shown.image))
    return [replace(metamer, synthesis="apart" if apart else "sampled") for metamer in made]


def _descend(
    model: PoolingModel,
    criterion: Criterion,
    first: Tensor,
    targets: Tensor,
    aim: Tolerance,
    progress: SolverProgress | None,
    tilt: Tilt | None,
    checkpoint: Checkpoint | None = None,
    widen: float = 1,
) -> tuple[Tensor, Tensor]:
    fovea = torch.from_numpy(model.windows.fovea()).to(first.device)

    def settle(images: Tensor) -> Tensor:
        return torch.where(fovea, targets, model.settled(images, targets, widen).clamp(0, 1))

    return solve(
        model,
        criterion,
        settle(first),
        ~fovea,
        aim,
        progress=progress,
        checkpoint=checkpoint,
        schedule=FULL_SIZE if model.coarser else None,
        settle=settle,
        tilt=tilt,
        gamut=Gamut.of(model, targets),
    )


@torch.no_grad()
def _restarted(
    model: PoolingModel,
    made: Metamer,
    target: Tensor,
    tolerance: Tolerance,
    aim: Tolerance,
    rng: torch.Generator,
    progress: SolverProgress | None,
    apart: bool,
) -> Metamer:
    """The best of a stalled metamer and its further starts, each from new noise."""
    began_s = time.perf_counter() - made.seconds
    criterion = model.criterion(model.statistics(target))
    best = to_tensor(made.image)[None].to(target.device)
    spent = made.evaluations
    starts = 1

    def excess(image: Tensor) -> float:
        return float(tolerance.excess(criterion.errors(model.statistics(image))))

    for widen in RESTARTS:
        if spent >= tolerance.max_evaluations or excess(best) <= 1:
            break
        left = replace(aim, max_evaluations=tolerance.max_evaluations - spent)
        noise = model.noise(target[0].cpu(), rng)[None].to(target.device)
        first = from_coarse(model, target, noise, left, progress, apart, widen)
        tilt = pushing(model, target, noise) if apart else None
        image, count = _descend(model, criterion, first, target, left, progress, tilt, widen=widen)
        best = min(best, image, key=excess)
        spent += int(count)
        starts += 1
    (judged,) = judge(model, criterion, best, target, tolerance, [spent], began_s)
    return replace(judged, starts=starts)


@torch.no_grad()
def as_rounded(
    model: PoolingModel,
    made: Metamer,
    target: Image,
    tolerance: Tolerance,
    rounding: Rounding,
    progress: SolverProgress | None = None,
) -> Metamer:
    """A metamer judged with it and its target rounded, and mended if only that makes it miss.

    An image that needs no mending is returned as it is.
    """
    began_s = time.perf_counter() - made.seconds
    place = model.opponent.device
    image, wanted = (to_tensor(x)[None].to(place) for x in (made.image, target))
    shown_target = rounded(wanted, rounding)
    criterion = model.criterion(model.statistics(shown_target))

    def judged(image: Tensor, evaluations: int) -> Metamer:
        shown = rounded(image, rounding)
        (result,) = judge(model, criterion, shown, shown_target, tolerance, [evaluations], began_s)
        kept = {"starts": made.starts, "synthesis": made.synthesis}
        return replace(result, image=to_image(image[0]), **kept)  # type: ignore[arg-type]

    result = judged(image, made.evaluations)
    if result.converged or not made.converged:
        return result
    for widen in MENDINGS:
        mended, count = mend(model, image, wanted, tolerance, rounding, progress, widen)
        result = judged(mended, result.evaluations + count)
        if result.converged:
            break
    return replace(result, mended=True)


def synthesize(
    target: ArrayLike,
    model: PoolingModel,
    *,
    seed: int = 0,
    apart: bool = False,
    start: ArrayLike | None = None,
    tolerance: Tolerance | None = None,
    rounding: Rounding | None = None,
    device: str | torch.device | None = None,
    progress: SolverProgress | None = None,
) -> Metamer:
    """Make an image that `model` cannot tell from `target`.

    Parameters
    ----------
    target
        Linear luminance in 0..1 of shape (height, width), or linear RGB of (height, width, 3).
    model
        It is moved to `device`. Reuse it to share its windows between calls.
    seed
        Of the starting noise. On a CPU with a fixed number of threads it fixes the result exactly.
    apart
        Whether to make it as unlike the target, and other seeds, as the tolerance allows.
    start
        An image to start from in place of noise.
    tolerance
        When to stop, with a margin for a display's levels. By default, the model's own.
    rounding
        What storing or showing will do to the image. The result has been through it, and is
        judged against the target rounded alike.
    device
        By default CUDA if there is one, and else the CPU.
    progress
        Called with the evaluations so far and the band error.

    Returns
    -------
    Metamer
        Within 0..1, with the target's fovea. Look at `converged` before using it.

    Examples
    --------
    >>> import numpy as np
    >>> from metamerlab.geometry import Geometry
    >>> from metamerlab.stimuli.models import LuminanceModel
    >>> from metamerlab.stimuli.windows import FoveatedWindows
    >>> ramp = np.tile(np.linspace(0.2, 0.8, 64), (64, 1))
    >>> model = LuminanceModel(FoveatedWindows(Geometry(64, 64, 8.0), scaling=0.5))
    >>> synthesize(ramp, model).converged
    True
    """
    return synthesize_batch(
        [target],
        model,
        [seed],
        apart=apart,
        start=start,
        tolerance=tolerance,
        rounding=rounding,
        device=device,
        progress=progress,
    )[0]
