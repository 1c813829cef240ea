"""What the rows contribute to a sandwich, and where they can contribute nothing."""

import numpy as np

from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array
from .clusters import absorbed, records
from .deletion import SATURATED, Hat, own_directions, split_absorbed
from .robust import BLIND_SHARE

#: The most numbers that are spent on absorbed dummies only to look for blind directions.
MOST_DUMMIES = 2**24


def record_count(fit: Fit) -> int:
    """The number of rows of the data, each of which a system stacks once for each equation."""
    codes = records(fit.data.head)
    return fit.data.nobs if codes is None else int(codes.max()) + 1


def require_leverage(fit: Fit, purpose: str) -> None:
    """The leverage of absorbed levels does not add over partitions."""
    if absorbed(fit.data.head):
        fit.data.whole(f"{purpose} with absorbed effects")


def blind_directions(rows: FittedRows, basis: Array, codes: Array | None, is_whole: bool) -> Array:
    """The projection on what one cluster, or else one row, fits exactly. `basis` is the whitened one."""
    rank, leverage = basis.shape[1], np.einsum("ij,ij->i", basis, basis)
    codes = records(rows.sample) if codes is None else codes
    heaviest = (leverage if codes is None else np.bincount(codes, leverage)).max()
    hat = Hat(basis)
    if is_whole and absorbed(rows.sample) and heaviest > BLIND_SHARE:
        others = split_absorbed(rows, codes)[1]
        if len(basis) * sum(levels.max() + 1 for levels in others) <= MOST_DUMMIES:
            hat = Hat.of(rows, codes)
    elif heaviest <= 1 - SATURATED:
        return np.zeros((rank, rank))
    if codes is not None:
        return own_directions(hat.basis, codes, rank)
    alone = basis[hat.diagonal > 1 - SATURATED]
    return alone.T @ alone


def filled(fit: Fit, matrix: Array, blind: Array, always: bool = False) -> tuple[Array, Array]:
    """The meat and its blind directions, with the model's own variance for those if it is due.

    Whitening by a correlated Σ itself makes rows of leverage 1, as at the root of a tree.
    """
    return (matrix + fit.scale * blind, 0 * blind) if always or fit.covariance.kernels else (matrix, blind)
