"""``metamerlab calibrate``: measuring a display, and keeping the result in its rig profile."""

import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from metamerlab.cli.common import JsonOption, print_json, progress_bar

if TYPE_CHECKING:
    from metamerlab.calibration.fit import DisplayFit

command = typer.Typer(
    no_args_is_help=True,
    help="Measure the display, fit its luminance table, and verify it.\n\n"
    "Example: metamerlab calibrate measure --photometer ls100 --port COM3",
)
Rig = Annotated[Path, Option(help="The rig profile.")]
Instrument = Annotated[
    str,
    Option(
        help="manual (you type each reading), simulated, ls100, ls110, cs100a, pr650, pr655, "
        "pr670 or colorcal."
    ),
]
Port = Annotated[str | None, Option(help="The instrument's serial port, such as COM3.")]
Levels = Annotated[int, Option(help="How many levels, from black to white.")]
Repeats = Annotated[int, Option(help="Readings of each level.")]
WarmUp = Annotated[
    float | None, Option(min=0, help="Minutes to wait first. Default: 20, or 0 if simulated.")
]
Settle = Annotated[
    float | None,
    Option(min=0, help="Seconds before each reading. Default: 0.5, or 0 if simulated."),
]
Window = Annotated[
    bool, Option("--window", help="Let the simulated photometer read a real window's pixels.")
]
Seed = Annotated[int | None, Option(min=0, help="Seeds the order of the patches.")]
Date = Annotated[
    datetime.datetime | None, Option(formats=["%Y-%m-%d"], help="When it was measured.")
]
RIG = Path("rig.toml")


@command.command()
def measure(
    rig: Rig = RIG,
    out: Annotated[
        Path | None, Option(help="The table of readings. Default: readings.csv by the profile.")
    ] = None,
    photometer: Instrument = "manual",
    port: Port = None,
    levels: Levels = 33,
    repeats: Repeats = 3,
    color: Annotated[bool, Option("--color", help="Measure red, green and blue too.")] = False,
    warm_up: WarmUp = None,
    settle: Settle = None,
    window: Window = False,
    seed: Seed = None,
    as_json: JsonOption = False,
) -> None:
    """Show patches in shuffled order and record their luminance. An unfinished run resumes.

    Example: metamerlab calibrate measure --rig rig.toml --photometer simulated
    """
    import numpy as np

    from metamerlab.calibration import measure as stage
    from metamerlab.formats.profile import read_profile
    from metamerlab.workflows.calibrate import open_bench

    out, rng = out or rig.with_name("readings.csv"), np.random.default_rng(seed)
    with (
        open_bench(
            read_profile(rig),
            photometer,
            port,
            warm_up=warm_up,
            settle=settle,
            window=window,
            seed=seed,
            out=out,
        ) as bench,
        progress_bar("Measuring") as progress,
    ):
        taken = stage.measure(
            bench, out, rng, levels=levels, repeats=repeats, color=color, progress=progress
        )
    if as_json:
        print_json({"readings": taken, "out": out})
    else:
        typer.echo(f"Took {taken} readings. Next: metamerlab calibrate fit {out} --rig {rig}")


@command.command()
def fit(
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
    as_json: JsonOption = False,
) -> None:
    """Fit a rising curve to readings, and name those that do not lie on it.

    Example: metamerlab calibrate fit readings.csv --rig rig.toml
    """
    from metamerlab.workflows.calibrate import calibrate

    done = calibrate(
        table,
        rig,
        level_column=level_column,
        luminance_columns=luminance_column or (),
        max_level=max_level,
        date=date.date() if date else None,
        plot=plot,
    )
    if as_json:
        where = {"warnings": done.warnings, "profile": rig, "plot": done.plot}
        print_json(done.fit.summary() | where)
        return
    _print_fit(done.fit)
    for warning in done.warnings:
        typer.echo(f"Warning: {warning}")
    if done.plot:
        typer.echo(f"Drew the fit in {done.plot}.")
    if done.profile and done.profile.luminance:
        dated = done.profile.luminance.date
        typer.echo(f"Updated {rig}, dated {dated}. Next: metamerlab calibrate verify --rig {rig}")


