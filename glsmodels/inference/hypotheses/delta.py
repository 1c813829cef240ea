"""Smooth functions of the coefficients, by their linear approximation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...errors import OptionError
from ...linalg.arrays import Array
from ...linalg.differences import slopes
from .contrasts import Contrasts


def delta_method(coefficients: Contrasts, function: Callable[[Array], Any]) -> Contrasts:
    """The function's values, as contrasts whose rows are its gradients."""
    estimate, uncertainty = coefficients.effect, coefficients._uncertainty
    values = _as_series(function(estimate))
    error = np.linalg.norm(uncertainty.fit.solution.root, axis=1) * np.sqrt(uncertainty.fit.unbiased_scale)
    # Short beside the coefficient, where ratios and logarithms bend, and beside its standard error.
    size = np.fmin(np.maximum(abs(estimate), 1e-3 * error), np.maximum(error, 1e-3 * abs(estimate)))
    jacobian, moving = np.zeros((len(values), len(estimate))), np.isfinite(estimate) & (size > 0)
    changes = slopes(lambda b: _as_series(function(b)).to_numpy(), estimate, np.diag(size)[moving], 1e-4)
    jacobian[:, moving] = changes.T / size[moving]
    is_known = np.isfinite(values.to_numpy()) & np.isfinite(jacobian).all(axis=1)
    contrasts = Contrasts(uncertainty, np.where(is_known[:, None], jacobian, 0), values.index)
    contrasts.effect, contrasts._blank = values.to_numpy(), np.where(is_known, 0, np.nan)
    return contrasts


def _as_series(value: Any) -> pd.Series:
    try:
        return pd.Series(
            value if isinstance(value, Mapping | pd.Series) else np.atleast_1d(value), dtype=float
        )
    except (TypeError, ValueError) as error:
        raise OptionError(
            "The function of delta_method must return a number, a vector, a Series or a dict of numbers."
        ) from error
