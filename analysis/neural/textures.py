"""Responses to texture families: modulation by naturalness, and family against exemplar decoding.

The analyses follow Freeman, Ziemba et al. (2013) and Ziemba et al. (2016).
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.neural.common import (
    Bounds,
    Source,
    bootstrap_means,
    interval,
    names,
    simulated,
)
from metamerlab.analysis.trials.sources import LABELS, as_table
from metamerlab.errors import InputError
from metamerlab.formats.figures import draw_panel
from metamerlab.formats.tables import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNIT, SAMPLE, RESPONSE = ("unit", "neuron", "cell"), ("sample", "exemplar"), ("response", "count")
ANIMAL = (*LABELS["observer"], "animal", "monkey")
KINDS = ("texture", "noise")
MAX_POPULATION = 512


@dataclass(frozen=True)
class Modulation:
    """One area's (texture − noise) / (texture + noise), by unit and family and then averaged."""

    area: str
    index: float
    index_interval: Bounds
    """95%, by a bootstrap over units."""
    by_unit: dict[str, float]
    by_family: dict[str, float]
    silent: int
    """Pairs of a unit and a family with no response at all, which have no index."""
    simulated: bool

    def table(self) -> pd.DataFrame:
        """A row for each unit."""
        found = {
            "area": self.area,
            "unit": list(self.by_unit),
            "index": list(self.by_unit.values()),
        }
        return pd.DataFrame(found | {"simulated": self.simulated})

    def plot(self, ax: "Axes | None" = None, what: str = "units") -> "Axes":
        """Draw the indices of the ``units`` or the ``families``."""
        from metamerlab.analysis.neural.figures import modulation_panels

        return draw_panel(modulation_panels([self]), what, ax, self.simulated)


@dataclass(frozen=True)
class Accuracy:
    """Proportion correct at each size of population, averaged over draws of units and splits."""

    correct: tuple[float, ...]
    spread: tuple[float, ...]
    """The standard deviation over draws."""
    permuted: float
    """At the largest size, with the trials' labels shuffled."""
    chance: float


@dataclass(frozen=True)
class Decoding:
    """How well one area's single trials tell families apart, and exemplars within a family."""

    area: str
    sizes: tuple[int, ...]
    """Units in the population. They are the same for every area."""
    family: Accuracy
    exemplar: Accuracy
    repeats: int
    """Trials of each image that a draw uses: the fewest that any unit has."""
    simulated: bool

    def table(self) -> pd.DataFrame:
        """A row for each size of population."""
        table = pd.DataFrame({"area": self.area, "units": self.sizes})
        for name, found in (("family", self.family), ("exemplar", self.exemplar)):
            table[f"{name}_correct"] = found.correct
            table[f"{name}_spread"] = found.spread
        return table.assign(simulated=self.simulated)

    def plot(self, ax: "Axes | None" = None, what: str = "family") -> "Axes":
        """Draw the accuracy for the ``family`` or the ``exemplar``."""
        from metamerlab.analysis.neural.figures import decoding_panels

        return draw_panel(decoding_panels([self]), what, ax, self.simulated)


def _read(data: Source, need_kind: bool) -> tuple[Table, pd.DataFrame]:
    known = [*UNIT, *ANIMAL, *SAMPLE, *RESPONSE, "family", "kind", "area", "simulated"]
    table = as_table(data, [*RESPONSE, *UNIT, "family"], known)
    kind = np.full(len(table), 0)
    if need_kind or table.find("kind"):
        text = table.text("kind")
        kind = pd.Index(KINDS).get_indexer(text.categories.str.lower())[text.codes]
        table.refuse(
            "kind", kind < 0, "is neither texture nor noise. Correct it, or delete the row"
        )
    rows = {
        "area": names(table, "area", default="all"),
        "unit": _units(table),
        "family": names(table, "family"),
        "kind": kind,
        "response": table.numbers(table.require(*RESPONSE)),
    }
    return table, pd.DataFrame(rows)


