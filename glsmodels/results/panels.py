"""Absorbed effects."""

import pandas as pd

from ..inference.hypotheses import panels
from .base import Base


class Panels(Base):
    def absorbed_effects(self) -> pd.DataFrame:
        """The effects of the absorbed factors.

        The first factor's effects hold the constant. Each later factor's first level is 0, in each set
        of levels that rows connect. A row's fitted value is Xβ̂ plus the effects of its levels.

        Returns
        -------
        DataFrame
            The columns ``factor, level, estimate``, with the normalisation in ``attrs["normalisation"]``.
        """
        return panels.absorbed_effects(self._fit)

    @property
    def rsquared_within(self) -> float:
        """The share that X explains of what the absorbed factors leave. `rsquared` counts them too."""
        return panels.rsquared_within(self._fit)
