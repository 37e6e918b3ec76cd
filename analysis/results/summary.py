"""Results as JSON records, as flat tables and as text."""

import math
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from metamerlab.analysis.checks import ObserverCheck
from metamerlab.analysis.comparison import Change, Comparison
from metamerlab.analysis.curves import CurveFit
from metamerlab.analysis.fitting import Fit
from metamerlab.analysis.hierarchical import Estimate, HierarchicalFit
from metamerlab.analysis.likelihood import Interval
from metamerlab.analysis.physiology import HingedLine, consistent_areas
from metamerlab.analysis.results.averages import ComparisonSummary, CurveSummary, Summary
from metamerlab.analysis.trials import title
from metamerlab.errors import InputError

if TYPE_CHECKING:
    from metamerlab.analysis.results import Results

Mean = Summary | CurveSummary | ComparisonSummary
Result = Fit | HierarchicalFit | Comparison | CurveFit | HingedLine | ObserverCheck | Mean
_RESULT_COLUMNS = re.compile(rb"scaling_low|threshold_low")
"""Every table of results has one of these."""


def _labeled(result: Any, flat: bool) -> dict[str, Any]:
    fields = {k: v for k, v in asdict(result).items() if not k.startswith("_")}
    labels = fields.pop("labels", {})
    fields = _flat(fields) if flat else fields
    return {f"group_{k}" if k in fields else k: v for k, v in labels.items()} | fields


def records(results: Iterable[Any]) -> list[dict[str, Any]]:
    """Each result as plain data, led by its group's columns."""
    return [_labeled(result, flat=False) for result in results]


def as_json(results: "Results") -> dict[str, Any]:
    """Everything that an analysis found, as plain data."""
    tables = {name: records(found) for name, found in results.tables().items()}
    return tables | {"selection": list(map(str, results.trials.selected))}


def as_text(results: "Results") -> str:
    """The same for the terminal, where what comes last is seen first: the summaries."""
    tables, trials = results.tables(), results.trials
    flagged = [check for check in results.checks if check.notes]
    shown = [*tables["fits"], *results.comparisons, *flagged]
    shown += [*tables["summaries"], *results.comparison_summaries]
    lines = [describe(result) + "\n" for result in shown]
    if trials.selected:
        lines.append(selection(results))
    for rule in trials.exclusions:
        lines.append(f"Excluded {rule.removed:,}, leaving {rule.remaining:,}: {rule.rule}")
    return "\n".join([*lines, "Intervals are 95%."])


def selection(results: "Results") -> str:
    """What ``--where`` chose, in a line."""
    trials = results.trials
    count = int(trials.attempts["n_trials"].sum())
    return f"Selected {count:,} attempts where {', and '.join(map(str, trials.selected))}."


def frame(results: Iterable[Any]) -> pd.DataFrame:
    """One row for each result. An interval becomes two columns, ``_low`` and ``_high``."""
    return pd.DataFrame([_labeled(result, flat=True) for result in results])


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


def _digits(interval: Interval | None) -> int:
    """Enough significant digits to tell the ends of an interval apart."""
    low, high = interval or (None, None)
    if low is None or high is None or high <= low:
        return 3
    return min(max(3, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) + 1), 9)


def span(interval: Interval | None) -> str:
    """An interval in words, open ends and all."""
    if interval is None:
        return "fixed"
    low, high = (None if end is None else number(end, _digits(interval)) for end in interval)
    if low is None:
        return "unbounded" if high is None else f"below {high}"
    return f"above {low}" if high is None else f"{low} to {high}"


def estimate(value: float | None, interval: Interval | None) -> str:
    """A value with its interval.

    >>> estimate(0.5, (0.4, 0.6)), estimate(None, (None, 0.2))
    ('0.500 (0.400 to 0.600)', 'not located (below 0.200)')
    >>> estimate(550.31, (550.1, 550.48))
    '550.31 (550.10 to 550.48)'
    """
    shown = "not located" if value is None else number(value, _digits(interval))
    return f"{shown} ({span(interval)})"


def posterior(value: Estimate | None) -> str:
    """`estimate` for a parameter of the hierarchical model."""
    return estimate(value.value, value.interval) if value else "–"


def p_value(p: float | None) -> str:
    """A p-value, as journals print it."""
    return "not tested" if p is None else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def change(found: Change) -> str:
    """A ratio between conditions, with its interval and its test."""
    return f"{estimate(found.ratio, found.interval)}, {p_value(found.p)}"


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


