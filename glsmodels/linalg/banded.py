"""Banded triangular factors. Storage is LAPACK's: bands[d, j] is the entry (j + d, j), or 0 if none is."""

from functools import cached_property

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, Sparse
from .factor import Factor

#: Up to this many bands below the diagonal, one banded solve finds the inverse's faster than dense tiles do.
NARROW = 4


def band_solve(bands: Array, a: Array, transpose: bool = False, overwrite: bool = False) -> Array:
    """Solve with a lower triangular band matrix, whose diagonal is taken to be ones."""
    if not a.size:  # SciPy's wrapper writes out of bounds
        return a.copy()
    return scipy.linalg.lapack.dtbtrs(
        bands, a, uplo="L", trans="NT"[transpose], diag="U", overwrite_b=overwrite
    )[0]


def filled_bands(bands: Array) -> list[int]:
    """The diagonal, and the other bands that are not empty, as most of a seasonal filter's are."""
    return [0, *(d for d in range(1, min(bands.shape)) if bands[d].any())]


def band_multiply(bands: Array, a: Array, transpose: bool = False) -> Array:
    """Multiply by a lower triangular band matrix."""
    out, term = a * bands[0, :, None], np.empty_like(a)
    for d in filled_bands(bands)[1:]:
        source, target = (a[d:], out[:-d]) if transpose else (a[:-d], out[d:])
        target += np.multiply(bands[d, :-d, None], source, out=term[d:])
    return out


def symmetric_times(symmetric: Array, lower: Array) -> Array:
    """Of the product of a symmetric and a lower triangular band matrix, the bands that the latter has."""
    out, n = np.zeros(lower.shape), lower.shape[1]
    for i in filled_bands(lower):
        for j in range(min(len(lower), n)):
            out[j, : n - min(i, j)] += symmetric[abs(i - j), min(i, j) :] * lower[i, : n - min(i, j)]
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
        self.bands, self.size, self.weight = bands, bands.shape[1], 1 / bands[0, :, None]
        self.logdet = -2 * float(np.log(self.weight).sum())
        # Scaled to a unit diagonal, no step of the recursion waits for a division.
        self.unit = np.empty(bands.shape, order="F")
        for band, scaled in zip(bands[1:], self.unit[1:]):
            np.multiply(band, self.weight[:, 0], out=scaled)

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return band_solve(self.unit, a * self.weight, transpose, overwrite=True)
        out = band_solve(self.unit, a)
        out *= self.weight
        return out

    def color(self, a: Array, transpose: bool = False) -> Array:
        return band_multiply(self.bands, a, transpose)

    def precision_diagonal(self) -> Array:
        return self.precision_bands()[0]

    def precision_bands(self) -> Array:
        """The same bands of (LLᵀ)⁻¹, by Takahashi's recursion from the last row up."""
        return _bands_by_solve(self.bands) if len(self.bands) <= NARROW + 1 else _bands_by_tiles(self.bands)


def _bands_by_solve(bands: Array) -> Array:
    """The recursion is itself a banded triangular system, in the entries taken column by column."""
    width, n = len(bands) - 1, bands.shape[1]
    system, right = np.zeros((n, width + 1, width**2 + 1)), np.zeros((n, width + 1))
    right[:, 0] = bands[0] ** -2
    for k, band in enumerate(bands[1:] / bands[0], 1):
        for d in range(width + 1):
            system[:, d, min(d, k) * width + max(k - d, 0)] = band
    solved = band_solve(system.reshape(right.size, -1).T, right.reshape(-1, 1), transpose=True)
    return solved.reshape(right.shape).T.copy()


def _bands_by_tiles(bands: Array) -> Array:
    width, tile = len(bands) - 1, max(len(bands), 32)
    out, below = np.empty(bands.shape), np.zeros((width, width))
    for start in reversed(range(0, bands.shape[1], tile)):
        count = min(tile, bands.shape[1] - start)
        panel, column = np.zeros((count + width, count)), np.arange(count)
        entries = np.arange(width + 1)[:, None] + column, column
        panel[entries] = bands[:, start : start + count]
        inverse = scipy.linalg.lapack.dtrtri(panel[:count], lower=True)[0]
        link = panel[count:] @ inverse
        precision = np.empty((count + width, count + width))
        precision[count:, count:], precision[count:, :count] = below, -below @ link
        precision[:count] = np.hstack(
            [inverse.T @ inverse + link.T @ below @ link, precision[count:, :count].T]
        )
        out[:, start : start + count], below = precision[entries], precision[:width, :width]
    return out


class Autoregression(Factor):
    """The whitener is the band matrix: it takes off each row's regression on the rows before."""

    def __init__(self, bands: Array) -> None:
        self.bands, self.size = bands, bands.shape[1]

    @cached_property
    def logdet(self) -> float:  # type: ignore[override]
        return -2 * float(np.log(self.bands[0]).sum())

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return band_multiply(self.bands, a, transpose)

    def color(self, a: Array, transpose: bool = False) -> Array:
        return Banded(self.bands).whiten(a, transpose)

    def whiten_sparse(self, a: Sparse, transpose: bool = False) -> Sparse:
        matrix = scipy.sparse.dia_array((self.bands, -np.arange(len(self.bands))), (self.size, self.size))
        return ((matrix.T if transpose else matrix).tocsc() @ a).tocsc()

    def precision_diagonal(self) -> Array:
        return np.square(self.bands).sum(axis=0)
