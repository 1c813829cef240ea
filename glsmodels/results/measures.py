"""Measures of the fit as a whole."""

from functools import cached_property

import numpy as np

from ..errors import OptionError
from ..inference.comparison import information_criteria
from ..inference.contrasts import JointTest, chi2_test
from ..inference.overall import constant_direction, explained_squares, overall_test
from ..linalg.arrays import Array
from .base import Base


class Measures(Base):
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
        return self._fit.solution.rank - self.k_constant

    @cached_property
    def _constant(self) -> Array | None:
        has_intercept = () in self.model._design.terms
        return constant_direction(self._fit, 0 if has_intercept else None)

    @property
    def k_constant(self) -> int:
        """1 if X spans a constant, else 0."""
        return int(self._constant is not None)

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
        return explained_squares(self._fit.solution, self._constant)

    @property
    def rsquared(self) -> float:
        """The share explained of the whitened sum of squares; uncentred without a constant."""
        effects = self._fit.solution.effects
        total = self.ess + self.ssr
        return self.ess / total if total > 1e-28 * (effects @ effects) else np.nan

    @property
    def rsquared_adj(self) -> float:
        """R², adjusted for the degrees of freedom."""
        return 1 - (self.nobs - self.k_constant) / (self.df_resid or np.nan) * (1 - self.rsquared)

    @cached_property
    def _overall(self) -> JointTest:
        return overall_test(self._uncertainty, self._constant)

    @property
    def fvalue(self) -> float:
        """The F statistic for all coefficients but the constant."""
        return self._overall.statistic

    @property
    def f_pvalue(self) -> float:
        """Its p-value."""
        return self._overall.pvalue

    @property
    def llf(self) -> float:
        """The full log-likelihood at the fitted parameters of Σ, with the scale profiled."""
        return self._fit.loglikelihood(is_restricted=False)

    @property
    def aic(self) -> float:
        """AIC from `llf`, counting every estimated parameter, σ² included."""
        return information_criteria(self._fit, is_restricted=False)[0]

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
        if not self._fit.covariance.is_exact or self._fit.is_optimised:
            raise OptionError("The test of fit needs a Σ with nothing estimated: Known(values, exact=True).")
        return chi2_test(self.ssr, self.df_resid)
