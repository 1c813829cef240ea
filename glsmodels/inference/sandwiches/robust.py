"""A sandwich covariance that knows in which directions it has nothing to say."""

from typing import NamedTuple

import numpy as np

from ...errors import EstimabilityWarning, warn
from ...estimation.fit import Fit
from ...linalg.arrays import Array
from ..hypotheses.uncertainty import Uncertainty

#: A test is given up if more than this share of its variance lies where no residual can show it.
BLIND_SHARE = 0.1


class Meat(NamedTuple):
    """The middle of a sandwich, in the coordinates in which the bread is the identity."""

    matrix: Array
    df: float
    #: The projection on the directions that one unit fits exactly, so that its residuals are zero there.
    blind: Array
    #: What the sandwich takes to be independent.
    unit: str


class Robust(Uncertainty):
    """Negative variances are clipped, and a test that is left with no variance is NaN."""

    def __init__(self, fit: Fit, meat: Meat) -> None:
        self._blind, self._unit, self._floor = meat.blind, meat.unit, -1.0
        self._notes: list[str] = []
        super().__init__(fit, meat.df, self._clipped(fit, meat.matrix))
        solution = fit.solution
        coefficients = solution.root[solution.is_estimable(np.eye(len(solution.root)))]
        self._has_warned = bool(count := self._is_empty(coefficients).sum())
        if count:
            self._notes.append(self._emptiness(f"{count} of the coefficients"))
        for note in self._notes:
            warn(note, EstimabilityWarning)

    def _clipped(self, fit: Fit, matrix: Array) -> Array:
        if fit.is_degenerate or not np.isfinite(matrix).all():  # the fit itself has warned
            self._blind = np.zeros_like(matrix)
            return matrix if fit.df_resid else matrix * np.nan
        solution, (values, vectors) = fit.solution, np.linalg.eigh(matrix)
        # Rounding in the sum of squares, and in the residuals of a response that is far from zero.
        self._floor = 1e-12 * max(values[-1], solution.rss / max(fit.df_resid, 1))
        self._floor += (4e-15 * (abs(solution.coefficients) @ solution.norms)) ** 2
        if values[0] >= -self._floor:
            return matrix
        self._notes.append(
            f"The robust covariance was negative in {(values < -self._floor).sum()} of {len(values)} "
            "directions, which were set to zero. That happens with few clusters in one of two ways, with a "
            "flat kernel, and in a very unbalanced panel."
        )
        return vectors * np.maximum(values, 0) @ vectors.T

    def _is_empty(self, u: Array) -> Array:
        size, blind = np.einsum("ij,ij->i", u, u), np.einsum("ij,ij->i", u @ self._blind, u)
        return (size > 0) & ((super().variance(u) <= self._floor * size) | (blind > BLIND_SHARE * size))

    def _emptiness(self, what: str) -> str:
        return (
            f"The sandwich is empty for {what}, so their standard errors and tests are NaN: the residuals "
            f"show no variance there, as when a level has one {self._unit} or {self._unit}s are too few."
        )

    def variance(self, u: Array) -> Array:
        is_empty = self._is_empty(u)
        if is_empty.any() and not self._has_warned:
            warn(self._emptiness(f"{is_empty.sum():,} of these estimates"), EstimabilityWarning)
        return np.where(is_empty, np.nan, super().variance(u))

    def notes(self, u: Array) -> list[str]:
        return list(self._notes)

    def can_test(self, u: Array) -> bool:
        seen = np.count_nonzero(np.linalg.eigvalsh(u @ self.cov @ u.T) > self._floor)
        seen = min(seen, np.count_nonzero(np.linalg.eigvalsh(u @ self._blind @ u.T) <= BLIND_SHARE))
        if seen < len(u):
            warn(
                f"The joint test is NaN, as the sandwich has a variance for only {seen} of its {len(u)} "
                f"restrictions. There are too few {self._unit}s, in all or in some level.",
                EstimabilityWarning,
            )
        return bool(seen == len(u))
