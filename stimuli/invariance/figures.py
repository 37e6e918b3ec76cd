"""Figures 2, 3b, 5b and 5c of Tacchetti, Isik & Poggio (2018), from a study's own results."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from metamerlab.formats.figures import BLUE, GRAY, LIGHT_GRAY, RED, SKY, save_figure
from metamerlab.stimuli.invariance.orbits import principal_components, signatures
from metamerlab.stimuli.invariance.recognition import Array
from metamerlab.stimuli.invariance.samples import EXAMPLES, SampleComplexity
from metamerlab.stimuli.invariance.study import Study

CURVES = {
    "pca": ("All components", BLUE, "-"),
    "pca:15": ("15 components", BLUE, "--"),
    "pca:4": ("4 components", BLUE, ":"),
    "oja": ("Oja's rule", SKY, "-"),
    "views": ("Views", RED, "-"),
    "shuffled_by_angle": ("Views, shuffled at each angle", LIGHT_GRAY, "--"),
    "shuffled": ("Views, shuffled", LIGHT_GRAY, "-"),
    "c1": ("C1", "black", "-"),
}
ANGLE = "Head orientation (degrees)"


def _picture(axes: Axes, image: ArrayLike, title: str, low: float = 0, high: float = 1) -> None:
    axes.imshow(image, "gray", vmin=low, vmax=high)
    axes.set_title(title, fontsize=9)
    axes.set_axis_off()


def _curve(axes: Axes, x: ArrayLike, splits: Array, label: str, color: str, style: str) -> None:
    mean, spread = splits.mean(0), splits.std(0, ddof=1)
    axes.plot(x, mean, style, color=color, label=label, marker="o" if len(mean) < 8 else "")
    axes.fill_between(x, mean - spread, mean + spread, color=color, alpha=0.12, linewidth=0)


def _recognition(figure: Figure, study: Study) -> None:
    left, right = figure.subfigures(1, 2, width_ratios=(1, 3), squeeze=False)[0]
    first, second = (views ** (1 / 2.2) for views in study.training.pictures[:2])
    shown = first[len(first) // 3], first[-1], first[len(first) // 3], second[-1]
    titles = "Same", "identity", "Different", "identities"
    for axes, image, title in zip(left.subplots(2, 2).flat, shown, titles, strict=True):
        _picture(axes, image, title)
    axes = right.subplots()
    if math.isinf(study.ranges_deg[0]):
        for name, (label, color, _) in CURVES.items():
            area = study.areas[name]
            axes.errorbar(area.mean(), label, xerr=area.std(ddof=1), fmt="o", color=color)
        axes.set(xlabel="Area under the ROC curve, among all views")
        return
    for name, style in CURVES.items():
        _curve(axes, study.ranges_deg, study.areas[name], *style)
    axes.set(xlabel="Range of rotation (± degrees)", ylabel="Area under the ROC curve")
    axes.legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))


def _mirror(figure: Figure, study: Study) -> None:
    halves = figure.subfigures(1, 2, squeeze=False)[0]
    for half, (name, found) in zip(halves, study.tunings.items(), strict=True):
        if not found:
            continue
        tuning = found[0]
        count = len(tuning.components)
        grid = half.add_gridspec(2, count, height_ratios=(2, 1))
        axes = half.add_subplot(grid[0, :])
        for k, (curve, image) in enumerate(zip(tuning.responses, tuning.components, strict=True)):
            axes.plot(tuning.angles_deg, curve / curve.max(), label=str(k + 1))
            limit = abs(image).max()
            _picture(half.add_subplot(grid[1, k]), image, f"PC {k + 1}", -limit, limit)
        title = f"Learned from {name.replace('_', ' ')}: symmetry {tuning.symmetry:.2f}"
        axes.set(xlabel=ANGLE, ylabel="Squared response / peak", title=title, ylim=(0, 1.25))
        axes.legend(frameon=False, fontsize=8, ncols=count, loc="upper center")


def _stages(figure: Figure, study: Study) -> None:
    known, *unseen = study.training.model.templates["views"][:4]
    components = principal_components(known, len(known))
    # The first component is the mean of the views, and the second the first to be tuned.
    units = {
        "One view (as in ML)": known[len(known) // 6, None],
        "One component (as in AL)": components[1:2],
        "A signature's entry (as in AM)": components,
    }
    for axes, (title, rows) in zip(figure.subplots(1, 3), units.items(), strict=True):
        for codes, angles in zip(unseen, study.training.angles_deg[1:], strict=False):
            axes.plot(angles, signatures(codes, [rows]))
        axes.set(xlabel=ANGLE, title=title, ylim=(0, 1.1 * axes.get_ylim()[1]))
    figure.axes[0].set_ylabel("Response (3 unseen identities)")


def _samples(figure: Figure, samples: SampleComplexity) -> None:
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    axes = left.subplots()
    for name, style in {
        "aligned": ("Aligned pixels", "black", "-"),
        "invariant": ("Translated, with an invariant code", BLUE, "-"),
        "translated": ("Translated pixels", RED, "--"),
    }.items():
        _curve(axes, EXAMPLES, samples.correct[name], *style)
    axes.set(xlabel="Examples of each class", ylabel="Proportion correct", xticks=EXAMPLES)
    axes.legend(frameon=False, fontsize=8)
    for axes, (name, images) in zip(right.subplots(2), samples.shown.items(), strict=True):
        framed = np.pad(images, ((0, 0), (1, 1), (1, 1)), constant_values=1)
        _picture(axes, np.hstack(list(framed)), name.capitalize())


def draw_figures(study: Study, folder: Path | str, suffix: str = ".png") -> list[Path]:
    """Draw those that the study has results for. Bands are ±1 standard deviation over splits."""
    drawn = {"recognition": Figure((9, 3.6), layout="constrained")}
    _recognition(drawn["recognition"], study)
    if study.tunings["both_sides"]:
        _mirror(drawn.setdefault("mirror", Figure((9, 3.8), layout="constrained")), study)
    if math.isfinite(study.ranges_deg[0]):
        _stages(drawn.setdefault("stages", Figure((9, 3.2), layout="constrained")), study)
    if study.samples:
        _samples(drawn.setdefault("samples", Figure((9, 3.2), layout="constrained")), study.samples)
    paths = [Path(folder, f"invariance-{name}{suffix}") for name in drawn]
    for path, figure in zip(paths, drawn.values(), strict=True):
        if study.training.model.training["synthetic"]:
            figure.suptitle("Synthetic images", x=0.99, ha="right", color=GRAY, fontsize=8)
        save_figure(figure, path)
    return paths
