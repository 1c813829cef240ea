"""A factor plus random effects, nested or crossed, without an n × n matrix."""

import numpy as np
import scipy

from .arrays import Array, Sparse, chunks
from .dense import Dense
from .factor import Factor
from .pergroup import GroupBasis, cholesky, times, transposed
from .sparse import sparse_cholesky, triangular_solve


class Nested(Factor):
    """base + ZΨZᵀ within each group, where no block of `base` crosses a group. Ψ may be indefinite.

    After whitening by the base, each group differs from the identity only in the span of its Z.
    """

    def __init__(self, base: Factor, groups: Array, loadings: Array, effects: Array) -> None:
        self.base, self.size = base, base.size
        self.basis = GroupBasis(groups, base.whiten(loadings))
        self.lower, self.inverse = cholesky(self.basis.covariance(effects))
        self.identity = np.eye(len(effects))[:, :, None]
        self.logdet = base.logdet + 2 * float(np.log(self.lower.diagonal()).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self.base.whiten(self._move(a, transposed(self.inverse)), transpose)
        return self._move(self.base.whiten(a), self.inverse)

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self._move(self.base.color(a, transpose), transposed(self.lower))
        return self.base.color(self._move(a, self.lower))

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        changes = (transposed(self.inverse) if transpose else self.inverse) - self.identity
        change = scipy.sparse.block_array([[scipy.sparse.diags_array(own) for own in row] for row in changes])
        a = a if transpose else self.base.whiten_sparse(a)
        a = (a + self.basis.matrix @ (change @ (self.basis.matrix.T @ a))).tocsc()
        return self.base.whiten_sparse(a, transpose) if transpose else a

    def precision_diagonal(self) -> Array:
        pull = self.base.whiten(self.basis.vectors.T, transpose=True).T
        kept = np.einsum("abn,bn->an", self.inverse.take(self.basis.groups, axis=2), pull)
        return self.base.precision_diagonal() + (kept**2 - pull**2).sum(axis=0)

    def _move(self, a: Array, matrices: Array) -> Array:
        """Apply each group's matrix within its span."""
        return a + self.basis.rows(times(matrices - self.identity, self.basis.coordinates(a)))


class _Arrow:
    """A lower triangular matrix whose leading block is diagonal, as the first factor's levels make it."""

    def __init__(self, head: Array, border: Sparse, corner: Array | Sparse) -> None:
        self.head, self.border, self.corner = head, border, corner

    def plus_identity(self) -> _Arrow:
        return _Arrow(self.head + 1, self.border, self.corner + scipy.sparse.eye_array(self.corner.shape[0]))

    def solve(self, a: Array, transpose: bool = False) -> Array:
        top, bottom = a[: len(self.head)], a[len(self.head) :]
        if transpose:
            bottom = self.solve_corner(bottom, transpose)
            return np.vstack([(top - self.border.T @ bottom) / self.head[:, None], bottom])
        top = top / self.head[:, None]
        return np.vstack([top, self.solve_corner(bottom - self.border @ top)])

    def solve_corner(self, a: Array, transpose: bool = False) -> Array:
        if scipy.sparse.issparse(self.corner):
            return triangular_solve(self.corner, a, transpose)
        return scipy.linalg.solve_triangular(
            self.corner, a, lower=True, trans=int(transpose), check_finite=False
        )


class LowRank(Factor):
    """base + ZZᵀ for a sparse Z, by Andrews' square-root update.

    With U the whitened Z and I + UᵀU = MMᵀ, the root of I + UUᵀ is I + U(M + I)⁻¹Uᵀ.
    """

    def __init__(self, base: Factor, loadings: Sparse) -> None:
        self.base, self.size = base, base.size
        u = base.whiten_sparse(loadings)
        core = (u.T @ u + scipy.sparse.eye_array(u.shape[1])).tocsc()
        entries = core.tocoo()
        lead = int(entries.row[entries.row > entries.col].min(initial=u.shape[1] - 1))
        head = np.sqrt(core.diagonal()[:lead])
        border = (core[lead:, :lead] @ scipy.sparse.diags_array(1 / head)).tocsr()
        rest = core[lead:, lead:] - border @ border.T
        if rest.shape[0] <= 1000 or rest.nnz > 0.02 * rest.shape[0] ** 2:
            corner, order = np.tril(Dense(rest.toarray(order="F")).lower), np.arange(rest.shape[0])
        else:
            corner, order = sparse_cholesky(rest)
        self.order = np.append(np.arange(lead), lead + order)
        self.u, self.lower = u[:, self.order], _Arrow(head, border[order], corner)
        self.shifted = self.lower.plus_identity()
        self.logdet = base.logdet + 2 * float(np.log(head).sum() + np.log(corner.diagonal()).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            weights = self.lower.solve(self.shifted.solve(self.u.T @ a), transpose)
            return self.base.whiten(a - self.u @ weights, transpose)
        a = self.base.whiten(a)
        return a - self.u @ self.shifted.solve(self.lower.solve(self.u.T @ a), transpose=True)

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            a = self.base.color(a, transpose)
            return a + self.u @ self.shifted.solve(self.u.T @ a, transpose)
        return self.base.color(a + self.u @ self.shifted.solve(self.u.T @ a))

    def effect_variance(self, loadings: Sparse) -> Array:
        """The variance of each row of loadings times the effects, given all rows."""
        lower, loadings = self.lower, loadings[:, self.order].tocsr()
        lead = len(lower.head)
        top = loadings[:, :lead] @ scipy.sparse.diags_array(1 / lower.head)
        out, coupling = top.power(2).sum(axis=1), lower.border.T.tocsr()
        for part in chunks(len(out), lower.corner.shape[0]):
            bottom = (loadings[part, lead:] - top[part] @ coupling).toarray()
            out[part] += np.square(lower.solve_corner(bottom.T)).sum(axis=0)
        return out

    def precision_diagonal(self) -> Array:
        pull = self.base.whiten_sparse(self.u, transpose=True)
        return self.base.precision_diagonal() - self.effect_variance(pull[:, np.argsort(self.order)])
