"""Where to start the optimiser: the structures' guesses, a grid, scans along an axis, and a subsample."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.linalg import LinAlgError

from ..errors import SigmaError
from ..linalg.arrays import Array
from ..linalg.differences import moved
from ..linalg.grouping import argsort, renumber, run_positions, run_starts
from ..linalg.lstsq import Solution, independent_columns
from ..sigma.orders import Multimodal
from .edges import Surface
from .likelihood import Likelihood, Pool
from .sample import Sample

#: Beyond this much work in an evaluation, the search runs on a subsample.
CHEAP = 40_000
GRID_POINTS = 240
RIPPLES = np.linspace(-0.25, 0.25, 101)
SMALLEST_PILOT = 250
#: Logs of a variance, relative to the others. The deviance takes a unit or more to bend, whatever the data.
VARIANCES = np.linspace(-9, 9, 13)


def guess(sample: Sample, coefficients: Array) -> Array:
    """θ from the structures' own guesses, given rough coefficients."""
    covariance = sample.covariance
    theta = covariance.space.start.copy()
    residual = sample.residual(coefficients)
    ratios: dict[int, float] = {}
    for i, leaf in enumerate(covariance.leaves):
        rows, own = sample.rows.parts[leaf.part], residual
        if leaf.level is not None:
            rows, own = rows[rows.by == leaf.level], residual[rows.by == leaf.level]
        for name, value in (leaf.structure.guess(rows, own) if own.any() else {}).items():
            if name in leaf.slots:
                parameter, at = leaf.slots[name]
                theta[at] = parameter.link.theta(value)
            elif name == "variance" and not covariance.is_exact:
                ratios |= {t.slot: value for t in covariance.terms if i in t.kernels and t.slot is not None}
    if ratios:
        theta[list(ratios)] = np.log(_to_noise(np.array(list(ratios.values()))))
    weights = [term.slot for term in covariance.terms if term.slot is not None]
    if weights and covariance.is_exact:
        variance = np.median(covariance.at(theta).variance(sample.rows))
        theta[weights] += np.log(max(np.median(residual**2) / 0.45 / variance, 0.1))
    return np.where(np.isfinite(theta), covariance.space.clip(theta), covariance.space.start)


def _to_noise(ratios: Array) -> Array:
    """Variances relative to the noise, from each one's ratio to all the rest. Nested terms count twice."""
    shares = ratios / (1 + ratios)
    return shares / (1 - shares.sum()) if shares.sum() < 0.6 else ratios


def proposals(sample: Sample, start: Array, is_restricted: bool) -> list[Array]:
    """The start, with the parameters of a structure that searches for itself at each of its peaks."""
    covariance = sample.covariance
    starts: list[Array] = []
    for leaf in covariance.leaves:
        if leaf.slots and isinstance(leaf.structure, Multimodal):
            rows, z = sample.rows.parts[leaf.part], sample.z
            if leaf.level is not None:
                rows, z = rows[rows.by == leaf.level], z[rows.by == leaf.level]
            try:
                peaks = leaf.structure.peaks(rows, z, is_restricted, len(covariance.leaves) == 1)
            except LinAlgError:  # the grid will serve
                continue
            starts += [starts[0].copy() if starts else start.copy() for _ in peaks[len(starts) :]]
            for theta, peak in zip(starts, itertools.cycle(peaks)):
                for name, (_, at) in leaf.slots.items():
                    theta[at] = peak[name]
    return starts


