"""Text that is probably not the set of labels that it would be taken for."""

import re

from ..errors import DataError, listing
from .columns import Column

DATE = re.compile(r"\d{4}[-/.]\d\d?\b.*|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}.*|[A-Za-z]{3,9} \d\d?, \d{4}")
_NUMBER = re.compile(r"\s*[<>≤≥~]?\s*[$€£]?[-+−(]?[$€£]?(\d[\d,.'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[-%€)]?\s*")
_WITH_UNIT = re.compile(r"\s*[-+−]?\d+[.,]\d+\s*\D{1,8}")
_NO_VALUE = {"", "-", "--", "–", "—", ".", "..", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "missing"}


def refuse_measurements(column: Column, code: str) -> None:
    """Refuse measurements and dates that were read as text, which would become a dummy each."""
    levels = [str(level) for level in column.used_levels()[:2000].tolist()]
    keep = f"If they are categories, write C({code})."
    if len(levels) > 12 and all(DATE.fullmatch(level) for level in levels):
        raise DataError(f"{code} holds dates as text. Convert it with pd.to_datetime. {keep}")
    patterns = [_NUMBER, _WITH_UNIT] if len(levels) > 20 else [_NUMBER]  # a few, such as doses, are levels
    numbers = [level for level in levels if any(pattern.fullmatch(level) for pattern in patterns)]
    others = sorted(set(levels) - set(numbers))
    words = [level for level in others if level.strip().lower() not in _NO_VALUE]
    odd = [level for level in numbers if not level.strip().isdigit()]
    # A few odd labels among few numbers are levels, such as "1", "2", "3+" or "-1", "0", "1".
    are_many = bool(others or odd) and len(numbers) > (10 if words or not others else 3)
    if len(numbers) > len(words) and (are_many or any(re.search(r"[.,]\d|\d[eE]", x) for x in odd)):
        raise DataError(
            f"{code} holds numbers as text: {listing([*others[:2], *(odd or numbers)], 4)}. Convert it with "
            f"pd.to_numeric, or read the file with decimal=, thousands= or na_values=. {keep}"
        )
