"""Columns in a few plain kinds, whatever dtype they arrived in."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import renumber, representatives
from .text import refuse_misspellings

Kind = Literal["float", "int", "bool", "text", "category", "ordered", "date"]
Names = Hashable | Sequence[Hashable]


@dataclass(frozen=True)
class Column:
    """A private copy of one variable.

    Text and categories are codes into `levels`; dates are a pandas index. Where `missing` is set,
    the value means nothing.
    """

    name: str
    kind: Kind
    values: Any
    levels: pd.Index | None = None
    missing: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> "Column":
        missing = None if self.missing is None else if_any(self.missing[rows])
        return Column(self.name, self.kind, self.values[rows], self.levels, missing)

    def labels(self) -> pd.Index:
        """The value of each row as the user knows it."""
        return pd.Index(self.values) if self.levels is None else self.levels[self.values]

    def numbers(self) -> Array:
        """The values as finite floats."""
        if self.kind == "date":
            raise DataError(f"{self.name} holds dates, and numbers are needed. {date_remedy(self)}")
        if self.levels is not None:
            raise DataError(
                f"{self.name} holds labels ({listing(self.levels, 3)}), and numbers are needed. "
                "Convert it with pd.to_numeric."
            )
        values = self.values.astype(float, copy=False)
        if not np.isfinite(values).all():
            raise DataError(f"{self.name} has infinite values. Correct them, or set them to NaN.")
        return values

    def codes(self) -> Array:
        """Codes 0, 1, … for the values that occur, in their order."""
        return renumber(self.values.asi8 if self.kind == "date" else self.values)

    def distinct(self) -> "Column":
        """One row for each value, in their order."""
        return self[representatives(self.codes())]

    def used_levels(self) -> pd.Index:
        """The values that occur, in their order."""
        if self.levels is not None:
            return self.levels[np.bincount(self.values, minlength=len(self.levels)) > 0]
        return self.distinct().labels()

    def positions_in(self, levels: pd.Index) -> Array:
        """Each row's position among `levels`; an unknown value is an error."""
        if self.levels is None:
            positions = levels.get_indexer(self.labels())
        elif self.levels is levels or self.levels.equals(levels):
            return self.values
        else:
            positions = levels.get_indexer(self.levels)[self.values]
        if (positions < 0).any():
            raise DataError(
                f"{self.name} has levels that the model does not know: "
                f"{listing(self[positions < 0].used_levels())}. Its levels are {listing(levels)}."
            )
        return positions

    def series(self, whole: bool = False) -> pd.Series:
        """The column for use in an expression. Integers become floats, which cannot wrap, unless `whole`."""
        if self.kind in ("category", "ordered"):
            values = pd.Categorical.from_codes(self.values, self.levels, ordered=self.kind == "ordered")
        elif self.kind == "int" and not whole:
            values = self.values.astype(float)
        else:
            values = self.labels() if self.kind == "text" else self.values
        series = pd.Series(values, name=self.name)
        return series if self.missing is None else series.mask(self.missing)

    def like(self, fitted: "Column | None") -> "Column":
        """New rows with the categories, or as the booleans, that the fit had."""
        known = slice(None) if self.missing is None else ~self.missing
        if fitted is None or not len(self[known]):
            return self
        codes = np.zeros(len(self), np.intp)
        if fitted.levels is not None:
            codes[known] = self[known].positions_in(fitted.levels)
            return replace(fitted, values=codes, missing=self.missing)
        if self.kind in ("int", "float") and np.isin(self.values[known], (0, 1)).all():
            return replace(fitted, values=self.values == 1, missing=self.missing)
        return self

    def followed_by(self, other: "Column") -> "Column":
        """The rows of two complete columns."""
        if self.levels is not None:
            labels = other.labels()
            levels = self.levels.append(labels[self.levels.get_indexer(labels) < 0].unique())
            return replace(self, values=np.append(self.values, levels.get_indexer(labels)), levels=levels)
        if other.levels is not None or (self.kind == "date") != (other.kind == "date"):
            raise DataError(f"{self.name} held {self.kind} values in the fit, and holds {other.kind} now.")
        if self.kind != "date":
            return replace(self, values=np.concatenate([self.values, other.values]))
        zone = getattr(self.values, "tz", None)
        dates = self.values.append(
            other.values.tz_convert(zone) if zone and other.values.tz else other.values
        )
        if dates.dtype == object:
            raise DataError(
                f"{self.name} was {self.values.dtype} in the fit, and is {other.values.dtype} now."
            )
        return replace(self, values=dates)


