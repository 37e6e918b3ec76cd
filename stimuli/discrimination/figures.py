"""A figure for each prediction."""

import json
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metamerlab.errors import InputError
from metamerlab.formats.figures import BLUE, GREEN, LIGHT_GRAY, RED, save_figure
from metamerlab.formats.files import replacing
from metamerlab.stimuli.discrimination.base import GAMMA, Floats
from metamerlab.stimuli.discrimination.colors import matching_functions, to_uv, to_xy
from metamerlab.stimuli.discrimination.ellipses import macadam
from metamerlab.stimuli.discrimination.masking import PERCENTILES
from metamerlab.stimuli.discrimination.predictions import BASELINE, Predictions, quantized
from metamerlab.stimuli.discrimination.rbig import RBIG
from metamerlab.stimuli.discrimination.spca import SPCA

RESULTS = "discrimination.json"
CIRCLE = np.array([f(np.linspace(0, 2 * np.pi, 60)) for f in (np.cos, np.sin)])
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "text.parse_math": False,
}


def check_folder(folder: Path) -> None:
    """Refuse, before any training, a folder in which other files would be replaced."""
    if folder.is_file():
        raise InputError(f"{folder}: this is a file. Name a folder for the figures.")
    results = folder / RESULTS
    ours = results.is_file() and b'"macadam_centers"' in results.read_bytes()
    for path in (results, *(folder / f"{name}.png" for name in _DRAWERS)):
        if path.exists() and not ours:
            raise InputError(f"{path}: already exists. Choose another folder.")


def save_figures(found: Predictions, folder: Path | str) -> list[Path]:
    """Draw the figures into `folder`, beside their numbers. An earlier call's are replaced."""
    check_folder(folder := Path(folder))
    with replacing(folder / RESULTS) as temporary:
        temporary.write_text(json.dumps(found.summary(), indent=1), encoding="utf-8")
    paths = []
    for name, draw in _DRAWERS.items():
        (path := folder / f"{name}.png").unlink(missing_ok=True)
        if found.masking or name != "masking":
            with mpl.rc_context(STYLE):
                save_figure(draw(found), path)
            paths.append(path)
    return paths


def _panels(rows: int, columns: int, title: str, height_in: float = 2.6) -> tuple[Figure, Any]:
    figure = Figure((max(2.7 * columns, 5), 0.3 + height_in * rows), layout="constrained")
    # Matplotlib's own wrapping reads the dollar signs of a file's name as mathematics.
    width = int(12 * figure.get_figwidth())
    figure.suptitle("\n".join(textwrap.fill(line, width) for line in title.splitlines()))
    return figure, figure.subplots(rows, columns)


