"""Cholesky factors of sparse matrices: block-diagonal, banded or general."""

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse
from .banded import Banded, band_cholesky
from .dense import BlockDiagonal, Dense, factor_stack
from .factor import Diagonal, Factor, permuted
from .grouping import padded_groups


def triangular_solve(lower: Sparse, a: Array, transpose: bool = False) -> Array:
    """Solve with a sparse lower triangular matrix."""
    return scipy.sparse.linalg.spsolve_triangular(lower.T if transpose else lower, a, lower=not transpose)


class SparseCholesky(Factor):
    """A sparse lower triangular L."""

    def __init__(self, lower: Sparse) -> None:
        self.lower, self.size = lower, lower.shape[0]
        self.logdet = 2 * float(np.log(lower.diagonal()).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return triangular_solve(self.lower, a, transpose)

    def color(self, a: Array, transpose: bool = False) -> Array:
        return (self.lower.T if transpose else self.lower) @ a


def sparse_cholesky(matrix: Sparse) -> tuple[Sparse, Array]:
    """L and an order of the rows in which the matrix is LLᵀ: SuperLU, held to diagonal pivots."""
    try:
        lu = scipy.sparse.linalg.splu(
            matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError as error:
        raise LinAlgError("singular") from error
    pivots = lu.U.diagonal()
    if (lu.perm_r != lu.perm_c).any() or not (pivots > 0).all():
        raise LinAlgError("not positive definite")
    lower = scipy.sparse.csc_array(lu.L)
    lower.data *= np.repeat(np.sqrt(pivots), np.diff(lower.indptr))
    return lower, np.argsort(lu.perm_c)


def components(matrix: Sparse) -> Array:
    """Codes of the independent groups of rows."""
    return scipy.sparse.csgraph.connected_components(matrix, directed=False)[1].astype(np.intp)


def factor_sparse(matrix: Sparse, groups: Array) -> Factor:
    """Factor a symmetric CSR array by the cheapest method, keeping its row order where that is cheap."""
    n = matrix.shape[0]
    sizes = np.bincount(groups).astype(float)
    if sizes.max() == 1:
        return Diagonal(matrix.diagonal())
    entries = matrix.tocoo()
    affordable = 4 * matrix.nnz + 2**18
    width = int((entries.row - entries.col).max())
    in_band, in_blocks = n * (width + 1.0), sizes @ sizes
    if in_blocks <= min(affordable, 2 * in_band):
        return _blocks(entries, groups)
    if in_band <= affordable:
        return _banded(entries.row, entries.col, entries.data, n)
    if n <= 1000:
        return Dense(matrix.toarray(order="F"))
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    place = np.argsort(order)
    row, column = place[entries.row], place[entries.col]
    if n * ((row - column).max() + 1.0) <= affordable:
        return permuted(_banded(row, column, entries.data, n), order)
    lower, order = sparse_cholesky(matrix)
    return permuted(SparseCholesky(lower), order)


def _banded(row: Array, column: Array, values: Array, n: int) -> Banded:
    offset = row - column
    below = offset >= 0
    bands = np.zeros((offset.max() + 1, n), order="F")
    bands[offset[below], column[below]] = values[below]
    return Banded(band_cholesky(bands))


def _blocks(entries: Sparse, groups: Array) -> BlockDiagonal:
    batches = []
    for rows in padded_groups(groups):
        count, m = rows.shape
        place = np.full(len(groups) + 1, -1)
        place[rows.ravel()] = np.arange(rows.size)
        row = place[entries.row]
        mine = row >= 0
        matrices = np.zeros((count * m, m))
        matrices[row[mine], place[entries.col[mine]] % m] = entries.data[mine]
        batches.append((rows, np.arange(count), factor_stack(matrices.reshape(count, m, m), rows >= 0)))
    return BlockDiagonal(batches, len(groups))
