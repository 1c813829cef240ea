"""The one likelihood: REML or ML, with β and the scale profiled out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array, total
from ..linalg.latest import latest
from ..linalg.lstsq import Solution, invert_upper, stacked, upper_root
from ..solvers.pieces import Piece, Request


class Pool:
    """Pieces, wherever they are kept. These ones are in memory."""

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces

    def map(self, function: Callable[[Piece], Any]) -> list[Any]:
        return [function(piece) for piece in self.pieces]

    def rebased(self, basis: Array) -> Pool:
        return Pool([piece.rebased(basis) for piece in self.pieces])

    def triangle(self, theta: Array) -> tuple[float, Array]:
        logdets, triangles = zip(*self.map(methodcaller("triangle", theta)))
        return sum(logdets), stacked(triangles)


def deviance(logdet: float, information_logdet: float, rss: float, df: int, is_exact: bool) -> float:
    """−2 log-likelihood. For REML, df is n − rank X; for ML it is n, and log|XᵀV⁻¹X| is left at 0."""
    fit = rss if is_exact else df * (1 + np.log(rss / df))
    return float(df * math.log(2 * math.pi) + logdet + information_logdet + fit)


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
            hessian = hessian - self.hessian[-1, :-1, None] * self.hessian[-1, :-1] / self.hessian[-1, -1]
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
        coordinates = np.zeros(basis.T.shape)
        coordinates[:-1, :-1], coordinates[:-1, -1], coordinates[-1, -1] = (
            solution.design,
            solution.effects,
            norm,
        )
        self.pool = pool
        self._rebase(basis, coordinates)
        self._values: dict[bytes, float] = {}
        self.on_evaluation: Callable[[], None] | None = None

    def _rebase(self, basis: Array, coordinates: Array) -> None:
        self.pool, self.coordinates = self.pool.rebased(basis), coordinates
        self._sizes = abs(coordinates[np.arange(len(self.kept)), self.kept])

    @cached_property
    def work(self) -> int:
        """The numbers that an evaluation touches."""
        return sum(self.pool.map(attrgetter("work")))

    @property
    def reads_rows(self) -> bool:
        """Whether an evaluation goes over rows, and not just over cross-products that were formed once."""
        return any(self.pool.map(attrgetter("reads_rows")))

    def _root(self, theta: Array) -> tuple[float, Array]:
        """log|V| and the Cholesky root of G."""
        return self._evaluate(theta, self.pool)

    @latest
    def _evaluate(self, theta: Array, pool: Pool) -> tuple[float, Array]:
        if self.on_evaluation:
            self.on_evaluation()
        logdet, gram = map(total, zip(*pool.map(methodcaller("moments", theta))))
        return logdet, upper_root(gram)

    def began_at(self, theta: Array, logdet: float) -> None:
        """Spare an evaluation: in the basis of the solution at this θ, G is the identity."""
        self._values[theta.tobytes()] = self._deviance(logdet, np.ones(len(self.kept) + 1))

    def value(self, theta: Array) -> float:
        """The deviance; infinite where V is not positive definite."""
        if (key := theta.tobytes()) not in self._values:
            try:
                logdet, root = self._root(theta)
            except LinAlgError:
                return np.inf
            self._values[key] = self._deviance(logdet, root.diagonal())
        return self._values[key]

    def _deviance(self, logdet: float, diagonal: Array) -> float:
        information = 2 * np.log(diagonal[:-1] * self._sizes).sum() if self.is_restricted else 0.0
        value = deviance(
            logdet, information, (diagonal[-1] * self.coordinates[-1, -1]) ** 2, self.df, self.is_exact
        )
        return value if math.isfinite(value) else np.inf

    def derivatives(self, theta: Array, free: Array, is_final: bool) -> Derivatives:
        """The gradient and the observed or, unless `is_final`, possibly the average information."""
        root = self._root(theta)[1]
        basis = invert_upper(root)
        if (abs(basis).max(axis=1) * abs(root).max(axis=0)).max() > 100:
            self._rebase(basis, root @ self.coordinates)
            root = self._root(theta)[1]
            basis = invert_upper(root)
        form = (root[-1, -1] * self.coordinates[-1, -1]) ** 2 if self.is_exact else self.df
        basis[:, -1] *= np.sqrt(form)
        weights = np.array([float(self.is_restricted)] * len(self.kept) + [1.0])
        expansions = self.pool.map(methodcaller("expand", Request(theta, free, basis, weights, is_final)))
        gradient, hessian, slopes = map(total, list(zip(*expansions))[:3])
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
            hessian, gradient = full, np.concatenate([gradient, [0]])
            on_x = np.concatenate([on_x, -np.eye(len(self.kept))[None]])
        return Derivatives(gradient, hessian, on_x, all(expansion.is_newton for expansion in expansions))

    def solution(self, theta: Array) -> tuple[float, Solution]:
        """log|V|, and the least-squares solution in the original columns."""
        logdet, root = self.pool.triangle(theta)
        # Positive diagonals make the solution's coordinates those of `derivatives`.
        r = (root * np.sign(root.diagonal())[:, None]) @ self.coordinates
        return logdet, Solution.of(r, self.kept, is_reduced=True).substituted(self.substitution)
