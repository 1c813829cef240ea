"""A Dask frame as a dataset: each partition is a sample of whole groups, and results add over them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..data.columns import name_list
from ..data.design import Design
from ..data.frames import read
from ..data.partitions import Part, hashes, regroup, spanning, unite
from ..data.selection import Selection
from ..errors import DataError, LimitError, import_extra
from ..linalg.arrays import Array
from ..linalg.grouping import representatives
from ..sigma.covariance import Covariance
from ..sigma.families.known import Variances
from ..sigma.families.variance import VarianceFunction
from ..sigma.structure import Sources, Structure
from ..solvers.pieces import Piece
from .likelihood import Pool
from .sample import Sample, build

T = TypeVar("T")

SAMPLE_ROWS = 20_000
#: Reduced rows are fetched, and the fit goes on locally, if they hold no more numbers than this.
LOCAL_WORK = 20_000_000


def is_partitioned(data: Any) -> bool:
    """Whether the data are a Dask frame, found out without importing Dask."""
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(data, dask.DataFrame)


def _dask() -> Any:
    return import_extra("dask", "dask")


def _lazily(function: Callable, parts: list[Part]) -> list[Part]:
    task = _dask().delayed(function, pure=False)
    return [task(part) for part in parts]


def _compute(function: Callable[[Any], T | None], parts: list[Part]) -> list[T]:
    return [value for value in _dask().compute(*_lazily(function, parts)) if value is not None]


@dataclass(frozen=True)
class _Reader:
    """Turns a partition into a sample. It is small, as it travels with every task."""

    design: Design
    structures: list[Structure]
    missing: str
    covariance: Covariance | None = None
    coefficients: Array | None = None

    def select(self, frame: pd.DataFrame) -> Selection:
        return Selection.of(self.design, self.structures, frame, None, self.missing)

    def sample(self, frame: pd.DataFrame) -> Sample | None:
        if not len(frame) or not len((selection := self.select(frame)).index):
            return None
        assert self.covariance is not None
        sample = Sample.of(
            self.design.matrix(selection.variables, selection.index), selection, self.covariance
        )
        return sample if self.coefficients is None else sample.following(self.coefficients)

    def apply(self, function: Callable[[Sample], T], frame: pd.DataFrame) -> T | None:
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
        if not len(frame) or not len((selection := self.select(frame)).index):
            return 0, len(frame), frame[:0]
        n, kept = len(selection.index), selection.kept
        rows = [np.arange(min(quota, n))]
        labels = [column for column in selection.variables.values() if column.levels is not None]
        labels += [own["by"] for own in selection.columns if "by" in own]
        rows += [representatives(c.codes()) for c in labels + self.design.categories(selection.variables, n)]
        for structure, columns in zip(self.structures, selection.columns):
            rows += structure.witnesses(columns)
        chosen = np.unique(np.concatenate(rows))
        chosen = chosen if kept is None else kept[chosen]
        if key:
            groups = hashes(frame, key)
            whole = np.flatnonzero(np.isin(groups, groups[chosen]))
            chosen = whole if len(whole) < 50 * len(chosen) else chosen
        return n, selection.dropped, frame.iloc[chosen]


@dataclass(frozen=True)
class Partitions:
    """Rows that stay where Dask keeps them. `head` is a small sample that has seen all levels."""

    parts: list[Part]
    reader: _Reader
    #: Columns that are constant within each block of Σ; none if rows are independent.
    key: list
    source: Any
    head: Sample
    nobs: int
    dropped: int

    @classmethod
    def read(cls, design: Design, structure: Structure, data: Any, subset: Any, missing: str) -> "Partitions":
        structures: list[Structure] = []
        products = structure.expand(structures)
        key = _group_key(structures)
        if design.lagged:
            raise LimitError(
                f"{design.lagged[0]} looks at other rows, maybe in other partitions. Make it a column."
            )
        if subset is not None:
            if not hasattr(subset, "dask"):
                raise LimitError("With a Dask frame, subset must be a Dask Series of booleans.")
            data = data[subset]
        reader = _Reader(design, structures, missing)
        used = _in_use(data, reader)
        design.memorize(partial(_chunks, reader, used))
        parts = regroup(used, key) if key else used.to_delayed()
        counts, dropped, shown = zip(
            *_compute(partial(reader.survey, key, SAMPLE_ROWS // len(parts) + 50), parts)
        )
        if not sum(counts):
            raise DataError(f"There are no rows to fit: {sum(dropped):,} have missing values.")
        head = build(design, structures, products, unite(shown), None, missing)
        design.require_rowwise(head.selection.variables, head.nobs, list(design.evaluators))
        return cls(
            parts, replace(reader, covariance=head.covariance), key, data, head, sum(counts), sum(dropped)
        )

    @property
    def covariance(self) -> Covariance:
        return self.head.covariance

    def map(self, function: Callable[[Sample], T]) -> list[T]:
        return _compute(partial(self.reader.apply, function), self.parts)

    def pool(self) -> Pool:
        pool = _Remote(_lazily(partial(self.reader.apply, _pieces), self.parts))
        if sum(pool.map(lambda piece: piece.work)) > LOCAL_WORK:
            return pool
        return Pool(pool.map(lambda piece: piece))

    def following(self, coefficients: Array) -> "Partitions":
        return replace(
            self,
            reader=replace(self.reader, coefficients=coefficients),
            head=self.head.following(coefficients),
        )

    def whole(self, purpose: str) -> Sample:
        raise LimitError(
            f"{purpose} needs all rows at once, and a Dask frame keeps them in partitions. "
            "Fit a part of the data with pandas for this."
        )

    def label(self, function: Callable[[Sample], Array], needs_groups: bool = False) -> Any:
        parts = self.parts if needs_groups else _in_use(self.source, self.reader).to_delayed()
        parts = _lazily(partial(self.reader.label, function), parts)
        meta = pd.Series([], self.source._meta.index, float)
        return import_extra("dask.dataframe", "dask").from_delayed(parts, meta=meta, verify_meta=False)

    def clustered(self, groups: Any) -> "Partitions":
        if groups is None:
            return self
        names = name_list(groups)
        if not all(isinstance(name, str) and name in self.source._meta.columns for name in names):
            raise LimitError(
                f"With a Dask frame, groups must name its columns, which are {list(self.source.columns)}."
            )
        parts = regroup(_in_use(self.source, self.reader, names), names)
        if self.key and len(spanning(parts, self.key)):
            raise DataError(
                f"The clusters {names} cut through Σ's groups. Use clusters that hold whole groups."
            )
        return replace(self, parts=parts)

    def around(self, new: pd.DataFrame) -> Sample:
        """The groups of the new rows, and one more, so that there is always a sample."""
        wanted = unite(
            [self.head.frame[self.key].iloc[[_first_row(self.head)]], new.reset_index()[self.key].dropna()]
        )
        frames = _compute(partial(_matching, wanted.drop_duplicates()), self.parts)
        sample = self.reader.sample(unite(frames))
        assert sample is not None
        return sample


def _first_row(sample: Sample) -> int:
    return 0 if sample.selection.kept is None else int(sample.selection.kept[0])


def _matching(wanted: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    columns = frame if all(name in frame for name in wanted) else frame.reset_index()
    return frame[pd.MultiIndex.from_frame(columns[list(wanted)]).isin(pd.MultiIndex.from_frame(wanted))]


def _pieces(sample: Sample) -> list[Piece]:
    return sample.pool().pieces


def _each(function: Callable[[Piece], T], pieces: list[Piece] | None) -> list[T]:
    with np.errstate(all="ignore"):
        return [function(piece) for piece in pieces or []]


class _Remote(Pool):
    """Pieces that Dask keeps, in the workers' memory or spilled to their disks."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = list(_dask().persist(*parts))

    def map(self, function: Callable[[Piece], Any]) -> list[Any]:
        return [value for values in _compute(partial(_each, function), self.parts) for value in values]

    def rebased(self, basis: Array) -> Pool:
        return _Remote(_lazily(partial(_each, lambda piece: piece.rebased(basis)), self.parts))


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


def _in_use(data: Any, reader: _Reader, clusters: Sequence[Any] = ()) -> Any:
    named = [name for s in reader.structures for names in s.roles().values() for name in name_list(names)]
    for name in named:
        read(data._meta, name)  # a misspelt column is an error now, not in a worker
    names = dict.fromkeys([*reader.design.variables, *named, *clusters])
    return data[[name for name in names if name in data.columns]]


def _chunks(reader: _Reader, data: Any) -> Iterator[Sources]:
    for part in data.to_delayed():
        yield from _compute(reader.variables, [part])
