"""Sandwiches for series and panels: Newey and West's, Driscoll and Kraay's, and Beck and Katz's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...data.columns import Column
from ...errors import DataError, OptionError, choose, require_memory, require_whole
from ...estimation.fit import Fit, FittedRows
from ...estimation.sample import Sample
from ...linalg.arrays import Array, chunks, total
from ...linalg.grouping import group_sums, joint_codes, representatives
from ..residuals.clusters import equations, fitted_column, named_groups, record_count
from ..residuals.timeline import Timeline, period_line, require_distinct, time_column, timeline, units
from .robust import Meat
from .scores import blind_directions, filled

type Kernel = str | Callable[[int], Array]


def _weights(length: int, maxlags: int | None, kernel: Kernel) -> Array:
    """The weight of each lag from 0, for a series of this length."""
    if maxlags is None:
        maxlags = int(4 * (length / 100) ** (2 / 9))
    require_whole("maxlags", maxlags, least=0)
    if callable(kernel):
        weights = np.asarray(kernel(maxlags), float)
        if weights.ndim != 1 or not len(weights) or not np.isfinite(weights).all():
            raise OptionError(f"kernel({maxlags}) must give a weight for each lag from 0, not {weights}.")
        return weights
    is_flat = choose("kernel", kernel, ("bartlett", "uniform")) == "uniform"
    return np.ones(maxlags + 1) if is_flat else 1 - np.arange(maxlags + 1) / (maxlags + 1)


def _long_run(line: Timeline, scores: Array, weights: Array) -> Array:
    """The weighted sum of the scores' products over lags."""
    scores = line.spread(scores, len(weights) - 1)
    before = weights[0] / 2 * scores
    for lag in range(1, min(len(weights), line.longest + 1)):
        before[lag:] += weights[lag] * scores[:-lag]
    half = scores.T @ before
    return half + half.T


def _correction(fit: Fit, kind: Any, count: int) -> float:
    """statsmodels' factors for small samples, with `count` series or periods."""
    n, spare = fit.size, fit.df_resid or np.nan
    if not isinstance(kind, str):
        return n / spare if kind else 1.0
    if choose("use_correction", kind, ("hac", "cluster", "c", "clu")) == "hac":
        return n / spare
    if count < 2:
        raise DataError("use_correction='cluster' needs at least 2 series or periods. Use 'hac'.")
    return count / (count - 1) * (n - 1) / spare


def newey_west(
    fit: Fit,
    maxlags: int | None = None,
    kernel: Kernel = "bartlett",
    weights_func: Kernel | None = None,
    use_correction: Any = False,
    time: Any = None,
    groups: Any = None,
) -> Meat:
    """Lags within each series."""
    weights = _weights(record_count(fit.data), maxlags, weights_func or kernel)
    if time is not None or groups is not None:
        fit.data.whole("HAC with time= or groups=")
    elif not named_groups(fit.data.head):
        fit.data.whole("HAC without groups")
    parts = fit.map(partial(_lagged, weights, time, groups, fit.data is fit.data.head))
    matrix, blind, count = map(total, zip(*parts))
    matrix, blind = filled(fit, matrix, blind)
    return Meat(matrix * _correction(fit, use_correction, count), fit.df_resid, blind, "row")


def _lagged(weights: Array, time: Any, groups: Any, is_whole: bool, rows: FittedRows) -> tuple:
    line, basis = timeline(rows.sample, time, groups, "groups in cov_kwds"), rows.whitened_basis
    scores = basis * rows.whitened_residual[:, None]
    if (codes := rows.sample.records) is not None:
        line, scores = line.among(representatives(codes)), group_sums(codes, scores)
    blind = blind_directions(rows, basis, None, is_whole)
    return _long_run(line, scores, weights), blind, np.count_nonzero(line.gaps == 0)


def statsmodels_panel(
    fit: Fit,
    maxlags: int | None = None,
    kernel: Kernel = "bartlett",
    weights_func: Kernel | None = None,
    use_correction: Any = "hac",
    time: Any = None,
    groups: Any = None,
    df_correction: bool = True,
) -> Meat:
    """The same with statsmodels' defaults, and a degree of freedom for each series but one."""
    sample = fit.data.whole("hac-panel")
    if groups is None and not named_groups(sample):
        groups = _stacked_series(_times(sample, time, "hac-panel").codes())
    meat = newey_west(fit, maxlags, kernel, weights_func, use_correction, time, groups)
    line = timeline(sample, time, groups)
    count = int(np.sum(line.gaps == 0)) * record_count(fit.data) // sample.nobs
    return meat._replace(df=count - 1) if df_correction and count > 1 else meat


