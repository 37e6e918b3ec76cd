"""Results as JSON records, as flat tables and as text."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from metamerlab.analysis.checks import ObserverCheck
from metamerlab.analysis.comparison import JointFit
from metamerlab.analysis.comparison.averages import ComparisonSummary, MeanChange, Summary
from metamerlab.analysis.comparison.pairs import Change
from metamerlab.analysis.curves import CurveFit
from metamerlab.analysis.fitting import Fit, Fitted
from metamerlab.analysis.hierarchical import HierarchicalFit
from metamerlab.analysis.likelihood import Interval
from metamerlab.analysis.likelihood.model import MAX_LAPSE, Estimate, Named, Parameter
from metamerlab.analysis.likelihood.observer import CRITICAL_SCALING
from metamerlab.analysis.physiology import HingedLine, consistent_areas
from metamerlab.analysis.results.answers import Answers
from metamerlab.analysis.trials import title
from metamerlab.errors import InputError

_RESULT_COLUMNS = re.compile(rb"scaling_low|threshold_low")
"""Every table of results has one of these."""


def _plain(value: Any) -> Any:
    """A result as dictionaries, with its estimates under their own names."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if not is_dataclass(value):
        return value
    record: dict[str, Any] = {}
    for field in fields(value):
        name = field.name
        if not field.repr or (field.metadata.get("optional") and getattr(value, name) is None):
            continue
        if name == "estimates" and isinstance(value, Named):
            record |= value.by_name()
        else:
            record[name] = getattr(value, name)
    return {name: _plain(item) for name, item in record.items()}


def _labeled(result: Any, flat: bool) -> dict[str, Any]:
    record = _plain(result)
    labels = record.pop("labels", {})
    record = _flat(record) if flat else record
    return {f"group_{k}" if k in record else k: v for k, v in labels.items()} | record


def records(results: Iterable[Any]) -> list[dict[str, Any]]:
    """Each result as plain data, led by its group's columns."""
    return [_labeled(result, flat=False) for result in results]


def frame(results: Iterable[Any]) -> pd.DataFrame:
    """One row for each result. An interval becomes two columns, ``_low`` and ``_high``."""
    results = list(results)
    table = pd.DataFrame([_labeled(result, flat=True) for result in results])
    labels = dict.fromkeys(name for result in results for name in getattr(result, "labels", ()))
    first = [f"group_{name}" if f"group_{name}" in table else name for name in labels]
    return table[list(dict.fromkeys([*first, *table]))]


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    row: dict[str, Any] = {}
    for key, value in record.items():
        name = (prefix + key.replace(" ", "_")).removesuffix("_value")
        if isinstance(value, dict):
            row |= _flat(value, name + "_")
        elif key.endswith("interval"):
            stem = name.removesuffix("interval")
            row[stem + "low"], row[stem + "high"] = value or (None, None)
        elif not isinstance(value, tuple):
            row[name] = value
        elif key in ("notes", "consistent_with"):
            row[name] = "; ".join(value)
    return row


def refuse_overwrite(outputs: Iterable[Path], inputs: Iterable[Path | str]) -> None:
    """Refuse to write a result over its own data, or over a table that is no earlier result."""
    taken = {Path(path).resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise InputError(f"{path}: this holds the data. Write the results to another file.")
        if path.suffix.lower() in (".csv", ".tsv") and path.is_file():
            with path.open("rb") as file:
                header = file.readline(2**16)
            if header and not _RESULT_COLUMNS.search(header):
                raise InputError(
                    f"{path}: this table is no earlier result, so it is not replaced. Move it, or "
                    "write the results elsewhere."
                )


def number(value: float | None, digits: int = 3) -> str:
    """Three significant digits, unless more are asked for.

    >>> number(0.0154063), number(2.0), number(1234.5), number(None)
    ('0.0154', '2.00', '1,234', '–')
    """
    if not value:
        return "–" if value is None else "0"
    whole = abs(value) >= 0.9995 * 10 ** (digits - 1)
    return f"{value:,.0f}" if whole else f"{value:#.{digits}g}"


def _digits(interval: Interval) -> int:
    """Enough significant digits to tell the ends of an interval apart."""
    low, high = interval
    if low is None or high is None or high <= low:
        return 3
    return min(max(3, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) + 1), 9)


