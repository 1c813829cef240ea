"""Times, dates and visit labels as whole numbers of steps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import argsort, group_minima, joint_codes, renumber, representatives, sort_order
from .columns import Column
from .text import DATE

_PERIOD = re.compile(r"\d{4}[- ]?[QMW]\d\d?|[A-Za-z]{3,9}[- ](19|20)\d\d")
_NUMBERED = re.compile(r"(\D*?)((?<!\w)-?\d+(?:\.\d+)?|\d+(?:\.\d+)?)(\D*)")
_ROUNDING = 0.02  # of a step: enough for months written as 1990.083


def visit_order(column: Column, must_order: bool = True) -> pd.Index:
    """The levels of a column of visits in their order, with a Categorical's unused ones."""
    levels = column.used_levels() if column.kind == "text" or column.levels is None else column.levels
    # pandas sorts the categories of a plain astype("category") as text, which is no statement of order.
    is_alphabetical = column.kind == "category" and levels.is_monotonic_increasing
    if not (column.kind == "text" or is_alphabetical) or len(levels) < 2:
        return levels
    labels = [str(level) for level in levels]
    if (
        column.kind == "text"
        and must_order
        and all((DATE.fullmatch(label) or _PERIOD.fullmatch(label)) for label in labels)
    ):
        raise DataError(
            f"{column.name} holds dates as text ({listing(labels, 2)}). Convert it with pd.to_datetime."
        )
    parts = [match.groups() for label in labels if (match := _NUMBERED.fullmatch(label))]
    numbers = [float(number) for _, number, _ in parts]
    stems = {(before.strip().lower(), after.strip().lower().removesuffix("s")) for before, _, after in parts}
    if len(stems) == 1 and len(set(numbers)) == len(labels):
        return levels[np.argsort(numbers)]
    if column.kind == "text" and must_order:
        raise DataError(
            f"The labels of {column.name} have no evident order: {listing(labels)}. "
            "State it with pd.Categorical(values, categories=[...], ordered=True)."
        )
    return levels


@dataclass(frozen=True)
class Clock:
    """Reads a column in some `unit`, in which rows of a group lie whole numbers of `step` apart."""

    unit: str
    step: float = 1.0
    levels: pd.Index | None = None

    @classmethod
    def learn(cls, column: Column, groups: Array, step: Any) -> "Clock":
        """Find the unit and, unless it is given, the common step."""
        if column.levels is not None and not _holds_numbers(column):
            return cls("visit", _number(step) or 1.0, visit_order(column))
        if column.kind == "date" and step is not None and not isinstance(column.values, pd.PeriodIndex):
            return cls(*_date_step(step, column.values))
        if step is not None:
            return cls("", _number(step))
        for unit in _units(column):
            gaps = _gaps(cls(unit).read(column), groups)
            if unit == "month" and len(gaps) < len(_gaps(column.values.asi8, groups)):
                continue
            common = common_step(gaps)
            if common is not None and (common == 1 or unit != "business day"):
                return cls(unit, common)
        raise DataError(_irregular(column))

    def read(self, column: Column) -> Array:
        """The column in the clock's unit."""
        if self.levels is not None:
            return column.positions_in(self.levels)
        if column.kind != "date":
            if self.unit:
                raise DataError(f"{column.name} held dates in the fit. Convert it with pd.to_datetime.")
            return time_numbers(column)
        dates = column.values
        if isinstance(dates, pd.PeriodIndex):
            return dates.asi8
        if self.unit == "month":
            return _wall(dates).astype("M8[M]").astype(np.int64)
        if self.unit == "business day":
            days = _wall(dates).astype("M8[D]")
            if not np.is_busday(days).all():
                raise DataError(
                    f"{column.name} counts business days, and has {days[~np.is_busday(days)][0]}."
                )
            return np.busday_count(days.min(), days)
        stamps = _wall(dates) if self.unit == "wall second" else dates.asi8.view(f"m8[{dates.unit}]")
        return (stamps - stamps.min()) / np.timedelta64(1, "s")

    def ticks(self, column: Column, groups: Array) -> Array:
        """Steps since the first row of the group."""
        times = self.read(column)
        steps = (times - group_minima(groups, times)[groups]) / self.step
        ticks = np.rint(steps)
        if abs(steps - ticks).max() > _ROUNDING:
            raise DataError(_irregular(column[abs(steps - ticks) > _ROUNDING], f" of {self}"))
        return ticks.astype(np.int64)

    def __str__(self) -> str:
        step, unit = self.step, self.unit
        if unit.endswith("second"):
            lengths = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}
            unit = next((name for name, length in lengths.items() if step % length == 0), "second")
            step /= lengths.get(unit, 1)
        return f"{step:.6g} {unit}{'s' * (step != 1 and unit != '')}".strip()


def _holds_numbers(column: Column) -> bool:
    return column.kind == "text" and all(str(level).isdigit() for level in column.used_levels())


