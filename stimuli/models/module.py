"""Any torch module as a model: its output, or that of some of its layers."""

import copy
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial

import torch
from torch import Tensor, nn

from metamerlab.errors import InputError
from metamerlab.registry import NETWORK_LIMITS, Limits, limits_by_groups
from metamerlab.stimuli.models.base import SILENT, Criterion, Errors, PoolingModel, Statistics
from metamerlab.stimuli.models.softening import SOFTNESS, Softened
from metamerlab.stimuli.windows import WholeImage, Windows

START_CONTRAST = 0.05
"""The starting noise's standard deviation."""
NETWORK_START_CONTRAST = 0.005
"""The same where there are rectifiers, which stronger noise leaves stuck on or off."""
FLAT_SHARE = 1e-3
"""Of the responses' size. It stands in for their spread if the target is flat."""


class RelativeCriterion(Criterion):
    """Each block's L2 error, relative to how much the target's own responses vary over space.

    Relative to their size, any image would match a model whose responses have a large offset.

    Parameters
    ----------
    want
        The targets' responses.
    pixels
        How many numbers an image has, which sets the loss's scale.
    """

    def __init__(self, want: Statistics, pixels: float) -> None:
        self.want, self.groups = want, tuple(want)
        self._pixels = pixels
        self._norms = {name: self._norm(block) for name, block in want.items()}

    def _norm(self, block: Tensor) -> Tensor:
        varying = block - block.mean(-1, keepdim=True) if block.shape[-1] > 1 else block
        spread, size = (x.flatten(1).norm(dim=1, keepdim=True) for x in (varying, block))
        norm: Tensor = spread + FLAT_SHARE * size + SILENT**0.5
        return norm

    def _squares(self, got: Statistics) -> Tensor:
        errors = [(got[k] - self.want[k]).flatten(1) / norm for k, norm in self._norms.items()]
        return torch.stack([error.square().sum(1) for error in errors], 1)

    def residuals(self, got: Statistics) -> Statistics:
        scale = START_CONTRAST * (self._pixels / len(self._norms)) ** 0.5
        return {k: (got[k] - self.want[k]) * (scale / x[..., None]) for k, x in self._norms.items()}

    def errors(self, got: Statistics) -> Errors:
        squares = self._squares(got)
        return Errors(squares.mean(1).sqrt(), torch.zeros_like(squares[:, 0]), squares.sqrt())

    def embed(self, got: Statistics) -> Tensor:
        blocks = [got[name].flatten(1) / norm for name, norm in self._norms.items()]
        embedded: Tensor = torch.cat(blocks, 1) / len(blocks) ** 0.5
        return embedded


class _Enough(Exception):
    """Every layer that was asked for has answered, so the rest of the network is skipped."""


class ModuleModel(PoolingModel):
    """A torch module, for `synthesize`, the probes and the model observer.

    The module is put in evaluation mode, and refused unless it passes `check_model`.

    Parameters
    ----------
    module
        Takes linear luminance in 0..1 of shape (batch, 1, height, width), or linear RGB. Gives a
        tensor with the batch first, or a dict or list of them, each of which counts equally.
    field
        The images' (height, width), or the module's windows, whose fovea a metamer then copies.
    color
        Whether images are RGB.
    layers
        Names from ``module.named_modules()``, whose outputs replace the module's own.

    Examples
    --------
    >>> import numpy as np
    >>> from metamerlab.stimuli.synthesis import synthesize
    >>> ramp = np.tile(np.linspace(0.2, 0.8, 32), (32, 1))
    >>> synthesize(ramp, ModuleModel(nn.AvgPool2d(4), ramp.shape)).converged
    True
    """

    def __init__(
        self,
        module: nn.Module,
        field: tuple[int, int] | Windows,
        *,
        color: bool = False,
        layers: Sequence[str] = (),
    ) -> None:
        super().__init__(field if isinstance(field, Windows) else WholeImage(field), color)
        self.module, self.layers = module.eval(), tuple(dict.fromkeys(layers))
        known = dict(module.named_modules())
        for layer in self.layers:
            if layer not in known:
                names = sorted(filter(None, known), key=lambda name: name.count("."))[:30]
                raise InputError(
                    f"there is no layer '{layer}'. It has {', '.join(names) or 'none'}."
                )
        self._stage = 0
        if self.layers:
            self._check_layers()
        check_model(self)
        with torch.no_grad(), Softened(0) as mode:
            self.statistics(_trial_images(self)[:1])
        self.is_network = mode.met_rectifier and not isinstance(field, Windows)
        if self.is_network:
            self.limits = NETWORK_LIMITS

    @property
    def coarser(self) -> PoolingModel | None:
        if not self.is_network or self._stage == len(SOFTNESS) - 1:
            return None
        softer = copy.copy(self)
        softer._stage += 1
        return softer

    @contextmanager
    def _listening(self, hear: Callable[..., None]) -> Iterator[None]:
        with ExitStack() as hooks:
            for name in self.layers:
                layer = self.module.get_submodule(name)
                hooks.callback(layer.register_forward_hook(partial(hear, name)).remove)
            yield

    @torch.no_grad()
    def _check_layers(self) -> None:
        calls: Counter[str] = Counter()
        with self._listening(lambda name, *_: calls.update([name])), users_code("it fails"):
            self.module(_trial_images(self)[:1])
        for name in self.layers:
            if calls[name] != 1:
                fault = f"layer '{name}' runs {calls[name]} times for one image"
                raise InputError(f"{fault}. Name one that runs once.")

    def statistics(self, image: Tensor) -> Statistics:
        self._check(image)
        heard: Statistics = {}

        def hear(name: str, _layer: object, _inputs: object, output: object) -> None:
            # Copied, since the next layer may work in place.
            heard.update({k: x.clone() for k, x in as_blocks(name, output, len(image)).items()})
            waiting.discard(name)
            if not waiting:
                raise _Enough

        waiting = set(self.layers)
        softened = Softened(SOFTNESS[self._stage]) if self._stage else nullcontext()
        with self._listening(hear), softened, suppress(_Enough):
            return as_blocks("output", self.module(image.clone()), len(image))
        return heard

    def criterion(self, want: Statistics) -> Criterion:
        height, width = self.windows.shape
        return RelativeCriterion(want, self.channels * height * width)

    def noise(self, target: Tensor, generator: torch.Generator) -> Tensor:
        """Gaussian white noise of low contrast about the target's mean."""
        white = torch.randn(target.shape, generator=generator)
        contrast = NETWORK_START_CONTRAST if self.is_network else START_CONTRAST
        return target.mean((1, 2), keepdim=True) + contrast * white


