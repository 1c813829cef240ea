"""Tail areas and quantiles. Infinite degrees of freedom give the normal and χ² limits."""

from typing import Any

import numpy as np
import scipy

from ..errors import OptionError
from ..linalg.arrays import Array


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
    return -np.where(np.isinf(df), scipy.special.ndtri(alpha / 2), finite)


def f_pvalue(statistic: float, df_num: float, df_den: float) -> float:
    if np.isinf(df_den):
        return chi2_pvalue(statistic * df_num, df_num)
    return float(scipy.special.fdtrc(df_num, df_den, statistic))


def chi2_pvalue(statistic: float, df: float) -> float:
    return float(scipy.special.chdtrc(df, statistic)) if df > 0 else np.nan


def tukey_pvalue(statistic: Array, df: Array, means: int) -> Array:
    if means == 2:
        return t_pvalue(statistic, df)
    tail = scipy.stats.studentized_range.sf(np.sqrt(2) * abs(statistic), means, df)
    # Far out, the integral is rounding noise, and these bounds are nearly equal to the truth.
    single = t_pvalue(statistic, df)
    return np.clip(tail, single, np.minimum(single * means * (means - 1) / 2, 1))


def tukey_quantile(alpha: float, df: Array, means: int) -> Array:
    """Each quantile takes SciPy a noticeable time, so many are interpolated in 1/df."""
    single = t_quantile(alpha, df)
    known = np.unique(1 / df[df > 0])
    if means == 2 or not len(known):
        return single

    def ratio(inverse: Array) -> Array:
        with np.errstate(divide="ignore"):
            dfs = 1 / inverse
        return scipy.stats.studentized_range.isf(alpha, means, dfs) / np.sqrt(2) / t_quantile(alpha, dfs)

    if np.ptp(known) < 1e-7:
        return single * ratio(known[:1])
    degree = 2 if np.ptp(known) < 0.01 else 6
    return single * np.polynomial.Chebyshev.interpolate(ratio, degree, (known[0], known[-1]))(1 / df)
