"""Coefficients and their tests."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.formula import parse_hypothesis
from ..inference.hypotheses.anova import anova
from ..inference.hypotheses.contrasts import (
    Contrasts,
    JointTest,
    combination_name,
    covariance_of,
    estimable_functions,
    partial_covariance,
    wald_test,
    warn_unless_estimable,
)
from ..inference.hypotheses.delta import delta_method
from ..inference.hypotheses.uncertainty import Uncertainty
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

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, scale: float | None = None, cov_p: Any = None
    ) -> Any:
        """The covariance of the coefficients, robust or adjusted if the fit asked for that.

        Parameters
        ----------
        r_matrix : str, list of str or matrix, optional
            Linear combinations, as for `t_test`, whose covariance to give instead.
        column : int, str or list of them, optional
            Give the covariance of these coefficients only.
        scale : float, optional
            Give `normalized_cov_params` times this.
        cov_p : matrix, optional
            A covariance of the coefficients to use in place of the fit's.

        Returns
        -------
        DataFrame or ndarray
            A number for a single `column`.
        """
        uncertainty = self._tested(cov_p) if scale is None else Uncertainty.scaled(self._fit, scale)
        if r_matrix is None and column is None:
            return self._by_name(covariance_of(uncertainty, np.eye(len(self.model._names))))
        matrix = None if r_matrix is None else self._hypothesis(r_matrix)[0]
        return partial_covariance(uncertainty, self.model._names, matrix, column)

    @property
    def normalized_cov_params(self) -> Any:
        """(XᵀV⁻¹X)⁻¹, where Σ = σ²V."""
        return self.cov_params(scale=1.0)

    def _tested(self, cov_p: Any, use_t: bool | None = None) -> Uncertainty:
        if isinstance(cov_p, pd.DataFrame):
            cov_p = pd.DataFrame(self._coefficient_values(cov_p, "cov_p").T, columns=cov_p.index)
        cov_p = None if cov_p is None else self._coefficient_values(cov_p, "cov_p")
        return self._options.for_test(self._uncertainty, cov_p, use_t)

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

    def _tested_hypothesis(self, hypothesis: Any) -> tuple[Array, Array]:
        matrix, constants = self._hypothesis(hypothesis)
        warn_unless_estimable(self._fit.solution, matrix, self.model.exog_names)
        return matrix, constants

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Contrasts:
        """Estimate and test linear combinations of the coefficients, one at a time.

        Parameters
        ----------
        r_matrix : str, list of str, matrix or tuple
            Text such as ``"x1 = x2, x3 = 1"``, a matrix L for Lβ = 0, or (L, c) for Lβ = c.
        cov_p : matrix, optional
            A covariance of the coefficients to use in place of the fit's. The df stay the fit's.
        use_t : bool, optional
            Whether to use t tests rather than z tests; by default, as the fit does.

        Returns
        -------
        Contrasts
        """
        matrix, constants = self._tested_hypothesis(r_matrix)
        labels = pd.Index([combination_name(row, self.model.exog_names) for row in matrix])
        return Contrasts(self._tested(cov_p, use_t), matrix, labels, constants)

    def f_test(self, r_matrix: Any, cov_p: Any = None) -> JointTest:
        """Test linear restrictions jointly, by F.

        Parameters
        ----------
        r_matrix : str, list of str, matrix or tuple
            As for `t_test`. Rows that repeat others are not counted.
        cov_p : matrix, optional
            As for `t_test`.

        Returns
        -------
        JointTest
        """
        return self.wald_test(r_matrix, use_f=True, cov_p=cov_p)

    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True, *, cov_p: Any = None
    ) -> JointTest:
        """Test linear restrictions jointly, by F or χ².

        Parameters
        ----------
        r_matrix : str, list of str, matrix or tuple
            As for `t_test`.
        use_f : bool, optional
            By default, F if the fit's tests are t tests, and χ² if they are z tests.
        scalar : bool
            Accepted for statsmodels' sake: the statistic is always a scalar.
        cov_p : matrix, optional
            As for `t_test`.

        Returns
        -------
        JointTest
        """
        return wald_test(self._tested(cov_p), *self._tested_hypothesis(r_matrix), use_f)

    def delta_method(self, function: Callable[[Any], Any], alpha: float = 0.05) -> pd.DataFrame:
        """Estimate a smooth function of the coefficients, with errors from its linear approximation.

        Parameters
        ----------
        function : callable
            Takes coefficients in the form of `params`. Returns a number, a vector, a Series or a dict.
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns of `summary_frame`, with a row for each value. Each is tested against zero.
        """
        return delta_method(self._coefficients, lambda b: function(self._by_name(b))).summary_frame(alpha)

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
