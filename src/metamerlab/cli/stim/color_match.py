"""``metamerlab stim color-match``."""

from pathlib import Path
from typing import Annotated, cast

from typer import Option

from metamerlab.cli.common import JsonOption, ReplaceOption, SeedOption, show, warn


def command(
    rig: Annotated[Path, Option(help="A rig profile with primary spectra.")] = Path("rig.toml"),
    out: Annotated[Path, Option(help="The stimulus set to write.")] = Path("color-match.h5"),
    lights: Annotated[
        Path | None,
        Option(help="Spectra to match: a column nm, and one per light. Default: a color chart."),
    ] = None,
    scale: Annotated[
        float | None,
        Option(help="Multiplies the lights: 1 if in the primaries' unit. Default: fit the range."),
    ] = None,
    contrast: Annotated[float, Option(help="Of the cone-isolating pairs.")] = 0.1,
    field_deg: Annotated[int, Option(help="The standard observer: 2 or 10.")] = 2,
    diameter_deg: Annotated[
        float | None, Option(help="Of the discs. Default: the observer's field.")
    ] = None,
    seed: SeedOption = 0,
    replace: ReplaceOption = False,
    json: JsonOption = False,
) -> None:
    """Make trichromatic metamers and cone-isolating pairs for this display.

    Example: metamerlab stim color-match --rig rig.toml --out colors.h5
    """
    import numpy as np

    from metamerlab.calibration import color_match as stage
    from metamerlab.calibration.color import FieldSize, chart_under_daylight
    from metamerlab.formats.profile import read_profile

    profile = read_profile(rig)
    table = stage.spectra_path(out)
    result = stage.match_colors(
        profile,
        stage.read_lights(lights) if lights else chart_under_daylight(),
        np.random.default_rng(seed),
        contrast=contrast,
        field_deg=cast(FieldSize, field_deg),
        scale=scale,
    )
    stored = stage.write_color_set(result, profile, out, diameter_deg, replace=replace)
    if profile.luminance is None:
        warn(f"{rig} is not calibrated, so sRGB's curve was assumed.")
    other = f"{12 - field_deg}° observer"
    lines = [f"{'':24}{'linear RGB':>18}  spectra differ  cone error as shown  {other}"]
    for m in result.matches:
        line = f"{m.name:24.23}" + "".join(f"{value:6.2f}" for value in m.rgb)
        line += f"{m.spectral_difference:16.0%}{m.shown_error:21.2%}{m.other_observer_error:14.1%}"
        lines.append(line + ("" if m.in_gamut else "  OUT OF GAMUT"))
    for pair in result.pairs:
        seen = "as shown, L {:.2%}, M {:.2%}, S {:.2%}".format(*pair.shown_contrast)
        lines.append(
            f"{pair.cone} cones at {pair.contrast:.0%} contrast (at most {pair.max_contrast:.0%}): "
            f"{seen if pair.in_gamut else 'OUT OF GAMUT'}"
        )
    lines.append(f"Wrote the {stored} colors that are in gamut to {out}, and spectra to {table}.")
    lines.append(f"Next: metamerlab check {out.with_suffix('.toml')}")
    show(json, {**stage.summary(result), "stimuli": stored, "out": out, "spectra": table}, *lines)
