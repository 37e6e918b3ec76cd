"""A stimulus set of color matches and cone-isolating pairs for one display."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import JsonValue

from metamerlab.calibration.color import (
    CONES,
    WAVELENGTH_NM,
    ColorDisplay,
    FieldSize,
    chart_under_daylight,
    cone_error,
    null_space_metamer,
    resample,
)
from metamerlab.calibration.curve import Floats
from metamerlab.calibration.luminance import DisplayTable
from metamerlab.calibration.readings import WAVELENGTH_COLUMNS
from metamerlab.errors import InputError
from metamerlab.formats.pair_sets import write_ready
from metamerlab.formats.pairs import Design, Pair, Picture
from metamerlab.formats.profile import PRIMARIES_NOTE, RigProfile, read_profile
from metamerlab.formats.tables import MAX_ROW_CHARACTERS, read_table, write_table
from metamerlab.geometry import Geometry, extent_px

BACKGROUND = np.full(3, 0.5)
MAX_LIGHTS = 1000
NULL_SPACE = "(null space)"
CONTRAST_STEPS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


@dataclass(frozen=True)
class Match:
    """The display's metamer of one light. Errors are the largest over L, M and S, as fractions."""

    name: str
    rgb: list[float]
    in_gamut: bool
    cone_error: float
    spectral_difference: float
    """The norm of the difference between the two spectra, over that of the light."""
    other_observer_error: float
    """For the 10° observer if the match is for the 2° one, and the reverse."""
    shown_error: float
    """After clipping, and rounding to the display's levels."""


@dataclass(frozen=True)
class IsolatingPair:
    """Two colors about the background that differ for one class of cones alone."""

    cone: str
    contrast: float
    max_contrast: float
    in_gamut: bool
    rgb: list[list[float]]
    """The increment and the decrement."""
    shown_contrast: list[float]
    """For L, M and S, after clipping, and rounding to the display's levels."""


@dataclass(frozen=True)
class ColorMatches:
    """What `match_colors` found."""

    field_deg: FieldSize
    scale: float
    """What the lights were multiplied by."""
    matches: tuple[Match, ...]
    pairs: tuple[IsolatingPair, ...]
    spectra: pd.DataFrame
    """By wavelength: each light, the display's match, and a metamer from the cones' null space."""


def read_lights(path: Path | str) -> dict[str, Floats]:
    """Spectra from a table with a column ``nm`` or ``wavelength``, and one for each light."""
    table = read_table(path, WAVELENGTH_COLUMNS)
    first = table.require(*WAVELENGTH_COLUMNS)
    nm = table.numbers(first)
    table.refuse(first, pd.Series(nm).duplicated().to_numpy(), "is listed twice. Remove one")
    order = np.argsort(nm)
    lights = {c: resample(nm[order], table.numbers(c)[order]) for c in table.columns if c}
    del lights[first]
    if not 0 < len(lights) <= MAX_LIGHTS:
        raise InputError(f"{path}: give 1 to {MAX_LIGHTS} lights, each in its own column.")
    if dark := [name for name, light in lights.items() if light.sum() <= 0]:
        raise InputError(f"{path}: '{dark[0]}' has no power from 390 to 780 nm. Check the units.")
    return lights


def match_colors(
    profile: RigProfile,
    lights: Mapping[str, Floats],
    rng: np.random.Generator,
    *,
    contrast: float = 0.1,
    field_deg: FieldSize = 2,
    scale: float | None = None,
) -> ColorMatches:
    """Match each light on the profile's display, and isolate each class of cones about mid-gray.

    `lights` are sampled at `WAVELENGTH_NM`. Give a `scale` of 1 if they are in the unit of the
    display's spectra. With None, one factor brings the brightest to 90% of the display's range.
    """
    if field_deg not in (2, 10):
        raise InputError(f"--field-deg must be 2 or 10, not {field_deg}.")
    if not 0 < contrast <= 1 or not (scale is None or 0 < scale < np.inf):
        raise InputError("The contrast must be above 0 and at most 1, and the scale above 0.")
    display = ColorDisplay.from_profile(profile, field_deg)
    table = DisplayTable.from_profile(profile)
    if scale is None:
        floor = display.match(np.zeros(len(WAVELENGTH_NM)))
        scale = float(
            min(1 / ((display.match(s) - floor) / (0.9 - floor)).max() for s in lights.values())
        )

    def shown(rgb: Floats) -> Floats:
        patch = table.shown(np.tile(rgb, (64, 64, 1)))
        return np.asarray(patch.mean(axis=(0, 1), dtype=float))

    def worst(light: Floats, other: Floats, field: FieldSize) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):  # Deep red gives S cones nothing.
            errors = np.abs(cone_error(light, other, field))
        return float(errors[np.isfinite(errors)].max(initial=0))

    matches = []
    spectra = {"nm": WAVELENGTH_NM}
    for name, given in lights.items():
        light = given * scale
        rgb = display.match(light)
        emitted = display.spectrum(rgb)
        matches.append(
            Match(
                name,
                rgb.tolist(),
                in_gamut=bool(np.abs(rgb - 0.5).max() <= 0.5 + 1e-9),
                cone_error=worst(light, emitted, field_deg),
                spectral_difference=float(np.linalg.norm(emitted - light) / np.linalg.norm(light)),
                other_observer_error=worst(light, emitted, 10 if field_deg == 2 else 2),
                shown_error=worst(light, display.spectrum(shown(rgb)), field_deg),
            )
        )
        spectra |= {name: light, f"{name} (display)": emitted}
        spectra[f"{name} {NULL_SPACE}"] = null_space_metamer(light, rng, field_deg)
    pairs = []
    for cone in CONES:
        direction = display.isolating_direction(cone, BACKGROUND)
        limit = float(0.5 / np.abs(direction).max())
        ends = BACKGROUND + np.outer([contrast, -contrast], direction)
        high, low = (display.cones(shown(end)) for end in ends)
        seen = ((high - low) / (high + low)).tolist()
        pairs.append(IsolatingPair(cone, contrast, limit, contrast <= limit, ends.tolist(), seen))
    return ColorMatches(field_deg, scale, tuple(matches), tuple(pairs), pd.DataFrame(spectra))


