"""The peaks of an ARMA likelihood, from a search of the model and of every lower order at once.

Each order starts from white noise and from Hannan and Rissanen's regression. Its best then starts the orders
above it: as it is, and with a pair of roots that nearly cancel, where the spectrum shows a peak or a dip.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..linalg.arrays import Array, chunks
from ..linalg.descents import descend_together
from ..linalg.polynomials import is_stable, lagged, multiply, step_down, step_up
from ..linalg.presample import Presample, Scores
from .parameters import FISHER, LOGIT_LIMIT
from .rows import Rows

type Order = tuple[int, ...]
#: The moduli of an autoregressive and a moving-average root that nearly cancel: dips, then peaks.
PAIRS = np.array([[0.8, 0.97], [0.93, 0.99], [0.97, 0.85], [0.85, 0.5]])
#: At this many frequencies, a complex pair is tried on each order.
FREQUENCIES = 4
#: A deviance this far above that of a higher order is no start for it.
HOPE = 1.0
ROUGH, FINE = 0.02, 1e-8
#: The edge of the parameter space, on the scale of a reflection coefficient.
NEARLY_ONE = float(FISHER.value(LOGIT_LIMIT + 0.01))


class Multimodal(ABC):
    """A structure that has a search of its own, quicker and wider than a grid on the likelihood."""

    @abstractmethod
    def peaks(self, rows: Rows, z: Array, is_restricted: bool, is_alone: bool) -> list[dict[str, Array]]:
        """θ by parameter, the best first, at the peaks that may be the highest for z = [X y]."""


@dataclass(frozen=True)
class Orders:
    """The four polynomials, AR, MA, seasonal AR and seasonal MA, each as 1 + c₁B + …

    A point holds a polynomial's reflection coefficients or, if any of them is `fixed`, its own.
    """

    starts: list[Array]
    fixed: list[Array]
    period: int

    @cached_property
    def slices(self) -> list[slice]:
        ends = np.cumsum([len(start) for start in self.starts]).tolist()
        return [slice(*pair) for pair in itertools.pairwise([0, *ends])]

    @cached_property
    def is_plain(self) -> list[bool]:
        """Which polynomials have no fixed coefficient."""
        return [not fixed.any() for fixed in self.fixed]

    @cached_property
    def lattice(self) -> dict[Order, Array]:
        """Every order up to the model's own, which comes last, and the coordinates that it leaves free."""
        ranges = [range(0 if plain else len(f), len(f) + 1) for f, plain in zip(self.fixed, self.is_plain)]
        return {
            order: np.concatenate([~f & (np.arange(len(f)) < k) for f, k in zip(self.fixed, order)])
            for order in itertools.product(*ranges)
        }

    @property
    def degrees(self) -> tuple[int, int]:
        """Of the two products."""
        p, q, seasonal_p, seasonal_q = map(len, self.starts)
        return p + self.period * seasonal_p, q + self.period * seasonal_q

    def factors(self, points: Array) -> list[Array]:
        parts = (points[..., own] for own in self.slices)
        return [step_up(part) if plain else part for part, plain in zip(parts, self.is_plain)]

    def points(self, factors: list[Array]) -> Array:
        """The inverse of `factors`, pulled inside the region."""
        parts = (step_down(c, 0.995) if plain else c for c, plain in zip(factors, self.is_plain))
        return np.concatenate(list(parts), axis=-1)

    def products(self, points: Array) -> tuple[Array, Array]:
        ar, ma, seasonal_ar, seasonal_ma = self.factors(points)
        return multiply(ar, seasonal_ar, self.period), multiply(ma, seasonal_ma, self.period)


