"""The deviance over the parameter space, and the moves to and from its edges.

Near an edge the deviance is flat in θ, so derivatives can neither reach one nor tell when to leave it.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..linalg.arrays import Array
from ..sigma.parameters import Space
from .likelihood import Likelihood

#: Points inside an edge are probed at these distances from it or, if it is infinite, from ±FAR.
PROBES = np.array([1.0, 4.5, 8.0, 11.5, 14.5, 17.0])
FAR = 18.0


@dataclass(frozen=True)
class Point:
    """θ and its deviance. Where a run ended, also its verdict and the last Hessian in the free parameters."""

    theta: Array
    value: float
    converged: bool = False
    iterations: int = 0
    hessian: Array | None = None
    #: Whether Newton's method gave way to Nelder–Mead.
    used_simplex: bool = False


class Surface:
    """A likelihood on its space. Differences in deviance below `noise` are rounding error."""

    def __init__(self, likelihood: Likelihood, space: Space) -> None:
        self.likelihood, self.space = likelihood, space
        self.noise = 1e-10 + 1e-13 * likelihood.nobs
        #: Whether V has failed to be positive definite anywhere, so that no step can be taken unseen.
        self.has_holes = False

    def at(self, theta: Array) -> Point:
        theta = self.space.clip(theta)
        value = self.likelihood.value(theta)
        self.has_holes |= value == np.inf
        return Point(theta, value)

    def along(self, theta: Array, i: int, value: float) -> Point:
        """θ with another value of one parameter."""
        theta = theta.copy()
        theta[i] = value
        return self.at(theta)

    def holding(self, held: Array, theta: Array) -> Surface:
        """The part of the space in which the `held` parameters stay as they are in θ."""
        space = self.space
        lower, upper = np.where(held, theta, space.lower), np.where(held, theta, space.upper)
        tries = [() if is_held else own for is_held, own in zip(held, space.tries)]
        return Surface(self.likelihood, replace(space, lower=lower, upper=upper, tries=tries))

    def inside(self, theta: Array) -> Array:
        """θ moved off any edge, to where the deviance has a slope."""
        space = self.space
        low = np.where(np.isinf(space.lower), -5, space.lower + 4)
        high = np.where(np.isinf(space.upper), 5, space.upper - 4)
        return np.where(space.at_edge(theta), np.clip(theta, low, high), theta)

    def jump(self, point: Point, i: int, upper: bool) -> Point:
        """An edge of a parameter, if the deviance falls all the way to it."""
        if upper and i in self.space.relative:
            return point
        edge, probes = self._edge(i, upper)
        trial = self.along(point.theta, i, edge)
        is_best = (
            trial.value < point.value and trial.value <= self.along(point.theta, i, probes[:3][-1]).value
        )
        return trial if is_best else point

    def settle(self, point: Point, weak: Array) -> Point:
        """Move a `weak`ly determined parameter onto an edge, or one on an edge off it, if that is better."""
        on_edge = np.flatnonzero(
            self.space.at_edge(point.theta) & (self.space.lower < self.space.upper)
        ).tolist()
        moves = [(i, point.theta[i] >= self.space.upper[i]) for i in on_edge]
        moves += [(i, up) for i in weak for up in (False, True) if not (up and i in self.space.relative)]
        for i, upper in moves:
            edge, probes = self._edge(i, upper)
            trial = point if i in on_edge else self.along(point.theta, i, edge)
            if trial.value > point.value + 1e-3:
                continue
            inside = [self.along(point.theta, i, probe) for probe in probes]
            best = min(inside, key=lambda probe: probe.value)
            if best.value < min(trial.value, point.value) - 1e3 * self.noise:
                return best
            is_flat = max(probe.value for probe in inside) < point.value + 1e3 * self.noise
            if trial is not point and trial.value <= point.value + 10 * self.noise and not is_flat:
                return trial
        return point

    def _edge(self, i: int, upper: bool) -> tuple[float, Array]:
        """An edge of a parameter, and points to probe inside it, the nearest first."""
        low, high = self.space.lower[i], self.space.upper[i]
        edge, inwards = (high, -1) if upper else (low, 1)
        probes = (edge if np.isfinite(edge) else -inwards * FAR) + inwards * PROBES
        return edge, probes[(probes > low) & (probes < high)]
