"""``metamerlab export``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from metamerlab.cli.common import JsonOption, print_json, progress_bar


class Form(StrEnum):
    """What can be written."""

    CSV = "csv"
    BIDS = "bids"


def command(
    data: Annotated[
        list[Path], typer.Argument(help="Session logs or folders of them. For CSV, ASC or EDF too.")
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder.")] = Path("export"),
    form: Annotated[Form, typer.Option("--format", case_sensitive=False)] = Form.CSV,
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
    as_json: JsonOption = False,
) -> None:
    """Write sessions as tidy CSV tables or as a BIDS dataset.

    Example: metamerlab export sessions --format bids --out bids
    """
    from metamerlab.analysis.export.bids import export_bids
    from metamerlab.analysis.export.tidy import export_csv
    from metamerlab.analysis.trials.where import clauses

    warnings: list[str] = []
    with progress_bar("Exporting") as progress:
        if form is Form.BIDS:
            files = export_bids(data, out, where=where, progress=progress, warn=warnings.append)
        else:
            files = export_csv(
                data, out, gaze=gaze, where=where, progress=progress, warn=warnings.append
            )
    if as_json:
        print_json({"out": out, "format": form, "files": files, "warnings": warnings})
    else:
        for warning in warnings:
            typer.echo(f"Warning: {warning}")
        chosen = (
            f", of the sessions where {' and '.join(map(str, clauses(where)))}" if where else ""
        )
        typer.echo(f"Wrote {len(files)} files in {out}{chosen}.")
