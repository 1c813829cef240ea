"""What there is to say of absorbed effects and constraints."""

import numpy as np
import pandas as pd

from ...errors import OptionError
from ...estimation.absorption import Absorbed
from ...estimation.fit import Fit
from ...estimation.mean import Fitted
from ...linalg.arrays import Array
from ...linalg.grouping import representatives
from .contrasts import combination_name

NORMALISATION = (
    "The first factor's effects hold the constant. Each later factor's first level is 0, in each set of "
    "levels that rows connect."
)


def _absorbed(fit: Fit, purpose: str) -> Absorbed:
    if fit.absorbed is None:
        raise OptionError(f"{purpose} needs absorbed factors, as in 'y ~ x | firm + year'.")
    return fit.absorbed


def absorbed_effects(fit: Fit) -> pd.DataFrame:
    """Each level's effect, as the dummy regression without an intercept has them."""
    absorbed = _absorbed(fit, "absorbed_effects()")
    factors = absorbed.factors
    effects = factors.split(absorbed.effects(fit.solution.coefficients))
    for i in range(1, len(effects)):
        first, own = factors.connected(fit.data, 0, i)
        shift = effects[i][representatives(own)]
        effects[0], effects[i] = effects[0] + shift[first], effects[i] - shift[own]
    table = pd.DataFrame(
        {
            "factor": np.repeat(factors.names, factors.counts),
            "level": pd.concat([pd.Series(levels.tolist(), dtype=object) for levels in factors.levels]).array,
            "estimate": np.concatenate(effects),
        }
    )
    table.attrs["normalisation"] = NORMALISATION + (
        " Regressors that are not estimable count as 0." * fit.solution.is_deficient
    )
    return table


def rsquared_within(fit: Fit) -> float:
    """The share that X explains of what the absorbed factors leave."""
    absorbed = _absorbed(fit, "rsquared_within")
    left = float(np.square(absorbed.root[:, -1]).sum())
    return 1 - fit.solution.rss / left if left > 1e-28 * absorbed.sizes[-1] ** 2 else np.nan


def mean_facts(fit: Fit, names: list[str]) -> dict[str, str]:
    """The summary's lines on absorbed factors, constraints and a singular Σ."""
    facts, mean = {}, fit.mean
    if factors := mean.factors:
        levels = ", ".join(f"{name} ({count:,})" for name, count in zip(factors.names, factors.counts))
        rule = ", by fixest's rule" * (len(factors.names) > 2)
        facts["Absorbed"] = f"{levels}; {factors.rank:,} degrees of freedom{rule}"
    if mean.constraints is not None:
        shown = [f"{combination_name(row, names)} = {value + 0:.6g}" for row, value in zip(*mean.constraints)]
        facts["Constraints"] = "; ".join(shown[:6]) + f"; and {len(shown) - 6} more" * (len(shown) > 6)
    if mean.nullity:
        facts["Rank of Σ"] = f"{fit.size:,} of {fit.data.nobs:,}; its null space holds exactly"
    return facts


def lies_within(inner: Fit, outer: Fit, positions: Array) -> bool:
    """Whether `outer` can fit every mean that `inner` can. `positions` are inner's rows for outer's.

    It is enough to try one such mean that is drawn at random.
    """
    rng, own = np.random.default_rng(0), inner.data.whole("Comparing these fits")
    solution = inner.mean.ordinary(own)[0]
    size = np.std(own.z[:, -1]) or 1.0
    coefficients = solution.coefficients + solution.root @ rng.normal(0, size * own.nobs**0.5, solution.rank)
    effects = np.zeros(0)
    if inner.absorbed:
        effects = inner.absorbed.effects(coefficients) + rng.normal(0, size, len(inner.absorbed.table))
    drawn = Fitted(coefficients, effects, inner.mean.factors)(own)[positions]
    rest = outer.mean.ordinary(outer.data.whole("Comparing these fits").with_response(drawn))[0]
    return rest.is_perfect or rest.rss < 1e-14 * size**2 * own.nobs
