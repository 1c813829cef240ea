"""Summaries of a partition that can be compared with another's: its groups, and its contents."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..linalg.arrays import Array
from .columns import Column, clean
from .frames import read

_PRIME = 1_000_003
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def group_hashes(frame: pd.DataFrame, key: list) -> Array:
    """A hash of each row's group, which is the same in every partition whatever its dtypes."""
    hashes = np.zeros(len(frame), np.uint64)
    for name in key:
        hashes = hashes * np.uint64(_PRIME) + _label_hashes(read(frame, name))
    return hashes.view(np.int64)


def _label_hashes(column: Column) -> Array:
    if column.levels is not None:
        labels = clean(column.levels, column.name) if column.kind != "text" else column
        if labels.levels is None:
            hashes = _label_hashes(labels)
        else:  # labels that differ only in padding must meet, to be refused
            hashes = pd.util.hash_array(
                column.levels.astype(str).str.strip().to_numpy(object), categorize=False
            )
        hashes = np.append(hashes, np.uint64(0))[column.values]
    elif column.kind == "date":
        dates = column.values
        hashes = pd.util.hash_array(
            (dates if isinstance(dates, pd.PeriodIndex) else dates.as_unit("us")).asi8
        )
    else:
        numbers = column.values + 0.0
        hashes = pd.util.hash_array(numbers)
        if (is_long := abs(numbers) >= 2**53).any():  # a remainder keeps apart what floats would merge
            hashes[is_long] += (column[is_long].labels() % _PRIME).to_numpy(np.uint64)
    return hashes if column.missing is None else hashes * ~column.missing


def key_types(frame: pd.DataFrame, key: list) -> set[tuple[Any, str]]:
    """What each column of the key holds."""
    columns = [(name, read(frame, name)) for name in key]
    return {(name, _type(column)) for name, column in columns if len(column) and not np.all(column.missing)}


def _type(column: Column) -> str:
    kind = column.kind if column.levels is None else clean(column.levels[:1], column.name).kind
    return {"text": "text", "date": "dates"}.get(kind, "numbers")


def require_one_type(types: set[tuple[Any, str]], where: str) -> None:
    """Refuse a key whose labels cannot match, as 7 and "7" cannot."""
    seen: dict[Any, str] = {}
    for name, kind in sorted(types, key=str):
        if seen.setdefault(name, kind) != kind:
            raise DataError(
                f"{name} holds both {seen[name]} and {kind} {where}. Give it one type throughout."
            )


@dataclass(frozen=True)
class Fingerprint:
    """What rows hold, whatever their order and the last digits of their floats."""

    exact: int
    #: For each column of floats: its sum of squares, and its products with the one before and with the rest.
    moments: Array

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Fingerprint:
        hashes, floats = np.ones(len(frame), np.uint64), []
        for _, values in frame.items():
            if pd.api.types.is_float_dtype(values.dtype):
                floats.append(_bounded(values.to_numpy(float, na_value=np.nan)))
            else:
                hashes += _bits(values)
                hashes *= _MIXER
                hashes ^= hashes >> np.uint64(29)
        weights = 1 + (hashes >> np.uint64(40)).view(np.int64) / 2**24
        moments = [(x @ x, x @ before, x @ weights) for x, before in zip(floats, [weights, *floats])]
        return cls(int(hashes.sum()), np.array([(weights @ weights, 0, 0), *moments]))

    def require_like(self, other: Fingerprint) -> None:
        size = np.sqrt(self.moments[:, :1])
        noise = 1e-11 * size * np.hstack([size, np.roll(size, 1), size[:1].repeat(len(size), axis=0)])
        is_same = self.exact == other.exact and self.moments.shape == other.moments.shape
        if not (is_same and (abs(self.moments - other.moments) <= noise).all()):
            raise DataError(
                "The Dask frame gave other rows than when it was first read: its files have changed, or it "
                "draws random numbers. Fix its contents with .persist(), and build the model again."
            )


def _bounded(x: Array) -> Array:
    """With 0 for what is missing, or too large to square."""
    with np.errstate(all="ignore"):
        return x if x @ x < 1e280 else np.where(abs(x) < 1e140, x, 0)


def _bits(values: pd.Series) -> Array:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iub":
        return values.to_numpy().astype(np.int64, copy=False).view(np.uint64)
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return pd.util.hash_pandas_object(distinct, categorize=False).to_numpy()[codes]
