"""The ``[[stimuli.models]]`` tables of a protocol."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from metamerlab.formats.schema import Record
from metamerlab.geometry import ASPECT, MAX_OVERLAP, WindowShape
from metamerlab.registry import (
    MAX_EVALUATIONS,
    OWN,
    POOLED,
    SIGNATURES,
    Border,
    Limits,
    ModelKind,
    TextureGroup,
    limits_by_groups,
)

Scaling = Annotated[float, Field(gt=0, le=3)]
Positive = Annotated[float, Field(gt=0)]
LATER_KEYS = {"aspect", "overlap", "acuity", "apart"}
"""Those that 0.2.0 lacked. At their defaults they must leave what it stored as it is."""


class ModelSettings(Record):
    """One pooling model, and the scalings at which its metamers are built."""

    model: str
    """``"luminance"``, "energy", "texture" or "c1". Or "own" with a `source`, or "imported" for
    another program's metamers.
    """
    scalings: tuple[Scaling, ...] = Field(min_length=1, max_length=200)
    """The window sizes to build, as width over eccentricity. Each is above 0 and at most 3."""
    name: str = Field(min_length=1, max_length=60)
    """What logs and fits call it. By default the model's name. Give one to list a model twice."""
    source: str | None = Field(default=None, min_length=1, max_length=500)
    """For an own model, ``FILE.py:FUNCTION``. It is imported only under ``--allow-code``."""
    window: WindowShape
    """The windows' profile. By default "gaussian", but "cosine" for texture and c1."""
    eccentricity_deg: Positive | None = None
    """Makes the windows uniform: everywhere as wide as they would be at this eccentricity."""
    aspect: float = Field(default=ASPECT, ge=0.5, le=8)
    """A window's radial length over its width, from 0.5 to 8."""
    overlap: float | None = Field(default=None, ge=0, le=MAX_OVERLAP)
    """The share of its width at half maximum that a window has in common with the next, up to 0.75.
    By default 0 for cosine windows, and 0.58 for Gaussian ones.
    """
    acuity: bool = False
    """The model first blurs images, more with eccentricity, as the Texture Tiling Model does."""
    scales: int = Field(default=4, ge=1, le=10)
    """How many octaves the pyramid has, or bands for c1. Each side of the image needs 2^(scales +
    2) pixels.
    """
    highpass: bool = True
    """Whether the energy model also pools the finest detail, the pyramid's high-pass residual."""
    border: Border
    """What the model sees beyond the image's edges. By default "wrap", but "mirror" for texture and
    c1.
    """
    groups_off: tuple[TextureGroup, ...] = ()
    """Groups of the texture model's statistics to leave out."""
    start: str = "noise"
    """``"noise"``, or the path of a starting image, which goes with ``seeds = 1``."""
    apart: bool = False
    """Makes metamers as unlike the photograph as the tolerance allows. They never share a curve
    with other metamers.
    """
    max_band_error: Positive = 0.01
    """The tolerance of the band error. It is 0.05 by default for texture, for c1, and for an own
    model over texture. `run` refuses a metamer that is above any tolerance.
    """
    max_log_error: Positive = 0.1
    """That of the log error. Texture has none unless it is stated, and c1 refuses one."""
    max_group_error: Positive = 0.1
    """That of the worst group of statistics. Only texture has it unless it is stated. In code, read
    all three through `limits`.
    """
    max_evaluations: int = Field(default=MAX_EVALUATIONS, ge=1)
    """The solver gives up after computing the statistics this often, over all its starts."""

    @model_validator(mode="before")
    @classmethod
    def _model_defaults(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        given = {str(key).lower(): value for key, value in data.items()}
        name = str(given.get("model")).lower()
        if name.partition(":")[0] in SIGNATURES:
            raise ValueError('a signature has no scaling. Use maker = "model-metamers" for it')
        kind = POOLED.get(name, OWN)
        defaults: dict[str, object] = {"name": name, "window": kind.window, "border": kind.border}
        if kind.limits:
            defaults["max_band_error"] = kind.limits.max_band_error
        return {key: value for key, value in defaults.items() if key not in given} | data

    @field_validator("model")
    @classmethod
    def _is_listed(cls, name: str) -> str:
        if name.lower() not in (*POOLED, "own", "imported"):
            raise ValueError(f"must be {', '.join(map(repr, POOLED))} or 'own', not {name!r:.80}")
        return name.lower()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kind = self.kind
        if (self.model == "own") != bool(self.source) or self.source in POOLED:
            raise ValueError('model = "own" and source = "FILE.py:FUNCTION" go together')
        if self.source and (self.scales, self.border) != (4, "wrap"):
            raise ValueError("an own model sets its scales and border in its code. Remove them")
        if kind.only_regions and (self.window, self.border) != (kind.window, kind.border):
            only = f'only {kind.window} windows and the border "{kind.border}"'
            raise ValueError(f"{self.model} has {only}. Remove those keys")
        if kind.only_regions and self.overlap is not None:
            raise ValueError(f"the windows of {self.model} always overlap by half. Remove overlap")
        if self.eccentricity_deg and self.aspect != ASPECT:
            raise ValueError("uniform windows are square. Remove aspect, or the eccentricity")
        if self.imported and self.later_settings():
            raise ValueError("imported metamers are shown as they are. Keep name and scalings only")
        for key, is_changed in (("groups_off", self.groups_off), ("highpass", not self.highpass)):
            if is_changed and key not in kind.options:
                takers = " or ".join(name for name in POOLED if key in POOLED[name].options)
                raise ValueError(f"{key} applies only to the {takers} model. Remove it")
        if len(set(self.scalings)) < len(self.scalings):
            raise ValueError("a scaling is listed twice. Remove one")
        return self

    @property
    def kind(self) -> ModelKind:
        """The model's entry in the registry."""
        return POOLED.get(self.model, OWN)

    @property
    def imported(self) -> bool:
        """Whether another program made its metamers, so that they can only be shown."""
        return self.model == "imported"

    def later_settings(self) -> dict[str, Any]:
        """Those of `LATER_KEYS` that are not at their defaults."""
        return self.model_dump(include=LATER_KEYS, exclude_defaults=True)

    def states(self, key: str) -> bool:
        """Whether the protocol gives this tolerance itself."""
        fields = ModelSettings.model_fields
        # A log's copy has its defaults filled in.
        if self.model_fields_set | LATER_KEYS == fields.keys():
            return bool(getattr(self, key) != fields[key].default)
        return key in self.model_fields_set

    def limits(self, groups: Iterable[str] = ()) -> Limits:
        """Every tolerance that is stated, and the model's defaults for the others.

        `groups` names the model's groups of errors, from which an own model's defaults follow.
        """
        stated = {key: getattr(self, key) for key in Limits._fields if self.states(key)}
        if self.kind.limits:
            stated["max_band_error"] = self.max_band_error
        return (self.kind.limits or limits_by_groups(groups))._replace(**stated)
