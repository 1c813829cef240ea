"""Sandwich covariances on top of the fitted Σ: the choice among them, HC0 to HC3, and clusters."""

import inspect
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import name_list
from ...errors import OptionError, listing
from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array, total
from ...linalg.grouping import group_sums, is_nested, joint_codes
from ..hypotheses.uncertainty import Uncertainty
from ..residuals.clusters import cluster_codes, could_be_names, one_way, record_count, require_clusters, ways
from ..residuals.deletion import SATURATED, Hat, row_leverage, spectra
from . import hac
from .cr2 import CR2
from .robust import Meat, Robust
from .scores import blind_directions, filled


def _heteroscedastic(power: int, is_corrected: bool, fit: Fit) -> Meat:
    parts = fit.map(partial(_row_meat, power, fit.data is fit.data.head))
    matrix, blind = map(total, zip(*parts))
    matrix, blind = filled(fit, matrix, blind, always=power > 0)
    correction = fit.size / (fit.df_resid or np.nan) if is_corrected else 1
    return Meat(matrix * correction, fit.df_resid, blind, "row")


def _row_meat(power: int, is_whole: bool, rows: FittedRows) -> tuple[Array, Array]:
    codes, residual = rows.sample.records, rows.whitened_residual
    if codes is not None:
        scores, blind = _adjusted_scores(rows, codes, power / 2)
    elif power:
        basis = rows.whitened_basis
        spare = 1 - row_leverage(rows, basis)
        scores = basis * (residual / np.where(spare < SATURATED, np.inf, spare) ** (power / 2))[:, None]
        blind = basis[spare < SATURATED].T @ basis[spare < SATURATED]
    else:
        basis = rows.whitened_basis
        scores, blind = basis * residual[:, None], blind_directions(rows, basis, None, is_whole)
    return scores.T @ scores, blind


def _adjusted_scores(rows: FittedRows, codes: Array, power: float) -> tuple[Array, Array]:
    """Each cluster's Xᵀ(I − H)^(−power) r, and the projection on what single clusters determine."""
    rank, z = rows.solution.rank, np.column_stack([Hat.of(rows, codes).basis, rows.whitened_residual])
    parts = [(s.scores(power)[:, :rank], s.axes[s.is_own][:, :rank]) for _, s in spectra(z, codes)]
    scores, own = map(np.concatenate, zip(*parts))
    return scores, own.T @ own


def _clustered(fit: Fit, groups: Any = None, use_correction: bool = True, df_correction: bool = True) -> Meat:
    """Several ways add, less their intersections, as Cameron, Gelbach and Miller have it."""
    every = ways(groups, fit.data.head.frame)
    matrix, blind, counts = 0.0, 0.0, []
    nested: set[tuple[int, int]] = set()
    for size in range(1, len(every) + 1):
        for chosen in itertools.combinations(every, size):
            is_named = all(map(could_be_names, chosen))
            key = list(dict.fromkeys(*name_list(way) for way in chosen)) if is_named else chosen[0]
            work = partial(_cluster_meat, chosen, fit.data is fit.data.head)
            squares, own, count, levels = zip(*fit.map(work, fit.data.clustered(key)))
            if size == 1:
                require_clusters(sum(count), chosen[0], record_count(fit.data))
                blind, nested = blind + total(own), nested | _nested_factors(levels)
                counts.append(sum(count))
            correction = sum(count) / (sum(count) - 1) if use_correction else 1
            matrix -= (-1) ** size * correction * total(squares)
    if use_correction:
        matrix *= (fit.size - 1) / (_spare_rows(fit, nested) or np.nan)
    df = min(counts) - 1 if df_correction else fit.df_resid
    return Meat(np.asarray(matrix), df, np.asarray(blind), "cluster")


def _cluster_meat(chosen: tuple, is_whole: bool, rows: FittedRows) -> tuple[Array, Any, int, list]:
    """The meat, the blind directions, the count, and for each absorbed factor, its levels and if nested."""
    basis = rows.whitened_basis
    codes = joint_codes([cluster_codes(rows, way) for way in chosen], len(basis))
    sums = group_sums(codes, basis * rows.whitened_residual[:, None])
    if len(chosen) > 1:
        return sums.T @ sums, None, len(sums), []
    levels = [(c.used_levels(), is_nested(c.codes(), codes)) for c in rows.sample.absorbed]
    return sums.T @ sums, blind_directions(rows, basis, codes, is_whole), len(sums), levels


