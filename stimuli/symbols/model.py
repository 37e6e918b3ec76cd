"""A trained hierarchy, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue
from scipy import sparse

from metamerlab.errors import InputError
from metamerlab.formats.learned import read_learned, write_learned
from metamerlab.stimuli.symbols.blocks import SIDE, Level2
from metamerlab.stimuli.symbols.gabor import SCALES, Floats32
from metamerlab.stimuli.symbols.links import OCTANT, Links
from metamerlab.stimuli.symbols.vocabulary import ORBIT, expand

KIND, LAYOUT = "symbols", 1
"""`LAYOUT` must rise with any change to the filters, the offsets or the order of the symbols."""


@dataclass(frozen=True)
class SymbolModel:
    """The symbols of each scale, finest first, and the links among them."""

    prototypes: Floats32
    """(scales, symbols / 16, 16). Those that were seen too seldom are zero."""
    seen: NDArray[np.int64]
    """(scales, symbols): how often each occurred in training, in any of its sixteen forms."""
    within: tuple[Links, ...]
    across: tuple[Links, ...]
    """Entry s goes from scale s + 1 to scale s."""
    level2: tuple[Level2, ...]
    training: Mapping[str, JsonValue] = field(default_factory=dict)
    sha256: str | None = None
    """That of the file which it was read from."""

    @property
    def size(self) -> int:
        """The symbols of a scale, with those that were dropped."""
        return int(self.seen.shape[1])

    @cached_property
    def vocabularies(self) -> tuple[Floats32, ...]:
        """For each scale, (symbols, 16): the jet that each symbol stands for, at unit gain."""
        return tuple(map(expand, self.prototypes))

    @cached_property
    def incoming(self) -> tuple[sparse.csr_array, ...]:
        """For each scale, the strengths from its own, the coarser and the finer one, stacked."""
        none: Any = sparse.csr_array(self.within[0].counts.shape, dtype=np.float32)
        coarser = [*(links.strengths() for links in self.across), none]
        finer = [none, *(links.backward() for links in self.across)]
        return tuple(
            sparse.csr_array(sparse.vstack([own.strengths(), above, below], format="csr"))
            for own, above, below in zip(self.within, coarser, finer, strict=True)
        )

    def with_shuffled_links(self, rng: np.random.Generator) -> "SymbolModel":
        """A control: the same links, with the symbols at their two ends drawn anew."""

        def shuffled(links: Links) -> Links:
            first, second = (rng.permutation(self.size) for _ in range(2))
            rows = (np.arange(len(OCTANT))[:, None] * self.size + first).ravel()
            totals = np.stack([links.totals[0][:, first], links.totals[1][:, second]])
            return Links(links.counts[rows][:, second].sorted_indices(), totals)

        within, across = (tuple(map(shuffled, links)) for links in (self.within, self.across))
        return replace(self, within=within, across=across, sha256=None)

    def without_links(self) -> "SymbolModel":
        """A control: the same symbols, with nothing known of which go together."""
        none = replace(self.within[0], counts=sparse.csr_array(self.within[0].counts.shape))
        return replace(self, within=(none,) * SCALES, across=(none,) * (SCALES - 1), sha256=None)

    def save(self, path: Path | str) -> None:
        """Write it as HDF5."""
        links = self.within + self.across
        blocks = np.concatenate([level.counts for level in self.level2], 2).ravel()
        whole = {
            "seen": self.seen,
            "link_row_lengths": np.array([np.diff(link.counts.indptr) for link in links]),
            "link_columns": np.concatenate([link.counts.indices for link in links]),
            "link_counts": np.concatenate([link.counts.data for link in links]),
            "link_totals": np.array([link.totals for link in links]),
            "level2_sizes": np.array([level.counts.shape[2] for level in self.level2]),
            "level2_cells": np.flatnonzero(blocks),
            "level2_counts": blocks[blocks > 0],
        }
        arrays = {k: a.astype(np.min_scalar_type(a.max(initial=0))) for k, a in whole.items()}
        settings = {"layout": LAYOUT, "symbols": self.size}
        write_learned(path, KIND, settings, self.training, arrays | {"prototypes": self.prototypes})


def read_model(path: Path | str) -> SymbolModel:
    """Open a model that ``learn symbols`` wrote."""
    stored = read_learned(path, KIND)
    if stored.header.settings.get("layout") != LAYOUT:
        raise InputError(f"{path}: these symbols are from a later release. Upgrade metamerlab.")
    try:
        model = _unpacked(stored.arrays)
    except (LookupError, ValueError, TypeError):
        raise InputError(f"{path}: its arrays do not fit together. Train it again.") from None
    return replace(model, training=stored.header.training, sha256=stored.header.sha256)


def _unpacked(arrays: Mapping[str, NDArray[Any]]) -> SymbolModel:
    prototypes = arrays["prototypes"].astype(np.float32).reshape(SCALES, -1, 16)
    size = prototypes.shape[1] * ORBIT
    tables = 2 * SCALES - 1
    totals = arrays["link_totals"].astype(np.int64).reshape(tables, 2, len(OCTANT), size)
    links = []
    end = 0
    for index, lengths in enumerate(arrays["link_row_lengths"].reshape(tables, -1)):
        starts = np.append(0, lengths.cumsum()).astype(np.int32)
        part = slice(end, end := end + int(starts[-1]))
        entries = arrays["link_counts"][part], arrays["link_columns"][part].astype(np.int32), starts
        counts = sparse.csr_array(entries, (len(OCTANT) * size, size))
        counts.check_format()
        links.append(Links(counts, totals[index]))
    ends = arrays["level2_sizes"].astype(int).reshape(SCALES).cumsum()
    blocks = np.zeros((SIDE**2, size, ends[-1]), np.int32)
    blocks.ravel()[arrays["level2_cells"]] = arrays["level2_counts"]
    return SymbolModel(
        prototypes,
        arrays["seen"].astype(np.int64).reshape(SCALES, size),
        tuple(links[:SCALES]),
        tuple(links[SCALES:]),
        tuple(map(Level2, np.split(blocks, ends[:-1], 2))),
    )