@dataclass(frozen=True)
class ColorSet:
    """What was stored: how many colors, and where their spectra are."""

    found: ColorMatches
    stimuli: int
    spectra: Path
    warnings: tuple[str, ...]


def make_color_set(
    rig: Path | str = "rig.toml",
    out: Path | str = "color-match.h5",
    *,
    lights: Path | str | None = None,
    diameter_deg: float | None = None,
    seed: int = 0,
    replace: bool = False,
    **matching: Any,
) -> ColorSet:
    """``stim color-match``. `matching` takes the keywords of `match_colors`."""
    profile = read_profile(rig)
    spectra = read_lights(lights) if lights else chart_under_daylight()
    found = match_colors(profile, spectra, np.random.default_rng(seed), **matching)
    return write_color_set(found, profile, out, diameter_deg, replace=replace)


def _check_spectra_path(path: Path) -> None:
    """Only a table that `write_color_set` wrote may be replaced."""
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            if NULL_SPACE not in file.readline(MAX_ROW_CHARACTERS):
                raise InputError(f"{path}: this file would be overwritten. Give another --out.")


def write_color_set(
    result: ColorMatches,
    profile: RigProfile,
    out: Path | str,
    diameter_deg: float | None = None,
    *,
    replace: bool = False,
) -> ColorSet:
    """Store each color that is in gamut as a disc on mid-gray.

    The discs are as wide as the observer's field unless `diameter_deg` is given. Each class of
    cones is a series: its increment against its decrement, at `CONTRAST_STEPS` of the contrast.
    The matches are one more series, each against mid-gray. A protocol and the table of spectra
    are left beside the set.
    """
    table = Path(out).with_name(f"{Path(out).stem}-spectra.csv")
    _check_spectra_path(table)
    screen = profile.screen
    degrees = result.field_deg if diameter_deg is None else diameter_deg
    diameter = extent_px(degrees, screen.pixels_per_degree) if 0 < degrees < 160 else 0
    if not 2 <= diameter <= min(screen.width_px, screen.height_px):
        raise InputError(f"A disc of {degrees:g}° does not fit the screen. Change its diameter.")
    side = min(2 * int(0.75 * diameter), screen.width_px, screen.height_px)
    geometry = Geometry(side, side, screen.pixels_per_degree, projection="exact")
    inside = (geometry.polar_grid()[0] <= degrees / 2)[..., None]

    def disc(name: str, rgb: Floats) -> Picture:
        facts = {"rgb": rgb.tolist(), "field_deg": result.field_deg, "diameter_deg": degrees}
        return Picture(name, lambda: np.where(inside, rgb, BACKGROUND).clip(0, 1), (), facts)

    pairs = []
    gray = disc("gray", BACKGROUND)
    for pair in (pair for pair in result.pairs if pair.in_gamut):
        for step in CONTRAST_STEPS:
            level = step * pair.contrast
            ends = BACKGROUND + step * (pair.rgb - BACKGROUND)
            plus, minus = map(disc, [f"{pair.cone}-{s}-{level:g}" for s in ("plus", "minus")], ends)
            pairs.append(Pair(f"{pair.cone} cones", "disc", level, minus, plus))
    for match in (match for match in result.matches if match.in_gamut):
        pairs.append(
            Pair("matches", match.name, 1, gray, disc(f"match-{match.name}", np.array(match.rgb)))
        )
    if not pairs:
        raise InputError("Every color is out of gamut. Lower the contrast or the scale.")
    notes: dict[str, JsonValue] = {"color_match": summary(result)}
    notes[PRIMARIES_NOTE] = profile.spectra.digest if profile.spectra else None
    design = Design("cone contrast", "Which disc was the increment?", pairs, BACKGROUND[0], notes)
    # Few observers could say which of two faint tints is the increment, so ABX asks less.
    write_ready(out, design, geometry, color=True, task="abx", replace=replace)
    write_table(table, result.spectra)
    colors = {picture for pair in pairs for picture in (pair.reference, pair.test)} - {gray}
    warnings = () if profile.luminance else ("the rig is not calibrated, so sRGB was assumed.",)
    return ColorSet(result, len(colors), table, warnings)


def summary(result: ColorMatches) -> dict[str, JsonValue]:
    """The result without its spectra, as plain data."""
    return {
        "field_deg": result.field_deg,
        "scale": result.scale,
        "matches": [asdict(match) for match in result.matches],
        "pairs": [asdict(pair) for pair in result.pairs],
    }
