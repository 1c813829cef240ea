"""The covariance of β̂ and the degrees of freedom of its tests.

Everything here is in the coordinates in which XᵀV⁻¹X is the identity: a contrast Lβ is the row
u = L · root.
"""

from functools import cached_property, partial

import numpy as np

from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array, chunks, total
from ..linalg.lstsq import shortened
from .distributions import Reference, StudentT, f_pvalue


class Uncertainty:
    """A covariance, with the same degrees of freedom for every test."""

    def __init__(self, fit: Fit, df: float, cov: Array | None = None) -> None:
        self.fit, self.fixed_df, self._cov = fit, df, cov

    @staticmethod
    def scaled(fit: Fit, scale: float) -> "Uncertainty":
        """The model's own covariance at a given σ²."""
        return Uncertainty(fit, fit.df_resid, scale * np.eye(fit.solution.rank))

    @cached_property
    def cov(self) -> Array:
        return self.fit.unbiased_scale * np.eye(self.fit.solution.rank) if self._cov is None else self._cov

    @property
    def description(self) -> str:
        return "z" if np.isinf(self.fixed_df) else f"t with {self.fixed_df:,.0f} df"

    def variance(self, u: Array) -> Array:
        return np.maximum(np.einsum("ij,ij->i", u @ self.cov, u), 0)

    def df(self, u: Array) -> Array:
        """The degrees of freedom of each row."""
        return np.full(len(u), float(self.fixed_df))

    def joint(self, u: Array) -> tuple[float, float]:
        """For the F test of independent rows, a multiplier of the statistic and its denominator df."""
        return 1.0, float(self.fixed_df)

    def can_test(self, u: Array) -> bool:
        """Whether every combination of these orthonormal rows has a variance."""
        spread = np.linalg.eigvalsh(u @ self.cov @ u.T)
        return bool(spread[0] > 1e-13 * spread[-1])

    def reference(self, u: Array) -> Reference:
        """The distribution to which each row's t statistic is referred."""
        return StudentT(self.df(u))

    def f_test(self, u: Array, wald: float) -> tuple[float, float, float]:
        """F, its denominator df and its p-value, from the Wald statistic of independent rows."""
        multiplier, df = self.joint(u)
        statistic = multiplier * wald / len(u)
        return statistic, df, f_pvalue(statistic, len(u), df)

    def notes(self, u: Array) -> list[str]:
        """What a summary should say of the tests of these rows."""
        return []


class Supplied(Uncertainty):
    """The user's own covariance, with the degrees of freedom of the fit's."""

    def __init__(self, own: Uncertainty, cov: Array) -> None:
        super().__init__(own.fit, own.fixed_df, cov)
        self.own = own

    def df(self, u: Array) -> Array:
        return self.own.reference(u).df

    def joint(self, u: Array) -> tuple[float, float]:
        return 1.0, self.own.f_test(u, 1.0)[1]


class Asymptotic(Uncertainty):
    """z and χ² tests, as statsmodels' ``use_t=False`` gives. An F test that is asked for keeps its df."""

    def __init__(self, own: Uncertainty) -> None:
        super().__init__(own.fit, np.inf)
        self.own = own

    @cached_property
    def cov(self) -> Array:
        return self.own.cov

    def variance(self, u: Array) -> Array:
        return self.own.variance(u)

    def can_test(self, u: Array) -> bool:
        return self.own.can_test(u)

    def f_test(self, u: Array, wald: float) -> tuple[float, float, float]:
        return self.own.f_test(u, wald)


class KnappHartung(Uncertainty):
    """Estimates a scale from the residuals even where Σ is exact."""

    def __init__(self, fit: Fit) -> None:
        scale = np.nan if fit.solution.is_perfect else fit.solution.rss / (fit.df_resid or np.nan)
        super().__init__(fit, fit.df_resid, scale * np.eye(fit.solution.rank))

    @property
    def description(self) -> str:
        return f"Knapp–Hartung, {super().description}"


