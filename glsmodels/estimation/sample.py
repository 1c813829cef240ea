"""The rows of a model: which are kept, and their numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..data.columns import Column
from ..data.design import Design, absorbed_key
from ..data.selection import Selection
from ..linalg.arrays import Array
from ..sigma.covariance import Covariance
from ..sigma.families.known import Known
from ..sigma.rows import Table
from ..sigma.structure import Structure
from ..solvers.singular import Singular
from ..solvers.solver import Solver
from ..solvers.table import solver_for
from .likelihood import Pool


def pieces_of(sample: Sample) -> list[Any]:
    """A sample's rows, reduced for the likelihood."""
    return sample.solver.pieces(sample.z)


class Dataset(Protocol):
    """Rows in one or more independent samples."""

    @property
    def covariance(self) -> Covariance: ...

    @property
    def nobs(self) -> int: ...

    @property
    def dropped(self) -> int: ...

    @property
    def head(self) -> Sample:
        """Rows in memory, from which to take starting values."""

    def map[T](self, function: Callable[[Sample], T]) -> list[T]:
        """The function's value on each sample."""

    def pool(self, pieces: Callable[[Sample], list[Any]] = pieces_of) -> Pool:
        """Each sample's `pieces`, kept for many evaluations."""

    def following(self, fitted: Callable[[Sample], Array]) -> Dataset:
        """The same rows, with variances that depend on these fitted values."""

    def whole(self, purpose: str) -> Sample:
        """All rows in memory, or an error that says why `purpose` cannot be served."""

    def label(self, function: Callable[[Sample], Array], needs_groups: bool = False) -> Any:
        """A value for each row, with the rows' labels. Rows stay in order unless it `needs_groups` whole."""

    def clustered(self, groups: Any) -> Dataset:
        """The rows arranged so that no cluster spans two samples."""

    def around(self, new: pd.DataFrame) -> Sample:
        """Rows in memory that include every row correlated with these new ones."""


@dataclass(frozen=True)
class Sample:
    """Complete rows in memory, with z = [X y]. It is the `Dataset` of a pandas frame."""

    z: Array
    selection: Selection
    covariance: Covariance
    rows: Table
    #: In a system of equations, the row of the data behind each stacked row.
    records: Array | None = None

    @classmethod
    def read(
        cls, design: Design, structure: Structure, data: pd.DataFrame, subset: Any, missing: str
    ) -> Sample:
        structures: list[Structure] = []
        products = structure.expand(structures)
        return build(design, structures, products, data, subset, missing)

    @classmethod
    def of(cls, z: Array, selection: Selection, covariance: Covariance) -> Sample:
        rows = covariance.rows(selection.columns, len(z), np.ones(len(z)) if covariance.uses_fitted else None)
        covariance.check(rows, selection.columns, selection.index)
        z.flags.writeable = False
        return cls(z, selection, covariance, rows)

    @property
    def frame(self) -> pd.DataFrame:
        return self.selection.frame

    @property
    def nobs(self) -> int:
        return len(self.z)

    @property
    def dropped(self) -> int:
        return self.selection.dropped

    @property
    def head(self) -> Sample:
        return self

    @property
    def absorbed(self) -> list[Column]:
        """The labels of each absorbed factor."""
        return [
            labels for name, labels in self.selection.variables.items() if name.startswith(absorbed_key(()))
        ]

    @property
    def may_be_singular(self) -> bool:
        return any(isinstance(own, Known) and own.singular for own in self.covariance.structures)

    @cached_property
    def solver(self) -> Solver:
        return (Singular if self.may_be_singular else solver_for)(self.covariance, self.rows)

    def with_matrix(self, z: Array) -> Sample:
        """Other columns on the same rows, with the same solver."""
        z.flags.writeable = False
        sample = replace(self, z=z)
        vars(sample)["solver"] = self.solver
        return sample

    def with_response(self, y: Array) -> Sample:
        """Another response on the same rows, with the same solver."""
        z = self.z.copy(order="F")
        z[:, -1] = y
        return self.with_matrix(z)

    def fitted(self, coefficients: Array) -> Array:
        return self.z[:, :-1] @ coefficients

    def residual(self, coefficients: Array) -> Array:
        return self.z @ np.append(-coefficients, 1)

    def take(self, rows: Array) -> Sample:
        """Some rows, for their numbers alone."""
        return replace(self, z=self.z.T.take(rows, axis=1).T, rows=self.rows.take(rows))

    def map[T](self, function: Callable[[Sample], T]) -> list[T]:
        return [function(self)]

    def pool(self, pieces: Callable[[Sample], list[Any]] = pieces_of) -> Pool:
        return Pool(pieces(self))

    def following(self, fitted: Callable[[Sample], Array]) -> Sample:
        return replace(self, rows=self.covariance.rows(self.selection.columns, self.nobs, fitted(self)))

    def whole(self, purpose: str) -> Sample:
        return self

    def label(self, function: Callable[[Sample], Array], needs_groups: bool = False) -> pd.Series:
        return pd.Series(function(self), self.selection.index.view(), copy=True)

    def clustered(self, groups: Any) -> Sample:
        return self

    def around(self, new: pd.DataFrame) -> Sample:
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
    return Sample.of(z, selection, covariance)
