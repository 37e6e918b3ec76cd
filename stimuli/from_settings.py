"""From a protocol's settings, or a command's options, to a model and its tolerance."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from metamerlab.errors import InputError
from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.formats.schema import validate
from metamerlab.geometry import Geometry
from metamerlab.registry import OWN, POOLED, Limits, ModelKind, find_kind
from metamerlab.stimuli.catalog import code_folder, load_model
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.models.acuity import Blurred, acuity_sigma_deg
from metamerlab.stimuli.models.module import trial_errors
from metamerlab.stimuli.pooling.pyramid import check_scales
from metamerlab.stimuli.synthesis import Tolerance
from metamerlab.stimuli.windows import FoveatedWindows, UniformWindows, Windows


def make_windows(
    settings: ModelSettings, geometry: Geometry, scaling: float, fovea_deg: float
) -> Windows:
    """The windows that `settings` describe, at one scaling."""
    if settings.eccentricity_deg is None:
        return FoveatedWindows(
            geometry, scaling, settings.window, fovea_deg, settings.aspect, settings.overlap
        )
    width_px = scaling * settings.eccentricity_deg * geometry.pixels_per_degree
    return UniformWindows(geometry.shape, width_px, settings.window, settings.overlap)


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
    if settings.imported:
        raise InputError(
            f"'{settings.name}' is imported, so its model is not known. Name one that is, such as "
            "texture or energy."
        )
    name = settings.source or settings.model
    model = load_model(
        name,
        geometry.shape,
        color=color,
        windows=make_windows(settings, geometry, scaling, fovea_deg),
        folder=code_folder(name, trusted),
        options=settings.model_dump(include={*settings.kind.options}),
    )
    if not settings.acuity:
        return model
    eccentricity_deg = settings.eccentricity_deg or geometry.polar_grid()[0]
    return Blurred(model, acuity_sigma_deg(eccentricity_deg) * geometry.pixels_per_degree)


def check_model(
    settings: ModelSettings, geometry: Geometry, stimuli: StimulusSettings, trusted: Path | None
) -> None:
    """Refuse a protocol's model that could not be built. Own code is tried only if `trusted`."""
    make_windows(settings, geometry, min(settings.scalings), stimuli.fovea_deg)
    if settings.kind.is_plain and "scales" in settings.kind.options:
        check_scales(geometry.shape, settings.scales)
    # Making a model takes seconds.
    if (settings.kind.is_plain and not settings.groups_off) or (settings.source and not trusted):
        return
    scaling = max(settings.scalings)
    model = make_model(settings, geometry, scaling, stimuli.fovea_deg, stimuli.color, trusted)
    if settings.states("max_log_error") and not trial_errors(model)[1].log.any():
        raise InputError("this model has no log error to hold to max_log_error. Remove that key.")


def make_tolerance(settings: ModelSettings, model: PoolingModel | None = None) -> Tolerance:
    """The solver's form of `ModelSettings.limits`. An own model's defaults depend on `model`."""
    groups = () if settings.kind.limits or model is None else trial_errors(model)[0]
    return Tolerance(*settings.limits(groups), settings.max_evaluations)


@dataclass(frozen=True)
class ModelChoice:
    """Any model, as ``synth`` and ``probe`` name it.

    Parameters
    ----------
    name
        Whatever `catalog.load_model` takes.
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
        allowed = {"start", "max_band_error", "max_evaluations", *self.kind.options}
        if self.scaling is None:
            if refused := [key for key in self.options if key not in allowed]:
                raise InputError(
                    f"The option '{refused[0]}' is for models with a --scaling. Leave it out."
                )
        elif not 0 < self.scaling <= 3:
            raise InputError(f"--scaling must be above 0 and at most 3, not {self.scaling:g}.")
        elif self.layers:
            raise InputError("A model with a --scaling has no layers. Leave out one of the two.")
        self.settings  # noqa: B018

    @property
    def kind(self) -> ModelKind:
        """Its entry in the registry."""
        return find_kind(self.name, pooled=self.scaling is not None)

    @property
    def settings(self) -> ModelSettings:
        """As a protocol would give them."""
        own = {"model": "own", "source": self.name}
        named = {"model": self.name} if self.name in POOLED else own
        given = {**self.options, **named, "scalings": [self.scaling or 1]}
        return validate(ModelSettings, given, f"Model {self.name}")

    @cached_property
    def label(self) -> str:
        """What sets and figures call it. That of a trained model ends in the start of its hash."""
        if self.kind.labeler:
            return str(pkgutil.resolve_name(self.kind.labeler)(self.name, self.folder))
        scaling = [f"at {self.scaling:g}"] if self.scaling else []
        return " ".join([Path(self.name).name, *self.layers, *scaling])

    def tolerance(self, model: PoolingModel) -> Tolerance:
        """When a metamer of the model that `make` gave has converged."""
        stated = self.settings.model_dump(include={*self.options} & {*Limits._fields})
        return Tolerance(*model.limits._replace(**stated), self.settings.max_evaluations)

    def of_layers(self, *layers: str) -> "ModelChoice":
        """The same network, with other layers."""
        return replace(self, layers=layers)

    def make(self, geometry: Geometry, color: bool, fovea_deg: float = 0.5) -> PoolingModel:
        """The model, for images of this geometry."""
        if self.scaling is not None:
            return make_model(self.settings, geometry, self.scaling, fovea_deg, color, self.trusted)
        return load_model(
            self.name,
            geometry.shape,
            color=color,
            layers=self.layers,
            folder=code_folder(self.name, self.trusted) if self.kind is OWN else self.folder,
            options=self.settings.model_dump(include={*self.kind.options}),
        )
