"""Sandwich covariances on top of the fitted Σ: HC0 to HC3, HAC and cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError, choose, listing, require_whole
from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array, total
from ..linalg.grouping import group_sums
from .clusters import cluster_codes
from .cr2 import CR2
from .timeline import timeline
from .uncertainty import Uncertainty

KEYWORDS = {
    "nonrobust": (),
    **dict.fromkeys(("HC0", "HC1", "HC2", "HC3"), ()),
    "HAC": ("maxlags", "kernel", "weights_func", "use_correction"),
    "cluster": ("groups", "use_correction", "df_correction"),
    "CR2": ("groups",),
}


def check_keywords(cov_type: str, keywords: dict[str, Any]) -> None:
    if unknown := [name for name in keywords if name not in KEYWORDS[cov_type]]:
        valid = f"It takes {listing(KEYWORDS[cov_type])}." if KEYWORDS[cov_type] else "It takes none."
        raise OptionError(f"cov_type={cov_type!r} does not know the cov_kwds {listing(unknown)}. {valid}")


def sandwich(fit: Fit, cov_type: str, keywords: dict[str, Any]) -> Uncertainty:
    """The robust covariance, with its own degrees of freedom."""
    if cov_type == "CR2":
        return CR2(fit, keywords.get("groups"))
    if cov_type == "cluster":
        return _clustered(fit, **keywords)
    if cov_type == "HAC":
        meat = _hac(
            fit,
            keywords.get("maxlags"),
            keywords.get("kernel", keywords.get("weights_func", "bartlett")),
        )
    else:
        meat = total(fit.map(partial(_heteroscedastic, {"HC2": 1, "HC3": 2}.get(cov_type, 0))))
    if cov_type == "HC1" or keywords.get("use_correction"):
        meat = meat * fit.data.nobs / (fit.df_resid or np.nan)
    return Uncertainty(fit, fit.df_resid, meat)


def _heteroscedastic(power: int, rows: FittedRows) -> Array:
    scores = rows.whitened_basis
    spare = 1 - np.einsum("ij,ij->i", scores, scores)
    unseen = _unseen(rows, scores) if power or rows.sample.covariance.kernels else 0
    scores *= (rows.whitened_residual / np.where(spare > 1e-12, spare, np.inf) ** (power / 2))[:, None]
    return scores.T @ scores + unseen


def _unseen(rows: FittedRows, basis: Array) -> Array:
    """The model's own variance for rows of leverage 1, such as a tree's root, which show no residual."""
    alone = basis[np.einsum("ij,ij->i", basis, basis) >= 1 - 1e-12]
    return rows.scale * alone.T @ alone


def _hac(fit: Fit, maxlags: int | None, kernel: str | Callable[[int], Array]) -> Array:
    if maxlags is None:
        maxlags = int(4 * (fit.data.nobs / 100) ** (2 / 9))
    require_whole("maxlags", maxlags, least=0)
    if callable(kernel):
        weights = kernel(maxlags)
    else:
        is_flat = choose("kernel", kernel, ("bartlett", "uniform")) == "uniform"
        weights = np.ones(maxlags + 1) if is_flat else 1 - np.arange(maxlags + 1) / (maxlags + 1)
    if not any("group" in own for own in fit.data.head.selection.columns):
        fit.data.whole("HAC without groups")
    return total(fit.map(partial(_lagged, weights)))


def _lagged(weights: Array, rows: FittedRows) -> Array:
    line, basis = timeline(rows.sample), rows.whitened_basis
    scores = line.spread(basis * rows.whitened_residual[:, None], len(weights) - 1)
    before = weights[0] / 2 * scores
    for lag in range(1, min(len(weights), line.longest + 1)):
        before[lag:] += weights[lag] * scores[:-lag]
    half = scores.T @ before
    return half + half.T + (_unseen(rows, basis) if rows.sample.covariance.kernels else 0)


def _cluster_meat(groups: Any, rows: FittedRows) -> tuple[Array, int]:
    sums = group_sums(cluster_codes(rows, groups), rows.whitened_basis * rows.whitened_residual[:, None])
    return sums.T @ sums, len(sums)


def _clustered(
    fit: Fit, groups: Any = None, use_correction: bool = True, df_correction: bool = True
) -> Uncertainty:
    terms, counts = [], []
    for sign, way in _ways(groups):
        parts = fit.map(partial(_cluster_meat, way), fit.data.clustered(way))
        meat, count = map(total, zip(*parts))
        if count < 2:
            raise DataError("Cluster-robust errors need at least two clusters.")
        correction = count / (count - 1) * (fit.data.nobs - 1) / (fit.df_resid or np.nan)
        terms.append(sign * meat * (correction if use_correction else 1))
        counts.append(count)
    return Uncertainty(fit, min(counts) - 1 if df_correction else fit.df_resid, total(terms))


def _ways(groups: Any) -> list[tuple[int, Any]]:
    """Signed clusterings. Two columns add, as in statsmodels, less their intersection."""
    if np.ndim(groups) != 2:
        return [(1, groups)]
    table = pd.DataFrame(groups)
    if table.shape[1] > 2:
        raise OptionError(f"groups has {table.shape[1]} columns, and clustering takes one or two.")
    ways = [(1, column) for _, column in table.items()]
    if len(ways) == 2:
        ways.append((-1, table.groupby([column for _, column in ways], observed=True).ngroup()))
    return ways if isinstance(groups, pd.DataFrame) else [(sign, way.to_numpy()) for sign, way in ways]
