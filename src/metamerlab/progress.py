"""How library code, which prints nothing, tells how far it has come."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the steps that are done, and the steps in all."""
