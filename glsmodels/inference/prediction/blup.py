"""Predictions and their intervals."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...errors import EstimabilityWarning, listing, warn
from ...estimation.absorption import Absorbed
from ...estimation.rows import Placed
from ...linalg.arrays import Array
from ...linalg.lstsq import Solution
from ...sigma.covariance import Covariance
from ...solvers.conditioning import Targets
from ..hypotheses.distributions import Reference
from ..hypotheses.uncertainty import Uncertainty
from .newrows import Joined, NewRows, UnknownVariance


def estimable_means(solution: Solution, x: Array, index: pd.Index) -> Array:
    """Xβ̂, with NaN and a warning where it is not estimable."""
    means = x @ solution.coefficients
    hidden = ~solution.is_estimable(x) & ~np.isnan(means)
    if hidden.any():
        warn(
            f"The mean is not estimable in rows {listing(index[hidden])}, which get NaN.", EstimabilityWarning
        )
    return np.where(hidden, np.nan, means)


@dataclass(frozen=True)
class _Errors:
    """Predictions from β̂ under one θ, and their errors relative to the scale.

    c is a new row's covariance with the old ones, through the `linked` terms.
    """

    new: NewRows
    linked: Covariance
    joined: Joined | None
    theta: Array
    absorbed: Absorbed | None
    placed: Placed

    @classmethod
    def of(cls, new: NewRows, conditional: bool) -> _Errors:
        fit = new.fit
        linked = fit.covariance.only([term for term in fit.covariance.terms if term.kernels and conditional])
        return cls(
            new, linked, new.joined(linked) if linked.terms else None, fit.theta, fit.absorbed, new.placed
        )

    def at(self, theta: Array) -> _Errors:
        fit = self.new.fit
        if theta is self.theta or not fit.absorbed:
            return self if theta is self.theta else replace(self, theta=theta)
        absorbed = fit.mean.absorbing(fit.data, theta)[1]
        return replace(self, theta=theta, absorbed=absorbed, placed=self.new.place(absorbed))

    def _condition(self, data: Array) -> tuple[Array, Array]:
        """cᵀV⁻¹c and cᵀV⁻¹ · data; NaN for a row that lacks Σ's columns."""
        assert self.joined is not None
        (old, rows, joint, blocks), count = self.joined, len(self.new.index)
        explained, carried = np.full(count, np.nan), np.full((count, data.shape[1]), np.nan)
        answer = old.sample.solver.condition(Targets(self.linked, joint, blocks, data, [self.theta]))
        (explained[rows],), carried[rows] = answer
        return explained, carried

    @cached_property
    def _given_old(self) -> tuple[Any, Array, Array]:
        """cᵀV⁻¹c, the row of X less cᵀV⁻¹X, and what to add to Xβ̂."""
        placed = self.placed
        if not self.joined:
            blank = np.nan if self.linked.terms else 0.0
            return blank, placed.x, placed.offset + blank
        old = replace(self.joined.old, absorbed=self.absorbed)
        explained, carried = self._condition(np.column_stack([old.x, old.residual]))
        return explained, placed.x - carried[:, :-1], placed.offset + carried[:, -1]

    @property
    def addition(self) -> Array:
        return self._given_old[2]

    @cached_property
    def rows(self) -> Array:
        """The combinations of β̂ whose errors the predictions inherit; 0 for a row that has no prediction."""
        return np.nan_to_num(self.new.fit.solution.coordinates(self._given_old[1]))

    @cached_property
    def shared(self) -> Array:
        """The covariance of each new row with another just like it."""
        out = np.zeros(len(self.new.index))
        if self.joined:
            old, rows, joint, _ = self.joined
            new = joint.take(slice(old.sample.nobs, None))
            out[rows] = self.linked.at(self.theta).cov(new, new.numbered(np.full(len(rows), -1)))
        return out

    @cached_property
    def _absorbed_variance(self) -> Array:
        if not self.joined:
            return self.placed.variance()
        return self.placed.variance(self.joined.old.sample, lambda a: np.nan_to_num(self._condition(a)[1]))

    def rest(self, obs: bool) -> Array:
        """The variance, given β, of what rows share but the fit does not reveal, or of an observation."""
        explained = self._given_old[0]
        variance = np.maximum(self.shared - explained, 0)
        if obs:
            variance = np.maximum(self.new.variance(self.theta) - explained, variance)
        return variance + self._absorbed_variance

    @property
    def is_overfull(self) -> Array:
        """A group can hold only so many rows that are negatively correlated."""
        return (self.shared < 0) & (self.new.variance(self.theta) <= self._given_old[0])


