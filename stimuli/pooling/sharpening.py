"""Undoing some of the blur that overlapping windows lay on the errors of their statistics."""

import numpy as np
import scipy.sparse
from torch import Tensor, nn

from metamerlab.stimuli.pooling import Pooling
from metamerlab.stimuli.pooling.linear import SparseMatrix, apply_linear

SERIES = 0.5, 0.15
"""A Gaussian of one spacing is about exp(−L/2), with L the Laplacian among the windows. These are
the first two coefficients of its inverse. More of them saved no evaluations."""


class Sharpening(nn.Module):
    """Magnifies how each window's value differs from its neighbors', in (..., windows).

    Without it, errors that alternate from window to window would be the last to go.
    """

    def __init__(self, pooling: Pooling) -> None:
        super().__init__()
        index, area = pooling.index.numpy(), pooling.area.numpy()
        rows, columns = pooling.counts
        own = np.arange(len(index))
        places = np.full((rows + 1) * columns, -1)
        places[index] = own
        at_end = (index + 1) % columns == 0
        across = index + 1 - at_end * (columns if pooling.circular else 1)
        pairs = np.stack([np.tile(own, 2), places[np.concatenate([index + columns, across])]])
        first, second = pairs[:, pairs[1] >= 0]
        shape = len(own), len(own)
        links = scipy.sparse.csr_array(
            (np.minimum(area[first], area[second]), (first, second)), shape
        )
        links = links + links.T
        diagonal = scipy.sparse.diags_array
        laplacian = diagonal(1 / area) @ (diagonal(links.sum(1)) - links)
        matrix = scipy.sparse.eye_array(len(own)) + SERIES[0] * laplacian
        matrix = (matrix + SERIES[1] * laplacian @ laplacian).astype(np.float32)
        self.matrix = SparseMatrix(matrix.tocsr())
        self.transposed = SparseMatrix(matrix.T.tocsr())

    def forward(self, values: Tensor) -> Tensor:
        """The sharpened values."""
        (sharpened,) = apply_linear(
            lambda x: (self.matrix(x.contiguous()),),
            lambda x: (self.transposed(x.contiguous()),),
            values.flatten(0, -2).T,
        )
        return sharpened.T.reshape(values.shape)
