"""Linear maps with a hand-written adjoint, which autograd can differentiate any number of times."""

import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from metamerlab.stimuli.pooling.kernels.choice import suits_triton

LinearMap = Callable[..., tuple[Tensor, ...]]
CHUNK = 256
"""The entries of a sparse row that one warp of a GPU sums."""


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, forward: LinearMap, adjoint: LinearMap, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.maps = adjoint, forward
        return forward(*inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *apply_linear(*ctx.maps, *gradients)


def apply_linear(forward: LinearMap, adjoint: LinearMap, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Return ``forward(*inputs)``, with `adjoint` as its gradient."""
    return cast("LinearMap", _Linear.apply)(forward, adjoint, *inputs)


class SparseMatrix(nn.Module):
    """A fixed CSR matrix that moves between devices with its module."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    def __init__(self, matrix: "scipy.sparse.csr_array[np.float32]") -> None:
        super().__init__()
        self.shape = matrix.shape
        self.longest = int(np.diff(matrix.indptr).max())
        for name, array in (("starts", matrix.indptr), ("columns", matrix.indices)):
            self.register_buffer(name, torch.as_tensor(array, dtype=torch.int32), persistent=False)
        self.register_buffer("values", torch.from_numpy(matrix.data), persistent=False)
        self._tensors: dict[tuple[torch.device, torch.dtype], Tensor] = {}
        self._chunks: dict[torch.device, Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        # torch cannot copy or pickle a CSR tensor.
        return self.__dict__ | {"_tensors": {}}

    def _like(self, dense: Tensor) -> Tensor:
        key = dense.device, dense.dtype
        if key not in self._tensors:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
                self._tensors[key] = torch.sparse_csr_tensor(
                    self.starts, self.columns, self.values.to(dense.dtype), self.shape,
                    check_invariants=False,
                )  # fmt: skip
        return self._tensors[key]

    def arrays(self) -> tuple[Any, Any, Any]:
        """Starts, columns and values, for a compiled kernel on a CPU."""
        return self.starts.numpy(), self.columns.numpy(), self.values.float().numpy()

    def chunks(self) -> Tensor:
        """The rows cut into pieces of like size, each as (row, first entry, last entry + 1)."""
        if self.starts.device not in self._chunks:
            pieces = (self.starts.diff() + CHUNK - 1) // CHUNK
            row = torch.repeat_interleave(pieces)
            piece = torch.arange(len(row), device=row.device) - (pieces.cumsum(0) - pieces)[row]
            first = self.starts[row] + CHUNK * piece
            last = torch.minimum(first + CHUNK, self.starts[row + 1])
            self._chunks[row.device] = torch.stack([row, first, last], 1).int()
        return self._chunks[self.starts.device]

    def forward(self, dense: Tensor) -> Tensor:
        """The product with a dense matrix."""
        product = dense.new_empty(self.shape[0], dense.shape[1])
        return torch.addmm(product, self._like(dense), dense, beta=0, out=product)

    def each(self, vectors: Tensor) -> Tensor:
        """The product with each row of `vectors`, as the rows of the result."""
        if suits_triton(vectors):
            from metamerlab.stimuli.pooling.kernels.gpu_sparse import multiply as on_gpu

            return on_gpu(self, vectors)
        matrix = self._like(vectors)
        products = vectors.new_empty(len(vectors), self.shape[0])
        for vector, product in zip(vectors, products, strict=True):
            torch.addmv(product, matrix, vector, beta=0, out=product)
        return products
