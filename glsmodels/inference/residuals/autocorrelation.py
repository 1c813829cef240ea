"""The residuals' correlation at each lag, whole and partial."""

from typing import Any

import numpy as np
import pandas as pd

from ...errors import choose, require_whole
from ...estimation.fit import FittedRows
from ...linalg.arrays import Array
from ..hypotheses.distributions import t_quantile
from .timeline import Timeline, timeline


def lag_products(line: Timeline, values: Array, lags: int) -> Array:
    """The sum of the products of values that lie 0, 1, … steps apart in a series."""
    spread, products = line.spread(values, lags), np.zeros(lags + 1)
    for lag in range(min(lags, line.longest) + 1):
        products[lag] = spread[lag:] @ spread[: len(spread) - lag]
    return products


def fitted_correlation(rows: FittedRows, first: Array, second: Array) -> Array:
    """The correlation that Σ gives pairs of rows."""
    a, b, kernel = rows.sample.rows.take(first), rows.sample.rows.take(second), rows.kernel
    return kernel.cov(a, b) / np.sqrt(kernel.variance(a) * kernel.variance(b))


def acf(rows: FittedRows, nlags: int | None, resid: str, alpha: float, time: Any, group: Any) -> pd.DataFrame:
    """Mean products of residuals at each lag within groups, relative to lag 0, as in nlme."""
    is_normalized = choose("resid", resid, ("normalized", "pearson")) == "normalized"
    values = rows.normalized_residual if is_normalized else rows.pearson_residual
    line, n = timeline(rows.sample, time, group), len(values)
    if nlags is None:
        nlags = int(min(10 * np.log10(n), 24, line.longest))
    require_whole("nlags", nlags, least=0)
    pairs = lag_products(line, np.ones(n), nlags)
    counted = np.where(pairs > 0, pairs, np.nan)
    means = lag_products(line, values, nlags) / counted
    fitted = 1.0 * (np.arange(nlags + 1) == 0)
    if not is_normalized:
        place = line.spread(np.arange(1.0, n + 1), nlags).astype(np.intp) - 1
        for lag in np.flatnonzero(pairs)[1:]:
            first, second = place[lag:], place[:-lag]
            both = np.flatnonzero((first >= 0) & (second >= 0))[:: int(pairs[lag]) // 5000 + 1]
            fitted[lag] = fitted_correlation(rows, first[both], second[both]).mean()
    band = t_quantile(alpha, np.inf) / np.sqrt(counted)
    columns = {"acf": means / means[0], "fitted": fitted + 0 * counted, "lower": -band, "upper": band}
    return pd.DataFrame(columns | {"pairs": pairs.astype(int)}).rename_axis("lag")


def pacf(
    rows: FittedRows, nlags: int | None, resid: str, alpha: float, time: Any, group: Any
) -> pd.DataFrame:
    """The partial autocorrelations that go with `acf`."""
    table = acf(rows, nlags, resid, alpha, time, group).rename(columns={"acf": "pacf"})
    return table.assign(**{name: _partials(table[name].to_numpy()) for name in ("pacf", "fitted")})


def _partials(correlations: Array) -> Array:
    """Durbin and Levinson's recursion; NaN from the first lag at which no series has these correlations."""
    partials, coefficients, variance = np.full(len(correlations), np.nan), np.zeros(0), 1.0
    partials[0] = 1
    for lag in range(1, len(correlations)):
        last = (correlations[lag] - coefficients @ correlations[lag - 1 : 0 : -1]) / variance
        if not abs(last) < 1:
            break
        coefficients = np.append(coefficients - last * coefficients[::-1], last)
        partials[lag], variance = last, variance * (1 - last * last)
    return partials
