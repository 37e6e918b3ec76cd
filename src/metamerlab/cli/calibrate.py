"""``metamerlab calibrate``: measuring a display, and keeping the result in its rig profile."""

import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import metamerlab as ml
from metamerlab.cli.common import JsonOption, keywords, progress_bar, show

command = typer.Typer(
    no_args_is_help=True,
    help="Measure the display, fit its luminance table, and verify it.\n\n"
    "Example: metamerlab calibrate measure --photometer ls100 --port COM3",
)
ProfileOption = Annotated[Path, Option(help="The rig profile.")]
Instrument = Annotated[
    str,
    Option(
        help="manual (you type each reading), simulated, ls100, ls110, cs100a, pr650, pr655, "
        "pr670 or colorcal."
    ),
]
Port = Annotated[str | None, Option(help="The instrument's serial port, such as COM3.")]
LevelCount = Annotated[int, Option(help="How many levels, from black to white.")]
Repeats = Annotated[int, Option(help="Readings of each level.")]
WarmUp = Annotated[
    float | None, Option(min=0, help="Minutes to wait first. Default: 20, or 0 if simulated.")
]
Settle = Annotated[
    float | None,
    Option(min=0, help="Seconds before each reading. Default: 0.5, or 0 if simulated."),
]
RealWindow = Annotated[
    bool, Option("--window", help="Let the simulated photometer read a real window's pixels.")
]
OrderSeed = Annotated[int | None, Option(min=0, help="Seeds the order of the patches.")]
Date = Annotated[
    datetime.datetime | None, Option(formats=["%Y-%m-%d"], help="When it was measured.")
]
RIG = Path("rig.toml")


@command.command()
def measure(
    context: typer.Context,
    rig: ProfileOption = RIG,
    out: Annotated[
        Path | None, Option(help="The table of readings. Default: readings.csv by the profile.")
    ] = None,
    photometer: Instrument = "manual",
    port: Port = None,
    levels: LevelCount = 33,
    repeats: Repeats = 3,
    color: Annotated[bool, Option("--color", help="Measure red, green and blue too.")] = False,
    warm_up: WarmUp = None,
    settle: Settle = None,
    window: RealWindow = False,
    seed: OrderSeed = None,
    json: JsonOption = False,
) -> None:
    """Show patches in shuffled order and record their luminance. An unfinished run resumes.

    Example: metamerlab calibrate measure --rig rig.toml --photometer simulated

    Patches lie on a gray surround, in the window that shows stimuli. It is refused if its
    resolution is wrong, or the graphics card's gamma ramp is not the identity. Each reading is
    saved at once, and the same command resumes within 12 hours. Finished or older readings are
    never overwritten: give another --out. An instrument's error or silence is tried three times,
    and then stops the run. A patch that it calls too dim is left empty.
    """
    out = out or rig.with_name("readings.csv")
    with progress_bar("Measuring") as progress:
        taken = ml.measure_display(**keywords(context), progress=progress)
    line = f"Took {taken} readings. Next: metamerlab calibrate fit {out} --rig {rig}"
    show(json, {"readings": taken, "out": out}, line)


