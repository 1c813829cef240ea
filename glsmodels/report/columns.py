"""Several fits side by side."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..errors import OptionError, require_whole
from ..inference.overview import Outline
from .numbers import digits_for, fixed, number
from .tables import Summary, Table

MOST_SIGMA_ROWS = 6


def side_by_side(fits: Sequence[Outline], names: Sequence[str] | None, stars: bool, digits: int) -> Summary:
    """Coefficients over their standard errors, a column for each fit."""
    names = [f"({i + 1})" for i in range(len(fits))] if names is None else [str(name) for name in names]
    if not fits or len(names) != len(fits):
        raise OptionError(
            f"There are {len(fits)} fits and {len(names)} names. Pass at least one fit, and a name for each."
        )
    require_whole("digits", digits, least=1)
    frames, rows = [fit.coefficients for fit in fits], []
    for term in dict.fromkeys(*frame.index for frame in frames):
        cells = [
            _cell(frame.loc[term], stars, digits) if term in frame.index else ("", "") for frame in frames
        ]
        rows += [[term, *(cell[0] for cell in cells)], ["", *(cell[1] for cell in cells)]]
    sigmas = [fit.sigma if len(fit.sigma) <= MOST_SIGMA_ROWS else fit.sigma[:0] for fit in fits]
    for name in dict.fromkeys(*values.index for values in sigmas):
        rows.append([name, *(number(values[name], digits) if name in values else "" for values in sigmas)])
    rows.append(["Rows", *(f"{fit.nobs:,}" for fit in fits)])
    rows += [[label, *(fixed(fit.likelihoods[label], 1) for fit in fits)] for label in fits[0].likelihoods]
    notes = ["Standard errors in parentheses." + " * p < 0.05, ** p < 0.01, *** p < 0.001." * stars]
    notes += [f"{name}: {fit.caption}." for name, fit in zip(names, fits)]
    return Summary("", [Table(rows, ["", *names])], notes)


def _cell(row: pd.Series, stars: bool, digits: int) -> tuple[str, str]:
    if np.isnan(row["estimate"]):
        return "–", ""
    marks = "*" * int(sum(row["pvalue"] < level for level in (0.05, 0.01, 0.001))) * stars
    needed = 0 if np.isnan(row["statistic"]) else digits_for(row["estimate"], row["se"], least=1) - 1
    return number(row["estimate"], max(digits, needed)) + marks, f"({number(row['se'], digits)})"
