"""Bringing together the groups that straddle a Dask frame's partitions. Other rows do not move."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..errors import import_extra
from ..linalg.arrays import Array

Part = Any  # a dask.delayed value

POSITION, GROUP = "__position", "__group"


def hashes(frame: pd.DataFrame, key: list) -> Array:
    """A hash of each row's group, which is the same in every partition whatever its dtypes."""
    columns = {}
    for name in key:
        values = frame[name] if name in frame else frame.index.get_level_values(name).to_series()
        values = values.astype(float) if pd.api.types.is_numeric_dtype(values) else values
        columns[name] = values.array
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy().view(np.int64)


def _groups(key: list, frame: pd.DataFrame) -> tuple[Array, Array]:
    return np.unique(hashes(frame, key), return_counts=True)


def _census(parts: list[Part], key: list) -> tuple[Array, int, int]:
    """The groups that are in several partitions, how many rows they have, and the longest partition."""
    dask = import_extra("dask", "dask")
    found = dask.compute(*(dask.delayed(partial(_groups, key))(part) for part in parts))
    groups = np.sort(np.concatenate([own for own, _ in found]))
    repeated = np.unique(groups[1:][groups[1:] == groups[:-1]])
    moving = sum(int(counts[np.isin(own, repeated)].sum()) for own, counts in found)
    return repeated, moving, max(int(counts.sum()) for _, counts in found)


def spanning(parts: list[Part], key: list) -> Array:
    """The hashes of the groups that are in several partitions."""
    return _census(parts, key)[0]


def _staying(frame: pd.DataFrame, key: list, repeated: Array) -> pd.DataFrame:
    return frame[~np.isin(hashes(frame, key), repeated)]


def _moving(frame: pd.DataFrame, key: list, repeated: Array, number: int) -> pd.DataFrame:
    groups = hashes(frame, key)
    rows = np.flatnonzero(np.isin(groups, repeated))
    return frame.iloc[rows].assign(**{POSITION: (number << 40) + rows, GROUP: groups[rows]})


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sort_values(POSITION).drop(columns=[POSITION, GROUP])


def regroup(data: Any, key: list) -> list[Part]:
    """Partitions that hold whole groups, each with its rows in their original order."""
    dask, frames = import_extra("dask", "dask"), import_extra("dask.dataframe", "dask")
    parts = data.to_delayed()
    repeated, count, longest = _census(parts, key)
    if not len(repeated):
        return parts
    repeated = dask.delayed(repeated)
    meta = data._meta.assign(**{POSITION: np.int64(0), GROUP: np.int64(0)})
    moving = [dask.delayed(_moving)(part, key, repeated, number) for number, part in enumerate(parts)]
    shuffled = frames.from_delayed(moving, meta=meta, verify_meta=False).shuffle(
        GROUP, npartitions=-(-count // longest)
    )
    staying = [dask.delayed(_staying)(part, key, repeated) for part in parts]
    return staying + [dask.delayed(_in_order)(part) for part in shuffled.to_delayed()]


def unite(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One frame from parts of partitions. Categories that differ between them become plain values."""
    return pd.concat([frame for frame in frames if len(frame)])
