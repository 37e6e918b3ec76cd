"""Maximum differentiation competition (Wang & Simoncelli 2008)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from metamerlab.errors import InputError
from metamerlab.progress import Progress
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.probes.space import descend, periphery, response_near, ticker
from metamerlab.stimuli.synthesis.mending import Rounding, rounded
from metamerlab.stimuli.synthesis.metamers import generator, model_input
from metamerlab.stimuli.tensors import Image, checked_image, choose_device, to_image, to_tensor

INDICES = ("mse", "ssim", "ms-ssim", "nlpd")
"""Indices of image quality. The two similarities become distances as one minus their value."""
Metric = PoolingModel | str
ImageDistance = Callable[[Tensor], Tensor]
"""How far each of a batch of images is from the reference."""
HELD_WITHIN = 0.01
ROUNDS, STIFFNESS = 4, 5.0
LOG_FLOOR = 0.01
"""Keeps the logarithm finite as the varied metric nears 0."""


@dataclass(frozen=True)
class MadPair:
    """Two images that one metric finds equally far from the reference, and the other does not."""

    best: Image
    worst: Image
    held: tuple[float, float]
    """The held metric, for the best image and the worst."""
    varied: tuple[float, float]
    residual: float
    """The larger relative departure of `held` from its value for the noisy start."""

    @property
    def converged(self) -> bool:
        """Whether the held metric stayed within 1%."""
        return self.residual <= HELD_WITHIN

    @property
    def ratio(self) -> float:
        """How many times worse the varied metric finds the worst image than the best."""
        return self.varied[1] / max(self.varied[0], 1e-12 * self.varied[1], 1e-30)


def distance_from(reference: Tensor, metric: Metric) -> ImageDistance:
    """A metric's distance from a reference of shape (1, channels, height, width)."""
    if isinstance(metric, PoolingModel):
        respond = response_near(metric.to(reference.device), reference)
        origin = respond(reference).detach()
        return lambda images: torch.linalg.vector_norm(respond(images) - origin, dim=1)
    if metric == "mse":
        return lambda images: (images - reference).square().mean((1, 2, 3))
    if metric not in INDICES:
        raise InputError(f"There is no index '{metric}'. Use {', '.join(INDICES)}, or a model.")
    least_px = {"ssim": 11, "ms-ssim": 176, "nlpd": 64}[metric]
    if reference.shape[1] != 1 or min(reference.shape[2:]) < least_px:
        raise InputError(f"{metric} takes gray images of at least {least_px} pixels on each side.")
    if metric == "ssim":
        return _dissimilarity_from(reference)
    from plenoptic import metric as indices

    index = partial(getattr(indices, metric.replace("-", "_")), reference)
    return lambda images: index(images)[:, 0] if metric == "nlpd" else 1 - index(images)[:, 0]


def _dissimilarity_from(reference: Tensor) -> ImageDistance:
    """One minus SSIM. A separable window makes it several times quicker than plenoptic's."""
    taps = (torch.arange(-5, 6).to(reference).square() / (-2 * 1.5**2)).softmax(0)

    def local_means(*maps: Tensor) -> tuple[Tensor, ...]:
        # Unpadded, SSIM hardly sees the edges, and all of the distortion would go there.
        planes = functional.pad(torch.cat(maps).transpose(0, 1), [5] * 4, "reflect")
        planes, count = planes.contiguous(memory_format=torch.channels_last), planes.shape[1]
        for window in (taps[:, None], taps[None]):
            planes = functional.conv2d(planes, window.expand(count, 1, -1, -1), groups=count)
        return planes[0].contiguous().chunk(len(maps))

    mean, power = local_means(reference, reference.square())

    def distance(images: Tensor) -> Tensor:
        own_mean, own_power, cross = local_means(images, images.square(), images * reference)
        product, squares = mean * own_mean, mean.square() + own_mean.square()
        luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
        structure = (2 * (cross - product) + 0.03**2) / (power + own_power - squares + 0.03**2)
        return 1 - (luminance * structure).mean((1, 2))

    return distance