@command.command()
def verify(
    rig: Rig = RIG,
    photometer: Instrument = "manual",
    port: Port = None,
    levels: Levels = 16,
    repeats: Repeats = 1,
    tolerance: Annotated[
        float, Option(min=0, max=0.1, help="The largest error, as a fraction of the range.")
    ] = 0.02,
    warm_up: WarmUp = None,
    settle: Settle = None,
    window: Window = False,
    seed: Seed = None,
    as_json: JsonOption = False,
) -> None:
    """Measure again through the profile's table. The status is 1 if the display fails.

    Example: metamerlab calibrate verify --rig rig.toml --photometer ls100 --port COM3
    """
    import numpy as np

    from metamerlab.calibration import measure as stage
    from metamerlab.formats.profile import read_profile
    from metamerlab.workflows.calibrate import open_bench

    profile, rng = read_profile(rig), np.random.default_rng(seed)
    stage.calibration_of(profile)  # Before a window opens.
    with (
        open_bench(
            profile, photometer, port, warm_up=warm_up, settle=settle, window=window, seed=seed
        ) as bench,
        progress_bar("Verifying") as progress,
    ):
        result = stage.verify(
            bench,
            profile,
            rng,
            levels=levels,
            repeats=repeats,
            tolerance=tolerance,
            progress=progress,
        )
    if as_json:
        print_json(result.summary())
    else:
        verdict = "Passed" if result.passed else "FAILED"
        typer.echo("intended  measured (cd/m²)   error")
        for row in zip(result.intended, result.measured_cd_m2, result.errors, strict=True):
            typer.echo("{:8.3f}  {:16.2f}  {:+6.1%}".format(*row))
        typer.echo(
            f"{verdict}{' (simulated)' if result.simulated else ''}: "
            f"linear within {result.max_error:.1%} of the range (limit {tolerance:.1%}); white is "
            f"{result.white_change:+.1%} from the profile's (limit {stage.MAX_WHITE_CHANGE:.0%})."
        )
        if not result.passed:
            typer.echo("Check that the display's settings are unchanged, or measure and fit again.")
    raise typer.Exit(0 if result.passed else 1)


@command.command()
def spectra(
    table: Annotated[Path, Argument(help="A table with the columns nm, red, green and blue.")],
    rig: Rig = RIG,
    date: Date = None,
    as_json: JsonOption = False,
) -> None:
    """Put the spectra of the display's primaries in the profile, and report cone excitations.

    Example: metamerlab calibrate spectra primaries.csv --rig rig.toml
    """
    from metamerlab.calibration.color import CONES, save_spectra

    display = save_spectra(table, rig, date.date() if date else None)
    if as_json:
        print_json({"rgb_to_lms": display.rgb_to_lms.tolist(), "profile": rig})
        return
    typer.echo(f"Updated {rig}. Cone excitations (2° observer) from red, green and blue:")
    for cone, row in zip(CONES, display.rgb_to_lms, strict=True):
        typer.echo(cone + "".join(f"{value:12.5g}" for value in row))


@command.command()
def ruler(rig: Rig = RIG) -> None:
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


def _print_fit(result: "DisplayFit") -> None:
    for channel, curve in result.curves.items():
        low, high = curve.luminance_cd_m2[[0, -1]]
        typer.echo(
            f"{channel}: {low:.2f} to {high:.1f} cd/m², median error {curve.median_error:.2%} of "
            f"the range. Equivalent gamma {curve.gamma:.2f}, which misses the curve by up to "
            f"{curve.power_law_error:.1%}."
        )
    total, rejected = len(result.readings.table), result.rejected
    typer.echo(
        f"Of {total} readings, {result.missing} are empty and {len(rejected)} were rejected."
    )
    for r in rejected.head(10).to_dict("records"):
        typer.echo(
            f"  row {r['row']}, {r['column']}: {r['luminance_cd_m2']:.2f} cd/m² at {r['channel']} "
            f"drive {r['drive']:.3f}, where the curve has {r['expected_cd_m2']:.2f}"
        )
    if len(rejected) > 10:
        typer.echo(f"  and {len(rejected) - 10} nearer the curve, which --json lists.")
