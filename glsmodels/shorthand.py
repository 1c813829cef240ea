"""statsmodels' top-level functions."""

from typing import Any

import numpy as np
import pandas as pd

from .errors import DataError, choose
from .model import GLS, OLS, WLS

ols = OLS.from_formula
"""Short for `OLS.from_formula`."""
wls = WLS.from_formula
"""Short for `WLS.from_formula`."""
gls = GLS.from_formula
"""Short for `GLS.from_formula`."""


def add_constant(data: Any, prepend: bool = True, has_constant: str = "skip") -> Any:
    """Add a column of ones, called ``const``, to a design.

    Parameters
    ----------
    data : vector, matrix, Series or DataFrame
    prepend : bool, default True
        Whether the ones come first, or last.
    has_constant : {"skip", "add", "raise"}
        What to do if a column is constant already, and not zero.

    Returns
    -------
    DataFrame or ndarray
        A copy.
    """
    action, is_labelled = (
        choose("has_constant", has_constant, ("skip", "add", "raise")),
        hasattr(data, "iloc"),
    )
    if np.ndim(data) not in (1, 2):
        raise DataError(f"add_constant takes a vector or a matrix, and this has shape {np.shape(data)}.")
    frame = pd.DataFrame(data if is_labelled else np.asarray(data), copy=True)
    numbers = frame.select_dtypes(["number", "bool"]).astype(float)
    constant = numbers.columns[
        (numbers.min() == numbers.max()) & (numbers.min() != 0) & numbers.notna().all()
    ]
    if len(constant) and action == "raise":
        raise DataError(f"Column {constant[0]!r} is constant already. Pass has_constant='skip' or 'add'.")
    if not len(constant) or action == "add":
        frame.insert(0 if prepend else frame.shape[1], "const", 1.0, allow_duplicates=True)
    return frame if is_labelled else np.array(frame)
