"""The covariance among the equations of a system."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.equations import EQUATION, RECORD
from ...errors import SigmaError, listing
from ...linalg.arrays import Array
from ..parameters import Link, Parameter
from ..rows import Rows
from ..structure import Correlation, Description, Sources, learnt
from .unstructured import Unstructured


@dataclass(frozen=True, eq=False)
class _InUnits(Link):
    """Positive numbers, on a log scale on which `units` are 0."""

    units: Array
    domain = "positive"

    def value(self, theta: Any) -> Any:
        return self.units * np.exp(theta)

    def theta(self, value: Any) -> Any:
        return np.log(value / self.units)


@dataclass(frozen=True)
class Equations(Unstructured):
    """Any covariance among the equations, whose responses are of about the size `units`."""

    units: Array = learnt()

    @classmethod
    def of(cls, names: pd.Index, units: Array) -> Self:
        return cls(EQUATION)._replace(visits=names, units=units)

    def learn(self, columns: Sources) -> Self:
        return self

    def features(self, columns: Sources) -> dict[str, Array]:
        return {"time": columns["time"].values}

    def parameters(self) -> dict[str, Parameter]:
        parameters = super().parameters()
        return parameters | {
            "ratio": replace(parameters["ratio"], link=_InUnits(self.units[1:] / self.units[0]))
        }

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        """The moments EᵀE of the residuals."""
        table = residual.reshape(-1, len(self.visits)) / self.units
        moments = table.T @ table
        sd = np.sqrt(moments.diagonal())
        if (is_exact := sd <= 1e-10 * sd.max()).any():
            raise SigmaError(
                f"The equation {listing(self.visits[is_exact])} fits every row exactly, as an identity does, "
                "so it has no errors to correlate. Drop that equation."
            )
        corr = moments / np.outer(sd, sd)
        if len(dependent := _dependent(corr, self.visits, 1e-7)):
            raise SigmaError(
                f"The residuals of the equations {listing(dependent)} are linearly dependent, so their "
                "covariance is singular: there are too few rows, or responses that add up. Drop an equation."
            )
        return {"ratio": (sd * self.units)[1:] / (sd * self.units)[0], "corr": corr}

    def singular(self, converged: bool) -> list[str]:
        if len(dependent := _dependent(np.asarray(self.corr), self.visits, 1e-7 if converged else 1e-4)):
            raise SigmaError(
                f"The likelihood is unbounded: some coefficients make the residuals of {listing(dependent)} "
                "linearly dependent, as happens with few rows. Use method='two-step', or drop an equation."
            )
        return []

    def array(self) -> Array:
        """The covariance, with 1 for the first equation's variance."""
        sd = np.append(1.0, self.ratio)
        return self.corr * np.outer(sd, sd)

    def describe(self) -> Description:
        return Description("Equations")


def _dependent(corr: Array, names: pd.Index, floor: float) -> pd.Index:
    """The equations in a combination whose variance is below the floor."""
    values, vectors = np.linalg.eigh(corr)
    return names[(abs(vectors[:, 0]) > 1e-2) & (values[0] < floor)]


@dataclass(frozen=True)
class SameRow(Correlation):
    """1 between the stacked rows that come from one row of the data: what `Identity` is to a system."""

    group: str = RECORD

    def cov(self, a: Rows, b: Rows) -> Array:
        return 1.0 * a.same(b)

    def describe(self) -> Description:
        return Description("Row")
