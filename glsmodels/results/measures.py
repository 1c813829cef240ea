"""Measures of the fit as a whole."""

from functools import cached_property

import pandas as pd

from ..inference.hypotheses.comparison import information_criteria
from ..inference.hypotheses.contrasts import JointTest
from ..inference.hypotheses.overall import Overall, corrected_aic, lack_of_fit
from ..inference.meta import heterogeneity
from .base import Base


class Measures(Base):
    @cached_property
    def _overall(self) -> Overall:
        return Overall(self._uncertainty, self.model._design, self.model.hasconst)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._fit.data.nobs

    @property
    def df_resid(self) -> int:
        """n − rank X."""
        return self._fit.df_resid

    @property
    def df_model(self) -> int:
        """rank X, less 1 if X spans a constant."""
        return self._overall.df_model

    @property
    def k_constant(self) -> int:
        """1 if X spans a constant, else 0."""
        return self._overall.k_constant

    @property
    def scale(self) -> float:
        """σ² in Σ = σ²V: ssr / (n − rank X) for REML, ssr / n for ML, and 1 if a term is exact."""
        return self._fit.scale

    @property
    def ssr(self) -> float:
        """rᵀV⁻¹r, the whitened residual sum of squares."""
        return self._fit.solution.rss

    @property
    def ess(self) -> float:
        """The whitened sum of squares that the model explains, beyond a constant if it has one."""
        return self._overall.ess

    @property
    def rsquared(self) -> float:
        """The share explained of the whitened sum of squares; uncentred without a constant."""
        return self._overall.rsquared

    @property
    def rsquared_adj(self) -> float:
        """R², adjusted for the degrees of freedom."""
        return self._overall.rsquared_adj

    @property
    def fvalue(self) -> float:
        """The F statistic for all coefficients but the constant."""
        return self._overall.test.statistic

    @property
    def f_pvalue(self) -> float:
        """Its p-value."""
        return self._overall.test.pvalue

    @property
    def llf(self) -> float:
        """The full log-likelihood at the fitted parameters of Σ, with the scale profiled."""
        return self._fit.loglikelihood(is_restricted=False)

    @property
    def aic(self) -> float:
        """AIC from `llf`, counting every estimated parameter, σ² included."""
        return information_criteria(self._fit, is_restricted=False)[0]

    @property
    def aicc(self) -> float:
        """`aic` + 2k(k + 1) / (n − k − 1) for k parameters; infinite unless n > k + 1."""
        return corrected_aic(self._fit)

    @property
    def bic(self) -> float:
        """BIC from `llf`."""
        return information_criteria(self._fit, is_restricted=False)[1]

    @property
    def llf_reml(self) -> float:
        """The restricted log-likelihood, as in nlme. It compares only fits with the same X."""
        return self._fit.loglikelihood(is_restricted=True)

    @property
    def aic_reml(self) -> float:
        """AIC from `llf_reml`."""
        return information_criteria(self._fit, is_restricted=True)[0]

    @property
    def bic_reml(self) -> float:
        """BIC from `llf_reml`, with n − rank X for the sample size."""
        return information_criteria(self._fit, is_restricted=True)[1]

    def chi2_test(self) -> JointTest:
        """The test of fit for an exact Σ: rᵀΣ⁻¹r is χ² with n − rank X degrees of freedom.

        Returns
        -------
        JointTest
        """
        return lack_of_fit(self._fit)

    def heterogeneity(self) -> pd.Series:
        """How far the rows vary beyond their exact sampling variances, as metafor reports it.

        Returns
        -------
        Series
            Cochran's ``Q`` with its ``df`` and ``pvalue``; ``tau2``, the variance that the estimated
            terms of Σ add to a row, on average; ``I2``, its share of the total, as a fraction; and
            ``H2``, the total over the sampling variance. With no estimated term, ``I2`` and ``H2`` come
            from Q.
        """
        return heterogeneity(self._fit)
