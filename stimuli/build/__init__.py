"""From a protocol to a stimulus set."""

from metamerlab.stimuli.build.cluster import Cluster
from metamerlab.stimuli.build.driver import Built, build

__all__ = ["Built", "Cluster", "build"]
