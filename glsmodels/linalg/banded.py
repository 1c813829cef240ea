"""Banded triangular factors. Storage is LAPACK's: bands[d, j] is the entry (j + d, j)."""

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array
from .factor import Factor


def band_solve(bands: Array, a: Array, transpose: bool = False) -> Array:
    """Solve with a lower triangular band matrix, whose diagonal is taken to be ones."""
    if not a.size:  # SciPy's wrapper writes out of bounds
        return a.copy()
    return scipy.linalg.lapack.dtbtrs(bands, a, uplo="L", trans="T" if transpose else "N", diag="U")[0]


def band_multiply(bands: Array, a: Array, transpose: bool = False) -> Array:
    """Multiply by a lower triangular band matrix."""
    out, term = a * bands[0, :, None], np.empty_like(a)
    for d in range(1, min(len(bands), len(a))):
        source, target = (a[d:], out[:-d]) if transpose else (a[:-d], out[d:])
        target += np.multiply(bands[d, :-d, None], source, out=term[d:])
    return out


def band_cholesky(bands: Array) -> Array:
    """The lower Cholesky factor of a symmetric band matrix."""
    lower, info = scipy.linalg.lapack.dpbtrf(bands, lower=True)
    if info:
        raise LinAlgError("not positive definite")
    return lower


class Banded(Factor):
    """A lower triangular band matrix L."""

    def __init__(self, bands: Array) -> None:
        self.bands, self.size = bands, bands.shape[1]
        self.logdet = 2 * float(np.log(bands[0]).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        # Scaled to a unit diagonal, no step of the recursion waits for a division.
        weight = 1 / self.bands[0]
        unit = np.empty_like(self.bands)
        for band, scaled in zip(self.bands[1:], unit[1:]):
            np.multiply(band, weight, out=scaled)
        if transpose:
            return band_solve(unit, a * weight[:, None], transpose)
        out = band_solve(unit, a)
        out *= weight[:, None]
        return out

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


class Autoregression(Factor):
    """The whitener takes off each row's autoregression on the rows before, except in the rows `heads`."""

    def __init__(self, coefficients: Array, heads: Array, size: int) -> None:
        self.taps, self.heads, self.size, self.logdet = np.append(1.0, -coefficients), heads, size, 0.0

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose or not a.size:
            return band_multiply(self._bands(), a, transpose)
        # One pass over the columns end to end. What spills from one into the next lands in the heads.
        out = np.convolve(a.ravel("F"), self.taps)[: a.size].reshape(a.shape, order="F")
        out[self.heads] = a[self.heads]
        return out

    def color(self, a: Array, transpose: bool = False) -> Array:
        return band_solve(self._bands(), a, transpose)

    def _bands(self) -> Array:
        bands = np.repeat(self.taps[:, None], self.size, axis=1)
        for d in range(1, len(bands)):
            bands[d, self.heads[self.heads >= d] - d] = 0
        return bands
