"""The pooling models."""

from metamerlab.stimuli.models.base import PoolingModel
from metamerlab.stimuli.models.energy import EnergyModel
from metamerlab.stimuli.models.luminance import LuminanceModel
from metamerlab.stimuli.models.texture import TextureModel

__all__ = ["EnergyModel", "LuminanceModel", "PoolingModel", "TextureModel"]