def _dots(axes: Axes, points: Floats, color: Any = LIGHT_GRAY, **options: Any) -> None:
    shown = points[:: 1 + len(points) // 4000]
    shade = color if isinstance(color, str) else color[:: 1 + len(points) // 4000]
    axes.scatter(shown[:, 0], shown[:, 1], 1.5, shade, linewidths=0, **options)


def _diagram(axes: Axes, uv: Floats) -> None:
    """The chromaticity diagram, with training colors."""
    nm, functions = matching_functions()
    locus = to_xy(to_uv(functions[(nm >= 400) & (nm <= 700)], "xyz"))
    axes.fill(*locus.T, fill=False, color=LIGHT_GRAY, linewidth=0.7)
    _dots(axes, to_xy(uv))
    axes.set(xlim=(0, 0.75), ylim=(0, 0.85), aspect=1, xlabel="x", ylabel="y")


def _unfolding(found: Predictions) -> Figure:
    figure, (top, bottom) = _panels(2, 4, "Simulated samples and their responses, colored by x")
    x, spca, rbig = found.parabola, found.codes["spca"], found.codes["rbig"]
    assert isinstance(spca, SPCA) and isinstance(rbig, RBIG)
    views = {"Samples": x}
    for name, gamma in [("Euclidean", 0), *GAMMA.items()]:
        responses = spca.tuned(gamma).transform(x)
        bits, error = quantized(x, responses, 200)
        views[f"SPCA, {name}\n200 cells: {bits:.2f} bits, error {error:.3f}"] = responses
    views["PPA"] = found.codes["ppa"].transform(x)
    for count in (1, 3, len(rbig.layers)):
        views[f"RBIG after layer {count}"] = replace(rbig, layers=rbig.layers[:count]).transform(x)
    for axes, (title, points) in zip([*top, *bottom], views.items(), strict=False):
        _dots(axes, points, x[:, 0], vmin=-2.5, vmax=2.5)
        axes.set_title(title)
    return figure


def _metrics(found: Predictions) -> Figure:
    figure, panels = _panels(2, 3, "Discrimination ellipses for simulated samples", 2.3)
    along = np.linspace(-2, 2, 9)
    centers = np.column_stack([along, along**2 / 2])
    for row, criterion in zip(panels, GAMMA, strict=True):
        for axes, (name, code) in zip(row, found.codes.items(), strict=True):
            shapes = np.linalg.inv(code.sensitivity(centers, criterion))
            shapes *= 0.2 / np.median(np.linalg.norm(shapes, 2, axis=(1, 2)))
            _dots(axes, found.parabola)
            for center, shape in zip(centers, shapes, strict=True):
                axes.plot(*(center[:, None] + shape @ CIRCLE), color=BLUE, linewidth=1)
            axes.set(title=f"{name.upper()}, {criterion}", xlim=(-3, 3), ylim=(-1, 3.6), aspect=1)
    return figure


def _macadam(found: Predictions) -> Figure:
    title = f"MacAdam's ellipses, ten times enlarged, and those learned from {found.colors.label}"
    figure, panels = _panels(2, 4, title, 3.4)
    measured = macadam()
    *used, spare = panels.T.ravel()
    for axes, (name, compared) in zip(used, found.ellipses.items(), strict=True):
        _diagram(axes, found.colors.values)
        rows = measured.centers, measured.shapes, compared.ellipses.shapes, compared.inside
        for center, theirs, ours, inside in zip(*rows, strict=True):
            axes.plot(*(center[:, None] + 10 * theirs @ CIRCLE), color=RED, linewidth=0.8)
            if not inside and name != BASELINE:
                axes.plot(*center, "x", color="black", markersize=3)
            if (trusted := inside or name == BASELINE) or abs(ours).max() < 0.012:
                line = {"linewidth": 1.2} if trusted else {"linewidth": 0.5, "linestyle": ":"}
                axes.plot(*(center[:, None] + 10 * ours @ CIRCLE), color=BLUE, **line)
        scores = filter(None, [compared.everywhere, compared.within_data])
        text = ", ".join(f"{s.area_correlation:.2f} at {s.centers}" for s in scores)
        axes.set_title(f"{name}\nρ of areas: {text}")
    spare.plot([], color=RED, label="MacAdam")
    spare.plot([], color=BLUE, label="Predicted")
    spare.plot([], ":x", color="black", label="Center outside the data\n(huge ellipses left out)")
    spare.plot([], ".", color=LIGHT_GRAY, label="Training colors")
    spare.legend(loc="center")
    spare.set_axis_off()
    return figure


def _masking(found: Predictions) -> Figure:
    title = f"An SPCA sensor from {found.colors.label}: thresholds by the mask's percentile"
    figure, panels = _panels(2, 3, title)
    for axes, result in zip(panels.T.ravel(), found.masking, strict=True):
        rows = PERCENTILES, result.responses, result.elevations, ("black", BLUE, GREEN, RED)
        for percentile, responses, elevation, color in zip(*rows, strict=True):
            label = f"{percentile}th: × {elevation:.1f}" if percentile else "No mask"
            axes.plot(result.contrasts, responses, color=color, label=label)
        axes.set(title=f"{result.mask.capitalize()} mask, {result.criterion}")
        axes.set(xlabel="Test contrast", ylabel="Response")
        axes.legend(fontsize=7)
    return figure


def _opponents(found: Predictions) -> Figure:
    figure, axes = _panels(1, 1, f"PPA's color sensors, learned from\n{found.colors.label}", 5)
    _diagram(axes, found.colors.values)
    rows = found.opponents.curves, (BLUE, RED), ("First", "Second")
    for curve, color, name in zip(*rows, strict=True):
        axes.plot(*to_xy(curve).T, color=color, label=f"{name} sensor")
    axes.legend()
    return figure


def _aftereffect(found: Predictions) -> Figure:
    title = f"SPCA's color sensors in a biased environment, learned from {found.colors.label}"
    figure, (diagram, *panels) = _panels(1, 3, title, 3)
    effect = found.aftereffect
    _diagram(diagram, found.colors.values)
    _dots(diagram, to_xy(effect.adapting), RED)
    diagram.plot(*to_xy(effect.white), "o", color="black", label="Old neutral")
    diagram.plot(*to_xy(effect.appearance), "s", color=BLUE, label="How it then looks")
    diagram.legend(fontsize=7)
    for k, (axes, name) in enumerate(zip(panels, ("First", "Second"), strict=True)):
        axes.plot(effect.lengths[k], effect.before[k], color=LIGHT_GRAY, label="All colors")
        axes.plot(effect.lengths[k], effect.after[k], color=RED, label="Adapted")
        axes.axhline(0, color="black", linewidth=0.5)
        axes.axvline(0, color="black", linewidth=0.5)
        axes.set(title=f"{name} sensor", xlabel="u′v′ from the old neutral", ylabel="Response")
    panels[0].legend(fontsize=7)
    return figure


_DRAWERS = {
    "unfolding": _unfolding,
    "metrics": _metrics,
    "macadam": _macadam,
    "masking": _masking,
    "opponents": _opponents,
    "aftereffect": _aftereffect,
}