def date_remedy(column: Column) -> str:
    """An expression that turns this column of dates into numbers."""
    name = column.name if column.name.isidentifier() else f"Q({column.name!r})"
    if isinstance(column.values, pd.TimedeltaIndex):
        return f"Write I({name}.dt.total_seconds())."
    stamps = f"{name}.dt.start_time" if isinstance(column.values, pd.PeriodIndex) else name
    return (
        f"For a trend in days, write I(({stamps} - {stamps}.min()).dt.days); for seasons, C({name}.dt.month)."
    )


def if_any(mask: Array) -> Array | None:
    """The mask, or None if it selects nothing."""
    return mask if mask.any() else None


def clean(values: Any, name: Hashable) -> Column:
    """Copy a Series or vector into a `Column`."""
    name = str(name)
    if not isinstance(values, pd.Series | pd.Index | np.ndarray | pd.Categorical):
        values = pd.Series(values)
    if isinstance(values, np.ma.MaskedArray):
        values = pd.Series(values)
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        if dtype.kind == "f":
            numbers = np.array(values if isinstance(values, np.ndarray) else values.to_numpy(), float)
            return Column(name, "float", numbers, None, if_any(np.isnan(numbers)))
        array = np.asarray(values)
        return (
            Column(name, "bool", array.copy())
            if dtype.kind == "b"
            else Column(name, "int", array.astype(int))
        )
    values = pd.Series(values, copy=False)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = values.array.codes.astype(np.intp)
        kind: Kind = "ordered" if dtype.ordered else "category"
        return Column(name, kind, codes, dtype.categories, if_any(codes < 0))
    if getattr(getattr(dtype, "pyarrow_dtype", None), "ordered", False):
        return clean(values.array.__arrow_array__().to_pandas(), name)
    return _by_content(values, name)


def _by_content(values: pd.Series, name: str) -> Column:
    """Nullable, Arrow and object columns, whose dtype may not say what they hold."""
    kind = values.dtype.kind
    if isinstance(values.dtype, pd.ArrowDtype) and kind not in "fiubU":
        values = values.astype(object)
    holds = _CONTENT_OF_KIND.get(kind) or pd.api.types.infer_dtype(values, skipna=True)
    if holds in ("floating", "mixed-integer-float", "decimal", "empty"):
        return clean(values.to_numpy(float, na_value=np.nan), name)
    if holds in ("integer", "boolean"):
        missing = values.isna().to_numpy()
        column = clean(
            values.to_numpy(int if holds == "integer" else bool, na_value=0 if holds == "integer" else False),
            name,
        )
        return replace(column, missing=if_any(missing))
    if holds in ("datetime", "date", "timedelta", "period"):
        convert = {"timedelta": pd.TimedeltaIndex, "period": pd.PeriodIndex}.get(holds, pd.DatetimeIndex)
        dates = convert(values.mask(values.isna(), pd.NaT) if values.dtype == object else values, copy=True)
        return Column(name, "date", dates, None, if_any(dates.isna()))
    if holds == "complex":
        raise DataError(f"{name} holds complex numbers. Model the real and imaginary parts separately.")
    try:
        codes, levels = pd.factorize(values, sort=True)
    except TypeError as error:
        raise DataError(f"{name} holds values that cannot be labels: {error}.") from error
    refuse_misspellings(name, codes, levels)
    return Column(name, "text", codes, levels, if_any(codes < 0))


_CONTENT_OF_KIND = {"f": "floating", "M": "datetime", "m": "timedelta"}


def name_list(names: Names) -> list[Hashable]:
    """One name, or several, as a list."""
    return list(names) if isinstance(names, list | tuple) else [names]


def any_missing(columns: Iterable[Column], size: int) -> Array:
    """The rows in which any of the columns is missing."""
    missing = np.zeros(size, bool)
    for column in columns:
        if column.missing is not None:
            missing |= column.missing
    return missing
