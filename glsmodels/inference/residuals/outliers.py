"""Tests of single rows as outliers."""

import numpy as np
import pandas as pd

from ...errors import choose
from ...estimation.fit import Fit
from ..hypotheses.distributions import t_pvalue
from ..hypotheses.simultaneous import adjusted_pvalues

#: statsmodels' names for the adjustments.
METHODS = {
    "bonf": "bonferroni",
    "bonferroni": "bonferroni",
    "sidak": "sidak",
    "holm": "holm",
    "fdr_bh": "fdr",
}


def outlier_test(
    fit: Fit, studentized: pd.Series, method: str, order: bool, cutoff: float | None
) -> pd.DataFrame:
    """t tests of externally studentized residuals, adjusted for all rows."""
    method, df = choose("method", method, METHODS), np.inf if fit.covariance.is_exact else fit.df_resid - 1
    raw = t_pvalue(studentized.to_numpy(), np.array(df))
    adjusted = raw.copy()
    adjusted[~np.isnan(raw)] = adjusted_pvalues(raw[~np.isnan(raw)], METHODS[method])
    table = studentized.to_frame("student_resid").assign(**{"unadj_p": raw, f"{method}(p)": adjusted})
    table = table if cutoff is None else table[adjusted < cutoff]
    return table.sort_values("student_resid", key=abs, ascending=False) if order else table
