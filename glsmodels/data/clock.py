"""Times, dates and visit labels as whole numbers of steps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import argsort, group_minima, joint_codes, renumber, representatives, sort_order
from .columns import Column
from .packed import refuse_packed_dates
from .visits import decoded, true_times, visit_order

_ROUNDING = 0.02  # of a step: enough for months written as 1990.083
#: If no more of the gaps than this share break a coarser step, they are slips and not the design.
_STRAY_SHARE = 0.2
#: A schedule of visits that most groups keep may be uneven, if it has no more times than this.
_MOST_PLANNED = 30
#: Integers above this are counted from their least, so that floats keep their differences.
_LONG = 2**40
_DAY = 86_400
_PERIOD_CYCLES = {"QE": 4, "ME": 12, "W": 52, "B": 5, "D": 7, "h": 24, "min": 1440}


@dataclass(frozen=True)
class Clock:
    """Reads a column in some `unit`, in which rows of a group lie whole numbers of `step` apart."""

    unit: str
    step: float = 1.0
    levels: pd.Index | None = None
    #: For periods, how many of them make the calendar's cycle.
    cycle: int = 0

    @classmethod
    def learn(cls, column: Column, groups: Array, step: Any) -> Clock:
        """Find the unit and, unless it is given, the common step."""
        column = true_times(column)
        if column.levels is not None:
            return cls("visit", _number(step) or 1.0, visit_order(column))
        is_period = isinstance(column.values, pd.PeriodIndex)
        cycle = _PERIOD_CYCLES.get(column.values.freq.rule_code.partition("-")[0], 0) if is_period else 0
        if column.kind == "date" and step is not None and not is_period:
            return cls(*_date_step(step, column.values))
        if step is not None:
            return cls("period" * is_period, _number(step), cycle=cycle)
        for unit in _units(column):
            times = cls(unit).read(column)
            gaps = _gaps(times, groups)
            if unit == "month" and len(gaps) < len(_gaps(column.values.asi8, groups)):
                continue
            common = common_step(gaps)
            if common is not None and (common == 1 or unit != "business day"):
                clock = cls(unit, common, cycle=cycle)
                clock._refuse_strays(column, groups, times, gaps)
                return clock
        usual = float(np.quantile(gaps, 0.5, method="lower"))
        raise DataError(_irregular(column[_off_step(times, groups, usual, 0.1)]))

    def _refuse_strays(self, column: Column, groups: Array, times: Array, gaps: Array) -> None:
        """Refuse a step that is finer than the series' own because of a few rows, or of rounding."""
        if self.unit == "wall second" and self.step == _DAY:
            _refuse_stray_weekends(column)
        single = np.count_nonzero(gaps < 1.5 * self.step)
        if 3 * single >= len(gaps) and single > 2:
            return
        counts = np.rint(gaps / self.step)
        values, tally = np.unique(counts, return_counts=True)
        if tally.max(initial=0) < 3 or (usual := values[tally.argmax()]) == 1:
            return
        coarse = replace(self, step=float(usual * self.step))
        strays = _off_step(times, groups, coarse.step, 0.5 / usual)
        odd = np.count_nonzero(counts % usual)
        are_few = odd <= min(_STRAY_SHARE * len(gaps), tally.max() / 2 - 1) or (odd, len(strays)) == (2, 1)
        decimals = -np.log10(self.step)
        is_last_digit = not self.unit and decimals > 0.5 and abs(decimals - round(decimals)) < 1e-3
        is_rounded = is_last_digit and tally.max() > 2 * single
        if is_rounded or (are_few and not _are_planned(times, groups, strays)):
            raise DataError(
                f"{column.name} mostly moves in steps of {coarse}, but not in the rows at "
                f"{listing(column[strays].used_levels(), 4)}. Correct those times, and count rounded ones "
                f"in whole steps. If a lag is really {self}, say so with step=; or use CAR1."
            )

    def read(self, column: Column) -> Array:
        """The column in the clock's unit."""
        if self.levels is not None:
            return column.positions_in(self.levels)
        column = decoded(column)
        if column.kind != "date":
            if self.unit:
                raise DataError(f"{column.name} held dates in the fit. Convert it with pd.to_datetime.")
            return _numbers(column)
        dates = column.values
        if isinstance(dates, pd.PeriodIndex):
            return dates.asi8
        if self.unit == "month":
            return _wall(column).astype("M8[M]").astype(np.int64)
        if self.unit == "business day":
            days = _wall(column).astype("M8[D]")
            if not np.is_busday(days).all():
                raise DataError(
                    f"{column.name} counts business days, and has {days[~np.is_busday(days)][0]}."
                )
            return np.busday_count(days.min(), days)
        stamps = _wall(column) if self.unit == "wall second" else dates.asi8.view(f"m8[{dates.unit}]")
        return (stamps - stamps.min()) / np.timedelta64(1, "s")

    def ticks(self, column: Column, groups: Array) -> Array:
        """Steps since the first row of the group."""
        times = self.read(column)
        elapsed = times - group_minima(groups, times)[groups]
        if self.step == 1 and elapsed.dtype == np.int64:
            return elapsed
        steps = elapsed / self.step
        ticks = np.rint(steps)
        if abs(steps - ticks).max() > _ROUNDING:
            raise DataError(_irregular(column[abs(steps - ticks) > _ROUNDING], f" of {self}"))
        return ticks.astype(np.int64)

    @property
    def season(self) -> int | None:
        """The steps in the calendar's cycle: a year, a week of days, or a day of shorter steps."""
        cycle = {"month": 12, "business day": 5}.get(self.unit, self.cycle)
        if self.unit.endswith("second"):
            cycle = _DAY * (1 if self.step < _DAY else 7 if self.step < 7 * _DAY else 364)
        elif not self.unit and round(1 / self.step) in (4, 12, 52):  # years with a fraction
            return round(1 / self.step)
        steps = cycle / self.step
        return int(steps) if steps > 1 and steps % 1 == 0 else None

    def __str__(self) -> str:
        step, unit = self.step, self.unit
        if unit.endswith("second"):
            lengths = {"week": 7 * _DAY, "day": _DAY, "hour": 3600, "minute": 60}
            unit = next((name for name, length in lengths.items() if step % length == 0), "second")
            step /= lengths.get(unit, 1)
        return f"{step:.6g} {unit}{'s' * (step != 1 and unit != '')}".strip()


