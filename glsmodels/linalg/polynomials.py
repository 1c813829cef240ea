"""Lag polynomials 1 + c₁B + c₂B² + …, with their coefficients on the last axis of a stack."""

from functools import cache

import numpy as np

from .arrays import Array


def step_up(partials: Array) -> Array:
    """c₁, c₂, … from reflection coefficients. If those lie in (-1, 1), no root lies in the unit disc."""
    coefficients = np.array(partials, float)
    for k in range(1, partials.shape[-1]):
        coefficients[..., :k] += partials[..., k, None] * coefficients[..., k - 1 :: -1]
    return coefficients


def step_down(coefficients: Array, limit: float = np.inf) -> Array:
    """The inverse of `step_up`, or with a `limit` below 1, that of a stable polynomial nearby."""
    partials = np.array(coefficients, float)
    for k in reversed(range(partials.shape[-1])):
        last = partials[..., k : k + 1] = np.clip(partials[..., k : k + 1], -limit, limit)
        partials[..., :k] = (partials[..., :k] - last * partials[..., :k][..., ::-1]) / (1 - last**2)
    return partials


def is_stable(coefficients: Array) -> Array:
    """Whether no root lies in the unit disc."""
    with np.errstate(all="ignore"):
        return np.asarray((abs(step_down(coefficients)) < 1).all(axis=-1))


def multiply(first: Array, second: Array, period: int = 1) -> Array:
    """c₁, c₂, … of the product of two polynomials, the second of which is in B to the power `period`."""
    m = first.shape[-1]
    product = np.zeros((*first.shape[:-1], m + period * second.shape[-1]))
    product[..., :m] = first
    for j in range(1, second.shape[-1] + 1):
        product[..., j * period - 1] += second[..., j - 1]
        product[..., j * period : j * period + m] += second[..., j - 1, None] * first
    return product


def taps(coefficients: Array, degree: int) -> Array:
    """1, c₁, c₂, …, with zeros up to a `degree`."""
    out = np.zeros((*coefficients.shape[:-1], degree + 1))
    out[..., 0], out[..., 1 : coefficients.shape[-1] + 1] = 1, coefficients
    return out


def lagged(a: Array, longest: int) -> Array:
    """A view of a at lags 0 to `longest` along its last axis, on a new axis before it. Zeros precede a."""
    padded = np.zeros((*a.shape[:-1], longest + a.shape[-1]))
    padded[..., longest:] = a
    *outer, step = padded.strides
    shape = (*a.shape[:-1], longest + 1, a.shape[-1])
    return np.ndarray(shape, float, padded, longest * step, (*outer, -step, step))


class Onset:
    """What the time before a stationary series a(B)·z = b(B)·e adds to its first r values of a(B)·z.

    That is `bezout` times r values of the autoregression a(B)·x = e, which have the inverse covariance
    `precision` (Gohberg and Semencul). It is positive definite only if a is stable.
    """

    def __init__(self, a: Array, b: Array) -> None:
        self.r = max(a.shape[-1], b.shape[-1])
        own, past = _toeplitz(self.r)[0]
        a, b = taps(a, self.r + 1), taps(b, self.r + 1)
        self.a_own, self.a_past, self.b_own, self.b_past = (
            a[..., own],
            a[..., past],
            b[..., own],
            b[..., past],
        )
        self.bezout = self.a_own @ self.b_past - self.b_own @ self.a_past
        self.precision = self.a_own @ self.a_own.mT - self.a_past.mT @ self.a_past

    def covariance(self) -> Array:
        root = np.linalg.solve(np.linalg.cholesky(self.precision), self.bezout.mT)
        return root.mT @ root

    def adjoint(self, on_bezout: Array, on_precision: Array) -> Array:
        """Half the derivatives in a and in b, each padded to r, from half those in the two matrices."""
        on_a = on_bezout @ self.b_past.mT + on_precision @ self.a_own
        on_a_past = -self.b_own.mT @ on_bezout - self.a_past @ on_precision
        blocks = np.array([[on_a, on_a_past], [-on_bezout @ self.a_past.mT, self.a_own.mT @ on_bezout]])
        _, order, starts = _toeplitz(self.r)
        flat = blocks.swapaxes(1, 2).reshape(2, len(on_a), -1)
        return np.add.reduceat(flat[..., order], starts, axis=-1)


@cache
def _toeplitz(r: int) -> tuple[Array, Array, Array]:
    """The lag at which each of r rows sees the first r values and the r before; and the entries by lag."""
    own = np.subtract.outer(np.arange(r), np.arange(r))
    lags = np.array([own, own + r])
    lags[(lags < 0) | (lags > r)] = r + 1
    order = lags.argsort(axis=None)[: r * (r + 1)]
    return lags, order, lags.ravel()[order].searchsorted(np.arange(1, r + 1))
