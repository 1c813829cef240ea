"""Exact derivatives in the parameters of variance functions, from any factor of V.

A variance function moves its term U by (DU + UD) / 2, where D holds the slopes of its log. If U is
diagonal, or is all of V but a diagonal N, the adjoint needs only V⁻¹Z and the diagonal of V⁻¹.
"""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from ..linalg.arrays import Array, total
from ..linalg.factor import Factor
from ..sigma.covariance import Covariance, Term
from ..sigma.derivatives import scaling_slopes
from ..sigma.rows import Table
from .limits import FEW_VARIANCE_PARAMETERS
from .pieces import Expansion, Piece, Request, differenced, joined


def with_variances(piece: Piece, factor: Callable[[Array], Factor], rows: Table, z: Array) -> Piece:
    """The piece; with exact derivatives in its variance functions, if those have many parameters."""
    is_served = _served(piece.covariance)
    if np.count_nonzero(is_served) <= FEW_VARIANCE_PARAMETERS:
        return piece
    return _Varied(piece, factor, rows, z, is_served)


def _served(covariance: Covariance) -> Array:
    correlated = [term for term in covariance.terms if term.kernels]
    barred = {i for term in correlated for i in term.scalings if len(correlated) > 1}
    is_served = np.zeros(len(covariance.used), bool)
    for i in {*term.scalings for term in covariance.terms} - barred:
        for _, at in covariance.leaves[i].slots.values():
            is_served[at] = True
    return is_served


class _Varied(Piece):
    """The `inner` piece evaluates, and has the derivatives in the other parameters."""

    def __init__(
        self, inner: Piece, factor: Callable[[Array], Factor], rows: Table, z: Array, is_served: Array
    ) -> None:
        self.inner, self.factor, self.rows, self.is_served = inner, factor, rows, is_served
        self.covariance, self.data, self.entries = inner.covariance, [z], inner.work - z.size

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        return self.inner.whitened(theta)

    def moments(self, theta: Array) -> tuple[float, Array]:
        return self.inner.moments(theta)

    def rebased(self, basis: Array) -> Self:
        piece = super().rebased(basis)
        piece.inner = self.inner.rebased(basis)
        return piece

    def differentiate(self, request: Request) -> Expansion:
        return joined(
            request,
            self.is_served[request.free],
            self._in_variances,
            self._gradient,
            self.inner.differentiate,
        )

    def _gradient(self, request: Request) -> Array:
        return _Derivatives(self, request, request.theta).gradient()

    def _in_variances(self, request: Request) -> Expansion:
        local = _Derivatives(self, request, request.theta)
        if not request.is_final:
            return Expansion.averaged(local.gradient(), *local.average_information())

        def at(theta: Array) -> tuple[Array, Array]:
            moved = _Derivatives(self, request, theta)
            return moved.gradient(), moved.whitened.T @ moved.whitened

        return differenced(request, local.gradient(), at)


class _Derivatives:
    """At one θ, with `solved` = V⁻¹Z in the columns of the request's basis that count."""

    def __init__(self, piece: _Varied, request: Request, theta: Array) -> None:
        self.rows, self.kernel, self.factor = piece.rows, piece.covariance.at(theta), piece.factor(theta)
        z, counted = piece.data[0] @ request.basis, request.weights > 0
        self.z, self.whitened = z[:, counted], self.factor.whiten(z)
        self.solved = self.factor.whiten(self.whitened[:, counted], transpose=True)
        self.noisy = [term for term in piece.covariance.terms if not term.kernels]
        self.noise = self.kernel.variance(self.rows, self.noisy)
        self.slopes = list(self._log_slopes(request.free))

    def _log_slopes(self, free: Array) -> Iterator[tuple[Term, Array]]:
        """D, a line for each parameter, for each term that is served."""
        covariance = self.kernel.covariance
        for term in covariance.terms:
            if not term.kernels or len(covariance.terms) == len(self.noisy) + 1:
                yield term, scaling_slopes(self.kernel, term, self.rows)[free]

    def gradient(self) -> Array:
        on_noise: Any = 0
        if self.noisy:
            on_noise = self.factor.precision_diagonal() - np.einsum("nc,nc->n", self.solved, self.solved)
        on_all = 1 - np.einsum("nc,nc->n", self.solved, self.z)
        return total(
            slopes @ (on_all - on_noise * self.noise if term.kernels else on_noise * self._variance(term))
            for term, slopes in self.slopes
        )

    def _variance(self, term: Term) -> Array:
        return self.kernel.variance(self.rows, [term])

    def average_information(self) -> tuple[Array, Array]:
        """The information that the residual shows, and its row of dG, from the columns T·dV·V⁻¹r."""
        solved, parts = self.solved[:, -1], []
        for term, slopes in self.slopes:
            if term.kernels:
                parts.append(self.factor.whiten((slopes * (self.z[:, -1] / 2 - self.noise * solved)).T))
                parts.append(self.factor.color((slopes * (solved / 2)).T, transpose=True))
            else:
                parts.append(self.factor.whiten((slopes * (self._variance(term) * solved)).T))
        spread = total(parts)
        return spread.T @ spread, -spread.T @ self.whitened
