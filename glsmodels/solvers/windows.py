"""Rows that depend on a window of earlier rows: Markov chains, and Vecchia's approximation."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..linalg.arrays import Array, chunks, in_threads, total
from ..linalg.factor import Factor
from ..linalg.grouping import group_sums, representatives
from ..linalg.latest import latest
from ..linalg.windows import Conditional, Windowed
from ..sigma.covariance import Covariance, Kernel
from ..sigma.derivatives import entry_slopes
from ..sigma.rows import Table
from .limits import FEW_PARAMETERS, MANY_PARTS
from .pieces import Expansion, Piece, Request, Smooth, Whole, compress, differenced
from .solver import Problem, Solver


@dataclass(frozen=True)
class _Chunk:
    """Some windows, the lower triangles of their matrices, and the entries that padding replaces."""

    windows: Array
    a: Table
    b: Table
    padding: Array | None
    is_diagonal: Array

    def factor(self, kernel: Kernel, less: Array | None = None) -> Windowed:
        packed = kernel.cov(self.a, self.b)
        if less is not None:
            packed = np.array(packed)
            packed[self.is_diagonal] -= less[self.windows]
        if self.padding is not None:
            packed = np.where(self.padding, self.is_diagonal[:, None], packed)
        return Windowed(packed, len(self.windows))

    def slopes(self, kernel: Kernel, free: Array) -> tuple[Array, Array, Array]:
        """The weights, and their `Windowed.slopes`."""
        factor, shape = self.factor(kernel), (len(free), len(self.is_diagonal), self.windows.shape[1])
        changes = entry_slopes(kernel, self.a, self.b, free, np.empty(shape))
        if self.padding is not None:
            changes *= ~self.padding
        return factor.weights, *factor.slopes(changes)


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
        return np.hstack(self.map(lambda chunk, kernel: chunk.factor(kernel, less).weights, theta))

    def map[T](self, function: Callable[[_Chunk, Kernel], T], theta: Array) -> list[T]:
        """The function's value on each chunk, in threads if there are several."""

        def run(chunk: _Chunk) -> T:
            return function(chunk, self.covariance.at(theta))

        return in_threads(run, self.chunks) if len(self.chunks) >= MANY_PARTS else list(map(run, self.chunks))


class Windows(Solver):
    """Rows conditioned on `windows`, a column each. Rows with the same `pattern` share a regression."""

    def __init__(self, problem: Problem, windows: Array, pattern: Array | None = None) -> None:
        super().__init__(problem)
        self.windows, self.pattern = windows, pattern
        distinct = windows if pattern is None else windows[:, representatives(pattern)]
        self.regressions = Regressions(self.covariance, self.rows, distinct)

    def factor(self, theta: Array) -> Factor:
        weights = self._weights(theta)
        return Conditional(self.windows, weights if self.pattern is None else weights[:, self.pattern])

    @latest
    def _weights(self, theta: Array) -> Array:
        return self.regressions.weights(theta)

    def pieces(self, z: Array) -> list[Piece]:
        if self.pattern is None:
            return [_Plain(self, z)]
        return [
            _Compressed(
                self.regressions, np.bincount(self.pattern), *compress(z, self.windows.T, self.pattern)
            )
        ]


class _Regressed(Smooth):
    """Steps take the exact gradient and the expected information, both from the slopes of the weights."""

    regressions: Regressions
    #: How many rows share each regression.
    counts: Array

    @abstractmethod
    def pulls(self, weights: Array, basis: Array) -> Iterator[Array]:
        """For each column z of Z · basis: the sum, by regression, of its windows times the whitened z."""

    def differentiate(self, request: Request) -> Expansion:
        if not request.is_final:
            return self._scored(request)
        if len(request.free) <= FEW_PARAMETERS:
            return super().differentiate(request)

        def at(theta: Array) -> tuple[Array, Array]:
            gram = request.basis.T @ self.moments(theta)[1] @ request.basis
            return self._scored(replace(request, theta=theta)).gradient, gram

        return differenced(request, self._scored(request).gradient, at)

    def _scored(self, request: Request) -> Expansion:
        parts = self.regressions.map(lambda chunk, kernel: chunk.slopes(kernel, request.free), request.theta)
        weights, rows, slopes = (np.concatenate(own, axis=-1) for own in zip(*parts))
        pulls = self.pulls(weights, request.basis[:, request.weights > 0][:, ::-1])
        own = next(pulls)
        on_rss, on_logdet = 2 * np.tensordot(slopes, own), rows[:, -1] @ self.counts
        gradient = on_logdet + 2 * np.tensordot(slopes, total(chain([own], pulls)))
        rows[:, :-1] *= np.sqrt(2)
        information = np.tensordot(rows * self.counts, rows, ([1, 2], [1, 2]))
        # Along a change of scale, the observed information replaces the expected.
        information += np.outer(on_rss, on_rss) / (np.vdot(weights, own) or 1.0)
        information -= np.outer(on_logdet, on_logdet) / self.size
        gram_slopes = np.zeros((len(gradient), len(request.basis)))
        gram_slopes[:, -1] = on_rss
        return Expansion.averaged(gradient, information, gram_slopes)


class _Plain(_Regressed, Whole):
    def __init__(self, solver: Windows, z: Array) -> None:
        super().__init__(solver.covariance, solver.factor, z, solver.regressions.entries)
        self.regressions, self.windows, self.counts = solver.regressions, solver.windows, np.ones(len(z))

    def pulls(self, weights: Array, basis: Array) -> Iterator[Array]:
        for column in basis.T @ self.data[0].T:
            windows = column.take(self.windows)
            yield windows * np.einsum("mg,mg->g", weights, windows)


class _Compressed(_Regressed):
    def __init__(self, regressions: Regressions, counts: Array, data: Array, which: Array) -> None:
        self.regressions, self.covariance = regressions, regressions.covariance
        self.counts, self.size, self.data, self.which = counts, int(counts.sum()), [data], which

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        weights = self.regressions.weights(theta)
        logdet = -2 * float(self.counts @ np.log(weights[-1]))
        return logdet, [np.einsum("mg,gmq->gq", weights[:, self.which], self.data[0])]

    def pulls(self, weights: Array, basis: Array) -> Iterator[Array]:
        for windows in (self.data[0] @ basis).T:
            pull = windows * np.einsum("mg,mg->g", weights[:, self.which], windows)
            yield group_sums(self.which, pull.T, len(self.counts)).T
