"""Random effects."""

from typing import Any

import pandas as pd

from ..inference.prediction import effects
from .base import Base


class PredictedEffects(Base):
    def ranef(self) -> pd.DataFrame:
        """The best linear unbiased predictions of the random effects.

        In a meta-analysis, the studies' own effects have the group ``"row"``, and the rows' labels as levels.

        Returns
        -------
        DataFrame
            The columns ``group, level, term, estimate, se``. As in lme4, ``se`` is the standard
            deviation of the effect given the data, with β and Σ at their estimates.
        """
        return effects.ranef(self._fit)

    @property
    def fitted_conditional(self) -> Any:
        """Xβ̂ plus the predicted random effects."""
        return self._by_row(effects.conditional_fitted, needs_groups=True)

    @property
    def resid_conditional(self) -> Any:
        """y minus `fitted_conditional`."""
        return self._by_row(effects.conditional_residual, needs_groups=True)

    def variance_components(self) -> pd.DataFrame:
        """The estimated variance of each random effect, and then of each other term of Σ.

        Returns
        -------
        DataFrame
            The ``group`` with its number of ``levels``, the ``term``, its ``variance`` and ``sd``, and
            its correlation with each earlier term of the group, as ``corr[term]``. ``share`` is the part
            of a row's variance, the intraclass correlation; NaN unless that is the same for all rows.
        """
        return effects.variance_components(self._fit)
