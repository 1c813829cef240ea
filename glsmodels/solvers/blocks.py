"""Any structure, as dense blocks: one factor for each pattern of rows, and exact derivatives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import require_memory
from ..linalg.arrays import WORKSPACE, Array, chunks, in_threads, total
from ..linalg.dense import BlockDiagonal, Stack, each, factor_stack
from ..linalg.differences import differences
from ..linalg.factor import Factor
from ..linalg.grouping import (
    argsort,
    group_minima,
    joint_codes,
    padded_groups,
    renumber,
    representatives,
    run_positions,
    run_starts,
)
from ..linalg.latest import latest
from ..sigma.covariance import Covariance, Kernel
from ..sigma.derivatives import entry_slopes
from ..sigma.rows import Table
from .limits import MANY_PARTS, SMALL_BLOCK
from .pieces import Expansion, Piece, Request, compress
from .solver import Problem, Solver


@dataclass(frozen=True)
class Batch:
    """Patterns of rows, padded to one size.

    `a` and `b` give a matrix for each pattern or, where all patterns draw on the same few slots (the
    visits of a trial), a single matrix from which each takes the slots that are `present`.
    """

    a: Table
    b: Table
    present: Array
    counts: Array

    def factor(self, kernel: Kernel) -> Stack:
        return factor_stack(np.require(kernel.cov(self.a, self.b), float, ["C", "W"]), self.present)


class Blocks(Solver):
    """Sorted rows in independent blocks."""

    def __init__(self, problem: Problem, blocks: Array | None = None) -> None:
        super().__init__(problem)
        covariance, rows, blocks = self.covariance, self.rows, problem.blocks if blocks is None else blocks
        largest, k = int(np.bincount(blocks).max()), covariance.freedom
        require_memory(
            largest**2 * (8 + 3 * k if k else 5),
            f"An exact fit of {largest:,} rows that are all correlated",
            "With Spatial, pass neighbors=30 for Vecchia's approximation; otherwise split the rows with "
            "group=.",
        )
        self.batches: list[Batch] = []
        #: For each batch, the rows of each block and its pattern.
        self.members: list[tuple[Array, Array]] = []
        local = _localised(rows, blocks)
        slots = _slots(covariance.keys(local), blocks)
        for members, shared in _layouts(slots, blocks):
            pattern = _patterns(np.where(members < 0, -1, slots[members]))
            order, first = argsort([pattern], len(pattern)), representatives(pattern)
            members, pattern, counts = members[order], pattern[order], np.bincount(pattern)
            leaders = members[np.cumsum(counts) - counts]
            for part in chunks(len(first), members.shape[1] ** 2 * (k + 1)):
                templates = local.take(
                    shared if shared is not None else np.maximum(leaders[part], leaders[part, :1])
                )
                templates = templates.numbered(
                    np.broadcast_to(np.arange(templates.shape[1]), templates.shape)
                )
                self.batches.append(
                    Batch(templates[:, :, None], templates[:, None], leaders[part] >= 0, counts[part])
                )
                own = slice(*np.searchsorted(pattern, [part.start, part.stop]))
                self.members.append((members[own], pattern[own] - part.start))

    @property
    def patterns(self) -> int:
        return sum(len(batch.counts) for batch in self.batches)

    def factor(self, theta: Array) -> Factor:
        kernel = self.covariance.at(theta)
        batches = [(*members, batch.factor(kernel)) for members, batch in zip(self.members, self.batches)]
        return BlockDiagonal(batches, len(self.rows))

    def pieces(self, z: Array) -> list[Piece]:
        reduced = [compress(z, *members) for members in self.members]
        return [BlockPiece(self.covariance, self.batches, reduced)]


def _localised(rows: Table, blocks: Array) -> Table:
    """Number the groups from 0 within each block, so that like blocks look alike."""
    for i, part in enumerate(rows.parts):
        if "group" in part:
            rows = rows.changed(i, group=part.group - group_minima(blocks, part.group)[blocks])
    return rows


def _slots(keys: list[Array], blocks: Array) -> Array:
    """Codes that rows of different blocks share if their features are the same."""
    if not blocks.any():
        return np.arange(len(blocks))
    kind = joint_codes(keys, len(blocks))
    return joint_codes([kind, run_positions(run_starts(kind) | run_starts(blocks))], len(blocks))


def _layouts(slots: Array, blocks: Array) -> Iterator[tuple[Array, Array | None]]:
    """The rows of each block by slot, and a row for each slot if the blocks share them."""
    count, width = blocks.max() + 1, slots.max() + 1
    typical = len(blocks) / count
    if typical > 1 and width <= min(3 * typical, typical + 24):
        members = np.full((count, width), -1)
        members[blocks, slots] = np.arange(len(blocks))
        yield members, representatives(slots)[None]
    else:
        yield from ((members, None) for members in padded_groups(blocks))


def _patterns(slots: Array) -> Array:
    """Codes for the distinct rows of a matrix."""
    rows = np.ascontiguousarray(slots, np.int32)
    return renumber(rows.view(f"V{4 * rows.shape[1]}").ravel() if rows.shape[1] > 1 else rows.ravel())


class BlockPiece(Piece):
    """Compressed blocks. Derivatives of the kernel's entries are carried exactly through the algebra."""

    def __init__(
        self, covariance: Covariance, batches: list[Batch], reduced: list[tuple[Array, Array]]
    ) -> None:
        self.covariance, self.batches = covariance, batches
        orders = [argsort([which], len(which)) for _, which in reduced]
        self.data = [data[order] for (data, _), order in zip(reduced, orders)]
        self.which = [which[order] for (_, which), order in zip(reduced, orders)]
        self.entries = sum(batch.present.size * batch.present.shape[1] for batch in batches)
        small = [batch.present.shape[1] <= SMALL_BLOCK for batch in batches]  # LAPACK threads the others
        self.is_threaded = all(small) and self.entries * (covariance.freedom + 1) >= MANY_PARTS * WORKSPACE

    def _map[T](self, function: Callable[..., T], *parts: Iterable[Any]) -> list[T]:
        return in_threads(function, *parts) if self.is_threaded else list(map(function, *parts))

    @latest
    def _at(self, theta: Array) -> tuple[Kernel, list[Stack]]:
        kernel = self.covariance.at(theta.copy())
        return kernel, self._map(lambda batch: batch.factor(kernel), self.batches)

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        stacks = self._at(theta)[1]
        logdet = sum(
            float(b.counts @ np.log(stack.pivots).sum(axis=1)) for b, stack in zip(self.batches, stacks)
        )
        parts = self._map(lambda stack, data, which: stack.whiten(data, which), stacks, self.data, self.which)
        return logdet, [part.reshape(-1, part.shape[-1]) for part in parts]

    def is_singular(self, theta: Array) -> bool:
        kernel, stacks = self._at(theta)
        for batch, stack in zip(self.batches, stacks):
            places = np.arange(batch.present.size).reshape(batch.present.shape)
            variance = np.where(batch.present, kernel.variance(batch.a)[..., 0], 1)
            if BlockDiagonal([(places, np.arange(len(places)), stack)], places.size).is_singular(
                variance.ravel()
            ):
                return True
        return False

    def differentiate(self, request: Request) -> Expansion:
        kernel, stacks = self._at(request.theta)

        def of_batch(batch: Batch, stack: Stack, data: Array, which: Array) -> tuple[tuple, Array | None]:
            local = _Derivatives(batch, stack, data @ request.basis, which, request, kernel)
            if not request.is_final:
                return (local.gradient(), *local.average_information()), None
            part = local.gradient(), local.curvature(), local.gram_slopes()
            return part, None if local.is_stationary() else local.adjoint

        parts, adjoints = zip(*self._map(of_batch, self.batches, stacks, self.data, self.which))
        gradient, hessian, slopes = map(total, zip(*parts))
        if not request.is_final:
            return Expansion.averaged(gradient, hessian, slopes)
        if pairs := [pair for pair in zip(self.batches, adjoints) if pair[1] is not None]:
            hessian = hessian + self._kernel_curvature(request, pairs)
        return Expansion(gradient, hessian, slopes)

    def _kernel_curvature(self, request: Request, adjoints: list[tuple[Batch, Array]]) -> Array:
        centre = self.covariance.at(request.theta)
        fixed = [(batch, adjoint, centre.cov(batch.a, batch.b)) for batch, adjoint in adjoints]

        def paired(theta: Array) -> Array:
            cov = self.covariance.at(theta).cov
            return np.array(sum(np.einsum("tij,tij", adjoint, cov(b.a, b.b) - v) for b, adjoint, v in fixed))

        return differences(paired, request.theta, request.free, np.zeros(()), 1e-3, True)[1]


