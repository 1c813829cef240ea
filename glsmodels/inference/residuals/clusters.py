"""Groups of rows that are named after a model is built."""

from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import Column, name_list
from ...data.frames import has_column, read_labels, read_vector
from ...errors import DataError, OptionError, SigmaError, listing
from ...estimation.fit import FittedRows
from ...estimation.sample import Dataset, Sample
from ...linalg.arrays import Array
from ...linalg.grouping import is_nested, occurrence
from ...sigma.covariance import Leaf
from ...solvers.equations import among_rows


def record_count(data: Dataset) -> int:
    """The number of rows of the data, each of which a system stacks once for each equation."""
    records = data.head.records
    return data.nobs if records is None else int(records.max()) + 1


def equations(sample: Sample) -> Array:
    """The equation of each row: 0 outside a system."""
    return np.zeros(sample.nobs, np.intp) if sample.records is None else occurrence(sample.records)


def row_kernels(sample: Sample) -> list[Leaf]:
    """The structures that correlate rows of the data, and not a row's equations."""
    return (sample.covariance if sample.records is None else among_rows(sample.covariance)).kernels


def could_be_names(groups: Any) -> bool:
    """Whether `groups` is text, or a short list of it."""
    if isinstance(groups, list | tuple):
        return 0 < len(groups) < 10 and all(isinstance(name, str) for name in groups)
    return isinstance(groups, str)


def read_column(sample: Sample, values: Any, what: str) -> tuple[Column, Array | slice]:
    """Named columns or a vector, with any dropped rows that it covers, and where the fitted rows are."""
    kept, frame = sample.selection.kept, sample.frame
    count = record_count(sample)
    if np.shape(values)[1:] == (1,):
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.ravel(values)
    # As many labels as there are rows, in a tiny frame, are names only if the columns exist.
    if could_be_names(values) and (
        np.shape(values) not in ((len(frame),), (count,)) or all(has_column(frame, name) for name in values)
    ):
        column = read_labels(frame, values)
    elif kept is not None and np.shape(values) == (count,) and count < len(frame):
        index = frame.index[kept[:: sample.nobs // count]]
        column, kept = read_vector(values, pd.DataFrame(index=index), what), sample.records
    else:
        column = read_vector(values, frame, what)
    fitted = slice(None) if kept is None else kept
    if (missing := column[fitted].missing) is not None:
        raise DataError(
            f"{column.name} is missing in rows {listing(sample.selection.index[missing])}, which are in the "
            "fit. Give them a value, or leave them out with subset=."
        )
    return column, fitted


def fitted_column(sample: Sample, values: Any, what: str) -> Column:
    """A value for each fitted row, from named columns or a vector."""
    column, fitted = read_column(sample, values, what)
    return column[fitted]


def cluster_labels(sample: Sample, groups: Any) -> Column:
    """A label for each fitted row: from columns, a vector, or by default the structure's own groups."""
    return _own_groups(sample) if groups is None else fitted_column(sample, groups, "groups")


def named_groups(sample: Sample) -> list[Column]:
    """The columns by which Σ's structures group the rows."""
    columns = (sample.selection.columns[leaf.part] for leaf in row_kernels(sample))
    return [own["group"] for own in columns if "group" in own]


def _own_groups(sample: Sample) -> Column:
    covariance = sample.covariance
    blocks, named = covariance.blocks(sample.rows), named_groups(sample)
    for labels in named:
        if is_nested(blocks, codes := labels.codes()) and is_nested(codes, blocks):
            return labels
    if not covariance.kernels or not (blocks.any() or named):
        raise OptionError("Σ has no groups of its own. Name them, as in groups='subject'.")
    return Column("block", "int", blocks)


def cut_row(rows: FittedRows, codes: Array) -> int | None:
    """A row that Σ ties to a row of another group, if there is one."""
    if not rows.sample.covariance.kernels or is_nested(rows.blocks, codes):
        return None
    # A supplied matrix may have blocks that it does not declare. Whitening then commutes with scaling groups.
    random = np.random.default_rng(0)
    probe = rows.factor.color(random.standard_normal((len(codes), 1)))
    scaling = random.uniform(-1, 1, (codes.max() + 1, 1))[codes]
    gap = abs(rows.factor.whiten(scaling * probe) - scaling * rows.factor.whiten(probe))
    return int(gap.argmax()) if gap.max() > 1e-9 else None


def cluster_codes(rows: FittedRows, groups: Any) -> Array:
    """Codes of clusters, each of which must hold whole blocks of Σ."""
    labels = cluster_labels(rows.sample, groups)
    codes = labels.codes()
    if (row := cut_row(rows, codes)) is not None:
        ties = abs(rows.factor.solve(np.eye(len(codes), 1, -row))[:, 0])
        pair = np.sort([row, np.where(codes != codes[row], ties, -1).argmax()])
        raise SigmaError(
            f"The clusters cut through Σ: rows {listing(rows.sample.selection.index[pair])} are correlated, "
            f"and lie in clusters {listing(labels[pair].labels())}. Use clusters that hold whole groups of Σ."
        )
    return codes


def ways(groups: Any, frame: pd.DataFrame) -> list[Any]:
    """The clusterings in "a + b", in a pair of vectors or in a table of two columns; else the one given."""
    if isinstance(groups, str):
        if has_column(frame, groups):
            return [groups]
        terms = [term.strip() for term in groups.split("+")]
        return [term if has_column(frame, term) else list(map(str.strip, term.split(":"))) for term in terms]
    if isinstance(groups, list | tuple) and 0 < len(groups) < 3 and all(map(np.ndim, groups)):
        return [way if isinstance(way, pd.Series) else np.ravel(way) for way in groups]
    if np.ndim(groups) != 2:
        return [groups]
    if np.shape(groups)[1] > 2:
        raise OptionError(
            f"groups has shape {np.shape(groups)}, and a table of clusters has one or two columns. "
            "For more ways, name the columns, as in groups='a + b + c'."
        )
    is_labelled = isinstance(groups, pd.DataFrame)
    return [way if is_labelled else way.to_numpy() for _, way in pd.DataFrame(groups).items()]


def one_way(groups: Any, frame: pd.DataFrame, purpose: str) -> Any:
    """The clustering in `groups`, for a purpose that cannot take several."""
    first, *others = ways(groups, frame)
    if others:
        raise OptionError(f"{purpose} takes one way of grouping. Only cov_type='cluster' takes several.")
    return first


def require_clusters(count: int, groups: Any, rows: int) -> None:
    """Refuse one cluster, and combinations of columns that were surely meant as several ways."""
    if count < 2:
        raise DataError("Cluster-robust errors need at least 2 clusters, and all rows are in one.")
    if count == rows and could_be_names(groups) and 1 < len(name_list(groups)) < rows:
        raise OptionError(
            f"Each combination of {listing(groups)} is a single row, so nothing would be clustered. To "
            f"cluster by each of them, write groups={' + '.join(groups)!r} with cov_type='cluster'."
        )