class Satterthwaite(Uncertainty):
    """Matches each variance to a scaled χ², through the observed information of Σ's parameters."""

    description = "t with Satterthwaite df"

    @cached_property
    def slopes(self) -> Array:
        """The change in XᵀΣ⁻¹X along independent directions, each one standard error long."""
        return np.tensordot(self.fit.uncertainty, self.fit.derivatives.slopes, (0, 0))

    def variance_slopes(self, u: Array) -> Array:
        """The change in each row's uᵀu along those directions."""
        out = np.empty((len(self.slopes), len(u)))
        for part in chunks(len(u), self.slopes[..., 0].size, 2**17):
            out[:, part] = -np.einsum("kip,ip->ki", u[part] @ self.slopes, u[part])
        return out

    def df(self, u: Array) -> Array:
        return chi2_df(np.einsum("ij,ij->i", u, u), self.variance_slopes(u))

    def joint(self, u: Array) -> tuple[float, float]:
        """Fai and Cornelius' combination of the df of the principal contrasts."""
        dfs = self.df(np.linalg.svd(u, full_matrices=False)[2])
        if np.allclose(dfs, dfs[0], rtol=1e-6):
            return 1.0, float(dfs[0])
        if dfs.min() <= 2:
            return 1.0, 2.0
        return 1.0, float(2 + len(dfs) / np.sum(1 / (dfs - 2)))


def chi2_df(variance: Array, slopes: Array) -> Array:
    """2 · variance² / Var[variance]."""
    spread = np.square(slopes / np.where(variance == 0, np.inf, variance)).sum(axis=0)
    return np.divide(2, spread, out=np.full(len(variance), np.inf), where=spread != 0)


class KenwardRoger(Satterthwaite):
    """Also inflates the covariance for the error in Σ̂. This is the linear form, without d²Σ."""

    description = "t with Kenward–Roger df"

    @cached_property
    def cov(self) -> Array:
        fit = self.fit
        directions = shortened(fit.uncertainty[: len(fit.free)].T)
        squares, along = map(total, zip(*fit.map(partial(_moves, fit.free, directions))))
        inflation = squares - np.einsum("kij,kil->jl", along, along, optimize=True)
        return fit.unbiased_scale * (np.eye(len(inflation)) + 2 * inflation)

    def joint(self, u: Array) -> tuple[float, float]:
        q, basis = len(u), np.linalg.qr(u.T)[0]
        projected = basis.T @ self.slopes @ basis
        a1, a2 = np.square(np.trace(projected, axis1=1, axis2=2)).sum(), np.square(projected).sum()
        if q == 1 or a2 < 1e-12:
            return super().joint(u)
        b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        with np.errstate(all="ignore"):
            ratio = (1 + c1 * b) * (1 - a2 / q) ** 2 / (q * (1 - c2 * b) ** 2 * (1 - c3 * b))
            df = 4 + (q + 2) / (q * ratio - 1)
            multiplier = df * (1 - a2 / q) / (df - 2)
        # With very few units the moments have no solution.
        return (float(multiplier), float(df)) if df > 0 and 0 < multiplier < np.inf else super().joint(u)


def _moves(free: Array, directions: Array, rows: FittedRows) -> tuple[Array, Array]:
    """With Y = Lᵀ d(V⁻¹X) along each direction: the sum of YᵀY, and each Y's part in the span of TX."""
    basis, whitened = rows.basis, rows.whitened_basis
    rank = basis.shape[1]
    squares, along = np.zeros((rank, rank)), np.empty((len(directions), rank, rank))
    for i, direction in enumerate(directions):
        step, shift = 1e-4 / max(abs(direction).max(), 1e-300), np.zeros(len(rows.theta))
        shift[free] = step * direction
        up, down = (rows.sample.solver.factor(rows.theta + sign * shift).solve(basis) for sign in (1, -1))
        move = rows.factor.color(up - down, transpose=True) / (2 * step)
        squares += move.T @ move
        along[i] = whitened.T @ move
    return squares, along
