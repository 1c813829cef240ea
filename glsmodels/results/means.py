"""Marginal means that can plot themselves."""

from typing import Any

from ..inference.marginal.means import Means
from ..report import plots


class MarginalMeans(Means):
    """Marginal means: the model's predictions, or their slopes, averaged over the other factors.

    Attributes
    ----------
    grid : DataFrame
        The levels that each row is for.
    effect, sd, tvalue, pvalue, df_denom : ndarray
    """

    def plot(self, ax: Any = None, x: str | None = None, alpha: float = 0.05, scale: str = "link") -> Any:
        """Plot the means with their intervals.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        x : str, optional
            The factor along the axis; by default the one with the most levels. The others get a line each.
        alpha, scale
            As for `summary_frame`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plots.plot_means(self.grid, *self._view(alpha, scale), x, ax)
