"""How alike two images are, octave by octave and ring by ring."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from metamerlab.stimuli.windows import FoveatedWindows, Windows

NEAR_COPY = 0.8
RINGS = 8
FINE_PERIODS_PX = 4, 8, 16
"""The octaves on which a near-copy is judged. Any model with small windows fixes coarser ones."""
CYCLES = 8
"""A coarser octave is measured if the image's shorter side holds this many of its periods."""
MOST_BLOCKS = 256
"""Along the shorter side. Sorting blocks into rings costs far less than sorting every sample."""

Profile = tuple[tuple[float, float], ...]
"""(eccentricity in degrees, correlation) for each ring."""


class Likeness(NamedTuple):
    """Correlations of two images, by the period in pixels at each octave's center."""

    by_ring: dict[int, Profile]
    outer: dict[int, float]
    """Over the outer four rings together."""

    @property
    def finest(self) -> Profile:
        """The rings of the finest octave."""
        return self.by_ring.get(FINE_PERIODS_PX[0], ())

    @property
    def near_copy(self) -> bool:
        """Whether two of the three finest octaves are above 0.8 in the outer half of the field."""
        fine = [value for period, value in self.outer.items() if period in FINE_PERIODS_PX]
        return bool(fine) and statistics.median(fine) > NEAR_COPY


def measure_likeness(image: Tensor, target: Tensor, windows: Windows) -> Likeness:
    """Correlate two images of shape (channels, height, width), in eight rings about fixation.

    The rings reach to the image's farthest edge. Windows that have no fovea give one value, over
    the whole image.
    """
    rings, ring_deg = _rings(windows)
    by_ring, outer = {}, {}
    for period, bands in _octaves(torch.stack([image.mean(0), target.mean(0)])):
        # A period is left out at the border, where both images have the step that wrapping makes.
        rows, rows_px = _inside(bands.shape[1], windows.shape[0], period)
        columns, columns_px = _inside(bands.shape[2], windows.shape[1], period)
        a, b = bands[:, None, rows, columns]
        side = math.ceil(min(a.shape[1:]) / MOST_BLOCKS)
        blocks = [avg_pool2d(x * y, side)[0].cpu().double() for x, y in ((a, b), (a, a), (b, b))]
        ring = rings[_middles(rows_px, side)][:, _middles(columns_px, side)].flatten()
        sums = torch.stack([ring.bincount(x.flatten(), RINGS + 1) for x in blocks], 1)
        present = ring.bincount(minlength=RINGS)[:RINGS].nonzero().flatten().tolist()
        if present:
            by_ring[period] = tuple(
                (round((k + 0.5) * ring_deg, 3), _correlation(sums[k])) for k in present
            )
        if present and present[-1] >= RINGS // 2:
            outer[period] = _correlation(sums[RINGS // 2 : RINGS].sum(0))
    return Likeness(by_ring, outer)


def _rings(windows: Windows) -> tuple[Tensor, float]:
    """Each pixel's ring, which is `RINGS` in the corners, and the rings' width in degrees."""
    if not isinstance(windows, FoveatedWindows):
        return torch.full(windows.shape, RINGS - 1, dtype=torch.uint8), 0.0
    eccentricity = torch.from_numpy(windows.eccentricity_deg)
    row, column = divmod(int(eccentricity.argmin()), eccentricity.shape[1])
    ring_deg = float(max(eccentricity[row].max(), eccentricity[:, column].max())) / RINGS
    return (eccentricity / ring_deg).clamp_(max=RINGS).to(torch.uint8), ring_deg


def _octaves(images: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Each period, with the images through a raised cosine that ends an octave either side of it.

    An octave comes with four samples to its period, which is all that it needs.
    """
    height, width = images.shape[1:]
    spectra = torch.fft.rfft2(images)
    down = torch.fft.fftfreq(height, device=images.device)
    across = torch.fft.rfftfreq(width, device=images.device)
    shorter = min(height, width)
    period = FINE_PERIODS_PX[0]
    while period <= max(FINE_PERIODS_PX[-1], shorter / CYCLES) and 3 * period <= shorter:
        rows, columns = (math.ceil(4 * size / period) for size in (height, width))
        kept_rows = [*range((rows + 1) // 2), *range(-(rows // 2), 0)]
        kept_columns = slice(columns // 2 + 1)
        cycles = period * torch.hypot(down[kept_rows, None], across[kept_columns])
        gain = (1 + torch.cos(math.pi * cycles.clamp_(0.5, 2).log2_())) / 2
        yield period, torch.fft.irfft2(spectra[:, kept_rows, kept_columns] * gain, (rows, columns))
        period *= 2


def _inside(samples: int, size_px: int, margin_px: int) -> tuple[slice, Tensor]:
    """The samples along one axis that are clear of its ends, and the pixels at which they lie."""
    step_px = size_px / samples
    skipped = round(margin_px / step_px)
    at_px = torch.arange(skipped, samples - skipped) * step_px
    return slice(skipped, samples - skipped), at_px.round().long()


def _middles(at_px: Tensor, side: int) -> Tensor:
    """Of each whole run of `side` samples."""
    return at_px[side // 2 :: side][: len(at_px) // side]


def _correlation(sums: Tensor) -> float:
    ab, aa, bb = sums.tolist()
    return round(ab / math.sqrt(aa * bb), 3) if aa * bb > 0 else 0.0