def _units(table: Table) -> "pd.Categorical[str]":
    """Labs often number each animal's units from 1. Those are then named ANIMAL/UNIT."""
    units, animals = names(table, *UNIT), names(table, *ANIMAL, default="")
    if len(animals.categories) == 1:
        return units
    codes, both = pd.MultiIndex.from_arrays([animals, units]).factorize(sort=True)
    if len(both) == len(units.categories):
        return units
    return pd.Categorical.from_codes(codes, pd.Index(map("/".join, both)))


def modulation(data: Source, rng: np.random.Generator | None = None) -> tuple[Modulation, ...]:
    """The modulation index of each area.

    The table has ``unit``, ``family``, ``kind`` (texture or noise), ``response`` and perhaps
    ``area``. Rows that share these labels are averaged.
    """
    table, rows = _read(data, True)
    rng = rng or np.random.default_rng(0)
    means = rows.groupby(["area", "unit", "family", "kind"], observed=True)["response"].mean()
    both = means.unstack("kind").reindex(columns=[0, 1])
    faults = {
        "lacks responses to texture or to noise. Add them, or delete its rows": both.isna(),
        "has a negative mean response. Give rates with no baseline subtracted": both < 0,
    }
    for cause, bad in faults.items():
        if bad.any(axis=None):
            labels = both.index[bad.any(axis=1)][0]
            where = "in {}, unit {}, family {}".format(*labels)
            raise InputError(f"{table.path}: {where} {cause}.")
    results = []
    for area, index in ((both[0] - both[1]) / (both[0] + both[1])).groupby("area", observed=True):
        units, families = (
            index.groupby(level, observed=True).mean().dropna() for level in ("unit", "family")
        )
        if units.empty:
            raise InputError(f"{table.path}: every response in {area} is 0. Check the column.")
        results.append(
            Modulation(
                area=str(area),
                index=float(units.mean()),
                index_interval=interval(bootstrap_means(units.to_numpy(float), rng), len(units)),
                by_unit={str(name): float(value) for name, value in units.items()},
                by_family={str(name): float(value) for name, value in families.items()},
                silent=int(index.isna().sum()),
                simulated=simulated(table),
            )
        )
    return tuple(results)


def decoding(
    data: Source, *, draws: int = 30, rng: np.random.Generator | None = None
) -> tuple[Decoding, ...]:
    """Decode each area's responses to textures with a diagonal linear discriminant.

    The table has a row for each trial, with ``unit``, ``family``, ``sample``, ``response`` and
    perhaps ``area`` and ``kind``. Families are tested on samples that the decoder has not seen,
    and exemplars on other trials. Units are combined as if recorded one at a time.
    """
    table, rows = _read(data, False)
    rng = rng or np.random.default_rng(0)
    rows = rows.assign(sample=names(table, *SAMPLE))[rows["kind"] == 0]
    if rows.empty or draws < 2:
        raise InputError(
            f"{table.path}: decoding needs responses to textures, and 2 or more draws."
        )
    if rows["response"].min() >= 0:
        # The root makes the variance of spike counts about the same at every rate.
        rows["response"] = np.sqrt(rows["response"])
    areas = {
        str(area): _trials(part, f"{table.path}: in {area}", rng)
        for area, part in rows.groupby("area", observed=True)
    }
    if len({trials.shape[1:3] for trials in areas.values()}) > 1:
        raise InputError(
            f"{table.path}: the areas differ in their numbers of families or samples, and so in "
            "their chance levels. Keep the stimuli that all of them saw."
        )
    # Areas are compared, so none may have more units or trials than another.
    most = min(MAX_POPULATION, *map(len, areas.values()))
    repeats = min(trials.shape[3] for trials in areas.values())
    sizes = (*(2**k for k in range((most - 1).bit_length())), most)
    results = []
    for area, trials in areas.items():
        scores = np.array([_draw(trials, sizes, repeats, rng) for _ in range(draws)])
        family, exemplar = (
            Accuracy(
                correct=tuple(scores[:, task, :-1].mean(0).tolist()),
                spread=tuple(scores[:, task, :-1].std(0, ddof=1).tolist()),
                permuted=float(scores[:, task, -1].mean()),
                chance=1 / trials.shape[1 + task],
            )
            for task in (0, 1)
        )
        results.append(Decoding(area, sizes, family, exemplar, repeats, simulated(table)))
    return tuple(results)


