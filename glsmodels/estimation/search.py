"""Finding the best of a likelihood's optima: starts from the data, a grid, and pilot fits."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError

from ..errors import SigmaError
from ..linalg.arrays import Array
from ..linalg.differences import moved
from ..linalg.grouping import argsort, renumber, run_positions, run_starts
from ..linalg.lstsq import Solution, independent_columns
from ..sigma.parameters import Space
from .edges import Point, Surface
from .likelihood import Likelihood, Pool
from .newton import descend
from .sample import Sample

GRID_POINTS = 240
#: Beyond this much work in an evaluation, the search runs on a subsample.
CHEAP = 40_000
SMALLEST_PILOT = 250


def guess(sample: Sample, coefficients: Array) -> Array:
    """θ from the structures' own guesses, given rough coefficients."""
    covariance = sample.covariance
    theta = covariance.space.start.copy()
    residual = sample.residual(coefficients)
    for leaf in (leaf for leaf in covariance.leaves if leaf.slots):
        rows, own = sample.rows.parts[leaf.part], residual
        if leaf.level is not None:
            rows, own = rows[rows.by == leaf.level], residual[rows.by == leaf.level]
        for name, value in (leaf.structure.guess(rows, own) if own.any() else {}).items():
            if name in leaf.slots:
                parameter, at = leaf.slots[name]
                theta[at] = parameter.link.theta(value)
    weights = [term.slot for term in covariance.terms if term.slot is not None]
    if weights and covariance.is_exact:
        variance = np.median(covariance.at(theta).variance(sample.rows))
        theta[weights] += np.log(max(np.median(residual**2) / 0.45 / variance, 0.1))
    return np.where(np.isfinite(theta), covariance.space.clip(theta), covariance.space.start)


def best_optimum(likelihood: Likelihood, sample: Sample, start: Array) -> Point:
    """The best optimum that a search finds."""
    surface = Surface(likelihood, sample.covariance.space)
    starts = _starts(surface, sample, start, surface.space.searches)
    if len(starts) == 1 and not _has_kinks(sample):
        return descend(surface, starts[0])
    found = _explore(surface, starts)
    if _has_kinks(sample):
        found += [descend(surface, theta, rough=True) for theta in _ripples(surface, found[0])]
        found.sort(key=lambda point: point.value)
    polished = [descend(surface, point.theta) for point in found[:3] if point.value < found[0].value + 0.05]
    return min(polished, key=lambda point: point.value - 1e-4 * point.converged)


def _has_kinks(sample: Sample) -> bool:
    return sample.covariance.space.has_kinks


def _starts(surface: Surface, sample: Sample, start: Array, count: int) -> list[Array]:
    likelihood = surface.likelihood
    is_costly = likelihood.work > (200 * CHEAP if _has_kinks(sample) else CHEAP)
    if is_costly and len(start) <= 7 and (piloted := _pilot_starts(likelihood, sample, start)):
        starts = _promising(likelihood.value, [*piloted, start], margin=4)
    else:
        starts = _grid_starts(likelihood, surface.space, start, count)
    if not starts:
        raise SigmaError(
            "Σ is not positive definite at any starting value. Check for rows that repeat one another, "
            "add a nugget or + Identity(), or pass start=."
        )
    return starts


def _explore(surface: Surface, starts: list[Array]) -> list[Point]:
    """Roughly, the distinct optima below the starts, the best first."""
    found: list[Point] = []
    for theta in starts:
        found.append(descend(surface, theta, rough=True, known=found))
    found.sort(key=lambda point: point.value)
    return [point for point in found if point.converged or point is found[0]]


def _ripples(surface: Surface, optimum: Point) -> list[Array]:
    """The best other local minima of a fine scan around an optimum, along the grid's longest axis."""
    axis = int(np.argmax([len(tries) for tries in surface.space.tries]))
    moves = np.arange(-50, 51) / 200
    points = [surface.at(moved(optimum.theta, axis, move)) for move in moves]
    values = np.array([point.value for point in points])
    dips = 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
    best = dips[np.argsort(values[dips])][:3]
    return [points[j].theta for j in best if moves[j] and values[j] < optimum.value + 0.5]


def _promising(value: Callable[[Array], float], starts: list[Array], margin: float) -> list[Array]:
    values = np.array([value(theta) for theta in starts])
    return [starts[i] for i in np.argsort(values) if values[i] < values.min() + margin]


def _grid_starts(likelihood: Likelihood, space: Space, start: Array, count: int) -> list[Array]:
    """The grid's local minima, then its other best points."""
    tried = [i for i, tries in enumerate(space.tries) if len(tries)]
    sizes = [len(space.tries[i]) for i in tried]
    if math.prod(sizes) <= GRID_POINTS:
        cells = np.array(list(itertools.product(*map(range, sizes))), np.intp)
    else:
        cells = np.random.default_rng(0).integers(sizes, size=(GRID_POINTS, len(sizes)))
    points = np.tile(start, (len(cells), 1))
    for i, cell in zip(tried, cells.T):
        points[:, i] = np.take(space.tries[i], cell) + (start[i] - space.start[i])
    values = np.array([likelihood.value(space.clip(point)) for point in points])
    adjacent = abs(cells[:, None] - cells).sum(axis=2) <= 1
    is_minimum = values <= np.where(adjacent, values, np.inf).min(axis=1)
    is_small = likelihood.nobs < 200  # the fewer the rows, the bumpier the likelihood
    is_coarse = is_small and len(tried) > 2  # in many dimensions, a grid's values say little
    has_hope = values < (np.inf if is_coarse else values.min() + 12 + likelihood.nobs / 50)
    best = [points[i] for i in np.lexsort((values, ~is_minimum)) if has_hope[i]]
    wanted = count if is_coarse else min(count, int((is_minimum & has_hope).sum()) + is_small * (count // 4))
    return best[:wanted] or _promising(likelihood.value, [start], np.inf)


def _pilot_starts(likelihood: Likelihood, sample: Sample, start: Array) -> list[Array]:
    """The optima on about an eighth of the rows, moved off any edge."""
    n, covariance, space = len(sample.z), sample.covariance, sample.covariance.space
    share = min(max(1 / 8, SMALLEST_PILOT / n, 8 * sample.z.shape[1] / n), 1)
    if share > 0.6 and n == likelihood.nobs:
        return []
    blocks = renumber(covariance.blocks(sample.rows))
    if blocks.max() >= 64 / share:
        chosen = np.flatnonzero(blocks % round(1 / share) == 0)
    else:
        order = argsort([blocks, *covariance.keys(sample.rows)], n)
        position = run_positions(run_starts(blocks[order]))
        chosen = order[position < share * np.bincount(blocks)[blocks[order]]]
    pilot = sample.take(chosen)
    try:
        pool = Pool(pilot.solver.pieces(pilot.z))
        root = pool.triangle(start)[1]
        solution = Solution.of(root, independent_columns(root[:, :-1]))
        if solution.is_perfect:
            return []
        small = Likelihood(pool, solution, len(chosen), likelihood.is_restricted, likelihood.is_exact)
        small.on_evaluation = likelihood.on_evaluation
        surface = Surface(small, space)
        optima = _explore(surface, _starts(surface, pilot, start, math.ceil(space.searches / 2)))
    except (LinAlgError, SigmaError):
        return []
    low = np.where(np.isinf(space.lower), -5, space.lower + 4)
    high = np.where(np.isinf(space.upper), 5, space.upper - 4)
    inside = [np.where(space.at_edge(o.theta), np.clip(o.theta, low, high), o.theta) for o in optima[:3]]
    return [space.clip(theta) for theta in inside]
