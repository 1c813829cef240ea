"""Columns in a few plain kinds, whatever dtype they arrived in."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import renumber, representatives
from .spelling import refuse_lookalikes, refuse_misspellings

type Kind = Literal["float", "int", "bool", "text", "category", "ordered", "date"]
type Names = Hashable | Sequence[Hashable]

#: Floats hold every whole number up to this.
EXACT_FLOAT = 2**53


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
    #: The values as objects, where `values` loses something: long numbers' digits, or dates' UTC offsets.
    original: Array | None = None
    #: The type of floats that arrived narrower than float64.
    precision: type | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> Column:
        missing = None if self.missing is None else if_any(self.missing[rows])
        original = None if self.original is None else self.original[rows]
        return Column(self.name, self.kind, self.values[rows], self.levels, missing, original, self.precision)

    def labels(self) -> pd.Index:
        """The value of each row as the user knows it."""
        if self.original is not None:
            return pd.Index(self.original, dtype=object)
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
        if self.kind == "date":
            return renumber(self.values.asi8)
        return renumber(self.values) if self.original is None else pd.factorize(self.original, sort=True)[0]

    def as_levels(self) -> Column:
        """The values as categories, which the column remembers when rows are dropped."""
        if self.levels is not None:
            return self
        known = slice(None) if self.missing is None else ~self.missing
        codes = np.full(len(self), -1)
        codes[known] = self[known].codes()
        levels = self[known][representatives(codes[known])].labels() if codes.max(initial=-1) >= 0 else []
        return Column(self.name, "category", codes, pd.Index(levels), self.missing)

    def distinct(self) -> Column:
        """One row for each value, in their order."""
        return self[representatives(self.codes())]

    def used_levels(self) -> pd.Index:
        """The values that occur, in their order."""
        if self.levels is not None:
            return self.levels[np.bincount(self.values, minlength=len(self.levels)) > 0]
        return self.distinct().labels()

    def find_in(self, levels: pd.Index) -> Array:
        """Each row's position among the `levels` of a fit, or -1 for a label that is new."""
        if self.levels is None:
            positions = levels.get_indexer(_matchable(self, levels.to_numpy()).labels())
        elif self.levels is levels or self.levels.equals(levels):
            return self.values
        else:
            positions = levels.get_indexer(self.levels)[self.values]
        if (positions < 0).any():
            refuse_lookalikes(self.name, self[positions < 0].used_levels(), levels)
        return positions

    def positions_in(self, levels: pd.Index) -> Array:
        """Each row's position among `levels`; an unknown value is an error."""
        positions = self.find_in(levels)
        if (positions < 0).any():
            raise DataError(
                f"{self.name} has levels that the model does not know: "
                f"{listing(self[positions < 0].used_levels())}. Its levels are {listing(levels)}."
            )
        return positions

    def like(self, fitted: Column | None) -> Column:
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

    def followed_by(self, other: Column) -> Column:
        """The rows of two complete columns."""
        if self.levels is not None:
            positions = other.find_in(self.levels).copy()
            codes, added = other[positions < 0].labels().factorize()
            positions[positions < 0] = len(self.levels) + codes
            levels = self.levels.append(added) if len(added) else self.levels
            return replace(self, values=np.append(self.values, positions), levels=levels)
        if other.levels is not None and other.kind != "text":
            other = clean(other.labels(), other.name)
        if other.levels is not None or (self.kind == "date") != (other.kind == "date"):
            raise DataError(
                f"{self.name} held {self.kind} values in the fit, such as {listing(self[:1].labels())}, and "
                f"holds {other.kind} now, such as {listing(other[:1].labels())}. Give it the fitted type."
            )
        original = None
        if self.original is not None or other.original is not None:
            original = np.concatenate([np.asarray(each.labels(), object) for each in (self, other)])
        if self.kind != "date":
            values = np.concatenate([self.values, _matchable(other, self.values).values])
            kind = "float" if values.dtype.kind == "f" else self.kind
            return replace(self, kind=kind, values=values, original=original)
        zone = getattr(self.values, "tz", None)
        dates = self.values.append(
            other.values.tz_convert(zone) if zone and other.values.tz else other.values
        )
        if dates.dtype == object:
            raise DataError(
                f"{self.name} was {self.values.dtype} in the fit, and is {other.values.dtype} now."
            )
        return replace(self, values=dates, original=original)


