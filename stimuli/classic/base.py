"""What the classic makers share."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Picture
from metamerlab.formats.protocol.models import ModelSettings, Positive, Scaling
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import Geometry
from metamerlab.stimuli.makers import Maker, Request

if TYPE_CHECKING:
    from metamerlab.stimuli.models import PoolingModel
    from metamerlab.stimuli.synthesis import Metamer

GRAY = 0.5
Share = Annotated[float, Field(gt=0, le=1)]
Degrees = Annotated[float, Field(gt=0, lt=80)]


class Classic(Maker):
    """A maker with something left to chance."""

    seed: int = Field(default=0, ge=0)
    """Fixes all that is left to chance."""

    def rng(self, request: Request, *keys: object) -> np.random.Generator:
        """A generator that depends on the seed and these keys alone."""
        return request.rng(self.seed, *keys)


class Synthesized(Classic):
    """A maker that uses the texture model."""

    scales: int = Field(default=4, ge=1, le=10)
    """Of the texture model's pyramid."""
    max_band_error: Positive = 0.05
    """The tolerance of its syntheses. `run` refuses a set that misses it."""
    max_group_error: Positive = 0.1
    """That of their worst group of statistics."""
    max_evaluations: int = Field(default=3000, ge=1)
    """When the solver gives up."""

    def model_settings(self, scaling: float = 1) -> ModelSettings:
        """The same settings, as a protocol's model would have them."""
        own = self.model_dump(include=set(Synthesized.model_fields) - {"seed"})
        return ModelSettings.model_validate({"model": "texture", "scalings": [scaling], **own})

    def solving(self, request: Request, *keys: object) -> dict[str, Any]:
        """The keywords of one synthesis."""
        from metamerlab.stimuli.from_settings import make_tolerance

        return {
            "seed": int(self.rng(request, *keys).integers(2**32)),
            "tolerance": make_tolerance(self.model_settings()),
            "device": request.device,
        }


class Peripheral(Synthesized):
    """A maker whose pictures can be replaced by what the texture model keeps of them."""

    metamer_scaling: Scaling | None = None
    """Replaces each picture by its texture metamer at this scaling."""

    def check(self, request: Request) -> None:
        super().check(request)
        if scaling := self.metamer_scaling:
            from metamerlab.stimuli.from_settings import check_model

            check_model(self.model_settings(scaling), request.geometry, request.settings, None)

    def through_model(self, request: Request) -> Callable[..., Picture]:
        """From a picture to its texture metamer, or to itself if no scaling is given.

        A second argument names another metamer of the same picture.
        """
        if (scaling := self.metamer_scaling) is None:
            return lambda picture, name="": picture

        @cache
        def model() -> "PoolingModel":
            from metamerlab.stimuli.from_settings import make_model

            settings = self.model_settings(scaling)
            fovea_deg = request.settings.fovea_deg
            return make_model(settings, request.geometry, scaling, fovea_deg, request.color)

        def draw(name: str, image: Image) -> "Metamer":
            from metamerlab.stimuli.synthesis import synthesize

            return synthesize(image, model(), **self.solving(request, name))

        def metamer(picture: Picture, name: str = "") -> Picture:
            name = name or picture.name
            return Picture(f"{name}-metamer", partial(draw, name), (picture,), picture.settings)

        return metamer


def at_most_one(request: Request, level: str) -> None:
    """Refuse levels above 1."""
    if request.levels[-1] > 1:
        raise InputError(f"stimuli.levels: {level} is at most 1, not {request.levels[-1]:g}.")


def blank(geometry: Geometry) -> Image:
    """Mid-gray."""
    return np.full(geometry.shape, GRAY, np.float32)
