"""The covariance and the intervals of the parameters of Σ."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ...errors import choose
from ...estimation.fit import Fit
from ...estimation.flags import BOUNDARY, RUNAWAY
from ...linalg.arrays import Array
from ...linalg.differences import slopes
from ...sigma.naming import report, report_slopes
from ..hypotheses.distributions import t_quantile
from .profile import Profile


def sigma_estimates(fit: Fit) -> pd.Series:
    entries = report(fit.covariance, fit.theta, fit.scale)
    return pd.Series({name: value for name, (value, _) in entries.items()}, dtype=float)


def _linked_errors(fit: Fit) -> Array:
    """A root of the covariance of the linked report: a column for each entry, NaN if it is flagged."""
    names, theta = list(report(fit.covariance, fit.theta, fit.scale)), fit.theta
    if not len(theta):
        return np.zeros((1, len(names)))
    moving = [*fit.free, len(theta)][: len(fit.uncertainty)]
    changes = report_slopes(fit.covariance, theta, fit.scale, np.eye(len(theta) + 1)[moving])
    errors = np.vstack([fit.uncertainty.T @ changes, np.zeros(len(names))])
    return np.where([name in fit.flags or fit.lacks_information for name in names], np.nan, errors)


def sigma_covariance(fit: Fit) -> pd.DataFrame:
    """By the observed information, on the natural scale: 0 for a fixed parameter, NaN for a flagged one."""
    entries, errors = report(fit.covariance, fit.theta, fit.scale), _linked_errors(fit)
    for own, (value, link) in zip(errors.T, entries.values()):
        if np.isfinite(own).all() and own.any():
            own *= slopes(link.value, np.array(link.theta(value)), np.ones(1))
    return pd.DataFrame(errors.T @ errors, list(entries), list(entries))


def sigma_intervals(
    fit: Fit, alpha: float, method: str = "wald", names: Collection[str] | None = None
) -> pd.DataFrame:
    """Wald intervals on the scale of each link, as in nlme, or profile ones, which an edge always gets."""
    is_profile = choose("method", method, ("wald", "profile")) == "profile"
    entries, width = report(fit.covariance, fit.theta, fit.scale), t_quantile(alpha, np.inf)
    errors = np.full(len(entries), np.nan) if is_profile else np.linalg.norm(_linked_errors(fit), axis=0)
    limits, profile = {}, None
    with np.errstate(all="ignore"):
        for i, (name, (value, link)) in enumerate(entries.items()):
            if names is not None and name not in names:
                continue
            limits[name] = np.full(2, np.nan)
            if errors[i] > 0:
                limits[name] = link.value(link.theta(value) + np.array([-width, width]) * errors[i])
            elif fit.is_optimised and (is_profile or fit.flags.get(name) in (BOUNDARY, RUNAWAY)):
                profile, linked = profile or Profile(fit, float(width**2)), link.theta(np.float64(value))
                ends = [
                    value if sign * linked == np.inf else profile.limit(i, link, sign) for sign in (-1, 1)
                ]
                limits[name] = np.sort(ends) if not np.isnan(ends).any() else limits[name]
    return pd.DataFrame(np.reshape(list(limits.values()), (-1, 2)), list(limits), ["lower", "upper"])
