"""Σ as the fit saw it. A `Known` refers to the user's array, which may have been edited since."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..data.columns import Column
from ..estimation.sample import Sample
from ..linalg.arrays import Array
from ..sigma.families.known import Known
from ..sigma.structure import Product, Structure, Sum


def as_fitted(sigma: Any, sample: Sample) -> Any:
    """``sigma=`` with the fit's own copies of supplied values, which are NaN in rows that it left out."""
    leaves = zip(sample.covariance.structures, sample.selection.columns)
    copies = ((leaf, columns) for leaf, columns in leaves if isinstance(leaf, Known))
    if sigma is None or isinstance(sigma, Structure):
        return _replaced(sigma, copies, sample)
    return _values(*next(copies), sample)


def _replaced(structure: Any, copies: Iterator[tuple[Known, Any]], sample: Sample) -> Any:
    if isinstance(structure, Sum | Product):
        left, right = (_replaced(part, copies, sample) for part in structure.parts)
        return replace(structure, parts=(left, right))
    return (
        replace(structure, values=_values(*next(copies), sample))
        if isinstance(structure, Known)
        else structure
    )


def _values(leaf: Known, columns: Mapping[str, Column], sample: Sample) -> Any:
    size, kept = len(sample.frame), sample.selection.kept
    rows = np.arange(size) if kept is None else kept
    if entries := getattr(leaf, "entries", None):
        if leaf.on is None:
            return _spread(_matrix(entries), np.unique(rows), size)
        matrix = _matrix(entries)
        return pd.DataFrame(matrix.toarray() if entries.is_sparse else matrix, *[leaf.values.index] * 2)
    if not leaf.is_positional:
        return leaf.values
    values = np.full(size, np.nan)
    values[rows] = columns["values"].numbers()
    return values


def _matrix(entries: Any) -> Any:
    if entries.is_sparse:
        return entries.matrix
    matrix = np.triu(entries.matrix, 1)  # the lower triangle may hold a factor
    matrix += matrix.T
    np.fill_diagonal(matrix, entries.diagonal)
    return matrix


def _spread(matrix: Any, rows: Array, size: int) -> Any:
    if len(rows) == size:
        return matrix
    if scipy.sparse.issparse(matrix):
        entries = matrix.tocoo()
        return scipy.sparse.csr_array((entries.data, (rows[entries.row], rows[entries.col])), (size, size))
    whole = np.full((size, size), np.nan)
    whole[np.ix_(rows, rows)] = matrix
    return whole
