"""Intervals for the parameters of Σ."""

import numpy as np
import pandas as pd

from ..estimation.estimate import Estimate
from ..sigma.naming import report, report_slopes
from .distributions import t_quantile


def sigma_intervals(estimate: Estimate, alpha: float) -> pd.DataFrame:
    """Wald intervals on the scale of each parameter's link, as in nlme; NaN if it is fixed or flagged."""
    covariance, theta, scale = estimate.covariance, estimate.theta, estimate.scale
    entries, width = report(covariance, theta, scale), t_quantile(alpha, np.inf)
    limits = np.full((len(entries), 2), np.nan)
    if len(theta):
        moving = [*estimate.free, len(theta)][: len(estimate.uncertainty)]
        slopes = report_slopes(covariance, theta, scale, np.eye(len(theta) + 1)[moving])
        errors = np.linalg.norm(estimate.uncertainty.T @ slopes, axis=0)
        with np.errstate(over="ignore"):
            for row, (name, (value, link)), error in zip(limits, entries.items(), errors):
                if error > 0 and name not in estimate.flags:
                    row[:] = link.value(link.theta(value) + np.array([-width, width]) * error)
    return pd.DataFrame(limits, list(entries), ["lower", "upper"])
