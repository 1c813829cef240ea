"""A system of equations as one sample: each row of the data, once for each equation."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import Column
from ..data.equations import EQUATION, RECORD, SystemDesign
from ..data.selection import Sources, take
from ..errors import DataError, SigmaError, listing, require_memory
from ..linalg.arrays import Array
from ..linalg.lstsq import Solution, independent_columns, triangle
from ..sigma.covariance import Covariance
from ..sigma.families.components import Identity
from ..sigma.families.equations import Equations, SameRow
from ..sigma.families.known import Known
from ..sigma.families.variance import VarianceFunction
from ..sigma.rows import Table
from ..sigma.structure import Structure
from ..solvers.equations import ByEquation, among_rows
from ..solvers.solver import Solver
from .sample import Sample


@dataclass(frozen=True, kw_only=True, eq=False)
class Stacked(Sample):
    """The block-diagonal `z` is formed only for a question that needs it."""

    #: The distinct columns of all equations, and where each equation's [X y] is among them.
    table: Array
    places: list[Array]
    #: The features of the rows of `table`, and how many rows of the data those stand for.
    features: Table
    count: int
    #: The labels of the rows of the data, and of the equations.
    axes: tuple[pd.Index, pd.Index] = field(repr=False)

    def __post_init__(self) -> None:
        if self.z is None:
            del vars(self)["z"]

    @cached_property  # type: ignore[misc]
    def z(self) -> Array:  # type: ignore[override]
        n, m, p = len(self.table), len(self.places), sum(len(own) - 1 for own in self.places)
        require_memory(
            3 * n * m * p, f"Stacking {m} equations of {n:,} rows", "Ask this of each equation's own fit."
        )
        z, start = np.zeros((n * m, p + 1), order="F"), 0
        for i, own in enumerate(self.places):
            z[i::m, start : start + len(own) - 1], z[i::m, -1] = (
                self.table[:, own[:-1]],
                self.table[:, own[-1]],
            )
            start += len(own) - 1
        z.flags.writeable = False
        return z

    @classmethod
    def from_system(
        cls, design: SystemDesign, structure: Structure, data: pd.DataFrame, subset: Any, missing: str
    ) -> Stacked:
        structures: list[Structure] = []
        products = [()] if structure == Identity() else structure.expand(structures)
        selections = design.select(structures, data, subset, missing)
        selections[0].require_rows()
        table, places = design.table(selections)
        responses = table.T[[own[-1] for own in places]].T
        _require_errors(responses, design.equations)
        (n, m), first = responses.shape, selections[0]
        covariance, columns = _covariance(design.equations, responses, structures, products, first.columns)
        features = covariance.rows(columns, n)
        among_rows(covariance).check(features, columns, first.index)
        records, rows = _stacked_rows(features, m)
        selection = replace(
            first,
            variables={},
            columns=[
                {"time": Column(EQUATION, "int", rows.parts[0].time)},
                *(take(own, records) for own in columns[1:]),
            ],
            index=_stacked_index(first.index, design.equations, rows.parts[0].time),
            kept=records if first.kept is None else first.kept[records],
        )
        return cls(
            None,  # type: ignore[arg-type]
            selection,
            covariance,
            rows,
            records,
            table=table,
            places=places,
            features=features,
            count=n,
            axes=(first.index, design.equations),
        )

    @property
    def nobs(self) -> int:
        return self.count * len(self.places)

    @property
    def is_plain(self) -> bool:
        """Whether the rows of the data are independent and alike."""
        return all(isinstance(own, Equations | SameRow) for own in self.covariance.structures)

    @cached_property
    def solver(self) -> Solver:
        return ByEquation(self.covariance, self.rows, self.features, self.count)

    @cached_property
    def reduced(self) -> Stacked:
        """As few rows as give the same fit."""
        width = self.table.shape[1]
        if not self.is_plain or self.count <= width:
            return self
        features = self.features.take(slice(width))
        records, rows = _stacked_rows(features, len(self.places))
        return self._with(table=triangle(self.table), features=features, rows=rows, records=records)

    def _with(self, **changes: Any) -> Stacked:
        """`replace`, without forming z."""
        return replace(self, z=None, **changes)  # type: ignore[arg-type]

    def means(self, coefficients: Array) -> Array:
        """Xβ, with a column for each equation."""
        parts = np.split(coefficients, np.cumsum([len(own) - 1 for own in self.places])[:-1])
        return np.column_stack([self.table[:, own[:-1]] @ part for own, part in zip(self.places, parts)])

    @property
    def responses(self) -> Array:
        return self.table[:, [own[-1] for own in self.places]]

    def fitted(self, coefficients: Array) -> Array:
        return self.means(coefficients).ravel()

    def residual(self, coefficients: Array) -> Array:
        if "z" in vars(self):  # it may be other columns than the table's
            return super().residual(coefficients)
        return (self.responses - self.means(coefficients)).ravel()

    def with_response(self, y: Array) -> Stacked:
        table = self.table.copy(order="F")
        table[:, [own[-1] for own in self.places]] = y.reshape(len(table), -1)
        return self._with(table=table)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("z", "reduced")}


def _stacked_index(index: pd.Index, names: pd.Index, equations: Array) -> pd.MultiIndex:
    codes, labels = index.to_flat_index().factorize()
    codes = [codes.repeat(len(names)), equations]
    return pd.MultiIndex([labels, names], codes, names=[index.name, "equation"], verify_integrity=False)


def _stacked_rows(features: Table, m: int) -> tuple[Array, Table]:
    """Each row m times. The copies keep their row's number, so that structures see them as one row."""
    records = np.arange(len(features)).repeat(m)
    return records, features.take(records).changed(0, time=np.tile(np.arange(m), len(features)))


