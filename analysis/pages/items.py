"""What the report's sections are made of."""

from dataclasses import dataclass

import pandas as pd

from metamerlab.analysis.results.figures import Panel


@dataclass(frozen=True)
class Plot:
    """A figure, and the stem of its files."""

    name: str
    panels: list[Panel]
    caption: str


@dataclass(frozen=True)
class Listing:
    """A table as the page shows it, and in full for its CSV file."""

    name: str
    rows: list[dict[str, str]]
    data: pd.DataFrame
    folded: bool = False


Item = Plot | Listing | str
"""Text is a remark."""


@dataclass(frozen=True)
class Section:
    """Items under one heading."""

    heading: str
    items: list[Item]
