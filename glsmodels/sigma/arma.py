"""The algebra of stationary ARMA processes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import require_memory
from ..linalg.arrays import Array
from ..linalg.banded import Autoregression, Banded, band_cholesky, filled_bands, symmetric_times
from ..linalg.factor import Composed, Factor
from ..linalg.grouping import renumber, representatives
from ..linalg.polynomials import Onset, step_down, taps
from ..linalg.statespace import StateSpace
from .parameters import Link

#: The noise of a missing step, in innovation variances. It balances rounding against bias.
SILENCE = 3e7
#: Filling the gaps pays up to this many steps for each row, and keeps its digits in gaps up to this long.
SPARSEST, LONGEST_GAP = 4, 60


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
        return 2 * np.arctanh(-self.sign * step_down(-self.sign * value))


class Process:
    """An ARMA process of unit variance, in state-space form."""

    def __init__(self, ar: Array, ma: Array) -> None:
        r, onset = max(len(ar), len(ma) + 1), Onset(-ar, ma).covariance()
        self.step = np.eye(r, k=1)
        self.step[: len(ar), 0] = ar
        shock = taps(ma, r - 1)
        state = np.outer(shock, shock)
        self.shock = state / (1 + onset[:1, :1].sum())
        state[: len(onset), : len(onset)] += onset
        self.state = state / state[0, 0]

    def correlations(self, longest: int) -> Array:
        """Autocorrelations from lag 0 to at least `longest`, or until they vanish."""
        states, jump = self.state[:1], self.step.T
        while len(states) <= longest and abs(states[-1]).max() > 1e-40:
            states, jump = np.vstack([states, states @ jump]), jump @ jump
        return states[:, 0]

    def transitions(self, gaps: Array) -> tuple[Array, Array]:
        """The state's transition over each whole number of steps, and the covariance of their shocks."""
        steps = np.tile(np.eye(len(self.step)), (len(gaps), 1, 1))
        shocks, jump, shock = np.zeros(steps.shape), self.step, self.shock
        for bit in range(int(gaps.max()).bit_length()):
            own = (gaps >> bit) & 1 == 1
            steps[own], shocks[own] = jump @ steps[own], jump @ shocks[own] @ jump.T + shock
            jump, shock = jump @ jump, jump @ shock @ jump.T + shock
        return steps, shocks


def filtered_covariances(ar: Array, ma: Array) -> Array:
    """Of a series of unit variance after the autoregressive filter, for a stack of coefficients.

    Entry [d, j] is that of rows j and j + d. From row max(p, q) on, they no longer depend on j.
    """
    r, b = max(ar.shape[-1], ma.shape[-1]), taps(ma, 2 * max(ar.shape[-1], ma.shape[-1]))
    d, j = np.arange(r + 1)[:, None], np.arange(r + 1)
    onset = np.zeros((*ar.shape[:-1], 2 * r + 1, r + 1))
    onset[..., :r, :r] = Onset(-ar, ma).covariance()
    table = np.cumsum(b[..., d + j] * b[..., None, : r + 1], axis=-1) + onset[..., d + j, j]
    return table / table[..., :1, :1]


class Timeline:
    """Sorted rows of one or more series: where each `starts`, and the gap before every other row."""

    def __init__(self, times: Array, starts: Array) -> None:
        self.starts, self.gaps = starts, np.empty_like(times)
        np.subtract(times[1:], times[:-1], out=self.gaps[1:])
        self.gaps[starts] = 1

    @cached_property
    def distinct(self) -> tuple[Array, Array | slice]:
        """The gaps, with repeats left out where there are many, and the index of each row's among them."""
        if self.gaps.dtype.kind == "f" and len(np.unique(self.gaps[:400])) > 100:
            return self.gaps, slice(None)
        codes = renumber(self.gaps)
        return self.gaps[representatives(codes)], codes

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.gaps, self.starts)

    @property
    def is_dense(self) -> bool:
        """Whether the gaps, in whole steps, can be filled."""
        return bool(self.gaps.max() <= LONGEST_GAP and self.grid.size <= SPARSEST * len(self.gaps))

    def state_space(self, transitions: Array, shocks: Array, state: Array, noise: Array | None) -> Factor:
        """The factor of a stationary state, given its transitions and shocks over the distinct gaps."""
        require_memory(
            10 * len(self.gaps) * state.size, "The Kalman filter of this series", "Use lower orders."
        )
        shocks = shocks[self.distinct[1]].copy()
        shocks[self.starts] = state
        transitions = transitions[self.distinct[1]] * ~self.starts[:, None, None]
        return StateSpace(transitions, shocks, np.zeros(len(shocks)) if noise is None else noise)