@dataclass(frozen=True)
class _Predictand:
    errors: _Errors
    obs: bool

    @property
    def rows(self) -> Array:
        return self.errors.rows

    def at(self, theta: Array) -> tuple[Array, Array, Array]:
        here, there = self.errors, self.errors.at(theta)
        change = there.addition - here.addition
        if there.absorbed:
            change += (there.placed.x - here.placed.x) @ here.new.fit.solution.coefficients
        return change, there.rows, there.rest(self.obs)


class Prediction:
    """Predictions for new rows; NaN where a row is incomplete or not estimable.

    Attributes
    ----------
    predicted_mean : Series or ndarray
        Xβ̂ or, if conditional, the best linear unbiased prediction.
    se_mean : Series or ndarray
        Its standard error. If conditional, that is for the row's value without its own independent
        noise: the surface, or the subject's level.
    se_obs : Series or ndarray
        The standard error for a new observation, with the row's own variance.
    """

    def __init__(self, uncertainty: Uncertainty, new: NewRows, conditional: bool, is_labelled: bool) -> None:
        self._uncertainty, self._new, self._is_labelled = uncertainty, new, is_labelled
        self._fit, self._errors = uncertainty.fit, _Errors.of(new, conditional)
        self._mean = estimable_means(self._fit.solution, new.placed.x, new.index) + self._errors.addition

    def _variance(self, obs: bool) -> Array:
        errors, fit = self._errors, self._fit
        rest = errors.rest(obs)
        return self._uncertainty.variance(errors.rows) + fit.unbiased_scale * rest + 0 * self._mean

    @cached_property
    def _var_mean(self) -> Array:
        return self._variance(obs=False)

    @cached_property
    def _var_obs(self) -> Array:
        if (is_void := self._errors.is_overfull).any():
            warn(
                f"With this negative correlation, the groups of rows {listing(self._new.index[is_void])} "
                "cannot have one more row, so se_obs is NaN.",
                EstimabilityWarning,
            )
        return np.where(is_void, np.nan, self._variance(obs=True))

    def _reference(self, obs: bool, sd: Array) -> Reference:
        if obs or self._errors.joined or self._fit.absorbed:
            return self._uncertainty.predictive(_Predictand(self._errors, obs), sd)
        return self._uncertainty.reference(self._errors.rows)

    def _label(self, values: Array) -> Any:
        return pd.Series(values, self._new.index) if self._is_labelled else values

    @property
    def predicted_mean(self) -> Any:
        return self._label(self._mean.copy())

    @property
    def se_mean(self) -> Any:
        return self._label(np.sqrt(self._var_mean))

    @property
    def var_pred_mean(self) -> Any:
        """The square of `se_mean`."""
        return self._label(self._var_mean.copy())

    @property
    def se_obs(self) -> Any:
        return self._label(np.sqrt(self._var_obs))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Limits of 1 − `alpha` intervals for the mean or, with `obs`, for a new observation."""
        sd = np.sqrt(self._var_obs if obs else self._var_mean)
        margin = self._reference(obs, sd).quantile(alpha) * sd
        return np.column_stack([self._mean - margin, self._mean + margin])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """statsmodels' columns: ``mean``, ``mean_se``, and the limits of both intervals.

        Those for an observation are left out if the new rows' own variance is unknown.
        """
        frame = self._means()
        frame[["mean_ci_lower", "mean_ci_upper"]] = self.conf_int(False, alpha)
        with suppress(UnknownVariance):
            frame[["obs_ci_lower", "obs_ci_upper"]] = self.conf_int(True, alpha)
        return frame

    def __repr__(self) -> str:
        return repr(self._means())

    def _repr_html_(self) -> str:
        return self._means()._repr_html_()

    def _means(self) -> pd.DataFrame:
        return pd.DataFrame({"mean": self._mean, "mean_se": np.asarray(self.se_mean)}, self._new.index)
