"""What a user must be told of a fit without asking."""

import numpy as np
import pandas as pd

from ..errors import BoundaryWarning, ConvergenceWarning, EstimabilityWarning, listing, warn
from .fit import Fit
from .flags import RUNAWAY, UNIDENTIFIED, describe_flags


def warn_of_faults(fit: Fit, names: pd.Index) -> None:
    """Warn of coefficients that are not estimable, of a perfect fit, and of a search that failed."""
    solution, factors = fit.solution, fit.mean.factors
    if solution.is_deficient:
        hidden = names[~solution.is_estimable(np.eye(len(names)))]
        cause = f"collinear with the effects of {listing(factors.names)}" if factors else "collinear or empty"
        warn(
            f"X has rank {solution.rank} of {solution.freedom}: the columns {listing(hidden, 20)} are "
            f"{cause}, so their coefficients are NaN. See estimable_functions() for what can be "
            "estimated.",
            EstimabilityWarning,
        )
    if fit.is_degenerate:
        cause = "There are no residual degrees of freedom" if fit.df_resid == 0 else "The fit is perfect"
        warn(f"{cause}, so the error variance is unknown and there are no tests.", EstimabilityWarning)
    if not fit.converged:
        warn(
            "The fit did not converge. Try a simpler Σ, a nugget, or other values in start=.",
            ConvergenceWarning,
        )
    for flag, message in describe_flags(fit.flags).items():
        if flag in (RUNAWAY, UNIDENTIFIED):
            warn(message, BoundaryWarning if flag == RUNAWAY else EstimabilityWarning)
