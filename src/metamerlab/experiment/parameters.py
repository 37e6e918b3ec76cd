"""A simulated observer's parameter, which may differ between conditions and models."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations

from metamerlab.errors import InputError

ByName = float | Mapping[str, float]
"""One value, or one for each name, such as ``{"": 4, "cued": 6, "texture/cued": 7}``.

Names are joined by "/" in any order. The longest that applies counts, so "" is for all others.
"""


def parse(option: str, words: Sequence[str]) -> ByName:
    """What an option says that was given once or more, as ``4`` or ``NAME=6``.

    >>> parse("--gain", ["4"]), parse("--gain", ["4", "cued=6"])
    (4.0, {'': 4.0, 'cued': 6.0})
    """
    named = {}
    for word in words:
        name, _, number = word.rpartition("=")
        if name in named:
            raise InputError(f"{option} is given twice for one curve. Write NAME=NUMBER.")
        try:
            named[name] = float(number)
        except ValueError:
            raise InputError(f"{option} takes a number or NAME=NUMBER, not {word!r:.60}.") from None
    return named[""] if set(named) == {""} else named


def numbers(given: ByName) -> list[float]:
    """Every value that was given."""
    return list(given.values()) if isinstance(given, Mapping) else [given]


def resolve(
    option: str, given: ByName, curves: Iterable[tuple[str, ...]]
) -> dict[tuple[str, ...], float]:
    """The value for each curve, which is known by its names: its condition, model and so on."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(curves, given)
    spellings = {names: _spellings(names) for names in curves}
    known = ", ".join(dict.fromkeys(name for names in spellings for name in names))
    for key in given:
        if not any(key in spelled for spelled in spellings.values()):
            raise InputError(f"{option}: nothing in this protocol is named '{key}'. Use {known}.")
    values = {}
    for names, spelled in spellings.items():
        matches = [key for key in given if key in spelled]
        if not matches:
            raise InputError(
                f"{option} has no value for {'/'.join(names)}. Add one, or a number without a "
                "name for all the others."
            )
        most = max(spelled[key] for key in matches)
        best = [key for key in matches if spelled[key] == most]
        if len({given[key] for key in best}) > 1:
            raise InputError(
                f"{option}: both '{best[0]}' and '{best[1]}' apply to {'/'.join(names)}. Add a "
                f"value for '{'/'.join(names)}'."
            )
        values[names] = given[best[0]]
    return values


def _spellings(names: tuple[str, ...]) -> dict[str, int]:
    """Each key that applies to these names, and how many of them it has."""
    counts = range(len(names) + 1)
    return {"/".join(chosen): count for count in counts for chosen in permutations(names, count)}
