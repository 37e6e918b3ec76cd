"""A patterned disk in a scene."""

from functools import cache, partial
from itertools import product
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, JsonValue

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.photographs import Photograph, find
from metamerlab.formats.stimulus_set import Image
from metamerlab.stimuli.classic.base import Degrees, Peripheral, at_most_one
from metamerlab.stimuli.classic.placing import Point, check_fits, length_px, point_at
from metamerlab.stimuli.makers import Request

EDGE = 0.2
"""The share of the disk's radius over which it fades."""


def embed(
    scene: Image, pattern: Image, at: Point, radii_px: tuple[float, float], opacity: float = 1
) -> Image:
    """Cover an ellipse of the scene with the same pixels of `pattern`, at the same luminance.

    `radii_px` are upright and level. Every pixel outside them is the scene's own.
    """
    from metamerlab.stimuli.image_files import to_gray

    rows, columns = np.ogrid[: scene.shape[0], : scene.shape[1]]
    distance = np.hypot((rows - at[0]) / radii_px[0], (columns - at[1]) / radii_px[1])
    inside = distance < 1
    weight = np.sin(np.pi / 2 * ((1 - distance[inside]) / EDGE).clip(max=1)) ** 2
    behind, cover, result = scene[inside], pattern[inside], scene.copy()
    wanted, given = ((weight * to_gray(image)[inside]).sum() for image in (scene, pattern))
    cover = cover * (wanted / max(given, 1e-12))
    weight = weight[:, None] if scene.ndim == 3 else weight
    result[inside] += opacity * weight * (cover.clip(0, 1) - behind)
    return result.clip(0, 1)


class Camouflage(Peripheral):
    """A scene against the same scene with a target in it.

    The target is a soft-edged disk in a random direction, with the mean luminance of what it
    covers. Each pattern at each eccentricity is a series, and the level is the disk's opacity.
    """

    default_levels: ClassVar = (0.1, 0.2, 0.3, 0.45, 0.7, 1.0)
    takes_photographs: ClassVar = True

    patterns: tuple[str, ...] = Field(default=("scene", "plain"), min_length=1)
    """``"scene"`` for another part of the scene, ``"plain"`` for none, or photographs."""
    eccentricities_deg: tuple[Annotated[float, Field(ge=0, lt=80)], ...] = Field(
        default=(4,), min_length=1, max_length=50
    )
    """Of the disk's center."""
    diameter_deg: Degrees = 1.5
    """Of the disk."""

    def _files(self, request: Request) -> list[Photograph]:
        entries = [entry for entry in self.patterns if entry not in ("scene", "plain")]
        return [file for entry in entries for file in find(entry, request.folder)]

    def check(self, request: Request) -> None:
        from metamerlab.stimuli.framing import prepare

        super().check(request)
        for file in self._files(request):
            prepare(file.path, request.settings, request.geometry.shape)

    def design(self, request: Request) -> Design:
        at_most_one(request, "opacity")
        geometry = request.geometry
        seen = self.through_model(request)
        own = dict.fromkeys(name for name in self.patterns if name in ("scene", "plain"))
        files = self._files(request)
        patterns = own | {file.name: file for file in files}
        if len(patterns) < len(own) + len(files):
            raise InputError("stimuli.options.patterns: two have the same name. Rename one.")

        @cache
        def read(name: str) -> Image | None:
            from metamerlab.stimuli.framing import prepare

            file = patterns[name]
            return prepare(file.path, request.settings, geometry.shape).image if file else None

        def draw(
            pattern: str, at: Point, radii: tuple[float, float], level: float, scene: Image
        ) -> Image:
            if (cover := read(pattern)) is None:
                # Turned about the image's center, a central target would hardly change.
                turned = np.roll(scene[::-1, ::-1], len(scene) // 3, 0)
                cover = turned if pattern == "scene" else np.ones_like(scene)
            return embed(scene, cover, at, radii, level)

        pairs = []
        for source in request.photographs:
            scene = Picture(source, partial(request.photograph, source))
            places = sorted({*self.eccentricities_deg})
            for pattern, at_deg, k in product(patterns, places, range(request.seeds)):
                direction_deg = round(self.rng(request, source, at_deg, k).uniform(0, 360))
                at = point_at(geometry, at_deg, direction_deg)
                file = patterns[pattern]
                high, wide = (
                    length_px(geometry, at, self.diameter_deg, upright=u) for u in (True, False)
                )
                check_fits(geometry, at, max(high, wide), f"The target at {at_deg:g}°")
                facts: dict[str, JsonValue] = {
                    "eccentricity_deg": at_deg,
                    "direction_deg": direction_deg,
                }
                facts |= {"pattern_sha256": file.sha256} if file else {}
                for level in request.levels:
                    name = f"{source}-{pattern}-{at_deg}-{level}-{k}"
                    target = partial(draw, pattern, at, (high / 2, wide / 2), level)
                    test = seen(Picture(name, target, (scene,), facts))
                    # One metamer of the scene for all pairs would soon be known by sight.
                    reference = seen(scene, f"{name}-absent")
                    pairs.append(Pair(f"{pattern} at {at_deg:g}°", source, level, reference, test))
        return Design("opacity", "Which scene had a disk hidden in it?", pairs)
