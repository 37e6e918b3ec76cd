"""Templates from the views of known identities, the signatures that they give, and their file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.learned import read_learned, write_learned
from metamerlab.formats.schema import Record, validate
from metamerlab.registry import SIGNATURES

KIND = "invariance"
COMPONENTS = {"pca": 39, "oja": 15}
"""At most, for each identity."""
OJA_STEPS = 3000
OJA_FORGETTING = 0.02
"""The learning rate is one over a running sum of y², which at first loses this share a step."""
Rows = NDArray[np.float32]


def principal_components(orbit: Rows, count: int) -> Rows:
    """The leading eigenvectors of the rows' second moments. None of them is mere rounding error."""
    rows = orbit.astype(float)
    energies, mixes = np.linalg.eigh(rows @ rows.T)
    kept = np.flatnonzero(energies > 1e-10 * energies[-1])[::-1][:count]
    return np.asarray((mixes[:, kept] / np.sqrt(energies[kept])).T @ rows, np.float32)


def oja_components(orbits: Sequence[Rows], count: int, rng: np.random.Generator) -> list[Rows]:
    """Each orbit's leading components, learned from one view at a time by Oja's rule.

    A unit changes by Δw = η·y·(x − y·w), where y = w·x, and passes x − y·w on to the next. Weights
    that start within the span of the views stay there, so the rule runs in its coordinates.
    """
    bases = [principal_components(orbit, len(orbit)) for orbit in orbits]
    learned: list[Rows] = list(bases)
    shapes = [(len(orbit), len(basis)) for orbit, basis in zip(orbits, bases, strict=True)]
    for views, rank in dict.fromkeys(shapes):
        alike = [k for k, shape in enumerate(shapes) if shape == (views, rank)]
        inputs = np.stack([orbits[k] @ bases[k].T for k in alike], 1).astype(float)
        weights = _oja(inputs, min(count, rank), rng)
        for place, k in enumerate(alike):
            learned[k] = (weights[:, place] @ bases[k]).astype(np.float32)
    return learned


def _oja(inputs: NDArray[np.float64], units: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """From (views, orbits, dimensions) to (units, orbits, dimensions)."""
    weights = rng.standard_normal((units, *inputs.shape[1:]))
    weights /= np.linalg.norm(weights, axis=2, keepdims=True)
    energies = np.full((units, inputs.shape[1], 1), 1e-12)
    passed = np.zeros_like(weights)
    epochs = -(-OJA_STEPS // len(inputs))
    order = np.concatenate([rng.permutation(len(inputs)) for _ in range(epochs)])
    for step, view in enumerate(order):
        # Each unit sees what the one before it left a step earlier, so all can learn at once.
        passed = np.concatenate([inputs[view, None], passed[:-1]])
        outputs = np.einsum("uod,uod->uo", weights, passed)[..., None]
        passed -= outputs * weights
        energies = (1 - OJA_FORGETTING * (1 - step / len(order)) ** 4) * energies + outputs**2
        weights += outputs / energies * passed
        weights /= np.sqrt(np.einsum("uod,uod->uo", weights, weights))[..., None]
    return weights


def signatures(codes: Rows, templates: Sequence[Rows]) -> Rows:
    """For each code and identity, the sum of its squared dot products with that one's templates."""
    return np.stack([np.square(codes @ rows.T).sum(1) for rows in templates], 1)


class _Settings(Record):
    size_px: int = Field(ge=16, le=512)
    bands: int = Field(ge=1, le=8)


@dataclass(frozen=True)
class Trained:
    """All that a signature needs."""

    size_px: int
    bands: int
    templates: Mapping[str, Sequence[Rows]]
    """For each of `SIGNATURES` and each identity, rows in C1's space. Components are in order."""
    training: Mapping[str, JsonValue]

    def write(self, path: Path | str) -> None:
        """Store each variant's rows as ``NAME``, and each identity's count as ``NAME_counts``."""
        arrays: dict[str, NDArray[np.float32] | NDArray[np.int64]] = {}
        for name, each in self.templates.items():
            arrays[name] = np.concatenate(each)
            arrays[f"{name}_counts"] = np.array([len(rows) for rows in each], np.int64)
        settings = {"size_px": self.size_px, "bands": self.bands}
        write_learned(path, KIND, settings, self.training, arrays)

    @classmethod
    def read(cls, path: Path | str) -> "Trained":
        """What `write` stored."""
        stored = read_learned(path, KIND)
        settings = validate(_Settings, stored.header.settings, path)
        templates = {}
        for name in SIGNATURES:
            rows, counts = (stored.arrays.get(key) for key in (name, f"{name}_counts"))
            if rows is None or counts is None or counts.sum() != len(rows):
                raise InputError(f"{path}: its {name} templates are not whole. Train it again.")
            templates[name] = np.split(rows, np.cumsum(counts)[:-1])
        return cls(settings.size_px, settings.bands, templates, stored.header.training)
