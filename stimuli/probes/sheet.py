"""A contact sheet of a probe's images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metamerlab.calibration.luminance import SRGB, DisplayTable
from metamerlab.formats.figures import save_figure
from metamerlab.stimuli.tensors import Image


def draw_sheet(path: Path, rows: Sequence[Sequence[tuple[str, Image]]]) -> None:
    """Rows of titled images, in sRGB. A signed pattern is drawn about mid-gray, to its peak."""
    from matplotlib.figure import Figure

    table = DisplayTable(SRGB)
    columns = max(map(len, rows))
    height, width = rows[0][0][1].shape[:2]
    side_in = min(1.6, 9 / columns)
    size_in = columns * side_in, len(rows) * (side_in * height / width + 0.35)
    figure = Figure(size_in, layout="constrained")
    for row, cells in enumerate(rows):
        for column, (title, image) in enumerate(cells):
            signed = image.min() < 0 or image.max() > 1
            levels = 0.5 + image / np.abs(image).max() / 2 if signed else table.encode(image) / 255
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
            axes.imshow(levels, cmap="gray", vmin=0, vmax=1)
            axes.set_title(title, fontsize=8, parse_math=False)
            axes.set_axis_off()
    save_figure(figure, path)
