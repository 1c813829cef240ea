"""Hausman's test: whether an efficient estimator agrees with one that needs fewer assumptions."""

from typing import Any

import numpy as np
import pandas as pd

from ...errors import DataError, EstimabilityWarning, OptionError, warn
from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array
from ...linalg.grouping import group_sums
from ..hypotheses.contrasts import JointTest, chi2_test
from ..residuals.clusters import cluster_codes, one_way
from ..residuals.deletion import require_regular

#: An estimator that adds less than this share to the variance of the efficient one is the same estimator.
SAME = 1e-9


def hausman_test(
    fits: tuple[Fit, Fit], names: tuple[pd.Index, pd.Index], is_clustered: bool, groups: Any
) -> JointTest:
    """Of each pair, the consistent fit comes first and the efficient one second."""
    fixed, random = (fit.rows("hausman()") for fit in fits)
    if fixed.sample.nobs != random.sample.nobs or not np.array_equal(
        fixed.sample.z[:, -1], random.sample.z[:, -1]
    ):
        raise DataError("hausman needs two fits of the same response on the same rows, in the same order.")
    if any(fit.is_degenerate for fit in fits):
        raise DataError("A model fits every row exactly, which leaves no residuals for hausman().")
    for fit in fits:
        require_regular(fit, "hausman()")
    known = [own[fit.solution.is_estimable(np.eye(len(own)))] for fit, own in zip(fits, names)]
    shared = known[0].intersection(known[1]).difference(["Intercept", "const"], sort=False)
    if not len(shared):
        raise DataError("The fits share no estimable coefficient but the intercept.")
    at = [own.get_indexer(shared) for own in names]
    # In these coordinates the efficient estimates have covariance σ²I. Constrained ones are left out.
    roots = [fit.solution.root[own] for fit, own in zip(fits, at)]
    sizes = np.linalg.norm(roots[1], axis=1, keepdims=True)
    sizes[sizes == 0] = np.inf
    left, values, _ = np.linalg.svd(roots[1] / sizes, full_matrices=False)
    standard = (left[:, values > 1e-10] / values[values > 1e-10] / sizes).T
    # Each estimate is a weighted sum of y, and their difference has this covariance under the efficient Σ.
    weights = [
        rows.factor.solve(rows.basis @ (standard @ root).T) for rows, root in zip((fixed, random), roots)
    ]
    spread = random.factor.color(weights[0] - weights[1], transpose=True)
    excess, axes = np.linalg.eigh(spread.T @ spread)
    excess, axes = excess[excess > SAME], axes[:, excess > SAME]
    if not len(excess):
        raise DataError("The two fits are the same estimator of the coefficients that they share.")
    gap = (fixed.solution.coefficients[at[0]] - random.solution.coefficients[at[1]]) @ standard.T @ axes
    if is_clustered:
        cov = _clustered(fixed, random, [own @ axes for own in weights], groups)
    else:
        own, efficient = (axes.T @ standard @ root for root in roots)
        cov = fits[0].unbiased_scale * own @ own.T - fits[1].unbiased_scale * efficient @ efficient.T
        if np.linalg.eigvalsh(cov)[0] <= 0:
            cov = np.diag(fits[1].unbiased_scale * excess)
            warn(
                "The difference of the fits' covariances is not positive definite, so both are taken under "
                "the second fit's Σ. The fit with fixed effects must come first.",
                EstimabilityWarning,
            )
    return chi2_test(float(gap @ np.linalg.solve(cov, gap)), len(gap))


def _clustered(fixed: FittedRows, random: FittedRows, weights: list[Array], groups: Any) -> Array:
    """The sandwich of the difference, which needs neither fit to be efficient."""
    codes = cluster_codes(random, one_way(groups, random.sample.frame, "hausman()"))
    cluster_codes(fixed, codes)
    sums = group_sums(codes, weights[0] * fixed.residual[:, None] - weights[1] * random.residual[:, None])
    if np.linalg.matrix_rank(sums) < sums.shape[1]:
        raise OptionError(f"{len(sums)} clusters are too few to compare {sums.shape[1]} coefficients.")
    return sums.T @ sums * len(sums) / (len(sums) - 1)
