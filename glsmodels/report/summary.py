"""The summary of one fit."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..inference.hypotheses.contrasts import JointTest
from ..inference.overview import Overview
from .numbers import digits_for, fixed, number, pvalue
from .tables import Summary, Table

TITLES = {"OLS": "Ordinary least squares", "WLS": "Weighted least squares"}


def summary(fit: Overview, title: str, slim: bool = False) -> Summary:
    """The model and its coefficients; unless it is `slim`, also Σ and measures of fit."""
    tables = [_description(fit)]
    tables += [_coefficients(frame, fit.df, fit.alpha, name) for name, frame in fit.coefficients.items()]
    if not slim:
        tables.append(_components(fit.components))
        tables += [*_matrix(frame, name) for name, frame in fit.matrices.items()]
        tables += [_sigma(fit.sigma, fit.alpha), _heterogeneity(fit.heterogeneity), _measures(fit)]
    return Summary(title, [table for table in tables if table.rows], fit.notes)


def renamed(fit: Overview, response: str | None, names: Sequence[str] | None) -> Overview:
    """With other names for the response and the coefficients."""
    if response is not None:
        fit = replace(fit, model={"Response": ""} | fit.model | {"Response": str(response)})
    if names is not None:
        own = fit.coefficients[""]
        if isinstance(names, str) or len(names) != len(own):
            raise OptionError(f"xname must be a list with a name for each of the {len(own)} coefficients.")
        fit = replace(fit, coefficients=fit.coefficients | {"": own.set_axis(list(names))})
    return fit


def _description(fit: Overview) -> Table:
    scale = {}
    if fit.scale is not None:
        scale["Scale"] = f"estimated, σ² = {number(fit.scale, 5)} (σ = {number(math.sqrt(fit.scale), 5)})"
    return Table(list((fit.model | scale | fit.fitting).items()))


def _limits(alpha: float) -> list[str]:
    return [f"[{100 * alpha / 2:g}%", f"{100 - 100 * alpha / 2:g}%]"]


def _coefficients(frame: pd.DataFrame, df: float, alpha: float, title: str) -> Table:
    letter, shows_df = "z" if np.isinf(df) else "t", bool(np.isnan(df))
    rows = []
    for name, (estimate, se, own_df, statistic, p, lower, upper) in zip(
        frame.index, frame.to_numpy().tolist()
    ):
        digits = digits_for(estimate, se)
        if math.isnan(statistic):  # the standard error is rounding error, or there is none
            digits = min(digits, 9)
        numbers = [number(value, digits) for value in (estimate, lower, upper)]
        dfs = [fixed(own_df, 1) if own_df < 1e4 else number(own_df, 3)] * shows_df
        test = [fixed(statistic, 2 if abs(statistic) < 1000 else 0), pvalue(p)]
        rows.append([str(name), numbers[0], number(se), *dfs, *test, *numbers[1:]])
    headers = ["", "coef", "std err", *["df"] * shows_df, letter, f"P>|{letter}|", *_limits(alpha)]
    return Table(rows, headers, title)


def _sigma(frame: pd.DataFrame, alpha: float) -> Table:
    rows = []
    for name, value, lower, upper, remark in frame.itertuples():
        digits = digits_for(value, (upper - lower) / 4)
        if 0.999 < abs(value) < 1:  # a correlation must not be rounded to 1
            digits = max(digits, 2 - int(math.log10(1 - abs(value))))
        rows.append([name, *(number(x, digits) for x in (value, lower, upper)), remark])
    headers = ["", "estimate", *_limits(alpha), ""]
    if not any(row[-1] for row in rows):
        rows, headers = [row[:-1] for row in rows], headers[:-1]
    return Table(rows, headers, "Parameters of Σ")


def _components(frame: pd.DataFrame) -> Table:
    """As in lme4, an effect's correlations are with those above it in its group."""
    if frame.empty:
        return Table([])
    correlations = []
    for i, row in frame.iterrows():
        above = frame["term"][:i][frame["group"][:i] == row["group"]]
        own = row.reindex([f"corr[{term}]" for term in above]).astype(float)
        correlations.append(own.tolist() if own.notna().any() else [])
    width, has_shares, rows = max(map(len, correlations)), bool(frame["share"].notna().any()), []
    for row, own, is_repeat in zip(frame.itertuples(), correlations, frame["group"].duplicated()):
        name = f"{row.group}: {row.term}" if row.term else row.group
        levels = "" if is_repeat or pd.isna(row.levels) else f"{row.levels:,}"
        cells = [name, levels, number(row.sd), number(row.variance), *[fixed(row.share, 3)] * has_shares]
        rows.append([*cells, *(fixed(value, 3) for value in own), *[""] * (width - len(own))])
    headers = ["", "groups", "sd", "variance", *["share"] * has_shares, *["corr", *[""] * width][:width]]
    return Table(rows, headers, "Random effects")


def _matrix(frame: pd.DataFrame, title: str) -> list[Table]:
    """Standard deviations beside the lower triangle of the correlations, in as many tables as it takes."""
    names, values, tables = [str(name) for name in frame.index], frame.to_numpy(), []
    width = max(1, (68 - max(map(len, names))) // (2 + max(6, *map(len, names))))
    for start in range(0, max(len(names) - 1, 1), width):
        shown = range(start, min(start + width, len(names) - 1))
        rows = [
            [name, number(values[r, 0]), *(fixed(values[r, 1 + c], 3) if c < r else "" for c in shown)]
            for r, name in enumerate(names)
            if r > start or not start
        ]
        tables.append(Table(rows, ["", "sd", *(names[c] for c in shown)], "" if start else title))
    return tables


def heterogeneity_text(values: pd.Series) -> dict[str, str]:
    """Each measure of heterogeneity by its symbol."""
    return {
        f"Q({values['df']:.0f})": f"{number(values['Q'])}, {_p(values['pvalue'])}",
        "τ²": number(values["tau2"]),
        "I²": f"{values['I2']:.1%}",
        "H²": number(values["H2"]),
    }


def _heterogeneity(values: pd.Series | None) -> Table:
    return Table([] if values is None else list(heterogeneity_text(values).items()), title="Heterogeneity")


def _measures(fit: Overview) -> Table:
    rows = [(name, fixed(value, 2)) for name, value in fit.likelihoods.items()]
    rows += [(name, fixed(value, 4)) for name, value in fit.shares.items()]
    return Table(
        rows + [_test(name, test) for name, test in fit.tests.items() if not np.isnan(test.statistic)]
    )


def _test(name: str, test: JointTest) -> tuple[str, str]:
    if test.distribution == "chi2" or np.isinf(test.df_denom):
        label, statistic = f"{name or 'Wald'} χ²({test.df_num})", test.fvalue * test.df_num
    else:
        df = f"{test.df_denom:.1f}".removesuffix(".0") if test.df_denom < 1000 else f"{test.df_denom:.0f}"
        label, statistic = f"{name} F({test.df_num}, {df})".strip(), test.statistic
    return label, f"{number(statistic)}, {_p(test.pvalue)}"


def _p(value: float) -> str:
    text = pvalue(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"
