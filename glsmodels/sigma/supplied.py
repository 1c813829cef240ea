"""A checked, private copy of a supplied matrix: dense, or sparse if it is mostly zeros."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..errors import SigmaError, listing, require_memory
from ..linalg.arrays import Array, Sparse, chunks
from ..linalg.dense import Dense
from ..linalg.factor import Factor
from ..linalg.sparse import components, factor_sparse

ASYMMETRY = 1e-6  # on the scale of correlations; single precision rounds at 1e-7
TILE = 128


class DenseEntries:
    """Keeps the matrix above its diagonal, which leaves the lower triangle free for its factor."""

    is_sparse = False

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.diagonal = matrix, matrix.diagonal().copy()
        self.groups = np.zeros(len(matrix), np.intp)

    def at(self, i: Array, j: Array) -> Array:
        return np.where(i == j, self.diagonal[i], self.matrix[np.minimum(i, j), np.maximum(i, j)])

    def factor(self, positions: Array, noise: Array | None) -> Factor:
        if not _is_everything(positions, len(self.matrix)):
            return Dense(self.at(positions[:, None], positions).T)
        if self._whole is None:
            raise np.linalg.LinAlgError("not positive definite")
        return self._whole

    @cached_property
    def _whole(self) -> Factor | None:
        try:
            return Dense(self.matrix)
        except np.linalg.LinAlgError:
            return None  # remembered, as the attempt has overwritten the lower triangle


class SparseEntries:
    """A symmetric CSR array."""

    is_sparse = True

    def __init__(self, matrix: Sparse) -> None:
        self.matrix, self.diagonal, self.groups = matrix, matrix.diagonal(), components(matrix)

    def at(self, i: Array, j: Array) -> Array:
        i, j = np.broadcast_arrays(i, j)
        if (i == j).all():
            return self.diagonal[i]
        return np.asarray(self.matrix[i.flatten(), j.flatten()]).reshape(i.shape)

    def factor(self, positions: Array, noise: Array | None) -> Factor:
        matrix = _restrict(self.matrix, positions)
        return factor_sparse(
            matrix if noise is None else matrix + scipy.sparse.diags_array(noise), self.groups[positions]
        )


type StoredMatrix = DenseEntries | SparseEntries


def snapshot(
    matrix: Any, kept: Array, labels: pd.Index, may_be_singular: bool, checked: Array | None = None
) -> StoredMatrix:
    """Copy the rows and columns `kept`. Those `checked` (all, by default) must form a covariance."""
    if not scipy.sparse.issparse(matrix):
        matrix = _sparse_if_mostly_zeros(matrix)
    entries: StoredMatrix
    if scipy.sparse.issparse(matrix):
        matrix = _restrict(scipy.sparse.csr_array(matrix, dtype=float, copy=True), kept)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        entries = SparseEntries(matrix)
    else:
        require_memory(
            2 * len(kept) ** 2, f"A dense Σ of {len(kept):,} rows", "Pass it sparse, or as a structure."
        )
        matrix = (
            np.array(matrix, order="K") if _is_everything(kept, len(matrix)) else matrix[np.ix_(kept, kept)]
        )
        entries = DenseEntries(matrix if matrix.flags.f_contiguous else matrix.T)
    labels = labels[kept]
    if checked is not None:
        matrix, labels = _restrict(matrix, checked), labels[checked]
    _check(matrix, labels, may_be_singular)
    return entries


def _is_everything(positions: Array, size: int) -> bool:
    return len(positions) == size and bool((np.diff(positions) > 0).all())


def _restrict(matrix: Any, positions: Array) -> Any:
    return matrix if _is_everything(positions, matrix.shape[0]) else matrix[positions][:, positions]


def _sparse_if_mostly_zeros(matrix: Array) -> Any:
    n = len(matrix)
    sample = matrix[:: max(1, n // 32)]
    if n < 64 or np.count_nonzero(sample) > 0.1 * sample.size:
        return matrix
    matrix = matrix.T if matrix.flags.f_contiguous else matrix
    row, column = np.divmod(np.flatnonzero(matrix != 0), n)
    return scipy.sparse.csr_array(
        (matrix[row, column], column, np.searchsorted(row, np.arange(n + 1))), (n, n)
    )


def _check(matrix: Any, labels: pd.Index, may_be_singular: bool) -> None:
    variance = matrix.diagonal()
    if not np.isfinite(variance).all():
        raise SigmaError(_not_finite(labels[~np.isfinite(variance)]))
    if variance.min() < 0:
        raise SigmaError(
            f"sigma has a negative variance on its diagonal, in rows {listing(labels[variance < 0])}. "
            "It must hold covariances."
        )
    if variance.min() == 0 and not may_be_singular:
        raise SigmaError(
            f"sigma has a zero variance on its diagonal, in rows {listing(labels[variance == 0])}. "
            "It must hold covariances, not distances. If those rows are free of error, pass "
            "Known(..., singular=True)."
        )
    sd = np.sqrt(np.where(variance > 0, variance, variance.max() or 1))
    for i, j in _suspects(matrix):
        above, below = matrix[i, j], matrix[j, i]
        if (bad := ~np.isfinite(above + below)).any():
            raise SigmaError(_not_finite(labels[np.union1d(i[bad], j[bad])]))
        gap = abs(above - below) / (sd[i] * sd[j])
        if gap.max() > ASYMMETRY:
            k = gap.argmax()
            remedy = "Is only one triangle filled?" if above[k] * below[k] == 0 else "Check how it was built."
            raise SigmaError(
                f"sigma is not symmetric: between rows {listing(labels[[i[k], j[k]]])} it holds both "
                f"{above[k]:.8g} and {below[k]:.8g}. {remedy}"
            )


def _suspects(matrix: Any) -> Any:
    """Yield batches of places where an entry is not finite, or differs from its mirror image."""
    if scipy.sparse.issparse(matrix):
        difference = (matrix - matrix.T).tocoo()
        if difference.nnz:
            yield difference.row, difference.col
        return
    sd = np.sqrt(matrix.diagonal())
    for rows, columns in itertools.combinations_with_replacement(chunks(len(matrix), 1, TILE), 2):
        above, below = matrix[rows, columns], matrix[columns, rows].T
        if (above == below).all() and above.max() < np.inf:
            continue
        with np.errstate(invalid="ignore"):
            if not abs(above - below).max() <= ASYMMETRY * sd[rows].min() * sd[columns].min():
                i, j = np.nonzero(above - below)
                yield i + rows.start, j + columns.start


def _not_finite(rows: pd.Index) -> str:
    return f"sigma has NaN or infinite entries in rows {listing(rows)}. Fill them, or leave those rows out."
