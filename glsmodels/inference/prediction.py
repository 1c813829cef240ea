"""Predictions and their intervals."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..errors import EstimabilityWarning, listing, warn
from ..linalg.arrays import Array
from ..linalg.lstsq import Solution
from ..solvers.conditioning import Targets
from .distributions import t_quantile
from .newrows import NewRows
from .uncertainty import Satterthwaite, Uncertainty, chi2_df

STEP = 1e-5


def estimable_means(solution: Solution, x: Array, index: pd.Index) -> Array:
    """Xβ̂, with NaN and a warning where it is not estimable."""
    means = x @ solution.coefficients
    hidden = ~solution.is_estimable(x) & ~np.isnan(means)
    if hidden.any():
        warn(
            f"The mean is not estimable in rows {listing(index[hidden])}, which get NaN.", EstimabilityWarning
        )
    return np.where(hidden, np.nan, means)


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
        self._fit = fit = uncertainty.fit
        terms = [term for term in fit.covariance.terms if term.kernels and conditional]
        self._linked = fit.covariance.only(terms)
        self._joined = new.joined(self._linked) if terms else None
        x, shift, self._signal = new.x, np.zeros(len(new.x)), np.zeros(len(new.x))
        if terms:
            signal, carried = self._condition([fit.theta], with_data=True)
            self._signal, shift, x = signal[0], carried[:, -1], x - carried[:, :-1]
        self._x, self._mean = x, estimable_means(fit.solution, new.x, new.index) + shift

    def _condition(self, thetas: list[Array], with_data: bool) -> tuple[Array, Array]:
        """The variance, at each θ, of what rows share but the fit does not reveal; and cᵀV⁻¹[X r]."""
        count, width = self._new.x.shape
        signal, carried = (
            np.full((len(thetas), count), np.nan),
            np.full((count, (width + 1) * with_data), np.nan),
        )
        if self._joined:
            old, rows, joint = self._joined
            data = np.column_stack([old.sample.z[:, :-1], old.residual]) if with_data else old.sample.z[:, :0]
            targets = Targets(self._linked, joint, self._linked.blocks(joint), data, thetas)
            explained, carried[rows] = old.sample.solver.condition(targets)
            signal[:, rows] = np.maximum(self._shared(thetas)[:, rows] - explained, 0)
        return signal, carried

    def _shared(self, thetas: list[Array]) -> Array:
        """The covariance of each new row with another just like it."""
        out = np.zeros((len(thetas), len(self._new.x)))
        if self._joined:
            old, rows, joint = self._joined
            new = joint.take(slice(old.sample.nobs, None))
            twin = new.numbered(np.full(len(rows), -1))
            out[:, rows] = [self._linked.at(theta).cov(new, twin) for theta in thetas]
        return out

    def _noise(self, thetas: list[Array]) -> Array:
        return np.maximum(self._new.variance(thetas) - self._shared(thetas), 0)

    @cached_property
    def _rows(self) -> Array:
        return self._x @ self._fit.solution.root + 0 * self._mean[:, None]

    @cached_property
    def _var_mean(self) -> Array:
        return self._uncertainty.variance(self._rows) + self._fit.unbiased_scale * self._signal

    @cached_property
    def _own_noise(self) -> Array:
        return self._noise([self._fit.theta])[0]

    @cached_property
    def _shifted(self) -> list[Array]:
        return [self._fit.theta + STEP * (np.arange(len(self._fit.theta)) == i) for i in self._fit.free]

    @cached_property
    def _shifted_signal(self) -> Array:
        if not self._joined or not self._shifted:
            return np.tile(self._signal, (len(self._shifted), 1))
        return self._condition(self._shifted, with_data=False)[0]

    def _df(self, obs: bool) -> Array:
        """Satterthwaite's df of the whole prediction variance, where the fit uses them."""
        uncertainty, fit, rows = self._uncertainty, self._fit, np.nan_to_num(self._rows)
        if not (obs or self._joined) or not isinstance(uncertainty, Satterthwaite):
            return uncertainty.df(rows)
        extra, shifted = self._signal, self._shifted_signal
        if obs:
            extra, shifted = (
                extra + self._own_noise,
                shifted + (self._noise(self._shifted) if self._shifted else 0),
            )
        slopes = np.vstack([(shifted - extra) / STEP, extra])[: len(fit.uncertainty)]
        variance = extra + np.square(rows).sum(axis=1)
        return chi2_df(variance, fit.uncertainty.T @ slopes + uncertainty.variance_slopes(rows))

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
        return self._label(np.sqrt(self._var_mean + self._fit.unbiased_scale * self._own_noise))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Limits of 1 − `alpha` intervals for the mean or, with `obs`, for a new observation."""
        margin = t_quantile(alpha, self._df(obs)) * np.asarray(self.se_obs if obs else self.se_mean)
        return np.column_stack([self._mean - margin, self._mean + margin])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """statsmodels' columns: ``mean``, ``mean_se``, and the limits of both intervals."""
        values = np.column_stack(
            [self._mean, self.se_mean, self.conf_int(False, alpha), self.conf_int(True, alpha)]
        )
        columns = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]
        return pd.DataFrame(values, self._new.index, columns)

    def __repr__(self) -> str:
        return repr(self._means())

    def _repr_html_(self) -> str:
        return self._means()._repr_html_()

    def _means(self) -> pd.DataFrame:
        return pd.DataFrame({"mean": self._mean, "mean_se": np.asarray(self.se_mean)}, self._new.index)
