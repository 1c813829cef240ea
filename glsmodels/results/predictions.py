"""Predictions, marginal means and simulation."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from ..data.columns import Names
from ..inference.marginal.reference_grid import reference_grid
from ..inference.meta import new_studies
from ..inference.prediction.blup import Prediction
from ..inference.prediction.simulation import simulate
from ..inference.prediction.targets import Predictor
from .base import Base
from .means import MarginalMeans


class Predictions(Base):
    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._uncertainty, self.model._design)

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
        return self._predictor.means(exog, conditional, data)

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
        return self._predictor.prediction(exog, conditional, sigma, weights, data)

    def prediction_interval(self, exog: Any = None, alpha: float = 0.05, *, data: Any = None) -> pd.DataFrame:
        """In a meta-analysis, the interval for the true effect of a new study, without sampling error.

        Parameters
        ----------
        exog : DataFrame, dict or matrix, optional
            The new studies' moderators. By default those of the fitted rows; one row if they are all alike.
        alpha : float, default 0.05
            One minus the coverage.
        data : DataFrame, optional
            As for `predict`.

        Returns
        -------
        DataFrame
            The mean's ``estimate, se, lower, upper``, and the prediction interval ``pi_lower, pi_upper``.
        """
        return new_studies(self._predictor, exog, data, alpha)

    def marginal_means(
        self,
        factors: Names = (),
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        trend: str | None = None,
    ) -> MarginalMeans:
        """The mean at each combination of some factors, as emmeans defines it.

        Covariates are held at their means. A factor that is nested in another is averaged over the
        levels that occur. Absorbed factors are averaged over like any other.

        Parameters
        ----------
        factors : str or list of str, optional
            Variables of the formula. Without any, there is one overall mean.
        at : dict, optional
            A value, or a list of values, for any variable, in place of its mean or its levels.
        weights : {"equal", "proportional"}
            Average over the other factors equally, or by how often their combinations occur.
        trend : str, optional
            A covariate. Gives the slopes in it, in place of the means.

        Returns
        -------
        MarginalMeans
            A mean that is not estimable is NaN.
        """
        grid = reference_grid(self._fit, self._predictor.design, factors, at, weights, trend)
        return MarginalMeans(self._uncertainty, *grid, self.model.endog_names, trend)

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
        rows = self._fit.rows("simulate()")
        return self._label(simulate(rows, size, seed), rows.sample.selection.index, pd.RangeIndex(size))
