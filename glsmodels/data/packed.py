"""Dates packed into the digits of a number, such as 200112, whose differences are not times."""

import math
from typing import NamedTuple

import numpy as np

from ..errors import DataError, listing
from ..linalg.arrays import Array

#: Numbers are taken for dates if so many would all be valid ones with less than this probability.
_CHANCE = 0.005


class _Field(NamedTuple):
    radix: int
    least: int
    greatest: int

    @property
    def size(self) -> int:
        return self.greatest - self.least + 1


class _Layout(NamedTuple):
    """`name` is a format of strftime, if there is one."""

    name: str
    fields: tuple[_Field, ...]
    #: How many digits follow a decimal point.
    decimals: int = 0
    #: Where small numbers fit the layout by accident, how often its last field must be seen to start again.
    turns: int = 0


_YEAR, _SHORT_YEAR, _QUARTER = _Field(10_000, 1800, 2199), _Field(100, 0, 99), _Field(10, 1, 4)
_MONTH, _WEEK, _DAY = _Field(100, 1, 12), _Field(100, 1, 53), _Field(100, 1, 31)
_HOUR, _SIXTY = _Field(100, 0, 24), _Field(100, 0, 59)
_LAYOUTS = [
    _Layout("%Y%m", (_YEAR, _MONTH)),
    _Layout("%Y%m%d", (_YEAR, _MONTH, _DAY)),
    _Layout("%Y%m%d%H", (_YEAR, _MONTH, _DAY, _HOUR)),
    _Layout("%Y%m%d%H%M", (_YEAR, _MONTH, _DAY, _HOUR, _SIXTY)),
    _Layout("%Y%m%d%H%M%S", (_YEAR, _MONTH, _DAY, _HOUR, _SIXTY, _SIXTY)),
    _Layout("%Y%j", (_YEAR, _Field(1000, 1, 366))),
    _Layout("%m%Y", (_MONTH, _YEAR)),
    _Layout("%d%m%Y", (_DAY, _MONTH, _YEAR)),
    _Layout("%m%d%Y", (_MONTH, _DAY, _YEAR)),
    _Layout("%y%m", (_SHORT_YEAR, _MONTH), turns=1),
    _Layout("%y%m%d", (_SHORT_YEAR, _MONTH, _DAY), turns=1),
    _Layout("%H%M", (_HOUR, _SIXTY), turns=2),
    _Layout("a year and a week", (_YEAR, _WEEK)),
    _Layout("a year and a quarter", (_YEAR, _QUARTER)),
    _Layout("a year and a quarter", (_YEAR, _QUARTER), decimals=1),
    _Layout("a year and a month", (_YEAR, _MONTH), decimals=2),
]


def _range(layout: _Layout) -> tuple[float, float]:
    least = greatest = 0
    for field in layout.fields:
        least, greatest = least * field.radix + field.least, greatest * field.radix + field.greatest
    return (least - 0.1) / 10**layout.decimals, (greatest + 0.1) / 10**layout.decimals


_RANGES = [_range(layout) for layout in _LAYOUTS]


def refuse_packed_dates(name: str, times: Array) -> None:
    """Refuse times that would jump at the end of an hour, a month or a year."""
    if (last := times.max().item()) < 100:
        return
    first = times.min().item()
    for layout, (least, greatest) in zip(_LAYOUTS, _RANGES):
        if least <= first and last <= greatest and _are_packed(times, layout):
            digits = sum(len(str(field.radix)) - 1 for field in layout.fields)
            text = f"data[{name!r}].astype('Int64').astype('string').str.zfill({digits})"
            reading, remedy = "dates", f"pd.to_datetime({text}, format={layout.name!r})"
            if "%" not in layout.name:
                reading, remedy = layout.name, "pd.to_datetime or pd.PeriodIndex"
            raise DataError(
                f"{name} looks like {reading} written as one number ({listing([first, last])}), which jumps "
                f"where the calendar does not. Convert it with {remedy}. If these are plain numbers, "
                "subtract the last from all."
            )


def _are_packed(times: Array, layout: _Layout) -> bool:
    is_whole, minor = times.dtype.kind == "i", layout.fields[1:]
    if is_whole and layout.decimals:
        return False
    codes = rest = times if is_whole else np.rint(times * 10**layout.decimals).astype(np.int64)
    for radix, least, greatest in reversed(minor):
        rest, field = np.divmod(rest, radix)
        if field.max() > greatest or field.min() < least:
            return False
    if abs(times * 10**layout.decimals - codes).max() > 0.05:
        return False
    distinct, last = np.unique(codes), minor[-1]
    gaps = np.diff(distinct)
    if len(gaps) < 2 or not np.ptp(gaps) or not np.ptp(distinct // last.radix):
        return False
    turns = np.count_nonzero(gaps == gaps.min() + last.radix - last.size)
    chance = math.prod(field.size / field.radix for field in minor) ** len(distinct)
    is_yearly = not np.ptp(distinct % math.prod(field.radix for field in minor)) and last is not _YEAR
    return bool(turns >= layout.turns and chance < _CHANCE and not is_yearly)
