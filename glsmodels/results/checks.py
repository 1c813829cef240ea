"""Residuals, and checks on them."""

from operator import attrgetter
from typing import Any

import pandas as pd

from ..data.columns import Names
from ..errors import DataError
from ..estimation.fit import FittedRows
from ..inference import diagnostics
from ..inference.influence import Influence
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
        return self._fit.rows(purpose)

    def acf(
        self,
        nlags: int | None = None,
        resid: str = "normalized",
        alpha: float = 0.05,
        *,
        time: str | None = None,
        group: Names | None = None,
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
        time, group : optional
            Columns that define the series, as for `AR1`. By default Σ's own, or else the row order.

        Returns
        -------
        DataFrame
            By lag: ``acf``, the value that the ``fitted`` Σ implies, the band ``lower`` to ``upper``
            for independent residuals, and the number of ``pairs``.
        """
        return diagnostics.acf(self._residuals_for("acf()"), nlags, resid, alpha, time, group)

    def variogram(
        self,
        coords: Names | None = None,
        bins: int = 15,
        max_distance: float | None = None,
        resid: str = "pearson",
        metric: str = "euclidean",
    ) -> pd.DataFrame:
        """The semivariance of the residuals by distance, within groups, from up to a million pairs.

        Parameters
        ----------
        coords : str or list of str, optional
            Coordinates. By default, Σ's own distance in space, time or a tree.
        bins : int, default 15
            The number of bins, of equal width.
        max_distance : float, optional
            By default the largest distance or, in space, half of it.
        resid : {"pearson", "normalized"}
        metric : {"euclidean", "haversine"}
            The distance between `coords`.

        Returns
        -------
        DataFrame
            By bin: the mean ``distance``, the ``semivariance``, the value that the ``fitted`` Σ
            implies, and the number of ``pairs``.
        """
        return diagnostics.variogram(
            self._residuals_for("variogram()"), coords, bins, max_distance, resid, metric
        )

    def diagnostics(self, lags: int | None = None) -> pd.DataFrame:
        """Four tests on the normalised residuals.

        Durbin-Watson (near 2 is good; it has no p-value) and Ljung-Box follow the series of `acf`.
        Breusch-Pagan is Koenker's form, on the columns of X. Jarque-Bera tests normality.

        Parameters
        ----------
        lags : int, optional
            For Ljung-Box; by default n / 5, and at most 10.

        Returns
        -------
        DataFrame
            The columns ``statistic, df, pvalue``, by test.
        """
        return diagnostics.residual_tests(self._residuals_for("diagnostics()"), lags)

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
