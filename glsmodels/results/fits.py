"""`Results`, put together from its parts, and the functions of several fits."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..errors import OptionError
from ..inference.comparison import likelihood_ratios, mean_relation
from ..report import plots
from ..report.summary import side_by_side, summary
from ..report.tables import Summary
from .checks import Checks
from .coefficients import Coefficients
from .measures import Measures
from .predictions import Predictions
from .sigma import FittedSigma


class Results(Coefficients, Measures, FittedSigma, Predictions, Checks):
    """A fitted model, from `Model.fit`. It is immutable, and anything costly is computed on first use.

    Answers are labelled pandas objects if the data were, and arrays otherwise.

    Attributes
    ----------
    model : Model
    method : {"reml", "ml"}
    cov_type : str
    """

    def summary(self, alpha: float = 0.05) -> Summary:
        """The model, its coefficients, Σ and measures of fit.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Returns
        -------
        Summary
            It prints as text, and has ``as_text()``, ``as_html()``, ``as_latex()`` and ``as_markdown()``.
        """
        return summary(self, alpha)

    def plot_diagnostics(self, fig: Any = None) -> Any:
        """Plot the normalised residuals: their mean, normality, spread and remaining correlation.

        Parameters
        ----------
        fig : matplotlib.figure.Figure, optional
            An empty figure to draw on; by default a new one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        self._residuals_for("plot_diagnostics()")
        return plots.plot_diagnostics(self, fig)

    def plot_sigma(self, ax: Any = None) -> Any:
        """Plot the fitted Σ against the residuals: autocorrelation, variogram or spread, as suits it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        self._residuals_for("plot_sigma()")
        return plots.plot_sigma(self, ax)

    def __repr__(self) -> str:
        return f"<Results of {self.model!r}; print summary() to see them>"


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
    relations = [mean_relation(a._estimate, b._estimate) for a, b in itertools.pairwise(fits)]
    if not all(fit.method == "reml" for fit in fits) or not all(is_same for is_same, _, _ in relations):
        fits = tuple(fit if fit.method == "ml" else fit.model.fit("ml") for fit in fits)
    table = likelihood_ratios([fit._estimate for fit in fits], relations)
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
    return side_by_side(chosen, names, stars, digits)
