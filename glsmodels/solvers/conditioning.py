"""What old rows say about new ones: cᵀV⁻¹c and cᵀV⁻¹a, for each new row's covariances c."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from ..linalg.arrays import Array, chunks
from ..linalg.factor import Factor
from ..linalg.grouping import occurrence
from ..sigma.covariance import Covariance
from ..sigma.rows import Table


class Conditioned(NamedTuple):
    """For each new row: cᵀV⁻¹c at each θ, and cᵀV⁻¹ · data at the first."""

    explained: Array
    carried: Array


@dataclass(frozen=True)
class Targets:
    """New rows. `joint` holds a solver's rows, which have `data`, and then the new ones."""

    #: The terms through which new rows are correlated with old.
    linked: Covariance
    joint: Table
    #: Codes of the independent blocks of all rows.
    blocks: Array
    data: Array
    thetas: list[Array]

    @property
    def old_blocks(self) -> Array:
        return self.blocks[: len(self.data)]

    @property
    def new_blocks(self) -> Array:
        return self.blocks[len(self.data) :]

    @cached_property
    def informed(self) -> Array:
        """The new rows that share a block with old ones. A new group learns nothing."""
        return np.flatnonzero(np.bincount(self.old_blocks, minlength=self.blocks.max() + 1)[self.new_blocks])

    def take(self, old: Array, new: Array) -> Targets:
        """Some old rows, and some new."""
        rows = np.concatenate([old, len(self.data) + new])
        return replace(self, joint=self.joint.take(rows), blocks=self.blocks[rows], data=self.data[old])

    def nothing(self) -> Conditioned:
        """The answer for rows that are independent of the old."""
        count = len(self.new_blocks)
        return Conditioned(np.zeros((len(self.thetas), count)), np.zeros((count, self.data.shape[1])))


@dataclass(frozen=True)
class Neighbourhood:
    """Old rows, in independent blocks, that hold all there is to know of some new rows."""

    factor: Callable[[Array], Factor]
    old: Array
    old_blocks: Array
    new: Array
    new_blocks: Array


def condition_on(neighbourhoods: Iterable[Neighbourhood], targets: Targets) -> Conditioned:
    """Whiten each new row's covariances with its neighbourhood."""
    explained, carried = answer = targets.nothing()
    joint, n = targets.joint, len(targets.data)
    kernels = [targets.linked.at(theta) for theta in targets.thetas]
    for near in neighbourhoods:
        factors = [near.factor(theta) for theta in targets.thetas]
        whitened = factors[0].whiten(targets.data[near.old])
        # New rows of different blocks share a column, as neither V nor its whitener links their rows.
        column, count = occurrence(near.new_blocks), near.old_blocks.max() + 1
        table = np.full((count, column.max() + 1), -1)
        table[near.new_blocks, column] = near.new
        size = len(near.old)
        members = scipy.sparse.csc_array((np.ones(size), near.old_blocks, np.arange(size + 1)), (count, size))
        old = joint.take(near.old)[:, None]
        for part in chunks(table.shape[1], size):
            chosen = table[:, part]
            new = joint.take(n + np.maximum(chosen if count == 1 else chosen[near.old_blocks], 0))
            used = chosen >= 0
            for i, (factor, kernel) in enumerate(zip(factors, kernels)):
                spread = factor.whiten(np.asarray(kernel.cov(old, new)))
                explained[i, chosen[used]] = (members @ np.square(spread))[used]
                if i == 0 and count == 1:
                    carried[chosen[0]] = spread.T @ whitened
                elif i == 0:
                    for own, weights in zip(chosen.T, spread.T):
                        carried[own[own >= 0]] = (members @ (weights[:, None] * whitened))[own >= 0]
    return answer
