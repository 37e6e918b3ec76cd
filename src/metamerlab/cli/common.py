"""Arguments and output that verbs share."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from metamerlab.progress import Progress

ProtocolArgument = Annotated[Path, typer.Argument(metavar="PROTOCOL", help="The protocol file.")]
RigOption = Annotated[
    Path | None, typer.Option(help="The profile. Default: rig.toml by the protocol or set.")
]
SetOption = Annotated[
    Path | None,
    typer.Option("--stimuli", help="The stimulus set. Default: stimuli.h5 by the protocol."),
]
DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N. Default: cuda if there is one.")
]
CodeOption = Annotated[
    bool,
    typer.Option(
        "--allow-code", help="Run the Python code that the protocol or rig profile names."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Fixes all that is left to chance.")]
FigureOption = Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg to draw.")]
FiguresOption = Annotated[Path | None, typer.Option(help="A folder to draw the results in.")]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Overwrite an earlier set.")]
PpdOption = Annotated[float | None, typer.Option(help="Pixels per degree, in place of --rig.")]
SizeOption = Annotated[int | None, typer.Option(help="Fit images to a square of this many pixels.")]
KeepColorOption = Annotated[bool, typer.Option("--color", help="Keep the images' color.")]


def keywords(context: typer.Context, **parsed: object) -> dict[str, Any]:
    """A verb's arguments and options, its function's keywords. `parsed` replace some of them."""
    return {name: value for name, value in context.params.items() if name != "json"} | parsed


def sharing(own: Callable[..., None]) -> Callable[..., None]:
    """Give a verb the options that are the fields of its first parameter's dataclass."""
    first, *others = inspect.signature(own).parameters.values()
    fields = inspect.signature(first.annotation).parameters

    @functools.wraps(own)
    def verb(**given: Any) -> None:
        shared = first.annotation(**{name: given.pop(name) for name in fields})
        own(shared, **given)

    options = [option.replace(kind=option.KEYWORD_ONLY) for option in (*others, *fields.values())]
    vars(verb)["__signature__"] = inspect.Signature(options)
    verb.__annotations__ = {option.name: option.annotation for option in options}
    return verb


def show(as_json: bool, facts: Mapping[str, object], *lines: str) -> None:
    """Print a result: its facts as the one JSON object of a ``--json`` call, or else its lines."""
    typer.echo(json.dumps(facts, allow_nan=False, default=str) if as_json else "\n".join(lines))


def warn(*warnings: str) -> None:
    """Print warnings on standard error."""
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Yield a ``progress(done, total)`` callback that draws a bar on standard error."""
    import rich.progress
    from rich.console import Console

    # The estimate of time left must span several steps, and one step can take many minutes.
    bar = rich.progress.Progress(
        *rich.progress.Progress.get_default_columns(),
        rich.progress.MofNCompleteColumn(),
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
