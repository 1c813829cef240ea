"""Some rows of a larger covariance, with the others integrated out."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from .arrays import Array, Sparse, chunks
from .factor import Factor, permuted
from .grouping import sort_order
from .sparse import Definite, sparse_lu


class Open(Factor):
    """A factor that can show blocks of its precision and its whitener, so that rows can be taken out."""

    @property
    def precision(self) -> Sparse | None:
        """V⁻¹ as a CSR array, if it is sparse."""
        return None

    def gram(self, a: Sparse) -> Sparse | Array:
        return _gram_by_solves(self, a) if self.precision is None else a.T @ (self.precision @ a)

    @abstractmethod
    def precision_block(self, rows: Array) -> Array | Sparse:
        """V⁻¹ on these rows and columns."""

    @abstractmethod
    def whitener_block(self, rows: Array) -> Array | Sparse:
        """T on these rows and columns."""


class Marginal(Factor):
    """The rows `seen` of `whole`, in that order.

    Give each hidden row its conditional mean, and whiten all: the result has the right cross-products,
    but too many rows. It is orthogonal to the hidden columns of T, so that a rotation makes it fit.
    """

    def __init__(self, whole: Open, seen: Array) -> None:
        self.whole, self.seen, self.size = whole, seen, len(seen)
        self.hidden = np.flatnonzero(np.bincount(seen, minlength=whole.size) == 0)
        #: The precision of the hidden rows, given the others.
        self.posterior = Definite(whole.precision_block(self.hidden))
        self.logdet = whole.logdet + self.posterior.logdet

    def filled(self, a: Array) -> Array:
        """All rows of the whole: `a` where it is seen, and its conditional mean elsewhere."""
        out = self._spread(a, self.seen)
        out[self.hidden] = -self.posterior.solve(self.whole.solve(out)[self.hidden])
        return out

    def dummies(self) -> Array:
        """Columns that span the hidden rows of the whole, and are orthonormal once whitened."""
        return self._spread(
            self.posterior.solve(np.eye(len(self.hidden)) @ self.posterior.root().T), self.hidden
        )

    def spanning(self, a: Array) -> Array:
        return self.whole.spanning(self.filled(a))

    def gram(self, a: Sparse) -> Sparse | Array:
        if self.whole.precision is None:
            return _gram_by_solves(self, a)
        spread = scipy.sparse.csc_array(
            (a.data, self.seen[a.indices], a.indptr), (self.whole.size, a.shape[1])
        )
        cross = (self.whole.precision[self.hidden] @ spread).tocsc()
        lost = (
            scipy.sparse.csc_array(self.posterior.solve(cross[:, part].toarray()))
            for part in chunks(a.shape[1], len(self.hidden))
        )
        return self.whole.gram(spread) - cross.T @ scipy.sparse.hstack(list(lost))

    def solve(self, a: Array) -> Array:
        return self.whole.solve(self.filled(a))[self.seen]

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if not transpose:
            return self._shorten(self.whole.whiten(self.filled(a)))
        pull = self.whole.whiten(self._lengthen(a), transpose)
        pull -= self.whole.solve(self._spread(self.posterior.solve(pull[self.hidden]), self.hidden))
        return pull[self.seen]

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self._shorten(self.whole.color(self._spread(a, self.seen), transpose))
        return self.whole.color(self._lengthen(a))[self.seen]

    def precision_diagonal(self) -> Array:
        return (self.whole.precision_diagonal() - self.lost(lambda a: a))[self.seen]

    def lost(self, products: Callable[[Array], Array]) -> Array:
        """What cᵀV⁻¹c loses with the hidden rows, for vectors c on the whole; `products` gives each cᵀa."""
        count = len(self.hidden)
        lost: Any = 0
        for part in chunks(count, self.whole.size):
            units = np.eye(count, part.stop - part.start, -part.start)
            plain, solved = (
                products(self.whole.solve(self._spread(a, self.hidden)))
                for a in (units, self.posterior.solve(units))
            )
            lost = lost + np.einsum("ij,ij->i", plain, solved)
        return lost

    def _spread(self, a: Array, rows: Array) -> Array:
        out = np.zeros((self.whole.size, a.shape[1]))
        out[rows] = a
        return out

    @cached_property
    def _rotation(self) -> _Regular:
        core = self.posterior.root() + self.whole.whitener_block(self.hidden)
        return _Regular(
            core, np.argsort(self.posterior.factor.perm_c) if scipy.sparse.issparse(core) else None
        )

    def _shorten(self, a: Array) -> Array:
        """Rotate whitened rows of the whole onto the rows that are seen."""
        turn = self._spread(self._rotation.solve(a[self.hidden]), self.hidden)
        return (a - self.whole.whiten(turn))[self.seen]

    def _lengthen(self, a: Array) -> Array:
        """The transpose of `_shorten`."""
        out = self._spread(a, self.seen)
        out[self.hidden] = -self._rotation.solve(self.whole.whiten(out, transpose=True)[self.hidden], True)
        return out


def _gram_by_solves(factor: Factor, a: Sparse) -> Array:
    return np.hstack([a.T @ factor.solve(a[:, part].toarray()) for part in chunks(a.shape[1], factor.size)])


class _Regular:
    """Solves with a square matrix; a sparse one is factored in the given order."""

    def __init__(self, matrix: Array | Sparse, order: Array | None) -> None:
        self.order = order
        if order is None:
            self.lu = scipy.linalg.lu_factor(matrix, check_finite=False)
        else:
            self.lu = sparse_lu(matrix[order][:, order], is_ordered=True)

    def solve(self, a: Array, transpose: bool = False) -> Array:
        if self.order is None:
            return scipy.linalg.lu_solve(self.lu, a, trans=int(transpose), check_finite=False)
        out = np.empty(a.shape)
        out[self.order] = self.lu.solve(a[self.order], "T" if transpose else "N")
        return out


def restricted(whole: Open, seen: Array) -> Factor:
    """The factor of some or all rows of `whole`, in the order of `seen`."""
    return Marginal(whole, seen) if len(seen) < whole.size else permuted(whole, sort_order([seen], len(seen)))
