"""How much of its target's fine detail a metamer has rebuilt."""

import torch
from torch import Tensor

from metamerlab.stimuli.pooling.pyramid import finest_band
from metamerlab.stimuli.windows import FoveatedWindows, Windows

NEAR_COPY = 0.8
BINS = 8
EDGE_PX = 4
"""The border is left out, where any two images share the step that wrapping makes."""


def likeness(
    image: Tensor, target: Tensor, windows: Windows
) -> tuple[tuple[tuple[float, float], ...], bool]:
    """The finest band's correlation with the target, and whether `image` is a near-copy.

    Correlations come as (eccentricity in degrees, value) for eight rings out to the farthest edge.
    The last includes the corners. A near-copy exceeds 0.8 over the outer four. Windows that have
    no fovea give one value.
    """
    rings = torch.full(image.shape[-2:], BINS - 1, device=image.device)
    ring_deg = 0.0
    if isinstance(windows, FoveatedWindows):
        eccentricity = torch.from_numpy(windows.eccentricity_deg).to(image.device)
        row, column = divmod(int(eccentricity.argmin()), eccentricity.shape[1])
        ring_deg = float(max(eccentricity[row].max(), eccentricity[:, column].max())) / BINS
        rings = (eccentricity / ring_deg).long().clamp_(max=BINS - 1)
    inner = (..., slice(EDGE_PX, -EDGE_PX), slice(EDGE_PX, -EDGE_PX))
    a, b = (finest_band(x.mean(0))[inner].flatten().double() for x in (image, target))
    rings = rings[inner].flatten()
    sums = torch.stack([rings.bincount(x, BINS) for x in (a * b, a * a, b * b)], 1).cpu()

    def correlation(ab: float, aa: float, bb: float) -> float:
        return ab / (aa * bb) ** 0.5 if aa * bb > 0 else 0.0

    profile = tuple(
        ((ring + 0.5) * ring_deg, correlation(*sums[ring].tolist()))
        for ring in range(BINS)
        if sums[ring, 2] > 0
    )
    return profile, correlation(*sums[BINS // 2 :].sum(0).tolist()) > NEAR_COPY
