"""The Anstis chart: rings of letters whose height grows in proportion to eccentricity."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import ClassVar

from pydantic import Field

from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.stimulus_set import Image
from metamerlab.geometry import Geometry
from metamerlab.stimuli.classic.base import GRAY, Classic, Degrees, blank
from metamerlab.stimuli.classic.letters import SLOAN, Letter, Letters, Typeface, typeface
from metamerlab.stimuli.classic.placing import check_fits, fits, length_px, point_at
from metamerlab.stimuli.makers import Request


def anstis_chart(
    geometry: Geometry, rings: Mapping[float, Sequence[str]], slope: float, face: Typeface
) -> Image:
    """For each eccentricity, its letters `slope` times that high, counterclockwise from right.

    A letter that the image's edge would cut is left out.
    """
    image = blank(geometry)
    for eccentricity_deg, letters in rings.items():
        for k, letter in enumerate(letters):
            at = point_at(geometry, eccentricity_deg, 360 * k / len(letters))
            if fits(geometry, at, height_px := length_px(geometry, at, slope * eccentricity_deg)):
                face.draw(image, letter, at, height_px)
    return image


class Anstis(Classic):
    """A chart against the same chart with the target letter in one ring, right of fixation.

    The level is a letter's height over its eccentricity. Each ring is a series, so equal thresholds
    mean that acuity falls in proportion to eccentricity. A height is that of the letter's ink, and
    one under 5 pixels is refused.
    """

    default_levels: ClassVar = (0.07, 0.09, 0.12, 0.16, 0.22, 0.3)
    takes_photographs: ClassVar = False

    eccentricities_deg: tuple[Degrees, ...] = Field(
        default=(2.2, 3.3, 5, 7.5), min_length=1, max_length=50
    )
    """Of the rings."""
    per_ring: int = Field(default=8, ge=1, le=72)
    """Letters in each ring."""
    letters: Letters = SLOAN
    """Those besides the target. By default Sloan's ten."""
    target: Letter = "X"
    """The letter to find."""
    font: str | None = None
    """A TrueType or OpenType file. By default a bold Aileron, which is not Sloan's font."""

    def design(self, request: Request) -> Design:
        geometry = request.geometry
        rings = sorted({*self.eccentricities_deg})
        face = typeface(self.font, request.folder, self.letters + self.target)
        others = list(self.letters.replace(self.target, ""))
        if not others:
            raise InputError("stimuli.options.letters: list some besides the target.")
        pairs = []
        for level in request.levels:
            _check_apart(rings, self.per_ring, level)
            for k in range(request.seeds):
                drawn = self.rng(request, level, k).choice(others, (len(rings), self.per_ring))
                chart: dict[float, Sequence[str]] = dict(zip(rings, drawn.tolist(), strict=True))
                draw = partial(anstis_chart, geometry, slope=level, face=face)
                facts = {"font": face.name}
                reference = Picture(f"chart-{level}-{k}", partial(draw, chart), (), facts)
                for ring in rings:
                    at = point_at(geometry, ring)
                    check_fits(
                        geometry, at, length_px(geometry, at, level * ring), f"The {ring:g}° ring"
                    )
                    changed = chart | {ring: [self.target, *chart[ring][1:]]}
                    test = Picture(f"{reference.name}-at-{ring}", partial(draw, changed), (), facts)
                    pairs.append(Pair(f"{ring:g}°", "chart", level, reference, test))
        question = f"Which chart had the letter {self.target}, to the right of the mark?"
        return Design("letter height over eccentricity", question, pairs, GRAY)


def _check_apart(rings: Sequence[float], per_ring: int, slope: float) -> None:
    gaps = [2 * (outer - inner) / (outer + inner) for inner, outer in pairwise(rings)]
    if slope > (room := min([*gaps, 2 * math.sin(math.pi / max(per_ring, 2))])):
        raise InputError(
            f"stimuli.levels: above {room:.2g} the letters would overlap. Lower the level, or use "
            "fewer rings or fewer letters in each."
        )