def _nested_factors(parts: tuple[list[tuple[pd.Index, bool]], ...]) -> set[tuple[int, int]]:
    """The position and size of each absorbed factor that has every level in one cluster."""
    nested = set()
    for position, factor in enumerate(zip(*parts)):
        (first, *others), flags = zip(*factor)
        if all(flags) and (levels := first.append(others)).is_unique:
            nested.add((position, len(levels)))
    return nested


def _spare_rows(fit: Fit, nested: set[tuple[int, int]]) -> int:
    """n − k for the cluster correction. As in fixest, factors nested in clusters count as one constant."""
    restored = sum(size - 1 for _, size in nested)
    return min(fit.df_resid + restored, fit.size - fit.solution.rank - bool(nested))


def _jackknife(
    is_centred: bool, fit: Fit, groups: Any = None, use_correction: bool = True, df_correction: bool = True
) -> Meat:
    """The spread of β̂ as each cluster is deleted, about the mean of those estimates or about β̂."""
    groups = one_way(groups, fit.data.head.frame, "The jackknife")
    parts, blind = zip(*fit.map(partial(_cluster_moves, groups), fit.data.clustered(groups)))
    moves = np.concatenate(parts)
    require_clusters(len(moves), groups, record_count(fit.data))
    moves -= is_centred * moves.mean(axis=0)
    matrix = moves.T @ moves * (1 - 1 / len(moves) if use_correction else 1)
    return Meat(matrix, len(moves) - 1 if df_correction else fit.df_resid, total(blind), "cluster")


def _cluster_moves(groups: Any, rows: FittedRows) -> tuple[Array, Array]:
    return _adjusted_scores(rows, cluster_codes(rows, groups), 1.0)


#: Each takes a fit, and then its ``cov_kwds``.
MEATS: dict[str, Callable[..., Meat]] = {
    "HC0": partial(_heteroscedastic, 0, False),
    "HC1": partial(_heteroscedastic, 0, True),
    "HC2": partial(_heteroscedastic, 1, False),
    "HC3": partial(_heteroscedastic, 2, False),
    "HAC": hac.newey_west,
    "cluster": _clustered,
    "cluster-crv3": partial(_jackknife, False),
    "cluster-jk": partial(_jackknife, True),
    "PCSE": hac.panel_corrected,
    "driscoll-kraay": hac.driscoll_kraay,
    **dict.fromkeys(("hac-panel", "nw-panel"), hac.statsmodels_panel),
    **dict.fromkeys(("hac-groupsum", "nw-groupsum"), hac.statsmodels_groupsum),
}
KEYWORDS = {
    "nonrobust": (),
    **{name: tuple(inspect.signature(meat).parameters)[1:] for name, meat in MEATS.items()},
    "CR2": ("groups",),
    **dict.fromkeys(("fixed scale", "fixed_scale"), ("scale",)),
}


def check_keywords(cov_type: str, keywords: dict[str, Any]) -> None:
    known = KEYWORDS[cov_type]
    if unknown := [name for name in keywords if name not in known]:
        valid = f"It takes {listing(known, len(known))}." if known else "It takes none."
        raise OptionError(f"cov_type={cov_type!r} does not know the cov_kwds {listing(unknown)}. {valid}")


def sandwich(fit: Fit, cov_type: str, keywords: dict[str, Any], df: float | None = None) -> Uncertainty:
    """The robust covariance, with its own degrees of freedom unless `df` is given."""
    if not fit.solution.rank:
        return Uncertainty(fit, fit.df_resid if df is None else df)
    if cov_type == "CR2":
        return CR2(fit, keywords.get("groups"), df)
    if cov_type in MEATS:
        meat = MEATS[cov_type](fit, **keywords)
        return Robust(fit, meat if df is None else meat._replace(df=df))
    scale = keywords.get("scale", 1.0)
    if not (isinstance(scale, int | float | np.number) and 0 < scale < np.inf):
        raise OptionError(f"scale must be a positive number, not {scale!r}.")
    return Uncertainty(fit, fit.df_resid if df is None else df, scale * np.eye(fit.solution.rank))
