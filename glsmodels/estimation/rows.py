"""What follows from a fit row by row: for the fitted rows, and for new ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..data.columns import Column, any_missing
from ..errors import EstimabilityWarning, LimitError, listing, require_memory, warn
from ..linalg.arrays import Array
from ..linalg.dummies import Dummies
from ..linalg.factor import Factor
from ..linalg.grouping import is_nested
from ..linalg.lstsq import Solution
from ..sigma.covariance import Kernel
from ..solvers.ties import impartial
from ..solvers.vecchia import closer_solve
from .absorption import Absorbed
from .sample import Sample


@dataclass(eq=False)
class FittedRows:
    """One sample under the fitted model."""

    sample: Sample
    theta: Array
    solution: Solution
    scale: float
    absorbed: Absorbed | None = None

    @cached_property
    def factor(self) -> Factor:
        return impartial(self.sample.solver.factor(self.theta), self.sample.covariance, self.sample.rows)

    @property
    def kernel(self) -> Kernel:
        return self.sample.covariance.at(self.theta)

    @cached_property
    def blocks(self) -> Array:
        return self.sample.covariance.blocks(self.sample.rows)

    @cached_property
    def z(self) -> Array:
        """[X y], less what the absorbed factors explain of each column."""
        return self.absorbed.within(self.sample) if self.absorbed else self.sample.z

    @property
    def x(self) -> Array:
        return self.z[:, :-1]

    @property
    def fitted(self) -> Array:
        if self.absorbed:
            return self.sample.z[:, -1] - self.residual
        return self.sample.fitted(self.solution.coefficients)

    @property
    def residual(self) -> Array:
        if self.absorbed:
            return self.z @ np.append(-self.solution.coefficients, 1)
        return self.sample.residual(self.solution.coefficients)

    @cached_property
    def whitened_residual(self) -> Array:
        return self.factor.whiten(self.residual[:, None])[:, 0]

    @property
    def normalized_residual(self) -> Array:
        return self.whitened_residual / np.sqrt(self.scale)

    @property
    def pearson_residual(self) -> Array:
        variance = self.scale * self.kernel.variance(self.sample.rows)
        return self.residual / np.sqrt(np.where(variance == 0, np.nan, variance))

    @property
    def basis(self) -> Array:
        """X in the coordinates in which XᵀV⁻¹X is the identity."""
        return (self.solution.root.T @ self.x.T).T

    @property
    def whitened_basis(self) -> Array:
        return self.factor.whiten(self.basis)

    @property
    def is_approximate(self) -> bool:
        """Whether the factor is Vecchia's, and β has taken a last step under a V closer to the exact one."""
        is_alone = not self.absorbed and self.solution.rank > 0
        return is_alone and bool(self.sample.covariance.kernels) and self.sample.solver.problem.is_approximate

    @property
    def estimator(self) -> Array:
        """The matrix that turns y into the solution's effects."""
        basis = self.basis
        if not self.is_approximate:
            return self.factor.solve(basis).T
        weights = closer_solve(self.sample.solver, self.theta, basis).T
        return np.linalg.solve(weights @ basis, weights)

    def absorbed_leverage(self, deleted: bool = False) -> Array | float:
        """The diagonal of TD(DᵀV⁻¹D)⁻DᵀTᵀ for the absorbed dummies D or, if `deleted`, with V⁻¹ for T."""
        if not self.absorbed:
            return 0.0
        apply = self.factor.solve if deleted else self.factor.whiten
        blocks = self.blocks if self.sample.covariance.kernels else None
        return self.absorbed.elimination.variance(self.absorbed.dummies(self.sample).image(apply, blocks))

    def absorbed_basis(self, clusters: Array | None = None) -> tuple[Array | None, Array, Array]:
        """The absorbed dummies, orthonormal under V⁻¹, as (levels, own, shared).

        `shared` are dense columns. If the largest factor lies within the clusters it is kept apart:
        `own` on the rows of one of its `levels` is that level's column.
        """
        n = self.sample.nobs
        if not self.absorbed:
            return None, np.zeros(n), np.zeros((n, 0))
        elimination, dummies = self.absorbed.elimination, self.absorbed.dummies(self.sample)
        head, levels = elimination.head, dummies.codes[0]
        is_apart = clusters is not None and len(head) > 0 and is_nested(levels, clusters)
        count = len(elimination.free) + (0 if is_apart else len(head))
        require_memory(
            4 * count * (n + len(head)),
            f"A column for each of {count:,} absorbed levels",
            "For clusters, use cov_type='cluster', or clusters that hold the largest factor's levels.",
        )
        shared = dummies.spread(elimination.basis())
        if is_apart:
            self._require_whole_levels(dummies, head)
            return levels, head[levels] ** -0.5, shared
        own = np.zeros((n, len(head)))
        if len(head):
            own[np.arange(n), levels] = head[levels] ** -0.5
        return None, np.zeros(n), np.hstack([own, shared])

    def _require_whole_levels(self, dummies: Dummies, head: Array) -> None:
        levels = dummies.codes[0]
        here = np.bincount(levels, self.factor.solve(np.ones((len(levels), 1)))[:, 0])
        if not np.allclose(here[levels], head[levels], rtol=1e-9, atol=0):
            raise LimitError(
                "With a Dask frame, this needs clusters that hold the levels of the largest absorbed factor. "
                "Use cov_type='cluster'."
            )

    def beyond_absorbed(self, whitened: Array) -> Array:
        """Whitened columns, less their part in the span of the whitened dummies."""
        if not self.absorbed:
            return whitened
        if self.sample.nobs < self.absorbed.factors.nobs:
            raise LimitError("With absorbed effects this needs all rows at once. Fit the data with pandas.")
        dummies = self.absorbed.dummies(self.sample)
        sums = dummies.sums(self.factor.whiten(whitened, transpose=True))
        table = self.absorbed.elimination.solve(sums, np.square(whitened).sum(axis=0))
        return whitened - self.factor.whiten(dummies.spread(table))