def span(interval: Interval) -> str:
    """An interval in words, open ends and all."""
    low, high = (None if end is None else number(end, _digits(interval)) for end in interval)
    if low is None:
        return "unbounded" if high is None else f"below {high}"
    return f"above {low}" if high is None else f"{low} to {high}"


def estimate(value: float | None, interval: Interval) -> str:
    """A value with its interval.

    >>> estimate(0.5, (0.4, 0.6)), estimate(None, (None, 0.2))
    ('0.500 (0.400 to 0.600)', 'not located (below 0.200)')
    >>> estimate(550.31, (550.1, 550.48))
    '550.31 (550.10 to 550.48)'
    """
    shown = "not located" if value is None else number(value, _digits(interval))
    return f"{shown} ({span(interval)})"


def p_value(p: float | None) -> str:
    """A p-value, as journals print it."""
    return "not tested" if p is None else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def named(estimates: Mapping[Parameter, Estimate], change: bool = False) -> dict[str, str]:
    """Estimates with their intervals and any tests, under their names in words."""
    texts = {}
    for key, found in estimates.items():
        name = f"{key.words} {key.change}" if change else key.words
        texts[name] = estimate(found.value, found.interval)
        if isinstance(found, Change | MeanChange) and found.p is not None:
            texts[name] += f", {p_value(found.p)}"
        if isinstance(found, MeanChange) and found.p_tested is not None:
            texts[name] += f"; in the observers tested, {p_value(found.p_tested)}"
    return texts


def areas(interval: Interval) -> str:
    """Where an interval of the critical scaling lies among the physiological ranges.

    >>> areas((0.2, 0.3)), areas((0.3, 0.35))
    ('consistent with V1', 'between V1 and V2')
    """
    names = consistent_areas(interval)
    if len(names) > 3:
        return "too wide to tell the areas apart"
    if names:
        return f"consistent with {', '.join(names)}"
    below, above = consistent_areas((None, interval[0])), consistent_areas((interval[1], None))
    if below and above:
        return f"between {below[-1]} and {above[0]}"
    return f"above {below[-1]}" if below else f"below {above[0]}"


def describe(result: Any) -> str:
    """A fit, a summary, a comparison or a check as a few lines of text. Intervals are 95%."""
    heading = title(result.labels)
    notes = [getattr(result, name, None) for name in ("reason", "conclusion")]
    notes += getattr(result, "notes", ())
    lines: list[tuple[str, str]]
    if isinstance(result, JointFit | ComparisonSummary):
        heading += f": {result.column} {result.condition} over {result.reference}"
        lines = list(named(result.estimates, change=True).items())
        if isinstance(result, JointFit):
            lines.append(("ΔAIC", ", ".join(f"{name} {x:.1f}" for name, x in result.aic.items())))
        else:
            heading += f", across {result.n_observers} observers"
    elif isinstance(result, HingedLine):
        lines = [
            ("cells", f"{result.n_cells:,}"),
            ("scaling", estimate(result.scaling, result.scaling_interval)),
            ("hinge", f"{number(result.floor_deg)}° wide up to {number(result.hinge_deg)}°"),
        ]
    elif isinstance(result, ObserverCheck):
        lines = [
            ("response bias", p_value(result.bias_p)),
            ("learning", p_value(result.learning_p)),
        ]
        if result.catch_trials:
            lines.append(("catch trials", catches(result)))
    else:
        lines = [("trials", f"{result.n_trials:,}")]
        # Where each condition has a line of its own, an average over them would upstage it.
        if not getattr(result, "conditions", ()):
            lines += named(result.estimates).items()
            if physiology := _physiology(result.estimates):
                lines.append(("physiology", physiology))
        if isinstance(result, Summary):
            heading += f": mean of {result.n_observers} observers"
        elif isinstance(result, HierarchicalFit):
            lines += _hierarchical_lines(result)
        else:
            lines += details(result).items()
            for name, value in result.model.settings.items():
                lines.append((name, value if isinstance(value, str) else f"{value:.4g}"))
    body = [f"  {name:<23} {text}" for name, text in lines]
    return "\n".join([heading, *body, *(f"  {note}" for note in notes if note)])


