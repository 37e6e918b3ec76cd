"""The options that `fit` and `report` share, which are the keywords of `results.analyze`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from metamerlab.cli.common import SeedOption

DataArgument = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="Logs, folders of logs, archives or tables.")
]


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar)


def _repeated(text: str, metavar: str) -> Any:
    return typer.Option(help=f"{text} May be repeated.", metavar=metavar)


PoolOption = Annotated[
    list[str] | None,
    _repeated("Fit one curve through every observer, condition or procedure.", "COLUMN"),
]
ColumnOption = Annotated[
    list[str] | None,
    _repeated("A table's own name for a column, as in correct=key_resp.corr.", "ROLE=NAME"),
]


@dataclass(frozen=True)
class TrialOptions:
    """Which trials are fitted, and how."""

    task: Annotated[
        str | None, _option("For a table: abx (the default), oddity, 2afc, yes-no and so on.")
    ] = None
    by: Annotated[list[str] | None, _repeated("Fit each value apart.", "COLUMN")] = None
    pool: PoolOption = None
    lapse: Annotated[float | None, _option("Fix the share of guessed trials.", "RATE")] = None
    link: Annotated[str | None, _option("In place of the task's: abx-differencing, 2afc, …")] = None
    where: Annotated[
        list[str] | None,
        _repeated("Use only these rows. OP is =, !=, <, <=, > or >=.", "'COLUMN OP VALUE'"),
    ] = None
    column: ColumnOption = None
    question: Annotated[str | None, _option("Fit this further question.", "NAME")] = None
    compare: Annotated[str | None, _option("Test what differs along it, as model.", "COLUMN")] = (
        None
    )
    reference: Annotated[str | None, _option("What to compare the others with.", "VALUE")] = None
    hierarchical: Annotated[
        bool, typer.Option("--hierarchical", help="Sample observer, image and condition effects.")
    ] = False
    draws: Annotated[int, _option("Draws in each of four chains.")] = 1000
    prior: Annotated[
        list[str] | None, _repeated("With --hierarchical, as in gain=4,0.5.", "NAME=NUMBERS")
    ] = None
    seed: SeedOption = 0
    level: Annotated[str | None, _option("Fit an ordinary curve against it.", "COLUMN")] = None
    shape: Annotated[str | None, _option("With --level: normal, logistic or weibull.")] = None
    chance: Annotated[float | None, _option("With --level: the chance level.")] = None
    criterion: Annotated[float | None, _option("With --level: the proportion at threshold.")] = None
    max_deviation_deg: Annotated[float | None, _option("Exclude gaze further out.")] = None
    max_lost_share: Annotated[float | None, _option("Exclude more gaze samples lost.")] = None
    max_timing_error_ms: Annotated[float | None, _option("Exclude durations further off.")] = None
    max_dropped_frames: Annotated[int | None, _option("Exclude more late frames.")] = None
    min_response_ms: Annotated[float | None, _option("Exclude quicker responses.")] = None
    max_response_ms: Annotated[float | None, _option("Exclude slower responses.")] = None
