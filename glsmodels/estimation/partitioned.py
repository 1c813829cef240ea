"""A Dask frame as a dataset: each partition is a sample of whole groups, and results add over them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import name_list
from ..data.design import Design
from ..data.frames import read
from ..data.hashes import group_hashes, key_types, require_one_type
from ..data.partitions import (
    SUBSET,
    Parts,
    Source,
    first_rows,
    schema,
    splits_groups,
    unite,
    with_subset,
)
from ..data.selection import Selection, Sources
from ..errors import DataError, LimitError
from ..linalg.arrays import Array
from ..linalg.grouping import representatives
from ..sigma.covariance import Covariance
from ..sigma.families.effects import RandomEffects
from ..sigma.families.known import Variances
from ..sigma.families.variance import VarianceFunction
from ..sigma.structure import Structure
from ..solvers.pieces import Piece
from .likelihood import Pool
from .sample import Sample, build, pieces_of

SAMPLE_ROWS = 20_000
#: On this many rows a formula is tried, to see whether it looks at other rows.
STUDIED_ROWS = 1000
#: Reduced rows are fetched, and the fit goes on locally, if they hold no more numbers than this.
LOCAL_WORK = 20_000_000
#: How many distinct times of dropped rows a partition shows, so that empty visits keep their places.
DROPPED_TIMES = 200


@dataclass(frozen=True)
class _Reader:
    """Turns a partition into a sample. It is small, as it travels with every task."""

    design: Design
    structures: list[Structure]
    missing: str
    covariance: Covariance | None = None
    fitted: Callable[[Sample], Array] | None = None

    def select(self, frame: pd.DataFrame) -> Selection:
        return Selection.of(self.design, self.structures, frame, frame.get(SUBSET), self.missing)

    def sample(self, frame: pd.DataFrame) -> Sample | None:
        if not len(frame) or not len((selection := self.select(frame)).index):
            return None
        assert self.covariance is not None
        sample = Sample.of(
            self.design.matrix(selection.variables, selection.index), selection, self.covariance
        )
        return sample if self.fitted is None else sample.following(self.fitted)

    def apply[T](self, function: Callable[[Sample], T], frame: pd.DataFrame) -> T | None:
        sample = self.sample(frame)
        with np.errstate(all="ignore"):
            return None if sample is None else function(sample)

    def label(self, function: Callable[[Sample], Array], frame: pd.DataFrame) -> pd.Series:
        sample = self.sample(frame)
        return pd.Series([], frame.index[:0], float) if sample is None else sample.label(function)

    def variables(self, frame: pd.DataFrame) -> Sources | None:
        selection = self.select(frame) if len(frame) else None
        return selection.variables if selection and len(selection.index) else None

    def survey(self, key: list, quota: int, frame: pd.DataFrame) -> tuple[int, int, pd.DataFrame]:
        """Counts of rows, and a few whole groups that show every level, step and extreme."""
        if not len(frame):
            return 0, 0, frame
        selection = self.select(frame)
        kept = np.arange(len(frame)) if selection.kept is None else selection.kept
        chosen = kept[self._witnesses(selection, quota)] if len(kept) else kept
        if key:
            groups = group_hashes(frame, key)
            whole = np.flatnonzero(np.isin(groups, groups[chosen]))
            chosen = whole if len(whole) < 50 * len(chosen) else chosen
        left_out = np.delete(np.arange(len(frame)), kept)
        for time in (
            own.roles()["time"] for own in self.structures if "time" in own.roles() and len(left_out)
        ):
            first = np.unique(group_hashes(frame.iloc[left_out], [time]), return_index=True)[1]
            chosen = np.union1d(chosen, left_out[first[:DROPPED_TIMES]])
        return len(kept), selection.dropped, frame.iloc[chosen]

    def _witnesses(self, selection: Selection, quota: int) -> Array:
        n, variables = len(selection.index), selection.variables
        coded = (variables[name] for name in self.design.inputs(self.design.evaluators))
        labels = [column for column in coded if column.levels is not None]
        labels += [own["by"] for own in selection.columns if "by" in own]
        rows = [representatives(column.codes()) for column in labels + self.design.categories(variables, n)]
        for structure, columns in zip(self.structures, selection.columns):
            rows += structure.witnesses(columns)
        return np.unique(np.concatenate([np.arange(min(quota, n)), *rows]))


@dataclass(frozen=True)
class Partitions:
    """Rows that stay where Dask keeps them. `head` is a small sample that has seen all levels."""

    parts: Parts
    reader: _Reader
    #: Columns that are constant within each block of Σ; none if rows are independent.
    key: list
    source: Source
    head: Sample
    #: The key of one fitted row.
    anchor: pd.DataFrame
    nobs: int
    dropped: int

    @classmethod
    def read(cls, design: Design, structure: Structure, data: Any, subset: Any, missing: str) -> Partitions:
        structures: list[Structure] = []
        products = structure.expand(structures)
        key = _group_key(structures)
        random = [own.design for own in structures if isinstance(own, RandomEffects) and own.design]
        for own in (design, *random):
            _refuse_lags(own, structures, data)
        reader = _Reader(design, structures, missing)
        source = Source(with_subset(data, subset), _in_use(schema(data), reader))
        design.memorize(partial(source.one_by_one, reader.variables))
        parts = source.regrouped(key)
        counts, dropped, frames = zip(*parts.map(partial(reader.survey, key, SAMPLE_ROWS // len(parts) + 50)))
        if not sum(counts):
            raise DataError(f"There are no rows to fit: {sum(dropped):,} have missing values.")
        shown = unite(frames)
        head = build(design, structures, products, shown, shown.get(SUBSET), missing)
        design.require_rowwise(head.selection.variables, head.nobs, list(design.evaluators))
        anchor = shown.iloc[[0] if head.selection.kept is None else head.selection.kept[:1]]
        reader = replace(reader, covariance=head.covariance)
        return cls(parts, reader, key, source, head, anchor, sum(counts), sum(dropped))

    @property
    def covariance(self) -> Covariance:
        return self.head.covariance

    def map[T](self, function: Callable[[Sample], T]) -> list[T]:
        return self.parts.map(partial(self.reader.apply, function))

    def pool(self, pieces: Callable[[Sample], list[Any]] = pieces_of) -> Pool:
        pool = _Remote(self.parts.lazily(partial(self.reader.apply, pieces)))
        if sum(pool.map(attrgetter("work"))) > LOCAL_WORK:
            return pool
        return Pool(pool.map(lambda piece: piece))

    def following(self, fitted: Callable[[Sample], Array]) -> Partitions:
        return replace(self, reader=replace(self.reader, fitted=fitted), head=self.head.following(fitted))

    def whole(self, purpose: str) -> Sample:
        raise LimitError(
            f"{purpose} needs all rows at once, and a Dask frame keeps them in partitions. "
            "Fit a part of the data with pandas for this."
        )

    def label(self, function: Callable[[Sample], Array], needs_groups: bool = False) -> Any:
        parts = self.parts if needs_groups else self.source
        return parts.lazily(partial(self.reader.label, function)).series(self.source.schema.index)

    def clustered(self, groups: Any) -> Partitions:
        if groups is None:
            return self
        names = name_list(groups)
        parts = self.source.including(names).regrouped(names)
        if self.key and splits_groups(parts, self.key):
            raise DataError(
                f"The clusters {names} cut through Σ's groups. Use clusters that hold whole groups."
            )
        return replace(self, parts=parts)

    def around(self, new: pd.DataFrame) -> Sample:
        """The groups of the new rows, and one more, so that there is always a sample."""
        both = (self.anchor, new)
        require_one_type(
            set().union(*(key_types(rows, self.key) for rows in both)), "in the fit and the new rows"
        )
        wanted = np.concatenate([group_hashes(rows, self.key) for rows in both])
        sample = self.reader.sample(unite(self.parts.map(partial(_matching, self.key, wanted))))
        assert sample is not None
        return sample


def _refuse_lags(design: Design, structures: list[Structure], data: Any) -> None:
    if design.needs_study:
        design.study(first_rows(data, STUDIED_ROWS), structures)
    if design.lagged:
        raise LimitError(
            f"{design.lagged[0]} looks at other rows, maybe in other partitions. Make it a column."
        )


def _matching(key: list, wanted: Array, frame: pd.DataFrame) -> pd.DataFrame:
    return frame[np.isin(group_hashes(frame, key), wanted)]


def _each[T](function: Callable[[Piece], T], pieces: list[Piece] | None) -> list[T]:
    with np.errstate(all="ignore"):
        return [function(piece) for piece in pieces or []]


class _Remote(Pool):
    """Pieces that stay with their partitions."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts.persisted()

    def map(self, function: Callable[[Piece], Any]) -> list[Any]:
        return [*values for values in self.parts.map(partial(_each, function))]

    def rebased(self, basis: Array) -> Pool:
        return _Remote(self.parts.lazily(partial(_each, methodcaller("rebased", basis))))


def _group_key(structures: list[Structure]) -> list:
    """The columns that every correlated structure groups by."""
    keys = []
    for structure in structures:
        if isinstance(structure, Variances) and structure.is_positional:
            raise LimitError("With a Dask frame, variances must be a column: a vector has no partitions.")
        if not isinstance(structure, VarianceFunction):
            if "group" not in structure.roles():
                raise LimitError(
                    f"{structure} links all rows, so they cannot be split into partitions. "
                    "Use a structure with group=, or fit it with pandas."
                )
            keys.append(name_list(structure.roles()["group"]))
    common = [name for name in keys[0] if all(name in key for key in keys)] if keys else []
    if keys and not common:
        raise LimitError(
            "The groups of Σ's terms share no column, so they may link all partitions. "
            "For nested groups, name the outer column too: RandomIntercept(['school', 'class'])."
        )
    return common


def _in_use(columns: pd.DataFrame, reader: _Reader) -> list:
    """The names of the columns that the model reads."""
    groups = [
        *reader.design.absorbed,
        *(*own.roles().values() for own in reader.structures),
    ]
    named = [*name_list(names) for names in groups]
    for name in named:
        read(columns, name)  # a misspelt column is an error now, not in a worker
    return [*reader.design.variables, *named]
