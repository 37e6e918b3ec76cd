"""Metamers of models that have no scaling, graded by how far from the photograph they start."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import ClassVar

import numpy as np
from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.protocol.models import Positive
from metamerlab.stimuli.catalog import source_hash
from metamerlab.stimuli.from_settings import ModelChoice
from metamerlab.stimuli.makers import Maker, Request
from metamerlab.stimuli.models import PoolingModel
from metamerlab.stimuli.synthesis import Metamer, synthesize
from metamerlab.stimuli.synthesis.metamers import generator
from metamerlab.stimuli.tensors import Image, to_image, to_tensor


class ModelMetamers(Maker):
    """A series for each model. A level is the share of noise in the start, the rest the photograph.

    The model tells none of them from the photograph, so it predicts chance at every level.
    """

    default_levels: ClassVar = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
    takes_photographs: ClassVar = True

    models: tuple[str, ...] = Field(default=("pca",), min_length=1, max_length=20)
    """Names as `synth` takes them. `build` makes a trained model's images again when its file
    changes.
    """
    max_band_error: Positive | None = None
    """The tolerance. By default the model's own."""
    max_evaluations: int | None = Field(default=None, ge=1)
    """When the solver gives up."""

    def _choices(self, request: Request) -> list[ModelChoice]:
        effort = self.model_dump(exclude={"models"}, exclude_none=True)
        return [
            ModelChoice(name, None, (), effort, request.trusted, request.folder)
            for name in dict.fromkeys(self.models)
        ]

    def check(self, request: Request) -> None:
        super().check(request)
        for choice in self._choices(request):
            choice.make(request.geometry, request.color)

    def design(self, request: Request) -> Design:
        if max(request.levels) > 1:
            raise InputError("stimuli.levels: each is a share of noise, so at most 1.")

        def draw(
            choice: ModelChoice, made: Callable[[], PoolingModel], level: float, seed: int, x: Image
        ) -> tuple[Metamer, dict[str, float]]:
            model = made()
            start = x + level * (to_image(model.noise(to_tensor(x), generator(seed))) - x)
            tolerance = choice.tolerance(model)
            found = synthesize(
                x, model, start=start.clip(0, 1), tolerance=tolerance, device=request.device
            )
            return found, {"rms_difference": float(np.sqrt(np.mean((found.image - x) ** 2)))}

        originals = [
            Picture(name, partial(request.photograph, name)) for name in request.photographs
        ]
        pairs = []
        for number, choice in enumerate(self._choices(request)):
            made = cache(partial(choice.make, request.geometry, request.color))
            facts: dict[str, JsonValue] = {"model": choice.label}
            if code := source_hash(choice.name, request.trusted):
                facts["code_sha256"] = code
            for original, level, seed in product(originals, request.levels, range(request.seeds)):
                drawing = partial(draw, choice, made, level, seed)
                test = Picture(
                    f"{original.name}-{number}-{level}-{seed}", drawing, (original,), facts
                )
                pairs.append(Pair(choice.label, original.name, level, original, test))
        return Design("share of noise in the start", "Which image was synthesized?", pairs)
