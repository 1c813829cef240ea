"""The summary and the plots."""

from typing import Any

from ..report import plots
from ..report.summary import summary
from ..report.tables import Summary
from .checks import Checks


class Displays(Checks):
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
        return summary(self, alpha)  # type: ignore[arg-type]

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
        return plots.plot_diagnostics(self, fig)  # type: ignore[arg-type]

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
        return plots.plot_sigma(self, ax)  # type: ignore[arg-type]
