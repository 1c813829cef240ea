"""A stationary state that moves in ``time``, within each group."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError

from ...linalg.arrays import Array
from ...linalg.banded import Autoregression
from ...linalg.dense import SMALLEST_PIVOT
from ...linalg.factor import Factor
from ...linalg.grouping import run_starts
from ..arma import Ansley, Observed, Process, Timeline, filtered_covariances
from ..rows import Rows
from .entries import Smoothed

#: Beyond this many numbers in the states' covariances, filling the gaps is worth the digits that it costs.
MOST_STATES = 2_000_000


def lag(a: Rows, b: Rows) -> Array:
    """The distance in time between rows."""
    return a.remember(b, "lag", lambda a, b: abs(a.time - b.time))


class Chain(Smoothed):
    """A series of unit variance."""

    @property
    def order(self) -> int:
        """The size of the state."""
        return 1

    def layout(self, rows: Rows, noisy: bool) -> Timeline:
        return Timeline(
            rows.time, run_starts(rows.group) if "group" in rows else np.arange(len(rows.time)) == 0
        )

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many rows on either side bear on a new row."""


class Markov(Chain):
    """Given the row before, a row is independent of all earlier ones. It has one parameter."""

    @abstractmethod
    def decay(self, lags: Array) -> Array:
        """The correlation at given lags."""

    @abstractmethod
    def derivatives(self, lags: Array) -> tuple[Array, Array]:
        """Its first and second derivatives in the parameter."""

    def cov(self, a: Rows, b: Rows) -> Array:
        return self.decay(lag(a, b))

    def slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array:
        return np.multiply.outer(tangents, self.derivatives(lag(a, b))[0])

    def neighbours(self, gaps: Array) -> Array:
        """The correlations across gaps between rows, which must leave each row some variance of its own."""
        rho = self.decay(gaps)
        if not abs(rho).max(initial=0) < 1 - SMALLEST_PIVOT:
            raise LinAlgError("not positive definite")
        return rho

    def factor(self, layout: Timeline, noise: Array | None) -> Factor:
        gaps, which = layout.distinct
        if noise is not None:
            step = self.decay(gaps)[:, None, None]
            return layout.state_space(step, 1 - step * step, np.ones((1, 1)), noise)
        rho, bands = (
            np.where(layout.starts, 0, self.neighbours(gaps)[which]),
            np.zeros((2, len(layout.starts))),
        )
        bands[0] = 1 / np.sqrt((1 - rho) * (1 + rho))
        bands[1, :-1] = -(rho * bands[0])[1:]
        return Autoregression(bands)

    @property
    def reach(self) -> int:
        return 1


@dataclass(frozen=True)
class Filtered(Chain):
    """White noise through an ARMA filter, in whole steps."""

    ar: Array
    ma: Array

    @property
    def order(self) -> int:
        return max(len(self.ar), len(self.ma) + 1)

    def cov(self, a: Rows, b: Rows) -> Array:
        lags = lag(a, b)
        return Process(self.ar, self.ma).correlations(lags.max()).take(lags, mode="clip")

    def factor(self, layout: Timeline, noise: Array | None) -> Factor:
        if noise is None:
            grid, states = layout.grid, len(layout.gaps) * self.order**2
            if not grid.missing:
                return Ansley(self.ar, filtered_covariances(self.ar, self.ma), grid)
            if states > MOST_STATES and layout.is_dense:
                whole = Ansley(
                    self.ar, filtered_covariances(self.ar, self.ma), grid, np.zeros(len(grid.place))
                )
                return Observed(whole, grid.place)
        process = Process(self.ar, self.ma)
        return layout.state_space(*process.transitions(layout.distinct[0]), process.state, noise)

    @property
    def reach(self) -> int:
        roots = np.concatenate([np.roots(np.append(1, -self.ar)), np.roots(np.append(1, self.ma)), [0.1]])
        return len(self.ar) + len(self.ma) + int(np.log(1e-15) / np.log(min(np.abs(roots).max(), 1 - 1e-9)))


class Geometric(Markov, Filtered):
    """A first-order autoregression in whole steps."""

    def decay(self, lags: Array) -> Array:
        return self.ar[0] ** lags

    def derivatives(self, lags: Array) -> tuple[Array, Array]:
        return lags * self.decay(abs(lags - 1)), lags * (lags - 1.0) * self.decay(abs(lags - 2))


@dataclass(frozen=True)
class Exponential(Markov):
    """The correlation falls by e over a distance of 1 / `rate`. The parameter is the log of that distance."""

    rate: float

    def decay(self, lags: Array) -> Array:
        return np.exp(-self.rate * lags)

    def derivatives(self, lags: Array) -> tuple[Array, Array]:
        scaled = self.rate * lags
        slope = scaled * np.exp(-scaled)
        return slope, slope * (scaled - 1)
