"""The criterion for models made of pooled means and pooled energies."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from metamerlab.stimuli.models.base import (
    SILENT,
    Criterion,
    Errors,
    Statistics,
    log_error,
    squared_log_ratio,
)


class AmplitudeCriterion(Criterion):
    """Squared differences of means and of root energies, weighted by the windows' areas.

    The pyramid is a tight frame, so a unit gradient step on this loss is nearly a projection.

    Parameters
    ----------
    want
        The block ``"luminance"`` holds means, and every other block energies.
    weights
        For each block, its windows' areas times the block's share of the image's energy.
    sharpenings
        For some blocks, a linear map that is applied to the differences first.
    """

    def __init__(
        self,
        want: Statistics,
        weights: Mapping[str, Tensor],
        sharpenings: Mapping[str, Callable[[Tensor], Tensor]] | None = None,
    ) -> None:
        self._sharpenings = sharpenings or {}
        self.want, self.groups = want, tuple(want)
        self._weights = {name: weight.sqrt() for name, weight in weights.items()}
        # The offset keeps the square root's slope finite where a window is empty.
        self._offsets = {
            name: 1e-5 * block.mean(-1, keepdim=True) + SILENT for name, block in want.items()
        }
        self._amplitudes = {name: self._amplitude(name, block) for name, block in want.items()}
        self._norms = {
            name: block.norm(dim=-1).clamp(min=100 * SILENT * block.shape[-1] ** 0.5)
            for name, block in want.items()
        }

    def _amplitude(self, name: str, block: Tensor) -> Tensor:
        return block if name == "luminance" else (block + self._offsets[name]).sqrt()

    def residuals(self, got: Statistics) -> Statistics:
        residuals = {}
        for name, want in self._amplitudes.items():
            error = self._amplitude(name, got[name]) - want
            if name in self._sharpenings:
                error = self._sharpenings[name](error)
            residuals[name] = error * self._weights[name]
        return residuals

    def errors(self, got: Statistics) -> Errors:
        squares = [
            ((got[name] - want).norm(dim=-1) / self._norms[name]).square()
            for name, want in self.want.items()
        ]
        return Errors(
            band=torch.cat(squares, 1).mean(1).sqrt(),
            log=log_error([(got[name], want) for name, want in self.want.items()]),
            groups=torch.stack([block.mean(1) for block in squares], 1).sqrt(),
        )

    def blame(self, got: Statistics, band_error: float, log_error: float) -> Statistics:
        # The errors count every window and band alike. The loss counts area and energy.
        bands = sum(want.shape[1] for want in self.want.values())
        count = sum(want[0].numel() for want in self.want.values())
        shares = {}
        for name, want in self.want.items():
            relative = (got[name] - want) / self._norms[name][..., None]
            in_band = (relative / band_error).square() * (count / bands)
            in_log = squared_log_ratio(got[name], want).nan_to_num() / log_error**2
            shares[name] = in_band + in_log
        return shares

    def embed(self, got: Statistics) -> Tensor:
        bands = sum(norm.shape[1] for norm in self._norms.values())
        blocks = [(got[name] / norm[..., None]).flatten(1) for name, norm in self._norms.items()]
        embedded: Tensor = torch.cat(blocks, 1) / bands**0.5
        return embedded
