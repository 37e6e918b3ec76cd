"""Holding a function's keywords to what the command line holds its options to."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from metamerlab.errors import InputError

Files = Path | str | Iterable[Path | str]
Words = str | Iterable[str] | None
"""The value of an option that may be repeated."""


def several(given: Files | None) -> list[Any]:
    """None, one or many, as a list."""
    return [given] if isinstance(given, str | PathLike) else list(given or ())


def check_choice(option: str, given: object, literal: object) -> None:
    """Refuse what is not among a `Literal`'s values."""
    if given not in get_args(literal):
        raise InputError(f"{option} takes {' or '.join(get_args(literal))}, not '{given}'.")


def check_least(option: str, given: float | None, least: float) -> None:
    """Refuse a number that is too small."""
    if given is not None and not given >= least:
        raise InputError(f"{option} must be {least} or more, not {given}.")
