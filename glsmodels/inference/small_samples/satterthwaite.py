"""Satterthwaite's and Kenward and Roger's allowances for the error in Σ̂."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...errors import EstimabilityWarning, warn
from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array, chunks, total
from ...linalg.differences import slopes
from ...linalg.lstsq import shortened
from ...solvers.information import moves
from ...solvers.limits import MANY_BLOCKS, SMALL_BLOCK
from ..hypotheses.distributions import Reference, StudentT
from ..hypotheses.uncertainty import Predictand, Uncertainty
from .nearby import Nearby, largest_block, pattern_sums


@dataclass(frozen=True)
class Spread:
    """The sampling error of the parameters θ[`axes`] and then of the log of the scale, at `theta`."""

    theta: Array
    axes: Array
    #: Its columns are independent directions, each one standard error long.
    root: Array
    #: The change in XᵀΣ⁻¹X along each, in coordinates in which it is the identity at `theta`.
    slopes: Array

    @classmethod
    def observed(cls, fit: Fit) -> Spread:
        root = fit.uncertainty
        return cls(fit.theta, fit.free, root, np.tensordot(root, fit.slopes, (0, 0)))

    @classmethod
    def expected(cls, nearby: Nearby) -> Spread:
        """By the expected restricted information, with a variance at zero kept among the parameters."""
        held = nearby.held(nearby.inside(), nearby.informative_axes)
        size = np.sqrt(np.maximum(held.information.diagonal(), 1e-300))
        values, vectors = np.linalg.eigh(held.information / np.outer(size, size))
        root = vectors[:, values > 1e-9] * np.sqrt(2 / values[values > 1e-9]) / size[:, None]
        return cls(held.theta, nearby.informative_axes, root, np.tensordot(root, held.slopes, (0, 0)))


class Satterthwaite(Uncertainty):
    """Matches each variance to a scaled χ², through the information of Σ's parameters."""

    name = "Satterthwaite"
    #: Whether the df of a conditional prediction count that its combination of β̂ moves with θ.
    follows_rows = False

    def __init__(self, fit: Fit, is_expected: bool) -> None:
        super().__init__(fit, np.nan)
        self.is_expected = is_expected

    @property
    def description(self) -> str:
        return f"t with {self.name} df" + ", by the expected information" * self.is_expected

    @cached_property
    def spread(self) -> Spread:
        return self._spread()

    def _spread(self) -> Spread:
        if self.is_expected:
            return Spread.expected(Nearby(self.fit, is_exact=True))
        return Spread.observed(self.fit)

    def variance_slopes(self, u: Array) -> Array:
        """The change in each row's uᵀu along the directions of the spread."""
        changes = self.spread.slopes
        out = np.empty((len(changes), len(u)))
        for part in chunks(len(u), changes[..., :1].size, 2**17):
            out[:, part] = -np.einsum("kip,ip->ki", u[part] @ changes, u[part])
        return out

    def df(self, u: Array) -> Array:
        return chi2_df(np.einsum("ij,ij->i", u, u), self.variance_slopes(u))

    def predictive_df(self, predictand: Predictand) -> Array:
        """The df of the whole variance of each prediction."""
        spread, rows = self.spread, predictand.rows
        follows_rows = self.follows_rows or self.fit.absorbed is not None

        def parts(theta: Array) -> Array:
            _, moved, rest = predictand.at(theta)
            return np.array([rest, rest + follows_rows * np.square(moved).sum(axis=1)])

        centre, axes = parts(spread.theta), np.eye(len(spread.theta))[spread.axes]
        changes = slopes(parts, spread.theta, axes, centre=centre)[:, 1] if len(axes) else centre[:0]
        changes = spread.root.T @ np.vstack([changes, centre[0]])[: len(spread.root)]
        return chi2_df(centre[0] + np.square(rows).sum(axis=1), changes + self.variance_slopes(rows))

    def predictive(self, predictand: Predictand, sd: Array) -> Reference:
        return StudentT(self.predictive_df(predictand))

    def joint(self, u: Array) -> tuple[float, float]:
        return 1.0, combined_df(self.df(np.linalg.svd(u, full_matrices=False)[2]))

    def notes(self, u: Array) -> list[str]:
        return [] if self.is_expected else super().notes(u)


