"""The weights with which marginal means average over factors.

A table here has a column of level positions for each of some factors, and a `WEIGHT`. Its weights add up
to 1 for each combination of the factors that the means are by.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from functools import reduce

import numpy as np
import pandas as pd

WEIGHT = 0  # a column label that no variable can have

Parents = Mapping[str, list[str]]


def nesting(counts: pd.DataFrame, terms: Sequence[Collection[str]]) -> dict[str, list[str]]:
    """The factors in which each factor is nested, given the combinations that occur.

    A factor is nested in another if each of its levels occurs with one of the other's; or if, as in
    ``a + a:b``, the formula never has it without the other, and some combinations do not occur.
    """
    sizes = {name: counts[name].nunique() for name in counts if name != WEIGHT}
    beside = {name: [set(term) for term in terms if name in term] for name in sizes}
    parents: dict[str, list[str]] = {name: [] for name in sizes}
    for (i, child), (j, parent) in itertools.permutations(enumerate(sizes), 2):
        pairs = len(
            pd.unique(counts[child].to_numpy() * (counts[parent].max() + 1) + counts[parent].to_numpy())
        )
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
    more = list(dict.fromkeys([*names, *(parent for name in names for parent in parents.get(name, ()))]))
    return more if len(more) == len(names) else with_parents(more, parents)


def join(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """The rows that agree in the columns that both have; all pairs if there are none."""
    shared = [name for name in left if name in right]
    return left.merge(right, "inner" if shared else "cross", shared or None)


def uniform(name: str, size: int) -> pd.DataFrame:
    return pd.DataFrame({name: np.arange(size), WEIGHT: 1 / size})


def nests(counts: pd.DataFrame, parents: Parents, by: Collection[str]) -> list[pd.DataFrame]:
    """A table for each set of nested factors, in which each is weighted equally within its parents."""
    groups: list[set[str]] = []
    for child in (name for name in parents if parents[name]):
        own = {child, *parents[child]}
        groups = [*(g for g in groups if not g & own), own.union(*(g for g in groups if g & own))]
    tables = []
    for group in groups:
        names = [name for name in parents if name in group]
        table = reduce(join, (counts[[*parents[name], name]].drop_duplicates() for name in names))
        table[WEIGHT] = 1.0
        for name in (name for name in names if name not in by):
            table[WEIGHT] /= _within(table, parents[name])[name].transform("nunique")
        tables.append(_normalised(table, [name for name in names if name in by]))
    return tables


def proportional(counts: pd.DataFrame, parents: Parents, by: Collection[str]) -> pd.DataFrame:
    """The frequencies of the other factors' combinations, within any nests that the means are by."""
    given = [name for name in by if any(name in own for own in parents.values())]
    return _normalised(margin(counts, [name for name in parents if name in given or name not in by]), given)


def margin(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The table summed over all but some factors."""
    if len(names) == table.shape[1] - 1:
        return table
    return table.groupby(names, as_index=False)[[WEIGHT]].sum() if names else pd.DataFrame({WEIGHT: [1.0]})


def _within(table: pd.DataFrame, names: list[str]) -> pd.api.typing.DataFrameGroupBy:
    return table.groupby(names or np.zeros(len(table)))


def _normalised(table: pd.DataFrame, given: list[str]) -> pd.DataFrame:
    table = table.copy()
    table[WEIGHT] = table[WEIGHT] / _within(table, given)[WEIGHT].transform("sum")
    return table
