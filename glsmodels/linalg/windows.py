"""Factors in which each row is conditioned on a few earlier rows: Markov chains and Vecchia's."""

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse
from .dense import SMALLEST_PIVOT
from .factor import Factor
from .sparse import triangular_solve


def last_whitener_rows(packed: Array, m: int) -> Array:
    """The last row of L⁻¹ for each of many m × m matrices.

    `packed` has a column per matrix, which holds its lower triangle column by column. With the
    matrices on the last axis, every step of the factorisation is one long vector operation.
    """
    count = packed.shape[1]
    lower = np.empty((m, m, count))  # lower[j, i] is L[i, j]
    start = 0
    for j in range(m):
        given = packed[start : start + m - j]
        column = given - np.einsum("kip,kp->ip", lower[:j, j:], lower[:j, j]) if j else given
        if not (column[0] > SMALLEST_PIVOT * given[0]).all():
            raise LinAlgError("not positive definite")
        np.multiply(column, 1 / np.sqrt(column[0]), out=lower[j, j:])
        start += m - j
    rows = np.empty((m, count))
    rows[-1] = 1 / lower[-1, -1]
    for j in reversed(range(m - 1)):
        rows[j] = -np.einsum("ip,ip->p", lower[j, j + 1 :], rows[j + 1 :]) / lower[j, j]
    return rows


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
