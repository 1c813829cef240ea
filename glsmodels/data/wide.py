"""Many columns of numbers, such as genetic markers, that are read a few at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..errors import DataError, listing
from ..linalg.arrays import Array
from .columns import Column, clean
from .frames import as_frame, has_labels, read


@dataclass(frozen=True)
class Wide:
    """Values in the type that they came in, with the labels of their rows if they have any."""

    values: Any
    names: pd.Index
    index: pd.Index | None = None

    @classmethod
    def of(cls, columns: Any, data: pd.DataFrame) -> Wide:
        """From a matrix, a frame, a vector, or the names of columns of the data."""
        columns = [columns] if isinstance(columns, str) else columns
        if isinstance(columns, list | tuple | pd.Index) and all(isinstance(name, str) for name in columns):
            values = np.array([_floats(read(data, name)) for name in columns]).reshape(-1, len(data))
            return cls(values.T, pd.Index(columns))
        if isinstance(columns, pd.Series | dict) or hasattr(columns, "columns"):
            frame = columns.to_frame() if isinstance(columns, pd.Series) else as_frame(columns)
            if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(frame.dtypes)):
                values = frame.to_numpy(None if frame.dtypes.nunique() == 1 else float)
            else:
                values = np.array([_floats(clean(series, name)) for name, series in frame.items()]).T
            return cls(values, frame.columns, frame.index if has_labels(frame) else None)
        if scipy.sparse.issparse(columns):
            return cls(scipy.sparse.csc_array(columns), pd.RangeIndex(columns.shape[1]))
        values = (
            np.ma.filled(columns.astype(float), np.nan) if np.ma.is_masked(columns) else np.asarray(columns)
        )
        if values.ndim not in (1, 2) or values.dtype.kind not in "fiub":
            raise DataError("columns must be a matrix or a frame of numbers, or the names of columns.")
        values = values.reshape(len(values), -1) if values.ndim == 1 else values
        return cls(values, pd.RangeIndex(values.shape[1]))

    @property
    def row_numbers(self) -> Any:
        """0, 1, …, under the rows' labels."""
        numbers = np.arange(self.values.shape[0])
        return numbers if self.index is None else pd.Series(numbers, self.index)

    def take(self, rows: Array, part: slice) -> Array:
        """Some rows of some columns as floats, with NaN for what is missing."""
        values = self.values[:, part]
        values = np.asarray((values.toarray() if scipy.sparse.issparse(values) else values)[rows], float)
        if np.isinf(values).any():
            names = self.names[part][np.isinf(values).any(axis=0)]
            raise DataError(
                f"The columns {listing(names)} have infinite values. Correct them, or set them to NaN."
            )
        return values


def _floats(column: Column) -> Array:
    values, known = np.full(len(column), np.nan), slice(None) if column.missing is None else ~column.missing
    values[known] = column[known].numbers()
    return values
