"""What a fit found, and what follows from it row by row."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.lstsq import Solution
from ..sigma.covariance import Covariance, Kernel
from .flags import IDLE, UNIDENTIFIED
from .likelihood import Derivatives, Likelihood, deviance
from .sample import Dataset, Sample

T = TypeVar("T")


class FittedRows:
    """One sample under the fitted model."""

    def __init__(self, sample: Sample, theta: Array, solution: Solution, scale: float) -> None:
        self.sample, self.theta, self.solution, self.scale = sample, theta, solution, scale

    @cached_property
    def factor(self) -> Factor:
        return self.sample.solver.factor(self.theta)

    @property
    def kernel(self) -> Kernel:
        return self.sample.covariance.at(self.theta)

    @cached_property
    def blocks(self) -> Array:
        return self.sample.covariance.blocks(self.sample.rows)

    @property
    def fitted(self) -> Array:
        return self.sample.z[:, :-1] @ self.solution.coefficients

    @property
    def residual(self) -> Array:
        return self.sample.residual(self.solution.coefficients)

    @cached_property
    def whitened_residual(self) -> Array:
        return self.factor.whiten(self.residual[:, None])[:, 0]

    @property
    def normalized_residual(self) -> Array:
        return self.whitened_residual / np.sqrt(self.scale)

    @property
    def pearson_residual(self) -> Array:
        return self.residual / np.sqrt(self.scale * self.kernel.variance(self.sample.rows))

    @property
    def basis(self) -> Array:
        """X in the coordinates in which XᵀV⁻¹X is the identity."""
        return (self.solution.root.T @ self.sample.z[:, :-1].T).T

    @property
    def whitened_basis(self) -> Array:
        return self.factor.whiten(self.basis)


@dataclass(frozen=True)
class Fit:
    """The fitted θ and β, and a record of how they were found."""

    data: Dataset
    is_restricted: bool
    theta: Array
    solution: Solution
    logdet: float
    likelihood: Likelihood | None = None
    converged: bool = True
    iterations: int = 0
    #: What is amiss with a parameter of Σ, by name.
    flags: dict[str, str] = field(default_factory=dict)

    @property
    def covariance(self) -> Covariance:
        return self.data.covariance

    @property
    def df_resid(self) -> int:
        return self.data.nobs - self.solution.rank

    @property
    def scale(self) -> float:
        """σ², as the method estimates it."""
        if self.is_restricted or self.covariance.is_exact:
            return self.unbiased_scale
        return self.solution.rss / self.data.nobs

    @property
    def unbiased_scale(self) -> float:
        """The σ² of standard errors."""
        if self.covariance.is_exact:
            return 1.0
        return self.solution.rss / self.df_resid if self.df_resid else np.nan

    @property
    def is_degenerate(self) -> bool:
        """Whether the residuals say nothing of a scale that is needed."""
        return not self.covariance.is_exact and (self.df_resid == 0 or self.solution.is_perfect)

    @property
    def is_optimised(self) -> bool:
        """Whether anything in Σ but the scale was estimated."""
        return self.covariance.freedom > 0

    @property
    def parameter_count(self) -> int:
        """Every estimated parameter, the scale included."""
        return self.solution.rank + self.covariance.freedom + (not self.covariance.is_exact)

    def loglikelihood(self, is_restricted: bool) -> float:
        if self.is_degenerate:
            return np.nan
        df, information = (self.df_resid, self.solution.logdet) if is_restricted else (self.data.nobs, 0.0)
        return -deviance(self.logdet, information, self.solution.rss, df, self.covariance.is_exact) / 2

    @cached_property
    def block_count(self) -> int:
        """The number of independent groups of rows."""
        return sum(self.map(lambda rows: int(np.count_nonzero(np.bincount(rows.blocks)))))

    @cached_property
    def free(self) -> Array:
        return self.covariance.space.free(self.theta)

    @cached_property
    def derivatives(self) -> Derivatives:
        """The observed information and its companions, in the free parameters and the scale."""
        if self.likelihood is not None and len(self.free):
            with np.errstate(all="ignore"), suppress(LinAlgError):
                derivatives = self.likelihood.derivatives(self.theta, self.free, is_final=True)
                if np.isfinite(derivatives.hessian).all():
                    return derivatives
        # Nothing is free, or a failed fit stopped beside a singular Σ: only the scale has information.
        count, rank = len(self.free) + (not self.covariance.is_exact), self.solution.rank
        hessian, slopes = np.zeros((count, count)), np.zeros((count, rank, rank))
        if not self.covariance.is_exact:
            hessian[-1, -1], slopes[-1] = (
                self.df_resid if self.is_restricted else self.data.nobs,
                -np.eye(rank),
            )
        return Derivatives(np.zeros(count), hessian, slopes, True)

    @cached_property
    def uncertainty(self) -> Array:
        """A root of the covariance of those parameters, without the directions that are not identified."""
        hessian = self.derivatives.hessian
        size = np.sqrt(np.maximum(hessian.diagonal(), 1e-6))
        values, vectors = np.linalg.eigh(hessian / np.outer(size, size))
        kept = values > (1e-5 if {UNIDENTIFIED, IDLE} & set(self.flags.values()) else 1e-10)
        return vectors[:, kept] * np.sqrt(2 / values[kept]) / size[:, None]

    @cached_property
    def _local(self) -> FittedRows:
        return FittedRows(self.data.head, self.theta, self.solution, self.scale)

    def on(self, sample: Sample) -> FittedRows:
        """Rows in memory under the fit."""
        return (
            self._local if sample is self.data else FittedRows(sample, self.theta, self.solution, self.scale)
        )

    def rows(self, purpose: str) -> FittedRows:
        """All rows under the fit, for a purpose that needs them in memory."""
        return self.on(self.data.whole(purpose))

    def _bind(self, function: Callable[[FittedRows], T], data: Dataset) -> Callable[[Sample], T]:
        if data is self.data.head:
            return lambda _: function(self._local)
        return partial(_on_sample, function, self.theta, self.solution, self.scale)

    def map(self, function: Callable[[FittedRows], T], data: Dataset | None = None) -> list[T]:
        """The function's value on each sample of the data, or of a rearrangement of them."""
        data = data or self.data
        return data.map(self._bind(function, data))

    def label(self, function: Callable[[FittedRows], Array], needs_groups: bool) -> Any:
        """A value for each row: a Series, which is lazy if the data are."""
        return self.data.label(self._bind(function, self.data), needs_groups)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_local"}


def _on_sample(
    function: Callable[[FittedRows], T], theta: Array, solution: Solution, scale: float, sample: Sample
) -> T:
    return function(FittedRows(sample, theta, solution, scale))
