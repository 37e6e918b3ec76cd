"""From a protocol's settings to a model and its tolerance."""

import math

from metamerlab.formats.protocol_stimuli import ModelSettings
from metamerlab.geometry import Geometry
from metamerlab.stimuli.models import EnergyModel, LuminanceModel, PoolingModel, TextureModel
from metamerlab.stimuli.synthesis import Tolerance
from metamerlab.stimuli.windows import FoveatedWindows, UniformWindows, Windows


def make_windows(
    settings: ModelSettings, geometry: Geometry, scaling: float, fovea_deg: float
) -> Windows:
    """The windows that `settings` describe, at one scaling."""
    if settings.eccentricity_deg is None:
        return FoveatedWindows(geometry, scaling, settings.window, fovea_deg)
    width_px = scaling * settings.eccentricity_deg * geometry.pixels_per_degree
    return UniformWindows(geometry.shape, width_px, settings.window)


def make_model(
    settings: ModelSettings, geometry: Geometry, scaling: float, fovea_deg: float, color: bool
) -> PoolingModel:
    """The model that `settings` describe, at one scaling."""
    windows = make_windows(settings, geometry, scaling, fovea_deg)
    scales, border = settings.scales, settings.border
    if settings.model == "luminance":
        return LuminanceModel(windows, color=color)
    if settings.model == "energy":
        return EnergyModel(
            windows, scales=scales, highpass=settings.highpass, border=border, color=color
        )
    return TextureModel(
        windows, scales=scales, groups_off=settings.groups_off, border=border, color=color
    )


def make_tolerance(settings: ModelSettings) -> Tolerance:
    """Texture is held to its group errors, and the other models to their log error."""
    texture = settings.model == "texture"
    return Tolerance(
        settings.max_band_error,
        math.inf if texture else settings.max_log_error,
        settings.max_group_error if texture else math.inf,
        settings.max_evaluations,
    )
