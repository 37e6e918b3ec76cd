"""Delimited lines by the million, several times sooner than pandas writes them."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from metamerlab.formats.tables.cells import defuse


def csv_cells(column: Sequence[Hashable]) -> list[str]:
    """Values of one type as `write_table` writes them. Each distinct one is formatted once.

    >>> csv_cells(["a,b", None, "=1"]), csv_cells([0.5, None])
    (['"a,b"', '', "'=1"], ['0.5', ''])
    """
    cells = {v: _quoted(v) if isinstance(v, str) else repr(v) for v in set(column)} | {None: ""}
    return list(map(cells.__getitem__, column))


def _quoted(text: str) -> str:
    text = str(defuse(text))
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text


def number_lines(
    columns: Sequence[tuple[ArrayLike, int] | bytes], separator: bytes, missing: bytes
) -> bytes:
    """Delimited lines from (values, decimals) columns, with bytes for a cell that never changes.

    An hour of gaze is millions of lines, so the digits are laid out as arrays, with a zero byte
    wherever a shorter number has no character.

    >>> number_lines([b"a", ([-0.26, 12.0, np.nan], 1)], b",", b"n/a")
    b'a,-0.3\\na,12.0\\na,n/a\\n'
    """
    places: list[ArrayLike] = []
    for column in columns:
        if isinstance(column, bytes):
            places += [*column, *separator]
            continue
        values, decimals = np.asarray(column[0], float), column[1]
        known = np.abs(values) < 1e12
        rest = np.rint(np.where(known, np.abs(values), 0) * 10**decimals).astype(np.uint64)
        negative, digits = (values < 0) & (rest > 0), []
        for place in range(max(len(str(rest.max(initial=0))), decimals + 1)):
            shown = known if place <= decimals else rest > 0
            if place == decimals > 0:
                digits.append(known * np.uint8(ord(".")))
            higher = rest // 10
            digits.append(((rest - 10 * higher).astype(np.uint8) + ord("0")) * shown)
            rest = higher
        places += [negative * np.uint8(ord("-")), *digits[::-1]]
        places += [*(~known * np.uint8(letter) for letter in missing), *separator]
    places[-1] = ord("\n")
    text = np.array(np.broadcast_arrays(*(np.asarray(place, np.uint8) for place in places)))
    return text.T.tobytes().translate(None, b"\0")
