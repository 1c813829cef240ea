"""What a summary says of a fit, as plain tables and records."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..errors import GLSError, listing
from ..estimation.fit import NO_INFORMATION, Fit
from ..estimation.flags import SIMPLEX_NOTE, describe_flags
from ..sigma.families.effects import RandomEffects
from ..sigma.families.known import Weights
from ..sigma.naming import NamedMatrix, matrices
from .hypotheses.comparison import information_criteria
from .hypotheses.contrasts import Contrasts, JointTest, estimable_functions
from .hypotheses.overall import Overall
from .hypotheses.panels import mean_facts, rsquared_within
from .hypotheses.uncertainty import Uncertainty
from .meta import heterogeneity
from .prediction.effects import variance_components
from .small_samples.intervals import sigma_estimates, sigma_intervals

METHODS = {"reml": "REML", "ml": "ML", "two-step": "two-step feasible GLS"}
PLAIN = "Identity (independent rows, equal variance)"
#: The correlations of more random effects than these get a table of their own.
MOST_BESIDE = 4


@dataclass(frozen=True)
class Outline:
    """What sets a fit beside others."""

    #: The response, Σ and the method, in a phrase.
    caption: str
    coefficients: pd.DataFrame
    sigma: pd.Series
    nobs: int
    likelihoods: dict[str, float]


@dataclass(frozen=True)
class Overview:
    """All that a summary shows. Dictionaries are keyed by label or title, in the order of display."""

    #: The mean and Σ; then σ², if it is estimated; then the rows and the methods.
    model: dict[str, str]
    scale: float | None
    fitting: dict[str, str]
    #: The columns of `Contrasts.summary_frame`, and the df that all rows share, or NaN.
    coefficients: dict[str, pd.DataFrame]
    df: float
    alpha: float
    #: The table of `variance_components`, if there are random effects.
    components: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: Standard deviations in the first column, and correlations in the others.
    matrices: dict[str, pd.DataFrame] = field(default_factory=dict)
    #: The other parameters of Σ: estimate, lower, upper, remark.
    sigma: pd.DataFrame = field(default_factory=pd.DataFrame)
    heterogeneity: pd.Series | None = None
    likelihoods: dict[str, float] = field(default_factory=dict)
    shares: dict[str, float] = field(default_factory=dict)
    tests: dict[str, JointTest] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def outline(coefficients: Contrasts, overall: Overall, structure: str, cov_type: str) -> Outline:
    fit = overall.fit
    if fit.data.head.records is not None:
        structure = "free among the equations" + f" × {structure}" * (structure != "Identity()")
    caption = f"{overall.design.response} with Σ = {structure}, {_method(fit).removesuffix(', converged')}"
    caption += f", {cov_type} errors" * (cov_type != "nonrobust")
    caption += "".join(f". {label}: {text}" for label, text in mean_facts(fit, overall.design.names).items())
    return Outline(
        caption, coefficients.summary_frame(), sigma_estimates(fit), fit.data.nobs, _likelihoods(fit)
    )


def overview(
    coefficients: Contrasts, overall: Overall, structure: str, cov_type: str, alpha: float
) -> Overview:
    """`structure` is Σ as the user wrote it."""
    fit, uncertainty, design = overall.fit, overall.uncertainty, overall.design
    table, named = coefficients.summary_frame(alpha), matrices(fit.covariance, fit.theta, fit.scale)
    errors = "" if cov_type == "nonrobust" else f"{cov_type} robust errors, "
    restricted = {"REML log-lik.": fit.loglikelihood(True)} if fit.is_restricted and fit.is_optimised else {}
    return Overview(
        model=({"Formula": design.formula} if design.formula else {"Response": design.response})
        | mean_facts(fit, design.names)
        | _structure(fit, structure),
        scale=None if fit.covariance.is_exact else fit.scale,
        fitting={"Rows": _rows(fit), "Method": _method(fit), "Tests": errors + uncertainty.description},
        coefficients={"": table} | _combinations(uncertainty, design.names, alpha),
        df=uncertainty.fixed_df,
        alpha=alpha,
        components=_components(fit),
        matrices=_matrices(fit, named),
        sigma=_sigma(fit, alpha, named),
        heterogeneity=_heterogeneity(fit),
        likelihoods=_likelihoods(fit) | restricted,
        shares=_shares(overall),
        tests={"": overall.test} if overall.df_model else {},
        notes=[*_notes(fit, table), *uncertainty.notes(fit.solution.root[table["estimate"].notna()])],
    )


def _structure(fit: Fit, structure: str) -> dict[str, str]:
    covariance = fit.covariance
    facts = {"Σ": PLAIN if structure == "Identity()" else structure}
    for own in covariance.structures:
        for label, text in own.describe().notes.items():
            facts[label] = text if facts.get(label, text) == text else f"{facts[label]}; {text}"
    if covariance.is_exact:
        facts["Scale"] = f"not estimated; {'a term of Σ' if covariance.is_sum else 'Σ'} is exact"
    return facts


def _rows(fit: Fit) -> str:
    data = fit.data
    text = f"{data.nobs:,} used, {data.dropped:,} dropped"
    if data.dropped:
        is_weighted = any(isinstance(own, Weights) for own in fit.covariance.structures)
        text += " for missing values" + " or a weight of 0" * is_weighted
    if any("group" in own for own in data.head.selection.columns) and fit.block_count > 1:
        text += f"; {fit.block_count:,} independent groups"
    return text


def _method(fit: Fit) -> str:
    if not fit.is_optimised:
        return "least squares" + ", with the ML scale" * (fit.method == "ml" and not fit.covariance.is_exact)
    return METHODS[fit.method] + (", converged" if fit.converged else ", NOT converged")


def _combinations(uncertainty: Uncertainty, names: list[str], alpha: float) -> dict[str, pd.DataFrame]:
    """What can be estimated of collinear columns."""
    solution = uncertainty.fit.solution
    if not solution.is_deficient:
        return {}
    functions = estimable_functions(solution, names)
    combined = functions[(functions != 0).sum(axis=1) > 1]
    table = Contrasts(uncertainty, combined.to_numpy(), combined.index)
    return {"Estimable combinations": table.summary_frame(alpha)} if len(combined) else {}


def _sigma(fit: Fit, alpha: float, named: list[NamedMatrix]) -> pd.DataFrame:
    """The parameters that no matrix shows."""
    table = sigma_estimates(fit).drop([*own.parameters for own in named]).to_frame("estimate")
    if table.empty:
        return table
    table = table.join(sigma_intervals(fit, alpha, names=table.index))
    is_fixed = table["lower"].isna() & (not fit.lacks_information)
    return table.assign(remark=[fit.flags.get(name, "fixed" * own) for name, own in is_fixed.items()])


def _components(fit: Fit) -> pd.DataFrame:
    if not any(isinstance(own, RandomEffects) for own in fit.covariance.structures):
        return pd.DataFrame()
    table = variance_components(fit)
    correlations = table.filter(like="corr[")
    is_wide = correlations.count(axis=1).groupby(table["group"]).transform("max") >= MOST_BESIDE
    return table.assign(**correlations.mask(is_wide, axis=0))


def _matrices(fit: Fit, named: list[NamedMatrix]) -> dict[str, pd.DataFrame]:
    """Those that the table of random effects does not show in full."""
    shown = {}
    for own in named:
        structure = fit.covariance.leaves[own.leaf].structure
        if not isinstance(structure, RandomEffects) or (structure.correlated and len(own.cov) > MOST_BESIDE):
            shown[f"{own.title}: standard deviations and correlations"] = _standardised(own.cov)
    return shown


def _standardised(cov: pd.DataFrame) -> pd.DataFrame:
    sd = np.sqrt(np.diag(cov))
    table = cov / np.outer(sd, sd)
    table.insert(0, "sd", sd, allow_duplicates=True)
    return table


def _heterogeneity(fit: Fit) -> pd.Series | None:
    if fit.covariance.is_exact and fit.df_resid:
        with suppress(GLSError):  # a fit for which it is not defined
            return heterogeneity(fit)
    return None


def _likelihoods(fit: Fit) -> dict[str, float]:
    aic, bic = information_criteria(fit, is_restricted=False)
    return {"Log-likelihood": fit.loglikelihood(is_restricted=False), "AIC": aic, "BIC": bic}


def _shares(overall: Overall) -> dict[str, float]:
    if not overall.df_model:
        return {}
    name = "R²" if overall.k_constant else "R² (uncentred)"
    within = {"Within R²": rsquared_within(overall.fit)} if overall.fit.absorbed else {}
    return {name: overall.rsquared, "Adjusted R²": overall.rsquared_adj} | within


def _notes(fit: Fit, table: pd.DataFrame) -> list[str]:
    notes = []
    if len(hidden := table.index[table["estimate"].isna()]):
        notes.append(
            f"X has rank {fit.solution.rank} of {fit.solution.freedom}. Not estimable: {listing(hidden, 20)}."
        )
    if fit.is_degenerate:
        notes.append("The model fits every row exactly, so there are no tests.")
    if (table["df"] < 1).any():
        notes.append("A df below 1 means that the data say almost nothing of that coefficient's variance.")
    if not fit.converged:
        notes.append("WARNING: the fit did not converge. Do not rely on these numbers.")
    notes += [SIMPLEX_NOTE] * fit.used_simplex + [NO_INFORMATION] * fit.lacks_information
    return [*notes, *describe_flags(fit.flags).values()]
