"""The model as a whole, against a constant."""

from functools import cached_property, partial

import numpy as np

from ...data.design import Design
from ...errors import OptionError, choose
from ...estimation.fit import Fit, FittedRows
from ...estimation.sample import Dataset, Sample
from ...linalg.arrays import Array
from ...linalg.lstsq import Solution, stacked, triangle
from .contrasts import JointTest, chi2_test, joint_test
from .uncertainty import Uncertainty


class Overall:
    """Whitened sums of squares and the overall test. `has_constant` overrules the search for a constant."""

    def __init__(self, uncertainty: Uncertainty, design: Design, has_constant: bool | None = None) -> None:
        self.uncertainty, self.fit, self.design = uncertainty, uncertainty.fit, design
        self._has_constant = has_constant

    @cached_property
    def constant(self) -> Array | None:
        """c with Xc = 1, on the basis columns, if X spans a constant that constraints leave free."""
        solution = self.fit.solution
        if self._has_constant is False or self.fit.absorbed:
            return None
        if () in self.design.terms and not self.fit.mean.is_constrained:
            return solution.functions[:, 0]
        return constant_direction(self.fit.data, solution.kept, solution.substitution)

    @property
    def _is_shifted(self) -> bool:
        """Whether constraints rule out β = 0, so that the model does not hold the one it is set against."""
        substitution = self.fit.mean.substitution
        return substitution is not None and bool(substitution[:-1, -1].any())

    @property
    def _splits_response(self) -> bool:
        """Whether the solution's effects and residuals add up to y."""
        return not (self.fit.absorbed or self._is_shifted)

    @property
    def k_constant(self) -> int:
        return int(bool(self._has_constant or self.fit.absorbed or self.constant is not None))

    @property
    def df_model(self) -> int:
        return self.fit.rank - self.k_constant

    @cached_property
    def ess(self) -> float:
        """What the model explains, beyond a constant if it has one."""
        solution = self.fit.solution
        effects = solution.effects
        if not self._splits_response:
            return (self.centered_tss if self.k_constant else self.uncentered_tss) - solution.rss
        if self.constant is not None:
            ones = solution.design[:, solution.kept] @ self.constant
            effects = effects - ones * (ones @ effects) / (ones @ ones)
        elif self.k_constant:
            return self.centered_tss - solution.rss
        return float(effects @ effects)

    @property
    def centered_tss(self) -> float:
        if self.constant is not None and self._splits_response:
            return self.ess + self.fit.solution.rss
        return float(self._response[1] ** 2)

    @cached_property
    def _response(self) -> Array:
        """The whitened y along the whitened constant, and across it."""
        return stacked(self.fit.map(_ones_and_response))[:, 1]

    @property
    def uncentered_tss(self) -> float:
        solution = self.fit.solution
        if not self._splits_response:
            return float(self._response @ self._response)
        return float(solution.effects @ solution.effects) + solution.rss

    @property
    def rsquared(self) -> float:
        total = self.ess + self.fit.solution.rss
        return self.ess / total if total > 1e-28 * self.uncentered_tss else np.nan

    @property
    def rsquared_adj(self) -> float:
        df_resid = self.fit.df_resid
        return 1 - (df_resid + self.df_model) / (df_resid or np.nan) * (1 - self.rsquared)

    @cached_property
    def test(self) -> JointTest:
        """The F test that the mean is constant or, without a constant, zero. Absorbed effects stay."""
        solution, constant = self.fit.solution, self.constant
        if self._is_shifted:
            return JointTest(np.nan, np.nan, solution.rank - (constant is not None), np.nan)
        matrix = np.eye(solution.rank)
        if constant is not None:
            pivot = abs(constant * solution.norms[solution.kept]).argmax()
            matrix[:, pivot] -= constant / constant[pivot]
            matrix = np.delete(matrix, pivot, axis=0)
        rows, distance = (matrix @ a[solution.kept] for a in (solution.root, solution.coefficients))
        return joint_test(self.uncertainty, rows, distance)


def constant_direction(data: Dataset, kept: Array, substitution: Array | None = None) -> Array | None:
    """c with Xc = 1, on the columns `kept`, if there is one."""
    ones = Solution.of(stacked(data.map(partial(_with_ones, substitution))), kept)
    return ones.coefficients[kept] if ones.rss < 1e-20 * data.nobs else None


def _with_ones(substitution: Array | None, sample: Sample) -> Array:
    z = sample.z.copy(order="F") if substitution is None else sample.z @ substitution
    z[:, -1] = 1
    return triangle(z)


def _ones_and_response(rows: FittedRows) -> Array:
    response = rows.sample.z[:, -1]
    return triangle(rows.factor.whiten(np.column_stack([np.ones(len(response)), response])))


def corrected_aic(fit: Fit) -> float:
    """Hurvich and Tsai's AICc; infinite with too few rows for the correction."""
    return criterion(fit, "aicc")


def criterion(fit: Fit, name: str, extra: int = 0) -> float:
    """The full deviance plus a penalty for every estimated parameter, and for `extra` ones."""
    n, count = fit.size, fit.parameter_count + extra
    penalties = {
        "aic": 2,
        "aicc": 2 * n / (n - count - 1) if n > count + 1 else np.inf,
        "bic": np.log(n),
        "hqic": 2 * np.log(np.log(n)) if n > 1 else np.nan,
    }
    return -2 * fit.loglikelihood(is_restricted=False) + count * penalties[choose("crit", name, penalties)]


def lack_of_fit(fit: Fit) -> JointTest:
    """For an exact Σ, rᵀΣ⁻¹r against χ²."""
    if not fit.covariance.is_exact or fit.is_optimised:
        raise OptionError(
            "The test of fit needs a Σ with nothing estimated: Known(values, exact=True). "
            "If only a term of Σ is exact, see heterogeneity()."
        )
    return chi2_test(fit.solution.rss, fit.df_resid)