def chi2_df(variance: Array, changes: Array) -> Array:
    """2 · variance² / Var[variance]."""
    spread = np.square(changes / np.where(variance == 0, np.inf, variance)).sum(axis=0)
    return np.divide(2, spread, out=np.full(len(variance), np.inf), where=spread != 0)


def combined_df(dfs: Array) -> float:
    """Fai and Cornelius' denominator df for F, from those of independent contrasts."""
    if np.allclose(dfs, dfs[0], rtol=1e-6):
        return float(dfs[0])
    return 2.0 if dfs.min() <= 2 else float(2 + len(dfs) / np.sum(1 / (dfs - 2)))


class KenwardRoger(Satterthwaite):
    """Also inflates the covariance for the error in Σ̂. This is the linear form, without d²Σ."""

    name = "Kenward–Roger"

    @cached_property
    def cov(self) -> Array:
        fit, spread = self.fit, self.spread
        directions = shortened(spread.root[: len(spread.axes)].T)
        squares, along = map(total, zip(*fit.map(partial(_squares, spread.theta, spread.axes, directions))))
        inflation = squares - np.einsum("kij,kil->jl", along, along, optimize=True)
        return fit.unbiased_scale * (np.eye(len(inflation)) + 2 * inflation)

    def joint(self, u: Array) -> tuple[float, float]:
        q, basis = len(u), np.linalg.qr(u.T)[0]
        projected = basis.T @ self.spread.slopes @ basis
        traces = np.trace(projected, axis1=1, axis2=2)
        if np.allclose(projected, np.multiply.outer(traces / q, np.eye(q)), rtol=0, atol=1e-7):
            return super().joint(u)  # one variance serves all rows, and the two methods agree
        a1, a2 = np.square(traces).sum(), np.square(projected).sum()
        b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        with np.errstate(all="ignore"):
            ratio = (1 + c1 * b) * (1 - a2 / q) ** 2 / (q * (1 - c2 * b) ** 2 * (1 - c3 * b))
            df = 4 + (q + 2) / (q * ratio - 1)
            multiplier = df * (1 - a2 / q) / (df - 2)
        if df > 0 and 0 < multiplier < np.inf:
            return float(multiplier), float(df)
        warn(
            f"With so few independent units, no F distribution has Kenward and Roger's moments for these {q} "
            "restrictions. The test keeps their covariance, and takes Satterthwaite's df.",
            EstimabilityWarning,
        )
        return super().joint(u)


def _squares(theta: Array, axes: Array, directions: Array, rows: FittedRows) -> tuple[Array, Array]:
    """With Y = T dV V⁻¹X along each direction: the sum of YᵀY, and each Y's part in the span of TX."""
    problem, rank = rows.sample.solver.problem, rows.solution.rank
    has_patterns = len(problem.sizes) >= MANY_BLOCKS and largest_block(rows.sample) <= SMALL_BLOCK
    if has_patterns and rank and len(directions) and not rows.absorbed:
        sums = pattern_sums(theta, axes, np.eye(rank), directions, rows)
        return sums.squares, sums.along
    whitened, whole = rows.whitened_basis, directions @ np.eye(len(theta))[axes]
    squares, along = np.zeros((rank, rank)), np.empty((len(directions), rank, rank))
    for own, move in zip(along, moves(rows.sample.solver, theta, rows.factor, whole, whitened)):
        move = rows.beyond_absorbed(move)
        squares += move.T @ move
        own[:] = whitened.T @ move
    return squares, along
