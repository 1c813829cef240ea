"""Series in time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.grouping import argsort, joint_codes, run_starts
from ..sigma.forms.chain import Filtered
from ..sigma.rows import columns_of, features
from .arma import ArmaPiece
from .conditioning import Conditioned, Neighbourhood, Targets, condition_on
from .factored import OwnFactor
from .limits import LONG_BLOCK, WIDEST_WINDOW
from .markov import markov_piece
from .pieces import Piece
from .windows import Windows


class Series(OwnFactor):
    """A chain, perhaps with noise. Without it, new rows depend on a few rows on either side."""

    def pieces(self, z: Array) -> list[Piece]:
        is_filtered = isinstance(self.problem.forms[self.leaf], Filtered) and not self.term.scalings
        if is_filtered and self.layout.is_dense:
            return [ArmaPiece(self, z)]
        return super().pieces(z)

    def condition(self, targets: Targets) -> Conditioned:
        if not self.others and self.problem.sizes.max() > LONG_BLOCK:
            reach = self.covariance.at(targets.thetas[0]).form(self.leaf).reach
            if reach < min(len(self.rows) / 8, WIDEST_WINDOW):
                return condition_on(self._within(reach, targets), targets)
        # Whitening a new row's covariances costs a small share of the smoother, which is cubic in the state.
        if len(targets.informed) <= 5 * self.problem.forms[self.leaf].order ** 2:
            return condition_on(self.neighbourhoods(targets), targets)
        return super().condition(targets)

    def _within(self, reach: int, targets: Targets) -> Iterator[Neighbourhood]:
        n = len(self.rows)
        order = argsort([targets.blocks, targets.joint.parts[self.part].time], len(targets.joint))
        is_old = order < n
        place, old, new = np.cumsum(is_old)[~is_old], order[is_old], order[~is_old] - n
        wanted = np.isin(new, targets.informed)
        place, new = place[wanted], new[wanted]
        start = 0
        while start < len(place):  # a run of new rows at one place, such as a forecast, shares its neighbours
            stop = np.searchsorted(
                place, place[min(start + max(256 // reach, 8), len(place)) - 1], side="right"
            )
            near = np.unique(np.unique(place[start:stop])[:, None] + np.arange(-reach, reach))
            yield self.around(targets, np.sort(old[near[(near >= 0) & (near < n)]]), new[start:stop])
            start = int(stop)


class FirstOrder(Series):
    """Each row conditioned on the one before. With variance functions, equal windows make a pattern."""

    @cached_property
    def windows(self) -> Windows:
        n, starts = len(self.rows), run_starts(self.problem.blocks)
        previous = np.where(starts, -1, np.arange(-1, n - 1))
        series, *scalings = (self.rows.parts[part] for part in self.covariance.parts)
        keys = [np.where(starts, 0, np.diff(series.time, prepend=0))]
        for part in scalings:
            for key in (*columns_of(values) for values in features(part).values()):
                keys += [key, np.where(starts, key, key[previous])]
        head = min(n, 2000)
        repeats = n < 500 or joint_codes([key[:head] for key in keys], head).max() < head / 4
        return Windows(
            self.problem, np.array([previous, np.arange(n)]), joint_codes(keys, n) if repeats else None
        )

    def factor(self, theta: Array) -> Factor:
        return self.windows.factor(theta) if self.term.scalings else super().factor(theta)

    def pieces(self, z: Array) -> list[Piece]:
        return self.windows.pieces(z) if self.term.scalings else [markov_piece(self, z)]
