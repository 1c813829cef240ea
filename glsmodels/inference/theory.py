"""The matrices of the theory, and the Gauss-Markov and Aitken comparison."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from ..errors import DataError, choose, require_memory
from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array
from ..linalg.dense import Dense
from ..linalg.lstsq import Solution, triangle
from .contrasts import Printable, estimable_functions


def dense_v(rows: FittedRows, positions: Array | None, step: str, remedy: str) -> Array:
    """V among some rows, or all."""
    table = rows.sample.rows.take(positions)
    require_memory(5 * len(table) ** 2, f"{step} of {len(table):,} rows", remedy)
    if rows.sample.solver.problem.is_approximate and positions is None:
        root = rows.factor.color(np.eye(len(table)))  # the approximation, which is what was fitted
        return root @ root.T
    return rows.kernel.matrix(table)


def whitening_matrix(rows: FittedRows, method: str) -> Array:
    """T with TᵀT = V⁻¹."""
    is_eigen = choose("method", method, ("cholesky", "eigen")) == "eigen"
    matrix = dense_v(rows, None, "A whitening matrix", "whiten(a) applies one without forming it.")
    if not is_eigen:
        return np.tril(scipy.linalg.lapack.dtrtri(Dense(matrix.T).lower, lower=True)[0])
    values, vectors = np.linalg.eigh(matrix)
    if values[0] > 1e-7 * values[-1]:
        return vectors.T / np.sqrt(values)[:, None]
    # Small eigenvalues drown in rounding. Jacobi's SVD of the Cholesky root keeps their digits.
    vectors = scipy.linalg.lapack.dgejsv(np.tril(Dense(matrix.T.copy(order="F")).lower).T, joba=0)[2][:, ::-1]
    return vectors.T / np.sqrt(np.einsum("ij,ij->j", vectors, matrix @ vectors))[:, None]


def estimator_matrix(rows: FittedRows) -> Array:
    """A with β̂ = Ay."""
    return rows.solution.root @ rows.factor.solve(rows.basis).T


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
    """Compare with By, or with OLS."""
    rows, solution = fit.rows("efficiency()"), fit.solution
    x, scale = rows.sample.z[:, :-1], fit.unbiased_scale
    labels, gls = estimable_functions(solution, names).index, solution.root[solution.kept]

    def covariance(root: Array, multiplier: float = scale) -> pd.DataFrame:
        return pd.DataFrame(multiplier * root @ root.T, labels, labels)

    if other is None:
        root = Solution.of(triangle(rows.sample.z), solution.kept).root
        colored = rows.factor.color(x @ root, transpose=True)
        spare = rows.kernel.variance(rows.sample.rows).sum() - np.square(colored).sum()
        naive = covariance(root[solution.kept], scale * spare / (fit.df_resid or np.nan))
        return Efficiency(covariance(gls), covariance(root[solution.kept] @ colored.T), naive)
    weights = solution.functions @ other
    bias = abs(weights @ x - solution.functions) / (abs(weights) @ abs(x) + 1e-300)
    if not bias.max() < 1e-7:
        raise DataError(
            "B is biased: BX must be the identity, and is not in the row of "
            f"{labels[bias.max(axis=1).argmax()]!r}. The theorem compares unbiased estimators only."
        )
    return Efficiency(covariance(gls), covariance(rows.factor.color(weights.T, transpose=True).T), None)
