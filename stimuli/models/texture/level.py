"""The texture statistics of one level of the pyramid."""

from collections.abc import Mapping, Sequence
from itertools import product

import torch
from torch import Tensor, nn

from metamerlab.stimuli.models.texture.rows import Map, Row
from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.covariance import PooledCovariance, Term
from metamerlab.stimuli.pooling.pyramid import ORIENTATIONS
from metamerlab.stimuli.windows import Windows

ORIENTED = ("magnitude", "real", "parent_magnitude", "doubled_real", "doubled_imaginary")
# A band's real part, and a parent's doubled phase, are measured against that band's energy.
ENERGY_OF = {
    "real": "magnitude",
    "doubled_real": "parent_magnitude",
    "doubled_imaginary": "parent_magnitude",
}


class TextureLevel(nn.Module):
    """Turns one level's maps into its rows of statistics.

    Attributes
    ----------
    rows
        What each row is.
    used
        Of shape (rows, windows): 0 where a window is under twice as wide as the row's lag.
    """

    used: Tensor
    order: Tensor
    variances: Tensor
    is_energy: Tensor

    def __init__(
        self, windows: Windows, pooling: Pooling, rows: Sequence[Row], channels: int
    ) -> None:
        super().__init__()
        self.pooling, self.rows = pooling, tuple(rows)
        factors = [source for row in rows for source in (row.left, row.right)]
        self.powers = list(dict.fromkeys(map(self.power_of, factors)))
        """The maps whose variance or energy gives the statistics their scale."""
        self.kinds = list(dict.fromkeys(source.kind for source in factors + self.powers))
        maps = [
            Map(kind, channel, orientation)
            for kind in self.kinds
            for channel, orientation in product(
                range(channels), range(ORIENTATIONS if kind in ORIENTED else 1)
            )
        ]

        def term(left: Map, right: Map, lag: tuple[int, int] = (0, 0)) -> Term:
            return Term(maps.index(left), maps.index(right), *lag)

        terms = [term(source, source) for source in self.powers + [row.left for row in rows]]
        terms = sorted({*terms, *(term(row.left, row.right, row.lag) for row in rows)})
        self.covariance = PooledCovariance(pooling, terms)
        self.moment_kinds = list(dict.fromkeys(row.left.kind for row in rows if row.degree > 2))
        moment_maps = [Map(kind, c) for kind in self.moment_kinds for c in range(channels)]

        def position(row: Row) -> int:
            """In the run of means, covariances, third moments and fourth moments."""
            if row.degree <= 2:
                return (row.degree - 1) * len(terms) + terms.index(
                    term(row.left, row.right, row.lag)
                )
            return (
                2 * len(terms) + (row.degree - 3) * len(moment_maps) + moment_maps.index(row.left)
            )

        widths = torch.tensor([windows.size_px(at)[0] for at in windows.distances_px()])
        width = widths[pooling.index // pooling.counts[1]]
        lags = torch.tensor([row.reach for row in rows])
        buffers = {
            "used": (width / pooling.grid.step_px >= 2 * lags[:, None]).float(),
            "order": torch.tensor([position(row) for row in rows]),
            "variances": torch.tensor([terms.index(term(s, s)) for s in self.powers]),
            "is_energy": torch.tensor([["magnitude" in s.kind] for s in self.powers]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    @staticmethod
    def power_of(source: Map) -> Map:
        """The map whose power stands for that of `source`."""
        return source._replace(kind=ENERGY_OF.get(source.kind, source.kind))

    def _moments(self, maps: Tensor) -> list[Tensor]:
        # Central moments come from raw ones, whose cancellation single precision cannot bear.
        m1, m2, m3, m4 = self.pooling.powers(maps).unbind(-2)
        third = m3 - m1 * (3 * m2 - 2 * m1 * m1)
        fourth = m4 - m1 * (4 * m3 - m1 * (6 * m2 - 3 * m1 * m1))
        return [third.to(maps.dtype), fourth.to(maps.dtype)]

    def forward(self, maps: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The rows and the `powers`, each of shape (batch, n, windows)."""
        covariances, means = self.covariance([maps[kind] for kind in self.kinds])
        parts = [means, covariances]
        if self.moment_kinds:
            parts += self._moments(torch.cat([maps[kind] for kind in self.moment_kinds], 1))
        variance, mean = (x.detach().index_select(1, self.variances) for x in (covariances, means))
        powers = (variance + self.is_energy * mean * mean).clamp_(min=0)
        return torch.cat(parts, 1).index_select(1, self.order) * self.used.to(means.dtype), powers
