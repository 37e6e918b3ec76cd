"""Ranking image models against a lab's data: what lies behind ``analyze rsa`` and ``predict``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.similarity.data import Measured, Responses, read_measured
from metamerlab.analysis.similarity.layouts import Values
from metamerlab.analysis.similarity.prediction import FOLDS, predict
from metamerlab.analysis.similarity.ranking import Features, Ranking, inner_products
from metamerlab.analysis.similarity.rsa import Distance, Method, dissimilarities, rsa
from metamerlab.errors import InputError
from metamerlab.formats.photographs.folders import ImageLabels
from metamerlab.progress import Progress
from metamerlab.stimuli.invariance.features import Shown, features, parse_model

MODELS = ("pixels", "c1", "views", "pca")


@dataclass(frozen=True)
class Ranked:
    """A ranking for each area."""

    read_as: str
    """``responses``, ``dissimilarity``, ``similarity`` or ``confusion``."""
    areas: tuple[Ranking, ...]
    labels: dict[str, str]
    """Each model in full. That of a trained one has the start of its hash."""
    simulated: bool
    notes: tuple[str, ...]
    """How the tables' columns were taken."""


@dataclass(frozen=True)
class Contest:
    """The models to rank, and the images that they are shown.

    Parameters
    ----------
    models
        Names as ``synth`` takes them, perhaps with a scaling or layer: ``energy@0.5``.
    scales
        For those of energy, texture and c1.
    progress
        Called with the images done by all models, and their number.
    """

    shown: Shown
    models: Sequence[str] = MODELS
    scales: int | None = None
    device: str | None = None
    progress: Progress | None = None

    def _matrices(
        self, measured: Measured, reduce: Callable[[Features], Array]
    ) -> tuple[dict[str, Array], dict[str, str]]:
        """Only one model's responses are held at a time. A folder's are its images' mean."""
        choices = {name: parse_model(name, self.scales) for name in self.models}
        for choice in choices.values():
            self.shown.check(choice)
        labels = {name: choice.label for name, choice in choices.items()}
        names = [name for images in measured.stimuli for name in images]
        sizes = np.array([len(images) for images in measured.stimuli])
        images, geometry = self.shown.load(names)
        matrices = {}
        done = 0

        def tick(count: int) -> None:
            nonlocal done
            done += count
            if self.progress:
                self.progress(done, len(choices) * len(names))

        for name, choice in choices.items():
            rows = features(choice, images, geometry, self.device, tick)
            if len(rows) > len(sizes):
                rows = np.add.reduceat(rows, np.cumsum(sizes) - sizes) / sizes[:, None]
            matrices[name] = reduce(rows)
            del rows
        return matrices, labels

    def _read(self, tables: Sequence[Path | str], values: Values | None, choices: bool) -> Measured:
        return read_measured(
            tables, ImageLabels(self.shown.names, self.shown.source), values, choices
        )

    def by_similarity(
        self,
        *tables: Path | str,
        values: Values | None = None,
        distance: Distance = "correlation",
        method: Method = "spearman",
        seed: int = 0,
    ) -> Ranked:
        """RSA, against responses, ratings or confusions. `values` says which, if need be."""
        measured = self._read(tables, values, True)
        matrices, labels = self._matrices(measured, partial(dissimilarities, distance=distance))
        rng = np.random.default_rng(seed)
        areas = tuple(
            rsa(subjects, matrices, distance=distance, method=method, area=area, rng=rng)
            for area, subjects in measured.areas.items()
        )
        return Ranked(measured.kind, areas, labels, measured.simulated, measured.notes)

    def by_prediction(self, *tables: Path | str, folds: int = FOLDS, seed: int = 0) -> Ranked:
        """Cross-validated ridge regression, on tables of responses."""
        if folds < 2:
            raise InputError(f"--folds must be 2 or more, not {folds}.")
        measured = self._read(tables, None, False)
        if measured.kind != "responses":
            raise InputError(f"{tables[0]}: holds pairs of images. Use `metamerlab analyze rsa`.")
        products, labels = self._matrices(measured, partial(inner_products, row_means=False))
        rng = np.random.default_rng(seed)
        areas = []
        for area, subjects in measured.areas.items():
            responses = {who: x for who, x in subjects.items() if isinstance(x, Responses)}
            areas.append(predict(responses, products, folds=folds, area=area, rng=rng))
        return Ranked(measured.kind, tuple(areas), labels, measured.simulated, measured.notes)
