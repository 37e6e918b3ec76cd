"""Bounded L-BFGS for a batch of independent problems, with no branch on any tensor's value.

Each step costs one evaluation. A step that fails is not searched along: its curvature joins the
history, and the next step is shorter. So a GPU never waits for the host.
"""

import threading
from collections.abc import Mapping

import torch
from torch import Tensor

WILD = 2.0
"""A step that multiplies the loss by this has left the region whose curvature is of use."""
_LOADING = threading.Lock()


class BoundedLbfgs:
    """Propose a point with `trial`, then report its loss and gradient with `update`.

    Parameters
    ----------
    start
        Of shape (problems, variables). A variable whose gradient is always zero never moves.
    bounds
        The lowest and highest value of any variable.
    memory
        How many past steps shape the next.
    """

    def __init__(self, start: Tensor, bounds: tuple[float, float], memory: int = 6) -> None:
        problems, variables = start.shape
        self.bounds, self.memory = bounds, memory
        self.steps = 0
        self.point, self.trial = start.clone(), start.clone()
        self.gradient = torch.zeros_like(start)
        self.history = start.new_zeros(problems, 2 * memory, variables)
        """Past steps, then the changes of gradient that they caused, each half a ring buffer."""
        self.loss = start.new_full((problems,), torch.inf, dtype=torch.float64)
        self.inner = self.loss.new_zeros(problems, 2 * memory, memory)
        """Inner products of `history` with its second half."""
        self.length, self.gamma = torch.ones_like(self.loss), torch.ones_like(self.loss)
        # torch loads its GPU solvers at first use, and fails if two threads get there at once.
        with _LOADING:
            torch.linalg.solve_triangular(*start.new_ones(2, 1, 1), upper=True)

    def update(self, loss: Tensor, gradient: Tensor, tilt: Tensor | None = None) -> None:
        """Take in the result at `trial`, and propose the next. `gradient` is spoiled.

        `tilt` is the gradient of a further, linear term of the loss. That has no curvature, so it
        may change from step to step.
        """
        slot, memory = self.steps % self.memory, self.memory
        step, change = self.history[:, slot], self.history[:, memory + slot]
        torch.sub(self.trial, self.point, out=step)
        tilted = (
            loss if tilt is None else loss + torch.bmm(tilt[:, None], step[..., None]).flatten()
        )
        better = tilted < self.loss
        sane = tilted < WILD * self.loss
        gradient = gradient.nan_to_num_(0, 0, 0)
        weight = better[:, None].to(gradient.dtype)
        self.point.lerp_(self.trial, weight)
        # From here on `trial` and `gradient` serve as room, which spares memory.
        moved = torch.ne(step, 0, out=self.trial).mul_(sane[:, None])
        # A variable held at a bound says nothing about the curvature among the free ones.
        torch.sub(gradient, self.gradient, out=change).mul_(moved)
        self.gradient.lerp_(gradient, weight)
        self.loss = torch.where(better, loss, self.loss)
        shrink = torch.where(sane, 0.4, 0.15)
        self.length = torch.where(better, (self.length * 2).clamp(max=1), self.length * shrink)

        slope = self.gradient if tilt is None else torch.add(self.gradient, tilt, out=gradient)
        free = torch.sign(slope, out=self.trial)
        torch.sub(self.point, free, out=free).clamp_(*self.bounds).ne_(self.point)
        slope = torch.mul(slope, free, out=gradient)
        products = self._project(change)
        self.inner[:, :, slot] = products
        self.inner[:, memory + slot] = products[:, memory:]
        mix = self._coefficients(slot, self._project(slope))
        length = self.length[:, None]
        direction = slope.mul_((length * self.gamma[:, None]).to(slope.dtype))
        direction[:, None].baddbmm_((length * mix).to(slope.dtype)[:, None], self.history)
        torch.addcmul(self.point, direction, free, value=-1, out=self.trial).clamp_(*self.bounds)
        self.steps += 1

    def restart(self) -> None:
        """Make the next trial the best point, because the loss is about to change a little."""
        self.trial.copy_(self.point)
        self.loss = torch.full_like(self.loss, torch.inf)

    def _project(self, vector: Tensor) -> Tensor:
        return torch.bmm(vector[:, None], self.history.mT)[:, 0].double()

    def _coefficients(self, newest: int, projected: Tensor) -> Tensor:
        """The history's share of H·g, by the compact form of Byrd, Nocedal & Schnabel (1994)."""
        shift = -(newest + 1)
        sy, yy = (block.roll((shift, shift), (1, 2)) for block in self.inner.chunk(2, 1))
        curvature = sy.diagonal(dim1=1, dim2=2)
        valid = curvature > 0
        estimate = curvature[:, -1] / yy[:, -1, -1]
        self.gamma = torch.where(valid[:, -1] & estimate.isfinite(), estimate, self.gamma)
        gamma = self.gamma[:, None, None]
        sg, yg = ((block.roll(shift, 1) * valid)[..., None] for block in projected.chunk(2, 1))
        both = valid[:, :, None] & valid[:, None]
        diagonal = torch.diag_embed(torch.where(valid, curvature, 1))
        upper = (sy * both).triu(1) + diagonal
        alpha = torch.linalg.solve_triangular(upper, sg, upper=True)
        rest = (diagonal + gamma * yy * both) @ alpha - gamma * yg
        beta = torch.linalg.solve_triangular(upper.mT, rest, upper=False)
        return torch.cat([block[..., 0].roll(-shift, 1) for block in (beta, -gamma * alpha)], 1)

    def state(self) -> dict[str, Tensor]:
        """Everything needed to go on exactly as if never stopped."""
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return tensors | {"steps": torch.tensor(self.steps)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Go on from a `state`, which may come from another device."""
        for name, value in self.state().items():
            value.copy_(state[name])
        self.steps = int(state["steps"])
