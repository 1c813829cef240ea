"""Newton's method with a line search, which can land exactly on an edge of the parameter space."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array
from ..sigma.parameters import Space
from .likelihood import Likelihood

MOST_ITERATIONS = 200
#: After this many steps, average information has had its chance, and the observed one takes over.
PATIENCE = 15
#: How far from the last finite θ, or from a finite edge, points inside an edge are probed.
PROBES = np.array([1.0, 4.5, 8.0, 11.5, 14.5, 17.0])
FAR = 18.0


@dataclass(frozen=True)
class Optimum:
    """Where a run ended. `hessian` is the last one computed, in the parameters `free`."""

    theta: Array
    value: float
    converged: bool = False
    iterations: int = 0
    free: Array | None = None
    hessian: Array | None = None


class Newton:
    """Minimises a likelihood's deviance. A `rough` run stops early, as it only finds a start."""

    def __init__(self, likelihood: Likelihood, space: Space, rough: bool = False) -> None:
        self.likelihood, self.space, self.rough = likelihood, space, rough
        self.noise = 1e-10 + 1e-13 * likelihood.nobs

    def run(self, theta: Array, known: Sequence[Optimum] = ()) -> Optimum:
        """Descend from θ, but no further than to the neighbourhood of an optimum that is `known`."""
        point = self._point(theta)
        radius, stalls, previous = 2.0, 0, None
        for iteration in range(1, MOST_ITERATIONS + 1):
            free = self.space.free(point.theta)
            try:
                gradient, hessian, is_newton = self._derivatives(point, free, iteration > PATIENCE)
            except LinAlgError:
                return replace(self._simplex(point), iterations=iteration)
            curvature = hessian
            follows = previous is not None and np.array_equal(previous[0], free)
            if previous and follows and not is_newton:
                curvature = _secant(hessian, previous[1], gradient - previous[2])
            step = _step(gradient, curvature, radius)
            gain = -float(gradient @ step)
            if not self._is_small(step, gain, is_newton):
                trial, length = self._line_search(point, free, step, gain)
                stalls = stalls + 1 if length < 0.02 else 0
                if length and stalls < 4:
                    radius = min(2 * radius, 6.0) if length == 1 else max(length * abs(step).max(), 0.05)
                    if previous and follows:  # two long steps in one direction point to an edge
                        for i in np.flatnonzero(
                            (step * previous[1] > 0.4) & (abs(step) > 0.6) & (length == 1)
                        ):
                            trial = self._jump(trial, free[i], step[i] > 0)
                    point, previous = trial, (free, length * step, gradient)
                    if any(abs(np.nan_to_num(point.theta - other.theta)).max() < 0.1 for other in known):
                        return point
                    continue
                if gain > 1e-6 and not self.rough:  # a kink, or the end of the positive definite region
                    point = self._simplex(point)
                    return replace(point, iterations=iteration, free=free, hessian=hessian)
                step = 0 * step
            weak = free[hessian.diagonal() < 8]
            settled = self._settle(point, weak)
            if settled is point:
                theta = self._moved(point, free, step if abs(step).max(initial=0) < 0.1 else 0 * step)
                return Optimum(theta, point.value, True, iteration, free, hessian)
            point, previous, stalls, radius = settled, None, 0, 2.0
        return replace(point, iterations=MOST_ITERATIONS)

    def _point(self, theta: Array) -> Optimum:
        theta = self.space.clip(theta)
        return Optimum(theta, self.likelihood.value(theta))

    def _moved(self, point: Optimum, free: Array, step: Array) -> Array:
        theta = point.theta.copy()
        theta[free] += step
        return self.space.clip(theta)

    def _derivatives(self, point: Optimum, free: Array, is_final: bool) -> tuple[Array, Array, bool]:
        if not len(free):
            return np.zeros(0), np.zeros((0, 0)), True
        derivatives = self.likelihood.derivatives(point.theta, free, is_final)
        gradient, hessian = derivatives.profiled(len(free))
        if not np.isfinite(hessian).all():
            raise LinAlgError("the derivatives overflow")
        return gradient, hessian, derivatives.is_newton

    def _is_small(self, step: Array, gain: float, is_newton: bool) -> bool:
        """Whether this step, which is still taken, leaves an error of about 1e-7 in θ."""
        size = abs(step).max(initial=0)
        if self.rough:
            return abs(gain) < 2e-3
        return abs(gain) < 1e-12 or (size < (3e-4 if is_newton else 1e-6) and gain < 0.1)

    def _line_search(self, point: Optimum, free: Array, step: Array, gain: float) -> tuple[Optimum, float]:
        length = 1.0
        while length > 1e-4:
            trial = self._point(self._moved(point, free, length * step))
            if trial.value <= point.value - 1e-3 * length * gain + (
                self.noise if gain < 100 * self.noise else 0
            ):
                return trial, length
            length *= 0.35
        return point, 0.0

    def _edge(self, point: Optimum, i: int, upper: bool) -> tuple[float, Array]:
        """An edge of a parameter, and points to probe inside it, the nearest first."""
        low, high = self.space.lower[i], self.space.upper[i]
        edge, inwards = (high, -1) if upper else (low, 1)
        probes = (edge if np.isfinite(edge) else -inwards * FAR) + inwards * PROBES
        return edge, probes[(probes > low) & (probes < high)]

    def _with(self, point: Optimum, i: int, value: float) -> Optimum:
        theta = point.theta.copy()
        theta[i] = value
        return self._point(theta)

    def _jump(self, point: Optimum, i: int, upper: bool) -> Optimum:
        """The edge, if the deviance falls all the way to it."""
        if upper and i in self.space.relative:
            return point
        edge, probes = self._edge(point, i, upper)
        trial = self._with(point, i, edge)
        if trial.value < point.value and trial.value <= self._with(point, i, probes[:3][-1]).value:
            return trial
        return point

    def _settle(self, point: Optimum, weak: Array) -> Optimum:
        """Move a weakly determined parameter onto an edge, or one on an edge off it, if that is better.

        Near an edge the deviance is flat in θ, so derivatives cannot be trusted to do either.
        """
        on_edge = np.flatnonzero(self.space.at_edge(point.theta)).tolist()
        moves = [(i, point.theta[i] >= self.space.upper[i]) for i in on_edge]
        moves += [(i, up) for i in weak for up in (False, True) if not (up and i in self.space.relative)]
        for i, upper in moves:
            edge, probes = self._edge(point, i, upper)
            trial = point if i in on_edge else self._with(point, i, edge)
            if trial.value > point.value + 1e-3:
                continue
            inside = [self._with(point, i, probe) for probe in probes]
            best = min(inside, key=lambda probe: probe.value)
            if best.value < min(trial.value, point.value) - 1e3 * self.noise:
                return best
            is_flat = max(probe.value for probe in inside) < point.value + 1e3 * self.noise
            if trial is not point and trial.value <= point.value + 10 * self.noise and not is_flat:
                return trial
        return point

    def _simplex(self, point: Optimum) -> Optimum:
        """Go on without derivatives."""
        free = self.space.free(point.theta)
        if self.rough or not 0 < len(free) <= 8 or not np.isfinite(point.value):
            return point
        simplex = np.vstack([np.zeros(len(free)), 0.01 * np.eye(len(free))])
        found = scipy.optimize.minimize(
            lambda step: min(self.likelihood.value(self._moved(point, free, step)), 1e300),
            simplex[0],
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": 1e-7, "fatol": 1e-7, "maxfev": 300 * len(free)},
        )
        best = self._point(self._moved(point, free, found.x))
        around = [
            self._point(self._moved(best, free, 0.1 * sign * step)).value
            for step in simplex[1:]
            for sign in (1, -1)
        ]
        is_inside = np.isfinite(around).all() and min(around) > best.value - 1e-6
        return replace(best, converged=bool(found.success and is_inside))


def _step(gradient: Array, hessian: Array, radius: float) -> Array:
    """Newton's step, downhill along every axis of the Hessian and at most `radius` along each."""
    values, vectors = np.linalg.eigh(hessian)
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