def mad_competition(
    image: ArrayLike,
    held: Metric,
    varied: Metric,
    *,
    noise: float = 0.03,
    seed: int = 0,
    evaluations: int = 200,
    rounding: Rounding | None = None,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
) -> MadPair:
    """Add noise to `image`, then make it best and worst by one metric while another stays put.

    Parameters
    ----------
    image
        The reference, in linear luminance.
    held, varied
        Each is a model, whose metric is the distance between its responses, or one of `INDICES`.
    noise
        The standard deviation of the white noise that sets the held metric's value.
    evaluations
        Of both metrics with their gradients. More of them push the two images farther apart.
    rounding
        What the display does to an image. The results have been through it, and are measured
        against the reference rounded alike.
    """
    if not 0 < noise <= 0.5:
        raise InputError(f"The noise must be above 0 and at most 0.5, not {noise}.")
    place = choose_device(device)
    shown = rounding or (lambda image: image)
    pixels = shown(checked_image(image, "The image"))
    reference = to_tensor(pixels)[None].to(place)
    movable = torch.tensor(True)
    for model in (metric for metric in (held, varied) if isinstance(metric, PoolingModel)):
        model_input(pixels, model, "The image")
        movable = movable & periphery(model)
    hold, vary = distance_from(reference, held), distance_from(reference, varied)
    white = torch.randn(reference.shape, generator=generator(seed)) * movable
    images = (reference + noise * white.to(place)).clamp(0, 1).repeat(2, 1, 1, 1)
    with torch.no_grad():
        goal, usual = hold(images[:1]), vary(images[:1])
    if not (goal > 0 and usual > 0):
        raise InputError(f"A metric does not see noise of {noise} on this image. Use more noise.")
    # An augmented Lagrangian on logarithms, so that neither metric's units matter.
    signs = goal.new_tensor([1, -1])
    pull = goal.new_zeros(2)
    scale = 0.1 * noise**2 * reference.numel()
    tick = ticker(progress, evaluations)

    def loss(trial: Tensor) -> Tensor:
        drift, aim = (hold(trial) / goal).log(), (vary(trial) / usual + LOG_FLOOR).log()
        return scale * (signs * aim + pull * drift + STIFFNESS * drift**2)

    for _ in range(ROUNDS):
        images = descend(loss, images, movable, max(evaluations // ROUNDS, 1), tick)
        with torch.no_grad():
            pull += 2 * STIFFNESS * (hold(images) / goal).log()
    with torch.no_grad():
        images = _restore(images, reference, hold, goal, shown)
        values = hold(images)
        return MadPair(
            best=to_image(images[0]),
            worst=to_image(images[1]),
            held=tuple(values.tolist()),
            varied=tuple(vary(images).tolist()),
            residual=float(np.abs((values / goal).cpu().numpy() - 1).max()),
        )


def _restore(
    images: Tensor, reference: Tensor, hold: ImageDistance, goal: Tensor, shown: Rounding
) -> Tensor:
    """Scale each distortion until the held metric, after rounding, is nearest to its goal."""
    factor = goal.new_ones(len(images))
    nearest = goal.new_full((len(images),), torch.inf)
    result = images.clone()
    stride = torch.full_like(factor, 0.05)
    sides = torch.zeros_like(factor)
    bracketed = torch.zeros_like(factor, dtype=torch.bool)
    for _ in range(30):
        trial = rounded(reference.lerp(images, factor[:, None, None, None]).clamp(0, 1), shown)
        miss = hold(trial) / goal - 1
        result[miss.abs() < nearest] = trial[miss.abs() < nearest]
        nearest = torch.minimum(nearest, miss.abs())
        if nearest.max() < HELD_WITHIN / 20:
            break
        bracketed |= miss.sign() * sides < 0
        sides, stride = miss.sign(), torch.where(bracketed, stride / 2, stride)
        factor = factor * (-sides * stride).exp()
    return result
