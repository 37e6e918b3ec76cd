"""A lab's tables, as each area's and subject's responses or dissimilarities."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from metamerlab.analysis.likelihood import Array
from metamerlab.analysis.similarity.layouts import Reader, Values
from metamerlab.errors import InputError
from metamerlab.formats.photographs.folders import ImageLabels

MIN_STIMULI, MAX_STIMULI = 4, 5000
MAX_CELLS = 2**28
"""In all subjects' matrices together."""


@dataclass(frozen=True)
class Responses:
    """One subject's, of shape (stimuli, units). NaN is not recorded."""

    units: tuple[str, ...]
    means: Array
    halves: tuple[Array, Array]
    """The means of odd and of even repeats."""
    noise: Array
    """The variance of each unit's means that its repeats imply, or NaN without repeats."""


@dataclass(frozen=True)
class Measured:
    """What some tables hold."""

    kind: str
    """``responses``, ``dissimilarity``, ``similarity`` or ``confusion``."""
    stimuli: tuple[tuple[str, ...], ...]
    """The images of each: one, or those of a folder."""
    areas: dict[str, dict[str, Responses | Array]]
    """For each area and subject, the responses, or else a square matrix of dissimilarities."""
    simulated: bool
    notes: tuple[str, ...]


def from_confusions(counts: Array) -> Array:
    """−log √(nᵢⱼ nⱼᵢ / nᵢᵢ nⱼⱼ), in which biases toward answers cancel under Luce's choice model.

    Rows are what was shown. Each entry gains 0.5, or half the least above zero if that is less.
    What was never shown, or never given as an answer, has NaN.
    """
    logs = np.log(counts + counts[counts > 0].min(initial=1) / 2)
    logs[~(counts.any(1) & counts.any(0))] = np.nan
    return np.asarray((logs.diagonal()[:, None] + logs.diagonal() - logs - logs.T) / 2)


def _responses(rows: pd.DataFrame, stimuli: int) -> Responses:
    unit, names = pd.factorize(rows["other"])
    cell, value = rows["image"].to_numpy() * len(names) + unit, rows["value"].to_numpy()
    if (size := stimuli * len(names)) > MAX_CELLS:
        raise InputError(f"{size:,} means of a unit and a stimulus are over the limit. Use fewer.")
    odd = pd.Series(cell).groupby(cell).cumcount().to_numpy() % 2 == 1

    def total(weights: object) -> Array:
        return np.asarray(np.bincount(cell, np.asarray(weights), size), float).reshape(stimuli, -1)

    counts, sums, odds = total(np.ones(len(cell))), total(value), total(value * odd)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = sums / counts
        halves = (sums - odds) / (counts - counts // 2), odds / (counts // 2)
        variances = total((value - means.ravel()[cell]) ** 2) / (counts - 1)
        repeated = np.where(counts > 1, variances, 0).sum(0) / (counts > 1).sum(0)
        noise = repeated * np.where(counts > 0, 1 / counts, 0).sum(0) / (counts > 0).sum(0)
    return Responses(tuple(map(str, names)), means, halves, noise)


def _matrix(rows: pd.DataFrame, stimuli: int, kind: str) -> Array:
    cell = rows["image"].to_numpy() * stimuli + rows["other"].to_numpy()
    sums, counts = (
        np.bincount(cell, x, stimuli**2).reshape(stimuli, -1) for x in (rows["value"], None)
    )
    if kind == "confusion":
        return from_confusions(np.asarray(sums, float))
    with np.errstate(invalid="ignore"):
        return np.asarray(
            (sums + sums.T) / (counts + counts.T) * (-1 if kind == "similarity" else 1)
        )


def read_measured(
    tables: Sequence[Path | str],
    labels: ImageLabels,
    values: Values | None = None,
    choices: bool = True,
) -> Measured:
    """Read tables of one kind. One that has no column of subjects is a subject by itself.

    With `choices`, a response without a unit names an image, and is otherwise a number.
    """
    reader, paths = Reader(labels, values, choices), list(dict.fromkeys(map(Path, tables)))
    parts = [reader.read(path) for path in paths]
    kind, count = parts[0].kind, len(reader.stimuli)
    for path, part in zip(paths, parts, strict=True):
        if part.kind != kind:
            raise InputError(f"{path}: holds {part.kind}, but {paths[0]} {kind}. Use one kind.")
        if values and kind != values:
            raise InputError(f"{path}: its columns are those of {kind}. Leave out --values.")
        if part.frame.empty or (kind == "confusion" and (part.frame["value"] < 0).any()):
            raise InputError(f"{path}: has no values, or a count below zero. Check the file.")
    if not MIN_STIMULI <= count <= MAX_STIMULI:
        raise InputError(
            f"{paths[0]}: has {count:,} stimuli. The limits are {MIN_STIMULI} to {MAX_STIMULI:,}."
        )
    frame = pd.concat([part.frame for part in parts])
    groups = frame.groupby(["area", "subject"], observed=True, sort=False)
    if len(groups) * count**2 > MAX_CELLS and choices:
        raise InputError(
            f"{paths[0]}: {len(groups)} matrices of {count:,} stimuli are over the limit of "
            f"{MAX_CELLS:,} cells. Take one area at a time, or fewer stimuli."
        )
    areas: dict[str, dict[str, Responses | Array]] = {}
    for (area, subject), rows in groups:
        found = _responses(rows, count) if kind == "responses" else _matrix(rows, count, kind)
        areas.setdefault(str(area), {})[str(subject)] = found
    notes = tuple(dict.fromkeys(part.note for part in parts if part.note))
    return Measured(kind, tuple(reader.stimuli), areas, any(x.simulated for x in parts), notes)
