"""Meta-analysis: fits in which a term of Σ holds exact sampling variances."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError, SigmaError
from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array
from ..linalg.lstsq import invert_upper, stacked, triangle
from ..sigma.covariance import Covariance
from ..sigma.families.known import Variances
from .hypotheses.distributions import chi2_pvalue, t_quantile
from .prediction.blup import Prediction
from .prediction.newrows import FittedAgain, NewRows
from .prediction.targets import Predictor
from .residuals.clusters import cluster_labels


def _require_exact(fit: Fit, purpose: str) -> None:
    if not fit.covariance.is_exact:
        raise OptionError(
            f"{purpose} needs exact sampling variances in Σ, as in Known('v', exact=True) + Identity()."
        )


def _require_q(fit: Fit, purpose: str) -> None:
    _require_exact(fit, purpose)
    if fit.mean.nullity:
        raise SigmaError(f"{purpose} needs a regular Σ. Leave out the rows that follow from the others.")


def _terms(covariance: Covariance, exact: bool) -> Covariance:
    """The sampling errors' part of Σ, or the true effects'."""
    return covariance.only([term for term in covariance.terms if term.is_exact == exact])


def heterogeneity(fit: Fit) -> pd.Series:
    """Q from the fit with sampling errors alone, and τ² against Higgins and Thompson's typical variance."""
    _require_q(fit, "heterogeneity()")
    try:
        triangles, pulls, precisions, variances = zip(
            *([_absorbed_sums(fit)] if fit.absorbed else fit.map(_sums))
        )
    except np.linalg.LinAlgError as error:
        raise SigmaError("The exact terms of Σ are singular on their own, so Q is not defined.") from error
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


def _absorbed_sums(fit: Fit) -> tuple[Array, Array, float, float]:
    """The same within the absorbed factors, which are eliminated again under W."""
    rows = fit.rows("heterogeneity() with absorbed effects")
    exact = replace(rows.sample, covariance=_terms(fit.covariance, exact=True))
    rows = replace(rows, absorbed=fit.mean.absorbing(exact, fit.theta)[1])
    root, pull, precision, between = _sums(rows)
    return root, pull, precision - np.sum(replace(rows, sample=exact).absorbed_leverage(True)), between


def new_studies(predictor: Predictor, exog: Any, data: Any, alpha: float) -> pd.DataFrame:
    """The mean, and the interval for a new row without its sampling error."""
    fit = predictor.fit
    _require_exact(fit, "prediction_interval()")
    if exog is None:
        sample = fit.data.whole("prediction_interval() without new rows")
        new: NewRows = FittedAgain(fit, replace(sample, covariance=_terms(sample.covariance, exact=False)))
    else:
        new = NewRows(fit, predictor.design, predictor.frame(exog, data), None)
        for part in _terms(fit.covariance, exact=True).parts:  # so that their columns are not asked for
            new.covariance = new.covariance.replacing(part, Variances(1.0))
        new.covariance = _terms(new.covariance, exact=False)
    prediction = Prediction(predictor.uncertainty, new, False, False)
    limits = (prediction.conf_int(obs, alpha) for obs in (False, True))
    values = np.column_stack([prediction.predicted_mean, prediction.se_mean, *limits])
    table = pd.DataFrame(values, new.index, ["estimate", "se", "lower", "upper", "pi_lower", "pi_upper"])
    is_common = exog is None and np.allclose(values, values[0], rtol=1e-9, atol=1e-9 * values[0, 1])
    return table[:1].reset_index(drop=True) if is_common else table


@dataclass(frozen=True)
class Forest:
    """What a forest plot shows."""

    #: By label: each row's estimate, lower, upper and weight.
    studies: pd.DataFrame
    #: The table of `new_studies`: one row for the pooled mean, or one for each study.
    means: pd.DataFrame
    heterogeneity: pd.Series
    response: str
    alpha: float


def forest(predictor: Predictor, response: str, labels: Any, alpha: float) -> Forest:
    fit = predictor.fit
    _require_q(fit, "plot_forest()")
    rows = fit.rows("plot_forest()")
    sample, means = rows.sample, new_studies(predictor, None, None, alpha)
    variance = _terms(sample.covariance, exact=True).at(rows.theta).variance(sample.rows)
    y, margin = sample.z[:, -1], t_quantile(alpha, np.inf) * np.sqrt(variance)
    # A pooled mean is a weighted one, with the row sums of Σ⁻¹ for weights.
    weight = (
        rows.factor.solve(np.ones((len(y), 1)))[:, 0]
        if len(means) == 1
        else 1 / rows.kernel.variance(sample.rows)
    )
    index = sample.selection.index if labels is None else cluster_labels(sample, labels).labels()
    studies = {"estimate": y, "lower": y - margin, "upper": y + margin, "weight": weight / weight.sum()}
    return Forest(pd.DataFrame(studies, index), means, heterogeneity(fit), response, alpha)
