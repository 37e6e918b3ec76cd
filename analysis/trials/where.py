"""Selecting rows by clauses such as ``observer != S2`` and ``session >= 2``."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metamerlab.errors import InputError
from metamerlab.formats.tables import column_key

Where = Mapping[str, object] | Sequence[str] | str
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CLAUSE = re.compile(r"([^=<>]+?)(==|!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_NOT_A_NAME = re.compile(r"^$|[=<>!~^¬≠≤≥/|&*+-]$")
"""Column names are matched without punctuation, so ``observer~`` would pass for ``observer``."""
_FORM = "Write it as 'COLUMN OP VALUE', where OP is =, !=, <, <=, > or >=."


@dataclass(frozen=True)
class Clause:
    """One demand on a column. Only ``=`` has several values, of which a row needs one."""

    column: str
    operator: str
    values: tuple[object, ...]

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {' or '.join(map(str, self.values))}"

    def holds(self, cells: "pd.Series[Any]", source: str) -> "pd.Series[bool]":
        """Which cells meet it. A value that no cell has is refused as a slip of the pen."""
        present = cells.dropna().unique().tolist()
        if self.operator in _ORDERS:
            return cells.isin(self._in_range(present, source))
        named = []
        for value in self.values:
            matches = [cell for cell in present if _same(cell, value)]
            if not matches:
                have = ", ".join(map(str, present[:20]))
                raise InputError(f"{source}: no row has {self.column} = {value}. It has: {have}.")
            named += matches
        return cells.isin(named) if self.operator == "=" else ~cells.isin(named)

    def _in_range(self, present: Sequence[object], source: str) -> list[object]:
        filled = [cell for cell in present if cell != ""]
        words = [value for value in (*self.values, *filled) if np.isnan(_number(value))]
        if words:
            raise InputError(
                f"{source}: '{self}' compares numbers, and {words[0]!r} is none. Use = or != "
                "for text."
            )
        limit = _number(self.values[0])
        return [cell for cell in filled if _ORDERS[self.operator](_number(cell), limit)]


def clauses(where: Where | None) -> tuple[Clause, ...]:
    """Read clauses, or a mapping from columns to the value or values that they may have.

    >>> [str(clause) for clause in clauses(["who=a", "session >= 2", "who = b"])]
    ['who = a or b', 'session >= 2']
    """
    found: dict[object, Clause] = {}
    if isinstance(where, Mapping):
        given = [Clause(name, "=", _several(value)) for name, value in where.items()]
    else:
        given = [_parse(text) for text in ([where] if isinstance(where, str) else where or [])]
    for clause in given:
        if _NOT_A_NAME.search(clause.column):
            raise InputError(f"--where '{clause}' cannot be read. {_FORM}")
        key = column_key(clause.column) if clause.operator == "=" else len(found)
        earlier = found[key].values if key in found else ()
        found[key] = Clause(clause.column, clause.operator, (*earlier, *clause.values))
    return tuple(found.values())


def _parse(text: str) -> Clause:
    match = _CLAUSE.fullmatch(text)
    if match is None:
        raise InputError(f"--where '{text}' cannot be read. {_FORM}")
    return Clause(match[1].strip(), match[2].replace("==", "="), (match[3].strip(),))


def _several(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)


def _number(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return np.nan


def _same(cell: object, value: object) -> bool:
    if isinstance(cell, bool):
        return str(value).lower() in (str(cell).lower(), str(int(cell)))
    if isinstance(cell, str):  # Observer 007 is not observer 7.
        return cell == (f"{value:g}" if isinstance(value, float) else str(value))
    return _number(cell) == _number(value) or f"{cell:g}" == str(value)
