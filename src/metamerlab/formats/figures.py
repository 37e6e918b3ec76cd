"""Saving a plot."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
