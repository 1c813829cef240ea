"""The weights with which marginal means average over factors."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ...linalg.arrays import Array
from ...linalg.grouping import joint_codes, representatives

type Parents = Mapping[str, list[str]]


@dataclass(frozen=True)
class Cells:
    """Combinations of some factors, as the positions of their levels, each with a weight."""

    levels: dict[Any, Array]
    weights: Array

    @classmethod
    def uniform(cls, sizes: Mapping[Any, int]) -> Cells:
        """All combinations, the last factor varying fastest."""
        count = int(np.prod(list(sizes.values())))
        positions = np.indices(list(sizes.values())).reshape(len(sizes), count)
        return cls(dict(zip(sizes, positions)), np.full(count, 1 / count))

    @classmethod
    def stacked(cls, parts: Sequence[Cells]) -> Cells:
        levels = {name: np.concatenate([part.levels[name] for part in parts]) for name in parts[0].levels}
        return cls(levels, np.concatenate([part.weights for part in parts]))

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Array) -> Cells:
        return Cells({name: own[rows] for name, own in self.levels.items()}, self.weights[rows])

    def _codes(self, names: Iterable[Any]) -> Array:
        return joint_codes([self.levels[name] for name in names if name in self.levels], len(self))

    def margin(self, names: Collection[Any]) -> Cells:
        """Summed over all other factors."""
        codes = self._codes(names)
        first = representatives(codes)
        levels = {name: own[first] for name, own in self.levels.items() if name in names}
        return Cells(levels, np.bincount(codes, self.weights))

    def distinct(self, names: Collection[Any]) -> Cells:
        """The combinations of these factors that occur, with weights of 1."""
        margin = self.margin(names)
        return Cells(margin.levels, np.ones(len(margin)))

    def given(self, names: Collection[Any]) -> Cells:
        """With weights that add up to 1 for each combination of these factors."""
        codes = self._codes(names)
        return Cells(self.levels, self.weights / np.bincount(codes, self.weights)[codes])

    def join(self, other: Cells) -> Cells:
        """The pairs of cells that agree in the factors that both have. Their weights multiply."""
        shared = [
            np.append(own, other.levels[name]) for name, own in self.levels.items() if name in other.levels
        ]
        mine, theirs = np.split(joint_codes(shared, len(self) + len(other)), [len(self)])
        order = np.argsort(theirs, kind="stable")
        start, stop = (np.searchsorted(theirs[order], mine, side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(self)), stop - start)
        left, right = self[rows], other[order[np.arange(len(rows)) + (stop - np.cumsum(stop - start))[rows]]]
        return Cells(left.levels | right.levels, left.weights * right.weights)


def nesting(counts: Cells, terms: Sequence[Collection[str]]) -> dict[str, list[str]]:
    """The factors in which each factor is nested, given the combinations that occur.

    A factor is nested in another if each of its levels occurs with one of the other's; or if, as in
    ``a + a:b``, the formula never has it without the other, and some combinations do not occur.
    """
    sizes = {name: len(counts.margin([name])) for name in counts.levels}
    beside = {name: [term for term in terms if name in term] for name in sizes}
    parents: dict[str, list[str]] = {name: [] for name in sizes}
    for (i, child), (j, parent) in itertools.permutations(enumerate(sizes), 2):
        pairs = len(counts.margin([child, parent]))
        by_data = pairs == sizes[child] and (sizes[child], i) > (sizes[parent], j)
        by_formula = (
            all(parent in term for term in beside[child])
            and not all(child in term for term in beside[parent])
            and pairs != sizes[parent]
        )
        if pairs < sizes[child] * sizes[parent] and (by_data or by_formula):
            parents[child].append(parent)
    return parents


def with_parents(names: Sequence[str], parents: Parents) -> list[str]:
    """The factors, then those in which they are nested."""
    more = list(dict.fromkeys([*names, *(*parents.get(name, ()) for name in names)]))
    return more if len(more) == len(names) else with_parents(more, parents)


def nests(counts: Cells, parents: Parents, by: Collection[str]) -> list[Cells]:
    """The cells of each set of nested factors, in which each is weighted equally within its parents."""
    sets: list[set[str]] = []
    for child in (name for name in parents if parents[name]):
        own = {child, *parents[child]}
        sets = [*(other for other in sets if not other & own), own.union(*(o for o in sets if o & own))]
    members = ([name for name in parents if name in own] for own in sets)
    return [
        reduce(Cells.join, (counts.distinct([*parents[n], n]).given(parents[n]) for n in names)).given(by)
        for names in members
    ]


def proportional(counts: Cells, parents: Parents, by: Collection[str]) -> Cells:
    """The frequencies of the other factors' combinations, within any nests that the means are by."""
    given = [name for name in by if any(name in own for own in parents.values())]
    return counts.margin([name for name in parents if name in given or name not in by]).given(given)
