"""A whitener that treats alike the rows which Σ cannot tell apart, whichever of them comes first."""

import numpy as np

from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.grouping import argsort, joint_codes, run_positions, run_starts
from ..sigma.covariance import Covariance
from ..sigma.rows import Table


def impartial(factor: Factor, covariance: Covariance, rows: Table) -> Factor:
    """The same V, with a symmetric root among tied rows, such as those at one place."""
    if not covariance.kernels:
        return factor
    n = len(rows)
    cells = joint_codes([covariance.blocks(rows), *covariance.keys(rows)], n)
    if cells.max() == n - 1:
        return factor
    order = argsort([cells], n)
    order = order[(np.bincount(cells) > 1)[cells[order]]]
    starts = run_starts(cells[order])
    # Given all earlier rows, tied rows have covariance ∝ I + ρ11ᵀ. Their Cholesky factor whitens the
    # difference of the first two into a pair in the ratio −√(1 + 2ρ); a symmetric root shows ρ = 0.
    first, second = order[starts], order[np.flatnonzero(starts) + 1]
    difference = np.zeros((n, 1))
    difference[first], difference[second] = 1, -1
    whitened = factor.whiten(difference)[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        rho = ((whitened[second] / whitened[first]) ** 2 - 1) / 2
    rho = np.where(np.isfinite(rho) & (1 + rho * np.bincount(cells)[cells[first]] > 0), rho, 0)
    return _Turned(factor, order, starts, rho) if abs(rho).max() > 1e-9 else factor


class _Turned(Factor):
    """L·Rᵀ, where R = (I + ρ11ᵀ)^(−1/2) · chol(I + ρ11ᵀ) is a rotation within each run of `order`."""

    def __init__(self, base: Factor, order: Array, starts: Array, rho: Array) -> None:
        self.base, self.order, self.size, self.logdet = base, order, base.size, base.logdet
        self.first, self.run = np.flatnonzero(starts), np.cumsum(starts) - 1
        sizes = np.bincount(self.run)
        shared = (rho[self.run] / (1 + run_positions(starts) * rho[self.run]))[:, None]
        self.diagonal, self.below = np.sqrt(1 + shared), shared / np.sqrt(1 + shared)
        self.shrink = ((1 - 1 / np.sqrt(1 + sizes * rho)) / sizes)[self.run, None]

    def _sums(self, a: Array) -> Array:
        return np.add.reduceat(a, self.first)[self.run]

    def _earlier(self, a: Array) -> Array:
        """The sum of the rows before each in its run."""
        sums = np.cumsum(a, axis=0) - a
        return sums - sums[self.first][self.run]

    def _turn(self, a: Array, back: bool) -> Array:
        out, tied = np.array(a, float), a[self.order]
        if back:
            tied = tied - self.shrink * self._sums(tied)
            out[self.order] = self.diagonal * tied + self.below * (
                self._sums(tied) - self._earlier(tied) - tied
            )
        else:
            tied = self.diagonal * tied + self._earlier(self.below * tied)
            out[self.order] = tied - self.shrink * self._sums(tied)
        return out

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self.base.whiten(self._turn(a, back=True), transpose)
        return self._turn(self.base.whiten(a), back=False)

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self._turn(self.base.color(a, transpose), back=False)
        return self.base.color(self._turn(a, back=True))

    def solve(self, a: Array) -> Array:
        return self.base.solve(a)

    def precision_diagonal(self) -> Array:
        return self.base.precision_diagonal()
