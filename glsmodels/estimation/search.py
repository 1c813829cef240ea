"""Finding the best of a likelihood's peaks: from a grid, from each submodel, and along each variance."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ..errors import SigmaError
from ..linalg.arrays import Array
from ..linalg.differences import moved
from ..sigma.covariance import Covariance
from .edges import Point, Surface
from .likelihood import Likelihood
from .newton import descend
from .sample import Sample
from .starts import CHEAP, grid_starts, guess, pilot, proposals, ripples, variance_dips

__all__ = ["best_optimum", "guess"]

#: Up to this many rows, one outlier can make a peak, and a wide search is never costly.
FEW_ROWS = 250


def best_optimum(likelihood: Likelihood, sample: Sample, start: Array) -> Point:
    """The best optimum that a search finds."""
    surface = Surface(likelihood, sample.covariance.space)
    variances = _variances(surface) if likelihood.nobs <= FEW_ROWS or likelihood.work <= CHEAP else []
    if len(variances) == sample.covariance.freedom == 1:
        return _best([descend(surface, theta) for theta in variance_dips(surface, start, variances[0])])
    peaks = proposals(sample, start, likelihood.is_restricted)
    if peaks and len(sample.covariance.leaves) == 1:
        return _best(
            [descend(surface, point.theta) for point in _hopeful(surface, peaks, 3 + likelihood.nobs / 500)]
        )
    starts = peaks + _starts(surface, sample, start)
    if len(starts) <= 1 and not variances and not surface.space.has_kinks:
        return _best([descend(surface, theta) for theta in starts])
    found = _explore(surface, starts)
    if variances:
        found = _explore(
            surface, _from_submodels(surface, sample.covariance, [start, *peaks], _best(found)), found
        )
    for i in variances:
        found = _explore(surface, _apart(variance_dips(surface, found[0].theta, i), found[0], 1.5), found)
    if surface.space.has_kinks:
        nearby = _apart(ripples(surface, _best(found).theta), _best(found), 0.004)[:3]
        found = sorted(found + [descend(surface, theta, rough=True) for theta in nearby], key=_value)
    return _best(
        [descend(surface, point.theta) for point in found[:3] if point.value < found[0].value + 0.05]
    )


def _value(point: Point) -> float:
    return point.value


def _best(optima: list[Point]) -> Point:
    if not optima:
        raise SigmaError(
            "Σ is not positive definite at any starting value. Check for rows that repeat one another, "
            "add a nugget or + Identity(), or pass start=."
        )
    # Of equals, one inside shows that a parameter is not identified, where one on an edge would hide it.
    return min(optima, key=lambda p: p.value - 1e-4 * p.converged + 1e-7 * np.isinf(p.theta).sum())


def _variances(surface: Surface) -> list[int]:
    """The parameters that are logs of a variance which may be 0. Of two relative ones, either will do."""
    space = surface.space
    twin = space.relative[: int(len(space.relative) <= 2)]
    return [i for i in np.flatnonzero(np.isneginf(space.lower)).tolist() if i not in twin]


def _starts(surface: Surface, sample: Sample, start: Array) -> list[Array]:
    """Points of the grid or, where evaluations are costly, the optima of a subsample."""
    is_costly = surface.likelihood.work > (200 * CHEAP if surface.space.has_kinks else CHEAP)
    if (
        is_costly
        and len(start) <= 7
        and surface.likelihood.reads_rows
        and (smaller := pilot(surface, sample, start))
    ):
        optima = _explore(smaller[0], _starts(*smaller, start))[:3]
        # The best goes last, so that its factor is at hand for the descent.
        return [
            p.theta for p in _hopeful(surface, [start, *(surface.inside(p.theta) for p in optima[::-1])], 4)
        ]
    return grid_starts(surface, start)


def _hopeful(surface: Surface, starts: list[Array], margin: float) -> list[Point]:
    points = sorted(map(surface.at, starts), key=_value)
    return [point for point in points if point.value < points[0].value + margin]


def _explore(surface: Surface, starts: Iterable[Array], known: list[Point] | None = None) -> list[Point]:
    """Roughly, the distinct optima below the starts and those already `known`, the best first."""
    found = list(known or [])
    for theta in starts:
        found.append(descend(surface, theta, rough=True, known=found))
    found.sort(key=_value)
    return [point for point in found if point.converged or point is found[0]]


def _from_submodels(
    surface: Surface, covariance: Covariance, starts: list[Array], best: Point
) -> Iterator[Array]:
    """The optimum of a sum without each term in turn, and the best ways to bring that term back."""
    for term in covariance.terms:
        if term.slot is None or len(covariance.terms) == 1:
            continue
        shared = covariance.only([other for other in covariance.terms if other is not term]).used
        theta, *peaks = (moved(np.where(shared, x, starts[0]), term.slot, -np.inf) for x in starts)
        without = surface.holding(~shared, theta)
        for optimum in _explore(without, peaks[:1] + grid_starts(without, theta, best.value))[:1]:
            if optimum.value < best.value + 5:
                yield optimum.theta
                # With a small share of the variance, a term can fit quite another feature of the data.
                returned = np.where(shared, optimum.theta, starts[0])
                returned[term.slot] = starts[0][term.slot] * covariance.is_exact - 2
                yield from _variants(surface.holding(shared, returned), returned, term.slot)


def _variants(surface: Surface, theta: Array, weight: int) -> list[Array]:
    """The best points of a grid in a term's parameters. A few that have no values to try get some."""
    space = surface.space
    own = [i for i in np.flatnonzero(space.lower < space.upper).tolist() if i != weight]
    tries = list(space.tries)
    for i in own if len(own) <= 3 else []:
        tries[i] = tries[i] if len(tries[i]) else tuple(space.start[i] + np.array([-3, 0, 3]))
    return grid_starts(Surface(surface.likelihood, replace(space, tries=tries)), theta) if own else []


def _apart(starts: list[Array], optimum: Point, distance: float) -> list[Array]:
    return [theta for theta in starts if abs(np.nan_to_num(theta - optimum.theta)).max() > distance]
