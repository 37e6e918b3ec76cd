"""What a model keeps and predicts, measured on a photograph that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from metamerlab.errors import InputError
from metamerlab.formats.photographs import Photograph, find
from metamerlab.formats.protocol.stimuli import Encoding
from metamerlab.stimuli.framing import frame
from metamerlab.stimuli.image_files import read_image, to_gray
from metamerlab.stimuli.images import Image
from metamerlab.stimuli.symbols import gabor
from metamerlab.stimuli.symbols.blocks import blocks_of
from metamerlab.stimuli.symbols.confabulation import SymbolField
from metamerlab.stimuli.symbols.fill import fill
from metamerlab.stimuli.symbols.gabor import Floats32
from metamerlab.stimuli.symbols.model import SymbolModel
from metamerlab.stimuli.symbols.training import HELD_OUT
from metamerlab.stimuli.symbols.vocabulary import BLANK, ORBIT, gains, quantize, unit

COVERAGE_DEG = 50.0
SIDES_PX = 256, 1024
"""The least side of a held-out photograph, and the most of it that is used."""
PREDICTED_SITES = 1000
POOR_CONTINUATION = 0.7
LINE_ANGLES_DEG = 0, 25, 50, 100, 135, 170
LINE_WIDTH_PX, LINE_HOLE_PX = 3, 20


@dataclass(frozen=True)
class ScaleChecks:
    """A figure is None where the scale has no symbols, or the photograph no contrast."""

    wavelength_px: int
    symbols: int
    """Those that were seen often enough to keep."""
    links: int
    """Those that are stored, within the scale and to the next finer one."""
    coverage: float | None = None
    """The share of jets that lie within `COVERAGE_DEG` of a symbol."""
    angle_95_deg: float | None = None
    """The angle within which 95% lie."""
    predicted: float | None = None
    """How often the neighbors' choice is the symbol that is there."""
    commonest: float | None = None
    """How often the commonest symbol of training is there."""
    level2_symbols: int = 0
    level2_saving: float | None = None
    level2_saving_shuffled: float | None = None


@dataclass(frozen=True)
class Checks:
    """The results of `check_model`."""

    inverse_error: float
    """The largest, in lightness from 0 to 1, after going to jets and back."""
    rebuilt_db: float
    """Peak signal to noise, with each jet turned to its symbol. Gains and residuals are kept."""
    rebuilt_random_db: float
    line: dict[str, float]
    """The mean correlation of a fill with a hidden line, by what was done to the links."""
    scales: tuple[ScaleChecks, ...]

    @property
    def fills_poorly(self) -> bool:
        """Whether a fill follows a hidden line too loosely to be of use."""
        return self.line["learned"] < POOR_CONTINUATION


def read_held_out(entry: str = HELD_OUT, encoding: Encoding = "auto") -> tuple[Photograph, Image]:
    """One photograph, and its middle in gray."""
    photograph, *others = find(entry, Path())
    if others:
        raise InputError(f"{entry}: the held-out photograph is one file. Name one.")
    image = to_gray(read_image(photograph.path, "auto" if entry == HELD_OUT else encoding).image)
    rows, columns = np.minimum(image.shape, SIDES_PX[1]).tolist()
    image = frame(image, (rows, columns), "crop", entry)
    if min(rows, columns) < SIDES_PX[0] or not np.ptp(image):
        raise InputError(f"{entry}: is uniform, or under {SIDES_PX[0]} pixels a side. Use another.")
    return photograph, image


def rebuilt(jets: gabor.Jets, vocabularies: Sequence[Floats32]) -> Floats32:
    """The image in which each jet has the direction of its symbol."""
    planes = [
        vocabulary[quantize(plane, vocabulary, 0)] * gains(plane)[..., None]
        for plane, vocabulary in zip(jets.planes, vocabularies, strict=True)
    ]
    return gabor.invert(replace(jets, planes=tuple(planes)))


