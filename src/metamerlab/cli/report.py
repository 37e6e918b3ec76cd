"""``metamerlab report``."""

from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, progress_bar, sharing, show
from metamerlab.cli.trial_options import DataArgument, TrialOptions


@sharing
def command(
    options: TrialOptions,
    data: DataArgument,
    out: Annotated[
        Path | None, typer.Option(help="The page. Default: report.html beside the first DATA.")
    ] = None,
    stimuli: Annotated[
        Path | None, typer.Option(help="The stimulus set. Default: the one that the logs name.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(help="A folder for figures as PDF and SVG, and tables as CSV.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write the results as one self-contained web page.

    Example: metamerlab report sessions --out report.html --export figures
    """
    with progress_bar("Sampling") as progress:
        report = ml.report(
            data, out, stimuli=stimuli, export=export, **vars(options), progress=progress
        )
    files = {"report": report.path, "exported": report.exported}
    show(json, files | report.results.as_json(), repr(report))
