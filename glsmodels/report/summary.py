"""The summary of one fit, and several fits side by side."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import OptionError, listing, require_whole
from ..estimation.fit import Fit
from ..estimation.flags import describe_flags
from ..sigma.naming import matrices
from .tables import Summary, Table, fixed, number, pvalue

if TYPE_CHECKING:
    from ..results import Results

TITLES = {"OLS": "Ordinary least squares", "WLS": "Weighted least squares"}


def summary(fit: "Results", alpha: float) -> Summary:
    """The model, its coefficients, Σ, and measures of fit."""
    estimate = fit._fit
    tables = [Table(_description(fit)), _coefficients(fit.summary_frame(alpha), alpha, fit)]
    notes = []
    if estimate.solution.rank < len(fit.model.exog_names):
        functions = fit.estimable_functions()
        combined = functions[(functions != 0).sum(axis=1) > 1]
        if len(combined):
            frame = fit.t_test(combined).summary_frame(alpha).set_axis(combined.index)
            tables.append(_coefficients(frame, alpha, fit, "Estimable combinations"))
        hidden = [
            name for name, value in zip(fit.model.exog_names, np.asarray(fit.params)) if np.isnan(value)
        ]
        notes.append(
            f"X has rank {len(functions)} of {functions.shape[1]}. Not estimable: {listing(hidden, 20)}."
        )
    tables += _sigma_tables(fit, alpha)
    tables.append(Table(_statistics(fit)))
    if estimate.is_degenerate:
        notes.append("The model fits every row exactly, so there are no tests.")
    if (fit.summary_frame()["df"] < 1).any():
        notes.append("A df below 1 means that the data say almost nothing of that coefficient's variance.")
    if not fit.converged:
        notes.append("WARNING: the fit did not converge. Do not rely on these numbers.")
    notes += describe_flags(estimate.flags).values()
    return Summary(TITLES.get(type(fit.model).__name__, "Generalized least squares"), tables, notes)


def _description(fit: "Results") -> list[tuple[str, str]]:
    estimate, model = fit._fit, fit.model
    covariance, dropped = estimate.covariance, estimate.data.dropped
    rows = [("Formula", model.formula) if model.formula else ("Response", model.endog_names)]
    rows.append(
        ("Σ", "Identity (independent rows, equal variance)" if model.sigma is None else str(model.structure))
    )
    for structure in covariance.structures:
        rows += structure.describe().notes.items()
    if not covariance.is_exact:
        rows.append(
            ("Scale", f"estimated, σ² = {number(fit.scale, 5)} (σ = {number(math.sqrt(fit.scale), 5)})")
        )
    else:
        rows.append(("Scale", f"not estimated; {'a term of Σ' if covariance.is_sum else 'Σ'} is exact"))
    counts = f"{fit.nobs:,} used, {dropped:,} dropped{' for missing values' * bool(dropped)}"
    if any("group" in own for own in estimate.data.head.selection.columns):
        count = estimate.block_count
        counts += f"; {count:,} independent groups" * (count > 1)
    rows.append(("Rows", counts))
    method = fit.method.upper() + (", converged" if fit.converged else ", NOT converged")
    if not estimate.is_optimised:
        method = "least squares" + ", with the ML scale" * (fit.method == "ml" and not covariance.is_exact)
    errors = "" if fit.cov_type == "nonrobust" else f"{fit.cov_type} robust errors, "
    return [*rows, ("Method", method), ("Tests", errors + fit._uncertainty.description)]


def _limits(alpha: float) -> list[str]:
    return [f"[{100 * alpha / 2:g}%", f"{100 - 100 * alpha / 2:g}%]"]


def _coefficients(frame: pd.DataFrame, alpha: float, fit: "Results", title: str = "") -> Table:
    df = fit._uncertainty.fixed_df
    letter, shows_df = "z" if np.isinf(df) else "t", bool(np.isnan(df))
    rows = []
    for name, (estimate, se, own_df, statistic, p, lower, upper) in zip(
        frame.index, frame.to_numpy().tolist()
    ):
        # Enough digits to tell the estimate from its limits.
        digits = min(max(4, int(math.log10(abs(estimate) / se)) + 3), 9) if se > 0 and estimate else 4
        numbers = [number(value, digits) for value in (estimate, lower, upper)]
        dfs = [fixed(own_df, 1) if own_df < 1e4 else number(own_df, 3)] * shows_df
        test = [fixed(statistic, 2 if abs(statistic) < 1000 else 0), pvalue(p)]
        rows.append([str(name), numbers[0], number(se), *dfs, *test, *numbers[1:]])
    return Table(
        rows, ["", "coef", "std err", *["df"] * shows_df, letter, f"P>|{letter}|", *_limits(alpha)], title
    )


def _sigma_tables(fit: "Results", alpha: float) -> list[Table]:
    estimate, values = fit._fit, fit.sigma_params
    shown = _matrices(estimate)
    if shown:
        values = values[[not re.search(r"(^|\.)(sd|corr)\[", name) for name in values.index]]
    if not len(values):
        return shown
    limits, rows = fit.sigma_conf_int(alpha), []
    for name, value in values.items():
        lower, upper = limits.loc[name]
        digits = 4 if not 0.999 < abs(value) < 1 else 2 - int(math.log10(1 - abs(value)))
        remark = estimate.flags.get(name, "fixed" if np.isnan(lower) else "")
        rows.append([name, *(number(x, digits) for x in (value, lower, upper)), remark])
    headers = ["", "estimate", *_limits(alpha), ""]
    if not any(row[-1] for row in rows):
        rows, headers = [row[:-1] for row in rows], headers[:-1]
    return [*shown, Table(rows, headers, "Parameters of Σ")]


def _matrices(estimate: Fit) -> list[Table]:
    """Standard deviations beside the lower triangle of the correlations, in as many tables as it takes."""
    tables = []
    for matrix in matrices(estimate.covariance, estimate.theta, estimate.scale):
        names, sd = [str(name) for name in matrix.cov.index], np.sqrt(np.diag(matrix.cov))
        values = np.column_stack([sd, matrix.cov / np.outer(sd, sd)])
        title = f"{matrix.title}: standard deviations and correlations"
        width = max(1, (68 - max(map(len, names))) // (2 + max(6, *map(len, names))))
        for start in range(0, max(len(names) - 1, 1), width):
            columns = range(start, min(start + width, len(names) - 1))
            rows = [
                [name, number(values[r, 0]), *(fixed(values[r, 1 + c], 3) if c < r else "" for c in columns)]
                for r, name in enumerate(names)
                if r > start or not start
            ]
            tables.append(Table(rows, ["", "sd", *(names[c] for c in columns)], "" if start else title))
    return tables


def _statistics(fit: "Results") -> list[tuple[str, str]]:
    rows = [
        (name, fixed(value, 2))
        for name, value in (("Log-likelihood", fit.llf), ("AIC", fit.aic), ("BIC", fit.bic))
    ]
    if fit.method == "reml" and fit._fit.is_optimised:
        rows.append(("REML log-lik.", fixed(fit.llf_reml, 2)))
    if fit.df_model:
        rows += [
            (f"R²{'' if fit.k_constant else ' (uncentred)'}", fixed(fit.rsquared, 4)),
            ("Adjusted R²", fixed(fit.rsquared_adj, 4)),
        ]
        test = fit._overall
        if np.isinf(test.df_denom):
            rows.append(
                (f"Wald χ²({test.df_num})", f"{number(test.statistic * test.df_num)}, {_p(test.pvalue)}")
            )
        elif not np.isnan(test.statistic):
            df = f"{test.df_denom:.1f}".removesuffix(".0") if test.df_denom < 1000 else f"{test.df_denom:.0f}"
            rows.append((f"F({test.df_num}, {df})", f"{number(test.statistic)}, {_p(test.pvalue)}"))
    if fit._fit.covariance.is_exact and not fit._fit.is_optimised:
        test = fit.chi2_test()
        rows.append((f"Test of fit χ²({test.df_num})", f"{number(test.statistic)}, {_p(test.pvalue)}"))
    return rows


def _p(value: float) -> str:
    text = pvalue(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def side_by_side(fits: Sequence["Results"], names: Sequence[str] | None, stars: bool, digits: int) -> Summary:
    """Coefficients over their standard errors, a column for each fit."""
    names = [f"({i + 1})" for i in range(len(fits))] if names is None else [str(name) for name in names]
    if not fits or len(names) != len(fits):
        raise OptionError(
            f"There are {len(fits)} fits and {len(names)} names. Pass at least one fit, and a name for each."
        )
    require_whole("digits", digits, least=1)
    frames, rows = [fit.summary_frame() for fit in fits], []
    for term in dict.fromkeys(name for frame in frames for name in frame.index):
        cells = [
            _cell(frame.loc[term], stars, digits) if term in frame.index else ("", "") for frame in frames
        ]
        rows += [[term, *(cell[0] for cell in cells)], ["", *(cell[1] for cell in cells)]]
    sigmas = [fit.sigma_params for fit in fits]
    sigmas = [values if len(values) <= 6 else values[:0] for values in sigmas]
    for name in dict.fromkeys(name for values in sigmas for name in values.index):
        rows.append([name, *(number(values[name], digits) if name in values else "" for values in sigmas)])
    rows.append(["Rows", *(f"{fit.nobs:,}" for fit in fits)])
    for label, attribute in (("Log-likelihood", "llf"), ("AIC", "aic"), ("BIC", "bic")):
        rows.append([label, *(fixed(getattr(fit, attribute), 1) for fit in fits)])
    notes = ["Standard errors in parentheses." + " * p < 0.05, ** p < 0.01, *** p < 0.001." * stars]
    for name, fit in zip(names, fits):
        robust = f", {fit.cov_type} errors" * (fit.cov_type != "nonrobust") + ", NOT converged" * (
            not fit.converged
        )
        notes.append(
            f"{name}: {fit.model.endog_names} with Σ = {fit.model.structure}, {fit.method.upper()}{robust}."
        )
    return Summary("", [Table(rows, ["", *names])], notes)


def _cell(row: pd.Series, stars: bool, digits: int) -> tuple[str, str]:
    if np.isnan(row["estimate"]):
        return "–", ""
    marks = "*" * int(sum(row["pvalue"] < level for level in (0.05, 0.01, 0.001))) * stars
    return number(row["estimate"], digits) + marks, f"({number(row['se'], digits)})"
