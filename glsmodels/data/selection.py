"""Which rows of a frame a model uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from ..linalg.arrays import Array
from .columns import Column, any_missing, clean
from .design import Design
from .frames import align
from .kept import KeptFrame

#: The columns that a structure reads, by the field that names them.
type Sources = Mapping[str, Column]


class Reader(Protocol):
    """Whatever reads columns beside the formula's."""

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]: ...


@dataclass(frozen=True)
class Selection:
    """The complete rows of a frame, in the columns that a model reads."""

    variables: dict[str, Column]
    columns: list[Sources]
    index: pd.Index
    #: Their positions in the frame, if they are not all of it.
    kept: Array | None
    #: Rows lost to missing values, and the columns at fault.
    dropped: int
    incomplete: list[str]
    #: The frame that the rows came from, for columns that are named later.
    frame: KeptFrame
    #: The rows that ``subset`` asked for, if it was given.
    wanted: Array | None = None

    @classmethod
    def of(
        cls, design: Design, structures: Sequence[Reader], data: pd.DataFrame, subset: Any, missing: str
    ) -> Selection:
        with KeptFrame.of(data, len(design.variables)).keeping() as frame:
            variables = design.read(frame, structures=structures)
            for structure in structures:
                if isinstance(terms := getattr(structure, "design", None), Design):
                    terms.study(frame, structures)  # the lags in a random term follow Σ too
            columns = [structure.sources(frame) for structure in structures]
        every = [*variables.values(), *(*own.values() for own in columns)]
        gappy = [column for column in every if column.missing is not None]
        if subset is None and not gappy:
            return cls(variables, list(columns), frame.index, None, 0, [], frame)
        wanted = _subset_mask(subset, data)
        lost = wanted & any_missing(gappy, len(data))
        names = list(dict.fromkeys(column.name for column in gappy if (column.missing & wanted).any()))
        if missing == "raise" and lost.any():
            raise DataError(
                f"{listing(names)} are missing in {lost.sum():,} rows: {listing(data.index[lost])}. "
                "Pass missing='drop' to leave them out."
            )
        kept = np.flatnonzero(wanted & ~lost)
        if not hasattr(design, "coding"):
            design.taught = kept
        return cls(
            take(variables, kept),
            [take(own, kept) for own in columns],
            data.index[kept],
            kept,
            int(lost.sum()),
            names,
            frame,
            None if subset is None else wanted,
        )

    def require_rows(self) -> None:
        if not len(self.index):
            cause = f": all {self.dropped:,} lack a value of {listing(self.incomplete)}" * bool(self.dropped)
            raise DataError(f"There are no rows to fit{cause}.")


def take(columns: Sources, rows: Array) -> dict[str, Column]:
    """Some rows of each column."""
    return {name: column[rows] for name, column in columns.items()}


def _subset_mask(subset: Any, data: pd.DataFrame) -> Array:
    if subset is None:
        return np.ones(len(data), bool)
    if isinstance(subset, str) or np.ndim(subset) != 1:
        raise DataError(
            "subset must be a boolean for each row, such as data['x'] > 0, or a list of index labels."
        )
    column = None if isinstance(subset, pd.MultiIndex) else clean(subset, "subset")
    if column is not None and column.kind == "bool":
        mask = column.values & ~any_missing([column], len(column))
        if isinstance(subset, pd.Series):
            return mask[align(subset.index, data, "subset")]
        if len(mask) != len(data):
            raise DataError(f"subset has {len(mask)} booleans, and the data have {len(data)} rows.")
        return mask
    labels = pd.Index(subset)
    if not (known := labels.isin(data.index)).all():
        raise DataError(f"subset has labels that are not in the data's index: {listing(labels[~known])}.")
    if not labels.is_unique and data.index.is_unique:
        raise DataError("subset repeats labels. To repeat rows, pass data.loc[labels] as the data.")
    return data.index.isin(labels)