def _trials(rows: pd.DataFrame, where: str, rng: np.random.Generator) -> Array:
    """Responses by unit, family, sample and repeat. Surplus repeats are dropped at random."""
    images = rows.groupby(["family", "sample"], observed=True)
    shown = images.size().index
    samples = set(shown.get_level_values(0).value_counts().loc[lambda count: count > 0])
    if len(samples) > 1 or min(samples) < 2 or len(shown) == min(samples):
        raise InputError(
            f"{where}, decoding needs two or more families with the same number of samples, two "
            "or more. Add samples, or delete some."
        )
    unit, units = pd.factorize(rows["unit"], sort=True)
    cell = unit * len(shown) + images.ngroup().to_numpy()
    present, counts = np.unique(cell, return_counts=True)
    full = present[counts >= 2]
    if len(full) < len(units) * len(shown):
        lacking, image = divmod(int(np.setdiff1d(np.arange(len(full) + 1), full)[0]), len(shown))
        raise InputError(
            f"{where}, unit {units[lacking]} has under two trials of family {shown[image][0]}, "
            f"sample {shown[image][1]}. Give a row for each trial, or delete that unit."
        )
    order = np.argsort(cell + rng.random(len(cell)) / 2)
    taken = order[(np.cumsum(counts) - counts)[:, None] + np.arange(counts.min())]
    responses: Array = rows["response"].to_numpy(float)[taken]
    return responses.reshape(len(units), -1, *samples, counts.min())


def _draw(trials: Array, sizes: tuple[int, ...], repeats: int, rng: np.random.Generator) -> Array:
    """Family and exemplar accuracy at each size, and then at the largest with shuffled labels."""
    chosen = rng.permuted(trials[rng.permutation(len(trials))[: sizes[-1]]], axis=3)[..., :repeats]
    units, families, samples, _ = chosen.shape
    chosen = chosen[:, :, rng.permutation(samples)]
    shuffled = chosen.reshape(units, -1)[:, rng.permutation(chosen[0].size)].reshape(chosen.shape)
    scores = []
    for x, tried in ((chosen, sizes), (shuffled, sizes[-1:])):
        by_sample = (part.reshape(units, 1, families, -1) for part in np.array_split(x, 2, 2))
        scores.append([_correct(tried, *by_sample), _correct(tried, *np.array_split(x, 2, 3))])
    return np.concatenate(scores, 1)


def _correct(sizes: tuple[int, ...], train: Array, test: Array) -> list[float]:
    """Train on one array of (units, problems, classes, trials), and test on the other."""
    means = train.mean(3)
    total = train.var((1, 2, 3))
    # With one trial of each class, a unit's overall variance has to stand in for its noise.
    noise = train.var(3, ddof=1).mean((1, 2)) if train.shape[3] > 1 else total
    weights = means / (noise + 0.01 * total + 1e-300)[:, None, None]
    weights[total == 0] = 0
    problems, classes = means.shape[1:]
    cases = test.reshape(len(test), problems, -1).transpose(1, 2, 0)
    truth = np.arange(classes).repeat(test.shape[3])
    evidence, found = np.zeros((problems, len(truth), classes)), []
    for part in map(slice, (0, *sizes), sizes):
        evidence += cases[..., part] @ weights[part].transpose(1, 0, 2)
        evidence -= (weights[part] * means[part]).sum(0)[:, None] / 2
        found.append(float((evidence.argmax(2) == truth).mean()))
    return found
