"""A system's measures of fit by equation, its test of independence, and its predictions."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.equations import EquationDesign, SystemDesign
from ..estimation.fit import Fit
from ..estimation.stacked import Stacked
from ..linalg.arrays import Array
from ..sigma.naming import matrices
from ..solvers.equations import ByEquation
from .hypotheses.contrasts import JointTest, chi2_test, wald_test
from .hypotheses.overall import Overall
from .hypotheses.uncertainty import Uncertainty
from .overview import Overview
from .prediction.blup import Prediction
from .prediction.targets import Predictor


def stacked_data(fit: Fit) -> Stacked:
    assert isinstance(fit.data, Stacked)
    return fit.data


def breusch_pagan(fit: Fit) -> JointTest:
    """n times the sum of the squared correlations of the least-squares residuals, whitened by any `sigma`."""
    data = stacked_data(fit).reduced
    residuals = data.responses - data.means(fit.mean.ordinary(data)[0].coefficients)
    assert isinstance(data.solver, ByEquation)
    residuals = data.solver.base.factor(fit.theta).whiten(residuals)
    residuals = residuals / np.linalg.norm(residuals, axis=0)
    pairs = (residuals.T @ residuals)[np.triu_indices(residuals.shape[1], 1)]
    return chi2_test(data.count * float(pairs @ pairs), len(pairs))


def equation_covariance(fit: Fit) -> pd.DataFrame:
    return matrices(fit.covariance, fit.theta, fit.scale)[0].cov


def equation_frame(fit: Fit, design: SystemDesign) -> pd.DataFrame:
    """Each equation's own root mean square error and R², which ignore Σ."""
    data = stacked_data(fit)
    y, has_intercept = data.responses, [() in own.terms for own in design.designs]
    squares = np.square(y - data.means(fit.solution.coefficients)).sum(axis=0)
    columns = {
        "response": [own.response for own in design.designs],
        "nobs": data.count,
        "coefficients": [len(own.names) for own in design.designs],
        "rmse": np.sqrt(squares / data.count),
        "rsquared": 1 - squares / np.square(y - y.mean(axis=0) * has_intercept).sum(axis=0),
    }
    return pd.DataFrame(columns, design.equations)


class SystemOverall(Overall):
    """Against a constant for each equation that has one. R² is then McElroy's."""

    design: Any

    @cached_property
    def _intercepts(self) -> list[int]:
        return [i for i in self.design.intercepts if i in self.fit.solution.kept]

    @property
    def k_constant(self) -> int:
        return len(self._intercepts)

    @cached_property
    def _totals(self) -> Array:
        """The whitened squares of y about zero, and about the constants."""
        data, intercepts = stacked_data(self.fit).reduced, self.design.intercepts
        column = data.solver.factor(self.fit.theta).triangle(data.z[:, [*intercepts, -1]])[:, -1]
        return np.array([column @ column, column[-1] ** 2])

    @cached_property
    def ess(self) -> float:
        return self.centered_tss - self.fit.solution.rss

    @property
    def centered_tss(self) -> float:
        return float(self._totals[1])

    @property
    def uncentered_tss(self) -> float:
        return float(self._totals[0])

    @cached_property
    def test(self) -> JointTest:
        solution = self.fit.solution
        slopes = np.setdiff1d(solution.kept, self._intercepts)
        if self._is_shifted or not len(slopes):
            return JointTest(np.nan, np.nan, len(slopes), np.nan)
        return wald_test(
            self.uncertainty, solution.functions[np.isin(solution.kept, slopes)], np.zeros(len(slopes)), True
        )


def by_equation(whole: Overview, fit: Fit, design: SystemDesign) -> Overview:
    """The summary, with a table for each equation."""
    table, others = whole.coefficients[""], {k: v for k, v in whole.coefficients.items() if k}
    tables = {}
    for (name, own), columns in zip(equation_frame(fit, design).iterrows(), design.slices):
        title = f"{name}: {own['response']}, with RMSE {own['rmse']:.4g} and R² {own['rsquared']:.4f}"
        tables[title] = table.iloc[columns].rename(
            index=lambda label, name=name: label.removeprefix(f"{name}_")
        )
    data = stacked_data(fit)
    formulas = {f"Equation {name}": str(own.formula) for name, own in zip(design.equations, design.designs)}
    model = formulas | {label: text for label, text in whole.model.items() if label != "Formula"}
    model["Σ"] = "free among the equations" + ("" if data.is_plain else f", times {model['Σ']}")
    rows = f"{data.count:,} used in each equation, {data.dropped:,} dropped" + " for missing values" * bool(
        data.dropped
    )
    return replace(
        whole,
        model=model,
        scale=None,
        fitting=whole.fitting | {"Rows": rows},
        coefficients=tables | others,
        shares={"McElroy's R²": next(iter(whole.shares.values()))} if whole.shares else {},
        tests=whole.tests | {"Independence (Breusch–Pagan)": breusch_pagan(fit)},
    )


class SystemPrediction:
    """A `Prediction` for a system. Its attributes are frames with a column for each equation.

    Attributes
    ----------
    predicted_mean, se_mean, var_pred_mean, se_obs : DataFrame
    """

    def __init__(self, parts: list[Prediction], index: pd.Index, equations: pd.Index) -> None:
        """`parts` are one prediction for each equation, or one for their stacked rows."""
        self._parts, self._index, self._equations = parts, index, equations

    def _values(self, read: Callable[[Prediction], Any]) -> Array:
        values = np.stack([np.asarray(read(part)) for part in self._parts], axis=1)
        return values.reshape(len(self._index), len(self._equations), *values.shape[2:])

    def _frame(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self._values(lambda part: getattr(part, name)), self._index, self._equations)

    predicted_mean = property(lambda self: self._frame("predicted_mean"))
    se_mean = property(lambda self: self._frame("se_mean"))
    var_pred_mean = property(lambda self: self._frame("var_pred_mean"))
    se_obs = property(lambda self: self._frame("se_obs"))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """The limits of 1 − `alpha` intervals, by row, equation and side."""
        return self._values(lambda part: part.conf_int(obs, alpha))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns of `Prediction.summary_frame`, under each equation's name."""
        frames = [part.summary_frame(alpha) for part in self._parts]
        columns = pd.MultiIndex.from_product([self._equations, frames[0].columns])
        return pd.DataFrame(np.hstack(frames).reshape(len(self._index), len(columns)), self._index, columns)

    def __repr__(self) -> str:
        return repr(self.predicted_mean)


def predict(uncertainty: Uncertainty, design: SystemDesign, exog: Any, *options: Any) -> SystemPrediction:
    """Predict each equation as an ordinary model whose other columns are zero."""
    data, count = stacked_data(uncertainty.fit), 1 if exog is None else len(design.designs)
    views: list[Any] = [EquationDesign(design, i, data.count) for i in range(count)]
    parts = [Predictor(uncertainty, view).prediction(exog, *options) for view in views]
    index = data.axes[0] if exog is None else parts[0].predicted_mean.index
    return SystemPrediction(parts, index, design.equations)
