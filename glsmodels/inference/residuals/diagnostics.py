"""Tests on the normalised residuals."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import clean
from ...errors import DataError, OptionError, require_whole
from ...estimation.fit import FittedRows
from ...estimation.sample import Sample
from ...linalg.arrays import Array
from ...linalg.lstsq import Solution, independent_columns, triangle
from ..hypotheses.distributions import chi2_pvalue
from .autocorrelation import lag_products
from .moran import map_of, morans_i
from .timeline import Timeline, read_clock, time_column, timed_leaves, timeline

#: A statistic, its degrees of freedom and its p-value.
type Row = tuple[float, float, float]
#: The cycles that are looked for in X, where no calendar gives one.
SEASONS = (4, 7, 12, 24, 52)


def residual_tests(
    rows: FittedRows,
    lags: int | None,
    time: Any = None,
    group: Any = None,
    neighbors: Any = None,
    on: Any = None,
) -> pd.DataFrame:
    """Each test that has a meaning for these rows."""
    e, sample, tests = rows.normalized_residual, rows.sample, {}
    areal = map_of(sample, neighbors, on)
    line = timeline(sample, time, on if group is None and time is not None else group)
    is_map = neighbors is not None and time_column(sample, time) is None and group is None
    if line.is_ordered and line.longest and not is_map:
        tests["Durbin-Watson"] = _durbin_watson(e, line), np.nan, np.nan
        tests["Ljung-Box"] = _ljung_box(sample, e, line, lags)
    elif lags is not None:
        raise OptionError("lags= is for Ljung-Box, and these rows have no order in time. Name it with time=.")
    if areal:
        statistic, deviate = morans_i(rows, areal, time)
        tests["Moran's I"] = statistic, np.nan, chi2_pvalue(deviate**2, 1)
    tests["Breusch-Pagan"], tests["Jarque-Bera"] = _breusch_pagan(sample.z[:, :-1], e), _jarque_bera(e)
    return pd.DataFrame(list(tests.values()), list(tests), ["statistic", "df", "pvalue"])


def _chi2(statistic: float, df: int) -> Row:
    return statistic, df, chi2_pvalue(statistic, df)


def _durbin_watson(e: Array, line: Timeline) -> float:
    steps = np.diff(e[line.order])[line.gaps[1:] == 1]
    return steps @ steps / (e @ e) * (len(e) - 1) / (len(steps) or np.nan)


def _ljung_box(sample: Sample, e: Array, line: Timeline, lags: int | None) -> Row:
    n = len(e)
    fitted = max(
        (sum(p.size or int(p.size is None) for p, _ in leaf.slots.values()) for leaf in timed_leaves(sample)),
        default=0,
    )
    if lags is None:
        season = _season(sample, line)
        lags = max(min(max(10, 2 * season, fitted + 5), n // 5), season, 1)
    require_whole("lags", lags, least=1)
    products, pairs = lag_products(line, e - e.mean(), lags), lag_products(line, np.ones(n), lags)
    seen = np.flatnonzero(pairs)[1:]
    statistic = n * (n + 2) * np.sum((products[seen] / products[0]) ** 2 / pairs[seen])
    return _chi2(statistic, len(seen) - fitted if len(seen) > fitted else len(seen))


def _season(sample: Sample, line: Timeline) -> int:
    """The longest cycle, of the calendar, of Σ or of a column of X, that a series shows twice; or 0."""
    clock, index, column = line.clock, sample.selection.index, time_column(sample, None)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not index.hasnans:
        column = column if column is not None and column.kind == "date" else clean(index, "index")
    if clock is None and column is not None:
        with suppress(DataError):  # these times need not be regular
            clock = read_clock(column, np.zeros(len(index), np.intp))[1]
    cycles = [(clock and clock.season) or 0, _cycle_of_columns(sample.z[:, :-1], line)]
    cycles += [(getattr(leaf.structure, "seasonal", None) or [0])[-1] for leaf in timed_leaves(sample)]
    return max(cycle for cycle in [0, *cycles] if 2 * cycle <= line.longest + 1)


def _cycle_of_columns(x: Array, line: Timeline) -> int:
    """The longest of the columns' own cycles, such as 12 for dummies of months."""
    head = Timeline(line.order[:2000], line.gaps[:2000])
    place = head.spread(np.arange(1.0, len(x) + 1), max(SEASONS)).astype(np.intp) - 1
    tolerance, unexplained, longest = 1e-9 * np.ptp(x[head.order], axis=0), np.ones(x.shape[1], bool), 0
    for season in (season for season in SEASONS if 2 * season <= head.longest + 1):
        later, earlier = place[season:], place[:-season]
        both = (later >= 0) & (earlier >= 0)
        repeating = (abs(x[later[both]] - x[earlier[both]]) <= tolerance).all(axis=0) & both.any()
        longest = season if (repeating & unexplained).any() else longest
        unexplained &= ~repeating
    return longest


def _breusch_pagan(x: Array, e: Array) -> Row:
    z = np.empty((len(e), x.shape[1] + 2), order="F")
    z[:, 0], z[:, 1:-1], z[:, -1] = 1, x, e * e
    root = triangle(z)
    auxiliary = Solution.of(root, independent_columns(root[:, :-1]))
    return _chi2(len(e) * (1 - auxiliary.rss / (root[1:, -1] @ root[1:, -1])), auxiliary.rank - 1)


def _jarque_bera(e: Array) -> Row:
    standard = (e - e.mean()) / e.std()
    squares = standard * standard
    skewness, kurtosis = squares @ standard / len(e), squares @ squares / len(e)
    return _chi2(len(e) / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4), 2)
