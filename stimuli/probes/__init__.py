"""Images that test a model: eigendistortions, MAD competition and geodesics."""

from metamerlab.stimuli.probes.eigen import Eigendistortion, eigendistortions
from metamerlab.stimuli.probes.geodesic import Geodesic, geodesic
from metamerlab.stimuli.probes.mad import MadPair, mad_competition

__all__ = [
    "Eigendistortion",
    "Geodesic",
    "MadPair",
    "eigendistortions",
    "geodesic",
    "mad_competition",
]