def random_vocabularies(model: SymbolModel, rng: np.random.Generator) -> list[Floats32]:
    """As many symbols as the model kept, in random directions."""
    return [unit(rng.standard_normal(v.shape, np.float32) * (v != 0)) for v in model.vocabularies]


def decibels(image: Floats32, truth: Floats32) -> float:
    """Peak signal to noise."""
    return float(-10 * np.log10(np.mean((image - truth) ** 2, dtype=float) + 1e-20))


def line_across_hole(angle_deg: float, contrast: float) -> tuple[Image, np.ndarray]:
    """A line on gray, and the mask of a hole over its middle."""
    y, x = np.indices((5 * LINE_HOLE_PX,) * 2) - 2.5 * LINE_HOLE_PX
    distance = np.abs(x * np.sin(np.radians(angle_deg)) + y * np.cos(np.radians(angle_deg)))
    image = 0.5 * (1 + contrast * (LINE_WIDTH_PX / 2 + 0.5 - distance).clip(0, 1))
    return image.astype(np.float32), np.hypot(x, y) <= LINE_HOLE_PX


def line_correlation(model: SymbolModel) -> float:
    """The mean over light and dark lines at several angles."""
    found = []
    for index, angle_deg in enumerate(LINE_ANGLES_DEG):
        image, hole = line_across_hole(angle_deg, 0.7 * (-1) ** index)
        found.append(np.corrcoef(fill(image, hole, model=model)[hole], image[hole])[0, 1])
    return float(np.mean(found))


def _check_scale(
    field: SymbolField, scale: int, jets: Floats32, rng: np.random.Generator
) -> ScaleChecks:
    model = field.model
    vocabulary = field.model.vocabularies[scale]
    links = model.within[scale].counts.nnz + (model.across[scale - 1].counts.nnz if scale else 0)
    checks = ScaleChecks(2 * gabor.STRIDES_PX[scale], int(vocabulary.any(1).sum()), links)
    symbols = quantize(jets, vocabulary)
    seen = symbols != BLANK
    blocks = blocks_of(symbols)
    level2 = model.level2[scale]
    if not len(blocks):
        return checks
    cosines = (unit(jets[seen]) * vocabulary[symbols[seen]]).sum(1)
    angles_deg = np.degrees(np.arccos(cosines.clip(-1, 1)))
    sites = rng.permutation(np.argwhere(seen))[:PREDICTED_SITES]
    chosen = field.excitation(scale, field.votes(scale, sites), len(sites)).argmax(1)
    return replace(
        checks,
        coverage=float(np.mean(angles_deg <= COVERAGE_DEG)),
        angle_95_deg=float(np.percentile(angles_deg, 95)),
        predicted=float(np.mean(chosen == symbols[tuple(sites.T)])),
        commonest=float(
            np.mean(symbols[seen] // ORBIT == model.seen[scale].argmax() // ORBIT) / ORBIT
        ),
        level2_symbols=level2.counts.shape[2],
        level2_saving=level2.saving(blocks),
        level2_saving_shuffled=level2.saving(rng.permutation(blocks.ravel()).reshape(blocks.shape)),
    )


def check_model(model: SymbolModel, image: Image, rng: np.random.Generator) -> Checks:
    """Measure each level on a gray image in linear light."""
    truth = gabor.lightness(image)
    jets = gabor.analyze(truth)
    field = SymbolField(model, truth, np.full_like(truth, -np.inf))
    controls = {
        "learned": model,
        "shuffled": model.with_shuffled_links(rng),
        "removed": model.without_links(),
    }
    return Checks(
        float(np.abs(gabor.invert(jets) - truth).max()),
        decibels(rebuilt(jets, model.vocabularies), truth),
        decibels(rebuilt(jets, random_vocabularies(model, rng)), truth),
        {name: line_correlation(control) for name, control in controls.items()},
        tuple(_check_scale(field, *at, rng) for at in enumerate(gabor.mirrored_planes(truth))),
    )
