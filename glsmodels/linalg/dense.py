"""Cholesky factors of one dense matrix, and of many small ones at once."""

import operator
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse, chunks
from .factor import Factor
from .grouping import Packed, gather
from .lstsq import invert_upper

#: Up to this size, a stack of matrices is quicker than LAPACK's call for each.
SMALL = 48
SMALLEST_PIVOT = 1e-14  # a conditional variance below this share of the variance is rounding error


class Dense(Factor):
    """One Cholesky factorisation, in place: only the lower triangle of a Fortran array changes."""

    def __init__(self, matrix: Array) -> None:
        self.lower, info = scipy.linalg.lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=False)
        if info:
            raise LinAlgError("not positive definite")
        self.size = len(matrix)
        self.logdet = 2 * float(np.log(self.lower.diagonal()).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if a.shape[1] == 1:
            return scipy.linalg.blas.dtrsv(self.lower, a[:, 0], lower=True, trans=transpose)[:, None]
        return scipy.linalg.blas.dtrsm(1.0, self.lower, a, lower=True, trans_a=transpose)

    def color(self, a: Array, transpose: bool = False) -> Array:
        return scipy.linalg.blas.dtrmm(1.0, self.lower, a, lower=True, trans_a=transpose)

    def inverse(self) -> Array:
        """V⁻¹."""
        inverse = scipy.linalg.lapack.dpotri(self.lower, lower=True)[0]
        for part in chunks(self.size, 1, 64):  # mirror the lower triangle, in strips that stay in cache
            inverse[part, part] = np.tril(inverse[part, part]) + np.tril(inverse[part, part], -1).T
            inverse[part, part.stop :] = inverse[part.stop :, part].T
        return inverse.T

    def precision_diagonal(self) -> Array:
        return scipy.linalg.lapack.dpotri(self.lower, lower=True)[0].diagonal().copy()


def product(a: Array, b: Array) -> Array:
    """a @ b for stacks of matrices.

    NumPy and SciPy each bring a BLAS whose threads spin for a while after a call. Large products go
    through SciPy's, like the factorisations around them, so that the two do not fight for the cores.
    """
    if len(a) > 1 or len(b) > 1 or max(a.size, b.size, a.shape[1] * b.shape[2]) < 5000:
        return a @ b
    left, right = (m[0].T if m[0].flags.c_contiguous else m[0] for m in (a, b))
    flipped = [not m[0].flags.c_contiguous for m in (b, a)]
    return scipy.linalg.blas.dgemm(1.0, right, left, trans_a=flipped[0], trans_b=flipped[1]).T[None]


def each(stack: Array, which: Array) -> Array:
    """stack[which], left to broadcasting when there is only one."""
    return stack if len(stack) == 1 else stack[which]


class SmallStack:
    """Cholesky factors of a stack of small matrices. Group g of the data uses matrix which[g]."""

    product = staticmethod(operator.matmul)

    def __init__(self, matrices: Array) -> None:
        self.lower = np.linalg.cholesky(matrices)
        self.pivots = self.lower.diagonal(axis1=1, axis2=2) ** 2

    @cached_property
    def whitener(self) -> Array:
        count, m, _ = self.lower.shape
        if m > SMALL:
            return np.array([invert_upper(lower.T).T for lower in self.lower])
        if count < 4 * m:
            return np.linalg.inv(self.lower)
        out = np.zeros_like(self.lower)
        for i in range(m):
            out[:, i, :i] = -(self.lower[:, i, None, :i] @ out[:, :i, :i])[:, 0]
            out[:, i, i] = 1
            out[:, i, : i + 1] /= self.lower[:, i, i, None]
        return out

    def whiten(self, a: Array, which: Array, transpose: bool = False) -> Array:
        return each(self.whitener.mT if transpose else self.whitener, which) @ a

    def color(self, a: Array, which: Array, transpose: bool = False) -> Array:
        return each(self.lower.mT if transpose else self.lower, which) @ a

    def inverse(self) -> Array:
        return self.whitener.mT @ self.whitener


class LargeStack:
    """The same for matrices large enough that LAPACK's own calls dominate. Overwrites them."""

    product = staticmethod(product)

    def __init__(self, matrices: Array) -> None:
        self.factors = [Dense(matrix.T) for matrix in matrices]
        self.pivots = np.array([factor.lower.diagonal() for factor in self.factors]) ** 2

    def whiten(self, a: Array, which: Array, transpose: bool = False) -> Array:
        return np.array([self.factors[i].whiten(rows, transpose) for i, rows in zip(which, a)])

    def color(self, a: Array, which: Array, transpose: bool = False) -> Array:
        return np.array([self.factors[i].color(rows, transpose) for i, rows in zip(which, a)])

    def inverse(self) -> Array:
        inverses = [factor.inverse() for factor in self.factors]
        return inverses[0][None] if len(inverses) == 1 else np.array(inverses)


type Stack = SmallStack | LargeStack


def factor_stack(matrices: Array, present: Array, small: int = SMALL) -> Stack:
    """Factor a stack of matrices, with the identity in the slots that are not `present`."""
    m = present.shape[1]
    if not present.all():
        matrices = np.where(present[:, :, None] & present[:, None, :], matrices, np.eye(m))
    variance = matrices.diagonal(axis1=1, axis2=2).copy()
    stack = SmallStack(matrices) if m <= small else LargeStack(matrices)
    if not (stack.pivots > SMALLEST_PIVOT * variance).all():
        raise LinAlgError("numerically singular")
    return stack


class BlockDiagonal(Factor):
    """Independent groups, as batches of (rows padded with -1, which matrix each group uses, stack)."""

    def __init__(self, batches: Sequence[tuple[Array, Array, Stack]], size: int) -> None:
        self.batches, self.size = batches, size
        self.logdet = sum(float(np.log(stack.pivots).sum(axis=1)[which].sum()) for _, which, stack in batches)

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return self._place([s.whiten(gather(a, rows), which, transpose) for rows, which, s in self.batches])

    def color(self, a: Array, transpose: bool = False) -> Array:
        return self._place([s.color(gather(a, rows), which, transpose) for rows, which, s in self.batches])

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        blocks = np.empty(self.size + 1, np.intp)
        for rows, _, _ in self.batches:
            blocks[rows] = rows.max(axis=1, keepdims=True)
        packed = Packed(a, blocks[:-1])
        return packed.unpack(self.whiten(packed.dense, transpose), blocks[:-1]).tocsc()

    def precision_diagonal(self) -> Array:
        return self._place([s.inverse().diagonal(axis1=1, axis2=2)[which] for _, which, s in self.batches])

    def _place(self, values: list[Array]) -> Array:
        out = np.empty((self.size + 1, *values[0].shape[2:]))  # padding lands in the last row
        for (rows, _, _), value in zip(self.batches, values):
            out[rows] = value
        return out[:-1]
