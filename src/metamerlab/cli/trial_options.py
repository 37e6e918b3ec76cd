"""The arguments with which `fit` and `report` choose their trials and their model."""

from pathlib import Path
from typing import Annotated

import typer

from metamerlab.errors import InputError

DataArgument = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="Session logs, folders of logs, or tables.")
]
TaskOption = Annotated[
    str | None,
    typer.Option("--task", help="abx, oddity, split-screen or 2afc, for a table. Default: abx."),
]
ByOption = Annotated[
    list[str] | None,
    typer.Option("--by", metavar="COLUMN", help="Fit each value apart. May be repeated."),
]
PoolOption = Annotated[
    list[str] | None,
    typer.Option(
        "--pool",
        metavar="COLUMN",
        help="Fit one curve through every observer, condition or procedure. May be repeated.",
    ),
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="'COLUMN OP VALUE'",
        help="Use only these rows. OP is =, !=, <, <=, > or >=. May be repeated.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="A table's own name for a column, as in correct=key_resp.corr. May be repeated.",
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, help="For sampling and goodness of fit.")]
LapseOption = Annotated[
    float | None, typer.Option("--lapse", metavar="RATE", help="Fix the share of guessed trials.")
]
LinkOption = Annotated[
    str | None, typer.Option("--link", help="abx, abx-differencing, 2afc or oddity.")
]
CompareOption = Annotated[
    str | None,
    typer.Option("--compare", metavar="COLUMN", help="Test which parameters differ along it."),
]
ReferenceOption = Annotated[
    str | None,
    typer.Option("--reference", metavar="VALUE", help="What to compare the others with."),
]
HierarchicalOption = Annotated[
    bool, typer.Option("--hierarchical", help="Sample observer, image and condition effects.")
]
DrawsOption = Annotated[int, typer.Option("--draws", help="Draws in each of four chains.")]
Limit = float | None
DeviationOption = Annotated[Limit, typer.Option(help="Exclude trials with gaze further out.")]
LostOption = Annotated[Limit, typer.Option(help="Exclude trials with more gaze samples lost.")]
TimingOption = Annotated[Limit, typer.Option(help="Exclude trials with a duration further off.")]
DroppedOption = Annotated[int | None, typer.Option(help="Exclude trials with more late frames.")]
EarlyOption = Annotated[Limit, typer.Option(help="Exclude quicker responses.")]
LateOption = Annotated[Limit, typer.Option(help="Exclude slower responses.")]


def roles(column: list[str] | None) -> dict[str, str]:
    """The table's column that ``--column`` gives each role."""
    named: dict[str, str] = {}
    for text in column or []:
        role, _, name = (part.strip() for part in text.partition("="))
        if not name or role in named:
            raise InputError(f"--column {text}: write it as ROLE=NAME, once for each role.")
        named[role] = name
    return named
