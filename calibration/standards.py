"""Published color data, which colour-science holds."""

import warnings
from typing import Any


def colour_science() -> Any:
    """The package, without its list of the optional ones that are absent."""
    with warnings.catch_warnings(action="ignore"):
        import colour
    return colour
