"""Checks on the residuals: autocorrelation, the variogram, and four tests."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..data.columns import Names
from ..errors import OptionError, choose, require_whole
from ..estimation.fit import FittedRows
from ..linalg.arrays import Array
from ..linalg.grouping import argsort, joint_codes
from ..linalg.lstsq import Solution, independent_columns, triangle
from ..sigma.families.spatial import Spatial
from ..sigma.rows import Rows
from .distributions import chi2_pvalue, t_quantile
from .timeline import Timeline, features_of, timeline

MOST_PAIRS = 1_000_000


def _residual(rows: FittedRows, kind: str) -> tuple[Array, bool]:
    is_normalized = choose("resid", kind, ("normalized", "pearson")) == "normalized"
    return rows.normalized_residual if is_normalized else rows.pearson_residual, is_normalized


def _lag_products(line: Timeline, values: Array, lags: int) -> Array:
    spread, products = line.spread(values, lags), np.zeros(lags + 1)
    for lag in range(min(lags, line.longest) + 1):
        products[lag] = spread[lag:] @ spread[: len(spread) - lag]
    return products


def _correlation(rows: FittedRows, first: Array, second: Array) -> Array:
    """The fitted correlation between pairs of rows."""
    a, b, kernel = rows.sample.rows.take(first), rows.sample.rows.take(second), rows.kernel
    return kernel.cov(a, b) / np.sqrt(kernel.variance(a) * kernel.variance(b))


def acf(
    rows: FittedRows, nlags: int | None, resid: str, alpha: float, time: str | None, group: Names | None
) -> pd.DataFrame:
    """Mean products of residuals at each lag within groups, relative to lag 0, as in nlme."""
    values, is_normalized = _residual(rows, resid)
    line, n = timeline(rows.sample, time, group), len(values)
    if nlags is None:
        nlags = int(min(10 * np.log10(n), 24, line.longest))
    require_whole("nlags", nlags, least=0)
    pairs = _lag_products(line, np.ones(n), nlags)
    counted = np.where(pairs > 0, pairs, np.nan)
    means = _lag_products(line, values, nlags) / counted
    fitted = 1.0 * (np.arange(nlags + 1) == 0)
    if not is_normalized:
        place = line.spread(np.arange(1.0, n + 1), nlags).astype(np.intp) - 1
        for lag in np.flatnonzero(pairs)[1:]:
            first, second = place[lag:], place[:-lag]
            both = np.flatnonzero((first >= 0) & (second >= 0))[:: int(pairs[lag]) // 5000 + 1]
            fitted[lag] = _correlation(rows, first[both], second[both]).mean()
    band = t_quantile(alpha, np.inf) / np.sqrt(counted)
    columns = {"acf": means / means[0], "fitted": fitted + 0 * counted, "lower": -band, "upper": band}
    return pd.DataFrame(columns | {"pairs": pairs.astype(int)}).rename_axis("lag")


def distance_measure(
    rows: FittedRows, coords: Names | None, metric: str
) -> tuple[Rows, Callable[[Rows, Rows], Array]] | None:
    """Features and a distance between them: the named coordinates', or else Σ's own."""
    if coords is not None:
        structure, features = features_of(rows.sample, Spatial(coords, nugget=True, metric=metric))
        return features, structure.distance  # type: ignore[attr-defined]
    for leaf in rows.sample.covariance.kernels:
        features = rows.sample.rows.parts[leaf.part]
        if callable(distance := getattr(leaf.structure, "distance", None)):
            return features, distance
        if "time" in features:
            return features, lambda a, b: 1.0 * abs(a.time - b.time)
    return None


def variogram(
    rows: FittedRows, coords: Names | None, bins: int, max_distance: float | None, resid: str, metric: str
) -> pd.DataFrame:
    """Half the mean squared difference of residuals by distance, within groups."""
    values, is_normalized = _residual(rows, resid)
    measure = distance_measure(rows, coords, metric)
    if measure is None:
        raise OptionError("Σ has no distances of its own. Name the coordinates, as in variogram(['x', 'y']).")
    require_whole("bins", bins, least=1)
    features, distance_of = measure
    groups = joint_codes([features.group] if "group" in features else [], len(values))
    first, second = _pairs(groups, argsort([groups, values], len(values)))
    distance = distance_of(features[first], features[second])
    distinct = np.unique(distance[:2000].round(9))
    is_discrete = len(distinct) <= bins
    if max_distance is None:  # far pairs of a field come from its corners alone
        max_distance = distance.max(initial=0) / (2 if "coords" in features and not is_discrete else 1)
    near = distance <= max_distance
    first, second, distance = first[near], second[near], distance[near]
    if is_discrete:
        cell = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, distance)
    else:
        cell = np.minimum(distance * (bins / max_distance), bins - 1).astype(np.intp)
    pairs = np.bincount(cell)
    columns = {
        "distance": distance,
        "semivariance": (values[first] - values[second]) ** 2 / 2,
        "fitted": np.ones(len(cell)) if is_normalized else 1 - _correlation(rows, first, second),
    }
    means = {
        name: np.bincount(cell, column)[pairs > 0] / pairs[pairs > 0] for name, column in columns.items()
    }
    return pd.DataFrame(means | {"pairs": pairs[pairs > 0]})


def _pairs(groups: Array, order: Array) -> tuple[Array, Array]:
    """All pairs of rows within groups or, if they are too many, a fixed random sample."""
    later = np.cumsum(np.bincount(groups))[groups[order]] - np.arange(len(groups)) - 1
    ends = np.cumsum(later)
    picks = (
        np.arange(ends[-1])
        if ends[-1] <= MOST_PAIRS
        else np.sort(np.random.default_rng(0).integers(ends[-1], size=MOST_PAIRS))
    )
    first = np.searchsorted(ends, picks, side="right")
    return order[first], order[first + ends[first] - picks]


def residual_tests(rows: FittedRows, lags: int | None) -> pd.DataFrame:
    """Durbin-Watson, Ljung-Box, Breusch-Pagan and Jarque-Bera, on the normalised residuals."""
    e, line = rows.normalized_residual, timeline(rows.sample)
    n, centred = len(e), e - e.mean()
    lags = max(min(10, n // 5), 1) if lags is None else lags
    require_whole("lags", lags, least=1)

    steps = np.diff(e[line.order])[line.gaps[1:] == 1]
    durbin_watson = steps @ steps / (e @ e) * (n - 1) / (len(steps) or np.nan)

    products, pairs = _lag_products(line, centred, lags), _lag_products(line, np.ones(n), lags)
    seen = np.flatnonzero(pairs)[1:]
    ljung_box = n * (n + 2) * np.sum((products[seen] / products[0]) ** 2 / pairs[seen])
    timed = (leaf for leaf in rows.sample.covariance.kernels if "time" in rows.sample.rows.parts[leaf.part])
    fitted = max(
        (sum(p.size or int(p.size is None) for p, _ in leaf.slots.values()) for leaf in timed), default=0
    )
    serial_df = len(seen) - fitted if len(seen) > fitted else len(seen)

    z = np.empty((n, rows.sample.z.shape[1] + 1), order="F")
    z[:, 0], z[:, 1:-1], z[:, -1] = 1, rows.sample.z[:, :-1], e * e
    root = triangle(z)
    auxiliary = Solution.of(root, independent_columns(root[:, :-1]))
    breusch_pagan = n * (1 - auxiliary.rss / (root[1:, -1] @ root[1:, -1]))

    squares = centred * centred
    variance = squares.mean()
    jarque_bera = (
        n
        / 6
        * ((squares @ centred / n) ** 2 / variance**3 + (squares @ squares / n / variance**2 - 3) ** 2 / 4)
    )

    tests = {
        "Ljung-Box": (ljung_box, serial_df),
        "Breusch-Pagan": (breusch_pagan, auxiliary.rank - 1),
        "Jarque-Bera": (jarque_bera, 2),
    }
    table = [
        (durbin_watson, np.nan, np.nan),
        *((value, df, chi2_pvalue(value, df)) for value, df in tests.values()),
    ]
    return pd.DataFrame(table, ["Durbin-Watson", *tests], ["statistic", "df", "pvalue"])
