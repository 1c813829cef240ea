"""Plots of tables. Each draws on the axis or figure that it is given, or a new one, and returns it."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..errors import choose, import_extra
from ..inference.residuals.plot_tables import binned
from ..linalg.arrays import Array

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, *_ = COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
MARKERS = "osD^vP"
MOST_POINTS = 20_000


def figure(width: float, height: float) -> Any:
    return import_extra("matplotlib.pyplot", "plot").figure(figsize=(width, height), layout="constrained")


def finish(ax: Any, x: str, y: str, title: str = "") -> Any:
    ax.set(xlabel=x, ylabel=y)
    ax.set_title(title, loc="left", fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _scatter(ax: Any, x: Array, y: Array) -> None:
    """Points; of very many, an even sample and the extremes."""
    if len(x) > MOST_POINTS:
        shown = np.union1d(np.linspace(0, len(x) - 1, MOST_POINTS).astype(int), np.argsort(abs(y))[-500:])
        x, y = x[shown], y[shown]
    size, opacity = (14, 0.7) if len(x) < 500 else (7, 0.4) if len(x) < 5000 else (3, 0.2)
    ax.scatter(x, y, s=size, alpha=opacity, color=BLUE, linewidths=0, rasterized=len(x) > 5000)


def _acf(ax: Any, table: pd.DataFrame, is_normalized: bool) -> Any:
    table = table.iloc[int(is_normalized) :].dropna()
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.vlines(table.index, 0, table["acf"], color=BLUE, linewidth=1.2)
    ax.plot(table.index, table["acf"], "o", color=BLUE, markersize=4, label="Residuals")
    if is_normalized:
        edges = np.repeat(table.index, 2) + np.tile([-0.5, 0.5], len(table))
        band = np.repeat(table["upper"].to_numpy(), 2)
        ax.fill_between(edges, -band, band, color=GREY, alpha=0.18, linewidth=0)
    else:
        ax.plot(table.index, table["fitted"], color=RED, label="Fitted Σ")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return finish(ax, "Lag", "Autocorrelation")


def _variogram(ax: Any, table: pd.DataFrame) -> Any:
    distance, sizes = table["distance"], 10 + 35 * table["pairs"] / table["pairs"].max()
    ax.scatter(
        distance, table["semivariance"], s=sizes, color=BLUE, linewidths=0, label="Residuals", zorder=3
    )
    ax.plot(distance, table["fitted"], color=RED, label="Fitted Σ")
    ax.set(xlim=(0, None), ylim=(0, 1.15 * table[["semivariance", "fitted"]].max(axis=None)))
    return finish(ax, "Distance", "Semivariance")


def _spread(ax: Any, table: pd.DataFrame) -> Any:
    ax.plot(table.index, table["spread"], "o", color=BLUE, label="Residuals")
    ax.plot(table.index, table["fitted"], color=RED, label="Fitted Σ")
    ax.set_ylim(0, None)
    return finish(ax, table.index.name, "Root mean square")


def _draw(ax: Any, table: pd.DataFrame, is_normalized: bool) -> Any:
    """A table of autocorrelations, semivariances or spreads."""
    if "acf" in table:
        return _acf(ax, table, is_normalized)
    return _variogram(ax, table) if "semivariance" in table else _spread(ax, table)


def plot_sigma(table: pd.DataFrame, ax: Any) -> Any:
    """The fitted correlation, or else the fitted spread, against that of the residuals."""
    ax = _draw(ax or figure(5.2, 3.5).subplots(), table, is_normalized=False)
    ax.legend(frameon=False)
    return ax


def plot_diagnostics(fitted: Array, residual: Array, dependence: pd.DataFrame, fig: Any) -> Any:
    """Four views of the normalised residuals."""
    fig = fig or figure(8, 6)
    (level, normal), (spread, remaining) = fig.subplots(2, 2)
    for ax, y in ((level, residual), (spread, np.sqrt(abs(residual)))):
        _scatter(ax, fitted, y)
        ax.plot(binned(fitted, y=y), color=RED)
    level.axhline(0, color=GREY, linewidth=0.8)
    finish(level, "Fitted value", "Normalised residual", "Mean")
    finish(spread, "Fitted value", "√|normalised residual|", "Spread")
    quantiles = scipy.special.ndtri((np.arange(len(residual)) + 0.5) / len(residual))
    _scatter(normal, quantiles, np.sort(residual))
    normal.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    finish(normal, "Normal quantile", "Normalised residual", "Normality")
    _draw(remaining, dependence, is_normalized=True).set_title(
        "Remaining correlation", loc="left", fontsize="medium"
    )
    return fig


def plot_means(grid: pd.DataFrame, table: pd.DataFrame, quantity: str, x: str | None, ax: Any) -> Any:
    """Means with their intervals along one factor, a line for each combination of the others."""
    grid = grid if grid.shape[1] else pd.DataFrame({"": ["All"]})
    x = choose("x", x or max(reversed(grid.columns), key=lambda name: grid[name].nunique()), list(grid))
    ax = ax or figure(5.2, 3.5).subplots()
    others, (places, levels) = [name for name in grid if name != x], pd.factorize(grid[x])
    is_numeric = pd.api.types.is_numeric_dtype(levels) and len(levels) > 1 and levels.dtype != bool
    position = grid[x].to_numpy(float) if is_numeric else places
    gap = np.diff(np.unique(position)).min() if len(levels) > 1 else 1.0
    series = grid.groupby(others, sort=False).ngroup().to_numpy() if others else np.zeros(len(grid), int)
    count = series.max() + 1
    for i in range(count):
        rows = series == i
        estimate, lower, upper = (table[name].to_numpy()[rows] for name in ("estimate", "lower", "upper"))
        ax.errorbar(
            position[rows] + gap * min(0.08, 0.5 / count) * (i - (count - 1) / 2),
            estimate,
            [estimate - lower, upper - estimate],
            color=COLOURS[i % len(COLOURS)],
            marker=MARKERS[i % len(MARKERS)],
            markersize=5,
            linestyle="-" if others or is_numeric else "",
            linewidth=1.2,
            capsize=2.5,
        )
    if not is_numeric:
        ax.set_xticks(range(len(levels)), [plain(level) for level in levels])
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if others:
        names = [plain(", ".join(map(str, row))) for row in grid[others].drop_duplicates().to_numpy()]
        ax.legend(ax.containers[-count:], names, title=plain(", ".join(others)), frameon=False)
    return finish(ax, plain(x), plain(quantity))


def plain(label: object) -> str:
    return str(label).replace("$", r"\$")  # matplotlib reads text between dollars as mathematics
