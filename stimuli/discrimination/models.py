"""A trained code with what it was trained on: training, storing, and the thresholds it predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metamerlab.errors import InputError
from metamerlab.formats.learned import cached, check_destination, read_learned, write_learned
from metamerlab.progress import Progress
from metamerlab.stimuli.discrimination.base import (
    GAMMA,
    Code,
    CodingGoal,
    Floats,
    about,
    checked_rows,
)
from metamerlab.stimuli.discrimination.ppa import PPA
from metamerlab.stimuli.discrimination.rbig import RBIG
from metamerlab.stimuli.discrimination.samples import Reading, Samples, chromaticities, read_samples
from metamerlab.stimuli.discrimination.spca import SPCA
from metamerlab.stimuli.discrimination.unfolding import spread

DensityMethod = Literal["rbig", "ppa", "spca"]
METHODS: dict[DensityMethod, type[Code]] = {"rbig": RBIG, "ppa": PPA, "spca": SPCA}
KIND, LAYOUT = "density", 1
EXAMPLES = 2000
NEIGHBORS = 10
QUICK_VALUES = 100_000
"""So many are fitted too soon for progress to be worth showing."""


@dataclass(frozen=True)
class Thresholds:
    """The ellipse, or ellipsoid, of steps that are just noticeable from each point."""

    radii: Floats
    """(points, axes), the longest first. At a typical training sample, their product is 1."""
    directions: Floats
    """(points, axes, coordinates), as unit vectors whose largest entry is positive."""
    inside: NDArray[np.bool_]
    """Where this is false, the training data say nothing, and the prediction is a guess."""


@dataclass(frozen=True)
class DensityModel:
    """What `learn density` stores."""

    code: Code
    examples: Samples
    """A random part of the training samples, by which the model knows where its data lie."""
    rows: int
    """How many there were."""
    sha256: str = ""
    """Of its file, if it was read from one."""

    def nll_nats(self, samples: Samples) -> float:
        """The mean negative log-likelihood of a row."""
        return float(-self.code.log_density(samples.like(self.examples).values).mean())

    def from_user(self, points: ArrayLike) -> Floats:
        """Points in the model's own coordinates. Colors are given as CIE 1931 xy."""
        with about("The points"):
            rows = checked_rows(points)
            return chromaticities(rows, "xy") if self.examples.color else rows

    def inside(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Whether each point has training samples about as close as they have each other.

        It is held to 99% of them, and to three times the spacing of those that are nearest to it.
        """
        from scipy.spatial import KDTree

        examples = self.examples.values
        scale = spread(examples) + 1e-3 * examples.std(axis=0) + 1e-60
        tree = KDTree(examples / scale)
        spacing = np.ravel(tree.query(examples / scale, [NEIGHBORS + 1])[0])
        away, nearest = map(np.asarray, tree.query(checked_rows(points) / scale, NEIGHBORS))
        reach = np.minimum(np.quantile(spacing, 0.99), 3 * spacing[nearest].mean(axis=1))
        return np.asarray(away[:, -1] <= reach)

    def thresholds(self, points: ArrayLike, criterion: CodingGoal = "errormin") -> Thresholds:
        """The axes of JᵀJ. A model predicts their ratios, and not their absolute size."""
        _, gains, axes = np.linalg.svd(self.code.sensitivity(points, criterion))
        typical = np.exp(GAMMA[criterion] * self._typical / self.code.dimensions)
        signs = np.sign(np.take_along_axis(axes, abs(axes).argmax(axis=2)[..., None], axis=2))
        radii = typical / np.maximum(gains[:, ::-1], 1e-100)
        return Thresholds(radii, (axes * signs)[:, ::-1], self.inside(points))

    @cached_property
    def _typical(self) -> float:
        return float(np.median(self.code.log_density(self.examples.values)))

    def save(self, path: Path | str) -> None:
        """Write it as HDF5."""
        examples = self.examples
        settings: dict[str, Any] = {"method": self.code.name, "layout": LAYOUT}
        write_learned(
            path,
            KIND,
            settings | {"color": examples.color, "columns": list(examples.columns)},
            {"rows": self.rows, "sources": [list(source) for source in examples.sources]},
            {**self.code.arrays(), "examples": examples.values},
        )


def train(
    samples: Samples,
    method: DensityMethod | None,
    rng: np.random.Generator,
    progress: Progress | None = None,
) -> DensityModel:
    """Fit one of `METHODS`: by default RBIG, or for colors SPCA, whose ellipses are steadier."""
    method = method or ("spca" if samples.color else "rbig")
    columns = f" ({', '.join(samples.columns)})" if samples.columns else ""
    with about(samples.label + columns):
        _refuse_row_numbers(samples.values)
        code = METHODS[method].fit(samples.values, rng, progress)
    # The same ones for every method, so that all agree on where the data lie.
    kept = samples.values[np.random.default_rng(0).permutation(len(samples.values))[:EXAMPLES]]
    return DensityModel(code, replace(samples, values=kept), len(samples.values))


@dataclass(frozen=True)
class Scores:
    """The mean negative log-likelihood of a held-out row, by the model and by one Gaussian."""

    nll_nats: float | None = None
    gaussian_nll_nats: float | None = None


def learn_density(
    sources: Sequence[Path | str] = (),
    reading: Reading | None = None,
    method: DensityMethod | None = None,
    test: Sequence[Path | str] = (),
    out: Path | str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> tuple[DensityModel, Scores]:
    """``learn density``: read samples as `read_samples` does, train, store, and score on `test`."""
    if out:
        check_destination(Path(out), KIND)
    rng = np.random.default_rng(seed)
    samples = read_samples(sources, rng, reading, progress)
    # A generator of its own, so that naming a test does not change the model.
    apart = np.random.default_rng([seed, 1])
    held = read_samples(test, apart, reading).like(samples) if test else None
    model = train(samples, method, rng, progress if samples.values.size > QUICK_VALUES else None)
    if out:
        model.save(out)
    scores = Scores(model.nll_nats(held), gaussian_nll_nats(samples, held)) if held else Scores()
    return model, scores


def _refuse_row_numbers(values: Floats) -> None:
    """Even when shuffled or thinned, they are whole numbers with fewer ties than chance allows."""
    for k, column in enumerate(checked_rows(values).T):
        # As with birthdays, the chance of no tie is then under e⁻¹⁴, or one in a million.
        crowded = len(column) ** 2 > 28 * (np.ptp(column) + 1)
        if crowded and not (column % 1).any() and len(np.unique(column)) == len(column):
            raise InputError(
                f"Column {k + 1} only numbers the rows. Remove it, or choose others with --column."
            )


def load(path: Path | str | None = None) -> DensityModel:
    """A stored model, or by default that of the colors of the embedded photographs."""

    def train_default(destination: Path) -> None:
        rng = np.random.default_rng(0)
        train(read_samples((), rng), None, rng).save(destination)

    stored = read_learned(path or cached("density-colors-1", train_default), KIND)
    about_it = stored.header.model_dump()
    settings, training = about_it["settings"], about_it["training"]
    if settings.get("layout") != LAYOUT or settings.get("method") not in METHODS:
        raise InputError(f"{path}: this model is from a later release. Upgrade metamerlab.")
    columns = tuple(settings["columns"])
    sources = tuple(map(tuple, training["sources"]))
    examples = Samples(stored.arrays["examples"], columns, settings["color"], sources)
    code = METHODS[settings["method"]].from_arrays(stored.arrays)
    return DensityModel(code, examples, training["rows"], stored.header.sha256)


def gaussian_nll_nats(samples: Samples, held: Samples) -> float:
    """What a single Gaussian gives, as a baseline."""
    training, test = samples.values, held.like(samples).values
    center, scale = training.mean(axis=0), training.std(axis=0)
    factor = np.linalg.qr((training - center) / scale / np.sqrt(len(training)), mode="r")
    z = (test - center) / scale @ np.linalg.inv(factor)
    volume = np.log(abs(np.diag(factor)) * scale * np.sqrt(2 * np.pi)).sum()
    return float(np.square(z).sum(axis=1).mean() / 2 + volume)
