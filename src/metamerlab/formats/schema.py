"""What every stored record shares: strict keys, a version, and errors that name the place."""

import difflib
import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from metamerlab.errors import InputError
from metamerlab.version import __version__

MAX_TOML_BYTES = 2**23

_DEMANDS = {
    "greater_than": "be greater than {gt:.15g}",
    "greater_than_equal": "be greater than or equal to {ge:.15g}",
    "less_than": "be less than {lt:.15g}",
    "less_than_equal": "be less than or equal to {le:.15g}",
    "finite_number": "be a finite number",
    "literal_error": "be {expected}",
    "too_short": "list at least {min_length}",
    "string_type": "be text in quotes",
    "tuple_type": "be a list in square brackets",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "be true or false"),
    **dict.fromkeys(("model_type", "dict_type"), "be a table of keys"),
}
"""What a value must do, for each of pydantic's types of error. Its context fills the braces."""


@functools.cache
def _field_names(record: type[BaseModel]) -> frozenset[str]:
    return frozenset(record.model_fields)


class Record(BaseModel):
    """An immutable record. Keys may be in any letter case, and an unknown one is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.keys() <= _field_names(cls):
            return data
        lowered = {str(key).lower(): value for key, value in data.items()}
        if len(lowered) < len(data):
            raise ValueError("a key is given twice, in different letter case. Remove one")
        if unknown := [key for key in lowered if key not in cls.model_fields]:
            close = difflib.get_close_matches(unknown[0], cls.model_fields, n=1)
            cure = f"Did you mean '{close[0]}'?" if close else f"Use {', '.join(cls.model_fields)}"
            raise ValueError(f"unknown key '{unknown[0]}'. {cure}")
        return lowered


R = TypeVar("R", bound=BaseModel)


def validate(record: type[R], data: object, where: object) -> R:
    """Build `record` from plain data, or raise an `InputError` that starts with `where`."""
    try:
        return record.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])
        message = ": ".join(filter(None, [str(where), place.lstrip("."), _cause(fault)]))
        raise InputError(message if message.endswith(("?", ".")) else message + ".") from None


def _cause(fault: ErrorDetails) -> str:
    kind = fault["type"]
    context = fault.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "missing":
        return "this key is missing. Add it"
    if kind == "too_long":
        limit = context["max_length"]
        return f"{len(fault['input']):,} items are over the limit of {limit:,}. Remove some"
    demand = "must " + _DEMANDS[kind].format(**context) if kind in _DEMANDS else fault["msg"]
    return f"{demand}, not {fault['input']!r:.80}"


def check_format(data: Mapping[str, Any], name: str, version: int, path: Path) -> None:
    """Refuse a file of another kind, or one written in a newer version of its format."""
    if data.get("format", name) != name:
        raise InputError(f"{path}: this is a {data['format']} file, where a {name} is needed.")
    found = data.get("version", version)
    if isinstance(found, int) and found > version:
        raise InputError(
            f"{path}: this is {name} version {found}, and metamerlab {__version__} reads up to "
            f"version {version}. Upgrade metamerlab."
        )


def load_toml(path: Path) -> dict[str, Any]:
    """A TOML file as plain data."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path, or start from `metamerlab init`.")
    if path.stat().st_size > MAX_TOML_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_TOML_BYTES >> 20} MiB. Check the path.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}. Correct that line.") from None


def respell(record: type[BaseModel], data: dict[str, Any]) -> None:
    """Put keywords such as ``"ABX"`` in their own letter case. Names and paths keep theirs."""
    for key, value in data.items():
        if field := record.model_fields.get(key.lower()):
            data[key] = _respelled(field.annotation, value)


def _respelled(kind: Any, value: Any) -> Any:
    parts = get_args(kind)
    if get_origin(kind) is Literal:
        keywords = {word.lower(): word for word in parts if isinstance(word, str)}
        return keywords.get(value.lower(), value) if isinstance(value, str) else value
    if get_origin(kind) is tuple and isinstance(value, list):
        return [_respelled(parts[0], item) for item in value]
    if isinstance(value, dict) and hasattr(kind, "model_fields"):
        respell(kind, value)
    for part in parts:  # Of a type such as `Task | None`.
        value = _respelled(part, value)
    return value


def read_toml(record: type[R], path: Path) -> R:
    """Read a TOML file into `record`, whose `format` and `version` defaults say what it must be."""
    name, version = (record.model_fields[key].default for key in ("format", "version"))
    data = load_toml(path)
    check_format(data, name, version, path)
    respell(record, data)
    return validate(record, data, path)


def software_versions(*packages: str) -> dict[str, str]:
    """Versions of metamerlab and of the named distributions, to store with a result."""
    from importlib import metadata

    return {"metamerlab": __version__} | {name: metadata.version(name) for name in packages}
