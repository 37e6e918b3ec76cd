"""Signatures as torch modules, and the names that stand for them."""

import math
import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from metamerlab.errors import InputError
from metamerlab.formats.learned import read_learned
from metamerlab.registry import SIGNATURE_LIMITS
from metamerlab.stimuli.invariance.encoder import Encoder
from metamerlab.stimuli.invariance.orbits import COMPONENTS, KIND, Trained
from metamerlab.stimuli.invariance.training import default_file
from metamerlab.stimuli.models.base import Criterion, Statistics
from metamerlab.stimuli.models.module import ModuleModel, RelativeCriterion

START_CONTRAST = 0.1
STEEPNESS = 3000
"""About how much more sharply a signature's loss curves than that of the pixels themselves."""


class Signature(nn.Module):
    """For each known identity, the sum of squared dot products of an image's C1 with its templates.

    Parameters
    ----------
    trained
        The templates.
    variant
        ``views``, ``pca`` or ``oja``.
    components
        How many of each identity's leading components to use. By default, all that are stored.
    """

    templates: Tensor
    owner: Tensor

    def __init__(self, trained: Trained, variant: str = "pca", components: int | None = None):
        super().__init__()
        most = max(map(len, trained.templates[variant]))
        if components is not None and variant not in COMPONENTS:
            raise InputError("it has no components. Leave out their number.")
        if components is not None and not 1 <= components <= most:
            raise InputError(f"it has from 1 to {most} components, not {components}.")
        kept = [rows[:components] for rows in trained.templates[variant]]
        self.encoder, self.identities = Encoder(trained.size_px, trained.bands), len(kept)
        owner = np.repeat(np.arange(len(kept)), [len(rows) for rows in kept])
        self.register_buffer("templates", torch.from_numpy(np.concatenate(kept)), persistent=False)
        self.register_buffer("owner", torch.from_numpy(owner), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """From (batch, channels, height, width) of any size to (batch, 1, identities)."""
        codes: Tensor = self.encoder(images)
        squares = (codes @ self.templates.to(codes.dtype).T).square()
        sums = squares.new_zeros(len(images), self.identities)
        return sums.index_add(1, self.owner, squares)[:, None]


class SignatureModel(ModuleModel):
    """A signature for the solver, the probes and the model observer."""

    def __init__(self, signature: Signature, shape: tuple[int, int], *, color: bool = False):
        super().__init__(signature, shape, color=color)
        self.limits = SIGNATURE_LIMITS
        self._size_px = signature.encoder.size_px

    def criterion(self, want: Statistics) -> Criterion:
        # At a module's usual scale the first step saturates every pixel, and may never recover.
        return RelativeCriterion(want, self.channels * math.prod(self.windows.shape) / STEEPNESS)

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        """Gaussian noise about the target's mean, with the grain of the training images' pixels."""
        shape = self.windows.shape
        coarse = [math.ceil(side * min(self._size_px / max(shape), 1)) for side in shape]
        white = torch.randn(1, 1, *coarse, generator=generator)
        grain: Tensor = nn.functional.interpolate(white, shape, mode="bilinear")[0]
        return target.mean((1, 2), keepdim=True) * (1 + START_CONTRAST * grain)


def _parse(name: str, folder: Path) -> tuple[str, Path | None, int | None]:
    """``VARIANT``, then perhaps ``:FILE``, relative to `folder`, then perhaps ``:COMPONENTS``."""
    counted = re.fullmatch(r"(.*):(\d{1,6})", name)
    variant, _, file = (counted[1] if counted else name).partition(":")
    path = folder / Path(file).expanduser() if file else None
    return variant, path, int(counted[2]) if counted else None


def label(name: str, folder: Path) -> str:
    """The name without its file's folder, and the start of the trained model's hash."""
    variant, file, components = _parse(name, folder)
    parts = [str(part) for part in (variant, file and file.name, components) if part is not None]
    return f"{':'.join(parts)} {read_learned(file or default_file(), KIND).header.sha256[:12]}"


def load(
    text: str = "", *, name: str, folder: Path, shape: tuple[int, int], color: bool
) -> SignatureModel:
    """The model ``NAME:TEXT``, for images of this shape."""
    variant, file, components = _parse(f"{name}:{text}", folder)
    trained = Trained.read(file or default_file())
    return SignatureModel(Signature(trained, variant, components), shape, color=color)