def grid_starts(surface: Surface, start: Array, rival: float = np.inf) -> list[Array]:
    """The grid's local minima, then its other best points, if they may lead below a `rival` deviance."""
    space, nobs = surface.space, surface.likelihood.nobs
    tried = [i for i, tries in enumerate(space.tries) if len(tries)]
    margin = 12 + nobs / 50
    if len(tried) == 1 and space.searches <= 2:
        levels = np.sort(space.tries[tried[0]]) + (start - space.start)[tried[0]]
        if found := dips(surface, start, tried[0], levels, margin):
            return found[:3]
    sizes = [len(space.tries[i]) for i in tried]
    if math.prod(sizes) <= GRID_POINTS:
        cells = np.array(list(itertools.product(*map(range, sizes))), np.intp)
    else:
        cells = np.random.default_rng(0).integers(sizes, size=(GRID_POINTS, len(sizes)))
    points = np.tile(start, (len(cells), 1))
    for i, cell in zip(tried, cells.T):
        points[:, i] = np.take(space.tries[i], cell) + (start[i] - space.start[i])
    adjacent = abs(cells[:, None] - cells).sum(axis=2) <= 1
    if _is_fine(surface) and len(cells) == math.prod(sizes):
        from_end = max(sizes) - 1 - cells[:, np.argmax(sizes)]  # a ridge may run out at the end
        values = _valleys(surface, points, adjacent, from_end % 4 == 0, margin / 2)
    else:
        values = np.array([surface.at(point).value for point in points])
    if np.isinf(values).all():
        return [start] if np.isfinite(surface.at(start).value) else []
    if values.min() > rival + 40 + nobs / 5:
        return []
    is_minimum = values <= np.where(adjacent, values, np.inf).min(axis=1)
    is_small = nobs < 200  # the fewer the rows, the bumpier the likelihood
    is_coarse = is_small and len(tried) > 2  # in many dimensions, a grid's values say little
    has_hope = values < (np.inf if is_coarse else values.min() + margin)
    best = [points[i] for i in np.lexsort((values, ~is_minimum)) if has_hope[i]]
    count = max(space.searches, 3 * is_small)
    wanted = int((is_minimum & has_hope).sum()) + is_small * (count // 4)
    return best[: count if is_coarse else min(count, wanted)]


def ripples(surface: Surface, theta: Array) -> list[Array]:
    """The best local minima that a fine scan shows near θ, along the grid's longest axis."""
    axis = int(np.argmax([len(tries) for tries in surface.space.tries]))
    levels, places = theta[axis] + RIPPLES, np.arange(len(RIPPLES))
    if _is_fine(surface):
        points = np.array([moved(theta, axis, step) for step in RIPPLES])
        adjacent = abs(places[:, None] - places) <= 1
        levels = levels[_valleys(surface, points, adjacent, places % 5 == 0, 3) < np.inf]
    return dips(surface, theta, axis, levels, 0.5)


def _is_fine(surface: Surface) -> bool:
    """Whether the grid is a fine one, on so many rows that most of it is costly and hopeless."""
    return surface.space.has_kinks and surface.likelihood.work > 4 * CHEAP


def _valleys(surface: Surface, points: Array, adjacent: Array, seeds: Array, margin: float) -> Array:
    """The deviance at the seeds, and beside every point within `margin` of the best. Elsewhere, infinity."""
    values, is_seen = np.full(len(points), np.inf), np.zeros(len(points), bool)
    while seeds.any():
        values[seeds], is_seen = [surface.at(point).value for point in points[seeds]], is_seen | seeds
        seeds = adjacent[values <= values.min() + margin].any(axis=0) & ~is_seen
    return values


def dips(surface: Surface, theta: Array, axis: int, levels: Array, margin: float) -> list[Array]:
    """The local minima among rising `levels` of one parameter, the best first."""

    def value(level: float) -> float:
        return surface.along(theta, axis, level).value

    seen = [(-np.inf, np.inf), *((level, value(level)) for level in levels.tolist()), (np.inf, np.inf)]
    values = [own for _, own in seen[1:-1]]
    if max(values) - min(values) < 1e3 * surface.noise:  # nothing identifies it, and no edge is its estimate
        return [theta]
    brackets = [
        (before, here, after)
        for before, here, after in zip(seen, seen[1:], seen[2:])
        if here[1] < min(before[1] - surface.noise, after[1] + surface.noise, min(values) + margin)
    ]
    starts = np.tile(theta, (len(brackets), 1))
    steps = 8 if len(surface.space.free(surface.space.start)) == 1 else 0
    starts[:, axis] = [_vertex(value, own, steps) for own in sorted(brackets, key=lambda own: own[1][1])]
    return list(starts)


def _vertex(value: Callable[[float], float], bracket: Sequence[tuple[float, float]], steps: int) -> float:
    """Close in on a minimum by parabolas. With one parameter, that is cheaper than Newton's first steps."""
    (low, _), (best, _), (high, _) = seen = list(bracket)
    for step in range(steps + 1):
        seen.sort(key=lambda point: point[1])
        (best, least), (a, first), (b, second) = seen[:3]
        slope = (first - least) / (a - best)
        bend = ((second - least) / (b - best) - slope) / (b - a)
        level = (best + a - slope / bend) / 2 if bend > 0 else best
        if not (low < level < high and math.isfinite(high - low)):
            break
        if step == steps or abs(level - best) < 5e-4:
            return level if math.isfinite(value(level)) else best
        seen.append((level, value(level)))
    return best


def variance_dips(surface: Surface, theta: Array, axis: int) -> list[Array]:
    """The local minima along the log of a variance, from 0 up."""
    space = surface.space
    others = theta[space.relative[space.relative != axis]]
    levels = VARIANCES + (others.max() if axis in space.relative else 0)
    if not np.isfinite(levels).all():  # the only term with any variance
        return []
    return dips(surface, theta, axis, np.append(-np.inf, levels), 10 + surface.likelihood.nobs / 5)


def pilot(surface: Surface, sample: Sample, start: Array) -> tuple[Surface, Sample] | None:
    """About an eighth of the rows and their deviance, if that saves work."""
    likelihood, n, covariance = surface.likelihood, len(sample.z), sample.covariance
    share = min(max(1 / 8, SMALLEST_PILOT / n, 8 * sample.z.shape[1] / n), 1)
    if share > 0.6 and n == likelihood.nobs:
        return None
    blocks = renumber(covariance.blocks(sample.rows))
    if blocks.max() >= 64 / share:
        is_chosen = np.zeros(blocks.max() + 1, bool)
        is_chosen[:: round(1 / share)] = True
        chosen = np.flatnonzero(is_chosen.take(blocks))
    else:
        order = argsort([blocks, *covariance.keys(sample.rows)], n)
        position = run_positions(run_starts(blocks[order]))
        chosen = order[position < share * np.bincount(blocks)[blocks[order]]]
    rows = sample.take(chosen)
    try:
        pool = Pool(rows.solver.pieces(rows.z))
        if sum(piece.work for piece in pool.pieces) > 0.6 * likelihood.work:
            return None
        root = pool.triangle(start)[1]
    except LinAlgError, SigmaError:
        return None
    solution = Solution.of(root, independent_columns(root[:, :-1]))
    if solution.is_perfect:
        return None
    small = Likelihood(pool, solution, len(chosen), likelihood.is_restricted, likelihood.is_exact)
    small.on_evaluation = likelihood.on_evaluation
    space = surface.space
    return Surface(small, replace(space, searches=math.ceil(space.searches / 2))), rows
