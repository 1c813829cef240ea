"""Reading columns from the user's frame, and matching rows by label."""

import difflib
from collections.abc import Hashable, Iterable, Mapping
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import joint_codes, representatives
from .columns import EXACT_FLOAT, Column, Names, any_missing, clean, if_any, name_list


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas view of a pandas, Polars or Arrow frame, a dict of columns or a record array."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_arrow") or hasattr(data, "to_batches"):
        table = data.to_arrow() if hasattr(data, "to_arrow") else data
        return unlabelled(table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True))
    if not isinstance(data, Mapping) and not getattr(getattr(data, "dtype", None), "names", None):
        raise DataError(f"data must be a DataFrame or a dict of columns, not {type(data).__name__}.")
    values = list(data.values()) if isinstance(data, Mapping) else [data]
    try:
        frame = pd.DataFrame(data if any(map(pd.api.types.is_list_like, values)) else [data])
    except ValueError as error:
        raise DataError(f"data must have columns of one length: {error}") from error
    for name, value in data.items() if isinstance(data, Mapping) else ():
        # Beside a missing value, pandas rounds long integers to floats.
        if isinstance(value, list) and frame[name].dtype == float and frame[name].abs().max() >= EXACT_FLOAT:
            frame[name] = np.array(value, object)
    return frame if any(isinstance(value, pd.Series) for value in values) else unlabelled(frame)


def unlabelled(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark a frame of our own making, whose index only counts the rows."""
    frame.attrs["unlabelled"] = True
    return frame


def has_labels(value: Any) -> bool:
    """Whether it has an index that the user gave it."""
    return isinstance(value, pd.Series | pd.DataFrame) and "unlabelled" not in value.attrs


def has_column(data: pd.DataFrame, name: Hashable) -> bool:
    """Whether a column or a level of the index has this name."""
    return name in data.columns or (name is not None and name in data.index.names)


@singledispatch
def read(data: pd.DataFrame, name: Hashable) -> Column:
    """The column, or level of the index, of that name."""
    if not isinstance(name, Hashable):
        raise DataError(
            f"Expected the name of a column, not {type(name).__name__}. Put it in the data first."
        )
    if name in data.columns:
        values = data[name]
        if values.ndim > 1:
            raise DataError(
                f"The data have {values.shape[1]} columns called {name!r}. Rename or drop the others."
            )
        return clean(values, name)
    if has_column(data, name):
        return clean(data.index.get_level_values(name), name)
    raise DataError(f"There is no column {name!r}. {suggestion(str(name), data.columns)}")


def read_numeric(data: pd.DataFrame) -> dict[Hashable, Column]:
    """The float64 and int64 columns of a small frame of numbers, at the cost of two. Otherwise none."""
    rows, width = data.shape
    if width > 32 or rows * width > 2**14 or not data.columns.is_unique:
        return {}
    dtypes = data.dtypes.values.tolist()
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
        return {}
    block, columns = np.array(data.values.T, float, order="C"), {}
    for name, dtype, values, largest in zip(
        data.columns.tolist(), dtypes, block, abs(block).max(1, initial=0)
    ):
        if dtype == np.float64:
            columns[name] = Column(
                str(name), "float", values, None, None if largest >= 0 else np.isnan(values)
            )
        elif dtype == np.int64 and largest < EXACT_FLOAT:
            columns[name] = Column(str(name), "int", values.astype(int))
    return columns


def suggestion(name: str, columns: Iterable[Hashable]) -> str:
    """Point to the column that a mistyped name may mean."""
    names = {str(column).lower(): str(column) for column in columns}
    close = difflib.get_close_matches(name.lower(), names, n=1)
    if close:
        match = names[close[0]]
        return f"Did you mean {match!r}?" + (
            "" if match.isidentifier() else f" In a formula, write Q({match!r})."
        )
    return (
        f"The columns are {listing(names.values(), 12)}." if names else "Pass a frame that has it as data=."
    )


def read_labels(data: pd.DataFrame, names: Names) -> Column:
    """One column, or the combinations of several as tuples."""
    columns = [read(data, name) for name in name_list(names)]
    if len(columns) == 1:
        return columns[0] if columns[0].original is None else columns[0].as_levels()
    if not columns:
        raise DataError("An empty list names no column.")
    complete = ~any_missing(columns, len(data))
    codes = np.full(len(data), -1)
    levels: list[tuple] = []
    if complete.any():
        codes[complete] = joint_codes([column[complete].codes() for column in columns], complete.sum())
        first = np.flatnonzero(complete)[representatives(codes[complete])]
        levels = list(zip(*(column[first].labels().tolist() for column in columns)))
    name = ":".join(column.name for column in columns)
    return Column(name, "category", codes, pd.Index(levels, tupleize_cols=False), if_any(~complete))


def read_numbers(data: pd.DataFrame, names: Names) -> Column:
    """Several numeric columns side by side."""
    columns = [read(data, name) for name in name_list(names)]
    complete = ~any_missing(columns, len(data))
    values = np.full((len(data), len(columns)), np.nan)
    values[complete] = np.column_stack([column[complete].numbers() for column in columns])
    return Column(", ".join(column.name for column in columns), "float", values, None, if_any(~complete))


def match_rows(labels: pd.Index, index: pd.Index, what: str) -> Array:
    """The position among `labels` of each of the data's row labels."""
    if labels.equals(index):
        return np.arange(len(index))
    if not (labels.is_unique and index.is_unique):
        raise DataError(
            f"{what} cannot be matched to the rows by label, as labels repeat. "
            "Give it the data's own index, or pass a plain array in row order."
        )
    positions = labels.get_indexer(index)
    if (positions < 0).any():
        raise DataError(
            f"The labels of {what} do not match the data's index: it lacks {listing(index[positions < 0])} "
            f"and has {listing(labels, 3)}. Relabel it, or pass a plain array in row order."
        )
    return positions


def align(labels: pd.Index, data: pd.DataFrame, what: str) -> Array:
    """The position among `labels` of each row of the data: by label, or in order if the data have none."""
    if has_labels(data) or len(labels) != len(data):
        return match_rows(labels, data.index, what)
    if not labels.equals(data.index) and labels.isin(data.index).all():
        raise DataError(
            f"The labels of {what} are row numbers out of order, and the data have no labels, so it could be "
            "matched in two ways. Pass it as a plain array, in the order of the data."
        )
    return np.arange(len(data))


def read_vector(values: Any, data: pd.DataFrame, what: str) -> Column:
    """A value per row: a column name, a Series matched by label, or a vector in row order."""
    if isinstance(values, str):
        return read(data, values)
    if isinstance(values, pd.Series):
        return clean(values, what)[align(values.index, data, what)]
    if np.shape(values) != (len(data),):
        raise DataError(f"{what} has shape {np.shape(values)}, and the data have {len(data)} rows.")
    return clean(values, what)
