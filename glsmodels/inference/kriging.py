"""What the fitted rows say about new ones: cᵀV⁻¹c and cᵀV⁻¹a, for each new row's covariances c."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from ..estimation.fit import FittedRows
from ..linalg.arrays import Array, chunks
from ..linalg.grouping import argsort, occurrence, renumber
from ..linalg.lowrank import LowRank
from ..linalg.neighbors import nearest
from ..sigma.covariance import Covariance
from ..sigma.rows import Table
from ..solvers.blocks import Blocks
from ..solvers.effects import loadings, shared_effects
from ..solvers.pieces import Solver
from ..solvers.table import plan


@dataclass(frozen=True)
class _Neighbourhood:
    """Fitted rows, in independent blocks, that hold all there is to know of some new rows."""

    solver: Solver
    old: Array
    old_blocks: Array
    new: Array
    new_blocks: Array


def explain(
    rows: FittedRows, linked: Covariance, joint: Table, data: Array, thetas: list[Array]
) -> tuple[Array, Array]:
    """cᵀV⁻¹c at each θ, and cᵀV⁻¹ · data at the first.

    `joint` holds the fitted rows and then the new ones, and `linked` the terms that correlate them.
    """
    n, blocks = rows.sample.nobs, renumber(linked.blocks(joint))
    largest = np.bincount(blocks[:n]).max()
    is_simple = len(linked.terms) == len(linked.kernels) == 1 and largest > 100
    structure = rows.kernel.structure(linked.terms[0].kernels[0])
    reach = structure.reach_in_rows if is_simple and len(rows.sample.covariance.terms) == 1 else None
    reach = reach if reach and reach < min(n / 8, 300) else None
    if is_simple and structure.has_smoother and not reach:
        return _smooth(rows, linked, joint, blocks, data, thetas)
    are_intercepts = all(len(term.kernels) == 1 for term in linked.terms) and all(
        leaf.structure.shared_covariance == 1 for leaf in linked.kernels
    )
    if are_intercepts and len(linked.terms) > 1 and largest > 1000:
        return _through_effects(rows, linked, joint, data, thetas)
    explained, carried = np.zeros((len(thetas), len(joint) - n)), np.zeros((len(joint) - n, data.shape[1]))
    for near in _neighbourhoods(rows, linked, joint, blocks, reach):
        factors = [
            rows.factor
            if near.solver is rows.sample.solver and theta is rows.theta
            else near.solver.factor(theta)
            for theta in thetas
        ]
        kernels, whitened = [linked.at(theta) for theta in thetas], factors[0].whiten(data[near.old])
        # New rows of different blocks share a column, as neither V nor its whitener links their rows.
        column, count = occurrence(near.new_blocks), near.old_blocks.max() + 1
        table = np.full((count, column.max() + 1), -1)
        table[near.new_blocks, column] = near.new
        size = len(near.old)
        members = scipy.sparse.csc_array((np.ones(size), near.old_blocks, np.arange(size + 1)), (count, size))
        old = joint.take(near.old)[:, None]
        for part in chunks(table.shape[1], size):
            targets = table[:, part]
            new = joint.take(n + np.maximum(targets if count == 1 else targets[near.old_blocks], 0))
            used = targets >= 0
            for i, (factor, kernel) in enumerate(zip(factors, kernels)):
                spread = factor.whiten(np.asarray(kernel.cov(old, new)))
                explained[i, targets[used]] = (members @ np.square(spread))[used]
                if i == 0 and count == 1:
                    carried[targets[0]] = spread.T @ whitened
                elif i == 0:
                    for own, weights in zip(targets.T, spread.T):
                        carried[own[own >= 0]] = (members @ (weights[:, None] * whitened))[own >= 0]
    return explained, carried


def _smooth(
    rows: FittedRows, linked: Covariance, joint: Table, blocks: Array, data: Array, thetas: list[Array]
) -> tuple[Array, Array]:
    """Factor old and new rows together, the new ones with so much noise that they tell nothing."""
    sample, n, (term,) = rows.sample, rows.sample.nobs, linked.terms
    order = argsort([blocks, *linked.keys(joint)], len(joint))
    new, silence = np.argsort(order)[n:], 1e100
    prepared = linked.kernels[0].structure.prepare(
        joint.take(order).parts[linked.kernels[0].part], noisy=True
    )
    explained, carried = np.zeros((len(thetas), len(new))), np.zeros((len(new), data.shape[1]))
    for i, theta in enumerate(thetas):
        kernel = sample.covariance.at(theta)
        if not kernel.weight(term):
            continue
        scaling = np.broadcast_to(kernel.weight(term) * kernel.scaling(term, joint), len(joint))
        noise = kernel.variance(sample.rows, [other for other in sample.covariance.terms if other != term])
        noise = np.append(noise / scaling[:n], np.full(len(new), silence))
        factor = kernel.structure(term.kernels[0]).fast_factor(prepared, noise[order])
        explained[i] = kernel.variance(joint[n:], [term]) - scaling[n:] * factor.signal_variance()[new]
        if i == 0:
            sd = np.sqrt(scaling)[:, None]
            carried = -silence * sd[n:] * factor.solve(np.vstack([data / sd[:n], carried])[order])[new]
    return explained, carried


def _through_effects(
    rows: FittedRows, linked: Covariance, joint: Table, data: Array, thetas: list[Array]
) -> tuple[Array, Array]:
    """New rows share only random intercepts with the old, so the intercepts' posterior says it all."""
    sample, n = rows.sample, rows.sample.nobs
    effects = shared_effects(linked, joint, linked.terms)
    noise = plan(sample.covariance.only([t for t in sample.covariance.terms if not t.kernels]), sample.rows)
    explained = []
    for theta in thetas:
        z = loadings(effects, linked.at(theta), joint)
        factor = LowRank(noise.factor(theta), z[:n].tocsc())
        explained.append(z[n:].power(2).sum(axis=1) - factor.effect_variance(z[n:]))
        if theta is thetas[0]:
            carried = z[n:] @ (z[:n].T @ factor.solve(data))
    return np.array(explained), carried


