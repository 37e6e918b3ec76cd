"""``metamerlab stim color-match``."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from metamerlab.cli.common import JsonOption, ReplaceOption, SeedOption, keywords, show, warn


def command(
    context: Context,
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

    It uses the Stockman and Sharpe cone fundamentals, and counts the display's black, which it
    takes to have the spectrum of white. For each light it finds the RGB with the same L, M and S
    excitations. For each class of cones it finds two colors about mid-gray that differ for it
    alone. The set has each as a disc. `NAME-spectra.csv` has each light, the display's match, and a
    third spectrum that differs only where the cones are blind.

    What is out of gamut is reported and left out. For the rest it gives the cone error after
    rounding to the display's levels, and the error for the other standard observer. Real observers
    differ from both. The protocol beside the set measures a threshold for each class of cones by
    ABX, at five contrasts. To show each match against mid-gray, put "matches" in its
    `stimuli.series`. `run` needs a profile with the same spectra.
    """
    from metamerlab.calibration.color_match import make_color_set, summary

    made = make_color_set(**keywords(context))
    warn(*made.warnings)
    other = f"{12 - field_deg}° observer"
    lines = [f"{'':24}{'linear RGB':>18}  spectra differ  cone error as shown  {other}"]
    for m in made.found.matches:
        line = f"{m.name:24.23}" + "".join(f"{value:6.2f}" for value in m.rgb)
        line += f"{m.spectral_difference:16.0%}{m.shown_error:21.2%}{m.other_observer_error:14.1%}"
        lines.append(line + ("" if m.in_gamut else "  OUT OF GAMUT"))
    for pair in made.found.pairs:
        seen = "as shown, L {:.2%}, M {:.2%}, S {:.2%}".format(*pair.shown_contrast)
        lines.append(
            f"{pair.cone} cones at {pair.contrast:.0%} contrast (at most {pair.max_contrast:.0%}): "
            f"{seen if pair.in_gamut else 'OUT OF GAMUT'}"
        )
    lines.append(f"Wrote the {made.stimuli} colors in gamut to {out}, spectra to {made.spectra}.")
    lines.append(f"Next: metamerlab check {out.with_suffix('.toml')}")
    files = {"stimuli": made.stimuli, "out": out, "spectra": made.spectra}
    show(json, summary(made.found) | files, *lines)
