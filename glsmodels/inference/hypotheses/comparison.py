"""Likelihood-ratio tests between fits."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ...errors import DataError
from ...estimation.fit import Fit
from ...estimation.sample import Sample
from ...linalg.arrays import Array
from ...linalg.lstsq import independent_columns, triangle
from ...sigma.covariance import Covariance
from ...sigma.families.effects import RandomEffects
from ...sigma.structure import Structure
from .distributions import chi2_pvalue
from .panels import lies_within


def information_criteria(fit: Fit, is_restricted: bool) -> tuple[float, float]:
    """AIC and BIC, counting every estimated parameter."""
    deviance, count = -2 * fit.loglikelihood(is_restricted), fit.parameter_count
    size = fit.df_resid if is_restricted else fit.size
    return deviance + 2 * count, deviance + np.log(size or np.nan) * count


def _digest(sample: Sample) -> Array:
    """A hash of each column of [X y] with its row labels, whatever the order of the rows."""
    labels = pd.util.hash_pandas_object(sample.selection.index).to_numpy()
    return np.array([pd.util.hash_array(pd.util.hash_array(column) ^ labels).sum() for column in sample.z.T])


def alignment(first: Fit, other: Fit) -> Array | None:
    """The other fit's position of each of the first one's rows, if both are in memory."""
    a, b = first.data, other.data
    if a.nobs != b.nobs:
        raise DataError(
            f"The fits use different rows ({a.nobs:,} and {b.nobs:,}), so their likelihoods cannot be "
            "compared. Drop the rows that are incomplete in any model first."
        )
    if not (isinstance(a, Sample) and isinstance(b, Sample)):
        if _digests(first)[-1] == _digests(other)[-1]:
            return None
    elif np.array_equal(a.z[:, -1], b.z[:, -1]):
        return np.arange(a.nobs)
    elif b.selection.index.is_unique:
        positions = b.selection.index.get_indexer(a.selection.index)
        if positions.min() >= 0 and np.array_equal(a.z[:, -1], b.z[positions, -1]):
            return positions
    raise DataError(
        "The fits have different rows or different responses, so their likelihoods cannot be compared."
    )


def _digests(fit: Fit) -> Array:
    return np.sum(fit.data.map(_digest), axis=0)


def _factors(fit: Fit) -> set[str]:
    return set(fit.mean.factors.names if fit.mean.factors else ())


def _is_treated_alike(a: Fit, b: Fit) -> bool:
    """Whether two fits have the same constraints, and absorb the same factors."""
    return _factors(a) == _factors(b) and np.array_equal(a.mean.substitution, b.mean.substitution)  # type: ignore[arg-type]


def _is_looser(a: Fit, b: Fit) -> bool:
    return _factors(a) >= _factors(b) and not a.mean.is_constrained


def mean_relation(a: Fit, b: Fit) -> tuple[bool, bool, bool]:
    """Whether two fits have the same X, whether a's columns lie in b's span, and the reverse."""
    positions = alignment(a, b)
    is_alike = _is_treated_alike(a, b)
    if positions is None:
        left, right = (set(_digests(fit)[:-1].tolist()) for fit in (a, b))
        grows, shrinks = (is_alike or _is_looser(*pair) for pair in ((b, a), (a, b)))
        return is_alike and left == right, grows and left <= right, shrinks and right <= left
    if any(fit.absorbed or fit.mean.is_constrained for fit in (a, b)):
        nesting = lies_within(a, b, np.argsort(positions)), lies_within(b, a, positions)
        is_same = is_alike and np.array_equal(a.data.head.z, b.data.head.z[positions])
        return is_same and all(nesting), *nesting
    first, second = a.data.head.z[:, a.solution.kept], b.data.head.z[:, b.solution.kept][positions]
    rank = len(independent_columns(triangle(np.hstack([first, second]))))
    is_same = sorted(map(bytes, np.ascontiguousarray(first.T))) == sorted(
        map(bytes, np.ascontiguousarray(second.T))
    )
    return is_same, rank == second.shape[1], rank == first.shape[1]


def likelihood_ratios(fits: Sequence[Fit], relations: Sequence[tuple[bool, bool, bool]]) -> pd.DataFrame:
    """Each fit against the one before it. All were fitted by the same method."""
    is_restricted = fits[0].is_restricted
    table = pd.DataFrame(
        [
            (e.parameter_count, e.loglikelihood(is_restricted), *information_criteria(e, is_restricted))
            for e in fits
        ],
        columns=["parameters", "llf", "aic", "bic"],
    )
    table.insert(0, "method", "reml" if is_restricted else "ml")
    tests: list[tuple] = [(np.nan, np.nan, np.nan, "")]
    for pair, gain, (_, grows, shrinks) in zip(pairwise(fits), np.diff(table["llf"]), relations):
        extra = pair[1].parameter_count - pair[0].parameter_count
        statistic, (small, large) = 2 * gain * np.sign(extra), pair if extra > 0 else pair[::-1]
        is_nested = extra != 0 and (grows if extra > 0 else shrinks) and statistic > -1e-4
        tests.append(_test(max(statistic, 0.0), small, large) if is_nested else tests[0])
    return table.join(pd.DataFrame(tests, columns=["statistic", "df", "pvalue", "reference"]))


def _test(statistic: float, small: Fit, large: Fit) -> tuple[float, float, float, str]:
    """χ²; or, where one variance is tested at zero, its even mixture with the χ² of one df less."""
    df = large.parameter_count - small.parameter_count
    pvalue, own, wider = (
        chi2_pvalue(statistic, df),
        _variances(small.covariance),
        _variances(large.covariance),
    )
    added = list((wider - own).elements())
    # A random effect brings its covariances; any other parameter of a term at zero would not be identified.
    count = large.parameter_count - large.rank - (small.parameter_count - small.rank)
    if own - wider or len(added) != 1 or not (count == 1 or added[0][0] == "effect"):
        return statistic, df, pvalue, f"chi2({df})"
    lesser = chi2_pvalue(statistic, df - 1) if df > 1 else float(statistic < 1e-8)
    return statistic, df, (pvalue + lesser) / 2, f"chi2({df - 1}, {df}) mixture"


def _variances(covariance: Covariance) -> Counter[tuple[str, ...]]:
    """The parts of Σ that can each be zero, by their kind. A nugget, or Pagel's λ, brings a noise."""
    found: Counter[tuple[str, ...]] = Counter()
    leaves = covariance.leaves
    for term in {tuple(leaves[i].part for i in term.leaves): term for term in covariance.terms}.values():
        kernels = [leaves[i].structure for i in term.kernels]
        if effects := [own for own in kernels if isinstance(own, RandomEffects)]:
            found.update(("effect", effects[0].grouping, name) for name in effects[0].names)
            continue
        found[
            tuple(sorted(type(own).__name__ for own in kernels)) or ("exact" if term.is_exact else "noise",)
        ] += 1
        found["noise",] += sum(_inner_shares(leaves[i].structure) for i in term.leaves)
    return found


def _inner_shares(structure: Structure) -> int:
    """How many parameters may lie on a boundary, and are not fixed on it."""
    with np.errstate(divide="ignore"):
        return sum(
            (value := getattr(structure, name)) is None or bool(np.isfinite(own.link.theta(value)).all())
            for name, own in structure.parameters().items()
            if np.isinf(own.edges).any()
        )
