"""The colors and the style of plots, and saving one."""

import io
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colors, which color-blind readers can tell apart.
BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
SKY = "#56b4e9"
GRAY = "#6b7280"
LIGHT_GRAY = "#9ca3af"
COLORS = (BLUE, RED, GREEN, "#cc79a7", "#e69f00", SKY, "#444444")
MARKERS = "os^Dv<p"
"""One for each color, so that series can be told apart in gray."""
Draw = Callable[["Axes"], None]


def style(font_size: float = 9) -> AbstractContextManager[None]:
    """The settings under which figures are drawn and saved."""
    import matplotlib as mpl

    return mpl.rc_context(
        {
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlelocation": "left",
            "axes.titlesize": font_size + 1,
            "axes.titley": 1.0,  # Placing a title takes another measurement of the axes.
            "figure.autolayout": False,
            "figure.constrained_layout.use": False,
            "font.size": font_size,
            "legend.frameon": False,
            "svg.hashsalt": "metamerlab",
            "text.parse_math": False,  # Users' labels may hold dollar signs.
            "text.usetex": False,
        }
    )


def draw_panel(panels: Mapping[str, Draw], what: str, ax: "Axes | None", simulated: bool) -> "Axes":
    """Draw the panel of this name, on the axes given or on those of a new figure of pyplot's."""
    import matplotlib as mpl

    if what not in panels:
        raise InputError(f"There is no plot '{what}'. Use one of: {', '.join(panels)}.")
    if ax is None:
        import matplotlib.pyplot as plt

        with style():
            ax = plt.figure(figsize=(4, 3), layout="constrained").add_subplot()
    with mpl.rc_context({"text.parse_math": False}):
        panels[what](ax)
    if simulated:
        ax.set_xlabel(f"{ax.get_xlabel()} (simulated data)".strip())
    return ax


def drawn(figure: "Figure", kind: str) -> bytes:
    """A figure as ``png``, ``pdf`` or ``svg``. Its text can be edited in a drawing program."""
    import matplotlib as mpl

    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    # Drawn in memory, because matplotlib's PDF writer crashes when a write fails.
    with io.BytesIO() as file, mpl.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(file, format=kind, dpi=120, metadata=undated)
        return file.getvalue()


def check_figure_name(path: Path | str) -> None:
    """Refuse a name that `save_figure` cannot write, before the work begins."""
    if Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path}: a plot's name must end in .png, .pdf or .svg.")


def save_figure(figure: "Figure", path: Path | str) -> None:
    """Write a figure in the format that the name's ending asks for."""
    check_figure_name(path)
    content = drawn(figure, Path(path).suffix[1:].lower())
    with replacing(Path(path)) as temporary:
        temporary.write_bytes(content)
