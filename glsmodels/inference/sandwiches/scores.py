"""What the rows contribute to a sandwich, and where they can contribute nothing."""

import numpy as np

from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array
from ...linalg.grouping import is_nested
from ..residuals.deletion import SATURATED, Hat, own_directions, row_leverage
from .robust import BLIND_SHARE

#: The most numbers that are spent on absorbed dummies only to look for blind directions.
MOST_DUMMIES = 2**24


def blind_directions(rows: FittedRows, basis: Array, codes: Array | None, is_whole: bool) -> Array:
    """The projection on what one cluster, or else one row, fits exactly. `basis` is the whitened one."""
    rank, leverage = basis.shape[1], np.einsum("ij,ij->i", basis, basis)
    codes = rows.sample.records if codes is None else codes
    heaviest = (leverage if codes is None else np.bincount(codes, leverage)).max()
    # Absorbed factors spread a cluster's own column over other rows, as period effects do a treatment.
    with_absorbed = is_whole and heaviest > BLIND_SHARE and _has_few_dummies(rows, codes)
    if codes is not None:
        return own_directions(Hat.of(rows, codes).basis if with_absorbed else basis, codes, rank)
    alone = basis[(row_leverage(rows, basis) if with_absorbed else leverage) > 1 - SATURATED]
    return alone.T @ alone


def _has_few_dummies(rows: FittedRows, codes: Array | None) -> bool:
    factors = sorted((labels.codes() for labels in rows.sample.absorbed), key=np.max)
    if not factors:
        return False
    if is_nested(rows.blocks, factors[-1]) and (codes is None or is_nested(factors[-1], codes)):
        factors.pop()
    return rows.sample.nobs * sum(levels.max() + 1 for levels in factors) <= MOST_DUMMIES


def filled(fit: Fit, matrix: Array, blind: Array, always: bool = False) -> tuple[Array, Array]:
    """The meat and its blind directions, with the model's own variance for those if it is due.

    Whitening by a correlated Σ itself makes rows of leverage 1, as at the root of a tree.
    """
    return (matrix + fit.scale * blind, 0 * blind) if always or fit.covariance.kernels else (matrix, blind)
