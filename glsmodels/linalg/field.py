"""Factors of a field that has a sparse precision, and of noisy views of it."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import scipy

from .arrays import Array, Sparse
from .grouping import group_sums
from .marginal import Marginal, Open
from .sparse import Definite


class Field(Open):
    """V⁻¹ = Q = TᵀT, where both are sparse. Q is factored only if something needs V itself."""

    @property
    @abstractmethod
    def precision(self) -> Sparse:
        """Q, as a CSR array."""

    @property
    @abstractmethod
    def whitener(self) -> Sparse:
        """T, as a CSR array."""

    @cached_property
    def definite(self) -> Definite:
        return Definite(self.precision)

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return (self.whitener.T if transpose else self.whitener) @ a

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        return ((self.whitener.T if transpose else self.whitener) @ a).tocsc()

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self.whitener @ self.definite.solve(a)
        return self.definite.solve(self.whitener.T @ a)

    def precision_diagonal(self) -> Array:
        return self.precision.diagonal()

    def precision_block(self, rows: Array) -> Sparse:
        return self.precision[rows][:, rows]

    def whitener_block(self, rows: Array) -> Sparse:
        return self.whitener[rows][:, rows]


class ByWhitener(Field):
    """A field given by T, and by log|V|."""

    def __init__(self, whitener: Sparse, logdet: float) -> None:
        self._whitener, self.size, self.logdet = whitener, whitener.shape[0], logdet

    @property
    def whitener(self) -> Sparse:
        return self._whitener

    @cached_property
    def precision(self) -> Sparse:
        return self.whitener.T.tocsr() @ self.whitener


class ByPrecision(Field):
    """A field given by Q, whose Cholesky factor is T."""

    def __init__(self, precision: Sparse) -> None:
        self._precision, self.size = precision, precision.shape[0]
        self.logdet = -self.definite.logdet

    @property
    def precision(self) -> Sparse:
        return self._precision

    @cached_property
    def whitener(self) -> Sparse:
        return self.definite.root()

    def solve(self, a: Array) -> Array:
        return self.precision @ a


class _Joint(Open):
    """A field, followed by rows that are each `loading` times its value at `place`, plus white noise."""

    def __init__(self, field: Field, place: Array, loading: Array) -> None:
        self.field, self.place, self.loading = field, place, loading[:, None]
        self.size, self.logdet = field.size + len(place), field.logdet

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        top, bottom = np.split(a, [self.field.size])
        if transpose:
            return np.vstack([self.field.whiten(top, transpose) - self._gathered(bottom), bottom])
        return np.vstack([self.field.whiten(top), bottom - self.loading * top[self.place]])

    def color(self, a: Array, transpose: bool = False) -> Array:
        top, bottom = np.split(a, [self.field.size])
        if transpose:
            return np.vstack([self.field.color(top + self._gathered(bottom), transpose), bottom])
        top = self.field.color(top)
        return np.vstack([top, bottom + self.loading * top[self.place]])

    def precision_diagonal(self) -> Array:
        return np.append(self.field.precision_diagonal() + self._information, np.ones(len(self.place)))

    def precision_block(self, rows: Array) -> Sparse:
        """Only rows of the field can be hidden."""
        return self.field.precision_block(rows) + scipy.sparse.diags_array(self._information[rows])

    def whitener_block(self, rows: Array) -> Sparse:
        return self.field.whitener_block(rows)

    @property
    def _information(self) -> Array:
        return self._gathered(self.loading)[:, 0]

    def _gathered(self, a: Array) -> Array:
        return (
            group_sums(self.place, self.loading * a, self.field.size)
            if a.size
            else np.zeros((self.field.size, 0))
        )


class NoisyField(Marginal):
    """Rows that are each `loading` times the field's value at `place`, plus white noise."""

    def __init__(self, field: Field, place: Array, loading: Array) -> None:
        super().__init__(_Joint(field, place, loading), field.size + np.arange(len(place)))
        self.place, self.loading = place, loading

    def precision_diagonal(self) -> Array:
        return 1 - self.loading**2 * self.posterior.inverse_diagonal(self.place)
