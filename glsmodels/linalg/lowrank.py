"""A factor plus random intercepts, nested or crossed, without an n × n matrix."""

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse, chunks
from .dense import Dense
from .factor import Factor
from .sparse import sparse_cholesky, triangular_solve


class Nested(Factor):
    """base + variance · llᵀ within each group, where no block of `base` crosses a group.

    After whitening by the base, each group is I + variance · uuᵀ, whose root only stretches u.
    The variance may be negative.
    """

    def __init__(self, base: Factor, groups: Array, loading: Array, variance: float) -> None:
        self.base, self.groups, self.size = base, groups, base.size
        self.direction = base.whiten(loading[:, None])[:, 0]
        growth = 1 + variance * np.bincount(groups, self.direction**2)
        if not growth.min() > 1e-12:
            raise LinAlgError("not positive definite")
        self.logdet = base.logdet + float(np.log(growth).sum())
        self.root = np.sqrt(growth)
        self.stretch = variance / (1 + self.root)
        self.variance = variance

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self.base.whiten(self._move(a, -self.stretch / self.root), transpose)
        return self._move(self.base.whiten(a), -self.stretch / self.root)

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self._move(self.base.color(a, transpose), self.stretch)
        return self.base.color(self._move(a, self.stretch))

    def precision_diagonal(self) -> Array:
        pull = self.base.whiten(self.direction[:, None], transpose=True)[:, 0]
        return self.base.precision_diagonal() - self.variance * (pull / self.root[self.groups]) ** 2

    def _move(self, a: Array, amount: Array) -> Array:
        """(I + amount · uuᵀ)a, group by group."""
        out = np.empty(a.shape, order="F")
        for column, target in zip(a.T, out.T):
            along = amount * np.bincount(self.groups, self.direction * column)
            np.add(column, self.direction * along[self.groups], out=target)
        return out


class LowRank(Factor):
    """base + ZZᵀ for a sparse Z, by Andrews' square-root update.

    With U the whitened Z and I + UᵀU = MMᵀ, the root of I + UUᵀ is I + U(M + I)⁻¹Uᵀ.
    """

    def __init__(self, base: Factor, loadings: Sparse) -> None:
        self.base, self.size = base, base.size
        self.u = base.whiten_sparse(loadings)
        identity = scipy.sparse.eye_array(self.u.shape[1])
        core = self.u.T @ self.u + identity
        if core.shape[0] <= 500 or core.nnz > 0.2 * core.shape[0] ** 2:
            self.lower = np.tril(Dense(core.toarray(order="F")).lower)
        else:
            self.lower, order = sparse_cholesky(core, "NATURAL")
            self.u = self.u[:, order]
        self.shifted = self.lower + identity
        self.logdet = base.logdet + 2 * float(np.log(self.lower.diagonal()).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            weights = _solve(self.lower, _solve(self.shifted, self.u.T @ a), transpose)
            return self.base.whiten(a - self.u @ weights, transpose)
        a = self.base.whiten(a)
        return a - self.u @ _solve(self.shifted, _solve(self.lower, self.u.T @ a), transpose=True)

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            a = self.base.color(a, transpose)
            return a + self.u @ _solve(self.shifted, self.u.T @ a, transpose)
        return self.base.color(a + self.u @ _solve(self.shifted, self.u.T @ a))

    def precision_diagonal(self) -> Array:
        q = self.u.shape[1]
        out = self.base.precision_diagonal()
        for part in chunks(q, self.size):
            weights = _solve(self.lower, np.eye(q, part.stop - part.start, -part.start), transpose=True)
            out = out - np.square(self.base.whiten(self.u @ weights, transpose=True)).sum(axis=1)
        return out


def _solve(lower: Array | Sparse, a: Array, transpose: bool = False) -> Array:
    if scipy.sparse.issparse(lower):
        return triangular_solve(lower, a, transpose)
    return scipy.linalg.solve_triangular(lower, a, lower=True, trans=int(transpose), check_finite=False)
