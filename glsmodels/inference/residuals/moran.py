"""Moran's I of the residuals, with the moments that Cliff and Ord give for a regression."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from ...data.areas import read_areas
from ...errors import DataError, OptionError, listing
from ...estimation.fit import FittedRows
from ...estimation.sample import Sample
from ...linalg.arrays import Array, Sparse
from ...linalg.grouping import group_sums, joint_codes, representatives
from ...sigma.families.areal import Areal
from .clusters import equations
from .timeline import time_column


class Map(NamedTuple):
    weights: Sparse
    #: Each row's area, and the codes of independent copies of the map if there are any.
    area: Array
    copies: list[Array]
    standardize: bool


def map_of(sample: Sample, neighbors: Any, on: Any) -> Map | None:
    """The map that is given, or else Σ's own."""
    if neighbors is not None:
        areas, kept = read_areas(neighbors), sample.selection.kept
        labels = areas.of_rows(sample.frame, on)[slice(None) if kept is None else kept]
        if labels.missing is not None:
            lost = listing(sample.selection.index[labels.missing])
            raise DataError(f"{labels.name} is missing in rows {lost}, which are in the fit.")
        return Map(areas.weights, areas.locate(labels), [], True)
    if on is not None:
        raise OptionError("on= names the column of areas for neighbors=, which is not given.")
    for leaf in sample.covariance.kernels:
        if isinstance(own := leaf.structure, Areal):
            rows = sample.rows.parts[leaf.part]
            return Map(own.areas.weights, rows.area, [rows.group] if "group" in rows else [], own.standardize)
    return None


def morans_i(rows: FittedRows, areas: Map, time: Any) -> tuple[float, float]:
    """I and its standard normal deviate. Areas are neighbours within a period, and each pools its rows."""
    sample, area, n = rows.sample, areas.area, len(areas.area)
    times = [] if (column := time_column(sample, time)) is None else [column.codes()]
    period = joint_codes([equations(sample), *times, *areas.copies], n)
    cells = joint_codes([period, area], n)
    first = representatives(cells)
    w = _among(areas.weights, area[first], period[first])
    if not w.nnz:
        raise DataError("No two areas with data in one period are neighbours, so there is no Moran's I.")
    if areas.standardize:
        totals = w.sum(axis=1)
        w = scipy.sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ w
    w, count = (w + w.T) / 2, len(first)
    pooled = group_sums(cells, np.column_stack([rows.whitened_basis, rows.whitened_residual]))
    pooled /= np.sqrt(np.bincount(cells))[:, None]
    x, e = pooled[:, :-1], pooled[:, -1]
    ratio = e @ (w @ e) / (e @ e)
    # With M = I − xxᵀ the covariance of e, the ratio has mean tr(WM)/m and variance 2 tr((CM)²)/(m(m + 2)),
    # where m = tr M and C is W minus that mean.
    m, lagged = count - np.square(x).sum(), w @ x
    mean = -np.vdot(x, lagged) / m
    lagged -= mean * x
    spread = w.power(2).sum() + count * mean**2 - 2 * np.square(lagged).sum() + np.square(x.T @ lagged).sum()
    sd = np.sqrt(2 * spread / (m * (m + 2))) if spread > 1e-12 * count else np.nan
    return ratio * count / w.sum(), (ratio - mean) / sd


def _among(weights: Sparse, area: Array, period: Array) -> Sparse:
    """The weights between cells of one period, which are sorted by period and then by area."""
    links, size = weights[area].tocoo(), weights.shape[0]
    keys, wanted = period * size + area, period[links.row] * size + links.col
    place = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    found = keys[place] == wanted
    return scipy.sparse.csr_array((links.data[found], (links.row[found], place[found])), (len(keys),) * 2)
