"""``metamerlab export``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, RigOption, SeedOption, keywords, progress_bar, show


def command(
    context: typer.Context,
    data: Annotated[
        list[Path],
        typer.Argument(help="Logs or folders of them; ASC or EDF files; or a set or a protocol."),
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder, or an archive's .zip.")] = Path(
        "export"
    ),
    format: Annotated[
        Literal["csv", "bids", "archive"], typer.Option(case_sensitive=False, help="For sessions.")
    ] = "csv",
    gaze: Annotated[
        bool, typer.Option("--gaze", help="Add every gaze sample to the CSV. BIDS always has them.")
    ] = False,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'COLUMN OP VALUE'",
            help="Only these sessions, as in 'observer != S2'. May be repeated.",
        ),
    ] = None,
    pixels: Annotated[
        Literal["linear", "srgb", "display"] | None,
        typer.Option(help="For stimuli. Default: linear for a set, display for a protocol."),
    ] = None,
    rig: RigOption = None,
    aperture: Annotated[
        bool, typer.Option("--aperture", help="Draw a protocol's aperture into its images.")
    ] = False,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Write sessions as CSV tables, BIDS or an archive, or stimuli as PNG files.

    An archive is one zip file with the logs, gaze, stimuli, protocol and checksums. `fit` and
    `report` read it.

    Example: metamerlab export sessions --format bids --out bids

    The files appear only when all are whole. --where chooses whole sessions, by `observer`,
    `session`, `session_id`, `protocol`, `task`, `procedure`, `simulated` or `pilot`. Repeated lines
    and two runs of one session are refused, and gaps and unfinished sessions are named.
    """
    from metamerlab.analysis.trials.where import clauses

    warnings: list[str] = []
    with progress_bar("Exporting") as progress:
        files = ml.export(**keywords(context), progress=progress, warn=warnings.append)
    chosen = f", of the sessions where {' and '.join(map(str, clauses(where)))}" if where else ""
    lines = [f"Warning: {warning}" for warning in warnings]
    facts = {"out": out, "format": format, "files": files, "warnings": warnings}
    written = files[0] if format == "archive" else f"{len(files)} files in {out}"
    show(json, facts, *lines, f"Wrote {written}{chosen}.")
