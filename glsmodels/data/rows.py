"""The columns of a formula, with the labels of their rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import FormulaError
from ..linalg.arrays import Array
from .columns import Column, any_missing, clean, if_any

type Columns = Mapping[str, Column]


@dataclass(frozen=True)
class Rows:
    """Some columns, and the labels of their rows."""

    columns: Columns
    index: pd.Index

    @property
    def missing(self) -> Array:
        """The rows that lack a value."""
        return any_missing(self.columns.values(), len(self.index))

    def take(self, rows: Array | slice) -> Rows:
        return Rows({name: column[rows] for name, column in self.columns.items()}, self.index[rows])


def absent(name: str, size: int) -> Column:
    """A column without any value."""
    return Column(name, "float", np.full(size, np.nan), None, np.ones(size, bool))


def per_row(value: Any, code: str, size: int) -> Any:
    """The value of an expression, unless it lacks a row for each row of the data."""
    if np.ndim(value) not in (1, 2) or len(value) != size:
        raise FormulaError(f"{code} has shape {np.shape(value)}, not a value for each of {size} rows.")
    return value


def as_column(value: Any, code: str, size: int) -> Column:
    """The value of an expression, which has a row of numbers or a label for each row."""
    if isinstance(value, Column):
        return value
    if np.ndim(per_row(value, code, size)) == 1:
        return clean(value, code)
    matrix = np.array(value, float)
    return Column(code, "float", matrix, None, if_any(np.isnan(matrix).any(axis=1)))


def agree(a: Column, b: Column) -> Array:
    """The rows in which two columns have the same value, up to rounding, or both have none."""
    gaps_a, gaps_b = any_missing([a], len(a)), any_missing([b], len(b))
    both, same = ~gaps_a & ~gaps_b, gaps_a & gaps_b
    if np.shape(a.values)[1:] != np.shape(b.values)[1:]:
        return same
    a, b = a[both], b[both]
    if "float" in (a.kind, b.kind) and {a.kind, b.kind} <= {"float", "int", "bool"}:
        x, y = (np.reshape(c.values, (len(c), -1 if len(c) else 1)).astype(float) for c in (a, b))
        # A value may be what is left of much larger ones, so rounding is also judged against the spread.
        eps, some = np.finfo(a.precision or b.precision or float).eps, y[np.isfinite(y)][:1000]
        noise = eps**0.25 * np.median(abs(some - np.median(some))) if len(some) else 0
        same[both] = np.isclose(x, y, 100 * eps, noise).all(axis=1)
    else:
        same[both] = np.asarray(a.labels(), object) == np.asarray(b.labels(), object)
    return same


def starts_alike(a: Rows, b: Rows, names: Iterable[str]) -> bool:
    """Whether the shorter rows are the first of the longer, in these columns."""
    shared = slice(min(len(a.index), len(b.index)))
    return all(agree(a.columns[name][shared], b.columns[name][shared]).all() for name in names)


def gather(column: Column, rows: Array) -> Column:
    """The column's values in these rows, and none where a row is -1."""
    if not len(column):
        return absent(column.name, len(rows))
    taken = column[rows]
    return replace(taken, missing=if_any(any_missing([taken], len(rows)) | (rows < 0)))


def spread(column: Column, mask: Array) -> Column:
    """The column's values in the rows of a mask, and none in the others."""
    return gather(column, np.where(mask, mask.cumsum() - 1, -1))
