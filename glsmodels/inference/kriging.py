"""What the fitted rows say about new ones: cᵀV⁻¹c and cᵀV⁻¹a, for each new row's covariances c."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from ..estimation.blocks import Blocks
from ..estimation.estimate import FittedRows
from ..estimation.pieces import Solver
from ..estimation.plan import plan
from ..linalg.arrays import Array, chunks
from ..linalg.grouping import argsort, occurrence, renumber
from ..linalg.neighbors import nearest
from ..sigma.covariance import Covariance
from ..sigma.rows import Table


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
    n = rows.sample.nobs
    explained, carried = np.zeros((len(thetas), len(joint) - n)), np.zeros((len(joint) - n, data.shape[1]))
    for near in _neighbourhoods(rows, linked, joint):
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


def _neighbourhoods(rows: FittedRows, linked: Covariance, joint: Table) -> Iterator[_Neighbourhood]:
    sample, n = rows.sample, rows.sample.nobs
    blocks = renumber(linked.blocks(joint))
    sizes = np.bincount(blocks[:n], minlength=blocks.max() + 1)
    new = np.flatnonzero(sizes[blocks[n:]])  # a new group learns nothing
    if not len(new):
        return
    for leaf in linked.kernels:
        if leaf.structure.window:
            yield from _nearest(rows, joint.parts[leaf.part].coords, blocks, new, 2 * leaf.structure.window)
            return

    def among(old: Array, new: Array) -> _Neighbourhood:
        solver = sample.solver if len(old) == n else plan(sample.covariance, sample.rows.take(old))
        codes = renumber(np.concatenate([blocks[old], blocks[n + new]]))
        return _Neighbourhood(solver, old, codes[: len(old)], new, codes[len(old) :])

    is_simple = len(sample.covariance.terms) == len(linked.kernels) == 1
    reach = rows.kernel.structure(linked.terms[0].kernels[0]).reach if is_simple else None
    if reach is None or sizes.max() < 100 + 4 * reach:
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