def describe(result: Result) -> str:
    """A result as a few lines of text. Intervals are 95%."""
    heading, notes = title(result.labels), getattr(result, "notes", ())
    lines: list[tuple[str, str]]
    if isinstance(result, Fit):
        lines = _fit_lines(result)
    elif isinstance(result, HierarchicalFit):
        lines = _hierarchical_lines(result)
    elif isinstance(result, CurveFit):
        lines = _curve_lines(result)
    elif isinstance(result, Comparison):
        heading += f": {result.column} {result.condition} over {result.reference}"
        lines = [("critical scaling ratio", change(result.critical_scaling))]
        lines += [("gain ratio", change(result.gain))]
        lines += [("ΔAIC", ", ".join(f"{name} {aic:.1f}" for name, aic in result.aic.items()))]
        notes = (result.conclusion, *notes)
    elif isinstance(result, ComparisonSummary):
        heading += f": {result.column} {result.condition} over {result.reference}"
        heading += f", across {result.n_observers} observers"
        ratio = estimate(result.critical_scaling_ratio, result.critical_scaling_interval)
        lines = [("critical scaling ratio", ratio)]
        lines += [("gain ratio", estimate(result.gain_ratio, result.gain_interval))]
        notes = (result.conclusion, *notes)
    elif isinstance(result, Summary | CurveSummary):
        heading += f": mean of {result.n_observers} observers"
        lines = _summary_lines(result)
    elif isinstance(result, HingedLine):
        lines = [
            ("cells", f"{result.n_cells:,}"),
            ("scaling", estimate(result.scaling, result.scaling_interval)),
            ("hinge", f"{number(result.floor_deg)}° wide up to {number(result.hinge_deg)}°"),
        ]
    else:
        lines = [
            ("response bias", p_value(result.bias_p)),
            ("learning", p_value(result.learning_p)),
        ]
    notes = [*filter(None, [getattr(result, "reason", None)]), *notes]
    body = [f"  {name:<23} {text}" for name, text in lines]
    return "\n".join([heading, *body, *(f"  {note}" for note in notes)])


def _summary_lines(mean: Summary | CurveSummary) -> list[tuple[str, str]]:
    lines = [("trials", f"{mean.n_trials:,}")]
    if isinstance(mean, CurveSummary):
        lines.append(("threshold", estimate(mean.threshold, mean.threshold_interval)))
        if mean.pse_interval:
            lines.append(("subjective equality", estimate(mean.pse, mean.pse_interval)))
        return lines
    interval = mean.critical_scaling_interval
    lines.append(("critical scaling", estimate(mean.critical_scaling, interval)))
    lines.append(("gain", estimate(mean.gain, mean.gain_interval)))
    if mean.critical_scaling:
        lines.append(("physiology", areas(interval)))
    return lines


def _fit_lines(fit: Fit) -> list[tuple[str, str]]:
    lines = [
        ("trials", f"{fit.n_trials:,}"),
        ("critical scaling", estimate(fit.critical_scaling, fit.critical_scaling_interval)),
        ("gain", estimate(fit.located_gain, fit.gain_interval)),
        ("lapse", estimate(fit.lapse, fit.lapse_interval)),
        ("deviance", f"{fit.deviance:.2f}, {p_value(fit.goodness_p)} ({fit.link} link)"),
        ("physiology", areas(fit.critical_scaling_interval)),
    ]
    if fit.dispersion is not None:
        lines.insert(5, ("dispersion", f"{fit.dispersion:.2f}, {p_value(fit.dispersion_p)}"))
    return lines


def _hierarchical_lines(fit: HierarchicalFit) -> list[tuple[str, str]]:
    lines = [
        ("trials", f"{fit.n_trials:,}"),
        ("critical scaling", estimate(fit.critical_scaling, fit.critical_scaling_interval)),
    ]
    if fit.conditions:  # Each has a line of its own, which an average over them would upstage.
        lines = lines[:1]
    elif not fit.reason:
        lines.append(("gain", estimate(fit.gain, fit.gain_interval)))
        lines.append(("physiology", areas(fit.critical_scaling_interval)))
    for level in fit.conditions:
        text = f"critical scaling {posterior(level.critical_scaling)}, gain {posterior(level.gain)}"
        if level.critical_scaling.value:
            text += f"; {areas(level.critical_scaling.interval)}"
        lines.append((str(level.name), text))
    if fit.reason:
        return lines
    lines.append(("sampling", sampling(fit)))
    families = {"observer ": fit.observers, "image ": fit.images}
    for prefix, levels in (families | {"SD of ln, by ": fit.spreads}).items():
        lines += [
            (
                f"{prefix}{level.name}",
                f"{posterior(level.critical_scaling)}, gain {posterior(level.gain)}",
            )
            for level in levels
        ]
    for c in fit.contrasts:
        ratios = f"{posterior(c.critical_scaling)}, gain {posterior(c.gain)}"
        lines += [(f"{c.condition} over {c.reference}", ratios), ("", c.conclusion)]
    return lines


def sampling(fit: HierarchicalFit) -> str:
    """A sampler's diagnostics."""
    return (
        f"R-hat at most {fit.r_hat:.3f}, at least {fit.effective_samples:,.0f} effective samples, "
        f"{fit.divergences} divergences"
    )


def _curve_lines(fit: CurveFit) -> list[tuple[str, str]]:
    lines = [
        ("trials", f"{fit.n_trials:,}"),
        (f"threshold at {fit.criterion:.4g}", estimate(fit.threshold, fit.threshold_interval)),
        ("slope", f"{number(fit.slope)} per unit of level"),
        ("lapse", number(fit.lapse)),
        ("deviance", f"{fit.deviance:.2f}, {p_value(fit.goodness_p)} ({fit.shape})"),
    ]
    if fit.beta_interval:
        lines.insert(2, ("beta", estimate(fit.beta, fit.beta_interval)))
    if fit.pse_interval:
        lines.insert(2, ("subjective equality", estimate(fit.pse, fit.pse_interval)))
    return lines
