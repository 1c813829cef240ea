"""A sparse V⁻¹, on a map whose areas need not all have rows."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from ...linalg.arrays import Array, Sparse
from ...linalg.field import ByPrecision, ByWhitener, Field
from ...linalg.lstsq import triangle
from ...linalg.spectrum import Spectrum
from ..rows import Rows
from .entries import Form


@dataclass(frozen=True)
class Precision(Form):
    """Each area leans on its neighbours by ρ times `weights`. Rows have an ``area``."""

    weights: Sparse
    spectrum: Spectrum
    rho: float
    #: The diagonal of V at recent values of ρ, with NaN where nothing has asked for it.
    variances: dict[float, Array]

    @property
    @abstractmethod
    def field(self) -> Field:
        """The factor of the whole map."""

    @property
    @abstractmethod
    def logdet(self) -> float:
        """log|V| of the whole map, mostly without factoring it."""

    @abstractmethod
    def condense(self, z: Array) -> list[Array]:
        """A few rows that stand, at any ρ, for a z that has a row for each area."""

    @abstractmethod
    def whiten_condensed(self, parts: list[Array]) -> Array:
        """A matrix whose cross-products are zᵀV⁻¹z."""

    def cov(self, a: Rows, b: Rows) -> Array:
        left, right = a.area, b.area
        if np.array_equal(left, right):
            return self.variance(left)
        return self.field.definite.inverse_at(left, right)

    def variance(self, areas: Array) -> Array:
        """The diagonal of V."""
        if abs(self.rho) < 1e-12 * self.spectrum.high:  # as at the start of a search
            return 1 / self.field.precision_diagonal()[areas]
        known = self.variances.setdefault(self.rho, np.full(self.spectrum.size, np.nan))
        for rho in list(self.variances)[:-8]:
            self.variances.pop(rho, None)
        if len(wanted := np.unique(areas[np.isnan(known[areas])])):
            known[wanted] = self.field.definite.inverse_diagonal(wanted)
        return known[areas]

    @property
    def _spread(self) -> Sparse:
        return scipy.sparse.eye_array(self.spectrum.size, format="csr") - self.rho * self.weights


class Simultaneous(Precision):
    """(I − ρW)u is white noise."""

    @cached_property
    def field(self) -> Field:
        return ByWhitener(self._spread, self.logdet)

    @property
    def logdet(self) -> float:
        return -2 * self.spectrum.logdet(self.rho)

    def condense(self, z: Array) -> list[Array]:
        return np.hsplit(triangle(np.hstack([z, self.weights @ z])), 2)

    def whiten_condensed(self, parts: list[Array]) -> Array:
        return parts[0] - self.rho * parts[1]


@dataclass(frozen=True)
class Conditional(Precision):
    """Given all other areas, u has mean ρWu and variance 1 / `totals`."""

    totals: Array

    @cached_property
    def field(self) -> Field:
        return ByPrecision(scipy.sparse.diags_array(self.totals, format="csr") @ self._spread)

    @property
    def logdet(self) -> float:
        return -float(np.log(self.totals).sum()) - self.spectrum.logdet(self.rho)

    def condense(self, z: Array) -> list[Array]:
        """V⁻¹ is linear in ρ, so the two ends of its range span it."""
        sd = np.sqrt(self.totals)[:, None]
        basis, root = np.linalg.qr(sd * z)
        values, vectors = np.linalg.eigh((sd * basis).T @ (self.weights @ (basis / sd)))
        ends = (self.spectrum.low, self.spectrum.high)
        return [np.sqrt(np.maximum(1 - end * values, 0))[:, None] * (vectors.T @ root) for end in ends]

    def whiten_condensed(self, parts: list[Array]) -> Array:
        share = (self.spectrum.high - self.rho) / (self.spectrum.high - self.spectrum.low)
        return np.vstack([np.sqrt(share) * parts[0], np.sqrt(1 - share) * parts[1]])
