"""The fitted Σ, and the matrices of the theory."""

from typing import Any

import pandas as pd

from ..errors import DataError
from ..inference import matrices, theory
from ..inference.small_samples.intervals import sigma_covariance, sigma_estimates, sigma_intervals
from .base import Base


class FittedSigma(Base):
    @property
    def converged(self) -> bool:
        """Whether the optimiser reached an optimum; True if there was nothing to optimise."""
        return self._fit.converged

    @property
    def sigma_params(self) -> pd.Series:
        """The parameters of Σ by name, on their natural scale, fixed ones included."""
        return sigma_estimates(self._fit)

    @property
    def sigma_flags(self) -> dict[str, str]:
        """The parameters of Σ that are on a boundary, at a limit or not identified, and which."""
        return dict(self._fit.flags)

    def sigma_conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Intervals for `sigma_params`.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.
        method : {"wald", "profile"}
            Symmetric on a log or logit scale; or the values that a likelihood-ratio test, by the
            fit's own likelihood, does not reject. A parameter on a boundary or at a limit gets the
            profile interval under either.

        Returns
        -------
        DataFrame
            The columns ``lower, upper``. They are NaN for a parameter that is fixed and, by Wald's
            method, for one that is not identified.
        """
        return sigma_intervals(self._fit, alpha, method)

    def sigma_cov_params(self) -> pd.DataFrame:
        """The covariance of `sigma_params`, by the observed information.

        It is 0 for a parameter that is fixed, and NaN for one that is flagged.
        """
        return sigma_covariance(self._fit)

    def sigma_matrix(self, rows: Any = None) -> Any:
        """The fitted Σ, σ² included.

        Parameters
        ----------
        rows : list, optional
            Index labels of fitted rows, or a boolean for each; by default all.

        Returns
        -------
        DataFrame or ndarray
        """
        return self._label(*matrices.sigma_matrix(self._fit, rows, self._row_values))

    def objective(self, b: Any) -> float:
        """Q(b) = (y − Xb)ᵀV⁻¹(y − Xb), which the coefficients minimise.

        Parameters
        ----------
        b : vector
            Coefficients. Where `params` is NaN, a NaN here stands for a least-squares solution.

        Returns
        -------
        float
        """
        b = self._coefficient_values(b, "b")
        if b.ndim != 1:
            raise DataError(f"b must be one vector of coefficients, and has shape {b.shape}.")
        return theory.objective(self._fit, b)

    def whiten(self, a: Any) -> Any:
        """Ta, for a T with TᵀT = V⁻¹, without forming T.

        For a supplied dense Σ, T is the inverse Cholesky factor. A structure takes its rows in its
        own order, such as that of time.

        Parameters
        ----------
        a : vector or matrix
            A row for each fitted row, or for each row of the data.

        Returns
        -------
        Series, DataFrame or ndarray
        """
        return matrices.whiten(self._fit, a, self._row_values)

    def whitening_matrix(self, method: str = "cholesky") -> Any:
        """An n × n matrix T with TᵀT = V⁻¹.

        Parameters
        ----------
        method : {"cholesky", "eigen"}
            The inverse of the lower Cholesky factor of V, or Λ^(−1/2)Eᵀ for V = EΛEᵀ.

        Returns
        -------
        DataFrame or ndarray
        """
        rows = self._fit.rows("whitening_matrix()")
        matrix, index = theory.whitening_matrix(rows, method), rows.sample.selection.index
        return self._label(matrix, pd.RangeIndex(len(index)) if method.lower() == "eigen" else index, index)

    def estimator_matrix(self) -> Any:
        """A = (XᵀV⁻¹X)⁻¹XᵀV⁻¹, with β̂ = Ay; NaN in the rows of coefficients that are not estimable."""
        rows, names = self._fit.rows("estimator_matrix()"), self.model._names
        matrix = theory.estimator_matrix(rows, self._fit.mean.constraints)
        return self._label(matrix, names, rows.sample.selection.index)

    def efficiency(self, B: Any = None) -> theory.Efficiency:
        """Compare GLS with another linear unbiased estimator under the fitted Σ.

        Parameters
        ----------
        B : matrix, optional
            The p × n matrix of the estimator By, with BX = I. By default, OLS.

        Returns
        -------
        Efficiency
        """
        B = matrices.estimator_values(B, self._row_values, self._coefficient_values)
        return theory.efficiency(self._fit, self.model.exog_names, B)
