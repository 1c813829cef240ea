"""Models with a lagged response, where the estimates of β and θ are correlated even in large samples."""

from collections.abc import Sequence

import numpy as np

from ...errors import EstimabilityWarning, OptionError, listing, warn
from ...estimation.fit import Fit
from ...linalg.differences import slopes
from ..hypotheses.uncertainty import Uncertainty
from .nearby import Nearby

#: Each series starts at a response that is correlated with its errors. The bias from that is small
#: beside the standard error if the series are this many times as long as they are many.
LENGTH_PER_SERIES = 25

REMEDY = "Use independent errors and more lags, as in y ~ lag(y) + lag(y, 2) + x + lag(x)."


def check_lags(fit: Fit, names: Sequence[str], cov_type: str) -> None:
    """Refuse what no standard error can mend. `names` are the columns that hold earlier responses."""
    covariance, is_system = fit.covariance, fit.data.head.records is not None
    is_serial = any("time" in leaf.structure.roles() for leaf in covariance.kernels)
    count = 1 if is_system else fit.block_count
    are_short = count > 1 and fit.size < LENGTH_PER_SERIES * count**2
    cause = f"The lagged response {listing(names)} is correlated with serially correlated errors"
    if is_serial and are_short:
        raise OptionError(f"{cause}, which biases a fit of {count:,} short series. {REMEDY}")
    if is_serial and (fit.method == "two-step" or cov_type != "nonrobust"):
        raise OptionError(
            f"{cause}, so it needs the joint likelihood: method='reml' or 'ml', and cov_type='nonrobust'."
        )
    if are_short:
        warn(
            f"If Σ's groups are the series of the lagged response {listing(names)}, it is correlated with "
            "their effects, and its coefficient is too large. Add each one's first response as a covariate.",
            EstimabilityWarning,
        )


def allow_for_lags(uncertainty: Uncertainty) -> None:
    """Add what the error in θ̂ does to β̂, which gives the covariance of the joint observed information."""
    fit = uncertainty.fit
    directions = np.eye(len(fit.theta))[fit.free]
    changes = slopes(Nearby(fit).shift, fit.theta, directions, 1e-4).reshape(-1, fit.solution.rank)
    spread = fit.uncertainty[: len(fit.free)].T @ changes
    uncertainty.cov, uncertainty.is_dynamic = uncertainty.cov + spread.T @ spread, True
