"""The colors of plots, and saving one."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colors, which color-blind readers can tell apart.
BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
SKY = "#56b4e9"
GRAY = "#6b7280"
LIGHT_GRAY = "#9ca3af"
COLORS = (BLUE, RED, GREEN, "#cc79a7", "#e69f00", SKY, "#444444")


def check_figure_name(path: Path | str) -> None:
    """Refuse a name that `save_figure` cannot write, before the work begins."""
    if Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path}: a plot's name must end in .png, .pdf or .svg.")


def save_figure(figure: "Figure", path: Path | str) -> None:
    """Write a figure in the format that the name's ending asks for."""
    check_figure_name(path)
    # Drawn in memory, because matplotlib's PDF writer crashes when a write fails.
    drawn = io.BytesIO()
    figure.savefig(drawn, format=Path(path).suffix[1:].lower(), dpi=120)
    with replacing(Path(path)) as temporary:
        temporary.write_bytes(drawn.getbuffer())
