"""Factors of a Kronecker product, and of one plus noise. Rows are the cells of a grid, in C order.

The first axis of the grid numbers independent groups; each other axis has a matrix.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse, chunks, total
from .dense import SMALLEST_PIVOT
from .factor import Factor
from .marginal import Marginal, Open
from .sparse import operator_entries

type Operator = Callable[[Array], Array]

SPARSE_ROW = 100  # entries in a row of a precision that is worth holding as a sparse matrix


def along_axes(operators: Sequence[Operator], shape: tuple[int, ...], a: Array) -> Array:
    """(I ⊗ A ⊗ B ⊗ …)a, where each operator multiplies a matrix by its own factor."""
    if not a.size:
        return a.copy()
    grid = a.T.reshape(-1, *shape[1:])
    for operator in reversed(operators):  # each turn brings the next axis to the end, where it is contiguous
        image = operator(grid.reshape(-1, grid.shape[-1]).T).T
        grid = np.moveaxis(image.reshape(*grid.shape[:-1], -1), -1, 1)
    return grid.reshape(a.shape[1], -1).T


def _products(matrices: Iterable[Array]) -> list[Operator]:
    return [partial(np.matmul, matrix) for matrix in matrices]


class Links(NamedTuple):
    """The covariances c of new rows with a grid of that many `groups`.

    Each matrix links the new places on an axis with the old, and each new row has a `cell` among the new.
    """

    matrices: list[Array]
    groups: int
    cell: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.groups, *map(len, self.matrices))

    def times(self, a: Array) -> Array:
        """cᵀa for each new row."""
        old = (self.groups, *(matrix.shape[1] for matrix in self.matrices))
        return along_axes(_products(self.matrices), old, a)[self.cell]


def _grouped_block(groups: Array, entries: Callable[[Array, Array], Array]) -> Array | Sparse:
    """The matrix that has entries(i, j) where the sorted groups agree; sparse if there are several."""
    count = len(groups)
    if groups[0] == groups[-1]:
        return entries(np.arange(count)[:, None], np.arange(count))
    first, last = (np.searchsorted(groups, groups, side) for side in ("left", "right"))
    starts = np.append(0, np.cumsum(last - first))
    rows = np.repeat(np.arange(count), last - first)
    columns = np.arange(len(rows)) - starts[rows] + first[rows]
    return scipy.sparse.csr_array((entries(rows, columns), columns, starts), shape=(count, count))


def _sparse_product(groups: int, matrices: list[Array | Sparse]) -> Sparse:
    return reduce(partial(scipy.sparse.kron, format="csr"), matrices, scipy.sparse.eye_array(groups))


class Kronecker(Open):
    """I ⊗ A ⊗ B ⊗ …, from the factors of A, B, …"""

    def __init__(self, factors: Sequence[Factor], groups: int = 1) -> None:
        self.factors, self.shape = factors, (groups, *(factor.size for factor in factors))
        self.size = math.prod(self.shape)
        self.logdet = sum(factor.logdet * (self.size // factor.size) for factor in factors)

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return along_axes([partial(f.whiten, transpose=transpose) for f in self.factors], self.shape, a)

    def color(self, a: Array, transpose: bool = False) -> Array:
        return along_axes([partial(f.color, transpose=transpose) for f in self.factors], self.shape, a)

    def solve(self, a: Array) -> Array:
        return along_axes([factor.solve for factor in self.factors], self.shape, a)

    @cached_property
    def precision(self) -> Sparse | None:
        middles = (factor.solve(np.eye(factor.size, 1, -(factor.size // 2))) for factor in self.factors)
        if math.prod(map(np.count_nonzero, middles)) > SPARSE_ROW:
            return None
        return _sparse_product(
            self.shape[0], [f.gram(scipy.sparse.eye_array(f.size, format="csc")) for f in self.factors]
        )

    def precision_diagonal(self) -> Array:
        return reduce(np.kron, (f.precision_diagonal() for f in self.factors), np.ones(self.shape[0]))

    def explained(self, links: Links, seen: Factor) -> Array:
        """cᵀV⁻¹c for each new row, where `seen` is the factor of the cells that have rows."""
        groups, *places = np.unravel_index(links.cell, links.shape)
        pulls = [factor.solve(matrix.T) for factor, matrix in zip(self.factors, links.matrices)]
        norms = (np.einsum("ij,ji->i", matrix, pull) for matrix, pull in zip(links.matrices, pulls))
        out = reduce(np.multiply, (norm[place] for norm, place in zip(norms, places)))
        if isinstance(seen, Marginal):
            own, *hidden = (at[:, None] for at in np.unravel_index(seen.hidden, self.shape))
            for part in chunks(len(out), len(own)):
                parts = (pull[at, place[part]] for pull, at, place in zip(pulls, hidden, places))
                lost = reduce(np.multiply, parts, own == groups[part])
                out[part] -= np.einsum("ij,ij->j", lost, seen.posterior.solve(lost))
        return out

    def precision_block(self, rows: Array) -> Array | Sparse:
        return self._block([factor.solve for factor in self.factors], rows)

    def whitener_block(self, rows: Array) -> Array | Sparse:
        return self._block([factor.whiten for factor in self.factors], rows)

    def _block(self, operators: list[Operator], rows: Array) -> Array | Sparse:
        groups, *places = np.unravel_index(rows, self.shape)
        tables, codes = [], []
        for operator, size, place in zip(operators, self.shape[1:], places):
            used, code = np.unique(place, return_inverse=True)
            tables.append(operator_entries(operator, size, used[:, None], used))
            codes.append(code)
        if self.shape[0] * math.prod(map(np.count_nonzero, tables)) < np.square(np.bincount(groups)).sum():
            # Chains have sparse precisions, so that even a large hole in the grid is cheap.
            cells = np.ravel_multi_index([groups, *codes], [self.shape[0], *map(len, tables)])
            return _sparse_product(self.shape[0], tables)[cells][:, cells]
        return _grouped_block(
            groups, lambda i, j: reduce(np.multiply, (t[at[i], at[j]] for t, at in zip(tables, codes)))
        )


class NoisyKronecker(Open):
    """diag(weights) ⊗ A ⊗ B ⊗ … + noise · I, from the `spectrum` of each of A, B, …

    The whitener is the symmetric one, so that a whitened value still belongs to its own cell.
    """

    def __init__(self, weights: Array, spectra: Sequence[tuple[Array, Array]], noise: float) -> None:
        self.bases = [vectors for _, vectors in spectra]
        self.values = noise + reduce(np.multiply.outer, (values for values, _ in spectra), weights)
        if not self.values.min() > SMALLEST_PIVOT * self.values.max():
            raise LinAlgError("numerically singular")
        self.shape, self.size = self.values.shape, self.values.size
        self.logdet = float(np.log(self.values).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return self._power(a, -0.5)

    def color(self, a: Array, transpose: bool = False) -> Array:
        return self._power(a, 0.5)

    def solve(self, a: Array) -> Array:
        return self._power(a, -1)

    def precision_diagonal(self) -> Array:
        return self._norms(self.bases)

    def explained(self, links: Links, seen: Factor) -> Array:
        """cᵀV⁻¹c for each new row, where `seen` is the factor of the cells that have rows."""
        norms = self._norms([matrix @ basis for matrix, basis in zip(links.matrices, self.bases)])
        return norms[links.cell] - (seen.lost(links.times) if isinstance(seen, Marginal) else 0)

    def _norms(self, rotated: list[Array]) -> Array:
        squares = _products(map(np.square, rotated))
        return along_axes(squares, self.shape, 1 / self.values.reshape(-1, 1))[:, 0]

    def precision_block(self, rows: Array) -> Array | Sparse:
        return self._block(1 / self.values, rows)

    def whitener_block(self, rows: Array) -> Array | Sparse:
        return self._block(self.values**-0.5, rows)

    def spanning(self, a: Array) -> Array:
        return self._rotated(a) / np.sqrt(self.values).reshape(-1, 1)

    def _rotated(self, a: Array) -> Array:
        return along_axes(_products(basis.T for basis in self.bases), self.shape, a)

    def _power(self, a: Array, power: float) -> Array:
        scaled = self._rotated(a) * self.values.reshape(-1, 1) ** power
        return along_axes(_products(self.bases), self.shape, scaled)

    def _block(self, values: Array, rows: Array) -> Array | Sparse:
        groups, *places = np.unravel_index(rows, self.shape)
        axes = [np.unique(place, return_inverse=True) for place in places]
        bases = [basis[used] for basis, (used, _) in zip(self.bases, axes)]
        return _grouped_block(
            groups, lambda i, j: _entries(values, groups[i], bases, [(at[i], at[j]) for _, at in axes])
        )


def spectrum(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of a positive semidefinite matrix."""
    values, vectors = scipy.linalg.eigh(matrix, check_finite=False, driver="evd")
    if not values[0] >= -1e-10 * values[-1]:
        raise LinAlgError("not positive semidefinite")
    return np.maximum(values, 0), vectors


def _entries(values: Array, groups: Array, bases: list[Array], pairs: list[tuple[Array, Array]]) -> Array:
    """Entries of the matrix with these eigenvalues, between pairs of places on each axis.

    A smooth function of a product has low rank, so the matrix is a short sum of Kronecker products.
    """
    if not bases:
        return values[groups]
    left, sizes, right = scipy.linalg.svd(values.reshape(-1, values.shape[-1]), full_matrices=False)
    return total(
        _entries(size * head.reshape(values.shape[:-1]), groups, bases[:-1], pairs[:-1])
        * ((bases[-1] * tail) @ bases[-1].T)[pairs[-1]]
        for head, size, tail in zip(left.T, sizes, right)
        if size > 4e-16 * sizes[0]
    )
