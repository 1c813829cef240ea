"""Residuals, and checks on them."""

from operator import attrgetter
from typing import Any

import pandas as pd

from ..data.columns import Names
from ..errors import DataError
from ..estimation.fit import FittedRows
from ..inference.residuals.autocorrelation import acf, pacf
from ..inference.residuals.deletion import require_regular
from ..inference.residuals.diagnostics import residual_tests
from ..inference.residuals.influence import Influence, cross_validate
from ..inference.residuals.variogram import variogram
from .base import Base


class Checks(Base):
    @property
    def fittedvalues(self) -> Any:
        """Xβ̂."""
        return self._by_row(attrgetter("fitted"))

    @property
    def resid(self) -> Any:
        """y − Xβ̂."""
        return self._by_row(attrgetter("residual"))

    @property
    def wresid(self) -> Any:
        """The whitened residuals, whose squares add up to `ssr`."""
        return self._by_row(attrgetter("whitened_residual"), needs_groups=True)

    @property
    def resid_pearson(self) -> Any:
        """Each residual over its own fitted standard deviation. They stay correlated."""
        return self._by_row(attrgetter("pearson_residual"))

    @property
    def resid_normalized(self) -> Any:
        """`wresid` over σ̂: nearly independent and standard normal if the model is right."""
        return self._by_row(attrgetter("normalized_residual"), needs_groups=True)

    def _residuals_for(self, purpose: str) -> FittedRows:
        if self._fit.is_degenerate:
            raise DataError(f"The model fits every row exactly, which leaves no residuals for {purpose}.")
        require_regular(self._fit, purpose)
        return self._fit.rows(purpose)

    def acf(
        self,
        nlags: int | None = None,
        resid: str = "normalized",
        alpha: float = 0.05,
        *,
        time: Any = None,
        group: Any = None,
    ) -> pd.DataFrame:
        """The autocorrelation of the residuals, within groups and with gaps counted.

        Parameters
        ----------
        nlags : int, optional
            The longest lag; by default 10·log₁₀ n, and at most 24.
        resid : {"normalized", "pearson"}
            Normalised residuals show what Σ has missed; Pearson's show what it should describe.
        alpha : float, default 0.05
            One minus the coverage of the band.
        time, group : str or vector, optional
            They define the series, as for `AR1`. By default Σ's own, or else the order of the rows.

        Returns
        -------
        DataFrame
            By lag: ``acf``, the value that the ``fitted`` Σ implies, the band ``lower`` to ``upper``
            for independent residuals, and the number of ``pairs``.
        """
        return acf(self._residuals_for("acf()"), nlags, resid, alpha, time, group)

    def pacf(
        self,
        nlags: int | None = None,
        resid: str = "normalized",
        alpha: float = 0.05,
        *,
        time: Any = None,
        group: Any = None,
    ) -> pd.DataFrame:
        """The partial autocorrelation of the residuals, from `acf` by Durbin and Levinson's recursion.

        Parameters
        ----------
        nlags, resid, alpha, time, group
            As for `acf`.

        Returns
        -------
        DataFrame
            As from `acf`, with ``pacf`` in place of ``acf``. It is NaN from a lag that has no pairs, or
            too few to give a correlation between −1 and 1.
        """
        return pacf(self._residuals_for("pacf()"), nlags, resid, alpha, time, group)

    def variogram(
        self,
        coords: Names | None = None,
        bins: Any = 15,
        max_distance: float | None = None,
        resid: str = "pearson",
        metric: str = "euclidean",
        *,
        group: Any = None,
        direction: Any = None,
        tolerance: float = 22.5,
    ) -> pd.DataFrame:
        """The semivariance of the residuals by distance, within groups, from up to a million pairs.

        Parameters
        ----------
        coords : str or list of str, optional
            Coordinates. By default, Σ's own distance in space, time or a tree.
        bins : int or sequence of float, default 15
            The number of bins of equal width, or edges, between which a bin holds its upper one.
        max_distance : float, optional
            By default the largest distance or, in space, half of it.
        resid : {"pearson", "normalized", "response"}
            ``"response"`` gives semivariances in the squared units of the data.
        metric : {"euclidean", "haversine"}
            The distance between `coords`.
        group : str, list of str, vector or False, optional
            Only rows of one group are paired: by default, of one of Σ's. False pairs all rows.
        direction : float or sequence of float, optional
            Gives a variogram for each angle, in degrees counterclockwise from the first coordinate's axis.
        tolerance : float, default 22.5
            How many degrees a pair may lie on either side of a direction.

        Returns
        -------
        DataFrame
            By bin: the ``direction`` if one is asked for, the mean ``distance``, the ``semivariance``,
            the value that the ``fitted`` Σ implies, and the number of ``pairs``.
        """
        rows = self._residuals_for("variogram()")
        return variogram(rows, coords, bins, max_distance, resid, metric, group, direction, tolerance)

    def diagnostics(
        self,
        lags: int | None = None,
        *,
        time: Any = None,
        group: Any = None,
        neighbors: Any = None,
        on: str | None = None,
    ) -> pd.DataFrame:
        """Tests on the normalised residuals.

        Durbin-Watson (near 2 is good; it has no p-value) and Ljung-Box follow the series of `acf`. They are
        left out where rows lie in space or on a tree, and have no time. Moran's I needs a map of areas.
        Breusch-Pagan is Koenker's form, on the columns of X. Jarque-Bera tests normality.

        Parameters
        ----------
        lags : int, optional
            For Ljung-Box. By default 10 or two seasons, at most n / 5, and at least one season.
        time, group : str or vector, optional
            As for `acf`.
        neighbors, on : optional
            As for `Areal`, whose own are the default. Each row of the weights is divided by its sum.

        Returns
        -------
        DataFrame
            The columns ``statistic, df, pvalue``, by test.
        """
        return residual_tests(self._residuals_for("diagnostics()"), lags, time, group, neighbors, on)

    def cross_validate(self, groups: Any = None) -> pd.DataFrame:
        """Predict each row from all others, with β estimated again and Σ held as fitted.

        Parameters
        ----------
        groups : str, list of str, vector or True, optional
            Leave out each of these groups or folds in place of single rows; True means Σ's own groups.

        Returns
        -------
        DataFrame
            By row: the ``observed`` and ``predicted`` response, the ``se`` of their difference, and the
            difference over that, ``z``.
        """
        self._residuals_for("cross_validate()")
        return cross_validate(self._fit, groups)

    def get_influence(self, groups: Any = None) -> Influence:
        """Leverage, leave-one-out residuals, Cook's distance and DFBETAS, at the fitted Σ.

        Parameters
        ----------
        groups : str, list of str, vector or True, optional
            Delete these groups in place of single rows; True means the structure's own.

        Returns
        -------
        Influence
        """
        self._residuals_for("get_influence()")
        return Influence(self._fit, self.model.exog_names, self._is_labelled, groups)
