"""From what a user asks to predict, to the rows of a `Prediction`."""

from functools import cached_property, partial
from typing import Any

import pandas as pd

from ...data.design import Design
from ...data.partitions import is_partitioned, map_rows
from ...errors import LimitError, OptionError
from ...estimation.absorption import Absorbed
from ...linalg.lstsq import Solution
from ...sigma.families.known import Variances, Weights
from ..hypotheses.uncertainty import Uncertainty
from .blup import Prediction, estimable_means
from .newrows import FittedAgain, NewRows, placed_rows


class Predictor:
    """Reads new rows for a fit."""

    def __init__(self, uncertainty: Uncertainty, design: Design) -> None:
        self.uncertainty, self.fit, self._design = uncertainty, uncertainty.fit, design

    @cached_property
    def design(self) -> Design:
        """The design, once it is known to code new rows as it did the fitted ones."""
        head = self.fit.data.head
        self._design.require_rowwise(head.selection.variables, head.nobs, self._design.factors)
        return self._design

    def frame(self, exog: Any, data: Any) -> pd.DataFrame:
        if is_partitioned(exog):
            raise LimitError(
                "Intervals and conditional predictions need the new rows in memory. Call .compute() on them."
            )
        return self.design.frame(exog, data)

    def means(self, exog: Any, conditional: bool, data: Any) -> Any:
        """The predictions alone, which are lazy if the new rows are."""
        if is_partitioned(exog) and not conditional:
            return map_rows(exog, partial(_means, self.design, self.fit.solution, self.fit.absorbed))
        return self.prediction(exog, conditional, None, None, data).predicted_mean

    def prediction(self, exog: Any, conditional: bool, sigma: Any, weights: Any, data: Any) -> Prediction:
        supplied = [kind(own) for kind, own in ((Variances, sigma), (Weights, weights)) if own is not None]
        if len(supplied) > (exog is not None):
            raise OptionError("Pass either sigma= or weights=, and only with new rows.")
        if exog is None:
            again = FittedAgain(self.fit, self.fit.data.whole("get_prediction() without new rows"))
            return Prediction(self.uncertainty, again, conditional, self._design.is_labelled)
        new = NewRows(self.fit, self.design, self.frame(exog, data), supplied[0] if supplied else None)
        is_labelled = self.design.formula is not None or isinstance(exog, pd.DataFrame)
        return Prediction(self.uncertainty, new, conditional, is_labelled)


def _means(design: Design, solution: Solution, absorbed: Absorbed | None, frame: pd.DataFrame) -> pd.Series:
    placed = placed_rows(solution, absorbed, design, frame)
    return pd.Series(estimable_means(solution, placed.x, frame.index) + placed.offset, frame.index)