def answered(found: Answers) -> str:
    """What one question's answers were at one level."""
    if found.mean_rating is not None and found.mean_rating_interval:
        return f"mean rating {estimate(found.mean_rating, found.mean_rating_interval)}"
    if found.share:
        names = {str(number): name for number, name in enumerate(found.alternatives or ())}
        return ", ".join(f"{x:.0%} chose {names.get(key, key)}" for key, x in found.share.items())
    return f"{found.proportion_correct:.0%} right"


def level_of(found: Answers) -> str:
    """In words."""
    return "no signal" if found.level is None else f"{found.level:g}"


def describe_answers(found: Iterable[Answers]) -> list[str]:
    """A block of text for each group and question."""
    blocks: dict[str, str] = {}
    for one in found:
        heading = f"{title(one.labels)}: {one.question}\n"
        blocks[heading] = blocks.get(heading, heading) + f"  {level_of(one):<23} {answered(one)}\n"
    return list(blocks.values())


def catches(check: ObserverCheck) -> str:
    """How an observer did on the catch trials."""
    return f"{check.catch_correct} of {check.catch_trials} right" if check.catch_trials else "–"


def _physiology(estimates: Mapping[Parameter, Estimate]) -> str | None:
    found = estimates.get(CRITICAL_SCALING)
    return areas(found.interval) if found and found.value else None


def _rate(lapse: float) -> str:
    return f"{round(lapse, 4):g}"


def details(fit: Fitted) -> dict[str, str]:
    """What a fit says besides its two estimates."""
    lapse = _rate(fit.lapse)
    if fit.model.lapse is not None:
        lapse += " (fixed)"
    elif isinstance(fit, Fit) and fit.lapse_interval:
        low, high = fit.lapse_interval
        lapse += f" ({_rate(low or 0)} to {_rate(MAX_LAPSE if high is None else high)})"
    if fit.lapse_shared:
        lapse += ", shared"
    lines = {"lapse": lapse, "deviance": f"{fit.deviance:.2f}, {p_value(fit.goodness_p)}"}
    if decision := fit.decision:
        lines["decision criterion"] = estimate(decision.criterion, decision.criterion_interval)
        lines["false alarms"] = f"{decision.false_alarm_rate:.1%}"
    if isinstance(fit, CurveFit):
        lines["slope"] = f"{number(fit.slope)} per unit of level"
    elif isinstance(fit, Fit) and fit.dispersion is not None:
        lines["dispersion"] = f"{fit.dispersion:.2f}, {p_value(fit.dispersion_p)}"
    return lines


def _hierarchical_lines(fit: HierarchicalFit) -> list[tuple[str, str]]:
    def both(estimates: Mapping[Parameter, Estimate], change: bool = False) -> str:
        return ", ".join(f"{name} {text}" for name, text in named(estimates, change).items())

    lines = [
        (str(c.name), "; ".join(filter(None, [both(c.estimates), _physiology(c.estimates)])))
        for c in fit.conditions
    ]
    if fit.reason:
        return lines
    lines.append(("sampling", sampling(fit)))
    spread = "SD of ln, by " if fit.model.parameters[0].logarithmic else "SD, by "
    families = {"observer ": fit.observers, "image ": fit.images, spread: fit.spreads}
    for prefix, members in families.items():
        lines += [(f"{prefix}{member.name}", both(member.estimates)) for member in members]
    for c in fit.contrasts:
        lines += [
            (f"{c.condition} over {c.reference}", both(c.estimates, True)),
            ("", c.conclusion),
        ]
    return lines


def sampling(fit: HierarchicalFit) -> str:
    """A sampler's diagnostics."""
    return (
        f"R-hat at most {fit.r_hat:.3f}, at least {fit.effective_samples:,.0f} effective samples, "
        f"{fit.divergences} divergences"
    )
