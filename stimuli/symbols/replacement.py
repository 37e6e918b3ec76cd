"""Spot the replacement: a photograph against itself with some discs filled in."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.experiment.aperture import inscribed_radius_deg
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.geometry import Geometry, offset_deg
from metamerlab.stimuli.classic.placing import point_at
from metamerlab.stimuli.images import Image
from metamerlab.stimuli.makers import Maker, Request
from metamerlab.stimuli.symbols.fill import METHODS, FillMethod, fill, separate_holes
from metamerlab.stimuli.symbols.holes import Hole, hole_mask
from metamerlab.stimuli.symbols.training import load_model


class Replacement(Maker):
    """A series for each method. The level is the discs' radius, and each seed has other places.

    All levels share the places. An observer can learn where they are, so raise `stimuli.seeds` if
    the task is to search for them.
    """

    default_levels: ClassVar = (0.15, 0.25, 0.4, 0.65, 1.0)
    takes_photographs: ClassVar = True

    methods: tuple[FillMethod, ...] = Field(default=METHODS, min_length=1)
    """The ways of filling. They share the same discs."""
    replacements: int = Field(default=3, ge=1, le=100)
    """How many discs, evenly spaced on a circle around the fixation point."""
    eccentricity_deg: float = Field(default=2.5, ge=0, lt=60)
    """That circle's radius, under the protocol's projection."""
    direction_deg: float | None = Field(default=None, allow_inf_nan=False)
    """Of the first disc, counterclockwise from rightward. By default another for each seed. With
    one disc, this places a fixed scotoma.
    """
    model: str | None = None
    """A file from ``learn symbols``, relative to the protocol. When it changes, `build` redraws
    what it made.
    """
    seed: int = Field(default=0, ge=0)
    """Of the places and the texture."""

    def _centers(
        self, geometry: Geometry, first_deg: float, radius_deg: float
    ) -> list[tuple[float, float]]:
        """Degrees right of and above the image's center, where discs of this radius must fit."""
        count = self.replacements
        ppd = geometry.pixels_per_degree
        points = [
            point_at(geometry, self.eccentricity_deg, first_deg + 360 * index / count)
            for index in range(count)
        ]
        # From a disc's center, angles are as they would be if the eye looked there.
        views = [replace(geometry, fixation_px=point) for point in points]
        if self.direction_deg is None:
            # The whole circle must fit, whichever directions were drawn.
            room_deg = inscribed_radius_deg(geometry) - self.eccentricity_deg
        else:
            room_deg = min(map(inscribed_radius_deg, views))
        if radius_deg > room_deg:
            raise InputError(
                f"stimuli.levels: a disc of {radius_deg:g}° at {self.eccentricity_deg:g}° "
                "would cross the image's edge. Lower either, or enlarge the image."
            )
        gaps_deg = (view.polar(*points[index - 1])[0] for index, view in enumerate(views))
        if count > 1 and min(map(float, gaps_deg)) <= 2 * radius_deg:
            raise InputError(
                f"stimuli.levels: {count} discs of {radius_deg:g}° would overlap. Use fewer "
                "replacements, or raise eccentricity_deg."
            )

        def degrees(px: float) -> float:
            return round(offset_deg(px, ppd) if geometry.projection == "exact" else px / ppd, 6)

        row, column = geometry.center
        return [(degrees(x - column), degrees(row - y)) for y, x in points]

    def design(self, request: Request) -> Design:
        geometry = request.geometry
        model = None
        mask = partial(
            hole_mask,
            geometry.shape,
            pixels_per_degree=geometry.pixels_per_degree,
            projection=geometry.projection,
        )
        centers = self._centers(geometry, self.direction_deg or 0, request.levels[-1])
        for level in request.levels[0], request.levels[-1]:
            separate_holes(mask([Hole(x, y, level) for x, y in centers]))
        if self.direction_deg is not None and request.seeds > 1:
            raise InputError("stimuli.seeds: with direction_deg, all would be alike. Set it to 1.")
        if "confabulation" in self.methods:
            model = load_model(request.folder / self.model if self.model else None)

        def draw(
            holes: list[Hole], method: FillMethod, seed: int, image: Image
        ) -> tuple[Image, dict[str, JsonValue]]:
            misses: list[str] = []
            filled = fill(
                image,
                mask(holes),
                method,
                model=model,
                seed=seed,
                device=request.device,
                warn=misses.append,
            )
            return filled, {"converged": not misses} if method == "texture" else {}

        pairs = []
        for name in request.photographs:
            original = Picture(f"{name}-original", partial(request.photograph, name))
            for exemplar in range(request.seeds):
                rng = request.rng(self.seed, name, exemplar)
                turn_deg, seed = rng.uniform(0, 360), int(rng.integers(2**32))
                first_deg = turn_deg if self.direction_deg is None else self.direction_deg
                centers = self._centers(geometry, first_deg, request.levels[-1])
                for level in request.levels:
                    holes = [Hole(x, y, level) for x, y in centers]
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
