"""Which parameters of Σ are on a boundary, have run away, or are not identified."""

import numpy as np
from numpy.linalg import LinAlgError

from ..errors import listing
from ..linalg.arrays import Array
from ..sigma.covariance import Covariance
from ..sigma.naming import linked_report, report, report_slopes
from .edges import Point
from .likelihood import Likelihood

BOUNDARY, RUNAWAY, UNIDENTIFIED = "on the boundary", "at its limit", "not identified"
IDLE = "without effect"

_MEANINGS = {
    BOUNDARY: "On the boundary: {}. That is a valid estimate.",
    RUNAWAY: "Ran away to a limit: {}. The likelihood has no maximum inside the valid range, as with a "
    "unit root or a trend that the mean lacks.",
    UNIDENTIFIED: "Not identified: {}. Other values fit the data equally well. Use a simpler Σ.",
    IDLE: "Without effect, as its term has no variance: {}.",
}

SIMPLEX_NOTE = (
    "Newton's method stopped at a kink of the likelihood or beside a singular Σ, and Nelder–Mead finished "
    "the search. Intervals and degrees of freedom that rest on the likelihood's curvature are approximate."
)


def describe_flags(flags: dict[str, str]) -> dict[str, str]:
    """A sentence for each kind of flag that occurs."""
    return {
        kind: meaning.format(listing((name for name, flag in flags.items() if flag == kind), 10))
        for kind, meaning in _MEANINGS.items()
        if kind in flags.values()
    }


def flags(likelihood: Likelihood, covariance: Covariance, optimum: Point) -> dict[str, str]:
    """What is amiss, by the name of the parameter."""
    theta, space = optimum.theta, covariance.space
    edges, flat = np.flatnonzero(space.at_edge(theta)), _flat_directions(likelihood, covariance, optimum)
    if not len(edges) and not len(flat):
        return {}
    names = np.array(list(report(covariance, theta, 1.0)), object)
    found: dict[str, str] = {}
    # A term without variance says nothing of its own parameters, which needs no second warning.
    idle = ~covariance.only([t for t in covariance.terms if covariance.at(theta).weight(t) > 0]).used
    for direction, slopes in zip(flat, abs(report_slopes(covariance, theta, 1.0, flat))):
        if slopes.max() < 1e-3:  # only θ is redundant, as on the edge of a stationary region
            continue
        is_idle = idle[abs(direction[:-1]).argmax()]
        found |= dict.fromkeys(names[slopes > 0.05 * slopes.max()], IDLE if is_idle else UNIDENTIFIED)
    linked = linked_report(covariance, theta, 1.0)
    for i in edges:
        inside = theta.copy()
        inside[i] = space.start[i]
        change = np.nan_to_num(abs(linked_report(covariance, inside, 1.0) - linked))
        # A parameter's own entry moves one for one with it; others, such as a constant, may follow further.
        is_own = np.isclose(change, abs(theta[i] - inside[i]), rtol=1e-3)
        change = np.where(is_own, change, 0) if is_own.any() else change
        is_legitimate = np.isinf(theta[i])
        found[names[change.argmax()]] = BOUNDARY if is_legitimate else IDLE if idle[i] else RUNAWAY
    return found


def _flat_directions(likelihood: Likelihood, covariance: Covariance, optimum: Point) -> Array:
    """Directions in (θ, log scale) along which the likelihood does not change."""
    theta, none = optimum.theta, np.zeros((0, len(optimum.theta) + 1))
    noise = 1e-7 + 2e-8 * likelihood.nobs
    if optimum.hessian is None or not len(_weak_axes(optimum.hessian, 100 * noise, 1e-3)):
        return none
    free = covariance.space.free(theta)
    try:
        derivatives = likelihood.derivatives(theta, free, is_final=True)
    except LinAlgError:
        return none
    directions = []
    for axis in _weak_axes(derivatives.profiled(len(free))[1], noise, 2e-6):
        direction = np.zeros(len(theta) + 1)
        direction[free] = axis / abs(axis).max()
        if not likelihood.is_exact:
            direction[-1] = -derivatives.hessian[-1, :-1] @ direction[free] / derivatives.hessian[-1, -1]
        directions.append(direction)
    return np.array(directions).reshape(-1, len(theta) + 1)


def _weak_axes(hessian: Array, noise: float, tolerance: float) -> Array:
    size = np.sqrt(np.maximum(abs(hessian.diagonal()), noise / tolerance))
    values, vectors = np.linalg.eigh(hessian / np.outer(size, size))
    return vectors[:, abs(values) < tolerance].T / size
