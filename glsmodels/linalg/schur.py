"""The normal equations of dummies: one factor is eliminated exactly, and the rest solve what remains."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..errors import require_memory
from .arrays import Array, Sparse, chunks
from .iterative import conjugate_gradients
from .lstsq import invert_upper
from .sparse import SparseCholesky, sparse_cholesky

FEW_LEVELS = 400  # up to here a dense factor is cheaper than iterating
DENSE_LEVELS = 5000  # a sparse factor of a well-connected graph fills in, and is then the slower
REDUNDANT = 1e-10  # a level with less than this share of its squares left is spanned by the others
TOLERANCE = 1e-12


class Schur:
    """Solves DᵀV⁻¹D · table = sums, from the `products` of `Dummies`.

    With `has_head`, the first factor's own block is diagonal, and it is eliminated. Of the other
    levels, those that are not `free` are held at zero. Each has a column of `shifts`, a null vector
    that is 1 there and 0 at the other held levels.
    """

    def __init__(self, products: Sequence[Any], has_head: bool, free: Array, shifts: Sparse) -> None:
        blocks = _symmetric(products)
        self.head = blocks[0][0] if has_head else np.zeros(0)
        rest = [[_sparse(block) for block in row[has_head:]] for row in blocks[has_head:]]
        self.corner = scipy.sparse.block_array(rest, format="csr") if rest else scipy.sparse.csr_array((0, 0))
        self.cross: Any = _side_by_side(blocks[0][1:] if has_head else [], len(self.head), len(free))
        self.free, self.shifts = free, shifts
        #: The head's means of the other dummies.
        self.means = scipy.sparse.diags_array(1 / self.head) @ self.cross

    def solve(self, sums: Array, squares: Array) -> Array:
        """The table, to an accuracy that is relative to the `squares` of the columns that were summed."""
        top, bottom = np.split(sums, [len(self.head)])
        return self._table(top, self._solve_rest(bottom - self.means.T @ top, squares))

    def _table(self, top: Array | float, rest: Array) -> Array:
        return np.vstack([top / self.head[:, None] - self.means @ rest, rest])

    @cached_property
    def _matrix(self) -> Array | Sparse:
        return self.corner - self.cross.T @ self.means

    @cached_property
    def _is_thin(self) -> bool:
        """Whether the head's levels meet so few others that the complement is as sparse as its parts."""
        if not scipy.sparse.issparse(self.cross):
            return False
        return np.square(np.diff(self.cross.indptr), dtype=float).sum() < 4 * self.cross.nnz

    def _times(self, a: Array) -> Array:
        """The Schur complement times a."""
        if self._is_thin:
            return self._matrix @ a
        return self.corner @ a - self.means.T @ (self.cross @ a)

    def _solve_rest(self, sums: Array, squares: Array) -> Array:
        """By conjugate gradients. Levels linked in long chains defeat them, but have a sparse factor.

        Held levels would slow them threefold, so all levels move, and the solution is shifted afterwards.
        """
        if len(self.free) <= FEW_LEVELS:
            return self._direct.solve(sums)
        own = self.corner.diagonal()
        left = self._matrix.diagonal() if self._is_thin else own - (self.cross * self.means).sum(axis=0)
        weight = (1 / np.where(left > REDUNDANT * own, left, np.inf))[:, None]
        floor, patience = TOLERANCE**2 * squares, 300 + len(left) // 100
        balanced = sums.copy()
        balanced[~self.free] -= self.shifts.T @ sums
        rest, is_solved = conjugate_gradients(self._times, lambda a: weight * a, balanced, floor, patience)
        if is_solved:
            return rest - self.shifts @ rest[~self.free]
        return conjugate_gradients(self._times, self._direct.solve, sums, floor, 10)[0]

    @cached_property
    def _direct(self) -> Any:
        return self._factored(_Pivoted if len(self.free) <= DENSE_LEVELS else _Ridged)

    def _factored(self, kind: Any) -> Any:
        return kind(self._matrix, np.sqrt(self.corner.diagonal()), self.free)

    @property
    def diagonal(self) -> Array:
        return np.append(self.head, self.corner.diagonal())

    @property
    def rank(self) -> int:
        return len(self.head) + len(self._direct.pivots)

    @property
    def logdet(self) -> float:
        """log|DᵀV⁻¹D| over independent dummies."""
        return float(np.log(self.head).sum() + 2 * np.log(self._direct.pivots).sum())

    @cached_property
    def _root(self) -> Array:
        """R with RRᵀ the inverse of the Schur complement."""
        return (self._direct if len(self.free) <= DENSE_LEVELS else self._factored(_Pivoted)).root()

    def basis(self) -> Array:
        """A table that makes the other dummies orthonormal, and orthogonal to the head's."""
        return self._table(0.0, self._root)

    def variance(self, rows: Array | Sparse) -> Array:
        """The diagonal of rows · (DᵀV⁻¹D)⁻ · rowsᵀ."""
        top, bottom = rows[:, : len(self.head)], rows[:, len(self.head) :]
        out = (top * top) @ (1 / self.head)
        for part in chunks(len(out), len(self.free)):
            rest = bottom[part] - top[part] @ self.means
            if len(out) < len(self.free) / 10:  # a few solves cost less than the inverse
                rest = _dense(rest).T
                squares = (1 / self.corner.diagonal()) @ np.square(rest)
                out[part] += np.einsum("ij,ij->j", rest, self._solve_rest(rest, squares))
            else:
                out[part] += np.square(rest @ self._root).sum(axis=1)
        return out

    def null_table(self) -> Array:
        """A random table with D · table = 0. Sums of effects that are estimable are zero in it."""
        draw = np.random.default_rng(0).standard_normal((len(self.free), 1))
        return self._table(0.0, draw - self._solve_rest(self._times(draw), self.corner.diagonal() @ draw**2))

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_matrix", "_direct", "_root")
        }


