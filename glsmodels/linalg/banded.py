"""Banded triangular factors. Storage is LAPACK's: bands[d, j] is the entry (j + d, j)."""

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array
from .factor import Factor


def band_solve(bands: Array, a: Array, transpose: bool = False, unit: bool = False) -> Array:
    """Solve with a lower triangular band matrix; `unit` takes its diagonal to be ones."""
    trans, diag = "T" if transpose else "N", "U" if unit else "N"
    return scipy.linalg.lapack.dtbtrs(bands, a, uplo="L", trans=trans, diag=diag)[0]


def band_multiply(bands: Array, a: Array, transpose: bool = False) -> Array:
    """Multiply by a lower triangular band matrix."""
    out = a * bands[0, :, None]
    for d in range(1, min(len(bands), len(a))):
        if transpose:
            out[:-d] += bands[d, :-d, None] * a[d:]
        else:
            out[d:] += bands[d, :-d, None] * a[:-d]
    return out


class Banded(Factor):
    """The Cholesky factor of a symmetric band matrix."""

    def __init__(self, bands: Array) -> None:
        self.bands, info = scipy.linalg.lapack.dpbtrf(bands, lower=True)
        if info:
            raise LinAlgError("not positive definite")
        self.size = bands.shape[1]
        self.logdet = 2 * float(np.log(self.bands[0]).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return band_solve(self.bands, a, transpose)

    def color(self, a: Array, transpose: bool = False) -> Array:
        return band_multiply(self.bands, a, transpose)

    def precision_diagonal(self) -> Array:
        """Takahashi's recursion, from the last row up, a dense tile at a time."""
        width = len(self.bands) - 1
        tile = max(width, 48)
        out, below = np.empty(self.size), np.zeros((0, 0))
        for start in reversed(range(0, self.size, tile)):
            bands = self.bands[:, start : start + tile]
            count = bands.shape[1]
            panel, column = np.zeros((count + width, count)), np.arange(count)
            panel[np.arange(width + 1)[:, None] + column, column] = bands
            inverse = scipy.linalg.lapack.dtrtri(panel[:count], lower=True)[0]
            link = panel[count : count + len(below)] @ inverse
            precision = inverse.T @ inverse + link.T @ below @ link
            out[start : start + count], below = precision.diagonal(), precision[:width, :width]
        return out


class Filter(Factor):
    """A factor whose whitener is a band matrix with a unit diagonal, such as an autoregression."""

    def __init__(self, bands: Array) -> None:
        self.bands, self.size, self.logdet = bands, bands.shape[1], 0.0

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return band_multiply(self.bands, a, transpose)

    def color(self, a: Array, transpose: bool = False) -> Array:
        return band_solve(self.bands, a, transpose, unit=True)
