"""Numbers as text."""

import math


def number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only for very small and very large values."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "inf" if value > 0 else "-inf"
    if value == 0:
        return "0"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    is_plain = -4 < exponent < max(8, digits)
    return f"{value:.{max(digits - 1 - exponent, 0)}f}" if is_plain else f"{value:.{digits - 1}e}"


def digits_for(estimate: float, se: float, least: int = 4) -> int:
    """The significant digits of an estimate that reach the second digit of its standard error."""
    if not (0 < se < abs(estimate) < math.inf):
        return least
    return min(max(least, int(math.log10(abs(estimate)) - math.log10(se)) + 3), 17)


def fixed(value: float, decimals: int) -> str:
    """A fixed number of decimals, for statistics whose small values do not matter."""
    return f"{value:.{decimals}f}" if abs(value) < 1e9 else number(value, 3)


def pvalue(value: float) -> str:
    if value < 1e-99:
        return "<1e-99"
    return f"{value:.0e}" if value < 1e-4 else fixed(value, 4)
