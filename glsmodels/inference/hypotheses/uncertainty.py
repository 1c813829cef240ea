"""The covariance of β̂ and the degrees of freedom of its tests.

Everything here is in the coordinates in which XᵀV⁻¹X is the identity: a contrast Lβ is the row
u = L · root.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from ...estimation.fit import Fit
from ...estimation.flags import BOUNDARY, RUNAWAY
from ...linalg.arrays import Array
from .distributions import Reference, StudentT, f_pvalue

KNOWN_EDGE = "These tests treat a parameter on an edge as known, and may be too confident."


class Predictand(Protocol):
    """Values to predict, whose errors are `rows` · (β̂ − β) plus something independent of that."""

    @property
    def rows(self) -> Array: ...

    def at(self, theta: Array) -> tuple[Array, Array, Array]:
        """With β̂ held: the change in the values, their `rows`, and the other part's variance over σ²."""


class Uncertainty:
    """A covariance, with the same degrees of freedom for every test."""

    #: Whether X holds earlier responses, so that β̂ moves with θ̂ however many rows there are.
    is_dynamic = False

    def __init__(self, fit: Fit, df: float, cov: Array | None = None) -> None:
        self.fit, self.fixed_df, self._cov = fit, df, cov

    @staticmethod
    def scaled(fit: Fit, scale: float) -> Uncertainty:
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

    def predictive(self, predictand: Predictand, sd: Array) -> Reference:
        """The same for the errors of predictions, whose standard errors are `sd`."""
        return self.reference(predictand.rows)

    def f_test(self, u: Array, wald: float) -> tuple[float, float, float]:
        """F, its denominator df and its p-value, from the Wald statistic of independent rows."""
        multiplier, df = self.joint(u)
        statistic = multiplier * wald / len(u)
        return statistic, df, f_pvalue(statistic, len(u), df)

    def notes(self, u: Array) -> list[str]:
        """What a summary should say of the tests of these rows."""
        return [KNOWN_EDGE] if {BOUNDARY, RUNAWAY} & set(self.fit.flags.values()) else []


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

    def notes(self, u: Array) -> list[str]:
        return [] if np.isnan(self.own.fixed_df) else self.own.notes(u)


class KnappHartung(Uncertainty):
    """Estimates a scale from the residuals even where Σ is exact."""

    def __init__(self, fit: Fit) -> None:
        scale = np.nan if fit.solution.is_perfect else fit.solution.rss / (fit.df_resid or np.nan)
        super().__init__(fit, fit.df_resid, scale * np.eye(fit.solution.rank))

    @property
    def description(self) -> str:
        return f"Knapp–Hartung, {super().description}"
