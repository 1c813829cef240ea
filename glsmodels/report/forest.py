"""Intervals stacked in rows: the forest plot and the caterpillar plot."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ..errors import import_extra
from ..inference.hypotheses.distributions import t_quantile
from ..inference.meta import Forest
from ..linalg.arrays import Array
from .plots import BLUE, GREY, RED, figure, finish, plain
from .summary import heterogeneity_text

FONT = 8.5  # points
ROW = 0.21  # inches
#: With more rows than these, there is no room to name them.
MOST_STUDIES, MOST_LEVELS = 150, 40
LIMITS = ["estimate", "lower", "upper"]


def plot_forest(forest: Forest, ax: Any, exponentiate: bool, xlabel: str | None) -> Any:
    """A line for each study, and the pooled mean below them or, with moderators, each one's fitted mean."""
    studies, means = forest.studies, forest.means
    count, is_pooled = len(studies), len(means) == 1
    show = np.exp if exponentiate else np.array
    names, lines = [*map(_label, studies.index)], count
    if count > MOST_STUDIES:
        order = np.argsort(studies["estimate"].to_numpy())
        studies, means, names, lines = studies.iloc[order], means if is_pooled else means.iloc[order], [], 25
    width = 5.5 + 0.07 * max([20, *map(len, names)])
    ax = ax or figure(width, 1.1 + ROW * (lines + 2 + 3 * is_pooled)).subplots()
    places, values = np.arange(count), show(studies[LIMITS].to_numpy())
    line = count / lines  # the height of a line of text, in rows
    ax.hlines(places, values[:, 1], values[:, 2], color="black", linewidth=max(0.8 / line, 0.2))
    sizes = 5 + 65 * abs(studies["weight"]) / studies["weight"].max()
    ax.scatter(values[:, 0], places, sizes / line, "black", marker="s", linewidths=0, zorder=3)
    rows: list[tuple] = list(zip(places, names, values, studies["weight"]))
    bottom = count - 1 + 0.7 * line
    if is_pooled:
        pooled, place = show(means.iloc[0][LIMITS].to_numpy(float)), bottom + 0.9 * line
        _rule(ax, bottom)
        _diamond(ax, pooled, place, 0.38 * line, BLUE)
        ax.vlines(pooled[0], -0.6 * line, place, color=BLUE, linewidth=0.8, linestyle=":")
        rows.append((place, "Pooled mean", pooled, 1.0))
        if forest.heterogeneity["tau2"] > 0:
            wide, place = show(means.iloc[0][["pi_lower", "pi_upper"]].to_numpy(float)), place + line
            ax.hlines(place, *wide, color=RED, linewidth=3)
            rows.append((place, "Prediction interval", wide, np.nan))
        bottom = place + 0.8 * line
    else:
        for place, fitted in enumerate(show(means[LIMITS].to_numpy())):
            _diamond(ax, fitted, place, 0.36, BLUE, opacity=0.35)
    ax.vlines(show(0.0), -0.7 * line, bottom, color=GREY, linewidth=0.8)
    _rule(ax, -0.7 * line)
    ax.set_ylim(bottom, -1.9 * line)
    _columns(ax, rows, -1.3 * line, f"Estimate [{100 - 100 * forest.alpha:g}% CI]", is_pooled)
    if exponentiate:
        _log_axis(ax)
    ax.spines["left"].set_visible(False)
    ax.tick_params(labelsize=FONT)
    finish(ax, xlabel or plain(f"exp({forest.response})" if exponentiate else forest.response), "")
    ax.xaxis.label.set_size(FONT + 1)
    measures = [f"{name} = {text}" for name, text in heterogeneity_text(forest.heterogeneity).items()]
    note = "Heterogeneity: " if is_pooled else "Diamonds are fitted means.\nResidual heterogeneity: "
    ax.annotate(
        note + "; ".join(measures[:3]),
        (0.5, 0),
        (0, -6),
        ax.xaxis.label,
        "offset points",
        ha="center",
        va="top",
        size=FONT - 0.5,
    )
    return ax


def _label(label: object) -> str:
    return plain(", ".join(map(str, label)) if isinstance(label, tuple) else label)


def _rule(ax: Any, place: float) -> None:
    ax.axhline(place, color="black", linewidth=0.6)