def time_numbers(column: Column) -> Array:
    """Continuous times as floats, with dates in days. Only their differences have a meaning."""
    column = decoded(column)
    if column.kind == "date":
        dates = column.values.to_timestamp() if isinstance(column.values, pd.PeriodIndex) else column.values
        return (dates.asi8 - dates.asi8.min()) / (np.timedelta64(1, "D") / np.timedelta64(1, dates.unit))
    times = _numbers(column)
    return (times - times.min() if column.kind == "int" and times.max() > _LONG else times).astype(float)


def _numbers(column: Column) -> Array:
    """Times that are not dates, with every digit of integers."""
    if column.levels is not None:
        raise DataError(
            f"{column.name} holds text ({listing(column.levels, 2)}), and times are needed. "
            "Convert it with pd.to_datetime or pd.to_numeric."
        )
    times = column.values if column.kind == "int" else column.numbers()
    refuse_packed_dates(column.name, times)
    if column.original is not None and times.max() > _LONG:
        exact = np.array([*map(Decimal, column.original)])
        return (exact - exact.min()).astype(float)
    return times


def _wall(column: Column) -> Array:
    """What a clock on the wall showed at each date."""
    if column.original is not None:
        return pd.DatetimeIndex([date.replace(tzinfo=None) for date in column.original]).to_numpy()
    return column.values.tz_localize(None).to_numpy()


def _month_places(dates: pd.DatetimeIndex) -> Array:
    """Four ways to say where in its month a date falls: all monthly dates agree in one."""
    day, left = dates.day.values, dates.days_in_month.values - dates.day.values
    return np.array([np.minimum(day, 28), left, np.where(day <= 4, 0, day), np.where(left <= 4, 0, left)])


def _units(column: Column) -> Iterator[str]:
    """The units in which a column might be regular, the most telling first."""
    dates = column.values
    if isinstance(dates, pd.DatetimeIndex):
        wall = _wall(column)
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
    return gaps[(groups[1:] == groups[:-1]) & (gaps > _noise(times))]


def _noise(times: Array) -> float:
    """The largest difference between times that is only rounding."""
    return 1e-14 * abs(times).max() if times.dtype.kind == "f" else 0


