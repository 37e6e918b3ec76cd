"""How many examples it takes to tell drawn cars from airplanes, with and without invariance."""

from dataclasses import dataclass

import numpy as np
import PIL.Image
import PIL.ImageDraw
import scipy.fft

from metamerlab.stimuli.invariance.hmax import MAX_BANDS, gabors
from metamerlab.stimuli.invariance.recognition import Array

EXAMPLES = (1, 2, 3, 5, 10, 20)
IMAGES, SPLITS = 100, 100
SIZE_PX, SHIFT_PX = 64, 14


@dataclass(frozen=True)
class SampleComplexity:
    """A nearest-neighbor classifier's proportion correct, by correlation distance."""

    correct: dict[str, Array]
    """For aligned pixels, translated pixels and the invariant code: (splits, `EXAMPLES`)."""
    shown: dict[str, Array]
    """A few of the aligned and of the translated images."""


def _vehicle(airplane: bool, rng: np.random.Generator) -> Array:
    """A white silhouette, 24 to 32 pixels long, in the middle of a black image."""
    canvas = PIL.Image.new("F", (4 * SIZE_PX, 4 * SIZE_PX))
    pen = PIL.ImageDraw.Draw(canvas)
    long, thick, top, place, lean = rng.uniform([12, 2, 4, -3, 1], [16, 4, 8, 3, 5])

    def at(*points: tuple[float, float]) -> list[tuple[float, float]]:
        return [(2 * SIZE_PX + 4 * x, 2 * SIZE_PX - 4 * y) for x, y in points]

    if airplane:
        pen.ellipse(at((-long, thick), (long, -thick)), 1)
        for side in (-1, 1):
            tip = place - 2 * lean, side * (top + 7)
            pen.polygon(at((place + 4, 0), tip, (place - 3, 0)), 1)
            pen.polygon(at((5 - long, 0), (-long, side * top), (-long, 0)), 1)
    else:
        pen.rectangle(at((-long, thick), (long, -thick)), 1)
        roof = (place - 8 + lean, top + 2), (place + 8 - lean, top + 2)
        pen.polygon(at((place - 9, 0), *roof, (place + 9, 0)), 1)
        for wheel in (5 - long, long - 5):
            pen.ellipse(at((wheel - 3, 3 - thick), (wheel + 3, -3 - thick)), 1)
    return np.asarray(canvas.reduce(4), float)


def translation_signatures(images: Array) -> Array:
    """Sums of squared dot products with every circular shift of each of S1's 64 filters.

    By Parseval's theorem, each is an image's power spectrum weighted by a filter's.
    """
    shape = images.shape[1:]
    filters = [scipy.fft.fft2(gabors(size), shape) for size in range(7, 7 + 4 * MAX_BANDS, 2)]
    powers = [abs(x.reshape(len(x), -1)) ** 2 for x in (scipy.fft.fft2(images), np.vstack(filters))]
    return np.asarray(powers[0] @ powers[1].T / np.prod(shape))


def sample_complexity(rng: np.random.Generator) -> SampleComplexity:
    """Draw 100 of each class, and test on those that are not among the examples."""
    label = np.repeat([False, True], IMAGES)
    aligned = np.stack([_vehicle(airplane, rng) for airplane in label])
    shifts = rng.integers(-SHIFT_PX, SHIFT_PX + 1, (len(label), 2))
    moved = np.stack([np.roll(x, shift, (0, 1)) for x, shift in zip(aligned, shifts, strict=True)])
    codes = {"aligned": aligned, "translated": moved, "invariant": translation_signatures(moved)}
    orders = rng.permuted(np.broadcast_to(np.arange(IMAGES), (SPLITS, 2, IMAGES)), axis=2)
    correct = {name: np.empty((SPLITS, len(EXAMPLES))) for name in codes}
    for name, code in codes.items():
        alike = np.corrcoef(code.reshape(len(code), -1))
        for split, k in np.ndindex(SPLITS, len(EXAMPLES)):
            order = orders[split] + [[0], [IMAGES]]
            known, unseen = order[:, : EXAMPLES[k]].ravel(), order[:, EXAMPLES[k] :].ravel()
            nearest = known[alike[np.ix_(unseen, known)].argmax(1)]
            correct[name][split, k] = np.mean(label[nearest] == label[unseen])
    few = [0, 1, 2, -3, -2, -1]
    return SampleComplexity(correct, {"aligned": aligned[few], "translated": moved[few]})
