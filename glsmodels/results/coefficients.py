"""Coefficients and their tests."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.formula import parse_hypothesis
from ..errors import EstimabilityWarning, listing, warn
from ..inference.anova import anova
from ..inference.contrasts import Contrasts, JointTest, combination_name, estimable_functions, joint_test
from ..linalg.arrays import Array
from .base import Base


class Coefficients(Base):
    @cached_property
    def _coefficients(self) -> Contrasts:
        return Contrasts(self._uncertainty, np.eye(len(self.model._names)), self.model._names)

    @property
    def params(self) -> Any:
        """The coefficients; NaN where one is not estimable."""
        return self._by_name(self._coefficients.effect)

    @property
    def bse(self) -> Any:
        """Their standard errors."""
        return self._by_name(self._coefficients.sd)

    @property
    def tvalues(self) -> Any:
        """The coefficients over their standard errors."""
        return self._by_name(self._coefficients.tvalue)

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values."""
        return self._by_name(self._coefficients.pvalue)

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Confidence intervals of the coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage.

        Returns
        -------
        DataFrame or ndarray
            The lower and upper limits, in columns 0 and 1.
        """
        return self._label(self._coefficients.conf_int(alpha), self.model._names, pd.RangeIndex(2))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table of coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns ``estimate, se, df, statistic, pvalue, lower, upper``.
        """
        return self._coefficients.summary_frame(alpha)

    def _covariance(self, middle: Array) -> Any:
        root = self._fit.solution.root + 0 * self._coefficients.effect[:, None]
        matrix = root @ middle @ root.T
        return self._by_name((matrix + matrix.T) / 2)

    def cov_params(self) -> Any:
        """The covariance of the coefficients, robust or adjusted if the fit asked for that."""
        return self._covariance(self._uncertainty.cov)

    @property
    def normalized_cov_params(self) -> Any:
        """(XᵀV⁻¹X)⁻¹, where Σ = σ²V."""
        return self._covariance(np.eye(self._fit.solution.rank))

    def _hypothesis(self, hypothesis: Any) -> tuple[Array, Array]:
        if (
            isinstance(hypothesis, tuple)
            and len(hypothesis) == 2
            and isinstance(hypothesis[0], pd.Series | pd.DataFrame)
        ):
            hypothesis = self._coefficient_values(hypothesis[0], "The hypothesis"), hypothesis[1]
        elif isinstance(hypothesis, pd.Series | pd.DataFrame):
            hypothesis = self._coefficient_values(hypothesis, "The hypothesis")
        return parse_hypothesis(hypothesis, self.model.exog_names)

    def _warn_unless_estimable(self, matrix: Array) -> bool:
        hidden = matrix[~self._fit.solution.is_estimable(matrix)]
        if len(hidden):
            names = listing(combination_name(row, self.model.exog_names) for row in hidden)
            warn(
                f"{names} cannot be estimated, so the test is NaN. See estimable_functions().",
                EstimabilityWarning,
            )
        return not len(hidden)

    def t_test(self, r_matrix: Any) -> Contrasts:
        """Estimate and test linear combinations of the coefficients, one at a time.

        Parameters
        ----------
        r_matrix : str, list of str, matrix or tuple
            Text such as ``"x1 = x2, x3 = 1"``, a matrix L for Lβ = 0, or (L, c) for Lβ = c.

        Returns
        -------
        Contrasts
        """
        matrix, constants = self._hypothesis(r_matrix)
        self._warn_unless_estimable(matrix)
        labels = pd.Index([combination_name(row, self.model.exog_names) for row in matrix])
        return Contrasts(self._uncertainty, matrix, labels, constants)

    def f_test(self, r_matrix: Any) -> JointTest:
        """Test linear restrictions jointly, by F.

        Parameters
        ----------
        r_matrix : str, list of str, matrix or tuple
            As for `t_test`. Rows that repeat others are not counted.

        Returns
        -------
        JointTest
        """
        return self.wald_test(r_matrix, use_f=True)

    def wald_test(self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True) -> JointTest:
        """Test linear restrictions jointly, by F or χ².

        Parameters
        ----------
        r_matrix : str, list of str, matrix or tuple
            As for `t_test`.
        use_f : bool, optional
            By default, F if the fit's tests are t tests, and χ² if they are z tests.
        scalar : bool
            Accepted for statsmodels' sake: the statistic is always a scalar.

        Returns
        -------
        JointTest
        """
        matrix, constants = self._hypothesis(r_matrix)
        if not self._warn_unless_estimable(matrix):
            return JointTest(np.nan, np.nan, len(matrix), np.nan)
        solution = self._fit.solution
        use_f = not np.isinf(self._uncertainty.fixed_df) if use_f is None else use_f
        return joint_test(
            self._uncertainty, matrix @ solution.root, matrix @ solution.coefficients - constants, use_f
        )

    def anova(self, typ: int = 2) -> pd.DataFrame:
        """F tests of the formula's terms, under the fitted Σ.

        Parameters
        ----------
        typ : {1, 2, 3}, default 2
            Test each term after those before it (main effects first, as written); after all that do
            not contain it; or after all others, with levels weighted equally. None depends on the
            contrast coding. With collinear columns, only what is estimable is tested.

        Returns
        -------
        DataFrame
            The columns ``F, df_num, df_den, pvalue``, by term.
        """
        return anova(self._uncertainty, self.model._design, typ)

    def is_estimable(self, L: Any) -> Array:
        """Whether linear combinations of the coefficients can be estimated.

        Parameters
        ----------
        L : str, list of str or matrix
            The combinations, as for `t_test`.

        Returns
        -------
        ndarray of bool
            One answer for each row.
        """
        return self._fit.solution.is_estimable(self._hypothesis(L)[0])

    def estimable_functions(self) -> Any:
        """A basis of the estimable combinations, a row each; the identity if X has full rank."""
        functions = estimable_functions(self._fit.solution, self.model.exog_names)
        return self._label(functions.to_numpy(), functions.index, functions.columns)
