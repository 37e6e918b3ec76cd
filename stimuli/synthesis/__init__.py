"""Metamer synthesis. It needs only torch, numpy and scipy."""

from metamerlab.stimuli.synthesis.metamers import Metamer, synthesize, synthesize_batch
from metamerlab.stimuli.synthesis.solver import Tolerance
from metamerlab.stimuli.synthesis.textures import synthesize_texture

__all__ = ["Metamer", "Tolerance", "synthesize", "synthesize_batch", "synthesize_texture"]
