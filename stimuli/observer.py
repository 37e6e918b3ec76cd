"""An observer that sees only what a pooling model keeps."""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from metamerlab.errors import InputError
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.geometry import Geometry
from metamerlab.stimuli.from_settings import ModelChoice, make_model
from metamerlab.stimuli.models.base import PoolingModel, Statistics
from metamerlab.stimuli.tensors import Image, choose_device, to_tensor

NOISE_IN_TOLERANCES = 8
"""With this much noise, two converged metamers differ by a d′ of at most about 0.2."""
NETWORK_NOISE = 0.01
"""For a model that has no metamers in the experiment, and so no tolerance."""
CACHE_BYTES = 2**30


class NoisyModel:
    """Adds internal noise to a model's responses, and reports how far apart frames look.

    Frames are points in the model's space of statistics, where distance is band error. Each is
    displaced by Gaussian noise within the subspace that the trial's frames span.
    """

    def __init__(self, model: PoolingModel, noise: float) -> None:
        self.noise = noise
        if not 0 < self.noise < math.inf:
            raise InputError(f"The observer's noise must be above 0, not {self.noise}.")
        self._device = choose_device()
        self._model = model.to(self._device)
        self._seen: OrderedDict[bytes, Statistics] = OrderedDict()
        self._distances: dict[frozenset[bytes], float] = {}

    def _statistics(self, key: bytes, frame: Image) -> Statistics:
        if key not in self._seen:
            self._seen[key] = self._model.statistics(to_tensor(frame)[None].to(self._device))
        self._seen.move_to_end(key)
        size = sum(block.nbytes for block in self._seen[key].values())
        while len(self._seen) > max(3, CACHE_BYTES // size):
            self._seen.popitem(last=False)
        return self._seen[key]

    @torch.no_grad()
    def distances(self, frames: Sequence[Image]) -> NDArray[np.float64]:
        """The band error between each two frames, relative to their mean, without noise."""
        keys = [hashlib.sha256(np.ascontiguousarray(frame).data).digest() for frame in frames]
        result = np.zeros((len(frames), len(frames)))
        for i, j in combinations(range(len(frames)), 2):
            pair = frozenset((keys[i], keys[j]))
            if pair not in self._distances:
                a, b = (self._statistics(keys[k], frames[k]) for k in (i, j))
                criterion = self._model.criterion({name: (a[name] + b[name]) / 2 for name in a})
                self._distances[pair] = float((criterion.embed(a) - criterion.embed(b)).norm())
            result[i, j] = result[j, i] = self._distances[pair]
        return result

    def __call__(self, frames: Sequence[Image], rng: np.random.Generator) -> NDArray[np.float64]:
        """The distances as perceived on one trial."""
        # Classical scaling puts n frames at their true distances in n − 1 dimensions.
        centering = np.eye(len(frames)) - 1 / len(frames)
        spreads, axes = np.linalg.eigh(-0.5 * centering @ self.distances(frames) ** 2 @ centering)
        points = (axes * np.sqrt(spreads.clip(0)))[:, 1:]
        points = points + rng.normal(0, self.noise, points.shape)
        perceived: NDArray[np.float64] = np.linalg.norm(points[:, None] - points, axis=-1)
        return perceived


class ModelObserver(NoisyModel):
    """Has one of a protocol's models, at a scaling of its own.

    Parameters
    ----------
    settings, model
        The protocol's stimuli, and which of its models the observer has.
    geometry
        That of the stimulus set.
    scaling
        The observer's own.
    noise
        Its standard deviation, as a band error. By default the registry's, or else 8 tolerances.
    trusted
        The protocol's folder, if the user has allowed its own models' code to run.
    """

    def __init__(
        self,
        settings: StimulusSettings,
        model: ModelSettings,
        geometry: Geometry,
        scaling: float,
        noise: float | None = None,
        trusted: Path | None = None,
    ) -> None:
        usual = model.kind.observer_noise or NOISE_IN_TOLERANCES * model.max_band_error
        super().__init__(
            make_model(model, geometry, scaling, settings.fovea_deg, settings.color, trusted),
            usual if noise is None else noise,
        )


def observer_for(
    name: str,
    geometry: Geometry,
    color: bool,
    noise: float | None = None,
    scaling: float | None = None,
    layers: Sequence[str] = (),
    fovea_deg: float = 0.5,
) -> NoisyModel:
    """An observer with any model that the user names, as for `ModelChoice`."""
    choice = ModelChoice(name, scaling, tuple(layers))
    usual = choice.kind.observer_noise or NETWORK_NOISE
    return NoisyModel(choice.make(geometry, color, fovea_deg), usual if noise is None else noise)
