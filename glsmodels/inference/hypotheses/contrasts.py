"""Tests of linear combinations of the coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...errors import EstimabilityWarning, FormulaError, OptionError, listing, warn
from ...linalg.arrays import Array
from ...linalg.lstsq import Solution
from .distributions import Reference, chi2_pvalue
from .uncertainty import Uncertainty


class Printable:
    """Prints as its ``summary_frame()``."""

    def summary_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._text().to_string()

    def _repr_html_(self) -> str:
        return self._text().to_html()

    def _text(self) -> pd.DataFrame:
        """Five digits, or as many as tell an estimate from its limits."""
        frame = self.summary_frame()
        digits, text = np.full(len(frame), 5), frame.copy()
        if {"estimate", "se"} <= set(frame):
            ratio = (abs(frame["estimate"]) / frame["se"].where(frame["se"] > 0)).fillna(1).clip(100, 1e12)
            digits = np.log10(ratio.to_numpy()).astype(int) + 3
        for name in frame.select_dtypes(float):
            own = digits if name in ("estimate", "lower", "upper") else np.full(len(frame), 5)
            text[name] = [f"{x:.{count}g}".replace("nan", "NaN") for x, count in zip(frame[name], own)]
        return text


class Contrasts(Printable):
    """Estimates and t tests of the rows of Lβ = c. A row that is not estimable is NaN throughout.

    Attributes
    ----------
    effect, sd, tvalue, pvalue, df_denom : ndarray
        The estimates of Lβ, their standard errors, t statistics, two-sided p-values and degrees of freedom.
    """

    def __init__(
        self, uncertainty: Uncertainty, matrix: Array, labels: pd.Index, constants: Array | float = 0.0
    ) -> None:
        solution = uncertainty.fit.solution
        self._uncertainty, self._matrix, self._labels, self._constants = (
            uncertainty,
            matrix,
            labels,
            constants,
        )
        self._blank = np.where(solution.is_estimable(matrix), 0.0, np.nan)
        self.effect = matrix @ solution.coefficients + self._blank

    @cached_property
    def _rows(self) -> Array:
        return self._uncertainty.fit.solution.coordinates(self._matrix)

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self._uncertainty.variance(self._rows)) + self._blank

    @cached_property
    def _reference(self) -> Reference:
        return self._uncertainty.reference(self._rows)

    @cached_property
    def df_denom(self) -> Array:
        return self._reference.df + self._blank

    @property
    def tvalue(self) -> Array:
        is_testable = (self.sd > 0) & (not self._uncertainty.fit.is_degenerate)
        return (self.effect - self._constants) / np.where(is_testable, self.sd, np.nan)

    statistic = tvalue

    @property
    def pvalue(self) -> Array:
        return self._reference.pvalue(self.tvalue)

    def _multiplier(self, alpha: Any) -> Array:
        return self._reference.quantile(alpha)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The lower and upper limits of 1 − `alpha` intervals, a row each."""
        margin = self._multiplier(alpha) * self.sd
        return np.column_stack([self.effect - margin, self.effect + margin])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns ``estimate, se, df, statistic, pvalue, lower, upper``."""
        values = np.column_stack(
            [self.effect, self.sd, self.df_denom, self.tvalue, self.pvalue, self.conf_int(alpha)]
        )
        return pd.DataFrame(
            values, self._labels, ["estimate", "se", "df", "statistic", "pvalue", "lower", "upper"]
        )

    summary = summary_frame


@dataclass(frozen=True, repr=False)
class JointTest(Printable):
    """An F or χ² test.

    Attributes
    ----------
    statistic, pvalue : float
    df_num, df_denom : float
        For a χ² test, `df_denom` is its degrees of freedom too, as in statsmodels.
    distribution : {"F", "chi2"}
    """

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float
    distribution: str = "F"

    @property
    def fvalue(self) -> float:
        """The statistic on the scale of F."""
        return self.statistic if self.distribution == "F" else self.statistic / self.df_num

    def summary_frame(self) -> pd.DataFrame:
        """The test as one row."""
        dfs = (
            {"df_num": self.df_num, "df_den": self.df_denom}
            if self.distribution == "F"
            else {"df": self.df_num}
        )
        return pd.DataFrame([{self.distribution: self.statistic, **dfs, "pvalue": self.pvalue}])

    summary = summary_frame


def chi2_test(statistic: float, df: int) -> JointTest:
    return JointTest(statistic, chi2_pvalue(statistic, df), df, df, "chi2")


def joint_test(uncertainty: Uncertainty, rows: Array, distance: Array, use_f: bool = True) -> JointTest:
    """Test that `distance`, the estimate of the combinations `rows` (which are L · root), is zero."""
    lengths = np.linalg.norm(rows, axis=1)
    lengths[lengths == 0] = 1
    left, values, right = np.linalg.svd(rows / lengths[:, None], full_matrices=False)
    q = int((values > 1e-11 * values.max(initial=0)).sum())
    if q == 0 or uncertainty.fit.is_degenerate:
        return JointTest(np.nan, np.nan, q, np.nan)
    scaled = distance / lengths
    along = scaled @ left[:, :q]
    if q < len(rows):
        if abs(scaled - left[:, :q] @ along).max() > 1e-7 * max(
            abs(scaled).max(), np.sqrt(uncertainty.cov.max())
        ):
            raise FormulaError("The rows of the hypothesis contradict one another.")
        _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
        rows = sizes[:q, None] * axes[:q]
    if not np.isfinite(uncertainty.cov).all() or not uncertainty.can_test(right[:q]):
        return JointTest(np.nan, np.nan, q, np.nan)
    spread, vectors = np.linalg.eigh(right[:q] @ uncertainty.cov @ right[:q].T)
    wald = float(np.sum((along / values[:q] @ vectors) ** 2 / spread))
    if not use_f:
        return chi2_test(wald, q)
    statistic, df, pvalue = uncertainty.f_test(rows, wald)
    return JointTest(statistic, pvalue, q, df)


def wald_test(uncertainty: Uncertainty, matrix: Array, constants: Array, use_f: bool | None) -> JointTest:
    """Test Lβ = c jointly: by default by F if single tests are t tests, and by χ² if they are z tests."""
    solution = uncertainty.fit.solution
    if not solution.is_estimable(matrix).all():
        return JointTest(np.nan, np.nan, len(matrix), np.nan)
    use_f = not np.isinf(uncertainty.fixed_df) if use_f is None else use_f
    return joint_test(
        uncertainty, solution.coordinates(matrix), matrix @ solution.coefficients - constants, use_f
    )


def warn_unless_estimable(solution: Solution, matrix: Array, names: list[str]) -> None:
    hidden = matrix[~solution.is_estimable(matrix)]
    if len(hidden):
        shown = listing(combination_name(row, names) for row in hidden)
        warn(
            f"{shown} cannot be estimated, so the test is NaN. See estimable_functions().",
            EstimabilityWarning,
        )


def covariance_of(uncertainty: Uncertainty, matrix: Array) -> Array:
    """The covariance of the rows of Lβ̂; NaN for those without a standard error."""
    contrasts = Contrasts(uncertainty, matrix, pd.RangeIndex(len(matrix)))
    rows = contrasts._rows + 0 * contrasts.sd[:, None]
    cov = rows @ uncertainty.cov @ rows.T
    return (cov + cov.T) / 2


def partial_covariance(uncertainty: Uncertainty, names: pd.Index, matrix: Array | None, column: Any) -> Any:
    """The covariance of some combinations, or of the coefficients in some columns."""
    if matrix is not None:
        if column is not None:
            raise OptionError("Pass either r_matrix or column, not both.")
        return covariance_of(uncertainty, matrix)
    wanted = np.atleast_1d(column)
    positions = wanted if wanted.dtype.kind in "iu" else names.get_indexer(wanted)
    if (unknown := (positions < 0) & (positions is not wanted) | (positions >= len(names))).any():
        raise OptionError(
            f"Unknown column {listing(wanted[unknown].tolist())}. Choose from {listing(names)}."
        )
    cov = covariance_of(uncertainty, np.eye(len(names))[positions])
    return cov if np.ndim(column) else float(cov[0, 0])


def combination_name(weights: Array, names: list[str]) -> str:
    """A linear combination as text, such as ``x1 - 2*x2``."""
    text = ""
    for j in np.flatnonzero(weights):
        size = f"{abs(weights[j]):.6g}"
        text += f" {'-' if weights[j] < 0 else '+'} {'' if size == '1' else size + '*'}{names[j]}"
    return text.removeprefix(" + ").strip() or "0"


def estimable_functions(solution: Solution, names: list[str]) -> pd.DataFrame:
    """A basis of the estimable combinations, a row each."""
    return pd.DataFrame(
        solution.functions, [combination_name(row, names) for row in solution.functions], names
    )
