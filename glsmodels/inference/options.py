"""The options of a fit that bear on its tests alone."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import DataError, OptionError, choose
from ..estimation.fit import Fit
from ..linalg.arrays import Array
from .hypotheses.uncertainty import Asymptotic, KnappHartung, Supplied, Uncertainty
from .sandwiches.choice import KEYWORDS, check_keywords, sandwich
from .small_samples.automatic import Automatic
from .small_samples.dynamic import allow_for_lags, check_lags
from .small_samples.satterthwaite import KenwardRoger, Satterthwaite

DF_METHODS = ("auto", "satterthwaite", "kenward-roger", "knapp-hartung", "residual", "normal")


@dataclass(frozen=True)
class Options:
    """The keywords of `Model.fit` of the same names, checked. ``use_t`` in `cov_kwds` comes first."""

    df: str
    information: str
    cov_type: str
    cov_kwds: Any
    use_t: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.cov_kwds, Mapping | None):
            raise OptionError("cov_kwds must be a dict, as in cov_kwds={'groups': 'subject'}.")
        keywords = {name: own if callable(own) else copy(own) for name, own in (self.cov_kwds or {}).items()}
        use_t = keywords.pop("use_t", None)
        vars(self).update(
            df=choose("df", self.df, DF_METHODS),
            information=choose("information", self.information, ("observed", "expected")),
            cov_type=choose("cov_type", self.cov_type, KEYWORDS),
            cov_kwds=keywords,
            use_t=self.use_t if use_t is None else use_t,
        )
        if not isinstance(self.use_t, bool | np.bool_ | None):
            raise OptionError(f"use_t must be True, False or None, not {self.use_t!r}.")
        check_keywords(self.cov_type, keywords)
        if self.df in ("kenward-roger", "knapp-hartung") and self.cov_type != "nonrobust":
            raise OptionError(f"df={self.df!r} has its own covariance, and needs cov_type='nonrobust'.")
        if self.df == "normal" and self.use_t:
            raise OptionError("df='normal' asks for z tests, and use_t=True for t tests. Leave one out.")

    def require_method(self, is_restricted: bool) -> None:
        if self.df == "kenward-roger" and not is_restricted:
            raise OptionError("df='kenward-roger' needs method='reml' and cov_type='nonrobust'.")

    def uncertainty(self, fit: Fit, lagged: Sequence[str] = ()) -> Uncertainty:
        """The covariance of β̂ and the distribution of its tests. The `lagged` columns are responses."""
        if is_dynamic := bool(lagged and fit.covariance.kernels and fit.is_optimised):
            check_lags(fit, lagged, self.cov_type)
        own = self._by_df(fit)
        if self.use_t and np.isinf(own.fixed_df):
            own = replace(self, df="residual")._by_df(fit)
        if is_dynamic and self.cov_type == "nonrobust" and fit.method != "two-step":
            allow_for_lags(own)
        return own if self.use_t in (None, True) else Asymptotic(own)

    def _by_df(self, fit: Fit) -> Uncertainty:
        chosen = {"residual": fit.df_resid, "normal": np.inf}.get(self.df)
        if self.cov_type != "nonrobust":
            return sandwich(fit, self.cov_type, self.cov_kwds, chosen)
        if chosen is not None:
            return Uncertainty(fit, chosen)
        if self.df == "knapp-hartung":
            return KnappHartung(fit)
        is_expected, is_two_step = self.information == "expected", fit.method == "two-step"
        if is_two_step and is_expected:
            raise OptionError("information='expected' needs method='reml' or 'ml'.")
        is_moving = fit.is_optimised if is_expected or self.df == "auto" else len(fit.free) > 0
        if not is_moving or (is_two_step and self.df == "auto"):
            return Uncertainty(fit, np.inf if fit.covariance.is_exact else fit.df_resid)
        kind = {"auto": Automatic, "satterthwaite": Satterthwaite, "kenward-roger": KenwardRoger}[self.df]
        return kind(fit, is_expected)

    def for_test(self, own: Uncertainty, cov_p: Array | None, use_t: bool | None) -> Uncertainty:
        """The fit's uncertainty, with what one test asks to have otherwise."""
        if use_t and np.isinf(own.fixed_df):
            with_t = replace(self, df="auto" if self.df == "normal" else self.df, use_t=True)
            own, cov = with_t.uncertainty(own.fit), own.cov
            own.cov = cov
        elif use_t is not None and not use_t:
            own = Asymptotic(own)
        if cov_p is None:
            return own
        design = own.fit.solution.design
        if cov_p.shape != (design.shape[1],) * 2 or not np.isfinite(cov_p).all():
            raise DataError(
                f"cov_p must be a finite covariance matrix of the {design.shape[1]} coefficients."
            )
        return Supplied(own, design @ cov_p @ design.T)
