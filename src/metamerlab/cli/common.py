"""Arguments and output that verbs share."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

ProtocolArgument = Annotated[Path, typer.Argument(metavar="PROTOCOL", help="The protocol file.")]
RigOption = Annotated[
    Path | None, typer.Option("--rig", help="The rig profile. Default: rig.toml by the protocol.")
]
SetOption = Annotated[
    Path | None,
    typer.Option("--stimuli", help="The stimulus set. Default: stimuli.h5 by the protocol."),
]
DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. Default: cuda if there is one.")
]
CodeOption = Annotated[
    bool, typer.Option("--allow-code", help="Run the Python code that the protocol's models name.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def print_json(result: Mapping[str, object]) -> None:
    """Print the one JSON object of a ``--json`` call."""
    typer.echo(json.dumps(result, allow_nan=False, default=str))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a ``progress(done, total)`` callback that draws a bar on standard error."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # The estimate of time left must span several steps, and one step can take many minutes.
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        speed_estimate_period=24 * 3600,
        redirect_stdout=False,
    )
    task = bar.add_task(label, total=None)

    def progress(done: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=done, total=total)

    try:
        yield progress
    finally:
        if bar.live.is_started:
            bar.stop()
