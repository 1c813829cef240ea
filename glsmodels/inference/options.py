"""The options of a fit that bear on its tests alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import OptionError, choose
from ..estimation.fit import Fit
from .sandwich import KEYWORDS, check_keywords, sandwich
from .uncertainty import KenwardRoger, Satterthwaite, Uncertainty


@dataclass(frozen=True)
class Options:
    """The keywords of `Model.fit` of the same names, checked."""

    df: str
    information: str
    cov_type: str
    cov_kwds: Any

    def __post_init__(self) -> None:
        if not isinstance(self.cov_kwds, Mapping | None):
            raise OptionError("cov_kwds must be a dict, as in cov_kwds={'groups': 'subject'}.")
        vars(self).update(
            df=choose("df", self.df, ("satterthwaite", "kenward-roger", "residual", "normal")),
            information=choose("information", self.information, ("observed",)),
            cov_type=choose("cov_type", self.cov_type, KEYWORDS),
            cov_kwds=dict(self.cov_kwds or {}),
        )
        check_keywords(self.cov_type, dict(self.cov_kwds or {}))

    def require_method(self, is_restricted: bool) -> None:
        if self.df == "kenward-roger" and (not is_restricted or self.cov_type != "nonrobust"):
            raise OptionError("df='kenward-roger' needs method='reml' and cov_type='nonrobust'.")

    def uncertainty(self, fit: Fit) -> Uncertainty:
        """The covariance of β̂ and the distribution of its tests."""
        chosen = {"residual": fit.df_resid, "normal": np.inf}.get(self.df)
        if self.cov_type != "nonrobust":
            robust = sandwich(fit, self.cov_type, self.cov_kwds)
            return robust if chosen is None else Uncertainty(fit, chosen, robust.cov)
        if chosen is not None:
            return Uncertainty(fit, chosen)
        if not len(fit.free):
            return Uncertainty(fit, np.inf if fit.covariance.is_exact else fit.df_resid)
        return (KenwardRoger if self.df == "kenward-roger" else Satterthwaite)(fit, np.nan)
