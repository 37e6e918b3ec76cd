"""A figure for each analysis."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metamerlab.analysis.neural.crowding import BOUMA, Crowding
from metamerlab.analysis.neural.frequency import FrequencyMap
from metamerlab.analysis.neural.textures import Decoding, Modulation
from metamerlab.analysis.neural.tuning import PARAMETERS, PUBLISHED
from metamerlab.analysis.trials import titles
from metamerlab.formats.figures import COLORS, GRAY, save_figure, style


@contextmanager
def _panels(path: Path | str, count: int, simulated: bool) -> Iterator[list[Axes]]:
    with style():
        figure = Figure((0.9 + 3.1 * count, 3.0), layout="constrained")
        yield [figure.add_subplot(1, count, k + 1) for k in range(count)]
        if simulated:
            figure.suptitle("Simulated data", x=0.99, ha="right", color=GRAY, fontsize=8)
        save_figure(figure, path)


def plot_modulation(results: Sequence[Modulation], path: Path | str) -> None:
    """Each area's indices, by unit and by family."""
    with _panels(path, 2, results[0].simulated) as (units, families):
        order = list(dict.fromkeys(name for result in results for name in result.by_family))
        for result, color in zip(results, cycle(COLORS)):
            bins, label = np.linspace(-1, 1, 42).tolist(), f"{result.area}: {result.index:.2f}"
            units.hist(list(result.by_unit.values()), bins, color=color, alpha=0.6, label=label)
            rows = [order.index(name) for name in result.by_family]
            families.plot(list(result.by_family.values()), rows, "o", color=color)
        units.set(xlabel="Modulation index", ylabel="Units")
        units.legend()
        families.set_yticks(range(len(order)), [name[:24] for name in order])
        families.set(xlabel="Modulation index", ylabel="Family", ylim=(len(order) - 0.5, -0.5))
        for axes in (units, families):
            axes.axvline(0, color=GRAY, linestyle=":", linewidth=1)


def plot_decoding(results: Sequence[Decoding], path: Path | str) -> None:
    """Accuracy against the population's size. A cross marks that with shuffled labels."""
    with _panels(path, 2, results[0].simulated) as panels:
        for axes, task in zip(panels, ("family", "exemplar"), strict=True):
            for result, color in zip(results, cycle(COLORS)):
                found = getattr(result, task)
                mean, spread = np.array(found.correct), np.array(found.spread)
                axes.plot(result.sizes, mean, "o-", color=color, label=result.area, markersize=4)
                axes.fill_between(
                    result.sizes, mean - spread, mean + spread, color=color, alpha=0.2, linewidth=0
                )
                axes.plot(result.sizes[-1], found.permuted, "x", color=color)
            axes.axhline(found.chance, color=GRAY, linestyle=":", linewidth=1)
            axes.set(xscale="log", ylim=(0, 1.02), xlabel="Units", title=f"Which {task}?")
            axes.set_xticks(result.sizes, map(str, result.sizes))
            axes.minorticks_off()
        panels[0].set_ylabel("Proportion correct")
        panels[0].legend()


def plot_crowding(results: Sequence[Crowding], path: Path | str) -> None:
    """Critical spacing against eccentricity, beside Bouma's rule."""
    with _panels(path, 1, any(result.labels.get("simulated") for result in results)) as (axes,):
        reach = np.array([0, 1.08 * max(r.spacings[-1].eccentricity_deg for r in results)])
        axes.plot(reach, BOUMA * reach, ":", color=GRAY, label=f"Bouma: {BOUMA}")
        names = titles(result.labels for result in results) if len(results) > 1 else ["Slope"]
        for result, name, color in zip(results, names, cycle(COLORS)):
            for point in result.spacings:
                axes.vlines(point.eccentricity_deg, *point.interval_deg, color=color)
                axes.plot(point.eccentricity_deg, point.spacing_deg, "o", color=color, markersize=4)
            line = result.slope * reach + result.intercept_deg
            axes.plot(reach, line, color=color, label=f"{name[:40]}: {result.slope:.2f}")
        axes.set(xlabel="Eccentricity (deg)", ylabel="Critical spacing (deg)", xlim=reach)
        axes.set_ylim(bottom=0)
        axes.legend()


def plot_frequency(result: FrequencyMap, path: Path | str) -> None:
    """The preferred period, the effects of orientation, and the cross-validation."""
    effects = [name for name in result.parameters if name in PARAMETERS[3:]]
    with _panels(path, 1 + bool(effects) + bool(result.validation), result.simulated) as panels:
        axes, periods = panels[0], result.preferred_period_deg
        r = np.array(list(periods))
        for values in result.by_subject.values():
            axes.plot(r, values["a"] * r + values["b"], color=COLORS[0], alpha=0.3, linewidth=0.6)
        axes.plot(r, [period.value for period in periods.values()], color=COLORS[0], label="Mean")
        if ends := [period.interval for period in periods.values() if period.interval]:
            axes.fill_between(r, *np.transpose(ends), color=COLORS[0], alpha=0.2, linewidth=0)
        axes.plot(r, PUBLISHED[1] * r + PUBLISHED[2], ":", color="black", label="Published")
        axes.set(xlabel="Eccentricity (deg)", ylabel="Preferred period (deg)", ylim=(0, None))
        axes.legend()
        for column, name in enumerate(effects):
            estimate, axes = result.parameters[name], panels[1]
            axes.plot(column, estimate.value, "o", color=COLORS[0])
            axes.plot(column + 0.2, PUBLISHED[PARAMETERS.index(name)], "_", color="black")
            if estimate.interval:
                axes.vlines(column, *estimate.interval, color=COLORS[0])
        if effects:
            axes.axhline(0, color=GRAY, linewidth=0.5)
            axes.set_xticks(range(len(effects)), effects)
            axes.set_ylabel("Effect of orientation")
        for row, (name, score) in enumerate(result.validation.items()):
            color, axes = COLORS[name == result.preferred], panels[-1]
            axes.errorbar(score.excess, row, xerr=score.excess_margin, fmt="o", color=color)
        if result.validation:
            labels = [name.replace("affine + ", "+ ") for name in result.validation]
            axes.set_yticks(range(len(labels)), labels)
            axes.locator_params("x", nbins=3)
            axes.set(xlabel="Held-out loss over the best", ylim=(len(labels) - 0.5, -0.5))
