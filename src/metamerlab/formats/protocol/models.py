"""The ``[[stimuli.models]]`` tables of a protocol."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import Field, model_validator

from metamerlab.formats.schema import Record
from metamerlab.geometry import WindowShape

ModelKind = Literal["luminance", "energy", "texture", "c1", "own"]
SIGNATURES = ("views", "pca", "oja")
TextureGroup = Literal[
    "means", "pixel_variance", "skew", "kurtosis", "band_variance", "lowpass_variance",
    "lowpass_autocovariance", "magnitude_autocovariance", "cross_orientation", "cross_scale",
    "phase", "cross_color",
]  # fmt: skip
Scaling = Annotated[float, Field(gt=0, le=3)]
Positive = Annotated[float, Field(gt=0)]


class Limits(NamedTuple):
    """The largest errors that a metamer may have."""

    max_band_error: float
    max_log_error: float
    max_group_error: float


DEFAULT_LIMITS = Limits(0.01, 0.1, math.inf)
TEXTURE_LIMITS = Limits(0.05, math.inf, 0.1)


class ModelSettings(Record):
    """One pooling model, and the scalings at which its metamers are built."""

    model: ModelKind
    scalings: tuple[Scaling, ...] = Field(min_length=1, max_length=200)
    name: str = Field(min_length=1, max_length=60)
    """What logs and fits call it. The same as `model` unless given."""
    source: str | None = Field(default=None, min_length=1, max_length=500)
    """For an own model, ``FILE.py:FUNCTION``. It is imported only under ``--allow-code``."""
    window: WindowShape
    """Cosine for texture and c1, and Gaussian otherwise, unless given."""
    eccentricity_deg: Positive | None = None
    """Makes the windows uniform: everywhere as wide as they would be at this eccentricity."""
    scales: int = Field(default=4, ge=1, le=10)
    highpass: bool = True
    border: Literal["mirror", "wrap"]
    """Mirrored for texture and c1, and wrapped otherwise, unless given."""
    groups_off: tuple[TextureGroup, ...] = ()
    start: str = "noise"
    """``"noise"``, or the path of a starting image."""
    max_band_error: Positive = 0.01
    max_log_error: Positive = 0.1
    max_group_error: Positive = 0.1
    """Read these three through `limits`, which knows which of them apply."""
    max_evaluations: int = Field(default=3000, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _model_defaults(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        given = {str(key).lower(): value for key, value in data.items()}
        kind = str(given.get("model")).lower()
        if kind.partition(":")[0] in SIGNATURES:
            raise ValueError('a signature has no scaling. Use maker = "model-metamers" for it')
        rich = given.get("model") == "texture" or kind == "c1"
        defaults = {
            "name": given.get("model"),
            "window": "cosine" if rich else "gaussian",
            "border": "mirror" if rich else "wrap",
        }
        if rich:
            defaults["max_band_error"] = TEXTURE_LIMITS.max_band_error
        return {key: value for key, value in defaults.items() if key not in given} | data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.model == "own") != bool(self.source):
            raise ValueError('model = "own" and source = "FILE.py:FUNCTION" go together')
        if self.source and (self.scales, self.border) != (4, "wrap"):
            raise ValueError("an own model sets its scales and border in its code. Remove them")
        if self.model == "c1" and (self.window, self.border) != ("cosine", "mirror"):
            raise ValueError("c1 has only cosine windows and a mirrored border. Remove those keys")
        if self.groups_off and self.model != "texture":
            raise ValueError("groups_off applies only to the texture model. Remove it")
        if not self.highpass and self.model != "energy":
            raise ValueError("highpass applies only to the energy model. Remove it")
        if len(set(self.scalings)) < len(self.scalings):
            raise ValueError("a scaling is listed twice. Remove one")
        return self

    def states(self, key: str) -> bool:
        """Whether the protocol gives this tolerance itself."""
        fields = ModelSettings.model_fields
        if self.model_fields_set == fields.keys():  # A log's copy, with its defaults filled in.
            return bool(getattr(self, key) != fields[key].default)
        return key in self.model_fields_set

    def limits(self, groups: Iterable[str] = ()) -> Limits:
        """Every tolerance that is stated, and the model's defaults for the others.

        `groups` names the model's groups of errors. They show, with no need to run its code,
        whether an own model is built on the texture model.
        """
        texture_groups = set(get_args(TextureGroup))
        on_texture = len(texture_groups.intersection(groups)) > len(texture_groups) / 2
        defaults = TEXTURE_LIMITS if self.model == "texture" or on_texture else DEFAULT_LIMITS
        if self.model != "own":
            defaults = defaults._replace(max_band_error=self.max_band_error)
        stated = {key: getattr(self, key) for key in Limits._fields if self.states(key)}
        return defaults._replace(**stated)