class Grid:
    """Every step of series laid end to end, those without a row too. Rows are at `place`."""

    def __init__(self, gaps: Array, starts: Array) -> None:
        self.place = np.cumsum(gaps) - 1
        self.size, firsts = int(self.place[-1]) + 1, self.place[starts]
        self.lengths = np.diff(firsts, append=self.size)
        self.missing = self.size - len(gaps)

    @cached_property
    def position(self) -> Array:
        return np.arange(self.size) - np.repeat(np.cumsum(self.lengths) - self.lengths, self.lengths)

    @cached_property
    def _remaining(self) -> Array:
        return np.repeat(self.lengths, self.lengths) - self.position

    def links(self, width: int) -> Array:
        """As bands, which pairs of steps are in the same series."""
        return np.arange(width + 1)[:, None] < self._remaining

    def filter(self, ar: Array) -> Array:
        """The bands of the autoregressive filter."""
        return taps(-ar, len(ar))[:, None] * self.links(len(ar))

    def bands(self, covariances: Array) -> Array:
        """The bands of `filtered_covariances`."""
        return covariances.take(self.position, axis=1, mode="clip") * self.links(len(covariances) - 1)


class Ansley(Composed):
    """ARMA series at every step of a grid: the autoregressive filter A leaves a banded matrix, M.

    M = M₀ + A·N·Aᵀ, with M₀ from `filtered_covariances` and N the `noise` of the rows, if any. A step without
    a row has so much noise that it tells nothing, which costs about seven digits.
    """

    def __init__(
        self, ar: Array, covariances: Array, grid: Grid, noise: Array | None = None, silence: float = SILENCE
    ) -> None:
        self.filter, self.signal, self.noise = grid.filter(ar), grid.bands(covariances), np.zeros(grid.size)
        bands, offset = self.signal, 0.0
        if noise is not None:
            loudest = silence * (covariances[0, -1] + noise.max())
            self.noise += loudest
            self.noise[grid.place], bands, offset = noise, bands.copy(), grid.missing * np.log(loudest)
            for j in filled_bands(self.filter):
                bands[: len(ar) + 1 - j, j:] += (self.filter[j:] * (self.filter[j] * self.noise))[
                    :, : grid.size - j
                ]
        self.root = Banded(band_cholesky(bands))
        super().__init__(Autoregression(self.filter), self.root)
        self.logdet -= offset

    def precision_diagonal(self) -> Array:
        return (self.filter * symmetric_times(self.root.precision_bands(), self.filter)).sum(axis=0)


class Observed(Factor):
    """The rows at `place` of a factor whose other rows tell nothing."""

    def __init__(self, whole: Factor, place: Array) -> None:
        self.whole, self.place, self.size, self.logdet = whole, place, len(place), whole.logdet

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        return self.whole.whiten(self._spread(a), transpose)[self.place]

    def color(self, a: Array, transpose: bool = False) -> Array:
        return self.whole.color(self._spread(a), transpose)[self.place]

    def precision_diagonal(self) -> Array:
        return self.whole.precision_diagonal()[self.place]

    def _spread(self, a: Array) -> Array:
        out = np.zeros((self.whole.size, a.shape[1]), order="F")
        out[self.place] = a
        return out
