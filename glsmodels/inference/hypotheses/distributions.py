"""Tail areas and quantiles. Infinite degrees of freedom give the normal and χ² limits."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy

from ...errors import OptionError
from ...linalg.arrays import Array


class Reference(Protocol):
    """For each of some estimates, the distribution of its error over its standard error."""

    @property
    def df(self) -> Array:
        """The degrees of freedom of the t distribution with the same 95% interval."""

    def pvalue(self, statistic: Array) -> Array:
        """Two-sided."""

    def quantile(self, alpha: Any) -> Array:
        """The half-width, in standard errors, of a 1 − alpha interval. Each row may have its own alpha."""


@dataclass(frozen=True)
class StudentT:
    """The `Reference` of t and z tests."""

    df: Array

    def pvalue(self, statistic: Array) -> Array:
        return t_pvalue(statistic, self.df)

    def quantile(self, alpha: Any) -> Array:
        return t_quantile(alpha, self.df)


def t_pvalue(statistic: Array, df: Array) -> Array:
    """Two-sided."""
    finite = scipy.special.stdtr(np.where(np.isinf(df), 1, df), -abs(statistic))
    return 2 * np.where(np.isinf(df), scipy.special.ndtr(-abs(statistic)), finite)


def t_quantile(alpha: Any, df: Any) -> Array:
    """The half-width, in standard errors, of a 1 − alpha interval."""
    if not np.all((np.asarray(alpha) > 0) & (np.asarray(alpha) < 1)):
        raise OptionError(f"alpha must be between 0 and 1, such as 0.05 for a 95% interval, not {alpha}.")
    df = np.asarray(df, float)
    if df.size > 1 and np.ndim(alpha) == 0 and (df == df.flat[0]).all():
        return np.full(df.shape, t_quantile(alpha, df.flat[0]))
    finite = scipy.special.stdtrit(np.where(np.isinf(df), 1, df), alpha / 2)
    finite = np.where(finite < -1e100, -np.inf, finite)  # with a df near 0, SciPy stops short of the truth
    return -np.where(np.isinf(df), scipy.special.ndtri(alpha / 2), finite)


def f_pvalue(statistic: float, df_num: float, df_den: float) -> float:
    if np.isinf(df_den):
        return chi2_pvalue(statistic * df_num, df_num)
    return float(scipy.special.fdtrc(df_num, df_den, statistic))


def chi2_pvalue(statistic: float, df: float) -> float:
    return float(scipy.special.chdtrc(df, statistic)) if df > 0 else np.nan


def tukey_pvalue(statistic: Array, df: Array, means: int) -> Array:
    """The chance that the largest t statistic among all pairs of `means` means exceeds each statistic."""
    return np.array([_range_tail(np.sqrt(2) * abs(t), min(own, 1e9), means) for t, own in zip(statistic, df)])


def _range_tail(q: float, df: float, means: int) -> float:
    """The studentized range, by the trapezoid rule: much faster than SciPy's, and right far out."""
    if not (q >= 0 and df > 0):
        return np.nan

    def density(log_sd: Array) -> Array:
        return np.exp(df * (log_sd - np.expm1(2 * log_sd) / 2))

    grid = np.linspace(-6 / np.sqrt(df) - 25 / df, min(6 / np.sqrt(df), 4), 300 if df < 10 else 80)
    log_sd = grid - np.log1p(q * q / (2 * df)) / 2  # around where the integrand peaks
    width = q * np.exp(log_sd)[:, None]
    largest = width / 2 + np.linspace(-8, 8, 65)
    below = scipy.special.ndtr(largest)
    outside = np.minimum(scipy.special.ndtr(largest - width) / below, 1 - 1e-16)
    inner = np.exp(-(largest**2) / 2) * below ** (means - 1) * -np.expm1((means - 1) * np.log1p(-outside))
    tail = means / np.sqrt(2 * np.pi) * 0.25 * inner.sum(axis=1)
    return min(float(density(log_sd) @ tail / density(grid).sum()), 1.0)


def tukey_quantile(alpha: float, df: Array, means: int) -> Array:
    """The half-width, in standard errors, of simultaneous intervals for all pairs."""
    distinct, place = np.unique(df, return_inverse=True)
    # The answer is the t quantile of some smaller level, and the log of the tail is nearly linear in its log.
    level, slope = np.full(len(distinct), np.log(2 * alpha / (means * (means - 1)))), 1.0
    miss = np.log(tukey_pvalue(t_quantile(np.exp(level), distinct), distinct, means) / alpha)
    for _ in range(20):
        if not (abs(miss) > 1e-11).any():
            break
        step = -miss / slope
        level, before = level + step, miss
        miss = np.log(tukey_pvalue(t_quantile(np.exp(level), distinct), distinct, means) / alpha)
        slope = np.divide(miss - before, step, out=np.ones(len(step)), where=abs(step) > 1e-9)
    return t_quantile(np.exp(level), distinct)[place]
