"""Labels of visits: their order, and whether they are numbers or dates after all."""

import re

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from .columns import Column, clean
from .text import DATE

_PERIOD = re.compile(r"\d{4}[- ]?[QMW]\d\d?|([A-Za-z]{3,9}[- ]|\d\d?[-/]|Q\d[- ]?)(19|20)\d\d")
_NUMBERED = re.compile(r"(\D*?)((?<!\w)-?\d+(?:\.\d+)?|\d+(?:\.\d+)?)(?:(?:st|nd|rd|th)\b)?(\D*)")
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def true_times(column: Column) -> Column:
    """As `decoded`, unless the column's categories were put in an order: those are visits."""
    if column.levels is None or column.kind == "ordered":
        return column
    return decoded(column) if column.kind == "text" or column.levels.is_monotonic_increasing else column


def decoded(column: Column) -> Column:
    """The numbers or dates that a column holds as categories, or the numbers as text; else itself."""
    if column.levels is None:
        return column
    times = column.used_levels()
    if times.inferred_type == "string":
        if not all(map(_NUMBER.fullmatch, times.tolist())):
            return column
        times = pd.to_numeric(times)
    times = clean(times, column.name)
    return column if times.levels is not None else times[column.codes()]


def visit_order(column: Column, must_order: bool = True) -> pd.Index:
    """The visits in their order, with those that no row is left in: they keep their places."""
    levels = column.levels
    if levels is None:
        return column.used_levels()
    # pandas sorts categories that are not given as text, which is no statement of order.
    if column.kind != "text" and not (levels.inferred_type == "string" and levels.is_monotonic_increasing):
        return levels
    used = column.used_levels()
    labels = [str(level) for level in used.tolist()]
    are_dates = all(DATE.fullmatch(label) or _PERIOD.fullmatch(label) for label in labels)
    if must_order and are_dates and len(used) > 1 and column.kind != "ordered":
        raise DataError(
            f"{column.name} holds dates as text ({listing(labels, 2)}). Convert it with pd.to_datetime."
        )
    if (numbered := _by_number(levels, used)) is not None:
        is_stated = column.kind == "ordered" and numbered.is_monotonic_increasing
        return levels if is_stated else numbered
    if not must_order or len(used) < 2:
        return levels
    if column.kind == "ordered" and not _against_the_calendar(labels, are_dates):
        return levels
    if column.kind == "category" and _alphabet_is_evident(levels):
        return levels
    but = " but the alphabet's" * (column.kind != "text")
    raise DataError(
        f"The labels of {column.name} have no evident order{but}: {listing(labels)}. State it with "
        "pd.Categorical(values, categories=[...], ordered=True), or convert dates with pd.to_datetime."
    )


def _by_number(levels: pd.Index, used: pd.Index) -> pd.Index | None:
    """The levels that are worded like the used ones, in the order of their numbers."""
    matches = [_NUMBERED.fullmatch(str(level)) for level in levels.tolist()]
    numbers = np.array([float(match[2]) if match else np.nan for match in matches])
    stems = [m and f"{m[1].strip()}#{m[3].strip()}".lower().removesuffix("s") for m in matches]
    stem, is_used = pd.factorize(np.array(stems, object))[0], levels.isin(used)
    if stem[is_used].min() < 0 or np.ptp(stem[is_used]) or len(np.unique(numbers[is_used])) < len(used):
        return None
    places = np.flatnonzero(is_used | ((stem == stem[is_used][0]) & ~np.isin(numbers, numbers[is_used])))
    return levels[places[np.argsort(numbers[places])]]


def _alphabet_is_evident(levels: pd.Index) -> bool:
    """Whether sorted labels read as in order: A, B, C, or a baseline and then rising numbers."""
    first, rest = levels[0], levels[1:]
    if first.strip().lower() in ("baseline", "base", "bl"):
        numbered = _by_number(rest, rest)
        return len(rest) == 1 or (numbered is not None and numbered.equals(rest))
    return levels.tolist() == [first[:-1] + chr(ord(first[-1:] or " ") + i) for i in range(len(levels))]


def _against_the_calendar(labels: list[str], are_dates: bool) -> bool:
    """Whether the labels are months or dates, and are not in their order."""
    if are_dates:
        readings = (pd.to_datetime(labels, errors="coerce", format="mixed", dayfirst=way) for way in (0, 1))
        return not any(dates.dropna().is_monotonic_increasing for dates in readings)
    names = [label.strip().lower()[:3] for label in labels]
    return set(names) <= set(_MONTHS) and (np.diff([*map(_MONTHS.index, names)]) % 12).sum() >= 12