@command.command()
def fit(
    context: typer.Context,
    table: Annotated[Path, Argument(help="Readings: a table, or a PsychoPy monitor's .json.")],
    rig: Annotated[Path | None, Option(help="The rig profile to put the result in.")] = None,
    level_column: Annotated[
        str | None, Option(help="The column of drive levels: its name, or its position from 1.")
    ] = None,
    luminance_column: Annotated[
        list[str] | None, Option(help="The column of cd/m². Repeat it for repeated readings.")
    ] = None,
    max_level: Annotated[float | None, Option(help="The level that means full drive.")] = None,
    date: Date = None,
    plot: Annotated[
        Path | None, Option(help="Where to draw the fit. Default: by the profile, if there is one.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Fit a rising curve to readings, and name those that do not lie on it.

    Example: metamerlab calibrate fit readings.csv --rig rig.toml

    The level's column may be `level`, `drive`, `gray`, `intensity`, `IntensityOut`, `dac` and the
    like, with full drive at 1, 255, 1023, 4095 or 65535. The luminance may be `luminance`,
    `luminance_cd_m2`, `lum`, `reading`, or `gray` or `white` beside a `level`. Repeats are more
    rows, or `luminance1`, `luminance2` and so on. Color is a `channel` column, or a column for
    each, such as `red`, `R` or `lum_red`. Columns R, G and B that only repeat the level are not
    readings.

    From a PsychoPy monitor, the calibration that PsychoPy would use is imported with its date, guns
    and spectra. If it has only a gamma grid, that formula is used, with a warning. Its size and
    distance go into a new profile, and an existing one keeps its own.

    No power law is imposed. A rising trend is fitted by least absolute deviations, with a penalty
    on changes of slope, so it follows a bend that several levels agree on, but not a spike. A
    reading is rejected if it is negative, far from the trend compared with both the noise and the
    step to the next level, or at odds with its own repeats. With over 24 levels, the others are
    smoothed as far as cross-validation supports. They are then joined by a monotone cubic.

    A change of brightness partway through is reported, as are channels that do not add up to white
    within 5%. These are refused, and leave the profile as it was: fewer than 8 levels, a gap of
    over 30% of the scale, no reading near black or white, a flat or falling curve, a scatter of
    over 4% of the range, or over a third of the readings rejected. --json adds `lookup`, the 256
    drives in 0..1 that give evenly spaced luminance.
    """
    done = ml.calibrate(**keywords(context, date=date.date() if date else None))
    lines = [repr(done)]
    if done.profile and done.profile.luminance:
        dated = done.profile.luminance.date
        lines.append(f"Updated {rig}, dated {dated}. Next: metamerlab calibrate verify --rig {rig}")
    where = {"warnings": done.warnings, "profile": rig, "plot": done.plot}
    show(json, done.fit.summary() | where, *lines)


@command.command()
def verify(
    context: typer.Context,
    rig: ProfileOption = RIG,
    photometer: Instrument = "manual",
    port: Port = None,
    levels: LevelCount = 16,
    repeats: Repeats = 1,
    tolerance: Annotated[
        float, Option(min=0, max=0.1, help="The largest error, as a fraction of the range.")
    ] = 0.02,
    warm_up: WarmUp = None,
    settle: Settle = None,
    window: RealWindow = False,
    seed: OrderSeed = None,
    json: JsonOption = False,
) -> None:
    """Measure again through the profile's table. The status is 1 if the display fails.

    Example: metamerlab calibrate verify --rig rig.toml --photometer ls100 --port COM3

    It shows 16 evenly spaced luminances. The display passes if they lie within the tolerance of a
    straight line, and white is within 5% of the profile's.
    """
    from metamerlab.calibration.measure import MAX_WHITE_CHANGE

    with progress_bar("Verifying") as progress:
        result = ml.verify_display(**keywords(context), progress=progress)
    lines = ["intended  measured (cd/m²)   error"]
    for row in zip(result.intended, result.measured_cd_m2, result.errors, strict=True):
        lines.append("{:8.3f}  {:16.2f}  {:+6.1%}".format(*row))
    lines.append(
        f"{'Passed' if result.passed else 'FAILED'}{' (simulated)' if result.simulated else ''}: "
        f"linear within {result.max_error:.1%} of the range (limit {tolerance:.1%}); white is "
        f"{result.white_change:+.1%} from the profile's (limit {MAX_WHITE_CHANGE:.0%})."
    )
    if not result.passed:
        lines.append("Check that the display's settings are unchanged, or measure and fit again.")
    show(json, result.summary(), *lines)
    raise typer.Exit(0 if result.passed else 1)


@command.command()
def spectra(
    table: Annotated[Path, Argument(help="A table with the columns nm, red, green and blue.")],
    rig: ProfileOption = RIG,
    date: Date = None,
    json: JsonOption = False,
) -> None:
    """Put the spectra of the display's primaries in the profile, and report cone excitations.

    Example: metamerlab calibrate spectra primaries.csv --rig rig.toml
    """
    from metamerlab.calibration.color import CONES, save_spectra

    display = save_spectra(table, rig, date.date() if date else None)
    lines = [f"Updated {rig}. Cone excitations (2° observer) from red, green and blue:"]
    for cone, row in zip(CONES, display.rgb_to_lms, strict=True):
        lines.append(cone + "".join(f"{value:12.5g}" for value in row))
    show(json, {"rgb_to_lms": display.rgb_to_lms.tolist(), "profile": rig}, *lines)


@command.command()
def ruler(rig: ProfileOption = RIG) -> None:
    """Draw centimeter scales on the display, to check the profile against a real ruler.

    Example: metamerlab calibrate ruler --rig rig.toml
    """
    from metamerlab.calibration.screens import show_ruler
    from metamerlab.formats.profile import read_profile
    from metamerlab.geometry import extent_deg
    from metamerlab.rig.backends.calibration_window import open_frame_window

    screen = read_profile(rig).screen
    ppd = screen.pixels_per_degree
    width, height = (extent_deg(side, ppd) for side in (screen.width_px, screen.height_px))
    typer.echo(f"{width:.1f}° × {height:.1f}°, with {ppd:.2f} pixels per degree at the center.")
    with open_frame_window(screen) as display:
        show_ruler(display, screen)
