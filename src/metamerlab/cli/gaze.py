"""``metamerlab gaze``."""

from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from metamerlab.cli.common import JsonOption, show

ROWS = (
    ("Signal lost", "lost_share", "{:.2%}"),
    ("Blinks", "blinks", "{}"),
    ("  per minute", "blinks_per_minute", "{:.1f}"),
    ("  median length", "median_blink_ms", "{:.0f} ms"),
    ("Longer losses", "long_losses", "{}"),
    ("Precision, SD", "precision_sd_deg", "{:.3f}°"),
    ("  sample to sample", "precision_rms_deg", "{:.3f}°"),
    ("Offset from fixation", "median_offset_deg", "{:.2f}°"),
    ("  drift per minute", "drift_deg_per_minute", "{:+.3f}°"),
)


def command(
    file: Annotated[Path, typer.Argument(help="An .asc, .asc.gz or .edf file, or a session log.")],
    plot: Annotated[Path | None, typer.Option(help="Draw the plots in this file.")] = None,
    ppd: Annotated[
        float | None, typer.Option(help="Pixels per degree. Default: the file's own value.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Report a gaze recording's data loss, precision, blinks and drift.

    Example: metamerlab gaze s01.asc --plot s01-gaze.png

    An ASC file must have samples and events in screen coordinates, as `edf2asc` writes by default,
    with or without `-miss`. It may have one eye or both, head-fixed or remote, at one rate from 250
    to 2000 Hz. A damaged sample is named by its line. A recording without its END is read as far as
    it goes, with a warning. An EDF needs the analysis extra, and a log needs its .gaze file.

    Signal is lost where a sample has no position, or a pupil of size 0. Skipped samples are missing
    from the time stamps inside a block. Blinks are losses of 10 to 500 ms, without the lid's
    movement around them. Precision is the RMS distance of samples from their mean, or from the next
    sample, in 200 ms windows. It is the median over windows with no loss, in which gaze spans under
    1°.

    For a session, the offset is the median over trials of the distance of median gaze from the
    fixation point, and drift is its slope over time. A log has the EyeLink's validation errors once
    its EDF is fetched, but not their times, so to plot them give the EDF. With --json, the figures
    are under `eyes`, beside `rate_hz` and `samples`, in which a binocular row counts once.
    """
    from metamerlab.analysis.gaze.quality import gaze_quality
    from metamerlab.analysis.gaze.read import read_recording
    from metamerlab.formats.figures import check_figure_name

    if plot:
        check_figure_name(plot)
    quality = gaze_quality(read_recording(file), ppd)
    if plot:
        from metamerlab.analysis.gaze.plots import plot_quality

        plot_quality(quality, plot)
    found = quality.summary()
    lines = [
        f"{file}{' (simulated)' if found['simulated'] else ''}: {found['samples']:,} samples at "
        f"{found['rate_hz']:g} Hz, {found['recorded_s']:.1f} s in {found['blocks']} block(s), "
        f"{found['skipped_samples']:,} skipped.",
        " " * 22 + "".join(f"{eye:>10}" for eye in found["eyes"]),
    ]
    for label, key, form in ROWS:
        values = [eye[key] for eye in found["eyes"].values()]
        if any(value is not None for value in values):
            cells = ("" if value is None else form.format(value) for value in values)
            lines.append(f"{label:22}" + "".join(f"{cell:>10}" for cell in cells))
    for kind, label in (("validation", "Validations"), ("drift_check", "Drift checks")):
        if errors := [c.error_deg for c in quality.recording.checks if c.kind == kind]:
            lines.append(
                f"{label}: {len(errors)}, median {median(errors):.2f}°, worst {max(errors):.2f}°."
            )
    if quality.pixels_per_degree is None:
        lines.append("This file does not give pixels per degree. For precision, add --ppd.")
    show(json, found, *lines, *(f"Warning: {warning}" for warning in found["warnings"]))
