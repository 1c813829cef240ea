"""The features of rows, as structures see them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..linalg.arrays import Array

#: The feature that tells rows apart, under a name that no field can have.
ROW = "row number"


class Rows:
    """One structure's features, an attribute each. Indexing applies to all of them, on first use.

    A grouped structure's rows have ``group``.
    """

    def __init__(self, arrays: dict[str, Array], keys: tuple = ()) -> None:
        self._arrays, self._keys = arrays, keys
        self._memo: dict[str, tuple[Rows, Array]] = {}

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_") or name not in self._arrays:
            raise AttributeError(f"These rows have no feature {name!r}. Declare it with column().")
        values = self._arrays[name]
        for key in self._keys:
            values = values[key]
        return values

    def __getitem__(self, key: Any) -> Rows:
        return Rows(self._arrays, (*self._keys, key))

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __reduce__(self) -> tuple:
        return Rows, (self._arrays, self._keys)

    def remember(self, other: Rows, name: str, compute: Callable[[Rows, Rows], Array]) -> Array:
        """``compute(self, other)``, kept between evaluations: for what no parameter changes."""
        if name not in self._memo or self._memo[name][0] is not other:
            value = compute(self, other)
            if isinstance(value, np.ndarray):
                value.flags.writeable = False  # factors work in place on what they are allowed to
            self._memo[name] = other, value
        return self._memo[name][1]

    def same(self, other: Rows, feature: str = ROW) -> Array:
        """Where two sets of rows agree in a feature; by default, where they are the same row."""
        return self.remember(
            other, f"same {feature}", lambda a, b: getattr(a, feature) == getattr(b, feature)
        )


def features(rows: Rows) -> dict[str, Array]:
    """The features that describe rows, by name."""
    return {name: getattr(rows, name) for name in rows._arrays if name != ROW}


def row_numbers(rows: Rows) -> Array:
    """What tells rows apart."""
    return getattr(rows, ROW)


def columns_of(values: Array) -> Array:
    """A feature as a sequence of vectors."""
    return values.reshape(len(values), -1).T


class Table:
    """The `Rows` of every structure in a covariance, indexed together."""

    def __init__(self, parts: list[Rows]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return len(row_numbers(self.parts[0]))

    @property
    def shape(self) -> tuple[int, ...]:
        return row_numbers(self.parts[0]).shape

    def __getitem__(self, key: Any) -> Table:
        return Table([rows[key] for rows in self.parts])

    def take(self, key: Any) -> Table:
        """Like indexing, but done now, so that it is done once."""
        if key is None:
            return self
        part = self[key]
        return part.numbered(row_numbers(part.parts[0]))

    def numbered(self, numbers: Array) -> Table:
        """The same features, as other rows."""
        return Table([Rows(features(rows) | {ROW: numbers}) for rows in self.parts])

    def changed(self, part: int, **changes: Array) -> Table:
        """With other values for some features of one structure."""
        own = Rows(features(self.parts[part]) | changes | {ROW: row_numbers(self.parts[part])})
        return Table([own if i == part else rows for i, rows in enumerate(self.parts)])
