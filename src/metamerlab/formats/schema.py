"""What every stored record shares: strict keys, a version, and errors that name the place."""

import difflib
import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from metamerlab import __version__
from metamerlab.errors import InputError

MAX_TOML_BYTES = 2**23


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
        for key in (key for key in lowered if key not in cls.model_fields):
            close = difflib.get_close_matches(key, cls.model_fields, n=1)
            cure = f"Did you mean '{close[0]}'?" if close else f"Use {', '.join(cls.model_fields)}"
            raise ValueError(f"unknown key '{key}'. {cure}")
        return lowered


R = TypeVar("R", bound=BaseModel)


def validate(record: type[R], data: object, where: object) -> R:
    """Build `record` from plain data, or raise an `InputError` that starts with `where`."""
    try:
        return record.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in fault["loc"])
        if fault["type"] == "value_error":
            cause = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            cause = "this key is missing. Add it"
        elif fault["type"] == "too_long":
            limit = fault["ctx"]["max_length"]
            cause = f"{len(fault['input']):,} items are over the limit of {limit:,}. Remove some"
        else:
            cause = fault["msg"].replace("Input should", "must") + f", not {fault['input']!r:.80}"
        message = ": ".join(filter(None, [str(where), place.lstrip("."), cause]))
        raise InputError(message if message.endswith(("?", ".")) else message + ".") from None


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
    try:
        record.model_validate(data)
    except ValidationError as error:
        for fault in (fault for fault in error.errors() if fault["type"] == "literal_error"):
            keywords = {word.lower(): word for word in fault["ctx"]["expected"].split("'")[1::2]}
            value: Any = data
            for step in fault["loc"]:
                holder = value
                key = step if isinstance(step, int) else {k.lower(): k for k in holder}[step]
                value = holder[key]
            holder[key] = keywords.get(str(value).lower(), value)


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
