"""The result of a system of equations."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..data.equations import SystemDesign
from ..errors import OptionError
from ..inference import systems
from ..inference.hypotheses.contrasts import JointTest
from ..inference.hypotheses.overall import Overall
from ..inference.overview import overview
from ..inference.systems import SystemOverall, SystemPrediction
from ..linalg.arrays import Array
from ..report.summary import renamed, summary
from ..report.tables import Summary
from . import Results


class SystemResults(Results):
    """The `Results` of `SUR`. Residuals and predictions have a column for each equation.

    Other answers by row are indexed by the row and the equation.
    """

    @property
    def _system(self) -> SystemDesign:
        return self.model._design  # type: ignore[return-value]

    @cached_property
    def _overall(self) -> Overall:  # type: ignore[override]
        return SystemOverall(self._uncertainty, self.model._design)

    def _by_row(self, function: Any, needs_groups: bool = False) -> pd.DataFrame:
        index, equations = systems.stacked_data(self._fit).axes
        return self._label(function(self._rows).reshape(len(index), -1), index, equations)

    def _row_values(self, values: Any, what: str) -> Array:
        """Also from a column for each equation."""
        index, equations = systems.stacked_data(self._fit).axes
        if isinstance(values, pd.DataFrame) and set(values.columns) == set(equations):
            values = values.loc[slice(None) if values.index.equals(index) else index, equations]
        is_wide = np.shape(values) == (len(index), len(equations))
        return np.asarray(values, float).ravel() if is_wide else super()._row_values(values, what)

    def whiten(self, a: Any) -> Any:
        """As `Results.whiten`; also of values with a column for each equation, such as `resid`."""
        values = self._row_values(a, "a")
        if values.ndim == np.ndim(a):
            return super().whiten(a)
        return self._by_row(lambda rows: rows.factor.whiten(values[:, None]))

    def equations(self) -> pd.DataFrame:
        """Each equation's own measures of fit.

        Returns
        -------
        DataFrame
            The columns ``response, nobs, coefficients, rmse, rsquared``, by equation.
        """
        return systems.equation_frame(self._fit, self._system)

    @property
    def resid_cov(self) -> pd.DataFrame:
        """The fitted covariance among the equations. After two steps it is EᵀE/n of the OLS residuals."""
        return systems.equation_covariance(self._fit)

    def breusch_pagan(self) -> JointTest:
        """Breusch and Pagan's test that the equations' errors are independent, from the OLS residuals.

        Returns
        -------
        JointTest
        """
        return systems.breusch_pagan(self._fit)

    def predict(self, exog: Any = None, *, conditional: bool = False, data: Any = None) -> pd.DataFrame:
        """As `Results.predict`, with a column for each equation."""
        if exog is None and not conditional:
            return self.fittedvalues
        return self.get_prediction(exog, conditional=conditional, data=data).predicted_mean

    def get_prediction(  # type: ignore[override]
        self,
        exog: Any = None,
        *,
        conditional: bool = False,
        sigma: Any = None,
        weights: Any = None,
        data: Any = None,
    ) -> SystemPrediction:
        """As `Results.get_prediction`, with a column for each equation."""
        return systems.predict(self._uncertainty, self._system, exog, conditional, sigma, weights, data)

    def summary(
        self,
        alpha: float = 0.05,
        *,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        slim: bool = False,
    ) -> Summary:
        """As `Results.summary`, with a table for each equation and the test of independence."""
        whole = overview(self._coefficients, self._overall, str(self.model.structure), self.cov_type, alpha)
        contents = systems.by_equation(renamed(whole, yname, xname), self._fit, self._system)
        return summary(contents, title or "Seemingly unrelated regressions", slim)

    def anova(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: a system has no one order of terms."""
        raise OptionError("A system has no one list of terms. Use wald_test_terms() or f_test().")

    def marginal_means(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: a system has no one response."""
        raise OptionError("A system has several responses. Use get_prediction() at the values that you want.")

    def scan(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: a column belongs to one equation."""
        raise OptionError(
            "A column belongs to one equation of a system. Add it by update({'name': '. ~ . + x'})."
        )
