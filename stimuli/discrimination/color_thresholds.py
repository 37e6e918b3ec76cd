"""Predicted color thresholds as an experiment."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, JsonValue, field_validator

from metamerlab.calibration.luminance import SRGB, DisplayTable
from metamerlab.errors import InputError
from metamerlab.formats.pairs import Design, Pair, Picture, display_digest
from metamerlab.formats.stimulus_set import Image
from metamerlab.stimuli.discrimination.base import CodingGoal, Floats
from metamerlab.stimuli.discrimination.colors import D65_XY, Primaries, to_uv
from metamerlab.stimuli.discrimination.models import DensityModel, load
from metamerlab.stimuli.makers import Maker, Request

Coordinate = Annotated[float, Field(gt=0, lt=0.9)]
DIRECTIONS = {"major": 0, "minor": 90, "oblique 1": 45, "oblique 2": 135}
"""Angles around the ellipse, as on the circle of which it is the image."""
MAX_ERROR = 0.05
"""How far the step that is shown may be from the one that is meant, as a share of it."""
MAX_LUMINANCE_CONTRAST = 0.001
SOFT = 0.2
"""The share of the spot's radius, on each side of it, over which its edge fades."""
RIM = 0.03
"""The share of the disc's radius that is black, so that even a gray disc marks its interval."""


class ColorThresholds(Maker):
    """A colored disc, with or without a spot of equal luminance and another chromaticity.

    The level is the step in predicted thresholds. If the model is right, every series has the same
    threshold.

    Colors come from the rig profile's spectra and black, for the CIE 1931 observer. One of a
    display's 256 levels is about as large as a threshold, so colors are always dithered in its own
    levels. On an sRGB display, rounding would miss the shipped protocol's steps by a median of 26%,
    and dithered they are right within 2.1%.

    `build` refuses a center outside the training data, a color outside the gamut, and a step that
    the pixels miss by over 5% or with over 0.1% luminance contrast. `run` refuses a profile without
    channel curves and spectra, and a set built for another calibration. Pilots and simulations
    assume sRGB until there is one. `inspect --json` lists each image's `step_uv`, and the
    `shown_uv` that its pixels give.
    """

    default_levels: ClassVar = (0.25, 0.4, 0.63, 1.0, 1.6, 2.5)
    takes_photographs: ClassVar = False

    model: str | None = Field(default=None, min_length=1, max_length=500)
    """A file from `learn density`, relative to the protocol, or else the embedded default. When it
    changes, `build` replaces the images.
    """
    criterion: CodingGoal = "errormin"
    """How resolution follows the density. `fit` keeps apart the sessions of different models,
    criteria and units.
    """
    centers_xy: tuple[tuple[Coordinate, Coordinate], ...] = Field(
        default=(D65_XY,), min_length=1, max_length=100
    )
    """The disc's colors, each as CIE 1931 [x, y]. By default D65."""
    directions: Literal[2, 4] = 2
    """2 are the predicted ellipse's axes. 4 adds the two between them, which test its orientation.
    """
    unit_uv: float = Field(default=0.003, gt=0, le=0.1)
    """The step in u′v′ at level 1, for a typical training color. No model predicts it, so set it
    from a pilot.
    """
    luminance: float = Field(default=0.3, gt=0, lt=1)
    """Of the disc and the gray around it, as a share of the display's white."""

    @field_validator("centers_xy", mode="before")
    @classmethod
    def _one_center(cls, given: object) -> object:
        alone = isinstance(given, list) and given and isinstance(given[0], float)
        return [given] if alone else given

    def design(self, request: Request) -> Design:
        if not request.color:
            raise InputError("stimuli.color: color-thresholds needs it. Set it to true.")
        if len({*self.centers_xy}) < len(self.centers_xy):
            raise InputError("stimuli.options.centers_xy: a center is listed twice. Remove one.")
        model = load(request.folder / self.model if self.model else None)
        if not model.examples.color:
            raise InputError(f"{self.model}: not a model of colors. Train on images, or --color.")
        screen = _Screen(request, self.luminance)
        digest = display_digest(request.profile)
        pairs = []
        predicted = {}
        facts: dict[str, Any] = {"model_sha256": model.sha256, "display": digest}
        facts["gray"] = screen.gray.ravel().tolist()
        for xy in self.centers_xy:
            center, place = to_uv(xy, "xy"), "x {:g} y {:g}".format(*xy)
            screen.check_gamut(center, f"stimuli.options.centers_xy: {place}", "Move it")
            plain = Picture(place.replace(" ", "_"), partial(screen.disc, center), (), facts)
            for direction, step in self._steps(model, center, place):
                series = f"{place} {direction}"
                where = f"stimuli.levels: {request.levels[-1]:g} for {series}"
                screen.check_gamut(center + request.levels[-1] * step, where, "Use lower levels")
                predicted[series] = {"center_uv": center.tolist(), "step_uv": step.tolist()}
                for level in request.levels:
                    draw = partial(screen.spot, center, level * step, f"{series}, at {level:g}")
                    test = Picture(f"{series} {level}".replace(" ", "_"), draw, (plain,), facts)
                    pairs.append(Pair(series, "disc", level, plain, test))
        notes = {f"color_thresholds {request.settings.maker_recipe()}": facts | predicted}
        question = "Which disc had a spot of another color in its middle?"
        # `fit` keeps levels with other names apart, as it must those of other models and units.
        unit = f"predicted thresholds ({self.criterion} {model.sha256[:6]} × {self.unit_uv:g})"
        return Design(unit, question, pairs, screen.background, notes, digest)

    def _steps(
        self, model: DensityModel, center: Floats, place: str
    ) -> Iterator[tuple[str, Floats]]:
        """One predicted threshold in each direction, in u′v′."""
        found = model.thresholds([center], self.criterion)
        if not found.inside[0]:
            raise InputError(
                f"stimuli.options.centers_xy: {place} is outside the colors that the model was "
                "trained on, so it predicts nothing there. Move it, or train on more colors."
            )
        axes = self.unit_uv * found.radii[0, :, None] * found.directions[0]
        for name, angle in list(DIRECTIONS.items())[: self.directions]:
            yield name, np.cos(np.radians(angle)) * axes[0] + np.sin(np.radians(angle)) * axes[1]


