"""The files of a report's figures and tables. None touches pyplot's global state."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from metamerlab.analysis.pages.items import Listing, Plot
from metamerlab.analysis.results.figures import FONT_PT, Panel, grid
from metamerlab.formats.figures import drawn, style
from metamerlab.formats.tables import write_table


def _figure_files(panels: Sequence[Panel], *kinds: str) -> list[bytes]:
    rows, columns, size = grid(panels)
    with style(FONT_PT), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables spell such labels out.
        figure = Figure(size)
        for number, panel in enumerate(panels, 1):
            panel.draw(figure.add_subplot(rows, columns, number))
        # Left to `savefig`, a layout would measure every label three times over for each file.
        figure.tight_layout(pad=0.5, w_pad=1.5, h_pad=1)
        figure.set_layout_engine(None)
        return [drawn(figure, kind) for kind in kinds]


def panel_files(plot: Plot) -> dict[str, bytes]:
    """An SVG of each panel, so that a page can set as many side by side as it has room for."""
    if len(plot.panels) == 1:
        names = [f"{plot.name}.svg"]
    else:
        names = [f"{plot.name}-{number}.svg" for number in range(1, len(plot.panels) + 1)]
    return {
        name: _figure_files([panel], "svg")[0]
        for name, panel in zip(names, plot.panels, strict=True)
    }


def whole_files(plot: Plot) -> dict[str, bytes]:
    """The figure as SVG and PDF, one or two columns of a journal wide."""
    svg, pdf = _figure_files(plot.panels, "svg", "pdf")
    return {f"{plot.name}.svg": svg, f"{plot.name}.pdf": pdf}


def table_file(listing: Listing) -> dict[str, bytes]:
    """The table as CSV. Where the page's rows are its own, their names come first."""
    data = listing.data
    if len(data) == len(listing.rows):
        data = data.drop(columns="name", errors="ignore")
        data.insert(0, "name", [next(iter(row.values())) for row in listing.rows])
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, f"{listing.name}.csv"), data)
        return {path.name: path.read_bytes()}