def _diamond(ax: Any, values: Array, place: float, height: float, colour: str, opacity: float = 1.0) -> None:
    ax.fill(
        values[[1, 0, 2, 0]],
        place + height * np.array([0, 1, 0, -1]),
        color=colour,
        alpha=opacity,
        linewidth=0,
    )


def _columns(ax: Any, rows: list[tuple], top: float, heading: str, has_weights: bool) -> None:
    """Names on the left of the axes, and numbers on the right."""
    ax.set_yticks([top, *(row[0] for row in rows)], ["Study", *(row[1] for row in rows)])
    ax.tick_params(axis="y", length=0, pad=8)
    ax.get_yticklabels()[0].set_weight("bold")
    widths = [row[2][-1] - row[2][-2] for row in rows if 0 < row[2][-1] - row[2][-2] < np.inf]
    decimals = max(2, 1 - math.floor(math.log10(min(widths, default=1))))
    columns = [[heading, *(_interval(row[2], decimals) for row in rows)]]
    if has_weights:
        columns.append(["Weight", *("" if np.isnan(row[3]) else f"{row[3]:.1%}" for row in rows)])
    offset = 0.0
    for texts in columns:
        offset += 12 + 0.58 * FONT * max(map(len, texts))
        for place, text in zip([top, *(row[0] for row in rows)], texts):
            ax.annotate(
                text.replace("-", "−"),
                (1, place),
                (offset, 0),
                ax.get_yaxis_transform(),
                "offset points",
                ha="right",
                va="center_baseline",
                size=FONT,
                weight="bold" if place == top else "normal",
            )


def _interval(values: Array, decimals: int) -> str:
    *estimate, lower, upper = (f"{x:.{decimals}f}" if abs(x) < 1e7 else f"{x:.2e}" for x in values)
    return f"{''.join(estimate)} [{lower}, {upper}]".strip()


def _log_axis(ax: Any) -> None:
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    if decades < 0.7:
        ax.xaxis.set_major_locator(
            import_extra("matplotlib.ticker", "plot").MaxNLocator(6, steps=[1, 2, 5, 10])
        )
    elif decades < 3:
        ax.xaxis.get_major_locator().set_params(subs=(1, 2, 5))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def plot_ranef(table: pd.DataFrame, fig: Any, alpha: float) -> Any:
    """A row of panels for each grouping and a panel for each term, with levels in the order of the first."""
    width = float(t_quantile(alpha, np.inf))
    groups = {name: own.groupby("term", sort=False) for name, own in table.groupby("group", sort=False)}
    counts = [terms.size().max() for terms in groups.values()]
    heights = [0.9 + 0.16 * (max(count, 5) if count <= MOST_LEVELS else 16) for count in counts]
    fig = fig or figure(1.4 + 2.6 * max(map(len, groups.values())), sum(heights))
    for cell, (name, terms) in zip(fig.add_gridspec(len(groups), 1, height_ratios=heights), groups.items()):
        axes = cell.subgridspec(1, len(terms)).subplots(sharey=True, squeeze=False)[0]
        ranked = (own.sort_values("estimate", kind="stable")["level"] for _, own in terms)
        levels = pd.Index(pd.concat(ranked).unique(), tupleize_cols=False)
        for ax, (term, own) in zip(axes, terms):
            _caterpillar(ax, own, levels, width)
            finish(ax, plain(term), plain(name) * (ax is axes[0]))
    return fig


def _caterpillar(ax: Any, table: pd.DataFrame, levels: pd.Index, width: float) -> None:
    places, is_named = levels.get_indexer(table["level"]), len(levels) <= MOST_LEVELS
    estimate, margin, is_dense = table["estimate"], width * table["se"], len(levels) > 2000
    ax.axvline(0, color=GREY, linewidth=0.8)
    thickness, opacity = (1.1, 1.0) if is_named else (0.6, min(0.6, 200 / len(levels) + 0.02))
    ax.hlines(
        places,
        estimate - margin,
        estimate + margin,
        BLUE,
        linewidth=thickness,
        alpha=opacity,
        rasterized=is_dense,
    )
    ax.scatter(
        estimate,
        places,
        16 if is_named else 3,
        BLUE if is_named else "black",
        linewidths=0,
        zorder=3,
        rasterized=is_dense,
    )
    ax.set_yticks(*((range(len(levels)), [*map(_label, levels)]) if is_named else ([],)))
    ax.tick_params(axis="y", length=0, labelsize=FONT)
    ax.spines["left"].set_visible(False)
