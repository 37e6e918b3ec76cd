"""Estimates of a synthesis's memory and time, from the runs in benchmarks/synthesis.py."""

import math

from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.geometry import Geometry

BYTES_PER_PIXEL = {"luminance": 330, "energy": 520, "texture": 1400, "c1": 1500, "own": 1400}
CORE_SECONDS_PER_MEGAPIXEL = {"luminance": 3, "energy": 60, "texture": 200, "c1": 400, "own": 700}
COLOR_FACTOR = 4


def memory_bytes(model: ModelSettings, geometry: Geometry, color: bool) -> int:
    """The peak for one image."""
    return BYTES_PER_PIXEL[model.model] * math.prod(geometry.shape) * (COLOR_FACTOR if color else 1)


def core_seconds(model: ModelSettings, geometry: Geometry, color: bool) -> float:
    """Typical processor time for one image."""
    megapixels = math.prod(geometry.shape) / 1e6 * (COLOR_FACTOR if color else 1)
    return CORE_SECONDS_PER_MEGAPIXEL[model.model] * megapixels
