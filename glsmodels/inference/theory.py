"""The matrices of the theory, and the Gauss-Markov and Aitken comparison."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import scipy

from ..errors import DataError, choose, require_memory
from ..estimation.fit import Fit, FittedRows
from ..estimation.mean import Constraints, Mean
from ..linalg.arrays import Array
from ..linalg.dense import Dense
from ..linalg.lstsq import column_norms
from ..solvers.singular import Singular
from .hypotheses.contrasts import Printable, estimable_functions


def dense_v(rows: FittedRows, positions: Array | None, step: str, remedy: str) -> Array:
    """V among some rows, or all."""
    table = rows.sample.rows.take(positions)
    require_memory(5 * len(table) ** 2, f"{step} of {len(table):,} rows", remedy)
    if rows.sample.solver.problem.is_approximate and positions is None:
        root = rows.factor.color(np.eye(len(table)))  # the approximation, which is what was fitted
        return root @ root.T
    return rows.kernel.matrix(table)


def whitening_matrix(rows: FittedRows, method: str) -> Array:
    """T with TᵀT = V⁻¹, or a generalized inverse if V is singular."""
    is_eigen = choose("method", method, ("cholesky", "eigen")) == "eigen"
    matrix = dense_v(rows, None, "A whitening matrix", "whiten(a) applies one without forming it.")
    if isinstance(solver := rows.sample.solver, Singular) and (nullity := len(solver.dependent)):
        if not is_eigen:
            return rows.factor.whiten(np.eye(len(matrix)))
        values, vectors = np.linalg.eigh(matrix)
        values[:nullity] = np.inf
        return vectors.T / np.sqrt(values)[:, None]
    if not is_eigen:
        return np.tril(scipy.linalg.lapack.dtrtri(Dense(matrix.T).lower, lower=True)[0])
    values, vectors = np.linalg.eigh(matrix)
    if values[0] > 1e-7 * values[-1]:
        return vectors.T / np.sqrt(values)[:, None]
    # Small eigenvalues drown in rounding. Jacobi's SVD of the Cholesky root keeps their digits.
    vectors = scipy.linalg.lapack.dgejsv(np.tril(Dense(matrix.T.copy(order="F")).lower).T, joba=0)[2][:, ::-1]
    return vectors.T / np.sqrt(np.einsum("ij,ij->j", vectors, matrix @ vectors))[:, None]


def objective(fit: Fit, b: Array) -> float:
    """Q(b), with any absorbed effects at their best. A coefficient with no estimate may be NaN."""
    solution = fit.solution
    b = np.where(np.isnan(b) & ~solution.is_estimable(np.eye(len(b))), solution.coefficients, b)
    if fit.mean.is_constrained:  # the solution knows nothing of the directions that constraints close
        return float(sum(fit.map(partial(_squares, b))))
    return solution.rss + float(np.square(solution.design @ (b - solution.coefficients)).sum())


def _squares(b: Array, rows: FittedRows) -> float:
    return np.square(rows.factor.whiten(rows.z @ np.append(-b, 1)[:, None])).sum()


def estimator_matrix(rows: FittedRows, constraints: Constraints | None = None) -> Array:
    """A with β̂ = Ay, plus a constant under constraints Rβ = q. Rows that are not estimable are NaN."""
    solution = rows.solution
    matrix = solution.root @ rows.estimator
    if isinstance(solver := rows.sample.solver, Singular) and solution.substitution is not None:
        # The coefficients that constraints determine follow Nᵀy, and GLS fits what they leave.
        fixed = np.flatnonzero(solution.substitution.diagonal() == 0)
        system = np.vstack([solver.null @ rows.x, *(constraints or ())[:1]])[:, fixed]
        norms = column_norms(system) if len(system) else 1.0
        exact = (np.linalg.pinv(system / norms).T / norms)[: len(solver.dependent)].T @ solver.null
        matrix += (np.eye(len(matrix)) - matrix @ rows.x)[:, fixed] @ exact
    matrix[~solution.is_estimable(np.eye(len(matrix)))] = np.nan
    return matrix


@dataclass(frozen=True, repr=False)
class Efficiency(Printable):
    """GLS against another linear unbiased estimator, under the fitted Σ.

    With collinear columns, the rows and columns are the estimable functions.

    Attributes
    ----------
    cov_gls, cov_other : DataFrame
        The true covariances of the two estimators.
    cov_naive : DataFrame or None
        For OLS, the expected value of the covariance that it would report.
    """

    cov_gls: pd.DataFrame
    cov_other: pd.DataFrame
    cov_naive: pd.DataFrame | None

    @property
    def difference(self) -> pd.DataFrame:
        """``cov_other - cov_gls``, which Aitken's theorem says is positive semidefinite."""
        return self.cov_other - self.cov_gls

    @property
    def efficiency(self) -> pd.Series:
        """The variance of GLS over the other's, for each coefficient: at most 1."""
        return pd.Series(
            np.diag(self.cov_gls) / np.diag(self.cov_other), self.cov_gls.index, name="efficiency"
        )

    def summary_frame(self) -> pd.DataFrame:
        """Standard errors and efficiencies. For OLS, ``naive_ratio`` is its reported error over the true."""
        frame = self.efficiency.to_frame()
        frame.insert(0, "se_other", np.sqrt(np.diag(self.cov_other)))
        frame.insert(0, "se_gls", np.sqrt(np.diag(self.cov_gls)))
        if self.cov_naive is not None:
            frame["se_naive"] = np.sqrt(np.diag(self.cov_naive))
            frame["naive_ratio"] = frame["se_naive"] / frame["se_other"]
        return frame


