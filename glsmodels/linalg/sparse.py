"""Cholesky factors of sparse matrices: block-diagonal, banded or general."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..errors import require_memory
from .arrays import Array, Sparse, chunks
from .banded import Banded, band_cholesky
from .dense import BlockDiagonal, Dense, factor_stack
from .factor import Diagonal, Factor, permuted
from .grouping import padded_groups

FEW_SOLVES = 100  # cheaper than looking for another way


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


def sparse_lu(matrix: Sparse, is_symmetric: bool = False, is_ordered: bool = False) -> Any:
    """SuperLU's factors, for a nearly symmetric pattern. A symmetric matrix is not pivoted."""
    try:
        return scipy.sparse.linalg.splu(
            matrix.tocsc(),
            permc_spec="NATURAL" if is_ordered else "MMD_AT_PLUS_A",
            diag_pivot_thresh=0 if is_symmetric else 0.1,
            panel_size=4,  # the default suits denser matrices
            options={"SymmetricMode": True},
        )
    except RuntimeError as error:
        raise LinAlgError("singular") from error


def positive_pivots(lu: Any) -> Array:
    """The pivots of a symmetric matrix, which must be positive definite."""
    pivots = lu.U.diagonal()
    if (lu.perm_r != lu.perm_c).any() or not (pivots > 0).all():
        raise LinAlgError("not positive definite")
    return pivots


def cholesky_of(lu: Any) -> tuple[Sparse, Array]:
    """L and an order of the rows in which a symmetric matrix is LLᵀ."""
    lower = scipy.sparse.csc_array(lu.L, copy=True)
    lower.data *= np.repeat(np.sqrt(positive_pivots(lu)), np.diff(lower.indptr))
    return lower, np.argsort(lu.perm_c)


def sparse_cholesky(matrix: Sparse) -> tuple[Sparse, Array]:
    """L and an order of the rows in which the matrix is LLᵀ."""
    return cholesky_of(sparse_lu(matrix, is_symmetric=True))


class Definite:
    """A positive definite matrix Q = RᵀR, dense or sparse, to be solved with."""

    def __init__(self, matrix: Array | Sparse) -> None:
        self.matrix: Any = matrix
        self.size = matrix.shape[0]
        if scipy.sparse.issparse(matrix):
            self.factor = sparse_lu(matrix, is_symmetric=True)
            self.logdet = float(np.log(positive_pivots(self.factor)).sum())
        else:
            self.factor = Dense(np.array(matrix, order="F"))
            self.logdet = self.factor.logdet

    def __reduce__(self) -> tuple:
        return Definite, (self.matrix,)  # SuperLU's factors do not pickle

    def solve(self, a: Array) -> Array:
        return self.factor.solve(a)

    def root(self) -> Array | Sparse:
        """R, with a positive diagonal: triangular, once its rows and columns are put in some order."""
        if isinstance(self.factor, Dense):
            return np.tril(self.factor.lower).T
        lower, order = cholesky_of(self.factor)
        return scipy.sparse.csr_array((lower.data, order[lower.indices], lower.indptr), lower.shape)[
            self.factor.perm_c
        ]

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        """Entries of Q⁻¹ at positions that broadcast."""
        if rows.size < columns.size:
            rows, columns = columns, rows
        return operator_entries(self.solve, self.size, rows, columns)

    def inverse_diagonal(self, rows: Array) -> Array:
        """Entries on the diagonal of Q⁻¹: by solving for each, or all at once from a band that holds Q."""
        count = len(np.unique(rows))
        if isinstance(self.factor, Dense) or count <= FEW_SOLVES:
            return self.inverse_at(rows, rows)
        order = scipy.sparse.csgraph.reverse_cuthill_mckee(self.matrix.tocsr(), symmetric_mode=True)
        place, entries = np.argsort(order), self.matrix.tocoo()
        row, column = place[entries.row], place[entries.col]
        width = 1.0 + (row - column).max()
        if self.size * width**2 > 10 * count * self.factor.nnz:  # dense tiles run ten times as fast
            return self.inverse_at(rows, rows)
        require_memory(
            2 * self.size * width, f"The variance of each of {self.size:,} linked areas", "Use fewer areas."
        )
        return _banded(row, column, entries.data, self.size).precision_diagonal()[place[rows]]


def operator_entries(operator: Callable[[Array], Array], size: int, rows: Array, columns: Array) -> Array:
    """operator(I)[rows, columns], from a few of the columns that are needed at a time."""
    used = np.unique(columns)
    code, parts = np.searchsorted(used, columns), list(chunks(len(used), size))
    images = (operator(1.0 * (np.arange(size)[:, None] == used[part])) for part in parts)
    if len(parts) == 1:
        return next(images)[rows, code]
    rows, code = np.broadcast_arrays(rows, code)
    out = np.empty(rows.shape)
    for part, image in zip(parts, images):
        mine = (code >= part.start) & (code < part.stop)
        out[mine] = image[rows[mine], code[mine] - part.start]
    return out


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
