"""Predictions, marginal means and simulation."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import Names
from ..data.design import Design
from ..errors import LimitError, OptionError, choose, require_memory, require_whole
from ..estimation.partitioned import is_partitioned
from ..inference.means import Means, reference_grid
from ..inference.newrows import FittedAgain, NewRows, design_rows
from ..inference.prediction import Prediction, estimable_means
from ..inference.uncertainty import Uncertainty
from ..linalg.arrays import Array
from ..linalg.lstsq import Solution
from ..report import plots
from ..sigma.families.known import Variances, Weights
from .base import Base


class MarginalMeans(Means):
    """Marginal means: the model's predictions, averaged equally over the other factors."""

    def __init__(self, uncertainty: Uncertainty, matrix: Array, grid: pd.DataFrame, response: str) -> None:
        super().__init__(uncertainty, matrix, grid)
        self._response = response

    def plot(self, ax: Any = None, x: str | None = None, alpha: float = 0.05) -> Any:
        """Plot the means with their intervals.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        x : str, optional
            The factor along the axis; by default the one with the most levels. The others get a line each.
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Returns
        -------
        matplotlib.axes.Axes
        """
        x = None if x is None else choose("x", x, list(self.grid))
        return plots.plot_means(
            self.grid, Means.summary_frame(self, alpha).iloc[:, -7:], self._response, x, ax
        )


class Predictions(Base):
    @cached_property
    def _coder(self) -> Design:
        """The design, once it is known to code new rows as it did the fitted ones."""
        design, head = self.model._design, self._fit.data.head
        design.require_rowwise(head.selection.variables, head.nobs, design.factors)
        return design

    def predict(self, exog: Any = None, *, conditional: bool = False, data: Any = None) -> Any:
        """Predict the response.

        Parameters
        ----------
        exog : DataFrame, dict or matrix, optional
            New rows; by default the fitted ones.
        conditional : bool, default False
            False gives Xβ̂. True gives the best linear unbiased prediction, which also uses the
            residuals of correlated rows: a forecast, kriging, or a subject's next visit.
        data : DataFrame, optional
            For a model built from arrays, the new rows' columns that Σ names.

        Returns
        -------
        Series or ndarray
            One value for each row; NaN where it cannot be known.
        """
        if exog is None and not conditional:
            return self._by_row(lambda rows: rows.fitted)
        if is_partitioned(exog) and not conditional:
            return exog.map_partitions(partial(_means, self._coder, self._fit.solution), meta=(None, float))
        return self.get_prediction(exog, conditional=conditional, data=data).predicted_mean

    def get_prediction(
        self,
        exog: Any = None,
        *,
        conditional: bool = False,
        sigma: Any = None,
        weights: Any = None,
        data: Any = None,
    ) -> Prediction:
        """Predict the response, with standard errors and intervals.

        Parameters
        ----------
        exog, conditional, data
            As for `predict`.
        sigma, weights : float, str or vector, optional
            If Σ was supplied for the fitted rows only, the new rows' variances, or their inverses, in
            the same units. Intervals for observations need one of them.

        Returns
        -------
        Prediction
        """
        if is_partitioned(exog):
            raise LimitError(
                "Intervals and conditional predictions need the new rows in memory. Call .compute() on them."
            )
        if (sigma is not None and weights is not None) or (
            exog is None and (sigma is not None or weights is not None)
        ):
            raise OptionError("Pass either sigma= or weights=, and only with new rows.")
        if exog is None:
            new: NewRows = FittedAgain(self._fit, self._fit.data.whole("get_prediction() without new rows"))
            return Prediction(self._uncertainty, new, conditional, self._is_labelled)
        design = self._coder
        supplied = (
            Variances(sigma) if sigma is not None else Weights(weights) if weights is not None else None
        )
        new = NewRows(self._fit, design, design.frame(exog, data), supplied)
        is_labelled = design.formula is not None or isinstance(exog, pd.DataFrame)
        return Prediction(self._uncertainty, new, conditional, is_labelled)

    def marginal_means(self, factors: Names, at: Mapping[str, Any] | None = None) -> MarginalMeans:
        """The mean at each combination of some factors, as emmeans defines it.

        Other factors are weighted equally, and covariates are held at their means.

        Parameters
        ----------
        factors : str or list of str
            Variables of the formula.
        at : dict, optional
            A value, or a list of values, for any variable, in place of its mean or its levels.

        Returns
        -------
        MarginalMeans
            A mean that is not estimable is NaN.
        """
        grid, matrix = reference_grid(self._uncertainty, self._coder, factors, {} if at is None else dict(at))
        return MarginalMeans(self._uncertainty, matrix, grid, self.model.endog_names)

    def simulate(self, size: int = 1, seed: Any = None) -> Any:
        """Draw responses for the fitted rows from the normal distribution with mean Xβ̂ and the fitted Σ.

        Parameters
        ----------
        size : int, default 1
            The number of draws.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        DataFrame or ndarray
            A row for each fitted row, and a column for each draw.
        """
        require_whole("size", size, least=1)
        rows = self._fit.rows("simulate()")
        n = rows.sample.nobs
        require_memory(4 * n * size, f"Drawing {size:,} responses of {n:,} rows", "Draw fewer at a time.")
        noise = np.random.default_rng(seed).standard_normal((size, n)).T
        draws = rows.fitted[:, None] + np.sqrt(rows.scale) * rows.factor.color(noise)
        return self._label(draws, rows.sample.selection.index, pd.RangeIndex(size))


def _means(design: Design, solution: Solution, frame: pd.DataFrame) -> pd.Series:
    return pd.Series(estimable_means(solution, design_rows(design, frame), frame.index), frame.index)