class _Pivoted:
    """A dense Cholesky factor of the `free` levels, less the redundant. `sd` gives each one's own size."""

    def __init__(self, matrix: Array | Sparse, sd: Array, free: Array) -> None:
        require_memory(
            4 * len(sd) ** 2,
            f"Inverting the products of {len(sd):,} absorbed levels",
            "Ask for what needs no leverage, such as cov_type='cluster' or 'HC1'.",
        )
        self.size, self.kept, self.upper = len(sd), np.zeros(0, np.intp), np.zeros((0, 0))
        scaled = _dense(matrix) * (free / sd) * (free / sd)[:, None]
        if not np.isfinite(scaled).all():
            raise LinAlgError("the dummies' products overflow")
        if scaled.diagonal().max(initial=0) > REDUNDANT:
            upper, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled.T, REDUNDANT, overwrite_a=True)
            self.kept = order[:rank] - 1
            self.upper = np.triu(upper[:rank, :rank]) * sd[self.kept]
        self.pivots = self.upper.diagonal()

    def solve(self, a: Array) -> Array:
        out = np.zeros(a.shape)
        if len(self.kept):
            out[self.kept] = scipy.linalg.cho_solve((self.upper, False), a[self.kept], check_finite=False)
        return out

    def root(self) -> Array:
        out = np.zeros((self.size, len(self.kept)))
        out[self.kept] = invert_upper(self.upper)
        return out


class _Ridged:
    """The same as a sparse factor, in which a slight ridge stands in for pivoting."""

    def __init__(self, matrix: Array | Sparse, sd: Array, free: Array) -> None:
        ridged = _sparse(matrix) + _sparse(1e-13 * sd**2)
        lower, order = sparse_cholesky(ridged[free][:, free])
        self.factor, self.kept, pivots = SparseCholesky(lower), np.flatnonzero(free)[order], lower.diagonal()
        # A redundant level's pivot gathers the ridges of all the levels that span it.
        self.pivots = pivots[(pivots / sd[self.kept]) ** 2 > 1e-12 * len(sd)]

    def solve(self, a: Array) -> Array:
        out = np.zeros(a.shape)
        out[self.kept] = self.factor.solve(a[self.kept])
        return out


def _symmetric(products: Sequence[Any]) -> list[list[Any]]:
    """All blocks of a symmetric matrix, from those on and above the diagonal, column by column."""
    count = int(np.sqrt(2 * len(products)))
    return [
        [products[j * (j + 1) // 2 + i] if i <= j else products[i * (i + 1) // 2 + j].T for j in range(count)]
        for i in range(count)
    ]


def _side_by_side(blocks: Sequence[Any], height: int, width: int) -> Array | Sparse:
    if not blocks:
        return np.zeros((height, width))
    if any(map(scipy.sparse.issparse, blocks)):
        return scipy.sparse.hstack([_sparse(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def _sparse(block: Any) -> Sparse:
    return scipy.sparse.csr_array(scipy.sparse.diags_array(block) if block.ndim == 1 else block)


def _dense(block: Any) -> Array:
    return block.toarray() if scipy.sparse.issparse(block) else block
