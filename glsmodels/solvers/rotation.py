"""A fixed matrix plus a fixed diagonal."""

import numpy as np
import scipy

from ..linalg.arrays import Array
from ..linalg.factor import Diagonal
from ..sigma.covariance import Covariance
from ..sigma.rows import Table
from .blocks import Blocks
from .pieces import Piece, Smooth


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
