"""The absorbed factors of a dataset: their levels, and which of them are redundant."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..data.columns import Column, clean
from ..linalg.arrays import Array, Sparse, total
from ..linalg.dummies import Dummies
from ..linalg.grouping import is_nested, representatives
from ..linalg.sparse import components
from .sample import Dataset, Sample


class Factors:
    """Lists here are in the formula's order. Tables are in `order`, which starts with the head.

    The head is the largest factor whose levels hold whole blocks of Σ. Its dummies are orthogonal to
    one another, so it is eliminated exactly, however large it is.
    """

    def __init__(self, data: Dataset) -> None:
        self._labels = data.head.absorbed if data.head is data else _united(data.map(_distinct))
        self._codes = [labels.codes() for labels in self._labels]
        self.nobs = data.nobs
        self.names = [labels.name for labels in self._labels]
        self.counts = [int(codes.max()) + 1 for codes in self._codes]
        holds_blocks = np.ones(len(self.names), bool)
        if data.covariance.kernels:
            holds_blocks = np.all(data.map(self._hold_blocks), axis=0)
        self.order = np.lexsort((np.negative(self.counts), ~holds_blocks)).tolist()
        self.has_head = bool(holds_blocks.any())
        #: For the levels after the head: whether each is estimated, or is a reference for the others; and
        #: for each reference, the shift of the effects that raises it by 1 and changes no row.
        self.free, self.shifts = self._references(data)

    @cached_property
    def levels(self) -> list[pd.Index]:
        return [labels.used_levels() for labels in self._labels]

    @property
    def rank(self) -> int:
        """How many effects there are: exactly for one or two factors, and by fixest's rule beyond."""
        references = int((~self.free).sum()) if len(self.counts) == 2 else len(self.counts) - 1
        return sum(self.counts) - references

    def codes(self, sample: Sample) -> list[Array]:
        if sample.absorbed[0] is self._labels[0]:
            return self._codes
        return [labels.positions_in(levels) for labels, levels in zip(sample.absorbed, self.levels)]

    def dummies(self, codes: Sequence[Array]) -> Dummies:
        return Dummies([codes[i] for i in self.order], [self.counts[i] for i in self.order])

    def split(self, table: Array) -> list[Array]:
        """The rows of a table for each factor."""
        parts = np.split(table, np.cumsum([self.counts[i] for i in self.order])[:-1])
        return [parts[i] for i in np.argsort(self.order)]

    def connected(self, data: Dataset, i: int, j: int) -> list[Array]:
        """For the levels of two factors, codes of the parts that no row connects."""
        graph = total(data.map(partial(self._links, i, j)))
        return np.split(components(graph), [self.counts[i]])

    def _links(self, i: int, j: int, sample: Sample) -> Any:
        return Dummies(self.codes(sample), self.counts).links(i, j)

    def _references(self, data: Dataset) -> tuple[Array, Sparse]:
        first, *others = self.order
        starts = np.cumsum([0, *(self.counts[i] for i in self.order)])
        free, shifts = np.ones(starts[-1], bool), scipy.sparse.csr_array((starts[-1], starts[-1]))
        for other, start in zip(others, starts[1:]):
            lowered, raised = self._parts(data, first, other)
            references = start + representatives(raised)
            levels = np.append(np.arange(len(lowered)), start + np.arange(len(raised)))
            signs = np.repeat([-1.0, 1.0], [len(lowered), len(raised)])
            shifts += scipy.sparse.csr_array(
                (signs, (levels, references[np.append(lowered, raised)])), shifts.shape
            )
            free[references] = False
        rest = slice(starts[int(self.has_head)], None)
        return free[rest], shifts[rest][:, ~free]

    def _parts(self, data: Dataset, first: int, other: int) -> list[Array]:
        """As `connected`. A few rows often connect all levels, and then no others can part them."""
        head = data.head
        few = Dummies([codes[: head.nobs // 32 + 1] for codes in self.codes(head)], self.counts)
        if np.ptp(components(few.links(first, other))[self.counts[first] :]):
            return self.connected(data, first, other)
        return [np.zeros(self.counts[i], np.intp) for i in (first, other)]

    def _hold_blocks(self, sample: Sample) -> list[bool]:
        blocks = sample.covariance.blocks(sample.rows)
        return [is_nested(blocks, codes) for codes in self.codes(sample)]


def _distinct(sample: Sample) -> list[tuple[str, pd.Index]]:
    return [(labels.name, labels.used_levels()) for labels in sample.absorbed]


def _united(parts: list[list[tuple[str, pd.Index]]]) -> list[Column]:
    """Each factor's levels in any partition."""
    return [
        clean(first.append([levels for _, levels in others]).unique(), name)
        for (name, first), *others in zip(*parts)
    ]


def added(each: Callable[[Callable], list[Any]], function: Callable[[Any], list[Any]], is_split: bool) -> Any:
    """Add up lists of arrays by level. A partition meets few of the levels, so its arrays travel sparse."""
    if not is_split:
        return each(function)[0]
    return [_unpacked(parts) for parts in zip(*each(partial(_packed, function)))]


def _packed(function: Callable[[Any], list[Any]], item: Any) -> list[tuple[Any, bool]]:
    return [(scipy.sparse.coo_array(array), scipy.sparse.issparse(array)) for array in function(item)]


def _unpacked(parts: Sequence[tuple[Any, bool]]) -> Any:
    arrays, were_sparse = zip(*parts)
    places = tuple(map(np.concatenate, zip(*(array.coords for array in arrays))))
    whole = scipy.sparse.coo_array((np.concatenate([a.data for a in arrays]), places), arrays[0].shape)
    return whole.tocsr() if any(were_sparse) else whole.toarray()
