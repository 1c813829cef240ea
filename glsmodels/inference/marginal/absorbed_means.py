"""Marginal means whose level lies in absorbed effects."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ...errors import OptionError, listing
from ...estimation.absorption import Absorbed
from ...estimation.fit import Fit
from ...estimation.sample import Sample
from ...linalg.arrays import Array, total
from ..hypotheses.contrasts import Contrasts, covariance_of
from ..hypotheses.distributions import Reference
from ..hypotheses.uncertainty import Uncertainty


def level_weights(fit: Fit, is_proportional: bool) -> Array:
    """The weight of each absorbed level in a mean. Those of one factor add up to 1."""
    absorbed = fit.absorbed
    assert absorbed is not None
    if is_proportional:
        return total(fit.data.map(partial(_counts, absorbed))) / fit.data.nobs
    counts = np.take(absorbed.factors.counts, absorbed.factors.order)
    weights = np.repeat(1 / counts, counts)
    if abs(weights @ absorbed.null_table[:, 0]) > 1e-6:
        raise OptionError(
            f"The levels of {listing(absorbed.factors.names)} are nested or not all connected, so a mean "
            "that weighs them equally is not estimable. Pass weights='proportional'."
        )
    return weights


def _counts(absorbed: Absorbed, sample: Sample) -> Array:
    return absorbed.dummies(sample).sums(np.ones((sample.nobs, 1)))[:, 0]


@dataclass(frozen=True)
class Levelled:
    """The combinations x · β + share · (the weighted mean of the absorbed effects), as a `Predictand`."""

    fit: Fit
    weights: Array
    x: Array
    share: Array

    def within(self, absorbed: Absorbed) -> tuple[Array, Array]:
        """The estimates as matrix · β̂ + offset, where the offset is independent of β̂."""
        explained = np.outer(self.share, self.weights @ absorbed.table)
        matrix = self.x - explained[:, :-1]
        # Of a regressor that the factors span, only rounding error is left at its mean.
        rounding = 1e-9 * abs(absorbed.table[:, :-1]).max(axis=0) * ~self.fit.solution.design.any(axis=0)
        return np.where(abs(matrix) < rounding, 0, matrix), explained[:, -1]

    @cached_property
    def fitted(self) -> tuple[Array, Array]:
        return self.within(self._absorbed(self.fit.theta))

    def _absorbed(self, theta: Array) -> Absorbed:
        fit = self.fit
        absorbed = fit.absorbed if theta is fit.theta else fit.mean.absorbing(fit.data, theta)[1]
        assert absorbed is not None
        return absorbed

    @property
    def rows(self) -> Array:
        return self.fit.solution.coordinates(self.fitted[0])

    def at(self, theta: Array) -> tuple[Array, Array, Array]:
        absorbed, solution = self._absorbed(theta), self.fit.solution
        matrix, offset = self.within(absorbed)
        change = (matrix - self.fitted[0]) @ solution.coefficients + offset - self.fitted[1]
        variance = self.share**2 * absorbed.elimination.variance(self.weights[None])
        return change, solution.coordinates(matrix), variance


class WithLevel(Contrasts):
    """Contrasts of the coefficients and, given `weights`, of the absorbed effects' mean in a last column."""

    def __init__(self, uncertainty: Uncertainty, matrix: Array, labels: pd.Index, weights: Array | None):
        self._whole, self._weights, self._level = matrix, weights, None
        offset: Array | float = 0.0
        if weights is not None:
            matrix, share = matrix[:, :-1], matrix[:, -1]
            if share.any():  # it cancels in differences
                self._level = Levelled(uncertainty.fit, weights, matrix, share)
                matrix, offset = self._level.fitted
        super().__init__(uncertainty, matrix, labels)
        self.effect = self.effect + offset

    @cached_property
    def _level_errors(self) -> Array:
        """The multiple of one standard normal that the level adds to each estimate."""
        if self._level is None:
            return np.zeros(len(self.effect))
        fit = self._level.fit
        return np.sign(self._level.share) * np.sqrt(fit.unbiased_scale * self._level.at(fit.theta)[2])

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self._uncertainty.variance(self._rows) + self._level_errors**2) + self._blank

    @cached_property
    def _reference(self) -> Reference:
        if self._level is None:
            return self._uncertainty.reference(self._rows)
        return self._uncertainty.predictive(self._level, self.sd)

    def _covariance(self, rows: Array | slice = slice(None)) -> Array:
        level = self._level_errors[rows]
        return covariance_of(self._uncertainty, self._matrix[rows]) + np.outer(level, level)
