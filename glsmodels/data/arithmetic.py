"""Columns as pandas values, and arithmetic on them that does not overflow."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from .columns import EXACT_FLOAT, Column


def operand(column: Column, index: pd.Index) -> Any:
    """The column as an expression sees it: a Series, in the precision in which it arrived."""
    values, missing = column.values, column.missing
    if np.ndim(values) > 1:
        return values if missing is None else np.where(missing[:, None], np.nan, values)
    if column.kind in ("category", "ordered"):
        values = pd.Categorical.from_codes(values, column.levels, ordered=column.kind == "ordered")
    elif column.kind == "text" or column.original is not None:
        values = column.labels()
    elif column.precision:
        values = values.astype(column.precision)
    elif missing is not None and column.kind == "bool":
        values = pd.arrays.BooleanArray(values, missing)
    elif missing is not None and column.kind == "int" and abs(values).max() >= EXACT_FLOAT:
        values = pd.arrays.IntegerArray(values, missing)
    series = pd.Series(values, index, name=column.name, copy=True)
    return series if missing is None else series.mask(missing)


def numbers_or_operand(column: Column, index: pd.Index) -> Any:
    """Complete numbers as an array, and any other column as `operand` gives it."""
    if (
        column.kind not in ("float", "int", "bool")
        or column.missing is not None
        or column.original is not None
    ):
        return operand(column, index)
    return column.values.astype(column.precision) if column.precision else column.values


def as_number(value: Any) -> Any:
    """Booleans as 0 and 1."""
    if _kind(value) != "b":
        return value
    return value.astype(np.int64 if isinstance(value.dtype, np.dtype) else "Int64")


def widened(value: Any, kinds: str = "biuf") -> Any:
    """An array of one of these `kinds` of dtype as float64."""
    if _kind(value) not in kinds or value.dtype == np.float64:
        return value
    return value.astype("Float64" if isinstance(value.dtype, pd.BooleanDtype) else float)


def exactly(function: Callable[..., Any], values: Sequence[Any], kinds: str = "iu") -> Any:
    """The function's value, or its mathematical value if narrow numbers overflow on the way.

    Overflow cannot be seen from inside a function, so arrays of these `kinds` of dtype are tried as
    floats too. Where the results differ, Python's unbounded integers decide.
    """
    present = {_kind(value) for value in values}
    try:
        result = function(*values)
    except ArithmeticError, AttributeError, TypeError, ValueError:
        if present & set("iuO"):  # such as an integer to a negative power
            with suppress(Exception):
                return function(*(widened(value, "iuO") for value in values))
        raise
    if _kind(result) not in "biuf" or any(result is value for value in values):
        return result
    if _kind(result) == "f" and result.dtype.itemsize < 8 and np.isinf(result).any():
        kinds += "f"
    if present.isdisjoint(kinds):
        return result
    try:
        rough = function(*(widened(value, kinds) for value in values))
    except Exception:  # it needs integers as such: they are positions or keys
        return result
    if _kind(rough) not in "biuf" or np.shape(rough) != np.shape(result) or are_close(rough, result):
        return result
    if "f" not in kinds and not np.isinf(np.asarray(rough, float)).any():
        with suppress(Exception):
            return _narrowed(function(*(v.astype(object) if _kind(v) in kinds else v for v in values)))
    return rough


def are_close(a: Any, b: Any) -> bool:
    """Whether two arrays of numbers differ by no more than rounding."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    return bool((a == b).all() or np.allclose(a, b, rtol=1e-10, atol=0, equal_nan=True))


def _narrowed(value: Any) -> Any:
    """Python's numbers as NumPy's: integers if they fit, else floats."""
    array = np.array(np.asarray(value).tolist())
    array = array if array.dtype.kind in "bi" else array.astype(float)
    return pd.Series(array, value.index) if isinstance(value, pd.Series) else array[()]


def _kind(value: Any) -> str:
    """The kind of an array's dtype, where "O" is Python's numbers; "-" for anything else."""
    if not isinstance(value, pd.Series | np.ndarray | np.generic | pd.Index):
        return "-"
    if value.dtype.kind != "O":
        return value.dtype.kind
    return "O" if value.dtype == object and value.size and isinstance(np.ravel(value)[0], Number) else "-"
