"""Predictions and their intervals."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import EstimabilityWarning, listing, warn
from ..estimation.fit import FittedRows
from ..linalg.arrays import Array
from ..linalg.lstsq import Solution
from ..sigma.rows import Table
from ..solvers.conditioning import Targets
from .distributions import Reference
from .newrows import NewRows, UnknownVariance
from .uncertainty import Uncertainty


def estimable_means(solution: Solution, x: Array, index: pd.Index) -> Array:
    """Xβ̂, with NaN and a warning where it is not estimable."""
    means = x @ solution.coefficients
    hidden = ~solution.is_estimable(x) & ~np.isnan(means)
    if hidden.any():
        warn(
            f"The mean is not estimable in rows {listing(index[hidden])}, which get NaN.", EstimabilityWarning
        )
    return np.where(hidden, np.nan, means)


class _Errors:
    """The errors of predictions at any θ, relative to the scale. c is a new row's covariance with the old."""

    def __init__(self, new: NewRows, conditional: bool) -> None:
        self.new, self.fit = new, new.fit
        terms = [term for term in new.fit.covariance.terms if term.kernels and conditional]
        self.linked = new.fit.covariance.only(terms)
        self.joined = new.joined(self.linked) if terms else None
        self._explained: dict[bytes, Array] = {}
        self.carried = self.carry(self.fit.theta)
        self.rows = self.rows_given(self.carried)

    def _condition(self, theta: Array, data: Callable[[FittedRows], Array], width: int) -> Array:
        """cᵀV⁻¹ · data. It leaves cᵀV⁻¹c behind."""
        count, blank = len(self.new.index), np.nan if self.linked.terms else 0.0
        explained, carried = np.full(count, blank), np.full((count, width), blank)
        if self.joined:
            old, rows, joint = self.joined
            targets = Targets(self.linked, joint, self._blocks, data(old), [theta])
            (explained[rows],), carried[rows] = old.sample.solver.condition(targets)
        self._explained[theta.tobytes()] = explained
        return carried

    @cached_property
    def _blocks(self) -> Array:
        assert self.joined is not None
        return self.linked.blocks(self.joined[2])

    def carry(self, theta: Array) -> Array:
        """cᵀV⁻¹[X r]."""
        width = len(self.fit.solution.root) + 1 if self.linked.terms else 1
        return self._condition(theta, lambda old: np.column_stack([old.x, old.residual]), width)

    def rows_given(self, carried: Array) -> Array:
        """The combinations of β̂ whose errors the predictions inherit; 0 for a row that has no prediction."""
        x = self.new.placed.x - carried[:, :-1] if self.linked.terms else self.new.placed.x
        return np.nan_to_num(self.fit.solution.coordinates(x))

    @cached_property
    def absorbed_variance(self) -> Array:
        """What the error in the absorbed effects adds."""
        if not self.joined:
            return self.new.placed.variance()
        return self.new.placed.variance(
            self.joined[0].sample,
            lambda a: np.nan_to_num(self._condition(self.fit.theta, lambda _: a, a.shape[1])),
        )

    def shared(self, theta: Array) -> Array:
        """The covariance of each new row with another just like it."""
        out = np.zeros(len(self.new.index))
        if self.joined:
            out[self.joined[1]] = self.linked.at(theta).cov(*self._twins)
        return out

    @cached_property
    def _twins(self) -> tuple[Table, Table]:
        assert self.joined is not None
        old, rows, joint = self.joined
        new = joint.take(slice(old.sample.nobs, None))
        return new, new.numbered(np.full(len(rows), -1))

    def rest(self, theta: Array, obs: bool) -> Array:
        """The variance, given β, of what rows share but the fit does not reveal; with `obs`, of all the row."""
        if theta.tobytes() not in self._explained:
            self._condition(theta, lambda old: old.x[:, :0], 0)
        shared, explained = self.shared(theta), self._explained[theta.tobytes()]
        signal = np.maximum(shared - explained, 0)
        if not obs:
            return signal
        whole = self.new.variance(theta)
        # A negative covariance is no shared effect, and a group can hold only so many rows with it.
        left = np.where(whole > explained, whole - explained, np.nan)
        return np.where(shared < 0, left, signal + np.maximum(whole - shared, 0))


@dataclass(frozen=True)
class _Predictand:
    errors: _Errors
    obs: bool

    @property
    def rows(self) -> Array:
        return self.errors.rows

    def rest(self, theta: Array) -> Array:
        return self.errors.rest(theta, self.obs) + self.errors.absorbed_variance

    def at(self, theta: Array) -> tuple[Array, Array, Array]:
        carried = self.errors.carry(theta)
        return carried[:, -1] - self.errors.carried[:, -1], self.errors.rows_given(carried), self.rest(theta)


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
        self._fit, self._errors = uncertainty.fit, _Errors(new, conditional)
        means = estimable_means(self._fit.solution, new.placed.x, new.index)
        self._mean = means + new.placed.offset + self._errors.carried[:, -1]

    def _variance(self, obs: bool) -> Array:
        errors, fit = self._errors, self._fit
        rest = errors.rest(fit.theta, obs) + errors.absorbed_variance
        return self._uncertainty.variance(errors.rows) + fit.unbiased_scale * rest + 0 * self._mean

    @cached_property
    def _var_mean(self) -> Array:
        return self._variance(obs=False)

    @cached_property
    def _var_obs(self) -> Array:
        variance = self._variance(obs=True)
        if (is_void := np.isnan(variance) & (self._errors.shared(self._fit.theta) < 0)).any():
            warn(
                f"With this negative correlation, the groups of rows {listing(self._new.index[is_void])} "
                "cannot have one more row, so se_obs is NaN.",
                EstimabilityWarning,
            )
        return variance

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
