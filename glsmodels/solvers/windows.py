"""Rows that depend on a window of earlier rows: Markov chains, and Vecchia's approximation."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ..linalg.arrays import Array, chunks
from ..linalg.factor import Factor
from ..linalg.grouping import representatives
from ..linalg.windows import Conditional, last_whitener_rows
from ..sigma.covariance import Covariance, Kernel
from ..sigma.rows import Table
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
