"""Meta-analysis: fits in which a term of Σ holds exact sampling variances."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array
from ..linalg.lstsq import invert_upper, stacked, triangle
from ..sigma.covariance import Covariance
from .distributions import chi2_pvalue


def require_exact(fit: Fit, purpose: str) -> None:
    if not fit.covariance.is_exact:
        raise OptionError(
            f"{purpose} needs exact sampling variances in Σ, as in Known('v', exact=True) + Identity()."
        )


def _terms(covariance: Covariance, exact: bool) -> Covariance:
    """The sampling errors' part of Σ, or the true effects'."""
    return covariance.only([term for term in covariance.terms if term.is_exact == exact])


def heterogeneity(fit: Fit) -> pd.Series:
    """Q from the fit with sampling errors alone, and τ² against Higgins and Thompson's typical variance."""
    require_exact(fit, "heterogeneity()")
    triangles, pulls, precisions, variances = zip(*fit.map(_sums))
    r, df = stacked(triangles), fit.df_resid
    q, tau2 = (r[-1, -1] ** 2 if df else 0.0), sum(variances) / fit.data.nobs
    # The typical sampling variance is df / tr P, with P = W − WX(XᵀWX)⁻¹XᵀW.
    trace = sum(precisions) - np.square(stacked(pulls) @ invert_upper(r[:-1, :-1])).sum()
    is_common = all(term.is_exact for term in fit.covariance.terms)
    h2 = (q if is_common else df + tau2 * trace) / (df or np.nan)
    i2 = 1 - 1 / np.maximum(h2, 1)
    return pd.Series({"Q": q, "df": df, "pvalue": chi2_pvalue(q, df), "tau2": tau2, "I2": i2, "H2": h2})


def _sums(rows: FittedRows) -> tuple[Array, Array, float, float]:
    """With W the sampling precision: the triangles of W^½[X r] and WX, tr W, and the sum of τ²."""
    sample, basis = rows.sample, rows.basis
    factor = replace(sample, covariance=_terms(sample.covariance, exact=True)).solver.factor(rows.theta)
    between = _terms(sample.covariance, exact=False).at(rows.theta).variance(sample.rows)
    return (
        triangle(factor.whiten(np.column_stack([basis, rows.residual]))),
        triangle(factor.solve(basis)),
        float(factor.precision_diagonal().sum()),
        float(between.sum()),
    )
