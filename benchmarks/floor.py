"""The yardstick and the photographs that the synthesis benchmarks share. Needs only the core."""

import statistics
import time
from pathlib import Path

import numpy as np
import torch

PHOTOS = Path(__file__).parents[2] / "shared" / "data" / "photos"


def clock():
    """Processor time on one thread, which other load hardly moves, and otherwise wall time."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    elif torch.get_num_threads() == 1:
        return time.process_time()
    return time.perf_counter()


def floor_s(shape, scales=4):
    """The FFTs of one evaluation of the energy model with its gradient: the median of nine."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    image = torch.rand(shape, device=device)
    sizes = [[-(-size // 2**level) for size in shape] for level in range(scales)]
    bands = [torch.randn(4, *size, dtype=torch.complex64, device=device) for size in sizes]
    times = []
    for _ in range(9):
        began = clock()
        torch.fft.irfft2(torch.fft.rfft2(image), shape)
        for band in bands:
            torch.fft.fft2(torch.fft.ifft2(band))
        times.append(clock() - began)
    return statistics.median(times)


def photograph(name, shape):
    """A photograph in linear luminance: a path, a reference photograph, or ``skimage:NAME``.

    ``leaves`` is a simulated scene of occluding discs, for machines that have no photographs.
    """
    if name == "leaves":
        return _dead_leaves(shape)
    from metamerlab.formats.photographs import locate
    from metamerlab.stimuli.framing import frame
    from metamerlab.stimuli.image_files import read_image, to_gray

    shared = [path for path in PHOTOS.glob("*") if path.stem == name]
    path = shared[0] if shared else locate(name, Path())
    image = read_image(path, "linear" if "linear" in path.name else "auto").image
    return frame(to_gray(image), shape, "enlarge", name)


def _dead_leaves(shape):
    rng = np.random.default_rng(0)
    image = np.full(shape, 0.3, np.float32)
    for radius in 3 / np.sqrt(rng.uniform(1e-4, 1, image.size // 100)):
        y, x, reach = rng.integers(shape[0]), rng.integers(shape[1]), int(radius) + 1
        box = np.s_[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach]
        rows, columns = (np.arange(size)[part] for size, part in zip(shape, box, strict=True))
        cover = (radius - np.hypot(rows[:, None] - y, columns - x)).clip(0, 1)
        image[box] += cover * (rng.uniform(0.2, 0.95) ** 2 - image[box])
    return (image + rng.normal(0, 0.003, shape)).clip(0, 1).astype(np.float32)
