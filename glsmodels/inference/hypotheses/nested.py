"""Tests of a model against a smaller one, and of its terms as they are coded, in statsmodels' shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...data.design import Design
from ...data.formula import parse_hypothesis
from ...errors import GLSWarning, OptionError, warn
from ...estimation.fit import Fit
from .comparison import alignment, likelihood_ratios, mean_relation
from .contrasts import Printable, wald_test
from .distributions import chi2_pvalue, f_pvalue
from .uncertainty import Uncertainty


class NestedTest(NamedTuple):
    """A test of a restricted model, and its number of restrictions."""

    statistic: float
    pvalue: float
    df_diff: int


def warn_if_robust(cov_type: str) -> None:
    if cov_type != "nonrobust":
        warn(f"This test trusts Σ, and ignores the {cov_type} errors. f_test() uses them.", GLSWarning)


def _relation(full: Fit, restricted: Fit) -> tuple[bool, bool, bool]:
    relation = mean_relation(restricted, full)
    if not relation[1] or restricted.parameter_count >= full.parameter_count:
        raise OptionError(
            "The restricted model must be nested in this one, with fewer parameters: "
            "pass the smaller fit to the larger one's method. gm.compare(a, b) gives the AIC of any two fits."
        )
    return relation


def _extra_squares(full: Fit, restricted: Fit) -> tuple[float, int]:
    """What the restrictions add to the residual sum of squares, and their number."""
    _relation(full, restricted)
    if full.is_optimised or restricted.is_optimised or not np.isclose(full.logdet, restricted.logdet):
        raise OptionError(
            "Sums of squares compare only under one Σ with nothing estimated but its scale. "
            "Use f_test(), anova() or compare_lr_test()."
        )
    return max(restricted.solution.rss - full.solution.rss, 0), restricted.df_resid - full.df_resid


def f_between(full: Fit, restricted: Fit) -> NestedTest:
    """The extra sum of squares over the residual mean square."""
    extra, count = _extra_squares(full, restricted)
    mean_square = np.nan if full.solution.is_perfect else full.solution.rss / (full.df_resid or np.nan)
    statistic = extra / count / mean_square
    return NestedTest(statistic, f_pvalue(statistic, count, full.df_resid), count)


def lagrange_multiplier(full: Fit, restricted: Fit, cov_type: str, demean: bool, use_lr: bool) -> NestedTest:
    """The larger model's score at the restricted estimates, against its variance."""
    extra, count = _extra_squares(full, restricted)
    if restricted.is_degenerate:
        statistic = np.nan
    elif cov_type == "nonrobust":
        statistic = extra / (1.0 if full.covariance.is_exact else restricted.solution.rss / restricted.size)
    else:
        statistic = _robust_score(full, restricted, cov_type, demean, use_lr)
    return NestedTest(statistic, chi2_pvalue(statistic, count), count)


def _robust_score(full: Fit, restricted: Fit, cov_type: str, demean: bool, use_lr: bool) -> float:
    large, small = (fit.rows("A robust compare_lm_test()") for fit in (full, restricted))
    if (
        not cov_type.startswith("HC")
        or full.absorbed
        or full.mean.nullity
        or large.sample.records is not None
    ):
        raise OptionError(
            "The robust score test needs HC0 to HC3 errors, one equation, a regular Σ and no absorbed "
            "effects. f_test() tests the same restrictions with any errors."
        )
    residual = small.residual[np.asarray(alignment(full, restricted))]
    basis, residual = large.whitened_basis, large.factor.whiten(residual[:, None])
    scores = basis * (large.whitened_residual[:, None] if use_lr else residual)
    if demean and not use_lr:
        scores -= scores.mean(axis=0)
    # A row that has a column to itself scores 0, and adds nothing to the test.
    return float(np.square(np.linalg.lstsq(scores.T, basis.T @ residual, rcond=1e-10)[0]).sum())


def likelihood_ratio(full: Fit, restricted: Fit) -> NestedTest:
    """Of two fits whose parameters of Σ, if any, maximise the full likelihood."""
    relation = _relation(full, restricted)
    row = likelihood_ratios([replace(fit, method="ml") for fit in (restricted, full)], [relation])
    count = full.parameter_count - restricted.parameter_count
    return NestedTest(float(row["statistic"].iloc[1]), float(row["pvalue"].iloc[1]), count)


@dataclass(frozen=True, repr=False)
class TermTests(Printable):
    """Wald tests by term.

    Attributes
    ----------
    table : DataFrame
        The columns ``statistic, pvalue, df_constraint`` and, for F tests, ``df_denom``.
    distribution : {"F", "chi2"}
    statistic, pvalues, df_constraints : ndarray
    """

    table: pd.DataFrame
    distribution: str

    statistic = property(lambda self: self.table["statistic"].to_numpy())
    pvalues = property(lambda self: self.table["pvalue"].to_numpy())
    df_constraints = property(lambda self: self.table["df_constraint"].to_numpy())

    def summary_frame(self) -> pd.DataFrame:
        """`table`, with the distribution in its headings."""
        names = [self.distribution, f"P>{self.distribution}", "df constraint", "df denom"]
        return self.table.set_axis(names[: self.table.shape[1]], axis=1)


def term_tests(
    uncertainty: Uncertainty,
    design: Design,
    skip_single: bool,
    extra: Sequence[tuple[str, Any]],
    combine: Sequence[str],
) -> TermTests:
    """Test that each term's coefficients are 0; those of all terms whose names hold a text; and `extra`."""
    identity, coding = np.eye(len(design.names)), design.coding
    terms = dict.fromkeys(block.term for block in coding.blocks)
    rows = {":".join(term) or "Intercept": identity[coding.only(term)[0]] for term in terms}
    chosen = {name: own for name, own in rows.items() if len(own) > skip_single}
    for text in combine:
        if not (parts := [own for name, own in rows.items() if text in name]):
            raise OptionError(f"combine_terms has {text!r}, which is in none of the terms {list(rows)}.")
        chosen[text] = np.vstack(parts)
    hypotheses = {name: (own, np.zeros(len(own))) for name, own in chosen.items()}
    hypotheses |= {name: parse_hypothesis(own, design.names) for name, own in extra}
    use_f = not np.isinf(uncertainty.fixed_df)
    tests = [wald_test(uncertainty, *hypothesis, use_f) for hypothesis in hypotheses.values()]
    values = [(test.statistic, test.pvalue, test.df_num, test.df_denom) for test in tests]
    table = pd.DataFrame(values, list(hypotheses), ["statistic", "pvalue", "df_constraint", "df_denom"])
    return TermTests(table, "F") if use_f else TermTests(table.drop(columns="df_denom"), "chi2")
