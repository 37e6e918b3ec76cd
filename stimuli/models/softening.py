"""A network with its kinks rounded off, whose metamer is a good start for the real one's.

Rectifiers that are off pass no gradient, and each maximum passes it to one input, so synthesis from
noise stalls far from the target. This follows the idea of graduated optimization.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

SOFTNESS = (0.0, 0.1, 0.5)
"""The width of a rectifier's knee over its input's RMS, from the real network's upward."""


class Softened(TorchFunctionMode):
    """While active, rectifiers have a soft knee. At the softest, local maxima become means too."""

    def __init__(self, softness: float) -> None:
        super().__init__()
        self.softness = softness
        self.met_rectifier = False

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function in (functional.relu, torch.relu, torch.Tensor.relu) and args[0].ndim > 1:
            self.met_rectifier = True
            x = args[0]
            power = x.square().mean(tuple(range(1, x.ndim)), keepdim=True)
            return (x + (x * x + (self.softness**2 * power + 1e-20)).sqrt()) / 2
        pools = function is functional.max_pool2d and kwargs.get("dilation") == 1
        if pools and self.softness == SOFTNESS[-1]:
            shared = {key: kwargs[key] for key in ("stride", "padding", "ceil_mode")}
            return functional.avg_pool2d(*args, **shared)
        return function(*args, **kwargs)
