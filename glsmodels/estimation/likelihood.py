"""The one likelihood: REML or ML, with β and the scale profiled out."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array, total
from ..linalg.lstsq import Solution, invert_upper, stacked
from ..solvers.pieces import Piece, Request


class Pool:
    """Pieces, wherever they are kept. These ones are in memory."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces

    def map(self, function: Callable[[Piece], Any]) -> list[Any]:
        return [function(piece) for piece in self.pieces]

    def rebased(self, basis: Array) -> "Pool":
        return Pool([piece.rebased(basis) for piece in self.pieces])

    def triangle(self, theta: Array) -> tuple[float, Array]:
        logdets, triangles = zip(*self.map(methodcaller("triangle", theta)))
        return sum(logdets), stacked(triangles)


def deviance(logdet: float, information_logdet: float, rss: float, df: int, is_exact: bool) -> float:
    """−2 log-likelihood. For REML, df is n − rank X; for ML it is n, and log|XᵀV⁻¹X| is left at 0."""
    fit = rss if is_exact else df * (1 + np.log(rss / df))
    return float(df * np.log(2 * np.pi) + logdet + information_logdet + fit)


@dataclass(frozen=True)
class Derivatives:
    """Of the deviance in the free parameters, then the log of the scale, if there is one.

    `slopes` holds the derivatives of XᵀΣ⁻¹X in coordinates in which it is the identity.
    """

    gradient: Array
    hessian: Array
    slopes: Array
    is_newton: bool

    def profiled(self, count: int) -> tuple[Array, Array]:
        """The gradient and Hessian in the first `count` parameters, with the scale at its best."""
        hessian = self.hessian[:count, :count]
        if count < len(self.hessian):
            hessian = hessian - np.outer(self.hessian[-1, :-1], self.hessian[-1, :-1]) / self.hessian[-1, -1]
        return self.gradient[:count], hessian


class Likelihood:
    """The deviance as a function of θ.

    Cross-products of raw columns lose half their digits. So the pieces hold Z in an orthonormal
    basis, Z = Z̃ · coordinates, which is renewed whenever θ has moved far enough to skew it.
    """

    def __init__(
        self, pool: Pool, solution: Solution, nobs: int, is_restricted: bool, is_exact: bool
    ) -> None:
        self.kept, self.is_restricted, self.is_exact = solution.kept, is_restricted, is_exact
        self.substitution = solution.substitution
        self.nobs, self.df = nobs, nobs - solution.rank * is_restricted
        norm = np.sqrt(solution.rss) or 1.0
        basis = np.zeros((len(solution.root) + 1, solution.rank + 1))
        basis[:-1, :-1], basis[:, -1] = solution.root, np.append(-solution.coefficients, 1) / norm
        self.pool = pool.rebased(basis)
        self.coordinates = np.zeros(basis.T.shape)
        self.coordinates[:-1, :-1], self.coordinates[:, -1] = (
            solution.design,
            np.append(solution.effects, norm),
        )
        self.on_evaluation: Callable[[], None] | None = None
        self._last: tuple[bytes, tuple[float, Array]] | None = None

    @property
    def work(self) -> int:
        """The numbers that an evaluation touches."""
        return sum(self.pool.map(attrgetter("work")))

    @property
    def reads_rows(self) -> bool:
        """Whether an evaluation goes over rows, and not just over cross-products that were formed once."""
        return any(self.pool.map(attrgetter("reads_rows")))

    def _root(self, theta: Array) -> tuple[float, Array]:
        """log|V| and the Cholesky root of G."""
        if self._last is None or self._last[0] != theta.tobytes():
            if self.on_evaluation:
                self.on_evaluation()
            logdet, gram = map(total, zip(*self.pool.map(methodcaller("moments", theta))))
            self._last = theta.tobytes(), (logdet, np.linalg.cholesky(gram, upper=True))
        return self._last[1]

    def value(self, theta: Array) -> float:
        """The deviance; infinite where V is not positive definite."""
        try:
            logdet, root = self._root(theta)
        except LinAlgError:
            return np.inf
        diagonal = root.diagonal()
        information = 2 * np.log(diagonal[:-1] * self._x_scales()).sum() if self.is_restricted else 0.0
        value = deviance(
            logdet, information, (diagonal[-1] * self.coordinates[-1, -1]) ** 2, self.df, self.is_exact
        )
        return value if np.isfinite(value) else np.inf

    def _x_scales(self) -> Array:
        return abs(self.coordinates[np.arange(len(self.kept)), self.kept])

    def derivatives(self, theta: Array, free: Array, is_final: bool) -> Derivatives:
        """The gradient and the observed or, unless `is_final`, possibly the average information."""
        root = self._root(theta)[1]
        basis = invert_upper(root)
        if (abs(basis).max(axis=1) * abs(root).max(axis=0)).max() > 100:
            self.pool, self.coordinates, self._last = self.pool.rebased(basis), root @ self.coordinates, None
            root = self._root(theta)[1]
            basis = invert_upper(root)
        form = (root[-1, -1] * self.coordinates[-1, -1]) ** 2 if self.is_exact else self.df
        basis[:, -1] *= np.sqrt(form)
        weights = np.append(np.full(len(self.kept), float(self.is_restricted)), 1.0)
        expansions = self.pool.map(methodcaller("expand", Request(theta, free, basis, weights, is_final)))
        gradient, hessian, slopes = (total(expansion[i] for expansion in expansions) for i in range(3))
        on_x, mixed, on_residual = slopes[:, :-1, :-1], slopes[:, -1, :-1], slopes[:, -1, -1]
        hessian = (hessian + hessian.T) / 2 - 2 * mixed @ mixed.T
        if self.is_restricted:
            flat = on_x.reshape(len(free), len(self.kept) ** 2)
            hessian -= flat @ flat.T
        if not self.is_exact:
            full = np.empty((len(free) + 1, len(free) + 1))
            full[:-1, :-1], full[-1, :-1], full[:-1, -1], full[-1, -1] = (
                hessian,
                -on_residual,
                -on_residual,
                form,
            )
            hessian, gradient = full, np.append(gradient, 0)
            on_x = np.concatenate([on_x, -np.eye(len(self.kept))[None]])
        return Derivatives(gradient, hessian, on_x, all(expansion.is_newton for expansion in expansions))

    def solution(self, theta: Array) -> tuple[float, Solution]:
        """log|V|, and the least-squares solution in the original columns."""
        logdet, root = self.pool.triangle(theta)
        # Positive diagonals make the solution's coordinates those of `derivatives`.
        r = (root * np.sign(root.diagonal())[:, None]) @ self.coordinates
        return logdet, Solution.of(r, self.kept, is_reduced=True).substituted(self.substitution)
