"""A fixed matrix plus a fixed diagonal."""

from functools import cached_property

import numpy as np
import scipy

from ..linalg.arrays import Array
from ..linalg.factor import Diagonal
from ..sigma.covariance import Covariance
from .blocks import Blocks
from .pieces import Piece, Smooth


class Rotation(Blocks):
    """Each is multiplied by a variance, so one eigendecomposition serves every θ and every response."""

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """The diagonal's standard deviations, and the spectrum of the matrix relative to them."""
        noise, signal = sorted(self.covariance.terms, key=lambda term: len(term.kernels))
        start = self.covariance.at(self.covariance.space.start)
        sd = np.sqrt(start.variance(self.rows, [noise]) / start.weight(noise))[:, None]
        matrix = self.covariance.only([signal]).at(start.theta).matrix(self.rows)
        matrix /= sd * start.weight(signal)
        matrix /= sd.T
        values, vectors = scipy.linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        return sd, np.where(abs(values) > 1e-13 * values[-1], values, 0), vectors

    def pieces(self, z: Array) -> list[Piece]:
        sd, values, vectors = self._spectrum
        return [_Rotated(self.covariance, values, 2 * float(np.log(sd).sum()), vectors.T @ (z / sd))]


class _Rotated(Smooth):
    def __init__(self, covariance: Covariance, values: Array, offset: float, z: Array) -> None:
        self.covariance, self.values, self.offset, self.data, self.size = (
            covariance,
            values,
            offset,
            [z],
            len(z),
        )
        self.noise, self.signal = sorted(covariance.terms, key=lambda term: len(term.kernels))

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        kernel = self.covariance.at(theta)
        factor = Diagonal(kernel.weight(self.signal) * self.values + kernel.weight(self.noise))
        return self.offset + factor.logdet, [factor.whiten(self.data[0])]
