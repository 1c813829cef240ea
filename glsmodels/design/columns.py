"""Columns in a few plain kinds, whatever dtype they arrived in."""

import difflib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import joint_codes, renumber, representatives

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
        missing = None if self.missing is None else _if_any(self.missing[rows])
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


def _if_any(mask: Array) -> Array | None:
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
            return Column(name, "float", numbers, None, _if_any(np.isnan(numbers)))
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
        return Column(name, kind, codes, dtype.categories, _if_any(codes < 0))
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
        return replace(column, missing=_if_any(missing))
    if holds in ("datetime", "date", "timedelta", "period"):
        convert = {"timedelta": pd.TimedeltaIndex, "period": pd.PeriodIndex}.get(holds, pd.DatetimeIndex)
        dates = convert(values.mask(values.isna(), pd.NaT) if values.dtype == object else values, copy=True)
        return Column(name, "date", dates, None, _if_any(dates.isna()))
    if holds == "complex":
        raise DataError(f"{name} holds complex numbers. Model the real and imaginary parts separately.")
    codes, levels = pd.factorize(values, sort=True)
    return Column(name, "text", codes, levels, _if_any(codes < 0))


_CONTENT_OF_KIND = {"f": "floating", "M": "datetime", "m": "timedelta"}


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas view of a pandas or Polars frame, a dict of columns or a record array."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_pandas"):
        return data.to_pandas(use_pyarrow_extension_array=True)
    if not isinstance(data, Mapping) and not getattr(getattr(data, "dtype", None), "names", None):
        raise DataError(f"data must be a DataFrame or a dict of columns, not {type(data).__name__}.")
    try:
        return pd.DataFrame(data)
    except ValueError as error:
        raise DataError(f"data must have columns of one length: {error}") from error


def has_column(data: pd.DataFrame, name: Hashable) -> bool:
    """Whether a column or a level of the index has this name."""
    return name in data.columns or (name is not None and name in data.index.names)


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


def read_labels(data: pd.DataFrame, names: Names) -> Column:
    """One column, or the combinations of several as tuples."""
    columns = [read(data, name) for name in name_list(names)]
    if len(columns) == 1:
        return columns[0]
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
    return Column(name, "category", codes, pd.Index(levels, tupleize_cols=False), _if_any(~complete))


def read_numbers(data: pd.DataFrame, names: Names) -> Column:
    """Several numeric columns side by side."""
    columns = [read(data, name) for name in name_list(names)]
    complete = ~any_missing(columns, len(data))
    values = np.full((len(data), len(columns)), np.nan)
    values[complete] = np.column_stack([column[complete].numbers() for column in columns])
    return Column(", ".join(column.name for column in columns), "float", values, None, _if_any(~complete))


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


def read_vector(values: Any, data: pd.DataFrame, what: str) -> Column:
    """A value per row: a column name, a Series matched by label, or a vector in row order."""
    if isinstance(values, str):
        return read(data, values)
    if isinstance(values, pd.Series):
        return clean(values, what)[match_rows(values.index, data.index, what)]
    if np.shape(values) != (len(data),):
        raise DataError(f"{what} has shape {np.shape(values)}, and the data have {len(data)} rows.")
    return clean(values, what)
