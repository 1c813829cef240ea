"""Newton's method with a line search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array
from ..linalg.differences import moved
from ..linalg.lstsq import eigh
from .edges import Point, Surface

MOST_ITERATIONS = 200
#: After this many steps, average information has had its chance, and the observed one takes over.
PATIENCE = 15
#: Steps that the radius cuts short, and that each gain this much deviance, follow a curved ridge. In many
#: dimensions that takes hundreds of them.
RIDGE = (1e-6, 2e-4)


@dataclass(frozen=True)
class _Step:
    """A step in the `free` parameters, and the derivatives that it came from."""

    free: Array
    move: Array
    gradient: Array
    hessian: Array
    #: Whether the error that it leaves is about the square of its size.
    is_quadratic: bool

    @property
    def gain(self) -> float:
        """Twice the fall in deviance that it promises."""
        return -float(self.gradient @ self.move)

    @property
    def size(self) -> float:
        return float(abs(self.move).max(initial=0))

    def is_last(self, last: _Step | None, precision: float) -> bool:
        """Whether taking it leaves an error of about `precision` in θ."""
        if self.is_quadratic:
            left, precision = self.size**2, max(precision, 9e-8)
        elif last:  # the steps shrink by a steady factor, at best
            left = self.size * max(self.size / max(last.size - self.size, 1e-300), 0.03)
        else:
            left = self.size
        return abs(self.gain) < 1e-12 or (left < precision and self.gain < 0.1)


def descend(surface: Surface, theta: Array, rough: bool = False, known: Sequence[Point] = ()) -> Point:
    """The local minimum below θ. A `rough` run stops early, as does one that nears a `known` minimum."""
    point, radius, stalls, is_final = surface.at(theta), 2.0, 0, False
    # The last digits of θ cost a step or more, and with more rows the coefficients depend less on them.
    precision = min(max(1e-10 * surface.likelihood.nobs, 2e-11 * surface.likelihood.work, 4e-8), 1e-5)
    creeps, least = 0, point.value
    last: _Step | None = None
    for iteration in range(1, MOST_ITERATIONS + 1):
        free = surface.space.free(point.theta)
        last = last if last and np.array_equal(last.free, free) else None
        try:
            step = _propose(
                surface, point, free, radius, last, is_final or iteration > PATIENCE or stalls > 2
            )
        except LinAlgError:
            return point if rough else replace(_simplex(surface, point), iterations=iteration)
        # The observed information costs about an iteration for each parameter.
        is_final |= iteration > len(free) + 1 and last is not None and 0.1 > step.size > 0.4 * last.size

        if not (abs(step.gain) < 2e-3 if rough else step.is_last(last, precision)):
            trial, length = _line_search(surface, point, step)
            # Steps taken on trust may go to and fro across a kink, so progress is against the best so far.
            stalls = stalls + 1 if length < 0.02 or least - trial.value < 100 * surface.noise else 0
            least = min(least, trial.value)
            is_creep = step.size > 0.01 and radius <= 0.2 and RIDGE[0] < point.value - trial.value < RIDGE[1]
            creeps = creeps + 1 if is_creep else 0
            is_ridge = creeps > 4 and len(free) > 8
            if length and stalls < 4 and not is_ridge:
                point = _hasten(surface, trial, step, last) if last and length == 1 else trial
                radius = min(2 * radius, 6.0) if length == 1 else max(length * step.size, 0.05)
                last = replace(step, move=length * step.move)
                if any(abs(np.nan_to_num(point.theta - other.theta)).max() < 0.1 for other in known):
                    return point
                continue
            if step.gain > 1e-6 and not (
                rough or is_ridge
            ):  # a kink, or the end of the positive definite region
                return replace(_simplex(surface, point), iterations=iteration)
            step = replace(step, move=0 * step.move)

        settled = surface.settle(point, weak=free[step.hessian.diagonal() < 8])
        if settled is point:
            theta = surface.space.clip(moved(point.theta, free, step.move * (step.size < 0.1)))
            if surface.has_holes and surface.at(theta).value == np.inf:
                theta = point.theta
            return Point(theta, point.value, True, iteration, step.hessian)
        point, radius, stalls, creeps, last = settled, 2.0, 0, 0, None
    return replace(point, iterations=MOST_ITERATIONS)


def _propose(
    surface: Surface, point: Point, free: Array, radius: float, last: _Step | None, is_final: bool
) -> _Step:
    if not len(free):
        return _Step(free, np.zeros(0), np.zeros(0), np.zeros((0, 0)), True)
    derivatives = surface.likelihood.derivatives(point.theta, free, is_final)
    gradient, hessian = derivatives.profiled(len(free))
    if not np.isfinite(hessian).all():
        raise LinAlgError("the derivatives overflow")
    is_newton = derivatives.is_newton
    curvature = hessian if is_newton or not last else _secant(hessian, last.move, gradient - last.gradient)
    # Beside a kink the curvature is huge, and a short step does not mean that the end is near.
    is_quadratic = is_newton and not surface.space.has_kinks
    return _Step(free, _downhill(gradient, curvature, radius), gradient, hessian, is_quadratic)


def _line_search(surface: Surface, point: Point, step: _Step) -> tuple[Point, float]:
    # A short step that promises next to nothing is taken on trust, as rounding may hide its gain.
    length, slack = (
        1.0,
        1e-5 if step.gain < 1e-5 and step.size < 1e-2 else surface.noise * (step.gain < 100 * surface.noise),
    )
    while length > 1e-4:
        trial = surface.at(moved(point.theta, step.free, length * step.move))
        if trial.value <= point.value - 1e-3 * length * step.gain + slack:
            return trial, length
        length *= 0.35
    return point, 0.0


def _hasten(surface: Surface, point: Point, step: _Step, last: _Step) -> Point:
    """Two long steps in one direction point to an edge."""
    for i in np.flatnonzero((step.move * last.move > 0.4) & (abs(step.move) > 0.6)):
        point = surface.jump(point, step.free[i], step.move[i] > 0)
    return point


def _simplex(surface: Surface, point: Point) -> Point:
    """Go on without derivatives."""
    free = surface.space.free(point.theta)
    if not 0 < len(free) <= 8 or not np.isfinite(point.value):
        return point
    simplex = np.vstack([np.zeros(len(free)), 0.01 * np.eye(len(free))])
    found = scipy.optimize.minimize(
        lambda move: min(surface.at(moved(point.theta, free, move)).value, 1e300),
        simplex[0],
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "xatol": 1e-7, "fatol": 1e-7, "maxfev": 300 * len(free)},
    )
    best = surface.at(moved(point.theta, free, found.x))
    around = [surface.at(moved(best.theta, i, move)).value for i in free for move in (1e-3, -1e-3)]
    is_inside = np.isfinite(around).all() and min(around) > best.value - 1e-6
    return replace(best, converged=bool(found.success and is_inside), used_simplex=True)


def _downhill(gradient: Array, hessian: Array, radius: float) -> Array:
    """Newton's step, downhill along every axis of the Hessian and at most `radius` along each."""
    values, vectors = eigh(hessian)
    slope = gradient @ vectors
    lengths = slope / np.maximum(np.maximum(abs(values), 1e-7), abs(slope) / radius)
    saddle = values < -1e-3 - 1e-6 * abs(values).max(initial=0)
    lengths[saddle] = np.copysign(np.maximum(abs(lengths[saddle]), min(radius, 0.3)), slope[saddle])
    return -vectors @ lengths


def _secant(hessian: Array, step: Array, change: Array) -> Array:
    """The BFGS correction that fits an approximate Hessian to the last, short step."""
    predicted = hessian @ step
    if abs(step).max() > 0.5 or min(change @ step, predicted @ step) <= 0.1 * abs(predicted @ step):
        return hessian
    return (
        hessian
        + np.outer(change, change) / (change @ step)
        - np.outer(predicted, predicted) / (predicted @ step)
    )
