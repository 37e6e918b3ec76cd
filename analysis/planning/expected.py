"""The curves that an observer is expected to have, and the differences between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from metamerlab.analysis.likelihood.model import LOCATION, STEEPNESS
from metamerlab.analysis.planning.kinds import Kind
from metamerlab.experiment.design import Curve, curves
from metamerlab.experiment.parameters import ByName, resolve
from metamerlab.formats.pairs import Outline


class Expected(NamedTuple):
    """One curve: where it is tested, and what is true of it."""

    levels: tuple[float, ...]
    images: int
    parameters: tuple[float, ...]
    """The critical scaling and gain, or the threshold and β."""


class Contrast(NamedTuple):
    """Two curves that ``fit --compare`` will test against each other."""

    words: str
    """What the reference is."""
    reference: Expected
    other: Expected
    tested: tuple[int, ...]
    """`LOCATION`, `STEEPNESS` or both."""
    tied: bool = True
    """Whether the two are fitted with one lapse rate, as conditions are and models are not."""

    def ratio(self, index: int) -> float:
        """Of a parameter, to that of the reference."""
        return self.other.parameters[index] / self.reference.parameters[index]


@dataclass(frozen=True)
class Question:
    """All that the outlook for a curve depends on. Curves with one question are planned once."""

    series: str
    curve: Expected
    contrast: Contrast | None


def curve_words(curve: Curve) -> str:
    """Which of its series' curves this is."""
    return f"{curve.condition.name}, {curve.comparison.replace('_', ' ')}"


def questions(
    kind: Kind,
    outline: Outline,
    given: Mapping[str, ByName | None],
    changes: Sequence[float | None],
) -> dict[Question, list[Curve]]:
    """The protocol's curves, by what is asked of them.

    `given` has each of `kind.options`. With `changes`, one for each parameter, every curve is
    tested against a copy of itself that differs by those shares. With none, it is tested against
    its reference in the protocol, if that was given other values.
    """
    shown = curves(kind.design, outline)
    names = [(curve.condition.name, curve.model, curve.comparison) for curve in shown]
    stated: list[list[float | None]] = [[None, None] for _ in shown]
    for index, option in enumerate(kind.options):
        if (value := given[option]) is not None:
            values = resolve(f"--{option.replace('_', '-')}", value, names)
            for pair, name in zip(stated, names, strict=True):
                pair[index] = values[name]
    typical = {name: kind.typical_location(levels) for name, levels, _ in outline}
    expected = []
    for curve, (location, steepness) in zip(shown, stated, strict=True):
        parameters = location or typical[curve.model], steepness or kind.typical_steepness
        expected.append(Expected(curve.levels, len(curve.images), parameters))

    found: dict[Question, list[Curve]] = {}
    for k, curve in enumerate(shown):
        contrast = _with_copy(expected[k], changes)
        base = _reference(kind, shown, curve)
        differing = tuple(i for i in (LOCATION, STEEPNESS) if stated[base][i] != stated[k][i])
        if differing and not contrast:
            words = f"{shown[base].model}: {curve_words(shown[base])}"
            tied = shown[base].model == curve.model
            contrast = Contrast(words, expected[base], expected[k], differing, tied)
        found.setdefault(Question(curve.model, expected[k], contrast), []).append(curve)
    return found


def _with_copy(curve: Expected, changes: Sequence[float | None]) -> Contrast | None:
    tested = tuple(index for index, change in enumerate(changes) if change is not None)
    if not tested:
        return None
    pairs = zip(curve.parameters, changes, strict=True)
    changed = tuple(value * (1 + (change or 0)) for value, change in pairs)
    return Contrast("a like curve", curve, curve._replace(parameters=changed), tested)


def _reference(kind: Kind, shown: Sequence[Curve], curve: Curve) -> int:
    """The number of the first condition's curve, or within that condition of the first model's."""
    alike = [other for other in shown if other.comparison == curve.comparison]
    first = next(other for other in alike if other.model == curve.model)
    if first is curve:
        model = kind.model(curve.levels, len(curve.images), None)
        alike = [other for other in alike if other.condition == curve.condition]
        first = next(x for x in alike if kind.model(x.levels, len(x.images), None) == model)
    return shown.index(first)