def _neighbourhoods(
    rows: FittedRows, linked: Covariance, joint: Table, blocks: Array, reach: int | None
) -> Iterator[_Neighbourhood]:
    sample, n = rows.sample, rows.sample.nobs
    sizes = np.bincount(blocks[:n], minlength=blocks.max() + 1)
    new = np.flatnonzero(sizes[blocks[n:]])  # a new group learns nothing
    if not len(new):
        return
    for leaf in linked.kernels:
        if leaf.structure.vecchia_neighbors:
            yield from _nearest(
                rows, joint.parts[leaf.part].coords, blocks, new, 2 * leaf.structure.vecchia_neighbors
            )
            return

    def among(old: Array, new: Array) -> _Neighbourhood:
        solver = sample.solver if len(old) == n else plan(sample.covariance, sample.rows.take(old))
        codes = renumber(np.concatenate([blocks[old], blocks[n + new]]))
        return _Neighbourhood(solver, old, codes[: len(old)], new, codes[len(old) :])

    if reach is None:
        yield among(np.flatnonzero(np.isin(blocks[:n], blocks[n + new])), new)
        return
    order = argsort([blocks, joint.parts[linked.kernels[0].part].time], len(joint))
    is_old = order < n
    place, old_order, in_order = np.cumsum(is_old)[~is_old], order[is_old], order[~is_old] - n
    wanted = np.isin(in_order, new)
    place, in_order = place[wanted], in_order[wanted]
    start = 0
    while start < len(place):  # a run of new rows at one place, such as a forecast, shares its neighbours
        stop = np.searchsorted(place, place[min(start + max(256 // reach, 8), len(place)) - 1], side="right")
        around = np.unique(np.unique(place[start:stop])[:, None] + np.arange(-reach, reach))
        yield among(old_order[around[(around >= 0) & (around < n)]], in_order[start:stop])
        start = int(stop)


def _nearest(rows: FittedRows, points: Array, blocks: Array, new: Array, m: int) -> Iterator[_Neighbourhood]:
    """For Vecchia's approximation: each new row with its own copy of its nearest rows."""
    sample, n = rows.sample, rows.sample.nobs
    found = nearest(points[:n], blocks[:n], points[n + new], blocks[n + new], m)
    for part in chunks(len(new), found.shape[1] ** 2):
        block, slot = np.nonzero(found[part] >= 0)
        old = found[part][block, slot]
        order = argsort([block, *sample.covariance.keys(sample.rows[old])], len(old))
        solver = Blocks(sample.covariance, sample.rows.take(old[order]), block)
        yield _Neighbourhood(solver, old[order], block, new[part], np.arange(len(new[part])))
