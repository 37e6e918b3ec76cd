"""A figure for each analysis."""

from collections.abc import Sequence
from functools import partial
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
from metamerlab.formats.figures import COLORS, GRAY, MARKERS, Draw, save_figure, style


def _save(panels: Sequence[Draw], path: Path | str, simulated: bool) -> None:
    with style():
        figure = Figure((0.9 + 3.1 * len(panels), 3.0), layout="constrained")
        for number, draw in enumerate(panels, 1):
            draw(figure.add_subplot(1, len(panels), number))
        if simulated:
            figure.suptitle("Simulated data", x=0.99, ha="right", color=GRAY, fontsize=8)
        save_figure(figure, path)


def modulation_panels(results: Sequence[Modulation]) -> dict[str, Draw]:
    """Each area's indices, by unit and by family."""

    def units(ax: Axes) -> None:
        bins = np.linspace(-1, 1, 42).tolist()
        for result, color in zip(results, cycle(COLORS)):
            label = f"{result.area}: {result.index:.2f}"
            ax.hist(list(result.by_unit.values()), bins, color=color, alpha=0.6, label=label)
        ax.axvline(0, color=GRAY, linestyle=":", linewidth=1)
        ax.set(xlabel="Modulation index", ylabel="Units")
        ax.legend()

    def families(ax: Axes) -> None:
        order = list(dict.fromkeys(name for result in results for name in result.by_family))
        for result, color, marker in zip(results, cycle(COLORS), cycle(MARKERS)):
            rows = [order.index(name) for name in result.by_family]
            ax.plot(list(result.by_family.values()), rows, marker, color=color)
        ax.axvline(0, color=GRAY, linestyle=":", linewidth=1)
        ax.set_yticks(range(len(order)), [name[:24] for name in order])
        ax.set(xlabel="Modulation index", ylabel="Family", ylim=(len(order) - 0.5, -0.5))

    return {"units": units, "families": families}


def decoding_panels(results: Sequence[Decoding]) -> dict[str, Draw]:
    """Accuracy against the population's size. A cross marks that with shuffled labels."""

    def draw(task: str, ax: Axes) -> None:
        for result, color, marker in zip(results, cycle(COLORS), cycle(MARKERS)):
            found = getattr(result, task)
            mean, spread = np.array(found.correct), np.array(found.spread)
            ax.plot(result.sizes, mean, marker=marker, color=color, label=result.area, markersize=4)
            ax.fill_between(
                result.sizes, mean - spread, mean + spread, color=color, alpha=0.2, linewidth=0
            )
            ax.plot(result.sizes[-1], found.permuted, "x", color=color)
        ax.axhline(found.chance, color=GRAY, linestyle=":", linewidth=1)
        ax.set(xscale="log", ylim=(0, 1.02), title=f"Which {task}?")
        ax.set(xlabel="Units", ylabel="Proportion correct")
        ax.set_xticks(result.sizes, map(str, result.sizes))
        ax.minorticks_off()
        ax.legend()

    return {task: partial(draw, task) for task in ("family", "exemplar")}


def crowding_panels(results: Sequence[Crowding]) -> dict[str, Draw]:
    """Critical spacing against eccentricity, beside Bouma's rule."""

    def draw(ax: Axes) -> None:
        reach = np.array([0, 1.08 * max(r.spacings[-1].eccentricity_deg for r in results)])
        ax.plot(reach, BOUMA * reach, ":", color=GRAY, label=f"Bouma: {BOUMA}")
        names = titles(result.labels for result in results) if len(results) > 1 else ["Slope"]
        for result, name, color in zip(results, names, cycle(COLORS)):
            for point in result.spacings:
                ax.vlines(point.eccentricity_deg, *point.interval_deg, color=color)
                ax.plot(point.eccentricity_deg, point.spacing_deg, "o", color=color, markersize=4)
            line = result.slope * reach + result.intercept_deg
            ax.plot(reach, line, color=color, label=f"{name[:40]}: {result.slope:.2f}")
        ax.set(xlabel="Eccentricity (deg)", ylabel="Critical spacing (deg)", xlim=reach)
        ax.set_ylim(bottom=0)
        ax.legend()

    return {"spacing": draw}


def frequency_panels(result: FrequencyMap) -> dict[str, Draw]:
    """The preferred period, and any effects of orientation and cross-validation."""
    effects = [name for name in result.parameters if name in PARAMETERS[3:]]

    def period(ax: Axes) -> None:
        periods = result.preferred_period_deg
        r = np.array(list(periods))
        for values in result.by_subject.values():
            ax.plot(r, values["a"] * r + values["b"], color=COLORS[0], alpha=0.3, linewidth=0.6)
        ax.plot(r, [one.value for one in periods.values()], color=COLORS[0], label="Mean")
        if ends := [one.interval for one in periods.values() if one.interval]:
            ax.fill_between(r, *np.transpose(ends), color=COLORS[0], alpha=0.2, linewidth=0)
        ax.plot(r, PUBLISHED[1] * r + PUBLISHED[2], ":", color="black", label="Published")
        ax.set(xlabel="Eccentricity (deg)", ylabel="Preferred period (deg)", ylim=(0, None))
        ax.legend()

    def orientation(ax: Axes) -> None:
        for column, name in enumerate(effects):
            estimate = result.parameters[name]
            ax.plot(column, estimate.value, "o", color=COLORS[0])
            ax.plot(column + 0.2, PUBLISHED[PARAMETERS.index(name)], "_", color="black")
            if estimate.interval:
                ax.vlines(column, *estimate.interval, color=COLORS[0])
        ax.axhline(0, color=GRAY, linewidth=0.5)
        ax.set_xticks(range(len(effects)), effects)
        ax.set_ylabel("Effect of orientation")

    def validation(ax: Axes) -> None:
        for row, (name, score) in enumerate(result.validation.items()):
            color = COLORS[1] if name == result.preferred else COLORS[0]
            ax.errorbar(score.excess, row, xerr=score.excess_margin, fmt="o", color=color)
        labels = [name.replace("affine + ", "+ ") for name in result.validation]
        ax.set_yticks(range(len(labels)), labels)
        ax.locator_params("x", nbins=3)
        ax.set(xlabel="Held-out loss over the best", ylim=(len(labels) - 0.5, -0.5))

    panels: dict[str, Draw] = {"period": period}
    if effects:
        panels["orientation"] = orientation
    if result.validation:
        panels["validation"] = validation
    return panels


def plot_modulation(results: Sequence[Modulation], path: Path | str) -> None:
    """Write the `modulation_panels` to a file."""
    _save(list(modulation_panels(results).values()), path, results[0].simulated)


def plot_decoding(results: Sequence[Decoding], path: Path | str) -> None:
    """Write the `decoding_panels` to a file."""
    _save(list(decoding_panels(results).values()), path, results[0].simulated)


def plot_crowding(results: Sequence[Crowding], path: Path | str) -> None:
    """Write the `crowding_panels` to a file."""
    simulated = any(result.labels.get("simulated") for result in results)
    _save(list(crowding_panels(results).values()), path, simulated)


def plot_frequency(result: FrequencyMap, path: Path | str) -> None:
    """Write the `frequency_panels` to a file."""
    _save(list(frequency_panels(result).values()), path, result.simulated)
