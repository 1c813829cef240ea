"""Rows to predict: their design, and what Σ makes of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..data.columns import any_missing
from ..data.design import Design
from ..data.frames import read_labels
from ..data.selection import take
from ..errors import DataError, OptionError
from ..estimation.fit import Fit, FittedRows
from ..estimation.sample import Sample
from ..linalg.arrays import Array
from ..sigma.covariance import Covariance
from ..sigma.families.components import Identity
from ..sigma.families.known import Known
from ..sigma.rows import Table
from ..sigma.structure import Correlation, Sources


def design_rows(design: Design, frame: pd.DataFrame) -> Array:
    """X for new rows, with NaN where a variable is missing."""
    variables = design.read(frame, new=True)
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
        self.x = design_rows(design, frame)
        self.fitted = self.x @ fit.solution.coefficients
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

    def _complete(self, columns: Sequence[Sources | None]) -> tuple[Array, list[Sources | None]]:
        every = (column for own in columns for column in (own or {}).values())
        rows = np.flatnonzero(~any_missing(every, len(self.x)) & ~np.isnan(self.fitted))
        return rows, [own and take(own, rows) for own in columns]

    def variance(self, thetas: list[Array]) -> Array:
        """Each row's own variance, relative to the scale, at each θ."""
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
            except DataError as error:
                remedy = ", or pass their variances as sigma=" * isinstance(structure, Known)
                raise DataError(
                    f"The variance of new rows is unknown. {error} Add it to the new rows{remedy}."
                ) from error
        rows, columns = self._complete(columns)
        out = np.full((len(thetas), len(self.x)), np.nan)
        if len(rows):
            table = self.covariance.rows(columns, len(rows), self.fitted[rows], variances_only=True)
            out[:, rows] = [self.covariance.at(theta).variance(table) for theta in thetas]
        return out

    def joined(self, linked: Covariance) -> tuple[FittedRows, Array, Table] | None:
        """The fitted rows that matter, the complete new rows, and the features of both in one table."""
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
        return old, rows, linked.rows(both, old.sample.nobs + len(rows), fitted)


class FittedAgain(NewRows):
    """New observations like those in the fit."""

    def __init__(self, fit: Fit, sample: Sample) -> None:
        self.fit, self.sample = fit, sample
        self.index, self.x = sample.selection.index, sample.z[:, :-1]

    def variance(self, thetas: list[Array]) -> Array:
        return np.array([self.sample.covariance.at(theta).variance(self.sample.rows) for theta in thetas])

    def joined(self, linked: Covariance) -> tuple[FittedRows, Array, Table]:
        rows = np.arange(self.sample.nobs)
        return (
            self.fit.on(self.sample),
            rows,
            self.sample.rows[np.tile(rows, 2)].numbered(np.arange(2 * len(rows))),
        )
