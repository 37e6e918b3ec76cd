"""Saving an unfinished synthesis."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from metamerlab.formats.files import replacing


@dataclass(frozen=True)
class FileCheckpoint:
    """A solver's state, as plain arrays that any device can take up."""

    path: Path
    interval_s: float

    def exists(self) -> bool:
        """Whether a whole state is saved. After a damaged one, the synthesis begins again."""
        try:
            self.load()
        except Exception:  # Besides its checksums, a damaged archive fails in a dozen ways.
            return False
        return True

    def load(self) -> Mapping[str, Tensor]:
        with self.path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def save(self, state: Mapping[str, Tensor]) -> None:
        with replacing(self.path) as temporary:
            arrays = {name: value.cpu().numpy() for name, value in state.items()}
            np.savez(temporary, **arrays)  # type: ignore[arg-type]
