"""The order of the fitted rows in time, for statistics of lags."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.clock import Clock, common_step
from ...data.columns import Column
from ...errors import DataError, listing
from ...estimation.sample import Sample
from ...linalg.arrays import Array
from ...linalg.grouping import argsort, joint_codes, occurrence, representatives, run_starts
from ...sigma.covariance import Leaf
from ...sigma.families.known import Known
from ...sigma.forms.effects import Effects
from ...sigma.rows import columns_of, features
from ...sigma.structure import Tabulated
from .clusters import equations, fitted_column, named_groups, read_column, row_kernels


@dataclass(frozen=True)
class Timeline:
    """Rows in the order of their series, and the steps to each from the one before: 0 starts a series."""

    order: Array
    gaps: Array
    #: Whether the steps are those of a clock, and not just ranks.
    is_regular: bool = False
    #: False if there is no time, and the order is only that in which Σ lists its places.
    is_ordered: bool = True
    clock: Clock | None = None

    @classmethod
    def of(cls, groups: Array, times: Array, clock: Clock | None = None) -> Timeline:
        """Times that are not whole steps apart count by their rank."""
        order = argsort([groups, times], len(times))
        starts = run_starts(groups[order])
        gaps = np.diff(times[order], prepend=0)[~starts]
        step = None if not gaps.all() else 1 if gaps.dtype.kind == "i" else common_step(gaps)
        steps = np.zeros(len(times), np.intp)
        steps[~starts] = 1 if step is None else np.rint(gaps / step)
        return cls(order, steps, step is not None, clock=clock)

    def among(self, rows: Array) -> Timeline:
        """The series that consist of these rows, which are numbered as they are listed."""
        number = np.full(len(self.order), -1)
        number[rows] = np.arange(len(rows))
        kept = number[self.order] >= 0
        return Timeline(number[self.order][kept], self.gaps[kept])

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


def timed_leaves(sample: Sample) -> list[Leaf]:
    """The structures that have a time. A free matrix comes last, as its "time" may be a firm or a trait."""
    leaves = [leaf for leaf in row_kernels(sample) if "time" in sample.rows.parts[leaf.part]]
    return sorted(leaves, key=lambda leaf: isinstance(leaf.structure, Tabulated))


def time_column(sample: Sample, time: Any) -> Column | None:
    """The time that is named, or else Σ's own."""
    if time is not None:
        return fitted_column(sample, time, "time")
    return next((sample.selection.columns[leaf.part]["time"] for leaf in timed_leaves(sample)), None)


def _placing(sample: Sample) -> list[Leaf]:
    """The structures that know rows by more than a time or a group: by coordinates, tips, areas or labels."""
    covariance, timed = sample.covariance, [leaf.part for leaf in timed_leaves(sample)[:1]]
    leaves = (leaf for leaf in row_kernels(sample) if leaf.part not in timed)
    return [leaf for leaf in leaves if not isinstance(leaf.at(covariance.space.start).form(), Effects)]


def places(sample: Sample) -> list[Array]:
    """Their features."""
    named = (*features(sample.rows.parts[leaf.part]).items() for leaf in _placing(sample))
    return [*columns_of(values) for _, values in named]


def units(sample: Sample, groups: Array, times: Array) -> Array:
    """The groups, split by Σ's groups and then by its places for as long as a time repeats within one."""
    for keys in ([labels.codes() for labels in named_groups(sample)[:1]], places(sample)):
        if not len(repeats(groups, times)):
            break
        groups = joint_codes([groups, *keys], len(times))
    return groups


def repeats(groups: Array, times: Array) -> Array:
    """The rows of the first time that repeats within a group."""
    cells = joint_codes([groups, times], len(times))
    sizes = np.bincount(cells)
    return np.flatnonzero(cells == (sizes > 1).argmax()) if sizes.max() > 1 else cells[:0]


def require_distinct(sample: Sample, groups: Array, times: Array, time: str, option: str) -> None:
    if len(rows := repeats(groups, times)):
        raise DataError(
            f"Rows {listing(sample.selection.index[rows])} have the same {time}, and a series has one row at "
            f"each time. Name the series with {option}."
        )


def read_clock(column: Column, groups: Array) -> tuple[Array, Clock]:
    """A time that is named after the fit, in whole steps."""
    try:
        clock = Clock.learn(column, groups, None)
        return clock.ticks(column, groups), clock
    except DataError as error:
        raise DataError(
            f"{error} Lags need whole steps: to count one for each time, pass its rank."
        ) from None


def timeline(sample: Sample, time: Any = None, group: Any = None, option: str = "group=") -> Timeline:
    """By the time and the groups that are named; else by Σ's own; else by the order of the rows.

    Each equation of a system has its own series.
    """
    n, own, groups = sample.nobs, _own_time(sample, time) or _own_time(sample, None), equations(sample)
    if group is not None:
        labels, fitted = read_column(sample, group, "groups")
        groups = joint_codes([groups, labels[fitted].codes()], n)
    elif own and "group" in sample.rows.parts[own.part]:
        groups = joint_codes([groups, sample.rows.parts[own.part].group], n)
    if (column := time_column(sample, time)) is None:
        if group is None:
            return _untimed(sample, groups)
        return Timeline.of(groups, occurrence(labels.codes())[fitted])  # a dropped row leaves a gap
    if group is None:
        groups = units(sample, groups, column.codes())
    if time is not None or group is not None:
        require_distinct(sample, groups, column.codes(), column.name, option)
    if own := _own_time(sample, time):
        return Timeline.of(groups, sample.rows.parts[own.part].time, getattr(own.structure, "clock", None))
    return Timeline.of(groups, *read_clock(column, groups))


def period_line(sample: Sample, time: Any) -> Timeline:
    """The distinct times of all series, as one series."""
    column, own = time_column(sample, time), _own_time(sample, time)
    assert column is not None
    first = representatives(column.codes())
    together = np.zeros(len(first), np.intp)
    if own is None:
        return Timeline.of(together, *read_clock(column[first], together))
    columns = sample.selection.columns[own.part]
    periods = {role: columns[role][first] for role in columns if role not in ("group", "by")}
    return Timeline.of(together, own.structure.features(periods)["time"])


def _own_time(sample: Sample, time: Any) -> Leaf | None:
    """The structure that knows how to read this time, such as by a step that it was given."""
    for leaf in timed_leaves(sample):
        if time is None or (isinstance(time, str) and time == leaf.structure.roles().get("time")):
            return leaf
    return None


def _untimed(sample: Sample, groups: Array) -> Timeline:
    """Rows as they stand within Σ's blocks or, if Σ gives them places, in the order of those."""
    n, keys = sample.nobs, places(sample)
    if row_kernels(sample):
        groups = joint_codes([groups, sample.covariance.blocks(sample.rows)], n)
    order = argsort([groups, *keys], n)
    # A matrix without labels, such as a Toeplitz one, is given in the order of the rows.
    by_row = (isinstance(leaf.structure, Known) and leaf.structure.on is None for leaf in _placing(sample))
    return Timeline(order, 1 - run_starts(groups[order]), is_ordered=not keys or all(by_row))
