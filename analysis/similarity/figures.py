"""A ranking as bars under its noise ceiling."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metamerlab.analysis.similarity.ranking import Ranking
from metamerlab.formats.figures import BLUE, GRAY, Draw, save_figure, style

COLUMNS = 3


def _draw(ranking: Ranking, ax: Axes) -> None:
    models = ranking.models
    ax.barh(range(len(models)), [x.score for x in models], color=BLUE)
    for place, score in enumerate(models):
        ax.plot(score.interval or [], [place] * len(score.interval or []), color="black")
    if ceiling := ranking.ceiling:
        ax.axvspan(ceiling.lower, ceiling.upper, color=GRAY, alpha=0.4, linewidth=1.5)
    ax.set_yticks(range(len(models)), [x.model[-40:] for x in models])
    label = ranking.measure[0].upper() + ranking.measure[1:]
    ax.set(xlabel=f"{label}, and its noise ceiling" if ceiling else label)
    ax.set(title=ranking.area[:40], ylim=(len(models) - 0.4, -0.6))


def ranking_panels(ranking: Ranking) -> dict[str, Draw]:
    """What `Ranking.plot` draws."""
    return {"scores": partial(_draw, ranking)}


def plot_rankings(rankings: Sequence[Ranking], path: Path | str, simulated: bool) -> None:
    """A panel for each area. Lines are 95% intervals, and the gray band is the noise ceiling."""
    rows, columns = -(-len(rankings) // COLUMNS), min(len(rankings), COLUMNS)
    height = rows * (1.1 + 0.28 * len(rankings[0].models))
    with style():
        figure = Figure((1 + 3.4 * columns, height), layout="constrained")
        for number, ranking in enumerate(rankings):
            _draw(ranking, figure.add_subplot(rows, columns, number + 1))
        if simulated:
            figure.suptitle("Simulated data", x=0.99, ha="right", color=GRAY, fontsize=8)
        save_figure(figure, path)
