"""Estimates of a synthesis's memory and time, from the costs in the registry."""

import math

from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.geometry import Geometry

COLOR_FACTOR = 4


def memory_bytes(model: ModelSettings, geometry: Geometry, color: bool) -> int:
    """The peak for one image."""
    return model.kind.bytes_per_pixel * math.prod(geometry.shape) * (COLOR_FACTOR if color else 1)


def core_seconds(model: ModelSettings, geometry: Geometry, color: bool) -> float:
    """Typical processor time for one image."""
    megapixels = math.prod(geometry.shape) / 1e6 * (COLOR_FACTOR if color else 1)
    return model.kind.core_seconds_per_megapixel * megapixels
