"""The list of texture statistics at one level of the pyramid."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Literal, NamedTuple

from metamerlab.stimuli.pooling.pyramid import ORIENTATIONS

MAX_LAG = 3
LAGS = [lag for lag in product(range(MAX_LAG + 1), range(-MAX_LAG, MAX_LAG + 1)) if lag > (0, 0)]
"""Half of the neighborhood. The other half would repeat it."""


class Map(NamedTuple):
    """One image derived from the pyramid."""

    kind: str
    channel: int = 0
    orientation: int = 0


class Row(NamedTuple):
    """One statistic, taken under every window."""

    group: str
    degree: Literal[1, 2, 3, 4]
    """1 for the mean of `left`, 2 for a covariance, 3 and 4 for central moments of `left`."""
    left: Map
    right: Map
    lag: tuple[int, int] = (0, 0)
    """(down, across), in the level's samples."""

    @property
    def reach(self) -> int:
        """The lag's length. A window uses the row only if it is at least twice as wide."""
        return max(map(abs, self.lag))


def _own(group: str, degree: Literal[1, 2, 3, 4], source: Map) -> Row:
    return Row(group, degree, source, source)


def _channel_rows(level: int, scales: int, coarsest: bool, channel: int) -> Iterator[Row]:
    def bands(kind: str) -> list[Map]:
        return [Map(kind, channel, orientation) for orientation in range(ORIENTATIONS)]

    if level == 0:
        pixels = Map("pixels", channel)
        yield _own("means", 1, pixels)
        yield _own("pixel_variance", 2, pixels)
        yield _own("skew", 3, pixels)
        yield _own("kurtosis", 4, pixels)
        yield _own("means", 1, Map("highpass_magnitude", channel))
        yield _own("band_variance", 2, Map("highpass", channel))
    if level < scales or coarsest:
        partial = Map("reconstruction", channel)
        yield _own("lowpass_variance", 2, partial)
        yield _own("skew", 3, partial)
        yield _own("kurtosis", 4, partial)
        yield from (Row("lowpass_autocovariance", 2, partial, partial, lag) for lag in LAGS)
    if level == scales:
        yield _own("means", 1, Map("lowpass_magnitude", channel))
        return
    for band in bands("magnitude"):
        yield _own("means", 1, band)
        yield _own("band_variance", 2, band)
        yield from (Row("magnitude_autocovariance", 2, band, band, lag) for lag in LAGS)
    for a, b in combinations(bands("magnitude"), 2):
        yield Row("cross_orientation", 2, a, b)
    if level < scales - 1:
        for a, b in product(bands("magnitude"), bands("parent_magnitude")):
            yield Row("cross_scale", 2, a, b)
        for a, b in product(bands("real"), bands("doubled_real") + bands("doubled_imaginary")):
            yield Row("phase", 2, a, b)


def level_rows(level: int, scales: int, channels: int, coarsest: bool) -> list[Row]:
    """The rows at `level`. `coarsest` adds those of the reconstruction from the residual alone."""
    rows = [row for c in range(channels) for row in _channel_rows(level, scales, coarsest, c)]
    shared = [Map("pixels"), Map("highpass")] if level == 0 else []
    if level < scales:
        shared.append(Map("reconstruction"))
        shared += [Map(kind, 0, k) for kind in ("magnitude", "real") for k in range(ORIENTATIONS)]
    for source, (a, b) in product(shared, combinations(range(channels), 2)):
        rows.append(Row("cross_color", 2, source._replace(channel=a), source._replace(channel=b)))
    return rows