def as_blocks(name: str, output: object, batch: int) -> Statistics:
    """Whatever a module returns, as real blocks of shape (batch, channels, positions)."""
    if isinstance(output, list | tuple):
        output = {f"{name}.{k}": part for k, part in enumerate(output)}
    if isinstance(output, Mapping) and output:
        parts = [as_blocks(str(k), part, batch) for k, part in output.items() if part is not None]
        return {key: block for part in parts for key, block in part.items()}
    if not isinstance(output, Tensor) or output.shape[:1] != (batch,) or not output.numel():
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else repr(output)[:40]
        raise InputError(
            f"'{name}' is {found} for a batch of {batch}. Return tensors with the batch first."
        )
    block = output.reshape(batch, output.shape[1] if output.ndim > 1 else 1, -1)
    return {name: torch.cat([block.real, block.imag], 1) if block.is_complex() else block}


@contextmanager
def users_code(failure: str) -> Iterator[None]:
    """Turn an exception in somebody's model into one message, with the line that raised it."""
    try:
        yield
    except (InputError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[2:]
        own = [f for f in frames if "site-packages" not in f.filename and f.filename[0] != "<"]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise InputError(f"{failure}: {type(error).__name__}: {error}{place}") from error


def _trial_images(model: PoolingModel) -> Tensor:
    shape = 2, model.channels, *model.windows.shape
    images = 0.1 + 0.8 * torch.rand(shape, generator=torch.Generator().manual_seed(0))
    images[1] /= 2
    return images.to(next(model.parameters(), model.opponent).device)


@torch.no_grad()
def trial_errors(model: PoolingModel) -> tuple[tuple[str, ...], Errors]:
    """The names of a model's groups of errors, and its errors between two images of noise."""
    first, second = _trial_images(model).chunk(2)
    criterion = model.criterion(model.statistics(first))
    return criterion.groups, criterion.errors(model.statistics(second))


def own_limits(model: PoolingModel) -> Limits:
    """Those of a model for which the registry states none."""
    if isinstance(model, ModuleModel):
        return model.limits
    return limits_by_groups(trial_errors(model)[0])


def check_model(model: PoolingModel) -> None:
    """Refuse a model that is not in evaluation mode, deterministic and differentiable.

    Its response to an image must also be finite, and not depend on the rest of the batch.
    """
    for name, part in model.named_modules():
        if part.training:
            raise InputError(f"'{name}' stays in training mode after eval(). Let eval() switch it.")
    images = _trial_images(model)
    image = images[:1].clone().requires_grad_()
    with users_code(f"it fails on images of shape (batch, {str(tuple(image.shape[1:]))[1:]}"):
        with torch.no_grad():
            again, together = model.statistics(images[:1]), model.statistics(images)
            # The texture model has blocks that only give the others their units.
            pools = not isinstance(model, ModuleModel)
            matched = model.criterion(again).residuals(again) if pools else again
        with torch.enable_grad():
            for name, block in model.statistics(image).items():
                if name in matched:
                    _check_block(name, block, again[name], together[name][:1], image)


def _check_block(name: str, block: Tensor, again: Tensor, together: Tensor, image: Tensor) -> None:
    def differs(other: Tensor, share: float) -> bool:
        return bool((block - other).norm() > share * block.norm())

    weights = torch.rand(block.shape, generator=torch.Generator().manual_seed(0)).to(block.device)
    gradient = None
    if block.requires_grad:
        total = (block * weights).sum()
        (gradient,) = torch.autograd.grad(total, image, retain_graph=True, allow_unused=True)
    if not block.isfinite().all():
        fault = "holds NaN or infinity. Guard its divisions, roots and logarithms"
    elif block.is_floating_point() and differs(again, 1e-5):
        fault = "is not deterministic: two calls on one image differ. Remove its noise or dropout"
    elif gradient is None or not gradient.any():
        fault = "is not differentiable. Keep to torch, without detach, no_grad or rounding"
    elif not gradient.isfinite().all():
        fault = "has a gradient that is NaN or infinite. Add a small number under its roots"
    elif differs(together, 1e-2 if block.is_cuda else 1e-4):
        fault = "depends on the other images in the batch. Normalize each image by itself"
    else:
        return
    raise InputError(f"'{name}' {fault}.")
