"""The hat matrix by row and by group, and what deleting either does while Σ's parameters are held.

Influence, cross-validation, the jackknife and the corrections for leverage in sandwiches all read it.
Coordinates are those in which XᵀV⁻¹X is the identity.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...errors import SigmaError
from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array, chunks
from ...linalg.grouping import (
    gather,
    padded_groups,
    renumber,
    representatives,
)
from ...linalg.lstsq import shortened
from .clusters import cut_row
from .folds import given_the_rest

#: A leverage this close to 1 is 1.
SATURATED = 1e-10


@dataclass(frozen=True)
class Hat:
    """The whitened hat matrix: basis · basisᵀ, plus unit · unitᵀ within the levels of one absorbed factor.

    The first columns of `basis` are those of the coefficients, and the rest span other absorbed factors.
    """

    basis: Array
    levels: Array | None
    unit: Array

    @classmethod
    def of(cls, rows: FittedRows, groups: Array) -> Hat:
        """The factor that is kept apart is nested in `groups`, so deleting a group needs `basis` alone."""
        levels, own, shared = rows.absorbed_basis(groups)
        whitened = rows.factor.whiten(np.column_stack([rows.basis, shared, own]))
        return cls(whitened[:, :-1], levels, whitened[:, -1])


def require_regular(fit: Fit, purpose: str) -> None:
    if fit.mean.nullity:
        raise SigmaError(
            f"{purpose} needs a regular Σ: under a singular one some rows follow from the others. "
            "Leave those rows out, and state what they impose with fit_constrained."
        )


def row_leverage(rows: FittedRows, basis: Array) -> Array:
    """The diagonal of the whitened hat matrix, from the whitened basis."""
    return np.einsum("ij,ij->i", basis, basis) + rows.absorbed_leverage()


class Spectrum:
    """A batch of groups' whitened [X r], turned so that each group's part of the hat matrix is diagonal."""

    def __init__(self, z: Array) -> None:
        z = shortened(z)
        self.leverage, vectors = np.linalg.eigh(z[..., :-1] @ z[..., :-1].mT)
        z = vectors.mT @ z
        self.axes, self.residual = z[..., :-1], z[..., -1]
        #: The axes that the group alone determines.
        self.is_own = self.leverage > 1 - SATURATED

    @cached_property
    def inflation(self) -> Array:
        return 1 / np.where(self.is_own, np.inf, 1 - self.leverage)

    def scores(self, power: float = 1.0) -> Array:
        """Xᵀ(I − H)^(−power) r for each group. With power 1 it is β̂ minus its value without the group."""
        return np.einsum("gik,gi->gk", self.axes, self.residual * self.inflation**power)


def spectra(z: Array, codes: Array) -> Iterator[tuple[Array, Spectrum]]:
    """Batches of groups that hold whole blocks of Σ: their rows, padded with -1, and their spectrum."""
    for batch in padded_groups(codes):
        for part in chunks(len(batch), batch.shape[1] * z.shape[1]):
            yield batch[part], Spectrum(gather(z, batch[part]))


def own_directions(basis: Array, codes: Array, rank: int) -> Array:
    """The projection on what single groups alone determine, as the first `rank` coordinates see it."""
    out = np.zeros((rank, rank))
    heavy = (np.bincount(codes, np.einsum("ij,ij->i", basis, basis)) > 1 - SATURATED)[codes]
    if heavy.any():
        for _, spectrum in spectra(np.pad(basis[heavy], ((0, 0), (0, 1))), renumber(codes[heavy])):
            axes = spectrum.axes[spectrum.is_own][:, :rank]
            out += axes.T @ axes
    return out


@dataclass(frozen=True)
class Deletion:
    """For each row or group that is deleted in turn; NaN where the others do not determine it."""

    leverage: Array
    #: β̂ minus its value after the deletion.
    move: Array
    #: The fall in the residual sum of squares, and in its degrees of freedom.
    saved: Array
    lost: Array
    #: By row: the response minus its best linear prediction from the rest, and its variance over σ².
    error: Array
    variance: Array


def delete_rows(rows: FittedRows) -> Deletion:
    z = np.column_stack([rows.whitened_basis, rows.whitened_residual])
    pull, precision = rows.factor.whiten(z, transpose=True), rows.factor.precision_diagonal()
    leverage = (np.square(pull[:, :-1]).sum(axis=1) + rows.absorbed_leverage(deleted=True)) / precision
    variance = 1 / np.where(leverage < 1 - SATURATED, precision * (1 - leverage), np.nan)
    error = pull[:, -1] * variance
    move = pull[:, :-1] * error[:, None]
    return Deletion(leverage, move, pull[:, -1] * error, np.ones(len(error)), error, variance)


def delete_groups(rows: FittedRows, codes: Array) -> Deletion:
    hat, rank, count = Hat.of(rows, codes), rows.solution.rank, codes.max() + 1
    z = np.column_stack([hat.basis, rows.whitened_residual])
    if cut_row(rows, codes) is None:
        given, variance = rows.factor.color(z), np.array(rows.kernel.variance(rows.sample.rows))
    else:
        z, given, variance = given_the_rest(rows, z, codes)
    leverage, move, saved = np.empty(count), np.empty((count, rank)), np.empty(count)
    lost, error = np.bincount(codes).astype(float), np.empty(len(codes))
    for members, spectrum in spectra(z, codes):
        groups, present, own = codes[members[:, 0]], members >= 0, gather(given, members)
        x, scores = own[..., :-1], spectrum.scores()
        along, size = np.square(x @ spectrum.axes.mT), np.square(x).sum(axis=2)
        is_unknown = np.sum(along * spectrum.is_own[:, None], axis=2) > SATURATED * size
        blank, at = np.where(is_unknown, np.nan, 0), members[present]
        error[at] = (own[..., -1] + np.einsum("gmk,gk->gm", x, scores) + blank)[present]
        variance[at] += (size + np.einsum("gmi,gi->gm", along, spectrum.inflation) + blank)[present]
        is_slope = np.square(spectrum.axes[..., :rank]).sum(axis=2) > SATURATED
        is_needed = (spectrum.is_own & is_slope).any(axis=1)
        move[groups] = np.where(is_needed[:, None], np.nan, scores[:, :rank])
        leverage[groups] = spectrum.leverage.sum(axis=1)
        saved[groups] = np.sum(spectrum.residual**2 * spectrum.inflation, axis=1)
        lost[groups] -= spectrum.is_own.sum(axis=1)
    if hat.levels is not None:  # a group takes its absorbed levels with it
        levels = np.bincount(codes[representatives(hat.levels)])
        leverage, lost, error[:], variance[:] = leverage + levels, lost - levels, np.nan, np.nan
    return Deletion(leverage, move, saved, lost, error, variance)
