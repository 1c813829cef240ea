"""Factors in which each row is conditioned on a few earlier rows: Markov chains and Vecchia's."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse
from .dense import SMALLEST_PIVOT
from .factor import Factor
from .sparse import triangular_solve


class Windowed:
    """The Cholesky factors L of many m × m matrices, and the last row of each L⁻¹: its `weights`.

    A packed array has a column per matrix, which holds its lower triangle column by column. With the
    matrices on the last axis, every step of the factorisation is one long vector operation.
    """

    def __init__(self, packed: Array, m: int) -> None:
        self.lower = lower = np.empty((m, m, packed.shape[1]))  # lower[j, i] is L[i, j]
        for j, given in enumerate(_columns(packed, m)):
            column = given - np.einsum("kip,kp->ip", lower[:j, j:], lower[:j, j]) if j else given
            if not (column[0] > SMALLEST_PIVOT * given[0]).all():
                raise LinAlgError("not positive definite")
            np.multiply(column, 1 / np.sqrt(column[0]), out=lower[j, j:])
        last = np.zeros(lower.shape[1:])
        last[-1] = 1
        self.weights = self._solve_back(last)

    def _solve_back(self, a: Array) -> Array:
        """L⁻ᵀa, in place."""
        for j in reversed(range(len(self.lower))):
            a[..., j, :] -= np.einsum("ip,...ip->...p", self.lower[j, j + 1 :], a[..., j + 1 :, :])
            a[..., j, :] /= self.lower[j, j]
        return a

    def slopes(self, changes: Array) -> tuple[Array, Array]:
        """Along a stack of packed changes dV: the last row of L⁻¹·dV·L⁻ᵀ, and the slope of the weights."""
        weights, lower = self.weights, self.lower
        row = np.zeros((len(changes), *weights.shape))
        for j, column in enumerate(_columns(changes, len(weights))):
            row[:, j + 1 :] += column[:, 1:] * weights[j]
            row[:, j] += np.einsum("kip,ip->kp", column, weights[j:])
            row[:, j] -= np.einsum("ip,kip->kp", lower[:j, j], row[:, :j])
            row[:, j] /= lower[j, j]
        halved = -row
        halved[:, -1] /= 2
        return row, self._solve_back(halved)


def _columns(packed: Array, m: int) -> Iterator[Array]:
    return (packed[..., start:stop, :] for start, stop in pairwise(accumulate(range(m, 0, -1), initial=0)))


class Conditional(Factor):
    """A sparse triangular whitener. Row i has weights[:, i] on windows[:, i], which ends in i itself."""

    def __init__(self, windows: Array, weights: Array) -> None:
        m, n = windows.shape
        self.size = n
        self.logdet = -2 * float(np.log(weights[-1]).sum())
        # An empty slot is -1 with weight zero, so it may point at any earlier row.
        columns = np.maximum(windows.T, 0).astype(np.int32).ravel()
        starts = np.arange(0, m * n + 1, m, dtype=np.int32)
        self.whitener = scipy.sparse.csr_array((weights.T.ravel(), columns, starts), shape=(n, n))

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return (self.whitener.T if transpose else self.whitener) @ a

    def color(self, a: Array, transpose: bool = False) -> Array:
        return triangular_solve(self.whitener, a, transpose)

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        return ((self.whitener.T if transpose else self.whitener) @ a).tocsc()

    def precision_diagonal(self) -> Array:
        return np.bincount(self.whitener.indices, self.whitener.data**2, self.size)
