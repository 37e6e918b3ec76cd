"""``metamerlab inspect``."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

import metamerlab as ml
from metamerlab.cli.common import JsonOption, show

LONGEST_LIST = 12


def command(
    path: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A protocol, profile, set, model, log or gaze file."),
    ],
    json: JsonOption = False,
) -> None:
    """Check a stored file and show what it holds, with every default filled in.

    Example: metamerlab inspect study/stimuli.h5
    """
    found = ml.inspect(path)
    show(json, found, *_lines(found, ""))


def _lines(found: Mapping[str, object], indent: str) -> Iterator[str]:
    for key, value in found.items():
        if isinstance(value, list) and (len(value) > LONGEST_LIST or key == "index"):
            yield f"{indent}{key}: {len(value)} entries (see --json)"
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield from _lines({f"{key}[{k}]": item for k, item in enumerate(value, 1)}, indent)
        elif isinstance(value, dict) and value:
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{key}: {value}"