def _matchable(new: Column, fitted: Array) -> Column:
    """New numbers in a type that keeps the fitted integers apart."""
    if new.kind != "float" or fitted.dtype.kind != "i" or new.original is not None:
        return new
    if abs(fitted).max(initial=0) < EXACT_FLOAT:
        return new
    if not ((abs(new.values) < EXACT_FLOAT) & (new.values % 1 == 0)).all():
        raise DataError(
            f"{new.name} held integers too long for floats in the fit, and holds floats now. "
            "Read it as integers; the dtype 'Int64' allows missing values."
        )
    return replace(new, kind="int", values=new.values.astype(np.int64))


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
            return Column(name, "float", numbers, None, if_any(np.isnan(numbers)), precision=_narrow(dtype))
        array = np.asarray(values)
        if dtype == np.uint64 and array.max(initial=0) >= 2**63:
            return _long_numbers(pd.Series(array, dtype=object), name)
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
    if holds in ("floating", "empty"):
        floats = _narrow(getattr(values.dtype, "numpy_dtype", values.dtype)) or float
        return clean(values.to_numpy(floats, na_value=np.nan), name)
    if holds in ("mixed-integer-float", "decimal") or (holds == "integer" and _overflows(values)):
        return _long_numbers(values.astype(object), name)
    if holds in ("integer", "boolean"):
        missing = values.isna().to_numpy()
        column = clean(
            values.to_numpy(int if holds == "integer" else bool, na_value=0 if holds == "integer" else False),
            name,
        )
        return replace(column, missing=if_any(missing))
    if holds in ("datetime", "date", "timedelta", "period"):
        return _dates(values.mask(values.isna(), pd.NaT) if values.dtype == object else values, holds, name)
    if holds == "complex":
        raise DataError(f"{name} holds complex numbers. Model the real and imaginary parts separately.")
    try:
        codes, levels = pd.factorize(values, sort=True)
    except TypeError as error:
        raise DataError(f"{name} holds values that cannot be labels: {error}.") from error
    refuse_misspellings(name, codes, levels)
    return Column(name, "text", codes, levels, if_any(codes < 0))


_CONTENT_OF_KIND = {"f": "floating", "M": "datetime", "m": "timedelta"}


def _narrow(dtype: Any) -> type | None:
    return dtype.type if dtype.type in (np.float16, np.float32) else None


def _overflows(integers: pd.Series) -> bool:
    known = integers.dropna()
    return len(known) > 0 and not -(2**63) <= int(known.min()) <= int(known.max()) < 2**63


def _long_numbers(values: pd.Series, name: str) -> Column:
    """Numbers as floats, beside themselves if floats have too few digits to tell them apart."""
    column = clean(values.to_numpy(float, na_value=np.nan), name)
    codes, distinct = pd.factorize(values)
    numbers = [_shortest(number) for number in distinct.tolist()]
    if all(isinstance(number, float) for number in numbers):
        return column
    return replace(column, original=np.array([*numbers, np.nan], object)[codes])


def _shortest(number: Any) -> Any:
    """A float, if that holds the number; else the number, as an integer if it is whole."""
    near = float(number)
    if isinstance(number, float) or not np.isfinite(near):
        return near
    if abs(near) >= EXACT_FLOAT and number == int(number):
        return int(number)
    return number if isinstance(number, Decimal) and Decimal(repr(near)) != number else near


def _dates(values: pd.Series, holds: str, name: str) -> Column:
    original = None
    if holds == "datetime" and values.dtype == object:
        zones = {getattr(date, "tzinfo", None) for date in values.dropna().tolist()}
        if len(zones) > 1 and None in zones:
            raise DataError(f"{name} has dates with and without a time zone. Give all of them one.")
        if len(zones) > 1:
            original, values = values.to_numpy(copy=True), pd.to_datetime(values, utc=True)
    convert = {"timedelta": pd.TimedeltaIndex, "period": pd.PeriodIndex}.get(holds, pd.DatetimeIndex)
    try:
        dates = convert(values, copy=True)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{name} holds dates that cannot be compared: {error}. Give them one dtype."
        ) from error
    return Column(name, "date", dates, None, if_any(dates.isna()), original)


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
