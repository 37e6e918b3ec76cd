"""The ``[stimuli]`` part of a protocol: which images are built."""

import hashlib
import json
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from metamerlab.formats.protocol.models import ModelSettings, Positive
from metamerlab.formats.schema import Record
from metamerlab.geometry import Geometry, Projection, extent_px, offset_px

Encoding = Literal["auto", "auto-srgb", "auto-linear", "srgb", "linear"]
"""The two with a hyphen are as "auto", and also say what a 16-bit file with no profile holds."""
Framing = Literal["fit", "crop", "enlarge"]
Angle = Annotated[float, Field(gt=-80, lt=80)]


class StimulusSettings(Record):
    """The images' place in the visual field, and their source: models, a maker or a ready set."""

    photographs: tuple[str, ...] = ()
    """Files and folders, relative to the protocol. ``skimage:NAME`` is one that comes with
    scikit-image: astronaut, brick, camera, chelsea, coffee, grass, gravel, moon or rocket.
    """
    width_deg: float = Field(gt=0, lt=160)
    """The true angle that an image subtends. The rig profile turns it into pixels."""
    height_deg: float = Field(gt=0, lt=160)
    """The same for its height."""
    models: tuple[ModelSettings, ...] = ()
    maker: str | None = Field(default=None, min_length=1, max_length=60)
    """Builds pairs of images at levels, in place of metamers."""
    options: dict[str, JsonValue] = {}
    """A table of the maker's own settings."""
    levels: tuple[Positive, ...] = Field(default=(), max_length=200)
    """Those to make, or to show of a ready set. By default the maker's own, or all."""
    series: tuple[str, ...] = ()
    """Those to show. By default all."""
    set: str | None = None
    """The set's file, relative to the protocol. By default ``stimuli.h5``. With no models or maker,
    the set is shown as it is.
    """
    seeds: int = Field(default=3, ge=1, le=100)
    """Metamers per photograph, model and scaling, numbered from 0. For a maker, exemplars."""
    color: bool = False
    """Whether images are RGB, and not gray."""
    encoding: Encoding = "auto"
    """What the numbers in a photograph's file mean. "auto" follows a color profile or a PNG's
    gamma. Without one, it takes 8 bits, palettes and CMYK as sRGB, and floating point as linear. It
    refuses 9 to 16 bits, since both kinds are common: "auto-srgb" and "auto-linear" decide those
    files and change no others. "srgb" and "linear" overrule all of this. A ``.npy`` is always
    linear, in 0..1. So are ``.iml`` and ``.imc``, with 65535 as white, which leaves most of them
    dark.
    """
    framing: Framing = "fit"
    """How a photograph is brought to size, without stretching it. "fit" shrinks it in linear light
    until it just covers the stimulus, and keeps the middle. "crop" keeps the middle without
    scaling. Only "enlarge" accepts one that is too small.
    """
    luminance_range: tuple[float, float] = (0.0, 1.0)
    """Where a photograph's black and white lie in the display's range. Metamers may use all of
    0..1, so [0.05, 0.95] helps where large areas are pure black or white.
    """
    fixation_deg: tuple[Angle, Angle] = (0.0, 0.0)
    """The fixation point, rightward and upward from the image's center. It may lie outside the
    image.
    """
    fovea_deg: Positive = 0.5
    """Within this radius of the fixation point, the photograph is copied."""
    projection: Projection = "exact"
    """``"exact"`` takes true angles on a flat screen. "linear" takes eccentricity as pixels over a
    constant, as the published studies do.
    """

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 0 <= self.luminance_range[0] < self.luminance_range[1] <= 1:
            raise ValueError("luminance_range must be [low, high] within 0 to 1")
        if len({model.name for model in self.models}) < len(self.models):
            raise ValueError("two models share a name. Give each its own `name`")
        if not (self.models or self.maker or self.set):
            raise ValueError("there is nothing to show. Add models, a maker or a set")
        if self.models and not self.photographs:
            raise ValueError("metamers need photographs. List some")
        if self.models and (self.maker or self.levels or self.series):
            raise ValueError("models go with none of maker, levels and series. Remove those")
        if len({model.imported for model in self.models}) > 1:
            raise ValueError("a set is all imported or all built. Give each kind a protocol")
        if self.set is not None and not self.set.lower().endswith(".h5"):
            raise ValueError("the name of a set must end in .h5. Correct `set`")
        if self.options and not self.maker:
            raise ValueError("options are for a maker. Name one, or remove them")
        if len({*self.levels}) < len(self.levels):
            raise ValueError("a level is listed twice. Remove one")
        return self

    def __hash__(self) -> int:
        return hash((self.photographs, self.models, self.maker, self.set))

    @property
    def paired(self) -> bool:
        """Whether trials show a reference and a test at a level, and not metamers at a scaling."""
        return not self.models

    @property
    def level_column(self) -> str:
        """The column that has a trial's level, in logs and tables."""
        return "level" if self.paired else "scaling"

    @property
    def ready(self) -> bool:
        """Whether the set is shown as it is, with nothing to build."""
        return not self.maker and all(model.imported for model in self.models)

    def geometry(self, pixels_per_degree: float) -> Geometry:
        """The images' geometry on a display with this many pixels per degree."""
        height = round(extent_px(self.height_deg, pixels_per_degree))
        width = round(extent_px(self.width_deg, pixels_per_degree))
        right, up = (offset_px(angle, pixels_per_degree) for angle in self.fixation_deg)
        fixation = ((height - 1) / 2 - up, (width - 1) / 2 + right)
        return Geometry(height, width, pixels_per_degree, fixation, self.projection)

    def recipe(self, model: ModelSettings | None) -> str:
        """A digest of the settings that shape a model's metamers, or (for None) the originals.

        A stored stimulus serves any protocol with the same recipe. The keys are listed, so that a
        setting added later does not orphan the sets that labs have built.
        """
        settings = self.model_dump(include={"color", "encoding", "framing", "luminance_range"})
        if self.models and self.ready:
            return imported_recipe(model.name if model else None)
        if model is not None:
            settings |= self.model_dump(include={"fovea_deg"})
            keys = {"model", "window", "eccentricity_deg", "scales", "highpass", "border", "start"}
            settings |= model.model_dump(include=keys) | model.later_settings()
            settings["groups_off"] = sorted(model.groups_off)
            settings |= {"source": model.source} if model.source else {}
        return short_digest(settings)

    def maker_recipe(self) -> str:
        """A digest of all that the maker is asked for. Empty for a ready set."""
        asked = self.model_dump(include={"maker", "photographs", "seeds", "fovea_deg"})
        options = {key.lower(): value for key, value in self.options.items()}
        parts = [asked, options, sorted(self.levels), self.recipe(None)]
        return short_digest(parts) if self.maker else ""


def imported_recipe(model: str | None) -> str:
    """The recipe of an imported model's metamers, or of their originals. No setting shapes them."""
    return short_digest(["imported", model])


def short_digest(data: object) -> str:
    """Sixteen characters that stand for plain data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