def time_numbers(column: Column) -> Array:
    """A column of times that are not dates, as floats."""
    if column.levels is None:
        return column.numbers()
    if _holds_numbers(column) or pd.api.types.is_numeric_dtype(column.levels):
        return np.array(column.labels(), float)
    raise DataError(
        f"{column.name} holds text ({listing(column.levels, 2)}), and times are needed. "
        "Convert it with pd.to_datetime or pd.to_numeric."
    )


def _wall(dates: pd.DatetimeIndex) -> Array:
    return dates.tz_localize(None).to_numpy()


def _month_places(dates: pd.DatetimeIndex) -> Array:
    """Four ways to say where in its month a date falls: all monthly dates agree in one."""
    day, left = dates.day.values, dates.days_in_month.values - dates.day.values
    return np.array([np.minimum(day, 28), left, np.where(day <= 4, 0, day), np.where(left <= 4, 0, left)])


def _units(column: Column) -> Iterator[str]:
    """The units in which a column might be regular, the most telling first."""
    dates = column.values
    if isinstance(dates, pd.DatetimeIndex):
        wall = _wall(dates)
        days = wall.astype("M8[D]")
        if np.ptp(wall - days) == np.timedelta64(0, "s"):
            distinct = pd.DatetimeIndex(days[representatives(renumber(days.view(np.int64)))])
            if (np.ptp(_month_places(distinct), axis=1) == 0).any():
                yield "month"
            if np.is_busday(days).all() and days.max() - days.min() >= np.timedelta64(7, "D"):
                yield "business day"
            yield "wall second"
        yield from ("second", "wall second")
    else:
        yield {pd.TimedeltaIndex: "second", pd.PeriodIndex: "period"}.get(type(dates), "")


def _gaps(times: Array, groups: Array) -> Array:
    """The positive gaps between consecutive rows of a group."""
    order = sort_order([groups, times], len(times))
    if order is not None:
        times, groups = times[order], groups[order]
    gaps = np.diff(times)
    return gaps[(groups[1:] == groups[:-1]) & (gaps > 1e-14 * abs(times).max())]


def common_step(gaps: Array) -> float | None:
    """The largest step of which all gaps are multiples, if it is not much finer than the gaps."""
    if not len(gaps) or gaps.min() == gaps.max():
        return float(gaps[0]) if len(gaps) else 1.0
    shortest = gaps[gaps < (1 + 2 * _ROUNDING) * gaps.min()].mean()
    for parts in (1, 2, 3):
        counts = np.rint(gaps * (parts / shortest))
        step = gaps.sum() / counts.sum()
        if abs(gaps / step - counts).max() <= _ROUNDING and np.mean(counts <= 12) >= 0.5:
            return float(step)
    return None


def _number(step: Any) -> float:
    if step is not None and not (isinstance(step, int | float | np.number) and step > 0):
        raise OptionError(f"step must be a positive number here, not {step!r}.")
    return float(step or 0)


def _date_step(step: Any, dates: pd.Index) -> tuple[str, float]:
    try:
        offset = pd.tseries.frequencies.to_offset(step)
        months = {"M": 1, "Q": 3, "Y": 12}.get(offset.rule_code.removeprefix("B")[:1], 0)
        if months or offset.rule_code == "B":
            return ("month", months * offset.n) if months else ("business day", offset.n)
        seconds = 604_800 * offset.n if offset.rule_code.startswith("W") else offset.nanos / 1e9
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"For dates, step is a frequency such as 'D', '6h', 'B' or 'MS', not {step!r}."
        ) from error
    return "wall second" if seconds % 86_400 == 0 and isinstance(
        dates, pd.DatetimeIndex
    ) else "second", seconds


def _irregular(column: Column, step: str = "") -> str:
    return (
        f"The times in {column.name} are not whole steps{step} apart: {listing(column.used_levels(), 5)}. "
        f"Use CAR1({column.name!r}) for irregular times, or give the unit of a lag as step=."
    )


def telling_rows(column: Column, groups: Array) -> list[Array]:
    """Rows from which a clock learns what it would from all: each label, gap and place in the calendar."""
    if column.levels is not None:
        return [representatives(column.codes())]
    times = column.values.asi8 if column.kind == "date" else column.values
    order = argsort([groups, times], len(times))
    follows = np.flatnonzero(np.diff(groups[order]) == 0)
    rows = []
    if len(follows):
        pairs = follows[representatives(renumber(np.diff(times[order])[follows]))[:200]]
        rows += [order[pairs], order[pairs + 1]]
    if isinstance(column.values, pd.DatetimeIndex):
        dates, wall = column.values, _wall(column.values)
        calendar = joint_codes(
            [dates.day.values, dates.days_in_month.values, dates.day_of_week.values], len(dates)
        )
        hour = wall - wall.astype("M8[D]")
        rows += [
            representatives(calendar),
            np.array([hour.argmin(), hour.argmax(), times.argmin(), times.argmax()]),
        ]
    return rows
