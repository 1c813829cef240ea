"""The summary and the plots."""

from collections.abc import Sequence
from typing import Any

from ..inference.meta import forest
from ..inference.overview import Outline, outline, overview
from ..inference.prediction.effects import ranef
from ..inference.residuals import plot_tables
from ..report import plots
from ..report.forest import plot_forest, plot_ranef
from ..report.summary import TITLES, renamed, summary
from ..report.tables import Summary
from .checks import Checks
from .coefficients import Coefficients
from .measures import Measures
from .predictions import Predictions


class Displays(Coefficients, Measures, Predictions, Checks):
    def _outline(self) -> Outline:
        return outline(self._coefficients, self._overall, str(self.model.structure), self.cov_type)

    def summary(
        self,
        alpha: float = 0.05,
        *,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        slim: bool = False,
    ) -> Summary:
        """The model, its coefficients, Σ and measures of fit.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the intervals.
        yname, xname, title : optional
            Other names to show: for the response, for each coefficient, and at the top.
        slim : bool, default False
            Whether to leave out Σ's parameters and the measures of fit.

        Returns
        -------
        Summary
            It prints as text, and has ``as_text()``, ``as_html()``, ``as_latex()``, ``as_markdown()`` and
            ``as_csv()``. ``tables[1]`` holds the coefficients.
        """
        contents = overview(
            self._coefficients, self._overall, str(self.model.structure), self.cov_type, alpha
        )
        title = title or TITLES.get(type(self.model).__name__, "Generalized least squares")
        return summary(renamed(contents, yname, xname), title, slim)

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
        rows = self._residuals_for("plot_diagnostics()")
        dependence = plot_tables.dependence(rows, "normalized")
        return plots.plot_diagnostics(rows.fitted, rows.normalized_residual, dependence, fig)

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
        view = plot_tables.sigma_view(self._residuals_for("plot_sigma()"), is_plain=self.model.sigma is None)
        return plots.plot_sigma(view, ax)

    def plot_forest(
        self,
        ax: Any = None,
        *,
        labels: Any = None,
        alpha: float = 0.05,
        exponentiate: bool = False,
        xlabel: str | None = None,
    ) -> Any:
        """Plot the studies of a meta-analysis, with the pooled mean and its prediction interval.

        With moderators there is no one mean, and each study is shown with its own fitted mean.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        labels : str, list of str or vector, optional
            Columns that name the studies, or a name for each row; by default the index.
        alpha : float, default 0.05
            One minus the coverage of the intervals.
        exponentiate : bool, default False
            Whether to show log ratios as ratios, on a log axis.
        xlabel : str, optional
            The name of the effect.

        Returns
        -------
        matplotlib.axes.Axes
        """
        contents = forest(self._predictor, self.model.endog_names, labels, alpha)
        return plot_forest(contents, ax, exponentiate, xlabel)

    def plot_ranef(self, fig: Any = None, alpha: float = 0.05) -> Any:
        """A caterpillar plot of `ranef`: each group's predicted effects with their intervals, in order.

        Parameters
        ----------
        fig : matplotlib.figure.Figure, optional
            An empty figure to draw on; by default a new one.
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Returns
        -------
        matplotlib.figure.Figure
            It has a row of panels for each grouping, and a panel for each term.
        """
        return plot_ranef(ranef(self._fit), fig, alpha)