def _stacked_series(periods: Array) -> Array:
    """The series of a panel that lists one after another. Only in a balanced one is that beyond doubt."""
    series, place = np.divmod(np.arange(len(periods)), periods.max() + 1)
    if (place != periods).any():
        raise OptionError(
            "time alone does not show where each series starts, as the panel is not balanced and sorted. "
            "Name the series with groups in cov_kwds."
        )
    return series


def _times(sample: Sample, time: Any, cov_type: str) -> Column:
    if (column := time_column(sample, time)) is None:
        raise OptionError(
            f"{cov_type} needs a time, and Σ has none. Name it, as in cov_kwds={{'time': 'year'}}."
        )
    return column


def driscoll_kraay(
    fit: Fit,
    maxlags: int | None = None,
    kernel: Kernel = "bartlett",
    weights_func: Kernel | None = None,
    use_correction: Any = False,
    time: Any = None,
    df_correction: bool = True,
) -> Meat:
    """Newey and West's sandwich of the scores' sums by period."""
    rows = fit.rows("driscoll-kraay")
    column, basis = _times(rows.sample, time, "driscoll-kraay"), rows.whitened_basis
    periods = column.codes()
    if (count := periods.max() + 1) < 2:
        raise DataError(f"driscoll-kraay needs at least 2 periods, and {column.name} has one value.")
    line = period_line(rows.sample, time)
    sums = group_sums(periods, basis * rows.whitened_residual[:, None])
    matrix = _long_run(line, sums, _weights(count, maxlags, weights_func or kernel))
    matrix, blind = filled(fit, matrix, blind_directions(rows, basis, periods, True))
    df = count - 1 if df_correction else fit.df_resid
    return Meat(matrix * _correction(fit, use_correction, count), df, blind, "period")


def statsmodels_groupsum(
    fit: Fit,
    maxlags: int | None = None,
    kernel: Kernel = "bartlett",
    weights_func: Kernel | None = None,
    use_correction: Any = "cluster",
    time: Any = None,
    df_correction: bool = True,
) -> Meat:
    """The same with statsmodels' defaults. Its degrees of freedom count series, and not periods."""
    meat = driscoll_kraay(fit, maxlags, kernel, weights_func, use_correction, time, df_correction=False)
    sample = fit.data.head
    count = int(
        np.bincount(_times(sample, time, "hac-groupsum").codes()).max()
        * record_count(fit.data)
        // sample.nobs
    )
    return meat._replace(df=count - 1) if df_correction and count > 1 else meat


def panel_corrected(fit: Fit, groups: Any = None, time: Any = None) -> Meat:
    """Each pair of series has one covariance, estimated from the periods in which both are seen."""
    rows = fit.rows("PCSE")
    sample, basis = rows.sample, rows.whitened_basis
    column = _times(sample, time, "PCSE")
    periods, series = column.codes(), equations(sample)
    if groups is None:
        series = units(sample, series, periods)
    else:
        series = joint_codes([series, fitted_column(sample, groups, "groups").codes()], sample.nobs)
    require_distinct(sample, series, periods, column.name, "groups in cov_kwds")
    count, length, rank = series.max() + 1, periods.max() + 1, basis.shape[1]
    if length < 2:
        raise DataError(f"PCSE needs at least 2 periods, and {column.name} has one value.")
    require_memory(
        count * length * (rank + 2),
        f"PCSE with {count:,} series and {length:,} periods",
        "Use cov_type='driscoll-kraay'.",
    )
    x, residual, seen = np.zeros((count, length, rank)), np.zeros((count, length)), np.zeros((count, length))
    x[series, periods], residual[series, periods], seen[series, periods] = basis, rows.whitened_residual, 1
    flat, matrix = x.reshape(count, -1), np.zeros((rank, rank))
    if seen.all() and count > length:  # the covariance of the series is then of low rank
        sums = (residual.T @ flat).reshape(-1, rank)
        matrix = sums.T @ sums / length
    else:
        for part in chunks(count, count + length * rank):
            covariance = residual[part] @ residual.T / np.maximum(seen[part] @ seen.T, 1)
            matrix += x[part].reshape(-1, rank).T @ (covariance @ flat).reshape(-1, rank)
    # One period's dummy has a variance from the other periods, but a dummy for every period has none.
    blind = blind_directions(rows, basis, periods, True)
    return Meat((matrix + matrix.T) / 2, fit.df_resid, blind * (np.trace(blind) > length - 0.5), "period")
