"""The rows of a model: which are kept, and their numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from ..design.columns import Column, any_missing, clean
from ..design.design import Design
from ..design.frames import align
from ..errors import DataError, listing
from ..linalg.arrays import Array
from ..sigma.covariance import Covariance
from ..sigma.rows import Table
from ..sigma.structure import Sources, Structure
from .likelihood import Pool
from .pieces import Solver
from .plan import plan

T = TypeVar("T")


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

    @classmethod
    def of(
        cls, design: Design, structures: list[Structure], data: pd.DataFrame, subset: Any, missing: str
    ) -> "Selection":
        variables, columns = design.read(data), [structure.sources(data) for structure in structures]
        every = [*variables.values(), *(column for own in columns for column in own.values())]
        gappy = [column for column in every if column.missing is not None]
        if subset is None and not gappy:
            return cls(variables, list(columns), data.index, None, 0, [])
        wanted = _subset_mask(subset, data)
        lost = wanted & any_missing(gappy, len(data))
        names = list(dict.fromkeys(column.name for column in gappy if (column.missing & wanted).any()))
        if missing == "raise" and lost.any():
            raise DataError(
                f"{listing(names)} are missing in {lost.sum():,} rows: {listing(data.index[lost])}. "
                "Pass missing='drop' to leave them out."
            )
        kept = np.flatnonzero(wanted & ~lost)
        return cls(
            take(variables, kept),
            [take(own, kept) for own in columns],
            data.index[kept],
            kept,
            int(lost.sum()),
            names,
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


class Dataset(Protocol):
    """Rows in one or more independent samples."""

    @property
    def covariance(self) -> Covariance: ...

    @property
    def nobs(self) -> int: ...

    @property
    def dropped(self) -> int: ...

    @property
    def head(self) -> "Sample":
        """Rows in memory, from which to take starting values."""

    def map(self, function: Callable[["Sample"], T]) -> list[T]:
        """The function's value on each sample."""

    def pool(self) -> Pool:
        """The rows, reduced for the likelihood."""

    def following(self, coefficients: Array) -> "Dataset":
        """The same rows, with variances that depend on the fitted values of these coefficients."""

    def whole(self, purpose: str) -> "Sample":
        """All rows in memory, or an error that says why `purpose` cannot be served."""

    def label(self, function: Callable[["Sample"], Array], needs_groups: bool = False) -> Any:
        """A value for each row, with the rows' labels. Rows stay in order unless it `needs_groups` whole."""

    def clustered(self, groups: Any) -> "Dataset":
        """The rows arranged so that no cluster spans two samples."""

    def around(self, new: pd.DataFrame) -> "Sample":
        """Rows in memory that include every row correlated with these new ones."""


@dataclass(frozen=True)
class Sample:
    """Complete rows in memory, with z = [X y]. It is the `Dataset` of a pandas frame."""

    z: Array
    selection: Selection
    covariance: Covariance
    rows: Table
    #: The frame that the rows came from, for columns that are named later.
    frame: pd.DataFrame

    @classmethod
    def read(
        cls, design: Design, structure: Structure, data: pd.DataFrame, subset: Any, missing: str
    ) -> "Sample":
        structures: list[Structure] = []
        products = structure.expand(structures)
        return build(design, structures, products, data, subset, missing)

    @classmethod
    def of(cls, z: Array, selection: Selection, covariance: Covariance, frame: pd.DataFrame) -> "Sample":
        rows = covariance.rows(selection.columns, len(z), np.ones(len(z)) if covariance.uses_fitted else None)
        covariance.check(rows, selection.columns, selection.index)
        z.flags.writeable = False
        return cls(z, selection, covariance, rows, frame)

    @property
    def nobs(self) -> int:
        return len(self.z)

    @property
    def dropped(self) -> int:
        return self.selection.dropped

    @property
    def head(self) -> "Sample":
        return self

    @cached_property
    def solver(self) -> Solver:
        return plan(self.covariance, self.rows)

    def residual(self, coefficients: Array) -> Array:
        return self.z @ np.append(-coefficients, 1)

    def take(self, rows: Array) -> "Sample":
        """Some rows, for their numbers alone."""
        return replace(self, z=self.z.T.take(rows, axis=1).T, rows=self.rows.take(rows))

    def map(self, function: Callable[["Sample"], T]) -> list[T]:
        return [function(self)]

    def pool(self) -> Pool:
        return Pool(self.solver.pieces(self.z))

    def following(self, coefficients: Array) -> "Sample":
        fitted = self.z[:, :-1] @ coefficients
        return replace(self, rows=self.covariance.rows(self.selection.columns, self.nobs, fitted))

    def whole(self, purpose: str) -> "Sample":
        return self

    def label(self, function: Callable[["Sample"], Array], needs_groups: bool = False) -> pd.Series:
        return pd.Series(function(self), self.selection.index.view(), copy=True)

    def clustered(self, groups: Any) -> "Sample":
        return self

    def around(self, new: pd.DataFrame) -> "Sample":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "solver"}


def build(
    design: Design,
    structures: list[Structure],
    products: list[tuple[int, ...]],
    data: pd.DataFrame,
    subset: Any,
    missing: str,
) -> Sample:
    """The rows from which the design and the covariance learn their levels and steps."""
    selection = Selection.of(design, structures, data, subset, missing)
    selection.require_rows()
    z = design.matrix(selection.variables, selection.index)
    covariance = Covariance(structures, products, selection.columns, z[:, -1])
    selection = replace(selection, variables=design.snapshot(selection.variables))
    return Sample.of(z, selection, covariance, data.copy(deep=False))
