"""Solvers for diagonal structures, those with a factor of their own, and a matrix plus noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from ..linalg.arrays import Array
from ..linalg.factor import Diagonal, Factor, Scaled, Scattered
from ..linalg.grouping import joint_codes
from ..sigma.covariance import Covariance, Term
from ..sigma.rows import Table
from .blocks import Blocks
from .pieces import FEW_PARAMETERS, Piece, Smooth, Solver


class Split(Solver):
    """Independent sets of rows, each in its own order and with its own solver."""

    def __init__(self, covariance: Covariance, rows: Table, parts: Sequence[tuple[Array, Solver]]) -> None:
        super().__init__(covariance, rows)
        self.parts = parts

    def factor(self, theta: Array) -> Factor:
        return Scattered([(rows, solver.factor(theta)) for rows, solver in self.parts])

    def pieces(self, z: Array) -> list[Piece]:
        return [piece for rows, solver in self.parts for piece in solver.pieces(z.T.take(rows, axis=1).T)]


class Independent(Solver):
    """Variances only."""

    def factor(self, theta: Array) -> Factor:
        return Diagonal(self.covariance.at(theta).variance(self.rows))

    def pieces(self, z: Array) -> list[Piece]:
        probe = self.rows[:: max(len(z) // 1000, 1)]
        has_few_variances = len(z) > 2000 and joint_codes(self.covariance.keys(probe), len(probe)).max() < 200
        if has_few_variances or self.covariance.freedom > FEW_PARAMETERS:  # as blocks of one, they compress
            return Blocks(self.covariance, self.rows, np.arange(len(z))).pieces(z)
        return super().pieces(z)


class Special(Solver):
    """One structure's own factor, scaled by variance functions, plus diagonal terms."""

    def __init__(self, covariance: Covariance, rows: Table, term: Term, prepared: Any) -> None:
        super().__init__(covariance, rows)
        self.term, self.prepared = term, prepared
        self.others = [other for other in covariance.terms if other is not term]

    def factor(self, theta: Array) -> Factor:
        kernel = self.covariance.at(theta)
        structure, weight = kernel.structure(self.term.kernels[0]), kernel.weight(self.term)
        if weight == 1 and not self.others and not self.term.scalings:
            return structure.fast_factor(self.prepared, None)
        noise = kernel.variance(self.rows, self.others)
        if weight == 0:
            return Diagonal(noise)
        scaling = np.broadcast_to(weight * kernel.scaling(self.term, self.rows), noise.shape)
        return Scaled(scaling, structure.fast_factor(self.prepared, noise / scaling if self.others else None))


class Rotation(Blocks):
    """A fixed matrix plus a fixed diagonal, each times a variance: one eigendecomposition serves every θ."""

    def pieces(self, z: Array) -> list[Piece]:
        return [_Rotated(self.covariance, self.rows, z)]


class _Rotated(Smooth):
    def __init__(self, covariance: Covariance, rows: Table, z: Array) -> None:
        self.covariance, self.size = covariance, len(z)
        self.noise, self.signal = sorted(covariance.terms, key=lambda term: len(term.kernels))
        start = covariance.at(covariance.space.start)
        sd = np.sqrt(start.variance(rows, [self.noise]) / start.weight(self.noise))[:, None]
        matrix = covariance.only([self.signal]).at(start.theta).matrix(rows)
        matrix /= sd * start.weight(self.signal)
        matrix /= sd.T
        values, vectors = scipy.linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        self.values = np.where(abs(values) > 1e-13 * values[-1], values, 0)
        self.offset, self.data = 2 * float(np.log(sd).sum()), [vectors.T @ (z / sd)]

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        kernel = self.covariance.at(theta)
        factor = Diagonal(kernel.weight(self.signal) * self.values + kernel.weight(self.noise))
        return self.offset + factor.logdet, [factor.whiten(self.data[0])]
