"""Saving a plot."""

from pathlib import Path
from typing import TYPE_CHECKING

from metamerlab.errors import InputError
from metamerlab.formats.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_figure(figure: "Figure", path: Path | str) -> None:
    """Write a figure in the format that the name's ending asks for."""
    if Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path}: a plot's name must end in .png, .pdf or .svg.")
    with replacing(Path(path)) as temporary:
        figure.savefig(temporary, dpi=120)
