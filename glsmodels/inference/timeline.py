"""The order of the fitted rows in time, for statistics of lags."""

from dataclasses import dataclass

import numpy as np

from ..data.clock import common_step
from ..data.columns import Names, any_missing
from ..data.selection import take
from ..errors import DataError, listing
from ..estimation.sample import Sample
from ..linalg.arrays import Array
from ..linalg.grouping import argsort, run_starts
from ..sigma.covariance import Covariance
from ..sigma.families.serial import AR1
from ..sigma.rows import Rows
from ..sigma.structure import Structure


@dataclass(frozen=True)
class Timeline:
    """Rows in the order of their series, and the steps to each from the one before: 0 starts a series."""

    order: Array
    gaps: Array
    #: Whether the steps are those of a clock, and not just ranks.
    is_regular: bool = False

    @property
    def longest(self) -> int:
        """The longest lag within a series."""
        return int(np.add.reduceat(self.gaps, np.flatnonzero(self.gaps == 0)).max())

    def spread(self, values: Array, reach: int) -> Array:
        """Lay rows out a step apart, with zeros in the gaps, so that a lag is a shift.

        That holds for lags up to `reach`, or `longest` if it is less.
        """
        reach = min(reach, self.longest)
        place = np.cumsum(np.where(self.gaps == 0, reach + 1, np.minimum(self.gaps, reach + 1))) - reach - 1
        out = np.zeros((place[-1] + 1, *values.shape[1:]))
        out[place] = values[self.order]
        return out


def features_of(sample: Sample, structure: Structure) -> tuple[Structure, Rows]:
    """The fitted rows as a structure that is not in the model would see them."""
    kept, columns = sample.selection.kept, structure.sources(sample.frame)
    columns = columns if kept is None else take(columns, kept)
    if (missing := any_missing(columns.values(), sample.nobs)).any():
        names = [column.name for column in columns.values() if column.missing is not None]
        raise DataError(
            f"{listing(names)} are missing in fitted rows {listing(sample.selection.index[missing])}."
        )
    covariance = Covariance([structure], [(0,)], [columns], sample.z[:, -1])
    rows = covariance.rows([columns], sample.nobs)
    covariance.check(rows, [columns], sample.selection.index)
    return covariance.structures[0], rows.parts[0]


def timeline(sample: Sample, time: str | None = None, group: Names | None = None) -> Timeline:
    """By the named columns; else by Σ's own time and groups; else by row order."""
    n, parts = sample.nobs, [sample.rows.parts[leaf.part] for leaf in sample.covariance.kernels]
    if time is not None or group is not None:
        parts = [features_of(sample, AR1(time, group))[1]]
    rows = next((part for part in parts if "time" in part), None)
    if rows is None:
        groups = sample.covariance.blocks(sample.rows) if parts else np.zeros(n, np.intp)
        order = argsort([groups], n)
        return Timeline(order, 1 - run_starts(groups[order]))
    groups = rows.group if "group" in rows else np.zeros(n, np.intp)
    order = argsort([groups, rows.time], n)
    starts = run_starts(groups[order])
    gaps = np.diff(rows.time[order], prepend=0)[~starts]
    step = 1 if gaps.dtype.kind == "i" else common_step(gaps) if gaps.all() else None
    steps = np.zeros(n, np.intp)
    steps[~starts] = 1 if step is None else np.rint(gaps / step)
    return Timeline(order, steps, is_regular=step is not None)
