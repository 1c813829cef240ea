"""statsmodels' names for what a fit already knows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation.fit import Fit
from ..inference.hypotheses import nested
from ..inference.hypotheses.overall import criterion
from ..inference.residuals.collinearity import condition_number, eigenvalues
from ..inference.residuals.outliers import outlier_test
from ..linalg.arrays import Array
from .checks import Checks
from .coefficients import Coefficients
from .measures import Measures


def _sandwich(cov_type: str) -> tuple[property, property]:
    return (
        property(lambda self: self.get_robustcov_results(cov_type).bse, doc=f"{cov_type} standard errors."),
        property(
            lambda self: np.asarray(self.get_robustcov_results(cov_type).cov_params()),
            doc=f"The {cov_type} covariance of the coefficients, as an array.",
        ),
    )


def _checked(restricted: Any) -> Compatibility:
    if not isinstance(restricted, Compatibility):
        raise OptionError("restricted must be a fit of this package: the result of .fit().")
    return restricted


class _Unlabelled:
    """A fit whose attributes are arrays."""

    def __init__(self, results: Any) -> None:
        self._labelled = results

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._labelled, name)
        return value.to_numpy() if isinstance(value, pd.Series | pd.DataFrame) else value


class Compatibility(Coefficients, Measures, Checks):
    HC0_se, cov_HC0 = _sandwich("HC0")
    HC1_se, cov_HC1 = _sandwich("HC1")
    HC2_se, cov_HC2 = _sandwich("HC2")
    HC3_se, cov_HC3 = _sandwich("HC3")

    _results = property(_Unlabelled, doc="What statsmodels' own functions, such as ``cov_hac``, unwrap.")

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> Self:
        """The same estimates with another covariance, without fitting again.

        Parameters
        ----------
        cov_type : str, default "HC1"
            As for `Model.fit`.
        use_t : bool, optional
            Whether tests are t and F tests, or z and χ² tests; by default as this fit was asked.
        **cov_kwds
            The ``cov_kwds`` of `Model.fit`.

        Returns
        -------
        Results
        """
        # The other rules belong to the model's own errors.
        kept = ("residual",) if use_t else ("residual", "normal")
        df = self._options.df if self._options.df in kept else "auto"
        options = replace(self._options, df=df, cov_type=cov_type, cov_kwds={**cov_kwds, "use_t": use_t})
        return type(self)(self.model, self._fit, options)

    @property
    def cov_kwds(self) -> dict[str, Any]:
        """The keywords of `cov_type`."""
        return dict(self._options.cov_kwds)

    @property
    def use_t(self) -> bool:
        """Whether the tests are t tests, and not z tests."""
        return not np.isinf(self._uncertainty.fixed_df)

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom that all tests share, such as clusters − 1; NaN if each has its own."""
        return self._uncertainty.fixed_df

    @property
    def centered_tss(self) -> float:
        """The whitened sum of squares of y about its generalized mean."""
        return self._overall.centered_tss

    @property
    def uncentered_tss(self) -> float:
        """yᵀV⁻¹y."""
        return self._overall.uncentered_tss

    @property
    def mse_model(self) -> float:
        """`ess` over `df_model`."""
        return self.ess / (self.df_model or np.nan)

    @property
    def mse_resid(self) -> float:
        """`ssr` over `df_resid`."""
        return self.ssr / (self.df_resid or np.nan)

    @property
    def mse_total(self) -> float:
        """`ess` + `ssr` over `df_model` + `df_resid`."""
        return (self.ess + self.ssr) / (self.df_model + self.df_resid or np.nan)

    @property
    def eigenvals(self) -> Array:
        """The eigenvalues of XᵀV⁻¹X, largest first."""
        return eigenvalues(self._fit)

    @property
    def condition_number(self) -> float:
        """The condition number of the whitened X, as it is scaled; infinite if it is collinear."""
        return condition_number(self._fit)

    def info_criteria(self, crit: str, dk_params: int = 0) -> float:
        """An information criterion from `llf`, counting every estimated parameter, σ² included.

        Parameters
        ----------
        crit : {"aic", "aicc", "bic", "hqic"}
        dk_params : int, default 0
            Added to the count. With -1, the numbers are statsmodels'.

        Returns
        -------
        float
        """
        return criterion(self._fit, crit, dk_params)

    def compare_f_test(self, restricted: Self) -> nested.NestedTest:
        """The F test of a smaller model, by the extra sum of squares.

        Parameters
        ----------
        restricted : Results
            A fit of the same rows with the same Σ, in which nothing but the scale is estimated.

        Returns
        -------
        statistic, pvalue, df_diff
        """
        return nested.f_between(*(fit._fit for fit in self._beside(restricted)))

    def compare_lr_test(self, restricted: Self) -> nested.NestedTest:
        """The likelihood-ratio test of a smaller model. Estimates of Σ are refitted by ML.

        Parameters
        ----------
        restricted : Results
            A fit of the same rows.

        Returns
        -------
        statistic, pvalue, df_diff
        """
        return nested.likelihood_ratio(*(fit._maximised() for fit in self._beside(restricted)))

    def compare_lm_test(
        self, restricted: Self, demean: bool = True, use_lr: bool = False
    ) -> nested.NestedTest:
        """The score test of a smaller model, which is robust if this fit has HC errors.

        Parameters
        ----------
        restricted : Results
            As for `compare_f_test`.
        demean : bool, default True
            With HC errors, whether to centre the scores for their variance.
        use_lr : bool, default False
            With HC errors, whether that variance comes from this fit's residuals.

        Returns
        -------
        statistic, pvalue, df_diff
        """
        return nested.lagrange_multiplier(self._fit, _checked(restricted)._fit, self.cov_type, demean, use_lr)

    def _beside(self, restricted: Self) -> tuple[Self, Self]:
        _checked(restricted)
        nested.warn_if_robust(self.cov_type)
        return self, restricted

    def _maximised(self) -> Fit:
        return self.model.fit("ml")._fit if self._fit.is_optimised and self.method != "ml" else self._fit

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> nested.TermTests:
        """Test that each term's coefficients are zero. Unlike `anova`, this depends on the contrast coding.

        Parameters
        ----------
        skip_single : bool, default False
            Whether to leave out terms of one column.
        extra_constraints : list of (name, hypothesis), optional
            More hypotheses, as for `f_test`.
        combine_terms : list of str, optional
            For each text, a joint test of all terms whose names hold it.
        scalar : bool
            Accepted for statsmodels' sake: the statistics are always scalars.

        Returns
        -------
        TermTests
        """
        return nested.term_tests(
            self._uncertainty, self.model._design, skip_single, extra_constraints or (), combine_terms or ()
        )

    def outlier_test(
        self,
        method: str = "bonf",
        alpha: float = 0.05,
        labels: Any = None,
        order: bool = False,
        cutoff: float | None = None,
    ) -> Any:
        """Test each row's externally studentized residual, at the fitted Σ.

        Parameters
        ----------
        method : {"bonf", "sidak", "holm", "fdr_bh"}
            The adjustment for testing every row.
        alpha : float
            Accepted for statsmodels' sake: none of these adjustments depends on it.
        labels : vector, optional
            A label for each fitted row; by default the data's.
        order : bool, default False
            Whether to put the largest residuals first.
        cutoff : float, optional
            Keep only the rows whose adjusted p-value is below this.

        Returns
        -------
        DataFrame or ndarray
            The columns ``student_resid, unadj_p`` and, for the default method, ``bonf(p)``.
        """
        residuals = pd.Series(self.get_influence().resid_studentized_external)
        table = outlier_test(
            self._fit, residuals if labels is None else residuals.set_axis(labels), method, order, cutoff
        )
        return table if self._is_labelled or labels is not None else table.to_numpy()
