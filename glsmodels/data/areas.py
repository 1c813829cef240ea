"""A map of areas: who neighbours whom, in whatever form it arrived, and which area each row is in."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..errors import DataError, listing
from ..linalg.arrays import Array, Sparse
from .columns import Column
from .frames import align, read


@dataclass(frozen=True, eq=False, repr=False)
class Areas:
    """Row i of the CSR array `weights` holds the positive weights of area i's neighbours.

    The areas of a plain matrix are not `is_labelled`: their labels are 0, 1, …
    """

    weights: Sparse
    labels: pd.Index
    is_labelled: bool

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"{len(self):,} areas"

    @property
    def islands(self) -> int:
        """The number of areas that have no neighbour."""
        return int((np.diff(self.weights.indptr) == 0).sum())

    def sorted(self) -> Areas:
        """The same map in the order of its labels, so that nothing depends on how it was listed."""
        if not self.is_labelled:
            return self
        order = (self.labels.map(str) if self.labels.dtype == object else self.labels).argsort()
        return Areas(self.weights[order][:, order].sorted_indices(), self.labels[order], is_labelled=True)

    def totals(self) -> Array:
        """The sum of each area's weights, and 1 for an island."""
        sums = self.weights.sum(axis=1)
        return np.where(sums > 0, sums, 1.0)

    def standardized(self) -> Sparse:
        """The weights, with each row divided by its sum."""
        return (scipy.sparse.diags_array(1 / self.totals()) @ self.weights).tocsr()

    def one_sided_pairs(self) -> list[tuple]:
        """The first few pairs of areas whose weights on one another differ by more than rounding."""
        excess = (self.weights - (1 + 1e-12) * self.weights.T).tocoo()
        found = np.flatnonzero(excess.data > 0)[:4]
        return list(zip(self.labels[excess.row[found]].tolist(), self.labels[excess.col[found]].tolist()))

    def of_rows(self, data: pd.DataFrame, on: Hashable | None) -> Column:
        """The label of each row's area: the column `on`, or else the index, or else the row's place."""
        if on is not None:
            return read(data, on)
        if self.is_labelled:
            return Column("area", "category", align(self.labels, data, "neighbors"), self.labels)
        if len(data) != len(self):
            raise DataError(
                f"neighbors has {len(self):,} areas, and the data have {len(data):,} rows. "
                "Pass on=, the column that holds each row's area."
            )
        return Column("area", "int", np.arange(len(data)))

    def locate(self, column: Column) -> Array:
        """The position of each row's area."""
        if column.levels is None:
            positions = self.labels.get_indexer(column.labels())
        else:
            positions = self.labels.get_indexer(column.levels)[column.values]
        if (positions < 0).any():
            remedy = (
                "List an island too, with no neighbours."
                if self.is_labelled
                else "A plain matrix numbers its areas from 0; for other labels, pass a DataFrame or a dict."
            )
            raise DataError(
                f"neighbors does not know {column.name} = {listing(column[positions < 0].used_levels())}. "
                f"Its areas are {listing(self.labels)}. {remedy}"
            )
        return positions


def read_areas(neighbors: Any) -> Areas:
    """Copy a dict of lists or of weights, a dense, sparse or labelled matrix, or a libpysal W or Graph."""
    if isinstance(neighbors, Areas):
        return neighbors
    matrix, labels = _matrix_and_labels(neighbors)
    if labels is not None and not labels.is_unique:
        raise DataError(f"neighbors lists {listing(labels[labels.duplicated()])} more than once.")
    try:
        values = matrix if scipy.sparse.issparse(matrix) else np.asarray(matrix, float)
    except (TypeError, ValueError) as error:
        raise DataError(_FORMS) from error
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise DataError(f"{_FORMS} This one has shape {values.shape}.")
    weights = scipy.sparse.csr_array(values, dtype=float, copy=True)
    weights.sum_duplicates()
    weights.eliminate_zeros()
    areas = Areas(weights, pd.RangeIndex(weights.shape[0]) if labels is None else labels, labels is not None)
    _refuse_bad_weights(areas)
    return areas


_FORMS = (
    "neighbors must be a dict from each area to the list of its neighbours, a square matrix of weights, "
    "or a libpysal W or Graph."
)


def _matrix_and_labels(neighbors: Any) -> tuple[Any, pd.Index | None]:
    if isinstance(neighbors, pd.DataFrame):
        rows, columns = neighbors.index.map(str), neighbors.columns.map(str)  # a CSV file's header is text
        if not (columns.is_unique and len(rows) == len(columns) and rows.isin(columns).all()):
            raise DataError(
                f"neighbors must have the same labels on its rows ({listing(neighbors.index, 3)}) and "
                f"columns ({listing(neighbors.columns, 3)}). Read a matrix with index_col=0; for a table of "
                "pairs, pass pairs.groupby('area')['neighbor'].agg(list)."
            )
        return neighbors.iloc[:, columns.get_indexer(rows)], neighbors.index.copy()
    if hasattr(neighbors, "unique_ids"):  # libpysal's Graph
        return neighbors.sparse, _labels(neighbors.unique_ids)
    if hasattr(neighbors, "id_order"):  # libpysal's W
        return neighbors.sparse, None if neighbors.id_order is None else _labels(neighbors.id_order)
    if isinstance(neighbors, Mapping | pd.Series) and not scipy.sparse.issparse(neighbors):
        return _from_lists(neighbors)
    return neighbors, None


def _labels(values: Any) -> pd.Index:
    return pd.Index(list(values), tupleize_cols=False)


def _from_lists(neighbors: Mapping | pd.Series) -> tuple[Sparse | None, pd.Index]:
    labels, lists = _labels(neighbors.keys()), [own for _, own in neighbors.items()]
    if not labels.is_unique:
        return None, labels
    if not all(map(pd.api.types.is_list_like, lists)):
        wrong = [label for label, own in zip(labels, lists) if not pd.api.types.is_list_like(own)]
        raise DataError(f"neighbors must give a list for each area, and does not for {listing(wrong)}.")
    lists = [own if isinstance(own, Mapping) else dict.fromkeys(own, 1.0) for own in lists]
    named = _labels(chain.from_iterable(lists))
    columns = labels.get_indexer(named)
    if (columns < 0).any():
        raise DataError(
            f"neighbors names {listing(named[columns < 0].unique())} as a neighbour, but not as an area. "
            "Give every area its own entry, whether or not it has data."
        )
    weights = np.fromiter((*own.values() for own in lists), float)
    starts = np.cumsum([0, *map(len, lists)])
    return scipy.sparse.csr_array((weights, columns, starts), shape=(len(labels),) * 2), labels


def _refuse_bad_weights(areas: Areas) -> None:
    entries = areas.weights.tocoo()
    if not entries.nnz:
        raise DataError("neighbors links no two areas.")
    if (invalid := ~np.isfinite(entries.data) | (entries.data < 0)).any():
        raise DataError(
            f"neighbors has negative, infinite or missing weights for "
            f"{listing(areas.labels[np.unique(entries.row[invalid])])}. Areas that are not neighbours have 0."
        )
    if (own := entries.row == entries.col).any():
        raise DataError(
            f"An area cannot be its own neighbour, and these are: {listing(areas.labels[entries.row[own]])}. "
            "Take them out of their own lists, or set the diagonal to 0."
        )
