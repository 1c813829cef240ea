"""Dates packed into the digits of a number, such as 200112, whose differences are not times."""

import numpy as np

from ..errors import DataError, listing
from ..linalg.arrays import Array

_FIRST_YEAR, _LAST_YEAR = 1800, 2199
#: Numbers are taken for dates if so many would all be valid ones with less than this probability.
_CHANCE = 0.005

# A field is its radix, and its least and greatest value.
_QUARTER, _MONTH, _WEEK, _DAY_OF_YEAR = (10, 1, 4), (100, 1, 12), (100, 1, 53), (1000, 1, 366)
_DAY, _HOUR, _SIXTY = (100, 1, 31), (100, 0, 24), (100, 0, 59)
#: The fields after the year, and how many of their digits follow a decimal point.
_LAYOUTS = [
    ("%Y%m", [_MONTH], 0),
    ("%Y%m%d", [_MONTH, _DAY], 0),
    ("%Y%m%d%H", [_MONTH, _DAY, _HOUR], 0),
    ("%Y%m%d%H%M", [_MONTH, _DAY, _HOUR, _SIXTY], 0),
    ("%Y%m%d%H%M%S", [_MONTH, _DAY, _HOUR, _SIXTY, _SIXTY], 0),
    ("%Y%j", [_DAY_OF_YEAR], 0),
    ("a year and a week", [_WEEK], 0),
    ("a year and a quarter", [_QUARTER], 0),
    ("a year and a quarter", [_QUARTER], 1),
    ("a year and a month", [_MONTH], 2),
]
_YEAR_SIZES = [np.prod([field[0] for field in fields]) / 10**decimals for _, fields, decimals in _LAYOUTS]


def refuse_packed_dates(name: str, times: Array) -> None:
    """Refuse times that would jump at the end of a month or a year."""
    if (first := times.min()) < _FIRST_YEAR:
        return
    last = times.max()
    for (layout, fields, decimals), year in zip(_LAYOUTS, _YEAR_SIZES):
        fits = first >= _FIRST_YEAR * year and last < (_LAST_YEAR + 1) * year
        if fits and (times.dtype.kind == "f" or not decimals) and _are_packed(times * 10**decimals, fields):
            call = f"pd.to_datetime(data[{name!r}].astype('Int64').astype('string'), format={layout!r})"
            reading, remedy = (
                ("dates", call) if "%" in layout else (layout, "pd.to_datetime or pd.PeriodIndex")
            )
            raise DataError(
                f"{name} looks like {reading} written as one number ({listing([first, last])}), which jumps "
                f"where the calendar does not. Convert it with {remedy}. If these are plain numbers, "
                "subtract the first from all."
            )


def _are_packed(numbers: Array, fields: list[tuple[int, int, int]]) -> bool:
    codes = np.rint(numbers).astype(np.int64)
    rest, chance = codes, 1.0
    for radix, least, greatest in reversed(fields):
        rest, field = np.divmod(rest, radix)
        if field.min() < least or field.max() > greatest:
            return False
        chance *= (greatest - least + 1) / radix
    if abs(numbers - codes).max() > 0.05:
        return False
    distinct = np.unique(codes)
    within_year = distinct % np.prod([radix for radix, _, _ in fields])
    wraps = np.ptp(distinct // fields[-1][0]) > 0 and np.ptp(within_year) > 0
    return bool(wraps and np.diff(distinct, 2).any() and chance ** len(distinct) < _CHANCE)
