"""Profile-likelihood limits: the extremes of a parameter of Σ where the deviance is low enough."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ...estimation.fit import Fit
from ...estimation.likelihood import deviance
from ...linalg.arrays import Array
from ...linalg.differences import slopes
from ...linalg.latest import latest
from ...sigma.naming import linked_report
from ...sigma.parameters import Link
from .nearby import Nearby

#: An infinite edge of θ is cut off this far from the start.
REACH = 30.0
#: A parameter that moves this far on a log or logit scale has reached the end of its range.
ENDLESS = 16.0


class Profile:
    """The likelihood of the fit's method, at points that hold θ's axes and then the log of the scale."""

    def __init__(self, fit: Fit, rise: float) -> None:
        self.fit, self.nearby, self.rise = fit, Nearby(fit), rise
        self.likelihood, self.axes, space = copy(self.nearby.likelihood), self.nearby.axes, self.nearby.space
        self.count = len(self.axes) + (not fit.covariance.is_exact)
        centre = np.where(np.isfinite(fit.theta), fit.theta, space.start)
        self.lower = np.append(
            np.where(np.isinf(space.lower), centre - REACH, space.lower)[self.axes], -np.inf
        )
        self.upper = np.append(np.where(space.upper > 100, centre + REACH, space.upper)[self.axes], np.inf)
        self.least, self.rss = self._evaluate(fit.theta)
        theta = self.nearby.inside(rise / 4 / max(space.at_edge(fit.theta).sum(), 1))
        self.start = np.append(theta[self.axes], np.log(self._evaluate(theta)[1] / self.rss))[: self.count]
        self.root = self._root(theta)

    def _root(self, theta: Array) -> Array:
        """Directions about one standard error long, or shorter where the likelihood is flat."""
        try:
            hessian = np.nan_to_num(self.likelihood.derivatives(theta, self.axes, is_final=False).hessian)
        except LinAlgError:
            return 0.1 * np.eye(self.count)
        values, vectors = np.linalg.eigh(hessian)
        return vectors * np.sqrt(2 / np.maximum(abs(values), 1))

    @latest
    def _evaluate(self, theta: Array) -> tuple[float, float]:
        """The deviance with the best scale, and the residual sum of squares."""
        likelihood, (logdet, root) = self.likelihood, self.nearby.regression(theta)
        information, rss = (
            2 * np.log(root.diagonal()[:-1]).sum() * likelihood.is_restricted,
            root[-1, -1] ** 2,
        )
        return deviance(logdet, information, rss, likelihood.df, likelihood.is_exact), rss

    def _parts(self, point: Array) -> tuple[Array, float]:
        """θ, and the log of the scale over the fit's."""
        theta, point = (
            self.fit.theta.copy(),
            np.clip(np.append(point, 0)[: len(self.lower)], self.lower, self.upper),
        )
        theta[self.axes] = point[:-1]
        return theta, point[-1]

    def _excess(self, point: Array) -> tuple[float, float]:
        """The deviance with the best scale, and the log of that scale over the point's."""
        theta, level = self._parts(point)
        value, rss = self._evaluate(theta)
        return value, 0.0 if self.likelihood.is_exact else np.log(rss / self.rss) - level

    def slack(self, point: Array) -> float:
        """What the deviance may still rise by, on a scale on which it is nearly linear."""
        try:
            value, excess = self._excess(point)
        except LinAlgError:
            return -1e3
        risen = value - self.least + self.likelihood.df * (np.expm1(excess) - excess)
        return float(np.sqrt(1 + self.rise) - np.sqrt(1 + max(risen, -0.9))) if risen < 1e6 else -1e3

    def _slack_slopes(self, point: Array) -> Array:
        growth = np.expm1(self._excess(point)[1])
        derivatives = self.likelihood.derivatives(self._parts(point)[0], self.axes, is_final=False)
        gradient = (derivatives.gradient - growth * derivatives.hessian[-1]) * ~self._is_cut(point)
        return -gradient / (2 * (np.sqrt(1 + self.rise) - self.slack(point)))

    def _is_cut(self, point: Array) -> Array:
        return (point <= self.lower[: self.count]) | (point >= self.upper[: self.count])

    def limit(self, index: int, link: Link, sign: int) -> float:
        """The least or, with a positive `sign`, the greatest value of an entry of the report."""

        def height(point: Array) -> float:
            theta, level = self._parts(point)
            linked = linked_report(self.fit.covariance, theta, self.fit.scale * np.exp(level))[index]
            return float(np.clip(sign * linked, -1e9, 1e9))

        base, gradient = height(self.start), slopes(height, self.start, self.root.T)
        size = float(np.linalg.norm(gradient))
        if not size > 1e-9:  # fixed
            return np.nan
        is_linear = np.isinf(link.value(np.array([-np.inf, np.inf]))).all()
        point = max(self._ray(self.root @ gradient / size), key=height)
        if is_linear or height(point) < base + ENDLESS:
            point = self._polish(height, point, size, width=1 + 10 * size * is_linear)
        back = np.where(
            self._is_cut(point),
            np.clip(point, self.lower[: self.count] + 1, self.upper[: self.count] - 1),
            point,
        )
        is_endless = height(point) > (
            height(back) + 0.1 if is_linear else min(height(back) + 0.1, base + ENDLESS)
        )
        return float(link.value(sign * (np.inf if is_endless else height(point))))

    def _ray(self, direction: Array) -> list[Array]:
        """Points of the region along a line, up to its boundary."""
        points, near, far = [self.start], 0.0, np.sqrt(self.rise)
        while self.slack(self.start + far * direction) > 0:
            points.append(self.start + far * direction)
            if far * abs(direction).max() > 2 * REACH:
                return points
            near, far = far, 2 * far
        length = scipy.optimize.brentq(lambda t: self.slack(self.start + t * direction), near, far, rtol=1e-2)
        on_boundary = self.start + length * direction
        return [*points, on_boundary] if self.slack(on_boundary) > -0.1 else points

    def _polish(self, height: Callable[[Array], float], start: Array, size: float, width: float) -> Array:
        """The highest point of the region near a start. Through tanh, the end of a range is a smooth peak."""
        base, visited = height(start), [start]

        def place(z: Array) -> Array:
            return start + self.root @ z

        def objective(z: Array) -> float:
            return -2 * width * np.tanh((height(place(z)) - base) / (2 * width)) / min(size, width)

        def slack_slopes(z: Array) -> Array:
            if self.slack(place(z)) > -1e-5:
                visited.append(place(z))
            return self._slack_slopes(place(z)) @ self.root

        with suppress(LinAlgError):
            found = scipy.optimize.minimize(
                objective,
                np.zeros(self.count),
                method="SLSQP",
                constraints={"type": "ineq", "fun": lambda z: self.slack(place(z)), "jac": slack_slopes},
                options={"ftol": 1e-9, "maxiter": 100},
            )
            visited.append(place(found.x))
        return max(visited, key=lambda point: (self.slack(point) > -1e-5, height(point)))
