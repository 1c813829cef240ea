"""The algebra of stationary ARMA processes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..linalg.arrays import Array
from ..linalg.banded import Autoregression, Banded, band_cholesky
from ..linalg.factor import Composed, Factor
from ..linalg.statespace import StateSpace
from .parameters import Link


def levinson(partial: Array) -> tuple[Array, Array]:
    """Autoregressive coefficients and autocorrelations from partial autocorrelations."""
    coefficients: list[float] = []
    correlations: list[float] = []
    variance = 1.0
    for r in partial.tolist():
        correlations.append(r * variance + sum(c * past for c, past in zip(coefficients, correlations[::-1])))
        coefficients = [*(c - r * mirror for c, mirror in zip(coefficients, coefficients[::-1])), r]
        variance *= 1 - r * r
    return np.array(coefficients), np.array(correlations)


@dataclass(frozen=True)
class Stationary(Link):
    """Coefficients of a stationary autoregression or, with `sign` -1, an invertible moving average."""

    sign: int = 1
    domain = "the coefficients of a stationary and invertible process"

    def value(self, theta: Any) -> Any:
        return self.sign * levinson(self.sign * np.tanh(theta / 2))[0]

    def theta(self, value: Any) -> Any:
        coefficients, partial = self.sign * value, np.empty(len(value))
        for k in reversed(range(len(value))):
            partial[k] = r = coefficients[k]
            coefficients = (coefficients[:k] + r * coefficients[:k][::-1]) / (1 - r * r)
        return 2 * np.arctanh(self.sign * partial)


class Process:
    """An ARMA process of unit variance, in state-space form."""

    def __init__(self, ar: Array, ma: Array) -> None:
        self.ar, self.ma = ar, np.append(1.0, ma)
        r = max(len(ar), len(self.ma))
        self.step = np.eye(r, k=1)
        self.step[: len(ar), 0] = ar
        shock = np.zeros(r)
        shock[: len(self.ma)] = self.ma
        square = (self.step[:, None, :, None] * self.step[None, :, None, :]).reshape(r * r, r * r)
        state = np.linalg.solve(np.eye(r * r) - square, np.outer(shock, shock).ravel()).reshape(r, r)
        self.innovation = 1 / state[0, 0]
        self.state = state * self.innovation

    def correlations(self, longest: int) -> Array:
        """Autocorrelations from lag 0 to at least `longest`, or until they vanish."""
        states, jump = self.state[:1], self.step.T
        while len(states) <= longest and abs(states[-1]).max() > 1e-40:
            states, jump = np.vstack([states, states @ jump]), jump @ jump
        return states[:, 0]

    def filtered_root(self, longest: int) -> Array:
        """The Cholesky factor of a series after the autoregressive filter: [d, i] is its entry (i, i − d).

        Its rows tend to a limit, so it stops once they no longer change.
        """
        ar, ma, p = self.ar, self.ma, len(self.ar)
        width = max(p - 1, len(ma) - 1)
        gamma = np.append(self.correlations(p + width), np.zeros(p + width + 1))
        length = min(longest, 128) + p + 2 * width + 1
        while True:
            bands = np.empty((width + 1, length))
            for d, band in enumerate(bands):
                band[:p] = gamma[d] - ar @ gamma[abs(d - np.arange(1, p + 1))]
                band[: max(p - d, 0)] = gamma[d]  # the first p rows are not filtered
                band[p:] = self.innovation * (ma[d:] @ ma[: max(len(ma) - d, 0)])
            lower, rows = band_cholesky(bands), np.zeros_like(bands)
            for d in range(width + 1):
                rows[d, d:] = lower[d, : length - d]
            if length >= longest or abs(rows[:, -1] - rows[:, length // 2]).max() <= 1e-15 * rows[0, -1]:
                return rows
            length = min(8 * length, longest)

    def transitions(self, gaps: Array) -> Array:
        """The state's transition over each whole number of steps."""
        out = np.tile(np.eye(len(self.step)), (len(gaps), 1, 1))
        jump = self.step
        for bit in range(int(gaps.max()).bit_length()):
            out[(gaps >> bit) & 1 == 1] @= jump
            jump = jump @ jump
        return out


class Timeline:
    """Sorted rows of one or more series: each row's position in its series, and the gap before it."""

    def __init__(self, times: Array, position: Array) -> None:
        self.position, self.starts = position, position == 0
        self.gaps = np.where(self.starts, 1, np.diff(times, prepend=times[0]))
        self.longest = int(position.max()) + 1
        self.is_regular = bool((self.gaps == 1).all())

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        return np.unique(self.gaps, return_inverse=True)

    def state_space(self, transitions: Array, state: Array, noise: Array | None) -> Factor:
        """The factor of a stationary state, given its transitions over the distinct gaps."""
        transitions = np.concatenate([transitions, np.zeros((1, *state.shape))])
        shocks = state - transitions @ state @ transitions.mT
        which = np.where(self.starts, -1, self.distinct[1])
        return StateSpace(transitions[which], shocks[which], np.zeros(len(which)) if noise is None else noise)


class Ansley(Composed):
    """ARMA series without gaps: the autoregressive filter leaves a moving average, which is banded."""

    def __init__(self, process: Process, timeline: Timeline) -> None:
        self.process, self.timeline = process, timeline
        position = timeline.position
        n, head = len(position), process.filtered_root(timeline.longest)
        bands = np.zeros((len(head), n), order="F")
        for d in range(min(len(head), n)):
            bands[d, : n - d] = head[d].take(position[d:], mode="clip")
        super().__init__(
            Autoregression(process.ar, np.flatnonzero(position < len(process.ar)), n), Banded(bands)
        )

    def precision_diagonal(self) -> Array:
        transitions = self.process.transitions(self.timeline.distinct[0])
        return self.timeline.state_space(transitions, self.process.state, None).precision_diagonal()
