"""Functions of several fits."""

import itertools
from collections.abc import Mapping, Sequence

import pandas as pd

from ..errors import OptionError
from ..inference.comparison import likelihood_ratios, mean_relation
from ..report.columns import side_by_side
from ..report.tables import Summary
from . import Results


def compare(*fits: Results, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Compare fits of the same rows, each with the one before it.

    Restricted likelihoods are used if all fits are REML fits with the same X. Otherwise every REML
    fit is refitted by ML.

    Parameters
    ----------
    *fits : Results
        Two or more fits.
    names : list of str, optional
        Labels for the rows.

    Returns
    -------
    DataFrame
        The ``formula`` and ``sigma`` of each fit; the ``method``, number of ``parameters``, ``llf``,
        ``aic`` and ``bic``; and the likelihood-ratio ``statistic`` with its ``df`` and ``pvalue``.

    Notes
    -----
    The test is NaN where the means are not nested, the counts of parameters are equal, or the larger
    model fits worse. That the Σ's are nested is for you to judge. A test of a variance at 0 is conservative.
    """
    if len(fits) < 2 or not all(isinstance(fit, Results) for fit in fits):
        raise OptionError("compare takes two or more fits: compare(a, b).")
    if names is not None and len(names) != len(fits):
        raise OptionError(f"There are {len(fits)} fits and {len(names)} names.")
    relations = [mean_relation(a._fit, b._fit) for a, b in itertools.pairwise(fits)]
    if not all(fit.method == "reml" for fit in fits) or not all(is_same for is_same, _, _ in relations):
        fits = tuple(fit if fit.method == "ml" else fit.model.fit("ml") for fit in fits)
    table = likelihood_ratios([fit._fit for fit in fits], relations)
    table.insert(0, "sigma", [str(fit.model.structure) for fit in fits])
    table.insert(0, "formula", [fit.model.formula or " + ".join(fit.model.exog_names) for fit in fits])
    return table if names is None else table.set_axis(list(names))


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
