"""A plan, as words, a table and a plot."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from metamerlab.formats.figures import COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "osD^v<>"
_PLANNED = "As planned"


@dataclass(frozen=True)
class Outlook:
    """What one psychometric curve of one observer gives, over many simulated experiments."""

    scalings: tuple[float, ...]
    """For stimuli other than metamers, the levels."""
    repeats: int
    """As `blocks.repeats`: trials for each image and level."""
    n_trials: int
    located_share: float
    """Of experiments that give a number."""
    precision: float | None
    """The median 95% interval reaches this share above and below its middle. None if it is open."""
    median_error: float | None
    """Of the estimates, as a share of the true value."""
    coverage: float
    """Of intervals that hold the true value."""
    power: float | None
    """`Power.tested` for the plan's observers, and the lower one if both parameters change."""

    def describe(self, key: str) -> str:
        """The design in the protocol's words, and what it gives."""
        precision = f"±{self.precision:.1%}" if self.precision else "usually open"
        return (
            f"    {key} = {list(self.scalings)}, repeats = {self.repeats} "
            f"({self.n_trials:,} trials)\n"
            f"    95% interval {precision}; located in {self.located_share:.0%} of experiments"
            + ("" if self.power is None else f"; power {self.power:.0%}")
        )


@dataclass(frozen=True)
class Power:
    """The share of studies of one size that find a change in one parameter, at p < 0.05."""

    parameter: str
    ratio: float
    observers: int
    tested: float
    """By the test for the very observers tested."""
    in_general: float | None
    """By the interval for observers in general. None unless the plan is for several."""


@dataclass(frozen=True)
class CurvePlan:
    """The outlook for the curves of one model that are tested and expected alike."""

    model: str
    curves: tuple[str, ...]
    planned: Outlook
    with_these_scalings: Outlook | None
    """The fewest repeats that reach the target. None if none was set, or none reach it."""
    with_best_scalings: Outlook | None
    """The same, with as many scalings placed where they tell most, if that saves trials."""
    against: str | None = None
    """The reference for the power."""
    powers: tuple[Power, ...] = ()
    """As planned."""

    @property
    def heading(self) -> str:
        """The model and its curves."""
        return f"{self.model}: {'; '.join(self.curves)}"

    def designs(self, key: str) -> dict[str, Outlook]:
        """The outlooks that there are, by name."""
        named = {
            _PLANNED: self.planned,
            f"To reach the target with these {key}": self.with_these_scalings,
            f"To reach the target with other {key}": self.with_best_scalings,
        }
        return {name: outlook for name, outlook in named.items() if outlook}

    def by_change(self) -> dict[str, list[Power]]:
        """The powers of each change, which is named as ``gain × 1.5``."""
        found: dict[str, list[Power]] = {}
        for power in self.powers:
            name = f"{power.parameter.replace('_', ' ')} × {power.ratio:.3g}"
            found.setdefault(name, []).append(power)
        return found

    def describe(self, key: str) -> str:
        """Each design, and then the power by the number of observers."""
        lines = [self.heading]
        for name, outlook in self.designs(key).items():
            lines += [f"  {name}", outlook.describe(key)]
        for change, powers in self.by_change().items():
            lines.append(f"  Power as planned for {change}, against {self.against}")
            rows = {
                "Observers": [str(power.observers) for power in powers],
                "In those tested": [_percent(power.tested) for power in powers],
            }
            if powers[-1].in_general is not None:
                rows["In general"] = [_percent(power.in_general) for power in powers]
            for name, cells in rows.items():
                lines.append(f"    {name:15}" + "".join(f"{cell:>6}" for cell in cells))
        return "\n".join(lines)


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


@dataclass(frozen=True)
class Plan:
    """The outlook for a protocol."""

    n_trials: int
    photographs: int
    key: str
    """What the protocol calls the levels: ``scalings`` or ``levels``."""
    plans: tuple[CurvePlan, ...]
    notes: tuple[str, ...]
    observers: int = 1

    def __repr__(self) -> str:
        opening = f"{self.n_trials:,} trials for each observer. Each figure is for one curve."
        if self.observers > 1:
            opening += f" A design's power is in {self.observers} observers tested."
        curves = [curve.describe(self.key) for curve in self.plans]
        return "\n\n".join([opening, *curves, "\n".join(self.notes)])

    def table(self) -> pd.DataFrame:
        """A row for each curve and design. As planned, there is one for each `Power`."""
        rows: list[dict[str, object]] = []
        for curve in self.plans:
            for name, outlook in curve.designs(self.key).items():
                row: dict[str, object] = {"model": curve.model, "curves": "; ".join(curve.curves)}
                row |= {"design": name, **asdict(outlook)}
                row |= {"observers": self.observers, "against": curve.against}
                if name == _PLANNED and curve.powers:
                    rows += [row | _columns(power) for power in curve.powers]
                else:
                    rows.append(row)
        return pd.DataFrame(rows).rename(columns={"scalings": self.key})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The power by the number of observers or, if no change is expected, the precision."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        if any(curve.powers for curve in self.plans):
            self._plot_power(ax)
        else:
            self._plot_precision(ax)
        ax.legend(
            title="Simulated",
            frameon=False,
            fontsize="x-small",
            loc="lower left",
            bbox_to_anchor=(0, 1),
            alignment="left",
        )
        ax.spines[["top", "right"]].set_visible(False)
        return ax

    def _plot_power(self, ax: "Axes") -> None:
        changes = [(curve, *change) for curve in self.plans for change in curve.by_change().items()]
        for number, (curve, change, powers) in enumerate(changes):
            sizes = [power.observers for power in powers]
            style = _style(number)
            label = f"{curve.heading}, {change}"
            ax.plot(sizes, [power.tested for power in powers], label=label, **style)
            if self.observers > 1:
                general = np.array([power.in_general for power in powers], float)
                ax.plot(sizes, general, "--", markerfacecolor="white", **style)
        if self.observers > 1:
            ax.plot([], [], "k--", label="In observers in general")
        ax.set(xscale="log", xlabel="Observers", ylabel="Power", ylim=(0, 1.03))
        ax.set_xticks(sizes, map(str, sizes))
        ax.minorticks_off()

    def _plot_precision(self, ax: "Axes") -> None:
        for number, curve in enumerate(self.plans):
            closed = [x for x in curve.designs(self.key).values() if x.precision]
            trials = [outlook.n_trials for outlook in closed]
            percents = 100 * np.array([outlook.precision for outlook in closed], float)
            label = curve.heading if closed else f"{curve.heading} (usually open)"
            ax.plot(trials, percents, linestyle="", label=label, **_style(number))
        ax.set(xlabel="Trials for one curve", ylabel="95% interval (± %)")
        ax.update_datalim([(0, 0)])
        ax.margins(0.15)
        ax.set_xlim(left=0)
        ax.set_ylim(bottom=0)


def _columns(power: Power) -> dict[str, object]:
    columns = asdict(power)
    columns["power"] = columns.pop("tested")
    columns["power_in_general"] = columns.pop("in_general")
    return columns


def _style(number: int) -> dict[str, Any]:
    """A marker of its own as well as a color, for print in gray."""
    return {"color": COLORS[number % len(COLORS)], "marker": _MARKERS[number % len(_MARKERS)]}
