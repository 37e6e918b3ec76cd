"""From a protocol's settings, or a command's options, to a model and its tolerance."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from metamerlab.errors import InputError
from metamerlab.formats.protocol.models import SIGNATURES, ModelSettings
from metamerlab.formats.schema import validate
from metamerlab.geometry import Geometry
from metamerlab.stimuli.catalog import POOLING, code_folder, load_model
from metamerlab.stimuli.invariance.c1 import C1Model
from metamerlab.stimuli.models import EnergyModel, LuminanceModel, PoolingModel, TextureModel
from metamerlab.stimuli.models.base import Errors
from metamerlab.stimuli.models.module import ModuleModel
from metamerlab.stimuli.synthesis import Tolerance
from metamerlab.stimuli.windows import FoveatedWindows, UniformWindows, Windows

if TYPE_CHECKING:
    from metamerlab.stimuli.invariance.signature import Named

NETWORK_BAND_ERROR = 0.1
"""Rounding a photograph to 8 bits alone moves a ResNet's layers by several percent."""
SIGNATURE_BAND_ERROR = 0.05
"""Rounding to 8 bits moves a signature by 1–3%, and another head's lies at over 100%."""


def make_windows(
    settings: ModelSettings, geometry: Geometry, scaling: float, fovea_deg: float
) -> Windows:
    """The windows that `settings` describe, at one scaling."""
    if settings.eccentricity_deg is None:
        return FoveatedWindows(geometry, scaling, settings.window, fovea_deg)
    width_px = scaling * settings.eccentricity_deg * geometry.pixels_per_degree
    return UniformWindows(geometry.shape, width_px, settings.window)


def make_model(
    settings: ModelSettings,
    geometry: Geometry,
    scaling: float,
    fovea_deg: float,
    color: bool,
    trusted: Path | None = None,
) -> PoolingModel:
    """The model that `settings` describe, at one scaling.

    An own model is refused unless the user has allowed the code in the folder `trusted`.
    """
    windows = make_windows(settings, geometry, scaling, fovea_deg)
    if name := settings.source:
        folder = code_folder(name, trusted)
        return load_model(name, geometry.shape, color=color, windows=windows, folder=folder)
    scales, border = settings.scales, settings.border
    if settings.model == "luminance":
        return LuminanceModel(windows, color=color)
    if settings.model == "c1":
        return C1Model(windows, scales=scales, color=color)
    if settings.model == "energy":
        return EnergyModel(
            windows, scales=scales, highpass=settings.highpass, border=border, color=color
        )
    return TextureModel(
        windows, scales=scales, groups_off=settings.groups_off, border=border, color=color
    )


@torch.no_grad()
def _trial_errors(model: PoolingModel) -> tuple[tuple[str, ...], Errors]:
    """The names of a model's groups of errors, and its errors between two images of noise."""
    shape = 2, 1, model.channels, *model.windows.shape
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    first, second = noise.to(model.opponent.device)
    criterion = model.criterion(model.statistics(first))
    return criterion.groups, criterion.errors(model.statistics(second))


def check_tolerance(settings: ModelSettings, model: PoolingModel) -> None:
    """Refuse a stated tolerance that any image would meet."""
    if settings.states("max_log_error") and not _trial_errors(model)[1].log.any():
        raise InputError("this model has no log error to hold to max_log_error. Remove that key.")


def make_tolerance(settings: ModelSettings, model: PoolingModel | None = None) -> Tolerance:
    """The solver's form of `ModelSettings.limits`. An own model's defaults depend on `model`."""
    groups: tuple[str, ...] = ()
    if settings.source and model is not None and not isinstance(model, ModuleModel):
        groups = _trial_errors(model)[0]
    return Tolerance(*settings.limits(groups), settings.max_evaluations)


@dataclass(frozen=True)
class ModelChoice:
    """Any model, as ``synth`` and ``probe`` name it.

    Parameters
    ----------
    name
        ``luminance``, ``energy``, ``texture``, ``c1``, a signature such as ``pca:FILE.h5``, or
        whatever `catalog.load_model` takes.
    scaling
        Of the windows, for a model that pools.
    layers
        Of a network.
    options
        Further keys of `ModelSettings`. Only the tolerances apply to a model that does not pool.
    trusted
        The folder in which a user's code is looked for. None refuses such code.
    folder
        The one to which a trained model's file is relative.
    """

    name: str
    scaling: float | None = None
    layers: tuple[str, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    trusted: Path | None = Path()
    folder: Path = Path()

    def __post_init__(self) -> None:
        if self.scaling is None:
            if self.name in POOLING:
                raise InputError(f"The {self.name} model pools under windows. Give --scaling.")
            allowed = ["start", "max_band_error", "max_evaluations"]
            for key in self.options.keys() - {*allowed, *["scales"] * (self.name == "c1")}:
                raise InputError(
                    f"The option '{key}' is for models with a --scaling. Leave it out."
                )
        elif not 0 < self.scaling <= 3:
            raise InputError(f"--scaling must be above 0 and at most 3, not {self.scaling:g}.")
        elif self.layers:
            raise InputError("A model with a --scaling has no layers. Leave out one of the two.")
        if self._signature and self.scaling:
            raise InputError(f"The {self.name} model has no windows. Leave out --scaling.")
        if (self._signature or self.name == "c1") and self.layers:
            raise InputError(f"The {self.name} model has no layers. Leave out --layer.")
        self.settings  # noqa: B018

    @property
    def settings(self) -> ModelSettings:
        """As a protocol would give them."""
        built_in = self.name in (*POOLING, "c1")
        kind = {"model": self.name} if built_in else {"model": "own", "source": self.name}
        given = {**self.options, **kind, "scalings": [self.scaling or 1]}
        return validate(ModelSettings, given, f"Model {self.name}")

    @property
    def _signature(self) -> "Named | None":
        if self.name.partition(":")[0] not in SIGNATURES:
            return None
        from metamerlab.stimuli.invariance.signature import Named

        return Named.parse(self.name, self.folder)

    @cached_property
    def label(self) -> str:
        """What sets and figures call it. That of a trained model ends in the start of its hash."""
        if named := self._signature:
            return f"{named} {named.sha256()[:12]}"
        scaling = [f"at {self.scaling:g}"] if self.scaling else []
        return " ".join([Path(self.name).name, *self.layers, *scaling])

    def tolerance(self, model: PoolingModel) -> Tolerance:
        """When a metamer of the model that `make` gave has converged."""
        kinked = getattr(model, "is_network", False) or (self.name, self.scaling) == ("c1", None)
        loose = (kinked or self._signature) and "max_band_error" not in self.options
        tolerance = make_tolerance(self.settings, model)
        band_error = SIGNATURE_BAND_ERROR if self._signature else NETWORK_BAND_ERROR
        return replace(tolerance, band_error=band_error) if loose else tolerance

    def of_layers(self, *layers: str) -> "ModelChoice":
        """The same network, with other layers."""
        return replace(self, layers=layers)

    def make(self, geometry: Geometry, color: bool, fovea_deg: float = 0.5) -> PoolingModel:
        """The model, for images of this geometry."""
        if self.scaling is not None:
            return make_model(self.settings, geometry, self.scaling, fovea_deg, color, self.trusted)
        if self.name == "c1":
            return C1Model(geometry.shape, scales=self.settings.scales, color=color)
        folder = self.folder if self._signature else code_folder(self.name, self.trusted)
        return load_model(self.name, geometry.shape, color=color, layers=self.layers, folder=folder)
