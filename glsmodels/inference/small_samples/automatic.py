"""The default tests: Satterthwaite's where those are good, and else with θ integrated out."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.linalg import LinAlgError

from ...linalg.arrays import Array
from ...linalg.differences import moved
from ..hypotheses.distributions import Reference, StudentT, f_pvalue
from ..hypotheses.uncertainty import KNOWN_EDGE, Predictand
from .mixture import JointMixture, Mixture
from .nearby import FEW_ROWS, Nearby
from .posterior import PACES, Posterior, posterior
from .satterthwaite import Satterthwaite, Spread, combined_df

#: From this many degrees of freedom on, Satterthwaite's approximation covers as it should.
ENOUGH_DF = 15
#: Where θ cannot be integrated out, fewer degrees of freedom than this would only make intervals absurd.
FEWEST_DF = 2
#: Sets the margin in `_given_df`, without which a trend in 30 rows of AR(1) errors is covered only 92%.
MARGIN_DF = 28
#: With two parameters, the grid is laid only if an evaluation touches no more numbers than this.
CHEAP = 50_000


class Automatic(Satterthwaite):
    """The covariance is the plug-in one. Only the distribution of the statistics differs."""

    follows_rows = True

    @cached_property
    def nearby(self) -> Nearby:
        return Nearby(self.fit)

    @cached_property
    def _is_regular(self) -> bool:
        """Whether the optimum is interior, so that the observed information means what it should."""
        return not (self.nearby.is_on_edge or self.fit.lacks_information)

    @cached_property
    def _can_move(self) -> bool:
        return not self.fit.mean.nullity and self.nearby.reader is not None

    def _spread(self) -> Spread:
        if not self._is_regular and not self.is_expected and self._can_move:
            try:
                return Spread.expected(self.nearby)
            except LinAlgError:  # Σ̂ is singular, which the observed information goes on to report
                pass
        return super()._spread()

    @cached_property
    def posterior(self) -> Posterior | None:
        nearby, count = self.nearby, len(self.nearby.axes)
        is_small = self.fit.size <= FEW_ROWS and nearby.likelihood.work <= CHEAP
        is_affordable = count == 1 or (count in PACES and is_small)
        return posterior(nearby) if is_affordable and self._can_move and nearby.is_cheap else None

    @property
    def _integrates_all(self) -> bool:
        return (self.is_dynamic or not self._is_regular) and self.posterior is not None

    @property
    def _given_df(self) -> float:
        """The df of each t in the mixture: n − rank X, less a margin that widens it by about 5% or less."""
        df = self.fit.df_resid
        return np.inf if self.fit.covariance.is_exact else 1 / (1 / df + 1 / max(df, MARGIN_DF))

    @cached_property
    def _drift(self) -> Array:
        """How β̂ changes, in standard errors, when θ moves some way in no special direction."""
        fit = self.fit
        step = np.random.default_rng(0).uniform(0.1, 0.3, len(fit.free))
        try:
            return self.nearby.shift(moved(fit.theta, fit.free, step)) / np.sqrt(fit.unbiased_scale)
        except LinAlgError:
            return np.full(fit.solution.rank, np.nan)

    def _is_rough(self, u: Array, df: Array) -> Array:
        """Which rows Satterthwaite's df do not serve. In a balanced design they are exact, however few."""
        is_few = df < ENOUGH_DF * (1 - 1e-4)
        if not (is_few.any() and self._is_regular and self.fit.is_restricted):
            return is_few
        return is_few & ~((abs(u @ self._drift) <= 1e-8 * np.linalg.norm(u, axis=1)) & (df > 1 - 1e-4))

    def _sorted(self, u: Array, df: Array | None = None) -> tuple[Array, Array]:
        """Which rows are integrated, and the df of the others."""
        if self._integrates_all:
            return np.ones(len(u), bool), np.full(len(u), np.inf)
        is_rough = self._is_rough(u, df := self.df(u) if df is None else df)
        is_mixed = is_rough & bool(is_rough.any() and self.posterior)
        return is_mixed, np.where(is_rough, np.maximum(df, FEWEST_DF), df)

    def _mixture(
        self, df: Array, is_mixed: Array, sd: Array, parts: Iterable[tuple[Array, Array, Array]]
    ) -> Reference:
        """At each point of the grid, `parts` are the mixed values' `Predictand.at`."""
        assert self.posterior is not None
        shifts, scales = np.empty((2, len(self.posterior.points), is_mixed.sum()))
        for i, (held, (change, rows, rest)) in enumerate(zip(self.posterior.points, parts)):
            shifts[i] = change + rows @ held.shift
            scales[i] = np.sqrt(held.scale * (rest + np.square(rows @ held.turn).sum(axis=1)))
        sd = sd[is_mixed]
        scales = np.maximum(scales, 1e-9 * sd)  # a row that the data fix has none
        return Mixture(
            df, np.flatnonzero(is_mixed), self.posterior.weights, shifts / sd, scales / sd, self._given_df
        )

    def reference(self, u: Array) -> Reference:
        (is_mixed, df), sd = self._sorted(u), np.sqrt(self.variance(u))
        is_mixed &= sd > 0
        if not (is_mixed.any() and self.posterior):
            return StudentT(df)
        none = np.zeros(is_mixed.sum())
        return self._mixture(df, is_mixed, sd, [(none, u[is_mixed], none)] * len(self.posterior.points))

    def predictive(self, predictand: Predictand, sd: Array) -> Reference:
        own_df = None if self._integrates_all else self.predictive_df(predictand)
        is_mixed, df = self._sorted(predictand.rows, own_df)
        is_mixed &= sd > 1e-6 * np.nanmax(sd, initial=0)
        if not (is_mixed.any() and self.posterior):
            return StudentT(df)
        parts = (predictand.at(held.theta) for held in self.posterior.points)
        return self._mixture(df, is_mixed, sd, ((a[is_mixed], b[is_mixed], c[is_mixed]) for a, b, c in parts))

    def f_test(self, u: Array, wald: float) -> tuple[float, float, float]:
        q, axes = len(u), np.linalg.qr(u.T)[0].T
        if q == 1:
            reference = self.reference(axes)
            return wald, float(reference.df[0]), float(reference.pvalue(np.sqrt([wald]))[0])
        if not self._integrates_all:
            # The axes of the hypothesis whose variances are most and least certain: no unit has a say.
            changes = axes @ self.spread.slopes @ axes.T
            axes = np.linalg.eigh((changes @ changes).sum(axis=0))[1].T @ axes
        is_mixed, dfs = self._sorted(axes)
        if not (is_mixed.any() and self.posterior):
            return wald / q, combined_df(dfs), f_pvalue(wald / q, q, combined_df(dfs))
        standard = np.linalg.solve(np.linalg.cholesky(axes @ self.cov @ axes.T), axes)
        points = self.posterior.points
        mixture = JointMixture(
            self.posterior.weights,
            np.array([standard @ held.shift for held in points]),
            np.array([np.sqrt(held.scale) * standard @ held.turn for held in points]),
            self._given_df,
        )
        return wald / q, mixture.df, mixture.pvalue(wald)

    @property
    def description(self) -> str:
        root = self.fit.solution.root
        is_mixed = self._sorted(root[root.any(axis=1)])[0]
        if is_mixed.any():
            return "Σ's parameters integrated out" + f" where Satterthwaite df < {ENOUGH_DF}" * (
                not is_mixed.all()
            )
        return super().description

    def notes(self, u: Array) -> list[str]:
        is_mixed, df = self._sorted(u)
        if is_mixed.any():
            return [
                "Where Σ's parameters are integrated out, df is that of the t distribution with the same 95% "
                "interval."
            ]
        notes = [f"Degrees of freedom below {FEWEST_DF} were raised to that."] * bool((df > self.df(u)).any())
        if not self._is_regular:
            kept = "The degrees of freedom count the parameters on an edge as estimated."
            notes.append(kept if self._can_move else KNOWN_EDGE)
        return notes
