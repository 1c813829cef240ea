"""Groups of rows that cut through Σ, each conditioned on all the others."""

from typing import NamedTuple

import numpy as np

from ...errors import require_memory
from ...estimation.fit import FittedRows
from ...linalg.arrays import Array, chunks
from ...linalg.grouping import gather, joint_codes, occurrence, padded_groups
from ...sigma.forms.entries import Entries
from ...sigma.forms.supplied import Supplied
from ...solvers.conditioning import Targets

#: Reading V⁻¹ costs a solve for each row of a block, and solving without a fold costs about this many.
SOLVES_PER_FOLD = 200


class Given(NamedTuple):
    #: Within each group, rows with the cross-products that deleting it takes from the whitened columns.
    whitened: Array
    #: Each row of the columns minus its prediction from the other groups, and the variance of that.
    surprise: Array
    variance: Array


def given_the_rest(rows: FittedRows, whitened: Array, codes: Array) -> Given:
    """For the whitened [X r]."""
    has_few_folds = (codes.max() + 1) * SOLVES_PER_FOLD < np.bincount(rows.blocks).max()
    if has_few_folds and rows.sample.records is None:
        forms = rows.sample.solver.problem.forms.values()
        if not any(isinstance(form, Entries | Supplied) for form in forms):  # those are slow to factor again
            return _by_conditioning(rows, whitened, codes)
    return _by_precision(rows, whitened, codes)


def _by_conditioning(rows: FittedRows, whitened: Array, codes: Array) -> Given:
    """Each fold is predicted as new rows are, by the solver of the others."""
    sample, data, total = rows.sample, rows.factor.color(whitened), whitened.T @ whitened
    linked = sample.covariance.only([term for term in sample.covariance.terms if term.kernels])
    out = Given(np.zeros_like(data), data.copy(), np.array(rows.kernel.variance(sample.rows)))
    units = np.sqrt(total.diagonal())
    for fold in range(codes.max() + 1):
        rest, own = np.flatnonzero(codes != fold), np.flatnonzero(codes == fold)
        solver, both = sample.solver.problem.take(rest).solver(), np.append(rest, own)
        targets = Targets(linked, sample.rows.take(both), rows.blocks[both], data[rest], [rows.theta])
        explained, carried = solver.condition(targets)
        out.surprise[own] -= carried
        out.variance[own] -= explained[0]
        left = solver.factor(rows.theta).triangle(data[rest])
        values, vectors = np.linalg.eigh((total - left.T @ left) / np.outer(units, units))
        root = (np.sqrt(np.maximum(values, 0)) * vectors).T[::-1] * units
        out.whitened[own[: len(root)]] = root[: len(own)]
    return out


def _by_precision(rows: FittedRows, whitened: Array, codes: Array) -> Given:
    """All follows from the groups' own blocks of V⁻¹."""
    cells = joint_codes([rows.blocks, codes], len(codes))
    sizes = np.bincount(cells)
    entries, starts = _precision_within(rows, cells), np.cumsum(sizes**2) - sizes**2
    pull = rows.factor.whiten(whitened, transpose=True)
    out = Given(np.empty_like(pull), np.empty_like(pull), np.empty(len(pull)))
    for batch in padded_groups(cells):
        m = batch.shape[1]
        for members in (batch[part] for part in chunks(len(batch), m * (m + pull.shape[1]))):
            present, cell, step = members >= 0, cells[members[:, :1, None]], np.arange(m)
            precision = entries.take(starts[cell] + step[:, None] * sizes[cell] + step, mode="clip")
            precision = np.where(present[:, :, None] & present[:, None], precision, np.eye(m))
            root = np.linalg.inv(np.linalg.cholesky(precision))
            own, at = root @ gather(pull, members), members[present]
            out.whitened[at], out.surprise[at] = own[present], (root.mT @ own)[present]
            out.variance[at] = np.square(root).sum(axis=1)[present]
    return out


def _precision_within(rows: FittedRows, cells: Array) -> Array:
    """The entries of V⁻¹ within each cell, which lies in one block: cell after cell, and row after row."""
    blocks, sizes, place = rows.blocks, np.bincount(cells), occurrence(cells)
    require_memory(
        int(sizes @ sizes + 4 * sizes.max() ** 2),
        f"Deleting a group of {sizes.max():,} correlated rows",
        "Use smaller groups, or groups that hold whole blocks of Σ.",
    )
    entries, slot = np.empty(sizes @ sizes), occurrence(blocks)
    starts = (np.cumsum(sizes**2) - sizes**2)[cells] + place * sizes[cells]
    # Independent blocks share their unit vectors, so small blocks need few solves however many they are.
    for part in chunks(slot.max() + 1, len(cells)):
        solved = rows.factor.solve(1.0 * (slot[:, None] == np.arange(part.start, part.stop)))
        probed = np.flatnonzero((slot >= part.start) & (slot < part.stop))
        owner = np.full((blocks.max() + 1, part.stop - part.start), -1)
        owner[blocks[probed], slot[probed] - part.start] = probed
        row, column = np.nonzero(np.append(cells, -1)[owner[blocks]] == cells[:, None])
        entries[starts[row] + place[owner[blocks[row], column]]] = solved[row, column]
    return entries
