"""Published color data, which colour-science holds."""

import warnings
from typing import Any

import numpy as np


def colour_science() -> Any:
    """The package, without its warnings, or the change that it makes to NumPy's printing."""
    with warnings.catch_warnings(action="ignore"), np.printoptions():
        import colour
    return colour
