"""A singular V: a regular one on some of the rows, and exact relations that give the others."""

from dataclasses import replace

import numpy as np
import scipy

from ..errors import SigmaError, require_memory
from ..linalg.arrays import Array, Sparse, chunks
from ..linalg.factor import Factor
from ..linalg.grouping import padded_groups, renumber
from ..sigma.covariance import Covariance, Kernel
from ..sigma.rows import Table
from .conditioning import Conditioned, Targets
from .pieces import Piece
from .solver import Solver
from .table import solver_for

DEPENDENT = 1e-11  # a row with less than this share of its variance left is determined by the others
MISMATCH = 1e-7  # on the scale of correlations


class Singular(Solver):
    """The errors of the `dependent` rows are `links` times those of the `independent` ones.

    Attributes
    ----------
    null : sparse array
        Nᵀ, with a row for each dependent row: the errors u obey Nᵀu = 0.
    error : ndarray
        The relative rounding error of each row of `null`.
    logdet : float
        What the product of V's nonzero eigenvalues has beyond the independent rows' determinant.
    """

    def __init__(self, covariance: Covariance, rows: Table) -> None:
        blocks, start = renumber(covariance.blocks(rows)), covariance.space.start
        largest = int(np.bincount(blocks).max())
        require_memory(
            8 * largest**2,
            f"A singular Σ with {largest:,} linked rows",
            "Leave out the rows that others determine.",
        )
        elsewhere = start + np.random.default_rng(0).uniform(-0.5, 0.5, len(start))
        kernels = [covariance.at(theta) for theta in ([start, elsewhere] if len(start) else [start])]
        found = [
            _relations(kernels, rows, batch[part])
            for batch in padded_groups(blocks)
            for part in chunks(len(batch), batch.shape[1] ** 2)
        ]
        dependent, null, error, logdets = zip(*found)
        self.dependent, self.error, self.logdet = (
            np.concatenate(dependent),
            np.concatenate(error),
            sum(logdets),
        )
        self.null = scipy.sparse.vstack(null, format="csr")
        self.independent = np.setdiff1d(np.arange(len(rows)), self.dependent, assume_unique=True)
        if not len(self.independent):
            raise SigmaError("Σ is zero in every row, so there are no errors to model.")
        self.links = -self.null[:, self.independent]
        self.regular = solver_for(covariance, rows.take(self.independent))
        super().__init__(replace(self.regular.problem, covariance=covariance, rows=rows))

    def factor(self, theta: Array) -> Factor:
        return _Deficient(self.regular.factor(theta), self.independent, self.dependent, self.links)

    def pieces(self, z: Array) -> list[Piece]:
        return self.regular.pieces(z.T.take(self.independent, axis=1).T)

    def condition(self, targets: Targets) -> Conditioned:
        return self.regular.condition(targets.take(self.independent, np.arange(len(targets.new_blocks))))


class _Deficient(Factor):
    """V = LLᵀ, where L has zero columns for the dependent rows, and TᵀT is a generalized inverse."""

    def __init__(self, regular: Factor, independent: Array, dependent: Array, links: Sparse) -> None:
        self.regular, self.independent, self.dependent, self.links = regular, independent, dependent, links
        self.size, self.logdet = len(independent) + len(dependent), regular.logdet

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return self._padded(self.regular.whiten(a[self.independent], transpose))

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            gathered = a[self.independent] + self.links.T @ a[self.dependent]
            return self._padded(self.regular.color(gathered, transpose))
        out = self._padded(self.regular.color(a[self.independent]))
        out[self.dependent] = self.links @ out[self.independent]
        return out

    def is_singular(self, variance: Array) -> bool:
        return self.regular.is_singular(variance[self.independent])

    def _padded(self, values: Array) -> Array:
        out = np.zeros((self.size, values.shape[1]))
        out[self.independent] = values
        return out


def _relations(kernels: list[Kernel], rows: Table, members: Array) -> tuple[Array, Sparse, Array, float]:
    """For a batch of blocks: the dependent rows, their rows of Nᵀ, the error of those, and log|NᵀN|."""
    present, own = members >= 0, rows.take(np.maximum(members, members[:, :1]))
    unit, is_paired = np.eye(members.shape[1]), present[:, :, None] & present[:, None]
    matrices = [np.where(is_paired, kernel.cov(own[:, :, None], own[:, None]), unit) for kernel in kernels]
    variance = matrices[0].diagonal(axis1=1, axis2=2)
    sd = np.sqrt(np.where(variance > 0, variance, 1))
    first, *others = (matrix / sd[:, :, None] / sd[:, None] for matrix in matrices)
    is_free, smallest = _pivots(first)
    regular = np.where(is_free[:, :, None] & is_free[:, None], first, unit)
    null = (unit - np.linalg.solve(regular, first * is_free[:, :, None]).mT) * ~is_free[:, :, None]
    error = 1e-14 * len(unit) / smallest
    null[abs(null) < np.minimum(error, 1e-9)[:, None, None]] = 0
    if abs(null @ first).max() > MISMATCH:
        raise SigmaError(
            "Σ has a negative eigenvalue, so it is no covariance, singular or not. If it was rounded, pass "
            "it with all its digits."
        )
    if any(abs(null @ other).max() > MISMATCH * abs(other).max() for other in others):
        raise SigmaError(
            "Σ is singular in directions that move with its estimated parameters, so no likelihood compares "
            "their values. Fix the parameters, or add + Identity()."
        )
    null *= sd[:, :, None] / sd[:, None]
    logdet = np.linalg.slogdet(null @ null.mT + unit * is_free[:, None])[1].sum()
    block, slot = np.nonzero(~is_free)
    row, column = np.nonzero(values := null[block, slot])
    entries = values[row, column], (row, members[block[row], column])
    return (
        members[block, slot],
        scipy.sparse.csr_array(entries, (len(block), len(rows))),
        error[block],
        logdet,
    )


def _pivots(correlations: Array) -> tuple[Array, Array]:
    """By pivoted Cholesky, the independent rows of each matrix, and its smallest pivot."""
    count, m, _ = correlations.shape
    is_free, smallest, each = np.zeros((count, m), bool), np.ones(count), np.arange(count)
    if m > 48:
        for i, matrix in enumerate(correlations):
            upper, order, rank, _ = scipy.linalg.lapack.dpstrf(matrix, DEPENDENT)
            is_free[i, order[:rank] - 1], smallest[i] = True, upper.diagonal()[:rank].min(initial=1) ** 2
        return is_free, smallest
    left = correlations.copy()
    for _ in range(m):
        # Of rows that tie, earlier ones are kept.
        best = (left.diagonal(axis1=1, axis2=2) * (1 - 1e-9 * np.arange(m))).argmax(axis=1)
        column, pivot = left[each, best], left[each, best, best]
        pivot = np.where(pivot > DEPENDENT, pivot, np.inf)
        is_free[each, best] |= np.isfinite(pivot)
        smallest = np.minimum(smallest, pivot)
        left -= column[:, :, None] * (column / pivot[:, None])[:, None]
    return is_free, smallest
