"""Spot the replacement: a photograph against itself with some discs filled in."""

import math
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.geometry import offset_deg
from metamerlab.stimuli.images import Image
from metamerlab.stimuli.makers import Maker, Request
from metamerlab.stimuli.symbols.fill import METHODS, Method, fill, separate_holes
from metamerlab.stimuli.symbols.holes import Hole, hole_mask
from metamerlab.stimuli.symbols.training import load_model


class Replacement(Maker):
    """A series for each method. The level is the discs' radius, and each seed has other places."""

    default_levels: ClassVar = (0.15, 0.25, 0.4, 0.65, 1.0)
    takes_photographs: ClassVar = True

    methods: tuple[Method, ...] = Field(default=METHODS, min_length=1)
    replacements: int = Field(default=3, ge=1, le=100)
    """How many discs, evenly spaced on a circle around the fixation point."""
    eccentricity_deg: float = Field(default=2.5, ge=0, lt=60)
    direction_deg: float | None = Field(default=None, allow_inf_nan=False)
    """Of the first disc, counterclockwise from rightward. Left to chance if None."""
    model: str | None = None
    """A file from ``learn symbols``, relative to the protocol."""
    seed: int = Field(default=0, ge=0)

    def _holes(self, request: Request, first_deg: float, radius_deg: float) -> list[Hole]:
        geometry = request.geometry
        ppd, exact = geometry.pixels_per_degree, geometry.projection == "exact"
        up_px, right_px = np.subtract(geometry.fixation, geometry.center) * (-1, 1)
        right, up = (offset_deg(px, ppd) if exact else px / ppd for px in (right_px, up_px))
        angles = np.radians(first_deg + 360 * np.arange(self.replacements) / self.replacements)
        places = right + 1j * up + self.eccentricity_deg * np.exp(1j * angles)
        holes = [Hole(round(p.real, 6), round(p.imag, 6), radius_deg) for p in places.tolist()]
        # With a direction left to chance, the whole circle must fit, whichever ones were drawn.
        if self.direction_deg is None:
            places = right + 1j * up + self.eccentricity_deg * 1j ** np.arange(4)
        for reach, side in (places.real, geometry.width_px), (places.imag, geometry.height_px):
            half_deg = offset_deg(side / 2, ppd) if exact else side / 2 / ppd
            if np.abs(reach).max() + radius_deg > half_deg:
                raise InputError(
                    f"stimuli.levels: a disc of {radius_deg:g}° at {self.eccentricity_deg:g}° "
                    "would cross the image's edge. Lower either, or enlarge the image."
                )
        if len(holes) > 1 and math.dist(holes[0][:2], holes[1][:2]) <= 2 * radius_deg:
            raise InputError(
                f"stimuli.levels: {len(holes)} discs of {radius_deg:g}° would overlap. Use fewer "
                "replacements, or raise eccentricity_deg."
            )
        return holes

    def design(self, request: Request) -> Design:
        geometry, model = request.geometry, None
        mask = partial(
            hole_mask,
            geometry.shape,
            pixels_per_degree=geometry.pixels_per_degree,
            projection=geometry.projection,
        )
        for level in request.levels[0], request.levels[-1]:
            separate_holes(mask(self._holes(request, self.direction_deg or 0, level)))
        if self.direction_deg is not None and request.seeds > 1:
            raise InputError("stimuli.seeds: with direction_deg, all would be alike. Set it to 1.")
        if "confabulation" in self.methods:
            model = load_model(request.folder / self.model if self.model else None)

        def draw(holes: list[Hole], method: Method, seed: int, image: Image) -> Image:
            return fill(image, mask(holes), method, model=model, seed=seed, device=request.device)

        pairs = []
        for name in request.photographs:
            original = Picture(f"{name}-original", partial(request.photograph, name))
            for exemplar in range(request.seeds):
                rng = request.rng(self.seed, name, exemplar)
                turn_deg, seed = rng.uniform(0, 360), int(rng.integers(2**32))
                first_deg = turn_deg if self.direction_deg is None else self.direction_deg
                for level in request.levels:
                    holes = self._holes(request, first_deg, level)
                    for method in dict.fromkeys(self.methods):
                        facts: dict[str, JsonValue] = {"holes_deg": [[*hole] for hole in holes]}
                        if model and method == "confabulation":
                            facts["model_sha256"] = model.sha256
                        drawing = partial(draw, holes, method, seed)
                        test = Picture(
                            f"{name}-{method}-{level}-{exemplar}", drawing, (original,), facts
                        )
                        pairs.append(Pair(method, name, level, original, test))
        return Design("radius (deg)", "Which image had parts replaced?", pairs)