@dataclass(frozen=True)
class Placed:
    """New rows whose mean is x · β + offset. The error of `offset` is independent of β̂'s."""

    x: Array
    offset: Array
    absorbed: Absorbed | None = None
    dummies: Dummies | None = None

    def variance(self, old: Sample | None = None, carry: Callable[[Array], Array] | None = None) -> Array:
        """The variance of `offset` over σ². In a conditional prediction, `carry` is cᵀV⁻¹ on `old` rows."""
        if self.absorbed is None or self.dummies is None:
            return np.zeros(len(self.x))
        rows = self.dummies.matrix()
        if old is not None and carry is not None:
            require_memory(
                4 * rows.shape[1] * (old.nobs + len(self.x)),
                f"The error of conditional predictions with {rows.shape[1]:,} absorbed levels",
                "predict(conditional=True) gives the predictions alone.",
            )
            rows = rows - carry(self.absorbed.dummies(old).matrix().toarray())
        return self.absorbed.elimination.variance(rows) + 0 * self.offset


def place(
    solution: Solution, absorbed: Absorbed | None, x: Array, labels: list[Column], index: pd.Index
) -> Placed:
    """Rows get NaN, with a warning, if a level is new or if no fitted rows connect their levels."""
    if absorbed is None:
        return Placed(x, np.zeros(len(x)))
    factors, is_lost = absorbed.factors, any_missing(labels, len(x))
    codes, complete = np.zeros((len(labels), len(x)), np.intp), np.flatnonzero(~is_lost)
    for own, column, levels in zip(codes, labels, factors.levels):
        own[complete] = column[complete].find_in(levels)
        if (own < 0).any():
            warn(
                f"{column.name} has levels that the fit did not absorb: "
                f"{listing(column[own < 0].used_levels())}. Their rows get NaN.",
                EstimabilityWarning,
            )
    is_lost |= (codes < 0).any(axis=0)
    dummies = factors.dummies(list(np.maximum(codes, 0)))
    is_apart = ~is_lost & (abs(dummies.spread(absorbed.null_table)[:, 0]) > 1e-6)
    if is_apart.any():
        warn(
            f"No fitted rows connect the levels of {listing(factors.names)} in rows "
            f"{listing(index[is_apart])}, so their mean is not estimable and they get NaN.",
            EstimabilityWarning,
        )
    explained = dummies.spread(absorbed.table)
    explained[is_lost | is_apart] = np.nan
    within = x - explained[:, :-1]
    # Of a regressor that the factors span, only rounding error is left in a row that is like the fitted ones.
    rounding = 1e-9 * abs(absorbed.table[:, :-1]).max(axis=0) * ~solution.design.any(axis=0)
    return Placed(np.where(abs(within) < rounding, 0, within), explained[:, -1], absorbed, dummies)
