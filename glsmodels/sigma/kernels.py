"""Correlation as a function of u, the distance in units of the range. The functions may overwrite u."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from ..linalg.arrays import Array, chunks


def _exponential(u: Array) -> Array:
    return np.exp(np.negative(u, out=u), out=u)


def _spherical(u: Array) -> Array:
    flat = u.ravel()
    for part in chunks(u.size, 1, 2**15):  # several passes, each in the cache
        own = np.minimum(flat[part], 1, out=flat[part])
        own *= 0.5 * own * own - 1.5
        own += 1
    return flat.reshape(u.shape)


def _matern(u: Array, smoothness: float) -> Array:
    if smoothness == 0.5:
        return _exponential(u)
    u *= np.sqrt(2 * smoothness)
    if smoothness in (1.5, 2.5):
        return (1 + u + (smoothness == 2.5) / 3 * u * u) * _exponential(u)

    def log_kernel(u: Array) -> Array:
        constant = (1 - smoothness) * np.log(2) - scipy.special.gammaln(smoothness)
        return np.minimum(constant + smoothness * np.log(u) + np.log(scipy.special.kve(smoothness, u)), u)

    apart = u > 0
    u = np.clip(u, u.min(where=apart, initial=1.0), 1e3)
    if u.size < 20_000:
        return np.where(apart, np.exp(log_kernel(u) - u), 1.0)
    return np.where(apart, np.exp(_tabulated(log_kernel, u) - u), 1.0)


def _tabulated(function: Callable[[Array], Array], u: Array) -> Array:
    """A slow function that is smooth in log u, by cubic interpolation to about 1e-12."""
    place = np.log(u) * 512
    first = np.floor(place.min())
    place -= first
    cell = place.astype(np.intp)
    place -= cell
    values = function(np.exp((first + np.arange(-1, cell.max() + 3)) / 512))
    a, b, c, d = values[:-3], values[1:-2], values[2:-1], values[3:]
    out = ((d - a) / 6 + (b - c) / 2)[cell]
    for coefficients in ((a + c) / 2 - b, c - b / 2 - a / 3 - d / 6, b):
        out *= place
        out += coefficients[cell]
    return out


def _spherical_slope(u: Array, value: Array) -> Array:
    u = np.minimum(u, 1, out=u)
    return 1.5 * u * (1 - u * u)


def _matern_slope(u: Array, value: Array, smoothness: float) -> Array | None:
    if smoothness not in (0.5, 1.5, 2.5):
        return None
    u *= np.sqrt(2 * smoothness)
    if smoothness > 0.5:
        u *= u / (1 + u) if smoothness == 1.5 else u * (1 + u) / (3 + u * (3 + u))
    return np.multiply(u, value, out=u)


class Shape(NamedTuple):
    """A kernel and, from u and its value, its derivative in the log of the range, if that is simple."""

    value: Callable[..., Array]
    slope: Callable[..., Array | None]
    #: Finite support puts a kink in the likelihood at every distance.
    has_kinks: bool = False


KERNELS = {
    "exponential": Shape(_exponential, lambda u, value: np.multiply(u, value, out=u)),
    "gaussian": Shape(lambda u: _exponential(np.square(u, out=u)), lambda u, value: 2 * u * u * value),
    "spherical": Shape(_spherical, _spherical_slope, has_kinks=True),
    "linear": Shape(lambda u: np.maximum(1 - u, 0), lambda u, value: u * (u < 1), has_kinks=True),
    "rational_quadratic": Shape(lambda u: 1 / (1 + u * u), lambda u, value: 2 * value * (1 - value)),
    "matern": Shape(_matern, _matern_slope),
}
