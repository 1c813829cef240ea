"""The interface of a factored covariance, and the ways to combine factors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse, chunks, total
from .lstsq import triangle


class Factor(ABC):
    """A covariance V = LLᵀ, with whitener T = L⁻¹.

    Methods take an n × c array and leave it unchanged. Constructors raise `LinAlgError` unless V
    is positive definite. T never mixes rows that V keeps in independent groups.
    """

    size: int
    logdet: float

    @abstractmethod
    def whiten(self, a: Array, transpose: bool = False) -> Array:
        """Ta, or Tᵀa."""

    @abstractmethod
    def color(self, a: Array, transpose: bool = False) -> Array:
        """La, or Lᵀa."""

    def solve(self, a: Array) -> Array:
        """V⁻¹a."""
        return self.whiten(self.whiten(a), transpose=True)

    def spanning(self, a: Array) -> Array:
        """A matrix with the cross-products of Ta, of any height."""
        return self.whiten(a)

    def triangle(self, a: Array) -> Array:
        """The R of the QR factorisation of Ta."""
        return triangle(self.spanning(a))

    def gram(self, a: Sparse) -> Sparse | Array:
        """aᵀV⁻¹a, for a sparse CSC array."""
        whitened = self.whiten_sparse(a)
        if whitened.nnz > 0.05 * np.prod(a.shape):
            whitened = whitened.toarray()
        return whitened.T @ whitened

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        """The same as `whiten`, for a sparse CSC array."""
        parts = (self.whiten(a[:, part].toarray(), transpose) for part in chunks(a.shape[1], self.size))
        return scipy.sparse.hstack([scipy.sparse.csc_array(part) for part in parts], format="csc")

    def precision_diagonal(self) -> Array:
        """The diagonal of V⁻¹."""
        n = self.size
        units = (np.eye(n, part.stop - part.start, -part.start) for part in chunks(n, n))
        return np.concatenate([np.square(self.whiten(unit)).sum(axis=0) for unit in units])

    def is_singular(self, variance: Array) -> bool:
        """Whether the correlation matrix is singular to working precision, by one inverse iteration."""
        sd = np.sqrt(variance)[:, None]
        probe = np.random.default_rng(0).standard_normal(sd.shape)
        image = sd * self.solve(sd * probe)
        return not np.vdot(image, image) < 1e12 * np.vdot(probe, image)


class Diagonal(Factor):
    """Independent rows."""

    def __init__(self, variance: Array) -> None:
        if not variance.min() > 0:
            raise LinAlgError("a variance is not positive")
        self.size = len(variance)
        self.logdet = float(np.log(variance).sum())
        self.weight = (1 / np.sqrt(variance))[:, None]

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return a * self.weight

    def color(self, a: Array, transpose: bool = False) -> Array:
        return a / self.weight

    def triangle(self, a: Array) -> Array:
        return triangle(a, self.weight)

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        return scipy.sparse.csc_array((a.data * self.weight[a.indices, 0], a.indices, a.indptr), a.shape)

    def precision_diagonal(self) -> Array:
        return self.weight[:, 0] ** 2


class Composed(Factor):
    """L = outer · inner: `inner` factors what is left after whitening by `outer`."""

    def __init__(self, outer: Factor, inner: Factor) -> None:
        self.outer, self.inner = outer, inner
        self.size = outer.size
        self.logdet = outer.logdet + inner.logdet

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        first, second = (self.inner, self.outer) if transpose else (self.outer, self.inner)
        return second.whiten(first.whiten(a, transpose), transpose)

    def color(self, a: Array, transpose: bool = False) -> Array:
        first, second = (self.outer, self.inner) if transpose else (self.inner, self.outer)
        return second.color(first.color(a, transpose), transpose)

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        first, second = (self.inner, self.outer) if transpose else (self.outer, self.inner)
        return second.whiten_sparse(first.whiten_sparse(a, transpose), transpose)

    def solve(self, a: Array) -> Array:
        return self.outer.whiten(self.inner.solve(self.outer.whiten(a)), transpose=True)

    def spanning(self, a: Array) -> Array:
        return self.inner.spanning(self.outer.whiten(a))

    def gram(self, a: Sparse) -> Sparse | Array:
        return self.inner.gram(self.outer.whiten_sparse(a))


class Scaled(Composed):
    """A factor whose rows and columns are multiplied by standard deviations."""

    def __init__(self, variance: Array, inner: Factor) -> None:
        super().__init__(Diagonal(variance), inner)

    def precision_diagonal(self) -> Array:
        return self.outer.precision_diagonal() * self.inner.precision_diagonal()


class Scattered(Factor):
    """Independent factors, each on its own rows in its own order."""

    def __init__(self, parts: Sequence[tuple[Array, Factor]]) -> None:
        self.parts = parts
        self.size = sum(factor.size for _, factor in parts)
        self.logdet = sum(factor.logdet for _, factor in parts)

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return self._place([factor.whiten(a[rows], transpose) for rows, factor in self.parts])

    def color(self, a: Array, transpose: bool = False) -> Array:
        return self._place([factor.color(a[rows], transpose) for rows, factor in self.parts])

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        parts = [factor.whiten_sparse(a[rows], transpose) for rows, factor in self.parts]
        places = np.argsort(np.concatenate([rows for rows, _ in self.parts]))
        return scipy.sparse.vstack(parts, format="csr")[places].tocsc()

    def solve(self, a: Array) -> Array:
        return self._place([factor.solve(a[rows]) for rows, factor in self.parts])

    def gram(self, a: Sparse) -> Sparse | Array:
        return total(factor.gram(a[rows]) for rows, factor in self.parts)

    def precision_diagonal(self) -> Array:
        return self._place([factor.precision_diagonal() for _, factor in self.parts])

    def _place(self, values: list[Array]) -> Array:
        out = np.empty((self.size, *values[0].shape[1:]))
        for (rows, _), value in zip(self.parts, values):
            out[rows] = value
        return out


def permuted(factor: Factor, order: Array | None) -> Factor:
    """A factor of the rows taken in `order`, as a factor of the rows where they stand."""
    return factor if order is None else Scattered([(order, factor)])