class _Derivatives:
    """One batch's derivatives. K is V⁻¹, and W = KZ is in the request's basis."""

    def __init__(
        self, batch: Batch, stack: Stack, data: Array, which: Array, request: Request, kernel: Kernel
    ) -> None:
        self.batch, self.stack, self.which, self.weights = batch, stack, which, request.weights
        self.whitened = stack.whiten(data, which)
        self.solved = stack.whiten(self.whitened, which, transpose=True)
        self.precision = stack.inverse()
        if not batch.present.all():
            self.precision *= batch.present[:, :, None]
        templates, m = len(batch.a), batch.present.shape[1]
        #: dV, as (template, parameter, slot, slot).
        self.change = np.empty((templates, len(request.free), m, m))
        entry_slopes(kernel, batch.a, batch.b, request.free, self.change.swapaxes(0, 1))

    def _outer(self, by_pattern: bool) -> Array:
        """WBWᵀ, summed over the blocks of each pattern, or of the whole batch."""
        solved = self.solved[:, :, self.weights > 0]
        if not by_pattern or len(self.precision) == 1:
            columns = solved.transpose(1, 0, 2).reshape(solved.shape[1], -1)
            return self.stack.product(columns[None], columns.T.copy()[None])
        products = solved @ solved.mT.copy()
        if len(products) == len(self.precision):
            return products
        return np.add.reduceat(products, np.flatnonzero(run_starts(self.which)))

    @cached_property
    def _total_precision(self) -> Array:
        counts = self.batch.counts
        counted = self.precision if counts.max() == 1 else self.precision * counts[:, None, None]
        return counted.sum(axis=0, keepdims=True) if len(self.change) < len(counted) else counted

    @cached_property
    def adjoint(self) -> Array:
        """The derivative in each entry of each template."""
        outer = self._outer(by_pattern=len(self.change) > 1)
        return np.subtract(self._total_precision, outer, out=outer)

    def is_stationary(self) -> bool:
        """Whether no entry can improve the fit, as at an unstructured optimum: then d²V does not matter."""
        size = np.sqrt(self._total_precision.diagonal(axis1=1, axis2=2))
        return bool((abs(self.adjoint) <= 1e-6 * size[:, :, None] * size[:, None]).all())

    def gradient(self) -> Array:
        return np.einsum("tkij,tij->k", self.change, self.adjoint)

    def _pushed(self, solved: Array, which: Array) -> Array:
        """dV · solved, as (block, parameter, slot, column)."""
        templates, k, m, _ = self.change.shape
        pushed = self.stack.product(each(self.change.reshape(templates, k * m, m), which), solved)
        return pushed.reshape(len(solved), k, m, -1)

    def average_information(self) -> tuple[Array, Array]:
        """The information that the residual shows, which takes no m³ work, and its row of dG."""
        _, k, m, _ = self.change.shape
        information, slopes = np.zeros((k, k)), np.zeros((k, self.solved.shape[2]))
        for part in chunks(len(self.which), k * m * (m if len(self.change) > 1 else 1), 2**17):
            which = self.which[part]
            pushed = self._pushed(self.solved[part, :, -1:], which)[..., 0].mT
            spread = self.stack.whiten(pushed * self.batch.present[which, :, None], which).reshape(-1, k)
            information += spread.T @ spread
            slopes -= spread.T @ self.whitened[part].reshape(len(spread), -1)
        return information, slopes

    def gram_slopes(self) -> Array:
        """dG = −Wᵀ dV W."""
        templates, k, m, _ = self.change.shape
        q = self.solved.shape[2]
        if templates == 1 and m * q <= 1500 and k > m:
            flat = self.solved.reshape(-1, m * q)
            return -np.tensordot(self.change[0], (flat.T @ flat).reshape(m, q, m, q), ([1, 2], [0, 2]))
        slopes = np.zeros((k, q, q))
        for part in chunks(len(self.which), k * m * (m + q), 2**19):
            solved = self.solved[part]
            slopes -= np.tensordot(self._pushed(solved, self.which[part]), solved, ([0, 2], [0, 1]))
        return slopes

    def curvature(self) -> Array:
        """The Hessian, but for the kernel's own second derivatives: tr(dV K dV (2WBWᵀ − nK))."""
        templates, k, m, _ = self.change.shape
        other = 2 * self._outer(by_pattern=True) - self.precision * self.batch.counts[:, None, None]
        if templates == 1 and m <= 40 and k > m:
            pairs = (self.precision.reshape(-1, m * m).T @ other.reshape(-1, m * m)).reshape(m, m, m, m)
            flat = self.change.reshape(k, m * m)
            return flat @ pairs.transpose(0, 2, 1, 3).reshape(m * m, -1) @ flat.T
        pairs = [
            (self.stack.product(self.precision, change), self.stack.product(change, other))
            for change in self.change.swapaxes(0, 1)
        ]
        left, right = (np.reshape(side, (k, -1)) for side in zip(*pairs))
        return self.stack.product(left[None], right.T[None])[0]
