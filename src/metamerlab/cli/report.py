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

    A section appears only if the data bear on it. Stimuli shows up to four photographs beside their
    metamers, and marks those that are unconverged, near-copies or never shown. Their errors as
    shown and their likeness follow. Estimates are drawn over the receptive-field ranges. Conditions
    has the ratios between conditions, between models and along any --compare. Then come further
    questions, each observer and image, gaze and timing, exclusions and checks, experimenters and
    amendments, and Methods.

    The set is found through the logs, and the page says so if it is missing or no longer holds the
    pixels that were shown. The page replaces an earlier report, and no other page. --export first
    removes the files of the last report exported there, which it lists in
    `.metamerlab-report.sha256`. It stops if one of those has been edited, or if any other file is
    in the way.
    """
    with progress_bar("Sampling") as progress:
        report = ml.report(
            data, out, stimuli=stimuli, export=export, **vars(options), progress=progress
        )
    files = {"report": report.path, "exported": report.exported}
    show(json, files | report.results.as_json(), repr(report))