def _covariance(
    names: pd.Index, responses: Array, structures: list[Structure], products: list[tuple], columns: list
) -> tuple[Covariance, list[Sources]]:
    """The equations' covariance times each term of `sigma`, and the columns of all its structures."""
    if any(isinstance(own, Known) and (own.exact or own.singular) for own in structures):
        raise SigmaError(
            "A system multiplies sigma by an estimated covariance, so it cannot be exact or singular. "
            "Leave those options out."
        )
    n = len(responses)
    is_diagonal = [all(isinstance(structures[i], VarianceFunction) for i in own) for own in products]
    terms = [(0, *(i + 1 for i in own)) for own in products]
    structures = [Equations.of(names, responses.std(axis=0)), *structures]
    columns = [{"time": Column(EQUATION, "int", np.zeros(n, np.intp))}, *columns]
    if any(is_diagonal):
        terms = [(*term, len(structures)) if diagonal else term for term, diagonal in zip(terms, is_diagonal)]
        structures.append(SameRow())
        columns.append({"group": Column(RECORD, "int", np.arange(n))})
    covariance = Covariance(structures, terms, columns, responses[:, 0])
    if covariance.uses_fitted:
        raise SigmaError(
            "A row of a system has several fitted values. Name a column for the variance to follow."
        )
    return covariance, columns


def _require_errors(responses: Array, names: pd.Index) -> None:
    """Refuse responses whose errors cannot have a regular covariance."""
    n, m = responses.shape
    if n <= m:
        raise DataError(
            f"There are {n:,} complete rows for {m} equations. Their covariance needs more rows than "
            "equations, so drop an equation, or several."
        )
    if (is_constant := np.ptp(responses, axis=0) == 0).any():
        raise DataError(f"The response of {listing(names[is_constant])} is constant. Drop that equation.")
    head = responses[:: max(n // (20 * m), 1)]
    root = triangle(np.column_stack([head, np.ones(len(head))]))
    weights = Solution.of(root, independent_columns(root[:, :-1])).coefficients
    spread = responses.std(axis=0) * abs(weights)
    if np.ptp(responses @ weights) < 1e-6 * spread.max():
        raise DataError(
            f"The responses of {listing(names[spread > 1e-4 * spread.max()])} add up to a constant, as "
            "shares do, so their covariance is singular. Drop one of those equations: its coefficients "
            "follow from the others'."
        )
