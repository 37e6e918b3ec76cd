"""``metamerlab calibrate``: measuring a display, and keeping the result in its rig profile."""

import datetime
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from metamerlab.cli.common import JsonOption, print_json, progress_bar

if TYPE_CHECKING:
    from metamerlab.calibration.fit import DisplayFit
    from metamerlab.calibration.measure import Bench
    from metamerlab.formats.profile import RigProfile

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

    out, rng = out or rig.with_name("readings.csv"), np.random.default_rng(seed)
    with (
        _bench(read_profile(rig), photometer, port, warm_up, settle, window, seed) as bench,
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
    level_column: Annotated[str | None, Option(help="The column of drive levels.")] = None,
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
    from metamerlab.calibration.fit import fit_display, plot_fit, save_fit
    from metamerlab.calibration.readings import read_readings

    result = fit_display(read_readings(table, level_column, luminance_column or (), max_level))
    warnings = list(result.warnings)
    if plot:
        plot_fit(result, plot)
    if rig:
        from metamerlab.workflows.init import prepare_profile

        warnings += prepare_profile(rig, result.readings.screen)
        profile = save_fit(result, rig, date.date() if date else None)
        if profile.channels and "red" not in result.curves:
            warnings.append(f"The color tables of {profile.channels.date} were left as they are.")
        if not plot:
            plot_fit(result, plot := rig.with_name(f"{rig.stem}-luminance.png"))
    if as_json:
        print_json(result.summary() | {"warnings": warnings, "profile": rig, "plot": plot})
        return
    _print_fit(result)
    for warning in warnings:
        typer.echo(f"Warning: {warning}")
    if plot:
        typer.echo(f"Drew the fit in {plot}.")
    if rig:
        dated = profile.luminance and profile.luminance.date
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
    from metamerlab.formats.profile import read_profile, update_profile

    profile, rng = read_profile(rig), np.random.default_rng(seed)
    calibration = stage.calibration_of(profile, rig)
    with (
        _bench(profile, photometer, port, warm_up, settle, window, seed) as bench,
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
    simulated = bench.photometer.name == "simulated"
    if simulated == calibration.simulated:
        outcome = "verified" if result.passed else "failed"
        update_profile(rig, {"luminance": {"failed": None, outcome: datetime.date.today()}})
    if as_json:
        keys = ("passed", "max_error", "white_change", "tolerance", "intended", "measured_cd_m2")
        values = {key: np.asarray(getattr(result, key)).tolist() for key in keys}
        print_json(values | {"simulated": simulated})
    else:
        typer.echo("intended  measured (cd/m²)   error")
        for row in zip(result.intended, result.measured_cd_m2, result.errors, strict=True):
            typer.echo("{:8.3f}  {:16.2f}  {:+6.1%}".format(*row))
        typer.echo(
            f"{'Passed' if result.passed else 'FAILED'}{' (simulated)' if simulated else ''}: "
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
    from metamerlab.calibration.color import CONES, ColorDisplay
    from metamerlab.calibration.readings import read_spectra
    from metamerlab.formats.profile import read_profile, update_profile

    primaries = read_spectra(table, (date or datetime.datetime.now()).date())
    display = ColorDisplay.from_profile(read_profile(rig).model_copy(update={"spectra": primaries}))
    update_profile(rig, {"spectra": primaries.model_dump()})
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


@contextmanager
def _bench(
    profile: "RigProfile",
    photometer: str,
    port: str | None,
    warm_up: float | None,
    settle: float | None,
    window: bool,
    seed: int | None,
) -> Iterator["Bench"]:
    import numpy as np

    from metamerlab.calibration.measure import Bench
    from metamerlab.calibration.photometers import open_photometer, photometer_name
    from metamerlab.calibration.screens import Display, Patches, SimulatedDisplay
    from metamerlab.rig.backends.calibration_window import open_frame_window

    real = photometer_name(photometer, port) != "simulated"
    with ExitStack() as stack:
        display: Display = SimulatedDisplay()
        if real or window:
            display = stack.enter_context(open_frame_window(profile.screen))
        patches = Patches(display, profile.screen)
        meter = open_photometer(photometer, port, patches, np.random.default_rng(seed))
        yield Bench(
            patches,
            stack.enter_context(meter),
            Bench.warm_up_minutes * real if warm_up is None else warm_up,
            Bench.settle_s * real if settle is None else settle,
        )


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
