"""Rows to predict: their design, and what Σ makes of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.columns import any_missing
from ...data.design import Design
from ...data.frames import read_labels
from ...data.selection import take
from ...errors import DataError, OptionError, SigmaError
from ...estimation.absorption import Absorbed
from ...estimation.fit import Fit
from ...estimation.rows import FittedRows, Placed, place
from ...estimation.sample import Sample
from ...linalg.arrays import Array
from ...linalg.lstsq import Solution
from ...sigma.covariance import Covariance
from ...sigma.families.components import Identity
from ...sigma.families.known import Known
from ...sigma.rows import Table
from ...sigma.structure import Correlation, Sources


class UnknownVariance(DataError, SigmaError):
    """New rows lack what their own variance depends on."""


class Joined(NamedTuple):
    """The fitted rows that matter, the complete new rows, the features of both, and their blocks."""

    old: FittedRows
    rows: Array
    table: Table
    blocks: Array


def placed_rows(solution: Solution, absorbed: Absorbed | None, design: Design, frame: pd.DataFrame) -> Placed:
    """X for new rows, NaN where a variable is missing, and their absorbed effects."""
    variables = design.read(frame, new=True)
    labels = design.absorbed_labels(variables) if absorbed else []
    return place(solution, absorbed, _coded(design, variables, frame), labels, frame.index)


def _coded(design: Design, variables: Sources, frame: pd.DataFrame) -> Array:
    missing = any_missing(variables.values(), len(frame))
    if len(frame) and not missing.any():
        return design.matrix(variables, frame.index, response=False)
    x = np.full((len(frame), len(design.names)), np.nan)
    if not missing.all():
        x[~missing] = design.matrix(take(variables, ~missing), frame.index[~missing], response=False)
    return x


class NewRows:
    """Rows that are not in the fit. `variances` stand in for a supplied Σ that does not cover them.

    Σ's columns are copied at once, but their absence is an error only when they are needed.
    """

    def __init__(self, fit: Fit, design: Design, frame: pd.DataFrame, variances: Known | None) -> None:
        self.fit, self.index, self.frame = fit, frame.index, frame.copy()
        self._design = design
        self.placed = self.place(fit.absorbed)
        self.fitted = self.placed.x @ fit.solution.coefficients + self.placed.offset
        self.covariance = fit.covariance
        if variances is not None:
            supplied = [
                i for i, structure in enumerate(self.covariance.structures) if isinstance(structure, Known)
            ]
            if len(self.covariance.structures) == 1 and isinstance(self.covariance.structures[0], Identity):
                supplied = [0]
            if len(supplied) != 1:
                raise OptionError(
                    "sigma= and weights= stand in for one supplied Σ, and this model's Σ is estimated."
                )
            self.covariance = self.covariance.replacing(supplied[0], variances)

    def place(self, absorbed: Absorbed | None) -> Placed:
        return placed_rows(self.fit.solution, absorbed, self._design, self.frame)

    def _complete(self, columns: Sequence[Sources | None]) -> tuple[Array, list[Sources | None]]:
        every = (*(own or {}).values() for own in columns)
        rows = np.flatnonzero(~any_missing(every, len(self.index)) & ~np.isnan(self.fitted))
        return rows, [own and take(own, rows) for own in columns]

    def variance(self, theta: Array) -> Array:
        """Each row's own variance, relative to the scale."""
        (rows, table), out = self._own, np.full(len(self.index), np.nan)
        if table:
            out[rows] = self.covariance.at(theta).variance(table)
        return out

    @cached_property
    def _own(self) -> tuple[Array, Table | None]:
        """The rows whose variance can be known, and their features."""
        columns: list[Sources | None] = []
        for structure, original in zip(self.covariance.structures, self.fit.covariance.structures):
            try:
                if isinstance(structure, Correlation):
                    columns.append(
                        None if structure.by is None else {"by": read_labels(self.frame, structure.by)}
                    )
                else:
                    columns.append(
                        structure._replace(group=None).sources(self.frame, new=structure is original)
                    )
            except SigmaError as error:
                raise UnknownVariance(str(error)) from error
            except DataError as error:
                remedy = ", or pass their variances as sigma=" * isinstance(structure, Known)
                raise UnknownVariance(
                    f"The variance of new rows is unknown. {error} Add it to the new rows{remedy}."
                ) from error
        rows, columns = self._complete(columns)
        if not len(rows):
            return rows, None
        return rows, self.covariance.rows(columns, len(rows), self.fitted[rows], variances_only=True)

    def joined(self, linked: Covariance) -> Joined | None:
        """None if no new row is complete."""
        structures, parts = linked.structures, linked.parts
        rows, columns = self._complete(
            [s.sources(self.frame, new=True) if i in parts else None for i, s in enumerate(structures)]
        )
        if not len(rows):
            return None
        old = self.fit.on(self.fit.data.around(self.frame))
        both = [
            new and {role: column.followed_by(new[role]) for role, column in own.items()}
            for own, new in zip(old.sample.selection.columns, columns)
        ]
        fitted = np.append(old.fitted, self.fitted[rows]) if linked.uses_fitted else None
        table = linked.rows(both, old.sample.nobs + len(rows), fitted)
        return Joined(old, rows, table, linked.blocks(table))


class FittedAgain(NewRows):
    """New observations like those in the fit."""

    def __init__(self, fit: Fit, sample: Sample) -> None:
        self.fit, self.sample = fit, sample
        self.index = sample.selection.index
        self.placed = self.place(fit.absorbed)

    def place(self, absorbed: Absorbed | None) -> Placed:
        return place(self.fit.solution, absorbed, self.sample.z[:, :-1], self.sample.absorbed, self.index)

    def variance(self, theta: Array) -> Array:
        return self.sample.covariance.at(theta).variance(self.sample.rows)

    def joined(self, linked: Covariance) -> Joined:
        rows = np.arange(self.sample.nobs)
        table = self.sample.rows[np.tile(rows, 2)].numbered(np.arange(2 * len(rows)))
        return Joined(self.fit.on(self.sample), rows, table, linked.blocks(table))
