"""Rows that depend on a window of earlier rows: Markov chains, and Vecchia's approximation."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ..errors import require_memory
from ..linalg.arrays import Array, chunks
from ..linalg.factor import Factor
from ..linalg.grouping import joint_codes, representatives, run_starts
from ..linalg.neighbors import conditioning_sets
from ..linalg.windows import Conditional, last_whitener_rows
from ..sigma.covariance import Covariance, Kernel, columns_of
from ..sigma.rows import Table
from .pieces import Piece, Smooth, Solver, Whole, compress


@dataclass(frozen=True)
class _Chunk:
    """The lower triangles of some windows' matrices, and the entries that padding replaces."""

    a: Table
    b: Table
    padding: Array | None
    identity: Array

    def weights(self, kernel: Kernel, m: int) -> Array:
        packed = kernel.cov(self.a, self.b)
        return last_whitener_rows(
            packed if self.padding is None else np.where(self.padding, self.identity, packed), m
        )


class _Regressions:
    """Regresses the last row of each window on the others."""

    def __init__(self, covariance: Covariance, rows: Table, windows: Array) -> None:
        self.covariance, self.m = covariance, len(windows)
        j, i = np.triu_indices(self.m)
        self.entries = len(i) * windows.shape[1]
        self.chunks = []
        for part in chunks(windows.shape[1], len(i), 2**17):
            empty = windows[:, part] < 0
            features = rows.take(np.where(empty, windows[-1, part], windows[:, part]))
            padding = empty[i] | empty[j] if empty.any() else None
            self.chunks.append(_Chunk(features[i], features[j], padding, 1.0 * (i == j)[:, None]))

    def weights(self, theta: Array) -> Array:
        kernel, errors = self.covariance.at(theta), np.geterr()
        if len(self.chunks) < 4:
            return np.hstack([chunk.weights(kernel, self.m) for chunk in self.chunks])

        def solve(chunk: _Chunk) -> Array:
            with np.errstate(**errors):
                return chunk.weights(kernel, self.m)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
            return np.hstack(list(threads.map(solve, self.chunks)))


class Windows(Solver):
    """Rows conditioned on `windows`, a column each. Rows with the same `pattern` share a regression."""

    def __init__(
        self, covariance: Covariance, rows: Table, windows: Array, pattern: Array | None = None
    ) -> None:
        super().__init__(covariance, rows)
        self.windows, self.pattern = windows, pattern
        distinct = windows if pattern is None else windows[:, representatives(pattern)]
        self.regressions = _Regressions(covariance, rows, distinct)

    def factor(self, theta: Array) -> Factor:
        weights = self.regressions.weights(theta)
        return Conditional(self.windows, weights if self.pattern is None else weights[:, self.pattern])

    def pieces(self, z: Array) -> list[Piece]:
        if self.pattern is None:
            return [Whole(self, z, self.regressions.entries)]
        return [
            _Compressed(
                self.regressions, np.bincount(self.pattern), *compress(z, self.windows.T, self.pattern)
            )
        ]


class _Compressed(Smooth):
    def __init__(self, regressions: _Regressions, counts: Array, data: Array, which: Array) -> None:
        self.regressions, self.covariance = regressions, regressions.covariance
        self.counts, self.size, self.data, self.which = counts, int(counts.sum()), [data], which

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        weights = self.regressions.weights(theta)
        logdet = -2 * float(self.counts @ np.log(weights[-1]))
        return logdet, [np.einsum("mg,gmq->gq", weights[:, self.which], self.data[0])]


def markov(covariance: Covariance, rows: Table, blocks: Array) -> Windows:
    """Sorted rows, each conditioned on the one before. Equal gaps and variances make a pattern."""
    n, starts = len(rows), run_starts(blocks)
    previous = np.where(starts, -1, np.arange(-1, n - 1))
    series, *scalings = (rows.parts[part] for part in covariance.parts)
    keys = [np.where(starts, 0, np.diff(series.time, prepend=0))]
    for part in scalings:
        for key in (key for name, values in part.items() if name != "row" for key in columns_of(values)):
            keys += [key, np.where(starts, key, key[previous])]
    head = min(n, 2000)
    repeats = n < 500 or joint_codes([key[:head] for key in keys], head).max() < head / 4
    return Windows(
        covariance, rows, np.array([previous, np.arange(n)]), joint_codes(keys, n) if repeats else None
    )


def vecchia(covariance: Covariance, rows: Table, blocks: Array, points: Array, neighbors: int) -> Windows:
    """Ordered rows, each conditioned on some of its predecessors."""
    m = min(neighbors, int(np.bincount(blocks).max()))
    require_memory(
        len(rows) * m * (m + 8), f"Vecchia's approximation with {m:,} neighbors", "Use fewer neighbors."
    )
    return Windows(
        covariance, rows, np.vstack([conditioning_sets(points, blocks, m).T, np.arange(len(rows))])
    )
