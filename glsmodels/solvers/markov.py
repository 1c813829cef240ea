"""The likelihood of a first-order chain, as weighted sums of squares.

With s and d the sum and the difference of two neighbours, and t = (1 − ρ)/(1 + ρ) for their correlation,
4G = Σ (t·ssᵀ + ddᵀ/t) + 2 Σ zzᵀ over the first and the last row of each series. All weights are positive, and
all sums, or differences, across equal gaps reduce to one triangle.
"""

from collections.abc import Iterator

import numpy as np

from ..linalg.arrays import Array, chunks, total
from ..linalg.lstsq import stacked, triangle
from .factored import OwnFactor
from .pieces import Expansion, Piece, Request

#: A gap is worth reducing if it occurs this often, and twice for each column.
COMMON = 256


class MarkovPiece(Piece):
    """The data are the sums, the differences and the ends. `which` gives the gap of each of the first two."""

    def __init__(self, solver: OwnFactor, z: Array) -> None:
        self.covariance, self.term, self.leaf, self.size = solver.covariance, solver.term, solver.leaf, len(z)
        line, q = solver.layout, z.shape[1]
        pairs, (gaps, codes) = np.flatnonzero(~line.starts), line.distinct
        if isinstance(codes, slice):
            self.gaps, self.which, self.counts, halves = (
                gaps[pairs],
                codes,
                np.ones(len(pairs)),
                _halves(z, pairs),
            )
        else:
            codes = codes[pairs]
            self.counts = np.bincount(codes, minlength=len(gaps))
            is_common = self.counts > max(COMMON, 2 * q)
            rare, common = ~is_common[codes], np.flatnonzero(is_common)
            parts = [_halves(z, pairs[rare]), *(_reduced(z, pairs[codes == i]) for i in common)]
            self.gaps, self.which = gaps, np.append(codes[rare], np.repeat(common, q))
            halves = [np.vstack(own) for own in zip(*parts)]
        ends = np.flatnonzero(line.starts)
        ends = z.T.take(np.append(ends, ends - 1), axis=1).T
        self.data = [*halves, triangle(ends) if len(ends) > COMMON else ends]

    def _weights(self, theta: Array) -> tuple[float, Array, list[Array]]:
        """log|V|, the correlation across each gap, and the weights of the data's rows."""
        kernel = self.covariance.at(theta)
        rho, variance = kernel.form(self.leaf).neighbours(self.gaps), kernel.weight(self.term)
        if not variance > 0:
            raise np.linalg.LinAlgError("no variance")
        below, above = 1 - rho, 1 + rho
        logdet = float(self.counts @ np.log(below * above) + self.size * np.log(variance))
        t, quarter = (below / above)[self.which], 0.25 / variance
        return logdet, rho, [quarter * t, quarter / t, np.full(len(self.data[2]), 2 * quarter)]

    def _scaled(self, weights: list[Array]) -> Iterator[Array]:
        for rows, own in zip(self.data, weights):
            for part in chunks(len(rows), 1, _step(rows)):
                yield rows[part] * np.sqrt(own[part, None])

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        logdet, _, weights = self._weights(theta)
        parts = list(self._scaled(weights))
        return logdet, [np.vstack(parts)] if len(parts) <= len(weights) else parts

    def moments(self, theta: Array) -> tuple[float, Array]:
        logdet, _, weights = self._weights(theta)
        return logdet, total(part.T @ part for part in self._scaled(weights))

    def differentiate(self, request: Request) -> Expansion:
        theta, free, basis = request.theta, request.free, request.basis
        _, rho, weights = self._weights(theta)
        gradient, hessian = np.zeros(len(free)), np.zeros((len(free), len(free)))
        slopes = np.zeros((len(free), *basis.shape))
        for parameter, at in self.covariance.leaves[self.leaf].slots.values():
            slope, bend = self.covariance.at(theta).form(self.leaf).derivatives(self.gaps)
            # Of log t and of log(1 − ρ²), in the parameter.
            ratio = 2 / (1 - rho * rho)
            first, curved = -ratio * slope, -ratio * bend
            second = curved - rho * first * first
            logdet_slope, logdet_bend = (
                self.counts @ (rho * first),
                self.counts @ (rho * curved - (1 + rho * rho) * first * first / 2),
            )
            first, second = first[self.which], second[self.which]
            on_gram = self._gram([weights[0] * first, -weights[1] * first])
            on_gram = basis.T @ on_gram @ basis
            bent = self._gram([weights[0] * (first * first + second), weights[1] * (first * first - second)])
            total_slope = logdet_slope + on_gram.diagonal() @ request.weights
            total_bend = logdet_bend + np.vdot(bent @ basis, basis * request.weights)
            (tangent,), own = parameter.link.tangents(theta[at]), free == at
            gradient[own], slopes[own] = tangent * total_slope, tangent * on_gram
            hessian[own, own] = tangent**2 * total_bend + parameter.link.curvature(theta[at], total_slope)[0]
        if (own := free == self.term.slot).any():  # the log of a variance that multiplies all
            gram = basis.T @ self._gram(weights) @ basis
            slopes[own] = -gram
            mixed = -slopes.diagonal(axis1=1, axis2=2) @ request.weights
            hessian[own], hessian[:, own], gradient[own] = mixed, mixed[:, None], self.size - mixed[own]
        return Expansion(gradient, hessian, slopes)

    def _gram(self, weights: list[Array]) -> Array:
        """With weights of either sign."""
        return sum(
            (rows[part].T * own[part]) @ rows[part]
            for rows, own in zip(self.data, weights)
            for part in chunks(len(rows), 1, _step(rows))
        ) + np.zeros((self.data[0].shape[1],) * 2)


def _step(rows: Array) -> int:
    """Rows that fit the cache, and are many beside the columns."""
    return max(2**15 // rows.shape[1], 16 * rows.shape[1])


def _halves(z: Array, rows: Array) -> list[Array]:
    own, previous = z.T.take(rows, axis=1), z.T.take(rows - 1, axis=1)
    return [(own + previous).T, np.subtract(own, previous, out=own).T]


def _reduced(z: Array, rows: Array) -> list[Array]:
    parts = (map(triangle, _halves(z, rows[part])) for part in chunks(len(rows), 1, _step(z)))
    return [stacked(own) for own in zip(*parts)]
