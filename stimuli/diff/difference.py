"""What a model makes of two images, as numbers, a table and a figure."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from metamerlab.formats.figures import BLUE, COLORS, GRAY
from metamerlab.stimuli.images import Image, plot_image
from metamerlab.stimuli.synthesis import Tolerance
from metamerlab.stimuli.synthesis.likeness import Likeness

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Difference:
    """An image's errors as a metamer of its target."""

    model: str
    target: Image
    image: Image
    band_error: float
    log_error: float
    group_errors: dict[str, float]
    tolerance: Tolerance
    within_tolerance: bool
    error_map: NDArray[np.float32]
    """The local band error at each pixel. Its RMS is `band_error`."""
    likeness: Likeness
    by_scaling: dict[float, float]
    """The band error under windows of other sizes too. Empty for a model that does not pool."""
    table: Callable[[], "pd.DataFrame"] = field(repr=False)
    """Gives the table of `statistics`, with `target`, `image` and `error_share` for `value`."""

    def summary(self) -> dict[str, object]:
        """The numbers, as plain data."""
        keys = "model", "band_error", "log_error", "group_errors", "within_tolerance"
        return {key: getattr(self, key) for key in keys} | {
            "near_copy": self.likeness.near_copy,
            "octave_likeness": self.likeness.by_ring,
            "outer_likeness": self.likeness.outer,
            "by_scaling": [{"scaling": s, "band_error": e} for s, e in self.by_scaling.items()],
        }

    def __repr__(self) -> str:
        verdict = "within tolerance" if self.within_tolerance else "NOT within tolerance"
        worst = max(self.group_errors, key=self.group_errors.__getitem__)
        lines = [
            f"{self.model}: {verdict}. Band error {self.band_error:.2%} "
            f"({100 * self.tolerance.band_error:g}% allowed)"
            + (f", log error {self.log_error:.1%}" if self.log_error else "")
            + f". The worst group is {worst}, at {self.group_errors[worst]:.1%}."
        ]
        if self.likeness.outer:
            octaves = ", ".join(f"{k} px {r:z.2f}" for k, r in self.likeness.outer.items())
            near_copy = " It is a near-copy." if self.likeness.near_copy else ""
            where = " in the outer half" if len(self.likeness.finest) > 1 else ""
            lines.append(f"Likeness{where}, by octave: {octaves}.{near_copy}")
        if self.by_scaling:
            errors = ", ".join(f"{s:g}: {error:.1%}" for s, error in self.by_scaling.items())
            lines.append(f"Band error by scaling: {errors}.")
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw both images, the map and the curves. Given `ax`, draw only the map, there."""
        import matplotlib.pyplot as plt

        if ax is not None:
            self._plot_map(ax)
            figure = ax.get_figure(root=True)
            assert figure
            return figure
        return self.draw(plt.figure())

    def draw(self, figure: "Figure") -> "Figure":
        """`plot`, on an empty figure."""
        figure.set(size_inches=(12, 7.5), layout_engine="constrained")
        (target, image, where), (groups, likeness, scalings) = figure.subplots(2, 3)
        figure.suptitle(repr(self).partition("\n")[0], parse_math=False)
        plot_image(self.target, target, "Target")
        plot_image(self.image, image, "Image")
        self._plot_map(where)
        groups.barh(
            list(self.group_errors), 100 * np.array([*self.group_errors.values()]), color=BLUE
        )
        groups.set(title="Error by group", xlabel="%")
        groups.invert_yaxis()
        self._plot_likeness(likeness)
        if self.by_scaling:
            self._plot_scalings(scalings)
        else:
            scalings.set_axis_off()
        return figure

    def _plot_map(self, ax: "Axes") -> None:
        percent = 100 * self.error_map
        # The tiny windows next to the fovea would take up the whole scale.
        top = float(np.percentile(percent, 99.5)) or 1
        shown = ax.imshow(percent, cmap="magma", vmin=0, vmax=top)
        ax.figure.colorbar(shown, ax=ax, label="%", shrink=0.8, extend="max")
        ax.set(title="Local band error", xticks=[], yticks=[])

    def _plot_likeness(self, ax: "Axes") -> None:
        ax.axhline(0, color=GRAY, linewidth=0.5)
        profiles = self.likeness.by_ring
        if all(len(profile) == 1 for profile in profiles.values()):
            values = [profile[0][1] for profile in profiles.values()]
            ax.plot([str(period) for period in profiles], values, "o-", color=BLUE)
            ax.set_xlabel("Period (px)")
        else:
            ax.set_prop_cycle(color=COLORS)
            for period, profile in profiles.items():
                ax.plot(*np.transpose(profile), "o-", markersize=3, label=f"{period} px")
            ax.legend(title="Period", fontsize="small")
            ax.set_xlabel("Eccentricity (°)")
        ax.set(title="Likeness by octave", ylabel="Correlation")
        ax.set_ylim(top=1.05)

    def _plot_scalings(self, ax: "Axes") -> None:
        scalings = list(self.by_scaling)
        ax.semilogx(scalings, [100 * e for e in self.by_scaling.values()], "o-", color=BLUE)
        ax.axhline(100 * self.tolerance.band_error, color=GRAY, linestyle="--", label="Tolerance")
        ax.set_xticks(scalings, [f"{scaling:g}" for scaling in scalings])
        ax.minorticks_off()
        ax.set(title="Band error by scaling", xlabel="Scaling", ylabel="%")
        ax.set_ylim(bottom=0)
        ax.legend(fontsize="small")
