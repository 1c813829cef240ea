"""Plots of a fit. Each draws on the axis or figure that it is given, or a new one, and returns it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from ..errors import import_extra
from ..inference.diagnostics import distance_measure
from ..inference.timeline import timeline
from ..linalg.arrays import Array

if TYPE_CHECKING:
    from ..results import Results

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, *_ = COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
MARKERS = "osD^vP"
MOST_POINTS = 20_000


def _figure(width: float, height: float) -> Any:
    return import_extra("matplotlib.pyplot", "plot").figure(figsize=(width, height), layout="constrained")


def _finish(ax: Any, x: str, y: str, title: str = "") -> Any:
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


def _binned(x: Array, y: Array, count: int) -> tuple[Array, Array]:
    """Means in bins of equal counts; equal values of x stay together."""
    cell = np.searchsorted(np.unique(np.quantile(x, np.arange(1, count) / count)), x)
    sizes = np.bincount(cell)
    return np.bincount(cell, x)[sizes > 0] / sizes[sizes > 0], np.bincount(cell, y)[sizes > 0] / sizes[
        sizes > 0
    ]


def _bins(n: int) -> int:
    return int(np.clip(n // 20, 3, 12))


def _uses_distance(fit: "Results") -> bool:
    has_distance = distance_measure(fit._rows, None, "euclidean") is not None
    return has_distance and not timeline(fit._rows.sample).is_regular


def _acf(ax: Any, fit: "Results", resid: str) -> Any:
    table = fit.acf(resid=resid).iloc[1 if resid == "normalized" else 0 :].dropna()
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.vlines(table.index, 0, table["acf"], color=BLUE, linewidth=1.2)
    ax.plot(table.index, table["acf"], "o", color=BLUE, markersize=4, label="Residuals")
    if resid == "normalized":
        edges = np.repeat(table.index, 2) + np.tile([-0.5, 0.5], len(table))
        band = np.repeat(table["upper"].to_numpy(), 2)
        ax.fill_between(edges, -band, band, color=GREY, alpha=0.18, linewidth=0)
    else:
        ax.plot(table.index, table["fitted"], color=RED, label="Fitted Σ")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return _finish(ax, "Lag", "Autocorrelation")


def _variogram(ax: Any, fit: "Results", resid: str) -> Any:
    table = fit.variogram(resid=resid)
    sizes = 10 + 35 * table["pairs"] / table["pairs"].max()
    ax.scatter(
        table["distance"],
        table["semivariance"],
        s=sizes,
        color=BLUE,
        linewidths=0,
        label="Residuals",
        zorder=3,
    )
    ax.plot(table["distance"], table["fitted"], color=RED, label="Fitted Σ")
    ax.set(xlim=(0, None), ylim=(0, 1.15 * table[["semivariance", "fitted"]].max(axis=None)))
    return _finish(ax, "Distance", "Semivariance")


def _spread(ax: Any, fit: "Results") -> Any:
    rows = fit._rows
    variance = fit.scale * rows.kernel.variance(rows.sample.rows)
    is_equal = np.ptp(variance) == 0
    x = rows.fitted if is_equal else np.sqrt(variance)
    centres, squares = _binned(x, rows.residual**2, _bins(len(x)))
    ax.plot(centres, np.sqrt(squares), "o", color=BLUE, label="Residuals")
    ax.plot(centres, np.sqrt(_binned(x, variance, _bins(len(x)))[1]), color=RED, label="Fitted Σ")
    ax.set_ylim(0, None)
    return _finish(ax, "Fitted value" if is_equal else "Fitted standard deviation", "Root mean square")


def plot_sigma(fit: "Results", ax: Any) -> Any:
    """The fitted correlation, or else the fitted spread, against that of the residuals."""
    ax = ax or _figure(5.2, 3.5).subplots()
    covariance = fit._fit.covariance
    if _uses_distance(fit):
        _variogram(ax, fit, "pearson")
    elif covariance.kernels or fit.model.sigma is None:
        _acf(ax, fit, "pearson")
    else:
        _spread(ax, fit)
    ax.legend(frameon=False)
    return ax


def plot_diagnostics(fit: "Results", fig: Any) -> Any:
    """Four views of the normalised residuals."""
    fig = fig or _figure(8, 6)
    (level, normal), (spread, dependence) = fig.subplots(2, 2)
    fitted, residual = fit._rows.fitted, fit._rows.normalized_residual
    for ax, y in ((level, residual), (spread, np.sqrt(abs(residual)))):
        _scatter(ax, fitted, y)
        ax.plot(*_binned(fitted, y, _bins(len(y))), color=RED)
    level.axhline(0, color=GREY, linewidth=0.8)
    _finish(level, "Fitted value", "Normalised residual", "Mean")
    _finish(spread, "Fitted value", "√|normalised residual|", "Spread")
    quantiles = scipy.special.ndtri((np.arange(len(residual)) + 0.5) / len(residual))
    _scatter(normal, quantiles, np.sort(residual))
    normal.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    _finish(normal, "Normal quantile", "Normalised residual", "Normality")
    (_variogram if _uses_distance(fit) else _acf)(dependence, fit, "normalized")
    dependence.set_title("Remaining correlation", loc="left", fontsize="medium")
    return fig


def plot_means(grid: pd.DataFrame, table: pd.DataFrame, response: str, x: str | None, ax: Any) -> Any:
    """Means with their intervals along one factor, a line for each combination of the others."""
    ax = ax or _figure(5.2, 3.5).subplots()
    x = x or max(reversed(grid.columns), key=lambda name: grid[name].nunique())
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
        ax.set_xticks(range(len(levels)), [_plain(level) for level in levels])
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if others:
        names = [_plain(", ".join(map(str, row))) for row in grid[others].drop_duplicates().to_numpy()]
        ax.legend(ax.containers[-count:], names, title=_plain(", ".join(others)), frameon=False)
    return _finish(ax, _plain(x), _plain(f"Mean of {response}"))


def _plain(label: object) -> str:
    return str(label).replace("$", r"\$")  # matplotlib reads text between dollars as mathematics
