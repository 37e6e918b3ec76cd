"""What other data say of one of a curve's parameters."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Penalty:
    """Deviance that is added to each data set's own, as a smooth function of one parameter."""

    index: int
    nodes: Array
    cubics: Array
    """(4, stretches between nodes, data sets), with the highest power first."""

    @classmethod
    def through(cls, index: int, nodes: Array, deviance: Array) -> "Penalty":
        """From the deviance at the nodes, as (data sets, nodes). Its least counts as 0."""
        from scipy.interpolate import Akima1DInterpolator  # It does not ring beside a steep rise.

        excess = deviance - deviance.min(axis=1, keepdims=True)
        return cls(index, nodes, Akima1DInterpolator(nodes, excess.T).c)

    def take(self, rows: NDArray[np.intp]) -> "Penalty":
        """The same for some of the data sets."""
        return replace(self, cubics=self.cubics[..., rows])

    def at(self, sets: NDArray[np.intp], values: Array) -> tuple[Array, Array, Array]:
        """Its size, slope and curvature in each of `sets`, at the value beside it."""
        stretch = np.searchsorted(self.nodes[1:-1], values)
        a, b, c, d = self.cubics[:, stretch, sets]
        x = values - self.nodes[stretch]
        return ((a * x + b) * x + c) * x + d, (3 * a * x + 2 * b) * x + c, 6 * a * x + 2 * b