class _Screen:
    """Draws in the display's own levels, dithered, since one level is about a whole threshold."""

    def __init__(self, request: Request, luminance: float) -> None:
        (height, width), (row, column) = request.geometry.shape, request.geometry.center
        if min(height, width) < 40:
            raise InputError("stimuli: the disc is under 40 pixels across. Enlarge it.")
        profile = request.profile
        self.luminance = luminance
        self.primaries = primaries = Primaries.of(profile)
        self.table = DisplayTable.from_profile(profile) if profile else DisplayTable(SRGB)
        self.background = float((luminance - primaries.black[1]) / primaries.matrix[1].sum())
        # The background as the rig shows it.
        self.gray = self.table.shown(np.full((1, 1, 3), self.background))
        self.table.dither = True
        # Each pixel's distance from the middle, in radii of the disc. The spot's is a half.
        distance_px = np.hypot(np.arange(height)[:, None] - row, np.arange(width) - column)
        self.radius = 2 * distance_px / min(height, width)

    def check_gamut(self, uv: Floats, where: str, cure: str) -> None:
        """Refuse a color that the display cannot give."""
        rgb = self.primaries.rgb(uv, self.luminance)
        if not (rgb.min() >= 0 and rgb.max() <= 1):
            if rgb.min() >= 0:
                cure += ", or lower stimuli.options.luminance"
            raise InputError(f"{where} is outside the display's gamut. {cure}.")

    def disc(self, center: Floats, change_rgb: Floats | None = None) -> Image:
        """The disc on gray, with a spot if a change is given."""
        light = np.tile(self.primaries.rgb(center, self.luminance), (*self.radius.shape, 1))
        if change_rgb is not None:
            edge = ((2 * self.radius - 1) / SOFT).clip(-1, 1)
            light += (1 - np.sin(edge * np.pi / 2))[..., None] / 2 * change_rgb
        shown = self.table.shown(light)
        shown[self.radius > 1 - RIM] = 0
        return np.where(self.radius[..., None] <= 1, shown, self.gray)

    def spot(
        self, center: Floats, step: Floats, name: str, plain: Image
    ) -> tuple[Image, dict[str, JsonValue]]:
        """The test, and the step that its pixels really give."""
        start, end = self.primaries.rgb([center, center + step], self.luminance)
        image = self.disc(center, end - start)
        core = 2 * self.radius <= 1 - SOFT
        xyz = self.primaries.xyz([x[core].mean(axis=0, dtype=float) for x in (plain, image)])
        shown = np.diff(to_uv(xyz, "xyz"), axis=0)[0]
        contrast = xyz[1, 1] / xyz[0, 1] - 1
        error = np.linalg.norm(shown - step) / np.linalg.norm(step)
        if error > MAX_ERROR or abs(contrast) > MAX_LUMINANCE_CONTRAST:
            raise InputError(
                f"{name}: the display's levels would miss this step by {error:.0%}, with a "
                f"luminance contrast of {abs(contrast):.2%}. Raise the levels, size or luminance."
            )
        facts = {"step_uv": step.tolist(), "shown_uv": shown.tolist()}
        return image, facts | {"luminance_contrast": float(contrast)}
