"""The features of rows, as structures see them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..linalg.arrays import Array


class Rows:
    """One structure's features, an attribute each. Indexing applies to all of them, on first use.

    Every set of rows has ``row``, which tells rows apart, and a grouped structure's has ``group``.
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

    def __getitem__(self, key: Any) -> "Rows":
        return Rows(self._arrays, (*self._keys, key))

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __reduce__(self) -> tuple:
        return Rows, (self._arrays, self._keys)

    def items(self) -> Iterator[tuple[str, Array]]:
        """The name and values of each feature."""
        return ((name, getattr(self, name)) for name in self._arrays)

    def remember(self, other: "Rows", name: str, compute: Callable[["Rows", "Rows"], Array]) -> Array:
        """``compute(self, other)``, kept between evaluations: for what no parameter changes."""
        if name not in self._memo or self._memo[name][0] is not other:
            value = compute(self, other)
            if isinstance(value, np.ndarray):
                value.flags.writeable = False  # factors work in place on what they are allowed to
            self._memo[name] = other, value
        return self._memo[name][1]

    def same(self, other: "Rows", feature: str = "row") -> Array:
        """Where two sets of rows agree in a feature; by default, where they are the same row."""
        return self.remember(
            other, f"same {feature}", lambda a, b: getattr(a, feature) == getattr(b, feature)
        )


class Table:
    """The `Rows` of every structure in a covariance, indexed together."""

    def __init__(self, parts: list[Rows]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return len(self.parts[0].row)

    def __getitem__(self, key: Any) -> "Table":
        return Table([rows[key] for rows in self.parts])

    def take(self, key: Any) -> "Table":
        """Like indexing, but done now, so that it is done once."""
        if key is None:
            return self
        return Table([Rows(dict(rows[key].items())) for rows in self.parts])