class Search:
    """The best point of each order, and every peak of the highest."""

    def __init__(self, orders: Orders, series: Presample) -> None:
        self.orders, self.series = orders, series
        self.origin = np.concatenate(orders.starts)
        self.limits = np.repeat(np.where(orders.is_plain, NEARLY_ONE, np.inf), list(map(len, orders.starts)))
        self.best: dict[Order, tuple[float, Array]] = {}
        self.top = tuple(map(len, orders.starts))
        self.found: list[tuple[float, Array]] = []

    def peaks(self, margin: float, most: int, is_exact: bool) -> list[list[Array]]:
        """The best distinct peaks within a `margin` of the least deviance, each by polynomial."""
        starts = list(self._first_starts())
        while starts:
            improved = self._improve(starts)
            starts = [*self._extended(improved), *self._paired(improved)]
        points = _distinct(self.found, margin)[:most]
        if is_exact and points:
            points = self._finished(points)
        return [[point[own] for own in self.orders.slices] for point in points]

    def _finished(self, points: list[Array]) -> list[Array]:
        """The best after a fine descent. A moving average creeps to a unit root, so it starts there too."""
        free = self.orders.lattice[self.top]
        is_average = np.repeat([False, True, False, True], self.top) & np.isfinite(self.limits)
        starts, masks = list(points), [free] * len(points)
        for point in points:
            size = is_average * abs(point)
            for i in np.argsort(-size)[: min(3, (size > 0.6).sum())]:
                is_held = np.arange(len(point)) == i
                starts.append(np.where(is_held, np.copysign(NEARLY_ONE, point), point))
                masks.append(free & ~is_held)
        found, values = descend_together(
            self._objective, np.array(starts), np.array(masks), self.limits, FINE
        )
        values[len(points) :] -= 1e-5
        return _distinct(list(zip(values, found)), 0.1)[:1]

    def _objective(self, points: Array) -> tuple[Array, ...]:
        return self._scores(points)[:3]

    def _scores(self, points: Array) -> Scores:
        orders, size = self.orders, points.shape[1]
        is_valid = np.ones(len(points), bool)
        for own in itertools.compress(orders.slices, np.logical_not(orders.is_plain)):
            is_valid &= is_stable(points[:, own])
        # The products are linear in each coordinate, so a step of 1 gives the exact slope.
        a, b = orders.products((points * is_valid[:, None])[:, None] + np.eye(size + 1, size, -1))
        arguments = a[:, 0], b[:, 0], a[:, 1:] - a[:, :1], b[:, 1:] - b[:, :1]
        parts = [
            self.series.scores(*(x[i] for x in arguments)) for i in chunks(len(a), self.series.work, 2**17)
        ]
        scores = parts[0] if len(parts) == 1 else Scores(*map(np.concatenate, zip(*parts)))
        scores.value[~is_valid] = np.inf
        return scores

    def _improve(self, starts: list[tuple[Order, Array]]) -> list[Order]:
        """Descend from the starts, and list the orders that have a new best."""
        free = np.array([self.orders.lattice[order] for order, _ in starts])
        rival = min((value for value, _ in self.best.values()), default=np.inf)
        points = np.array([point for _, point in starts])
        ambition = min(0.05 * max(self.series.df / 500, 1), 0.3)  # the more rows, the fewer plateaus
        points, values = descend_together(self._objective, points, free, self.limits, ROUGH, ambition, rival)
        improved = {}
        for (order, _), point, value in zip(starts, points, values.tolist()):
            if order == self.top:
                self.found.append((value, point))
            if value < self.best.get(order, (np.inf,))[0] - 0.01:
                improved[order] = self.best[order] = value, point
        return list(improved)

    def _first_starts(self) -> Iterator[tuple[Order, Array]]:
        orders = self.orders
        residual = self._scores(0 * self.origin[None]).innovations[0]
        lags = [
            step * np.arange(1, len(f) + 1)
            for f, step in zip(orders.fixed, (1, 1, orders.period, orders.period))
        ]
        longest = max(self.series.p, self.series.q)
        past = lagged(residual, max(min(2 * longest + 10, len(residual) // 4), longest))
        gram = past @ past.T
        shocks = lagged(np.linalg.solve(gram, np.eye(len(gram))[0]) @ past, longest)
        shocks = shocks * (residual @ shocks[0]) / (shocks[0] @ shocks[0])
        regressors = np.vstack([(shocks if i % 2 else -past)[own] for i, own in enumerate(lags)])
        free = np.array(list(orders.lattice.values()))
        normal = regressors @ regressors.T * (free[:, None] & free[:, :, None]) + 1e-3 * np.eye(free.shape[1])
        right = free * (regressors @ (residual - self.origin @ regressors))
        estimates = self.origin + np.linalg.solve(normal, right[:, :, None])[:, :, 0]
        for order, point in zip(orders.lattice, orders.points([estimates[:, own] for own in orders.slices])):
            yield order, point
            if order[1] or order[3] or not all(orders.is_plain):
                yield order, self.origin
            if order[1] and not order[0] and orders.is_plain[1]:  # alone, it may peak at a unit root too
                is_last = np.arange(len(point)) == orders.slices[1].start + order[1] - 1
                yield from ((order, np.where(is_last, edge, point)) for edge in (-0.95, 0.95))

    def _extended(self, improved: list[Order]) -> Iterator[tuple[Order, Array]]:
        """The new bests, as starts for the next orders."""
        for order, step in itertools.product(improved, np.eye(4, dtype=int)):
            (value, point), higher = self.best[order], tuple((order + step).tolist())
            if higher in self.orders.lattice and value < self.best.get(higher, (np.inf,))[0] + HOPE:
                yield higher, point

    def _paired(self, improved: list[Order]) -> Iterator[tuple[Order, Array]]:
        """The new bests, with nearly cancelling roots on both sides of their plain or their seasonal part."""
        orders, tasks = self.orders, []
        for order, first, degree in itertools.product(improved, (0, 2), (1, 2)):
            higher = tuple(k + degree * (i - first in (0, 1)) for i, k in enumerate(order))
            if higher in orders.lattice:
                tasks.append((self.best[order][1], higher, first, degree))
        if not tasks:
            return
        innovations = self._scores(np.array([task[0] for task in tasks])).innovations
        spectra = abs(np.fft.fft(innovations, 2 * innovations.shape[1])) ** 2
        for (point, higher, first, degree), power in zip(tasks, spectra):
            pairs = (_real_pairs if degree == 1 else _complex_pairs)(power, orders.period if first else 1)
            factors = orders.factors(np.tile(point, (len(pairs), 1)))
            for i, roots in enumerate(pairs.swapaxes(0, 1), first):
                factors[i] = multiply(factors[i], roots)[:, :-degree]
            yield from ((higher, start) for start in orders.points(factors))


def _distinct(found: list[tuple[float, Array]], margin: float) -> list[Array]:
    found, points = sorted(found, key=lambda peak: peak[0]), []  # type: ignore[var-annotated]
    for value, point in found:
        if value < found[0][0] + margin and all(abs(point - other).max() > 0.1 for other in points):
            points.append(point)
    return points


def _flattened(power: Array, period: int) -> Array:
    """The power that each of the `PAIRS` leaves, at each frequency of its roots: a circular convolution."""
    turns = np.exp(2j * np.pi * period * np.arange(len(power)) / len(power))
    gains = abs((1 - PAIRS[:, :1] * turns) / (1 - PAIRS[:, 1:] * turns)) ** 2
    return np.fft.irfft(np.fft.rfft(gains) * np.fft.rfft(power))[:, : len(power) // (2 * period) + 1]


def _real_pairs(power: Array, period: int) -> Array:
    """As (pair, side, lag): at frequencies 0 and π, the best for a dip and the best for a peak."""
    best = _flattened(power, period)[:, [0, -1]].reshape(2, 2, 2).argmin(axis=1) + np.array([[0], [2]])
    return (PAIRS[best] * np.array([[-1], [1]])).reshape(-1, 2, 1)


def _complex_pairs(power: Array, period: int) -> Array:
    """Likewise, the best in between. There the two roots of a factor hardly act on each other."""
    left = _flattened(power, period)
    least = left.min(axis=0)
    dips = 1 + np.flatnonzero((least[1:-1] <= least[:-2]) & (least[1:-1] <= least[2:]))
    dips = dips[least[dips].argsort()[:FREQUENCIES]]
    moduli = PAIRS[left[:, dips].argmin(axis=0)]
    return np.stack(
        [-2 * moduli * np.cos(2 * np.pi * period * dips[:, None] / len(power)), moduli**2], axis=2
    )
