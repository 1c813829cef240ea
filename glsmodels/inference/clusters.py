"""Groups of rows that are named after a model is built."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import Column
from ..data.frames import has_column, read_labels, read_vector
from ..errors import DataError, OptionError, SigmaError, listing
from ..estimation.fit import FittedRows
from ..estimation.sample import Sample
from ..linalg.arrays import Array
from ..linalg.grouping import is_nested, representatives


def are_names(groups: Any, frame: pd.DataFrame) -> bool:
    """Whether `groups` names columns, and is not a label for each row."""
    if isinstance(groups, list | tuple):
        return 0 < len(groups) < 10 and all(
            isinstance(name, str) and has_column(frame, name) for name in groups
        )
    return isinstance(groups, str)


def cluster_labels(sample: Sample, groups: Any) -> Column:
    """A label for each fitted row: from columns, a vector, or by default the structure's own groups."""
    if groups is None:
        return _own_groups(sample)
    kept = sample.selection.kept
    if are_names(groups, sample.frame):
        labels = read_labels(sample.frame, groups)
    elif kept is not None and np.shape(groups) == (sample.nobs,) and sample.nobs < len(sample.frame):
        labels, kept = read_vector(groups, pd.DataFrame(index=sample.selection.index), "groups"), None
    else:
        labels = read_vector(groups, sample.frame, "groups")
    labels = labels if kept is None else labels[kept]
    if labels.missing is not None:
        raise DataError(
            f"{labels.name} is missing in rows {listing(sample.selection.index[labels.missing])}, which are "
            "in the fit. Give them a group, or leave them out with subset=."
        )
    return labels


def _own_groups(sample: Sample) -> Column:
    covariance = sample.covariance
    blocks = covariance.blocks(sample.rows)
    named = [own["group"] for own in sample.selection.columns if "group" in own]
    for labels in named:
        if is_nested(blocks, codes := labels.codes()) and is_nested(codes, blocks):
            return labels
    if not covariance.kernels or not (blocks.any() or named):
        raise OptionError("Σ has no groups of its own. Name them, as in groups='subject'.")
    return Column("block", "int", blocks)


def cluster_codes(rows: FittedRows, groups: Any) -> Array:
    """Codes of clusters, each of which must hold whole blocks of Σ."""
    labels = cluster_labels(rows.sample, groups)
    codes = labels.codes()
    if rows.sample.covariance.kernels and not is_nested(rows.blocks, codes):
        leader = representatives(rows.blocks)[rows.blocks]
        row = (codes != codes[leader]).argmax()
        pair = np.array([leader[row], row])
        raise SigmaError(
            f"The clusters cut through Σ: rows {listing(rows.sample.selection.index[pair])} are correlated, "
            f"and lie in clusters {listing(labels[pair].labels())}. Use clusters that hold whole groups of Σ."
        )
    return codes
