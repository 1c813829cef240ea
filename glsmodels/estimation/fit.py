"""The record of a fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.linalg import LinAlgError

from ..data.columns import Column
from ..errors import ConvergenceWarning, warn
from ..linalg.arrays import Array, total
from ..linalg.differences import slopes
from ..linalg.lstsq import Solution
from ..sigma.covariance import Covariance
from .absorption import Absorbed
from .flags import IDLE, UNIDENTIFIED
from .likelihood import Derivatives, Likelihood, deviance
from .mean import Mean
from .rows import FittedRows, Placed, place
from .sample import Dataset, Sample

__all__ = ["Fit", "FittedRows"]


NO_INFORMATION = (
    "The likelihood's curvature cannot be found at the estimate, which is beside a singular Σ. Tests treat "
    "Σ's parameters as known, and may be too confident. Try a simpler Σ, or add + Identity()."
)


@dataclass(frozen=True)
class Fit:
    """The fitted θ and β, and a record of how they were found."""

    data: Dataset
    mean: Mean
    method: str
    theta: Array
    solution: Solution
    #: log|V|.
    logdet: float
    absorbed: Absorbed | None = None
    #: What θ maximises. In two steps that is the likelihood of the least-squares residuals.
    likelihood: Likelihood | None = None
    converged: bool = True
    iterations: int = 0
    #: What is amiss with a parameter of Σ, by name.
    flags: dict[str, str] = field(default_factory=dict)
    used_simplex: bool = False
    #: σ², if it was settled before β.
    held_scale: float | None = None

    @property
    def covariance(self) -> Covariance:
        return self.data.covariance

    @property
    def is_restricted(self) -> bool:
        return self.method == "reml"

    @property
    def size(self) -> int:
        """The rank of Σ: the rows, less those that others determine."""
        return self.data.nobs - self.mean.nullity

    @property
    def rank(self) -> int:
        """The free coefficients, absorbed ones too."""
        return self.solution.rank + self.mean.absorbed_rank

    @property
    def df_resid(self) -> int:
        return max(self.size - self.rank, 0)  # fixest's rule may count more effects than there are rows

    @property
    def scale(self) -> float:
        """σ², as the method estimates it."""
        if self.method != "ml" or self.covariance.is_exact:
            return self.unbiased_scale
        return self.solution.rss / self.size

    @property
    def unbiased_scale(self) -> float:
        """The σ² of standard errors."""
        if self.covariance.is_exact:
            return 1.0
        if self.held_scale is not None:
            return self.held_scale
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
        return self.rank + self.covariance.freedom + (not self.covariance.is_exact)

    def loglikelihood(self, is_restricted: bool) -> float:
        if self.is_degenerate:
            return np.nan
        df, information = self.size, 0.0
        if is_restricted:
            df = self.df_resid
            information = self.solution.logdet + (self.absorbed.elimination.logdet if self.absorbed else 0)
        logdet = self.logdet + self.mean.logdet
        return -deviance(logdet, information, self.solution.rss, df, self.covariance.is_exact) / 2

    @cached_property
    def block_count(self) -> int:
        """The number of independent groups of rows."""
        return sum(self.map(lambda rows: int(np.count_nonzero(np.bincount(rows.blocks)))))

    @cached_property
    def free(self) -> Array:
        return self.covariance.space.free(self.theta)

    @cached_property
    def _observed(self) -> Derivatives | None:
        if self.likelihood is not None and len(self.free):
            with np.errstate(all="ignore"), suppress(LinAlgError):
                derivatives = self.likelihood.derivatives(self.theta, self.free, is_final=True)
                if np.isfinite(derivatives.hessian).all():
                    return derivatives
        return None

    @property
    def lacks_information(self) -> bool:
        """Whether the fit stopped so near a singular Σ that the likelihood's curvature cannot be found."""
        return len(self.free) > 0 and self._observed is None

    @cached_property
    def derivatives(self) -> Derivatives:
        """The observed information and its companions, in the free parameters and the scale."""
        if self._observed is not None:
            return self._observed
        if self.lacks_information:
            warn(NO_INFORMATION, ConvergenceWarning)
        count, rank = len(self.free) + (not self.covariance.is_exact), self.solution.rank
        hessian, slopes = np.zeros((count, count)), np.zeros((count, rank, rank))
        if not self.covariance.is_exact:
            hessian[-1, -1], slopes[-1] = (
                self.df_resid if self.is_restricted else self.size,
                -np.eye(rank),
            )
        return Derivatives(np.zeros(count), hessian, slopes, True)

    @cached_property
    def slopes(self) -> Array:
        """`derivatives.slopes`, which the likelihood of the first of two steps lacks, as it has no X."""
        if self.method != "two-step" or not len(self.free):
            return self.derivatives.slopes
        scale = -np.eye(self.solution.rank)[None][: not self.covariance.is_exact]
        return np.concatenate([total(self.map(partial(_gram_slopes, self.free))), scale])

    @cached_property
    def uncertainty(self) -> Array:
        """A root of the covariance of those parameters, without the directions that are not identified."""
        hessian = self.derivatives.hessian
        size = np.sqrt(np.maximum(hessian.diagonal(), 1e-6))
        values, vectors = np.linalg.eigh(hessian / np.outer(size, size))
        kept = values > (1e-5 if {UNIDENTIFIED, IDLE} & set(self.flags.values()) else 1e-10)
        return vectors[:, kept] * np.sqrt(2 / values[kept]) / size[:, None]

    @property
    def _view(self) -> Callable[[Sample], FittedRows]:
        """It travels with tasks, so it holds no data."""
        return partial(
            FittedRows, theta=self.theta, solution=self.solution, scale=self.scale, absorbed=self.absorbed
        )

    @cached_property
    def _local(self) -> FittedRows:
        return self._view(self.data.head)

    def on(self, sample: Sample) -> FittedRows:
        """Rows in memory under the fit."""
        return self._local if sample is self.data.head else self._view(sample)

    def place(self, x: Array, labels: list[Column], index: pd.Index) -> Placed:
        """New rows of X, with their levels of the absorbed factors, in the terms of the solution."""
        return place(self.solution, self.absorbed, x, labels, index)

    def rows(self, purpose: str) -> FittedRows:
        """All rows under the fit, for a purpose that needs them in memory."""
        return self.on(self.data.whole(purpose))

    def _bind[T](self, function: Callable[[FittedRows], T], data: Dataset) -> Callable[[Sample], T]:
        if data is self.data.head:
            return lambda _: function(self._local)
        return partial(_on_sample, function, self._view)

    def map[T](self, function: Callable[[FittedRows], T], data: Dataset | None = None) -> list[T]:
        """The function's value on each sample of the data, or of a rearrangement of them."""
        data = data or self.data
        return data.map(self._bind(function, data))

    def label(self, function: Callable[[FittedRows], Array], needs_groups: bool) -> Any:
        """A value for each row: a Series, which is lazy if the data are."""
        return self.data.label(self._bind(function, self.data), needs_groups)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_local"}


def _gram_slopes(free: Array, rows: FittedRows) -> Array:
    basis, factor = rows.basis, rows.sample.solver.factor
    return slopes(
        lambda theta: basis.T @ factor(theta).solve(basis), rows.theta, np.eye(len(rows.theta))[free]
    )


def _on_sample[T](
    function: Callable[[FittedRows], T], view: Callable[[Sample], FittedRows], sample: Sample
) -> T:
    return function(view(sample))
