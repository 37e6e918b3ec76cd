"""How much of their photographs, and of each other, the metamers that were shown keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metamerlab.analysis.pages.gallery import selected_ids, set_of
from metamerlab.analysis.pages.items import Item, Listing, Plot, Section
from metamerlab.analysis.results.drawing import short, x_axis
from metamerlab.analysis.results.figures import Panel
from metamerlab.analysis.trials import Trials
from metamerlab.experiment.selection import select
from metamerlab.experiment.synthesis import Likeness, LikenessSummary, summarize_likeness
from metamerlab.formats.figures import MARKERS
from metamerlab.formats.stimulus_set import StimulusSet

TELLING_PERIOD_PX = 16
"""The octave in which kinds of synthesis differ most."""
UNMEASURED = (
    "The metamers' likeness to their photographs is not recorded in their set. To measure it, run "
    "`metamerlab check PROTOCOL --rig FILE` on a machine that can build."
)
_AGAINST = {"to_photograph": "with the photograph", "between_seeds": "between seeds"}


@dataclass(frozen=True)
class ModelLikeness:
    """One model's metamers in one set, with a row for each scaling."""

    name: str
    pixels_per_degree: float
    rows: tuple[LikenessSummary, ...]

    @property
    def period_px(self) -> int:
        """Of the octave that stands for the others."""
        periods = self.rows[0].to_photograph.outer
        return min(periods, key=lambda period: abs(np.log(period / TELLING_PERIOD_PX)))

    def against(self, field: str) -> dict[float, Likeness]:
        """By scaling, for a key of `_AGAINST`. Empty between seeds if there is only one."""
        return {row.scaling: found for row in self.rows if (found := getattr(row, field))}


def likeness_shown(trials: Trials, given: Path | None) -> tuple[list[ModelLikeness], bool]:
    """For each model of the logs, and whether any set has none. A changed set is passed over."""
    sets = {(set_of(log, given), log.header.stimulus_hash): log.header for log in trials.logs}
    found: list[ModelLikeness] = []
    unmeasured = False
    for (path, _), header in sets.items():
        settings = header.protocol.stimuli
        if not settings.models or not path.is_file():
            continue
        with StimulusSet(path) as stored:
            if selected_ids(header, stored) is None:
                continue
            rows = summarize_likeness(settings, select(settings, stored), stored)
            ppd = stored.header.geometry.pixels_per_degree
        unmeasured = unmeasured or rows is None
        for model in settings.models:
            own = tuple(r for r in rows or () if r.model == model.name and r.to_photograph.outer)
            if own and all(own != other.rows for other in found):
                again = any(other.name == model.name for other in found)
                name = f"{model.name} ({path.name}, {own[0].synthesis})" if again else model.name
                found.append(ModelLikeness(name, ppd, own))
    return found, unmeasured


def likeness_section(models: Sequence[ModelLikeness], unmeasured: bool) -> Section:
    """Correlations by octave and by eccentricity."""
    items: list[Item] = [UNMEASURED] if unmeasured else []
    if models:
        panels = [
            Panel(partial(_draw, model, field, by_ring), 2.5)
            for model in models
            for field in _AGAINST
            for by_ring in (False, True)
            if model.against(field)
        ]
        caption = (
            "Correlations within octaves of spatial frequency, averaged over photographs and "
            "seeds: in the outer half of the field, and in one octave by eccentricity. There is a "
            "line for each scaling. At 1, that octave is a copy."
        )
        items += [Plot("likeness", panels, caption), _listing(models)]
    return Section("Likeness", items)


def _draw(model: ModelLikeness, field: str, by_ring: bool, ax: Axes) -> None:
    found = sorted(model.against(field).items())
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(found)))
    frequencies = [model.pixels_per_degree / period for period in found[0][1].outer]
    for number, ((scaling, likeness), shade) in enumerate(zip(found, shades, strict=True)):
        if by_ring:
            x, y = np.reshape(likeness.by_ring.get(model.period_px, ()), (-1, 2)).T
        else:
            x, y = np.array([frequencies, list(likeness.outer.values())])
        marker = MARKERS[number % len(MARKERS)]
        ax.plot(x, y, marker=marker, color=shade, markersize=3, linewidth=1, label=f"{scaling:g}")
    if by_ring:
        ax.set_xlabel(f"Eccentricity (°), at {_frequency(model, model.period_px)} cycles/°")
    else:
        x_axis(ax, frequencies, logarithmic=True)
        ax.set_xlabel("Cycles per degree")
        ax.legend(title="Scaling", ncols=2, fontsize="small", columnspacing=0.8, handlelength=1.5)
    ax.set(ylabel="Correlation", title=short(f"{model.name}, {_AGAINST[field]}", 38))
    ax.set_ylim(min(ax.get_ylim()[0], 0), 1.02)


def _frequency(model: ModelLikeness, period_px: int) -> str:
    return f"{model.pixels_per_degree / period_px:.2g}"


def _listing(models: Sequence[ModelLikeness]) -> Listing:
    """The page has the outer half of the field, and the file each eccentricity too."""
    rows, data = [], []
    for model in models:
        for row in model.rows:
            cells = {"": f"{model.name}, {row.scaling:g}", "Synthesis": row.synthesis}
            cells["Cycles per degree"] = " / ".join(
                _frequency(model, p) for p in row.to_photograph.outer
            )
            for field, words in _AGAINST.items():
                likeness = getattr(row, field) or Likeness(by_ring={}, outer={})
                values = (f"{value:.2f}" for value in likeness.outer.values())
                cells[words.capitalize()] = " / ".join(values) or "–"
                for period, outer in likeness.outer.items():
                    octave = (
                        model.name,
                        row.scaling,
                        row.synthesis,
                        field,
                        model.pixels_per_degree / period,
                    )
                    data += [
                        (*octave, *ring)
                        for ring in ((None, outer), *likeness.by_ring.get(period, ()))
                    ]
            rows.append(cells)
    columns = "model scaling synthesis against cycles_per_degree eccentricity_deg correlation"
    return Listing("likeness", rows, pd.DataFrame(data, columns=columns.split()), folded=True)


def likeness_sentence(model: ModelLikeness) -> str:
    """The telling octave in the outer half of the field, over the scalings."""
    parts = []
    for field, words in _AGAINST.items():
        if values := [found.outer[model.period_px] for found in model.against(field).values()]:
            ends = dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values)))
            parts.append(f"{words} at {' to '.join(ends)}")
    over = ", depending on the scaling" if len(model.rows) > 1 else ""
    return (
        f"In the octave around {_frequency(model, model.period_px)} cycles per degree, in the "
        f"outer half of the field, {model.name} metamers correlated {', and '.join(parts)}{over}."
    )
