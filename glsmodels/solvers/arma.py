"""The likelihood of ARMA series, with noise and gaps, from one banded factor.

In the notation of `Ansley`, the gradient needs only the bands of M⁻¹, whatever the number of parameters.
"""

from functools import cached_property

import numpy as np

from ..linalg.arrays import Array
from ..linalg.banded import band_multiply, band_solve, symmetric_times
from ..linalg.differences import slopes
from ..linalg.latest import latest
from ..linalg.lstsq import triangle
from ..sigma.arma import SILENCE, Ansley, filtered_covariances
from .factored import OwnFactor
from .pieces import Expansion, Piece, Request, differenced


class ArmaPiece(Piece):
    """The data have a row for every step. A missing one repeats the row before, to keep the bias small."""

    def __init__(self, solver: OwnFactor, z: Array) -> None:
        self.covariance, self.term, self.leaf = solver.covariance, solver.term, solver.leaf
        self.rows, self.others, self.grid = solver.rows, solver.others, solver.layout.grid
        self.data = [
            z.T.repeat(np.diff(self.grid.place, append=self.grid.size), axis=1).T if self.grid.missing else z
        ]
        self.exact, form = solver.factor, solver.problem.forms[self.leaf]
        self.p, self.is_noisy = len(form.ar), bool(self.others or self.grid.missing)
        self.width = max(self.p - (not self.is_noisy), len(form.ma), 0)

    def _coefficients(self, theta: Array) -> Array:
        """The autoregression, the moving average and the variance."""
        kernel = self.covariance.at(theta)
        form = kernel.form(self.leaf)
        return np.concatenate([form.ar, form.ma, [kernel.weight(self.term)]])

    def _table(self, coefficients: Array) -> Array:
        table = filtered_covariances(coefficients[..., : self.p], coefficients[..., self.p : -1])
        return table[..., : self.width + 1, :] * coefficients[..., -1, None, None]

    def _noise(self, theta: Array) -> Array:
        return self.covariance.at(theta).variance(self.rows, self.others)

    def _factor(self, theta: Array, silence: float = SILENCE) -> Ansley:
        coefficients, noise = self._coefficients(theta), self._noise(theta) if self.is_noisy else None
        return Ansley(coefficients[: self.p], self._table(coefficients), self.grid, noise, silence)

    def _at(self, theta: Array) -> tuple[Ansley, Array]:
        return self._whiten(theta, self.data[0])

    @latest
    def _whiten(self, theta: Array, z: Array) -> tuple[Ansley, Array]:
        factor = self._factor(theta)
        return factor, factor.whiten(z)

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        factor, whitened = self._at(theta)
        return factor.logdet, [whitened]

    def triangle(self, theta: Array) -> tuple[float, Array]:
        """Free of the silence: filled with their predictions, missing steps add nothing to G at any noise."""
        if not self.grid.missing:
            return super().triangle(theta)
        factor, whitened = self._at(theta)
        solved = factor.whiten(whitened, transpose=True)
        solved[self.grid.place] = 0
        filled = self.data[0] - factor.noise[:, None] * solved
        return self.exact(theta).logdet, triangle(self._factor(theta, 1.0).whiten(filled))

    def differentiate(self, request: Request) -> Expansion:
        directions = np.eye(len(request.theta))[request.free]
        local = _Derivatives(self, request.theta, directions, request)
        if not request.is_final:
            return Expansion.averaged(local.gradient, *local.average_information())

        def at(theta: Array) -> tuple[Array, Array]:
            moved = _Derivatives(self, theta, directions, request)
            return moved.gradient, moved.gram

        return differenced(request, local.gradient, at)


class _Derivatives:
    """At one θ. `solved` is M⁻¹AZ in the columns of the request's basis that count."""

    def __init__(self, piece: ArmaPiece, theta: Array, directions: Array, request: Request) -> None:
        self.piece, self.basis = piece, request.basis
        self.factor, self.whitened = piece._at(theta)
        counted = request.basis[:, request.weights > 0].T
        self.z = (counted @ piece.data[0].T).T
        self.solved = self.factor.root.whiten((counted @ self.whitened.T).T, transpose=True)
        coefficients, tangents = piece._coefficients(theta), slopes(piece._coefficients, theta, directions)
        self.ar_slopes = tangents[:, : piece.p]
        self.table_slopes = slopes(
            lambda step: piece._table(coefficients + step * tangents), np.zeros(1), np.ones((1, 1))
        )[0]
        self.noise_slopes = slopes(piece._noise, theta, directions) if piece.others else None

    @property
    def gram(self) -> Array:
        return self.basis.T @ (self.whitened.T @ self.whitened) @ self.basis

    @cached_property
    def gradient(self) -> Array:
        factor, grid, solved, p = self.factor, self.piece.grid, self.solved, self.piece.p
        adjoint, links, n = factor.root.precision_bands(), grid.links(max(self.piece.width, p)), grid.size
        for d in range(min(len(adjoint), n)):
            adjoint[d, : n - d] -= np.einsum("tc,tc->t", solved[d:], solved[: n - d])
        adjoint *= links[: len(adjoint)]
        count = self.table_slopes.shape[-1]
        column = np.minimum(grid.position, count - 1)
        on_table = np.array([np.bincount(column, band, count) for band in adjoint])
        on_table[1:] *= 2
        on_filter = np.zeros(p + 1)
        for j in range(1, min(p + 1, n)):
            on_filter[j] = np.einsum("tc,tc->t", solved[j:], self.z[:-j]) @ links[j, :-j]
        gradient = np.einsum("kdj,dj->k", self.table_slopes, on_table)
        if self.piece.is_noisy:
            product = symmetric_times(adjoint, factor.filter)
            on_filter += (product * links[: p + 1]) @ factor.noise
            if self.noise_slopes is not None:
                gradient += self.noise_slopes @ (product * factor.filter).sum(axis=0)[grid.place]
        return gradient - 2 * self.ar_slopes @ on_filter[1:]

    def average_information(self) -> tuple[Array, Array]:
        """The information that the residual shows, and its row of dG, from the columns A·dV·V⁻¹r."""
        factor, grid, solved = self.factor, self.piece.grid, self.solved[:, -1:]
        pulled = band_multiply(factor.filter, solved, transpose=True)
        signal = self.z[:, -1:] - factor.noise[:, None] * pulled
        unfiltered = band_solve(factor.filter, solved, transpose=True)
        columns = np.empty((grid.size, len(self.ar_slopes)), order="F")
        for i, (ar, table) in enumerate(zip(self.ar_slopes, self.table_slopes)):
            column = _symmetric_multiply(grid.bands(table), solved)
            if ar.any():
                change = grid.filter(ar)
                change[0] = 0
                column -= band_multiply(change, signal)
                column -= _symmetric_multiply(
                    factor.signal, band_multiply(change, unfiltered, transpose=True)
                )
            if self.noise_slopes is not None:
                noise = np.zeros((grid.size, 1))
                noise[grid.place, 0] = self.noise_slopes[i]
                column += band_multiply(factor.filter, noise * pulled)
            columns[:, i] = column[:, 0]
        spread = factor.root.whiten(columns)
        return spread.T @ spread, -spread.T @ self.whitened @ self.basis


def _symmetric_multiply(bands: Array, a: Array) -> Array:
    return band_multiply(bands, a) + band_multiply(bands, a, transpose=True) - bands[0, :, None] * a
