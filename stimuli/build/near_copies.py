"""Foreseeing near-copies: where statistics outnumber pixels, a solver rebuilds the original."""

import math
import pkgutil

from metamerlab.formats.protocol.models import ModelSettings
from metamerlab.formats.protocol.stimuli import StimulusSettings
from metamerlab.geometry import Geometry
from metamerlab.stimuli.from_settings import make_windows

CROWDED = 0.25
"""From about here, metamers of scenes keep all but the finest octave of the photograph."""


def peripheral_density(
    model: ModelSettings, geometry: Geometry, scaling: float, fovea_deg: float
) -> float:
    """Statistics per pixel in a window three quarters of the way to the image's farthest edge."""
    windows = make_windows(model, geometry, scaling, fovea_deg)
    width_px, area_px = windows.size_px(0.75 * max(geometry.shape) / 2)
    options = model.model_dump(include={*model.kind.options})
    per_level = pkgutil.resolve_name(model.kind.constructor).rows_per_level(width_px, options)
    # A level cannot fix more numbers than it has samples.
    return math.fsum(min(rows / area_px, 4.0**-level) for level, rows in enumerate(per_level))


def crowded(settings: StimulusSettings, geometry: Geometry) -> list[str]:
    """A warning for each model whose images are too small for some of its scalings."""
    warnings = []
    for model in (model for model in settings.models if model.kind.is_plain):
        densities = {
            scaling: peripheral_density(model, geometry, scaling, settings.fovea_deg)
            for scaling in model.scalings
        }
        if small := [f"{s:g}" for s, density in densities.items() if density > CROWDED]:
            warnings.append(
                f"At {geometry.width_px} × {geometry.height_px} pixels, '{model.name}' has up to "
                f"{max(densities.values()):.1f} statistics per peripheral pixel at scaling "
                f"{', '.join(small)}, and may give near-copies. Use more pixels "
                "(a longer viewing distance, or larger stimuli) or larger scalings."
            )
    return warnings
