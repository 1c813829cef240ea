"""A stationary state that moves in ``time``, within each group."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...linalg.arrays import Array
from ...linalg.factor import Factor
from ...linalg.grouping import run_positions, run_starts
from ..arma import Ansley, Process, Timeline
from ..rows import Rows
from .entries import Smoothed


def lag(a: Rows, b: Rows) -> Array:
    """The distance in time between rows."""
    return a.remember(b, "lag", lambda a, b: abs(a.time - b.time))


class Chain(Smoothed):
    """A series of unit variance."""

    def layout(self, rows: Rows, noisy: bool) -> Timeline:
        groups = rows.group if "group" in rows else np.zeros(len(rows.time))
        return Timeline(rows.time, run_positions(run_starts(groups)))

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many rows on either side bear on a new row."""


@dataclass(frozen=True)
class Markov(Chain):
    """Given the row before, a row is independent of all earlier ones."""

    #: The correlation at given lags.
    decay: Callable[[Array], Array]

    def cov(self, a: Rows, b: Rows) -> Array:
        return self.decay(lag(a, b))

    def factor(self, layout: Timeline, noise: Array | None) -> Factor:
        return layout.state_space(self.decay(layout.distinct[0])[:, None, None], np.ones((1, 1)), noise)

    @property
    def reach(self) -> int:
        return 1


@dataclass(frozen=True)
class Filtered(Chain):
    """White noise through an ARMA filter, in whole steps."""

    ar: Array
    ma: Array

    def cov(self, a: Rows, b: Rows) -> Array:
        lags = lag(a, b)
        return Process(self.ar, self.ma).correlations(lags.max()).take(lags, mode="clip")

    def factor(self, layout: Timeline, noise: Array | None) -> Factor:
        process = Process(self.ar, self.ma)
        if noise is None and layout.is_regular:
            return Ansley(process, layout)
        return layout.state_space(process.transitions(layout.distinct[0]), process.state, noise)

    @property
    def reach(self) -> int:
        roots = np.concatenate([np.roots(np.append(1, -self.ar)), np.roots(np.append(1, self.ma)), [0.1]])
        return len(self.ar) + len(self.ma) + int(np.log(1e-15) / np.log(min(np.abs(roots).max(), 1 - 1e-9)))
