"""A small matrix for each of many groups. Groups lie on the last axis, so each step is a vector operation."""

import math
from functools import cached_property

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse

#: A column with less than this share of its squared norm left, after those before it, adds no direction.
DEPENDENT = 1e-16
#: Up to this many products take less time than building a sparse matrix.
FEW_PRODUCTS = 20_000


def times(matrices: Array, vectors: Array) -> Array:
    """Each group's matrix (a, b, group) times its vectors (column, b, group)."""
    return np.einsum("abg,cbg->cag", matrices, vectors)


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(0, 1)


def cholesky(matrices: Array) -> tuple[Array, Array]:
    """The lower Cholesky factors, and their inverses."""
    lower, inverse = np.zeros((2, *matrices.shape))
    for j in range(len(matrices)):
        column = (
            matrices[j:, j] - np.einsum("ikg,kg->ig", lower[j:, :j], lower[j, :j]) if j else matrices[:, 0]
        )
        if not column[0].min() > 1e-12:
            raise LinAlgError("not positive definite")
        inverse[j, j] = column[0] ** -0.5
        np.multiply(column, inverse[j, j], out=lower[j:, j])
        if j:
            inverse[j, :j] = np.einsum("kg,kig->ig", lower[j, :j], inverse[:j, :j]) * -inverse[j, j]
    return lower, inverse


class GroupBasis:
    """Within each group, columns = Q · root with Q orthonormal, by Gram-Schmidt.

    Where a group has fewer directions than there are columns, Q and `root` have zeros.
    """

    def __init__(self, groups: Array, columns: Array) -> None:
        q, count = columns.shape[1], int(groups.max()) + 1
        self.groups, self.vectors, self.root = groups, np.array(columns.T, order="C"), np.zeros((q, q, count))
        for j, vector in enumerate(self.vectors):
            for i, earlier in enumerate(self.vectors[:j]):
                self.root[i, j] = np.bincount(groups, earlier * vector)
                vector -= earlier * self.root[i, j].take(groups)
            squares = np.bincount(groups, vector * vector)
            is_new = squares > DEPENDENT * np.square(self.root[:j, j]).sum(axis=0)
            self.root[j, j] = np.sqrt(squares * is_new)
            vector *= (is_new / np.where(is_new, self.root[j, j], 1)).take(groups)

    @cached_property
    def matrix(self) -> Sparse:
        """Q."""
        (q, n), count = self.vectors.shape, self.root.shape[2]
        places = (self.groups + count * np.arange(q)[:, None]).T.ravel()
        return scipy.sparse.csr_array((self.vectors.T.ravel(), places, q * np.arange(n + 1)), (n, q * count))

    def coordinates(self, a: Array) -> Array:
        """Qᵀa, as (column, direction, group)."""
        shape = (a.shape[1], *self.root.shape[1:])
        if a.size * len(self.root) > FEW_PRODUCTS:
            return np.ascontiguousarray((self.matrix.T @ a).T).reshape(shape)
        cells = np.arange(shape[0] * shape[1])[:, None] * shape[2] + self.groups
        return np.bincount(cells.ravel(), (a.T[:, None] * self.vectors).ravel(), math.prod(shape)).reshape(
            shape
        )

    def rows(self, coordinates: Array) -> Array:
        """Q · coordinates."""
        if len(coordinates) * self.vectors.size > FEW_PRODUCTS:
            return self.matrix @ flat(coordinates)
        return np.einsum("can,an->nc", coordinates.take(self.groups, axis=2), self.vectors)

    def covariance(self, effects: Array) -> Array:
        """I + root · effects · rootᵀ: the covariance of the coordinates of white noise plus effects."""
        out = times(self.root, effects @ self.root)
        out += np.eye(len(out))[:, :, None]
        return out


def flat(vectors: Array) -> Array:
    """Vectors (column, direction, group) as a matrix with those columns."""
    return vectors.reshape(len(vectors), vectors.shape[1] * vectors.shape[2]).T
