"""The likelihood of a first-order chain, as weighted sums of squares.

With s and d the sum and the difference of two neighbours, and t = (1 − ρ)/(1 + ρ) for their correlation,
4G = Σ (t·ssᵀ + ddᵀ/t) + 2 Σ zzᵀ over the first and the last row of each series. All weights are positive, and
all sums, or differences, across equal gaps reduce to one triangle.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array, chunks, total
from ..linalg.lstsq import root_of, triangle
from .factored import OwnFactor
from .pieces import Expansion, Piece, Request

#: Rows are pooled by their gaps if these take at most this many values, with several rows to each.
FEW_GAPS = 64
#: From this many numbers, it pays to try whether their cross-products keep enough digits.
MANY_NUMBERS = 10_000


def markov_piece(solver: OwnFactor, z: Array) -> MarkovPiece:
    count = len(solver.layout.distinct[0])
    return (_Pooled if count <= min(FEW_GAPS, len(z) / 8) else _Irregular)(solver, z)


class MarkovPiece(Piece):
    """There are `counts` pairs of neighbours across each of the `gaps`."""

    gaps: Array
    counts: Array

    def __init__(self, solver: OwnFactor, z: Array) -> None:
        self.covariance, self.term, self.leaf, self.size = solver.covariance, solver.term, solver.leaf, len(z)

    @abstractmethod
    def squares(self, on_sums: Array, on_differences: Array) -> Array:
        """The weighted squares of the sums and the differences, for each row of weights by gap."""

    def at(self, theta: Array) -> tuple[float, Array, float]:
        """log|V|, the correlation across each gap, and the variance."""
        kernel = self.covariance.at(theta)
        rho, variance = kernel.form(self.leaf).neighbours(self.gaps), kernel.weight(self.term)
        if not variance > 0:
            raise LinAlgError("no variance")
        return float(self.counts @ np.log1p(-rho * rho) + self.size * math.log(variance)), rho, variance

    def triangle(self, theta: Array) -> tuple[float, Array]:
        if self.work > MANY_NUMBERS:
            logdet, gram = self.moments(theta)
            if (root := _safe_root(gram)) is not None:
                return logdet, root
        return super().triangle(theta)

    def differentiate(self, request: Request) -> Expansion:
        theta, free, basis = request.theta, request.free, request.basis
        gradient, hessian = np.zeros(len(free)), np.zeros((len(free), len(free)))
        slopes = np.zeros((len(free), *basis.shape))
        for parameter, at in self.covariance.leaves[self.leaf].slots.values():
            logdet, (gram_slope, gram_bend) = self._in_parameter(theta)
            gram_slope = basis.T @ gram_slope @ basis
            slope = logdet[0] + gram_slope.diagonal() @ request.weights
            counted = basis[:, request.weights > 0]
            bend = logdet[1] + np.vdot(gram_bend, counted @ counted.T)
            (tangent,), own = parameter.link.tangents(theta[at]), free == at
            gradient[own], slopes[own] = tangent * slope, tangent * gram_slope
            hessian[own, own] = tangent**2 * bend + parameter.link.curvature(theta[at], slope)[0]
        if (own := free == self.term.slot).any():  # the log of a variance that multiplies all
            slopes[own] = -basis.T @ self.moments(theta)[1] @ basis
            mixed = -slopes.diagonal(axis1=1, axis2=2) @ request.weights
            hessian[own], hessian[:, own], gradient[own] = mixed, mixed[:, None], self.size - mixed[own]
        return Expansion(gradient, hessian, slopes)

    def _in_parameter(self, theta: Array) -> tuple[list[float], Array]:
        """The first and second derivatives of log|V| and of G, by those of log t."""
        kernel = self.covariance.at(theta)
        form, quarter = kernel.form(self.leaf), 0.25 / kernel.weight(self.term)
        rho, (slope, bend) = form.decay(self.gaps), form.derivatives(self.gaps)
        t, ratio = (1 - rho) / (1 + rho), -2 / (1 - rho * rho)
        first = ratio * slope
        square = first * first
        second = ratio * bend - rho * square
        logdet = [self.counts @ (rho * first), self.counts @ (rho * second + square / ratio)]
        on_sums, on_differences = np.array([first, square + second]), np.array([-first, square - second])
        return logdet, quarter * self.squares(on_sums * t, on_differences / t)


class _Pooled(MarkovPiece):
    """The data are the sums across each gap, then the differences, then the ends, each cut to a triangle."""

    def __init__(self, solver: OwnFactor, z: Array) -> None:
        super().__init__(solver, z)
        line = solver.layout
        self.gaps, codes = line.distinct
        codes, firsts = np.where(line.starts, -1, codes), np.flatnonzero(line.starts)
        members = [(codes == i).nonzero()[0] for i in range(len(self.gaps))]
        sums, differences = zip(*(_reduced(z, rows) for rows in members))
        parts = [*sums, *differences, _shortened(z.T.take(np.append(firsts, firsts - 1), axis=1).T)]
        self.counts, self.lengths = np.array([len(rows) for rows in members]), list(map(len, parts))
        self.data = [np.concatenate(parts)]

    def rebased(self, basis: Array) -> Self:
        piece = super().rebased(basis)
        vars(piece).pop("_grams", None)
        return piece

    @cached_property
    def _grams(self) -> Array:
        parts = (self.data[0][slice(*ends)] for ends in pairwise(accumulate(self.lengths, initial=0)))
        return np.array([(part.T @ part).ravel() for part in parts])

    def _weights(self, theta: Array) -> tuple[float, Array]:
        logdet, rho, variance = self.at(theta)
        t = (1 - rho) / (1 + rho)
        return logdet, np.concatenate([t, 1 / t, [2]]) / (4 * variance)

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        logdet, weights = self._weights(theta)
        return logdet, [self.data[0] * np.sqrt(weights).repeat(self.lengths)[:, None]]

    def moments(self, theta: Array) -> tuple[float, Array]:
        logdet, weights = self._weights(theta)
        return logdet, (weights @ self._grams).reshape(-1, self.data[0].shape[1])

    def squares(self, on_sums: Array, on_differences: Array) -> Array:
        q = self.data[0].shape[1]
        return (np.concatenate([on_sums, on_differences], axis=1) @ self._grams[:-1]).reshape(-1, q, q)


class _Irregular(MarkovPiece):
    """The rows as they are, with a gap after each but the last. One between two series counts for nothing."""

    def __init__(self, solver: OwnFactor, z: Array) -> None:
        super().__init__(solver, z)
        line, self.data = solver.layout, [z]
        self.counts = 1.0 - line.starts[1:]
        self.gaps = np.where(line.starts, line.gaps.max(), line.gaps)[1:]

    def _innovations(self, rho: Array, variance: float) -> Iterator[Array]:
        z, rho = self.data[0], rho * self.counts
        yield z[:1] / np.sqrt(variance)
        for part in _cached(z, len(rho)):
            own = rho[part, None]
            innovations = z[1:][part] - own * z[part]
            innovations /= np.sqrt(variance * (1 - own * own))
            yield innovations

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        logdet, rho, variance = self.at(theta)
        return logdet, list(self._innovations(rho, variance))

    def moments(self, theta: Array) -> tuple[float, Array]:
        logdet, rho, variance = self.at(theta)
        return logdet, total(part.T @ part for part in self._innovations(rho, variance))

    def squares(self, on_sums: Array, on_differences: Array) -> Array:
        z = self.data[0]
        squares = np.zeros((len(on_sums), z.shape[1], z.shape[1]))
        for part in _cached(z, len(self.gaps)):
            for rows, weights in ((z[1:][part] + z[part], on_sums), (z[1:][part] - z[part], on_differences)):
                squares += (rows.T * (weights[:, None, part] * self.counts[part])) @ rows
        return squares


def _cached(z: Array, count: int) -> Iterator[slice]:
    """Runs of rows that fit the cache, and are many beside the columns."""
    return chunks(count, 1, max(2**15 // z.shape[1], 16 * z.shape[1]))


def _shortened(a: Array) -> Array:
    return triangle(a) if len(a) > max(64, a.shape[1]) else a


def _halves(z: Array, rows: Array) -> Iterator[Array]:
    """The sums and the differences of some rows and those before them, as (half, column, row)."""
    for part in _cached(z, len(rows)):
        own, previous = _take(z, rows[part]), _take(z, rows[part] - 1)
        halves = np.empty((2, *own.shape))
        np.add(own, previous, out=halves[0])
        np.subtract(own, previous, out=halves[1])
        yield halves


def _take(z: Array, rows: Array) -> Array:
    return z.T[:, rows[0] : rows[-1] + 1] if rows[-1] - rows[0] < len(rows) else z.T.take(rows, axis=1)


def _reduced(z: Array, rows: Array) -> list[Array]:
    """Short matrices with the cross-products of those sums and differences."""
    if len(rows) * z.shape[1] > MANY_NUMBERS:
        roots = [
            _safe_root(gram) for gram in total(np.array([a @ a.T for a in part]) for part in _halves(z, rows))
        ]
        if roots[0] is not None and roots[1] is not None:
            return [roots[0], roots[1]]
    parts = [[_shortened(half.T) for half in part] for part in _halves(z, rows)]
    return parts[0] if len(parts) == 1 else [_shortened(np.vstack(own)) for own in zip([z[:0]] * 2, *parts)]


def _safe_root(gram: Array) -> Array | None:
    """The triangle of [X y] from its cross-products, if those keep 13 digits of X and 11 of the residual."""
    kept, root = np.flatnonzero(gram.diagonal()[:-1]), np.zeros_like(gram)
    own = root_of(gram[np.ix_(kept, kept)], gram[kept, kept]) if len(kept) else root[:0, :0]
    if own is None:
        return None
    root[np.ix_(kept, kept)], root[kept, -1] = (
        own,
        scipy.linalg.solve_triangular(own, gram[kept, -1], trans="T"),
    )
    rss = gram[-1, -1] - root[:, -1] @ root[:, -1]
    root[-1, -1] = np.sqrt(abs(rss))
    return root if rss > 1e-5 * gram[-1, -1] else None
