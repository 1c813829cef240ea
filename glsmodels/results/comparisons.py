"""Functions of several fits."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError, require_whole
from ..inference.hypotheses.comparison import alignment, likelihood_ratios, mean_relation
from ..report.columns import side_by_side
from ..report.tables import Summary
from . import Results
from .refits import bootstrap_pvalue


def compare(
    *fits: Results,
    names: Sequence[str] | None = None,
    bootstrap: int | None = None,
    seed: Any = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Compare fits of the same rows, each with the one before it.

    Restricted likelihoods are used if all fits are REML fits with the same X. Otherwise every REML
    fit is refitted by ML.

    Parameters
    ----------
    *fits : Results
        Two or more fits.
    names : list of str, optional
        Labels for the rows.
    bootstrap : int, optional
        Take each p-value from this many draws of the smaller model, with both models refitted to each.
    seed : int or numpy.random.Generator, optional
        For those draws.
    progress : bool, optional
        Whether to show their progress, as for `Model.fit`.

    Returns
    -------
    DataFrame
        The ``formula`` and ``sigma`` of each fit; the ``method``, number of ``parameters``, ``llf``,
        ``aic`` and ``bic``; and the likelihood-ratio ``statistic`` with its ``df``, its ``pvalue``,
        and the ``reference`` distribution behind that.

    Notes
    -----
    The test is NaN where the means are not nested, the counts of parameters are equal, or the larger
    model fits worse. That the Σ's are nested is for you to judge. Where the smaller model has one
    variance at zero, the reference is an even mixture of χ² with ``df`` and with one less. With
    several it is χ², which is conservative.
    """
    if len(fits) < 2 or not all(isinstance(fit, Results) for fit in fits):
        raise OptionError("compare takes two or more fits: compare(a, b).")
    if names is not None and len(names) != len(fits):
        raise OptionError(f"There are {len(fits)} fits and {len(names)} names.")
    relations = [mean_relation(a._fit, b._fit) for a, b in itertools.pairwise(fits)]
    if not all(fit.method == "reml" for fit in fits) or not all(is_same for is_same, _, _ in relations):
        fits = tuple(fit if fit.method == "ml" else fit.model.fit("ml") for fit in fits)
    table = likelihood_ratios([fit._fit for fit in fits], relations)
    if bootstrap is not None:
        _bootstrap(table, fits, bootstrap, np.random.default_rng(seed), progress)
    table.insert(0, "sigma", [str(fit.model.structure) for fit in fits])
    table.insert(0, "formula", [fit.model.formula or " + ".join(fit.model.exog_names) for fit in fits])
    return table if names is None else table.set_axis(list(names))


def _bootstrap(
    table: pd.DataFrame, fits: Sequence[Results], size: int, random: Any, progress: bool | None
) -> None:
    require_whole("bootstrap", size, least=1)
    for i in np.flatnonzero(table["pvalue"].notna()).tolist():
        null, other = sorted(fits[i - 1 : i + 1], key=lambda fit: fit._fit.parameter_count)
        positions: Any = alignment(null._fit, other._fit)  # None for partitions, which the bootstrap refuses
        pvalue = bootstrap_pvalue(null, other, positions, size, random, progress)
        table.loc[i, ["pvalue", "reference"]] = pvalue, "bootstrap"


def summary_table(
    fits: Sequence[Results] | Mapping[str, Results],
    names: Sequence[str] | None = None,
    *,
    stars: bool = True,
    digits: int = 3,
) -> Summary:
    """Set the coefficients of several fits side by side.

    Parameters
    ----------
    fits : list of Results, or dict from name to Results
    names : list of str, optional
        Headings for the columns; by default (1), (2), …
    stars : bool, default True
        Whether to mark p-values below 0.05, 0.01 and 0.001.
    digits : int, default 3
        Significant digits.

    Returns
    -------
    Summary
    """
    if isinstance(fits, Mapping) and names is None:
        names = [*fits.keys()]
    chosen = list(
        fits.values() if isinstance(fits, Mapping) else [fits] if isinstance(fits, Results) else fits
    )
    if not all(isinstance(fit, Results) for fit in chosen):
        raise OptionError("summary_table takes a list of this package's fits.")
    return side_by_side([fit._outline() for fit in chosen], names, stars, digits)