def efficiency(fit: Fit, names: list[str], other: Array | None) -> Efficiency:
    """Compare with By, or with OLS under the same constraints and absorbed factors."""
    rows, scale = fit.rows("efficiency()"), fit.unbiased_scale
    mean = fit.mean if fit.mean.constraints else Mean(factors=fit.mean.factors)
    ordinary, absorbed = mean.ordinary(rows.sample)
    functions, labels = ordinary.functions, estimable_functions(ordinary, names).index
    gls = fit.solution.coordinates(functions)

    def covariance(root: Array, multiplier: float = scale) -> pd.DataFrame:
        return pd.DataFrame(multiplier * root @ root.T, labels, labels)

    if other is not None:
        weights = functions @ other
        _require_unbiased(rows, mean, weights, functions, labels)
        return Efficiency(covariance(gls), covariance(rows.factor.color(weights.T, transpose=True).T), None)
    x, root = (absorbed.within(rows.sample) if absorbed else rows.sample.z)[:, :-1], ordinary.root
    colored = rows.factor.color(x @ root, transpose=True)
    spare = rows.kernel.variance(rows.sample.rows).sum() - np.square(colored).sum()
    naive = covariance(root[ordinary.kept], scale * spare / ((fit.data.nobs - ordinary.rank) or np.nan))
    return Efficiency(
        covariance(gls), covariance(root[ordinary.kept] @ colored.T), None if absorbed else naive
    )


def _require_unbiased(
    rows: FittedRows, mean: Mean, weights: Array, functions: Array, labels: pd.Index
) -> None:
    x = rows.sample.z[:, :-1]
    bias, size = weights @ x - functions, abs(weights) @ abs(x)
    if mean.substitution is not None:
        free = mean.substitution[:-1, :-1]
        bias, size = bias @ free, size @ abs(free)
    if rows.absorbed:
        sums = rows.absorbed.dummies(rows.sample).sums(weights.T).T
        bias = np.hstack([bias, sums])
        size = np.hstack([size, np.broadcast_to(abs(weights).sum(axis=1)[:, None], sums.shape)])
    share = abs(bias) / (size + 1e-300)
    if not share.max() < 1e-7:
        needed = "BX must be the identity" + " and B must cancel the absorbed effects" * bool(rows.absorbed)
        raise DataError(
            f"B is biased: {needed}, which fails in the row of {labels[share.max(axis=1).argmax()]!r}. "
            "The theorem compares unbiased estimators only."
        )
