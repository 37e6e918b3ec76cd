"""``metamerlab export``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, keywords, progress_bar, show


def command(
    context: typer.Context,
    data: Annotated[
        list[Path], typer.Argument(help="Session logs or folders of them. For CSV, ASC or EDF too.")
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")] = Path("export"),
    format: Annotated[Literal["csv", "bids"], typer.Option(case_sensitive=False)] = "csv",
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
    json: JsonOption = False,
) -> None:
    """Write sessions as tidy CSV tables or as a BIDS dataset.

    Example: metamerlab export sessions --format bids --out bids
    """
    from metamerlab.analysis.trials.where import clauses

    warnings: list[str] = []
    with progress_bar("Exporting") as progress:
        files = ml.export(**keywords(context), progress=progress, warn=warnings.append)
    chosen = f", of the sessions where {' and '.join(map(str, clauses(where)))}" if where else ""
    lines = [f"Warning: {warning}" for warning in warnings]
    facts = {"out": out, "format": format, "files": files, "warnings": warnings}
    show(json, facts, *lines, f"Wrote {len(files)} files in {out}{chosen}.")
