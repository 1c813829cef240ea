"""A Dask frame as partitions on which functions run. No other module touches Dask."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from ..errors import LimitError, import_extra
from ..linalg.arrays import Array
from .hashes import Fingerprint, group_hashes, key_types, require_one_type

SUBSET, POSITION, GROUP = "__subset", "__position", "__group"


def is_partitioned(data: Any) -> bool:
    """Whether the data are a Dask frame, found out without importing Dask."""
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame)


def schema(data: Any) -> pd.DataFrame:
    """A pandas frame with the columns of a pandas or Dask one."""
    return data._meta if is_partitioned(data) else data


def map_rows(data: Any, function: Callable[[pd.DataFrame], pd.Series]) -> Any:
    """A lazy Series with a number for each row of a Dask frame."""
    return data.map_partitions(function, meta=(None, float))


def first_rows(data: Any, count: int) -> pd.DataFrame:
    """The first rows of the first partition that has any."""
    heads = (_task(methodcaller("head", count), task).compute() for task in data.to_delayed())
    return next((head for head in heads if len(head)), schema(data))


def with_subset(data: Any, subset: Any) -> Any:
    """The frame with the subset as a column: rows that it leaves out still mark gaps in time."""
    if subset is None:
        return data
    if not (isinstance(subset, _frames().Series) and pd.api.types.is_bool_dtype(subset.dtype)):
        raise LimitError("With a Dask frame, subset must be a Dask Series of booleans.")
    return data.assign(**{SUBSET: subset})


def unite(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One frame from parts of partitions. Categories that differ between them become plain values."""
    return pd.concat([frame for frame in frames if len(frame)])


def _dask() -> Any:
    return import_extra("dask", "dask")


def _frames() -> Any:
    return import_extra("dask.dataframe", "dask")


def _task(function: Callable, *arguments: Any) -> Any:
    return _dask().delayed(function, pure=False)(*arguments)


class Parts:
    """A value for each partition, computed when it is needed."""

    def __init__(self, tasks: Sequence[Any]) -> None:
        self._tasks = list(tasks)

    @property
    def tasks(self) -> list[Any]:
        return self._tasks

    def __len__(self) -> int:
        return len(self._tasks)

    def lazily(self, function: Callable) -> Parts:
        shared = _dask().delayed(function, pure=False)
        return Parts([shared(task) for task in self.tasks])

    def map[T](self, function: Callable[[Any], T | None]) -> list[T]:
        """The function's values that are not None."""
        return [value for value in _dask().compute(*self.lazily(function).tasks) if value is not None]

    def persisted(self) -> Parts:
        """The same values, kept in the workers' memory or spilled to their disks."""
        return Parts(_dask().persist(*self.tasks))

    def series(self, index: pd.Index) -> Any:
        """Values that are Series, as one lazy Series whose index is like this empty one."""
        return _frames().from_delayed(self.tasks, meta=pd.Series([], index, float), verify_meta=False)


class Source(Parts):
    """Some columns of a Dask frame. The first pass notes what each partition holds, and later ones check."""

    def __init__(self, data: Any, names: Sequence[Any]) -> None:
        self._data = data
        used = data[[name for name in dict.fromkeys([*names, SUBSET]) if name in data.columns]]
        super().__init__(used.to_delayed())
        self.schema = schema(used)
        self._prints: list[Any] = [None] * len(self)

    @property
    def origin(self) -> tuple[Any, Any]:
        """The whole Dask frame, and its subset if it has one."""
        if SUBSET not in self._data.columns:
            return self._data, None
        return self._data.drop(columns=SUBSET), self._data[SUBSET]

    @property
    def tasks(self) -> list[Any]:
        return [_task(partial(_checked, own), task) for own, task in zip(self._prints, self._tasks)]

    def map[T](self, function: Callable[[Any], T | None]) -> list[T]:
        return self._visit(function, slice(None))

    def one_by_one[T](self, function: Callable[[Any], T | None]) -> Iterator[T]:
        """As `map`, with one partition in memory at a time."""
        for i in range(len(self)):
            yield from self._visit(function, slice(i, i + 1))

    def _visit[T](self, function: Callable[[Any], T | None], some: slice) -> list[T]:
        pairs = zip(self._prints[some], self._tasks[some])
        shared = _dask().delayed(partial(_noted, function), pure=False)
        values, self._prints[some] = zip(*_dask().compute(*(shared(own, task) for own, task in pairs)))
        return [value for value in values if value is not None]

    def including(self, names: Sequence[Any]) -> Source:
        """With further columns, which must exist."""
        if all(isinstance(name, str) and name in self.schema for name in names):
            return self
        if not all(isinstance(name, str) and name in self._data.columns for name in names):
            columns = [name for name in self._data.columns if name != SUBSET]
            raise LimitError(f"With a Dask frame, groups must name its columns, which are {columns}.")
        self.map(len)  # other columns may be partitioned otherwise, so the contents are checked here
        return Source(self._data, [*self.schema, *names])

    def regrouped(self, key: list) -> Parts:
        """Partitions that hold whole groups, in their order. Only groups that straddle partitions move."""
        repeated, count, longest = _census(self, key) if key else ([], 0, 0)
        if not count:
            return self
        repeated, tasks = _dask().delayed(repeated), self.tasks
        meta = self.schema.assign(**{POSITION: np.int64(0), GROUP: np.int64(0)})
        moving = [_task(_moving, task, key, repeated, number) for number, task in enumerate(tasks)]
        shuffled = _frames().from_delayed(moving, meta=meta, verify_meta=False)
        shuffled = shuffled.shuffle(GROUP, npartitions=-(-count // longest))
        staying = [_task(_staying, task, key, repeated) for task in tasks]
        return Parts(staying + [_task(_in_order, task) for task in shuffled.to_delayed()])


def _checked(expected: Fingerprint | None, frame: pd.DataFrame) -> pd.DataFrame:
    if expected is not None:
        expected.require_like(Fingerprint.of(frame))
    return frame


def _noted[T](
    function: Callable[[Any], T], expected: Fingerprint | None, frame: Any
) -> tuple[T, Fingerprint]:
    return function(_checked(expected, frame)), expected or Fingerprint.of(frame)


def _groups(key: list, frame: pd.DataFrame) -> tuple[Array, Array, set]:
    return *np.unique(group_hashes(frame, key), return_counts=True), key_types(frame, key)


def _census(parts: Parts, key: list) -> tuple[Array, int, int]:
    """The groups that are in several partitions, how many rows they have, and the longest partition."""
    found, counts, types = zip(*parts.map(partial(_groups, key)))
    require_one_type(set().union(*types), "in the partitions")
    groups = np.sort(np.concatenate(found))
    repeated = np.unique(groups[1:][groups[1:] == groups[:-1]])
    moving = sum(int(sizes[np.isin(own, repeated)].sum()) for own, sizes in zip(found, counts))
    return repeated, moving, max(int(sizes.sum()) for sizes in counts)


def splits_groups(parts: Parts, key: list) -> bool:
    """Whether any group is in several partitions."""
    return _census(parts, key)[1] > 0


def _staying(frame: pd.DataFrame, key: list, repeated: Array) -> pd.DataFrame:
    return frame[~np.isin(group_hashes(frame, key), repeated)]


def _moving(frame: pd.DataFrame, key: list, repeated: Array, number: int) -> pd.DataFrame:
    groups = group_hashes(frame, key)
    rows = np.flatnonzero(np.isin(groups, repeated))
    return frame.iloc[rows].assign(**{POSITION: (number << 40) + rows, GROUP: groups[rows]})


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values(POSITION).drop(columns=[POSITION, GROUP])
