"""The exact Cholesky factor of a linear state-space model, by a vectorised Kalman filter."""

import math

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array
from .banded import band_solve
from .factor import Factor


class StateSpace(Factor):
    """Rows yᵢ = xᵢ[0] + noise, with states xᵢ = transition[i] xᵢ₋₁ + a shock of covariance shock[i].

    A zero transition starts a new, independent series.
    """

    def __init__(self, transition: Array, shock: Array, noise: Array) -> None:
        self.size = len(noise)
        self.transition, self.noise = transition, noise
        self.gain, variance = _innovations(transition, shock, noise)
        if not (variance > 0).all():
            raise LinAlgError("not positive definite")
        self.sd = np.sqrt(variance)[:, None]
        self.logdet = float(np.log(variance).sum())
        self.corrected = transition - self.gain[:, :, None] * transition[:, :1]

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return a / self.sd - self._forecast(self.corrected, a / self.sd, transpose)
        return (a - self._forecast(self.corrected, a, transpose)) / self.sd

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return (a + self._forecast(self.transition, a, transpose)) * self.sd
        return a * self.sd + self._forecast(self.transition, a * self.sd, transpose)

    def precision_diagonal(self) -> Array:
        return self.sd[:, 0] ** -2 + self._later_information(self.gain)

    def signal_variance(self) -> Array:
        """The variance of each row's state, given all rows."""
        filtered = self.noise[:, None] * self.gain
        return filtered[:, 0] - self._later_information(filtered)

    def _later_information(self, direction: Array) -> Array:
        """What the rows after each one say of its state, along a direction."""
        readout = np.roll(self.transition[:, 0] / self.sd, -1, axis=0)  # the first row's is zero
        later = _gathered(np.roll(self.corrected, -1, axis=0), readout[:, :, None] * readout[:, None])
        return np.einsum("ni,nij,nj->n", direction, later, direction)

    def _forecast(self, transition: Array, a: Array, transpose: bool) -> Array:
        """Feed `a` into the state through the gains, and read out each row's one-step forecast."""
        readout = self.transition[1:, 0]
        if transpose:
            inputs = np.zeros((*self.gain.shape, a.shape[1]))
            inputs[:-1] = readout[:, :, None] * a[1:, None]
            return np.einsum("nr,nrc->nc", self.gain, _recur(transition, inputs, transpose))
        states = _recur(transition, (a.T[:, :, None] * self.gain).transpose(1, 2, 0), transpose)
        out = np.zeros_like(a)
        out[1:] = np.einsum("nr,nrc->nc", readout, states[:-1])
        return out


def _gathered(step: Array, news: Array) -> Array:
    """Nᵢ = news[i] + step[i]ᵀ Nᵢ₊₁ step[i], from the same recursion in every second row."""
    pairs, out = len(news) // 2, news.copy()
    if pairs:
        steps, first = step[::2].copy(), step[: 2 * pairs : 2]
        steps[:pairs] = step[1::2] @ first
        out[: 2 * pairs : 2] += first.mT @ news[1::2] @ first
        out[::2] = _gathered(steps, out[::2])
        out[1:-1:2] += step[1:-1:2].mT @ out[2::2] @ step[1:-1:2]
    return out


def _recur(transition: Array, inputs: Array, transpose: bool) -> Array:
    """xᵢ = transition[i] xᵢ₋₁ + inputs[i], or its adjoint, as one banded solve."""
    n, r, columns = inputs.shape
    bands = np.zeros((n, r, 2 * r))
    for j in range(r):
        bands[:-1, j, r - j : 2 * r - j] = -transition[1:, :, j]
    states = band_solve(bands.reshape(n * r, 2 * r).T, inputs.reshape(n * r, columns), transpose)
    return states.reshape(n, r, columns)


def _innovations(transition: Array, shock: Array, noise: Array) -> tuple[Array, Array]:
    """Kalman gains and innovation variances.

    The series is cut into stretches that are filtered side by side, twice. The first pass finds how
    each stretch maps the covariance before it to the one after it; chaining those maps gives every
    stretch its true start for the second.
    """
    n, r, _ = transition.shape
    length = math.isqrt(n // 3) + 1
    count = -(-n // length)
    steps = np.minimum(np.arange(count * length).reshape(count, length).T, n - 1)
    model = transition[steps], shock[steps], noise[steps]
    starts, identity = np.zeros((count, r, r)), np.eye(r)
    gains, variances, ends = _filter(*model, starts)

    carried, information = np.broadcast_to(identity, starts.shape), np.zeros_like(starts)
    for step, gain, variance in zip(model[0], gains, variances):
        carried = step @ carried
        seen = carried[:, :1]
        information += seen.mT * (seen / variance[:, None, None])
        carried = carried - gain[:, :, None] * seen
    for j in range(count - 1):
        informed = scipy.linalg.lapack.dgesv(identity + starts[j] @ information[j], starts[j])[2]
        starts[j + 1] = ends[j] + carried[j] @ informed @ carried[j].T

    gains, variances, _ = _filter(*model, starts)
    return gains.swapaxes(0, 1).reshape(-1, r)[:n], variances.T.ravel()[:n]


def _filter(transition: Array, shock: Array, noise: Array, state: Array) -> tuple[Array, Array, Array]:
    gains, variances = np.empty(transition.shape[:-1]), np.empty(noise.shape)
    for i, step in enumerate(transition):
        state = step @ (step @ state).mT.copy() + shock[i]
        variances[i] = state[:, 0, 0] + noise[i]
        gains[i] = state[:, 0] / variances[i, :, None]
        state = state - gains[i, :, :, None] * state[:, :1]
    return gains, variances, state
