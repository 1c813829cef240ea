"""A grid of θ, weighed by the restricted likelihood times √det I(θ).

The grid is laid as it is walked: each step is about one standard error by the information where it
starts, so it is fine at a sharp peak and coarse in a flat tail. With two parameters, each point of the
first has its own line of the second, which follows a ridge.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import LinAlgError

from ...linalg.arrays import Array
from .nearby import Held, Nearby


@dataclass(frozen=True)
class Pace:
    """How finely a line is walked."""

    #: The step in standard errors, and the longest step in θ at the peak.
    errors: float
    longest: float
    #: A walk ends where the log of the density is this far below its peak.
    depth: float


PACES = {1: Pace(0.85, 1.25, 10.0), 2: Pace(1.2, 1.4, 6.5)}
MOST_STEPS = 40
#: Fewer points than this mean that V or its information is singular all around the optimum.
FEWEST_POINTS = 4


@dataclass(frozen=True)
class Posterior:
    """Points of θ, and weights that add up to 1."""

    points: list[Held]
    weights: Array


@dataclass(frozen=True)
class _Slice:
    """A point, or a line of points: the log of each one's mass, and of their sum."""

    points: list[Held]
    masses: Array
    mass: float
    #: Where the next walk should begin, and each parameter's information there.
    theta: Array
    information: Array


def posterior(nearby: Nearby) -> Posterior | None:
    """None if the data cannot tell the parameters apart, so that there is no measure to integrate over."""
    with np.errstate(all="ignore"):
        walk = _Walk(nearby)
        starts = [nearby.inside(rise=1.0), *[nearby.space.start] * bool(nearby.fit.flags)]
        points = [point for theta in starts if (point := walk.point(theta))]
        if not points:
            return None
        best = max(points, key=lambda point: point.mass)
        line = walk.line(best.theta, 0)
    if line is None or len(line.points) < FEWEST_POINTS:
        return None
    weights = np.exp(line.masses - line.mass)
    return Posterior(line.points, weights / weights.sum())


class _Walk:
    def __init__(self, nearby: Nearby) -> None:
        self.nearby, self.axes, self.pace = nearby, nearby.axes, PACES[len(nearby.axes)]
        self.peaks = np.full(len(self.axes), -np.inf)
        self._points: dict[bytes, _Slice | None] = {}

    def point(self, theta: Array) -> _Slice | None:
        if theta.tobytes() not in self._points:
            self._points[theta.tobytes()] = self._point(theta)
        return self._points[theta.tobytes()]

    def _point(self, theta: Array) -> _Slice | None:
        space = self.nearby.space
        if space.at_edge(theta)[self.axes].any():
            return None
        try:
            held = self.nearby.held(theta, self.axes)
            # In this order, the pivots are each parameter's information given the ones before it in θ.
            pivots = np.linalg.cholesky(held.information[::-1, ::-1]).diagonal()[::-1] ** 2
        except LinAlgError:
            return None
        mass = (np.log(pivots).sum() - held.deviance) / 2
        if not np.isfinite(mass) or (pivots < 1e-12 * held.information.diagonal()).any():
            return None
        return _Slice([held], np.array([mass]), mass, theta, pivots[: len(self.axes)] / 2)

    def line(self, theta: Array, level: int) -> _Slice | None:
        """The integral over the axes from `level` on."""
        axis, is_last = self.axes[level], level == len(self.axes) - 1
        visit = self.point if is_last else lambda start: self.line(start, level + 1)
        if (first := visit(theta)) is None:
            return None
        self.peaks[level] = max(self.peaks[level], first.mass)
        (up, top), (down, bottom) = (self._onwards(visit, first, level, sign) for sign in (1, -1))
        slices = [*down[::-1], first, *up]
        places = np.array([bottom, *(own.theta[axis] for own in slices), top])
        widths = np.log(_widths(places))
        masses = np.concatenate([own.masses + width for own, width in zip(slices, widths)])
        shares = np.array([own.mass for own in slices]) + widths
        mass = np.logaddexp.reduce(shares)
        centre = theta.copy()
        centre[axis] = np.exp(shares - mass) @ places[1:-1]
        points = [*own.points for own in slices]
        return replace(slices[shares.argmax()], points=points, masses=masses, mass=mass, theta=centre)

    def _onwards(
        self, visit: Callable[[Array], _Slice | None], last: _Slice, level: int, sign: int
    ) -> tuple[list[_Slice], float]:
        """The slices on one side of a line's first, and the place where the next would be."""
        pace, axis = self.pace, self.axes[level]
        slices: list[_Slice] = []
        for count in range(MOST_STEPS):
            depth = self.peaks[level] - last.mass
            longest = pace.longest * (1 + min(depth, pace.depth) / 8 + count / 20)
            theta = last.theta.copy()
            theta[axis] += sign / np.sqrt(last.information[level] / pace.errors**2 + longest**-2)
            if (depth > pace.depth and slices) or (following := visit(theta)) is None:
                break
            slices.append(last := following)
            self.peaks[level] = max(self.peaks[level], last.mass)
        return slices, theta[axis]


def _widths(places: Array) -> Array:
    """What each inner place stands for: the derivative of the places in their number, to fourth order."""
    widths = (places[2:] - places[:-2]) / 2
    widths[1:-1] -= np.clip(np.diff(widths, 2) / 6, -widths[1:-1] / 4, widths[1:-1] / 4)
    return widths
