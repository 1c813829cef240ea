"""The fitted Σ and its whitener, for the rows and in the shapes that users name."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from ..estimation.fit import Fit
from ..linalg.arrays import Array
from .theory import dense_v

#: Gives a value for each fitted row, from what a user passed under this name.
type Align = Callable[[Any, str], Array]


def sigma_matrix(fit: Fit, rows: Any, align: Align) -> tuple[Array, pd.Index, pd.Index]:
    """Σ among some rows, and the labels of both axes."""
    fitted = fit.rows("sigma_matrix()")
    index = fitted.sample.selection.index
    positions = None if rows is None else _positions(index, rows, align)
    index = index if positions is None else index[positions]
    return fit.scale * dense_v(fitted, positions, "Σ", "Ask for some of the rows with rows=."), index, index


def _positions(index: pd.Index, rows: Any, align: Align) -> Array:
    labels = pd.Index(rows if pd.api.types.is_list_like(rows) else [rows])
    if isinstance(index, pd.DatetimeIndex) and labels.inferred_type == "string":
        labels = pd.DatetimeIndex(labels, tz=index.tz)
    if labels.dtype == bool and index.dtype != bool:
        return np.flatnonzero(align(rows, "rows"))
    if not (known := labels.isin(index)).all():
        raise DataError(f"These rows are not in the fit: {listing(labels[~known])}.")
    return index.get_indexer_for(labels)


def whiten(fit: Fit, a: Any, align: Align) -> Any:
    """Ta, in a's own type."""
    rows, values = fit.rows("whiten()"), align(a, "a")
    whitened = rows.factor.whiten(values.reshape(len(values), -1)).reshape(values.shape)
    if isinstance(a, pd.DataFrame):
        return pd.DataFrame(whitened, rows.sample.selection.index, a.columns)
    return (
        pd.Series(whitened, rows.sample.selection.index, name=a.name)
        if isinstance(a, pd.Series)
        else whitened
    )


def estimator_values(matrix: Any, by_row: Align, by_coefficient: Align) -> Array | None:
    """A user's p × n matrix, with both axes in the fit's order."""
    if matrix is None:
        return None
    columns = by_row(matrix.T if hasattr(matrix, "T") else np.transpose(matrix), "B transposed")
    labels = matrix.index if isinstance(matrix, pd.DataFrame) else None
    return by_coefficient(pd.DataFrame(columns, columns=labels), "B transposed").T