def _off_step(times: Array, groups: Array, step: float, tolerance: float) -> Array:
    """The rows that are no whole number of steps from either neighbour; else, from the one before."""
    order = argsort([groups, times], len(times))
    follows, steps = np.diff(groups[order]) == 0, np.diff(times[order]) / step
    miss = np.where(follows, abs(steps - np.rint(steps)), 0)
    is_odd = miss >= min(tolerance, miss.max())
    before, after = np.append(False, is_odd), np.append(is_odd, False)
    alone = (before | np.append(True, ~follows)) & (after | np.append(~follows, True)) & (before | after)
    explains_all = np.count_nonzero(before & alone) + np.count_nonzero(after & alone) >= is_odd.sum()
    return order[alone if explains_all else before]


def _are_planned(times: Array, groups: Array, rows: Array) -> bool:
    """Whether the rows' times belong to a short schedule that most groups keep."""
    visit = renumber(times - group_minima(groups, times)[groups])
    attendance = np.bincount(visit)
    return len(attendance) <= _MOST_PLANNED and int(attendance[visit[rows]].max()) > max(attendance[0] / 2, 1)


def _refuse_stray_weekends(column: Column) -> None:
    days = _wall(column).astype("M8[D]")
    distinct = days[representatives(renumber(days.view(np.int64)))]
    weekend = distinct[~np.is_busday(distinct)]
    if 0 < len(weekend) <= len(distinct) / 30:
        raise DataError(
            f"{column.name} holds business days, but for the rows at {listing(weekend, 4)}. "
            "Correct those dates or, if weekends are gaps, say so with step='D'."
        )


def common_step(gaps: Array) -> float | None:
    """The largest step of which all gaps are multiples, if it is not much finer than the gaps."""
    if not len(gaps) or gaps.min() == gaps.max():
        return float(gaps[0]) if len(gaps) else 1.0
    if gaps.dtype.kind == "i" and gaps.min() == 1:
        return 1.0 if 2 * np.count_nonzero(gaps <= 12) >= len(gaps) else None
    shortest = gaps[gaps < (1 + 2 * _ROUNDING) * gaps.min()].mean()
    for parts in (1, 2, 3):
        counts = np.rint(gaps * (parts / shortest))
        step = gaps.sum() / counts.sum()
        if abs(gaps / step - counts).max() <= _ROUNDING and np.mean(counts <= 12) >= 0.5:
            return float(step)
    return None


def _number(step: Any) -> float:
    if step is not None and not (isinstance(step, int | float | np.number) and 0 < step < np.inf):
        raise OptionError(f"step must be a positive number here, not {step!r}.")
    return float(step or 0)


def _date_step(step: Any, dates: pd.Index) -> tuple[str, float]:
    try:
        offset = pd.tseries.frequencies.to_offset(step)
        months = {"M": 1, "Q": 3, "Y": 12}.get(offset.rule_code.removeprefix("B")[:1], 0)
        if months or offset.rule_code == "B":
            return ("month", months * offset.n) if months else ("business day", offset.n)
        seconds = 7 * _DAY * offset.n if offset.rule_code.startswith("W") else offset.nanos / 1e9
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"For dates, step is a frequency such as 'D', '6h', 'B' or 'MS', not {step!r}."
        ) from error
    counts_days = seconds % _DAY == 0 and isinstance(dates, pd.DatetimeIndex)
    return "wall second" if counts_days else "second", seconds


def _irregular(column: Column, step: str = "") -> str:
    is_timestamp = column.kind in ("int", "float") and bool(column.values.min() > 1e8)
    return (
        f"The times in {column.name} are not whole steps{step} apart, as in the rows at "
        f"{listing(column.used_levels(), 4)}. Use CAR1({column.name!r}) for irregular times, count rounded "
        "ones in whole steps, or give the unit of a lag as step=."
        + " Convert timestamps with pd.to_datetime."
        * is_timestamp
    )


def telling_rows(column: Column, groups: Array) -> list[Array]:
    """Rows from which a clock learns what it would from all: each label, gap and place in the calendar."""
    column = true_times(column)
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
        dates, wall = column.values, _wall(column)
        calendar = joint_codes(
            [dates.day.values, dates.days_in_month.values, dates.day_of_week.values], len(dates)
        )
        hour = wall - wall.astype("M8[D]")
        rows += [
            representatives(calendar),
            np.array([hour.argmin(), hour.argmax(), times.argmin(), times.argmax()]),
        ]
    return rows
