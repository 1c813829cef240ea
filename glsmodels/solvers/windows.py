"""Rows that depend on a window of earlier rows: Markov chains, and Vecchia's approximation."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ..errors import SigmaError, require_memory
from ..linalg.arrays import Array, chunks
from ..linalg.factor import Factor
from ..linalg.grouping import argsort, representatives
from ..linalg.neighbors import coarse_to_fine, conditioning_sets, nearest, standardised
from ..linalg.windows import Conditional, last_whitener_rows
from ..sigma.covariance import Covariance, Kernel
from ..sigma.rows import Table
from .blocks import Blocks
from .conditioning import Neighbourhood, Targets
from .parts import Parts
from .pieces import Piece, Smooth, Whole, compress
from .solver import Problem, Solver


@dataclass(frozen=True)
class _Chunk:
    """Some windows, the lower triangles of their matrices, and the entries that padding replaces."""

    windows: Array
    a: Table
    b: Table
    padding: Array | None
    is_diagonal: Array

    def weights(self, kernel: Kernel, less: Array | None) -> Array:
        packed = kernel.cov(self.a, self.b)
        if less is not None:
            packed = np.array(packed)
            packed[self.is_diagonal] -= less[self.windows]
        if self.padding is not None:
            packed = np.where(self.padding, self.is_diagonal[:, None], packed)
        return last_whitener_rows(packed, len(self.windows))


class Regressions:
    """Regresses the last row of each window on the others."""

    def __init__(self, covariance: Covariance, rows: Table, windows: Array) -> None:
        self.covariance = covariance
        j, i = np.triu_indices(len(windows))
        self.entries = len(i) * windows.shape[1]
        self.chunks = []
        for part in chunks(windows.shape[1], len(i), 2**17):
            empty = windows[:, part] < 0
            features = rows.take(np.where(empty, windows[-1, part], windows[:, part]))
            padding = empty[i] | empty[j] if empty.any() else None
            self.chunks.append(_Chunk(windows[:, part], features[i], features[j], padding, i == j))

    def weights(self, theta: Array, less: Array | None = None) -> Array:
        """The whitener's rows; of V with `less` taken off its diagonal, if that is given."""
        kernel, errors = self.covariance.at(theta), np.geterr()
        if len(self.chunks) < 4:
            return np.hstack([chunk.weights(kernel, less) for chunk in self.chunks])

        def solve(chunk: _Chunk) -> Array:
            with np.errstate(**errors):
                return chunk.weights(kernel, less)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
            return np.hstack(list(threads.map(solve, self.chunks)))


class Windows(Solver):
    """Rows conditioned on `windows`, a column each. Rows with the same `pattern` share a regression."""

    def __init__(self, problem: Problem, windows: Array, pattern: Array | None = None) -> None:
        super().__init__(problem)
        self.windows, self.pattern = windows, pattern
        distinct = windows if pattern is None else windows[:, representatives(pattern)]
        self.regressions = Regressions(self.covariance, self.rows, distinct)

    def factor(self, theta: Array) -> Factor:
        weights = self.regressions.weights(theta)
        return Conditional(self.windows, weights if self.pattern is None else weights[:, self.pattern])

    def pieces(self, z: Array) -> list[Piece]:
        if self.pattern is None:
            return [Whole(self.covariance, self.factor, z, self.regressions.entries)]
        return [
            _Compressed(
                self.regressions, np.bincount(self.pattern), *compress(z, self.windows.T, self.pattern)
            )
        ]


class _Compressed(Smooth):
    def __init__(self, regressions: Regressions, counts: Array, data: Array, which: Array) -> None:
        self.regressions, self.covariance = regressions, regressions.covariance
        self.counts, self.size, self.data, self.which = counts, int(counts.sum()), [data], which

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        weights = self.regressions.weights(theta)
        logdet = -2 * float(self.counts @ np.log(weights[-1]))
        return logdet, [np.einsum("mg,gmq->gq", weights[:, self.which], self.data[0])]


class Vecchia(Windows):
    """Ordered rows, each conditioned on some of its predecessors."""

    def __init__(self, problem: Problem, part: int, points: Array, count: int) -> None:
        m = min(count, int(problem.sizes.max()))
        require_memory(
            len(points) * m * (m + 8), f"Vecchia's approximation with {m:,} neighbors", "Use fewer neighbors."
        )
        super().__init__(
            problem, np.vstack([conditioning_sets(points, problem.blocks, m).T, np.arange(len(points))])
        )
        self.part, self.count = part, count

    def neighbourhoods(self, targets: Targets) -> Iterator[Neighbourhood]:
        """Each new row with its own copy of its nearest rows."""
        n, points, new = len(self.rows), targets.joint.parts[self.part].coords, targets.informed
        if not len(new):
            return
        found = nearest(
            points[:n], targets.old_blocks, points[n + new], targets.new_blocks[new], 2 * self.count
        )
        for part in chunks(len(new), found.shape[1] ** 2):
            block, slot = np.nonzero(found[part] >= 0)
            old = found[part][block, slot]
            old = old[argsort([block, *self.covariance.keys(self.rows[old])], len(old))]
            factor = Blocks(self.problem.take(old), block).factor
            yield Neighbourhood(factor, old, block, new[part], np.arange(len(new[part])))


def vecchia(problem: Problem) -> Solver:
    """Vecchia's approximation, on the rows from coarse to fine."""
    (part, *others) = {leaf.part for leaf in problem.covariance.kernels}
    if others:
        raise SigmaError(
            "neighbors= picks neighbours in space, so it cannot be combined with another correlation "
            "structure. It works with variance functions, Identity() and random effects."
        )
    points = standardised(problem.rows.parts[part].coords)
    order, count = coarse_to_fine(points, problem.blocks), next(iter(problem.forms.values())).count
    return Parts(problem, [(order, Vecchia(problem.take(order), part, points[order], count))])
