"""Intervals for the parameters of Σ."""

import numpy as np
import pandas as pd

from ..estimation.fit import Fit
from ..sigma.naming import report, report_slopes
from .distributions import t_quantile


def sigma_intervals(fit: Fit, alpha: float) -> pd.DataFrame:
    """Wald intervals on the scale of each parameter's link, as in nlme; NaN if it is fixed or flagged."""
    covariance, theta, scale = fit.covariance, fit.theta, fit.scale
    entries, width = report(covariance, theta, scale), t_quantile(alpha, np.inf)
    limits = np.full((len(entries), 2), np.nan)
    if len(theta):
        moving = [*fit.free, len(theta)][: len(fit.uncertainty)]
        slopes = report_slopes(covariance, theta, scale, np.eye(len(theta) + 1)[moving])
        errors = np.linalg.norm(fit.uncertainty.T @ slopes, axis=0)
        with np.errstate(over="ignore"):
            for row, (name, (value, link)), error in zip(limits, entries.items(), errors):
                if error > 0 and name not in fit.flags:
                    row[:] = link.value(link.theta(value) + np.array([-width, width]) * error)
    return pd.DataFrame(limits, list(entries), ["lower", "upper"])
