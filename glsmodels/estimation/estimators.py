"""Fitting: least squares for a given Σ, the likelihood for the rest, and a verdict on the result."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np
from numpy.linalg import LinAlgError

from ..errors import DataError, SigmaError
from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.lstsq import Solution, independent_columns, stacked, triangle
from ..sigma.naming import singular_parameters, theta_from
from .edges import Point, Surface
from .fit import Fit
from .flags import BOUNDARY, flags
from .likelihood import Likelihood
from .newton import descend
from .progress import Progress
from .sample import Dataset, Sample
from .search import best_optimum, guess

MOST_ROUNDS = 200


def estimate(
    data: Dataset, is_restricted: bool, start: Mapping[str, float] | None, progress: Progress
) -> Fit:
    """Estimate β and whatever is free in Σ."""
    covariance = data.covariance
    theta = None if start is None else theta_from(covariance, start)
    with np.errstate(all="ignore"):
        return (_fixed_point if covariance.uses_fitted else _fit_once)(data, is_restricted, theta, progress)


def _fit_once(data: Dataset, is_restricted: bool, start: Array | None, progress: Progress) -> Fit:
    if not len(data.covariance.space.start):
        return _least_squares(data, is_restricted)
    likelihood, first = _likelihood(data, is_restricted)
    likelihood.on_evaluation = progress.tick
    space = data.covariance.space
    if start is not None and np.isfinite(likelihood.value(start)):
        optimum = descend(Surface(likelihood, space), start)
    else:
        optimum = best_optimum(likelihood, data.head, guess(data.head, first.coefficients))
    likelihood.on_evaluation = None
    return _conclude(data, likelihood, optimum)


def _factor(sample: Sample, theta: Array) -> Factor:
    """V with nothing free, which must be safely positive definite."""
    remedy = "Check the matrix for rows that repeat others, or add a small variance with + Identity()."
    try:
        factor = sample.solver.factor(theta)
    except LinAlgError as error:
        raise SigmaError(
            f"Σ is not positive definite: it is singular, or has a negative eigenvalue. {remedy}"
        ) from error
    covariance = sample.covariance
    if covariance.kernels and factor.is_singular(covariance.at(theta).variance(sample.rows)):
        raise SigmaError(
            f"Σ is numerically singular: its correlation matrix has an eigenvalue below 1e-12. {remedy}"
        )
    return factor


def _whitened_triangle(theta: Array, sample: Sample) -> tuple[float, Array]:
    factor = _factor(sample, theta)
    return factor.logdet, factor.triangle(sample.z)


def _raw_triangle(sample: Sample) -> Array:
    return triangle(sample.z)


def _solve(data: Dataset, root: Array) -> Solution:
    kept = independent_columns(root[:, :-1])
    if len(kept) < len(root) - 1:  # extreme weights can mimic collinearity, and rank belongs to X alone
        kept = max(kept, independent_columns(stacked(data.map(_raw_triangle))[:, :-1]), key=len)
    return Solution.of(root, kept)


def _least_squares(data: Dataset, is_restricted: bool) -> Fit:
    theta = data.covariance.space.start
    logdets, triangles = zip(*data.map(partial(_whitened_triangle, theta)))
    solution = _solve(data, stacked(triangles))
    sample = data.head
    # On small data refinement is almost free; on large, it waits until half the digits are at stake.
    if sample is data and solution.condition > (100 if sample.z.size < 20_000 else 1e7):
        solution = solution.refined(sample.solver.factor(theta).whiten(sample.z))
    return Fit(data, is_restricted, theta, solution, sum(logdets))


def _likelihood(data: Dataset, is_restricted: bool) -> tuple[Likelihood, Solution]:
    """The likelihood, in a basis that is orthonormal at the default start, and the solution there."""
    pool, space = data.pool(), data.covariance.space
    corners = (
        np.array([tries[i] if len(tries) else s for tries, s in zip(space.tries, space.start)])
        for i in (0, -1)
    )
    for theta in (space.start, *corners):
        try:
            solution = _solve(data, pool.triangle(theta)[1])
            break
        except LinAlgError:
            continue
    else:
        raise SigmaError(
            "Σ is not positive definite at its starting values. Check for rows that repeat one another, "
            "or add a nugget or + Identity()."
        )
    is_exact = data.covariance.is_exact
    if solution.rank == data.nobs or (solution.is_perfect and not is_exact):
        raise DataError(
            f"The model fits all {data.nobs:,} rows exactly with {solution.rank} coefficients, "
            "which leaves nothing from which to estimate Σ. Use fewer terms, or fix Σ's parameters."
        )
    return Likelihood(pool, solution, data.nobs, is_restricted, is_exact), solution


def _conclude(data: Dataset, likelihood: Likelihood, optimum: Point) -> Fit:
    covariance, theta = data.covariance, optimum.theta.copy()
    # An optimum among matrices that are singular to working precision is an optimum of rounding errors.
    if any(likelihood.pool.map(methodcaller("is_singular", theta))):
        optimum = replace(optimum, converged=False)
    singular = singular_parameters(covariance, theta, optimum.converged)
    if len(relative := covariance.space.relative):  # the scale is the variance of the first term that has any
        kernel = covariance.at(theta)
        theta[relative] -= np.log(
            next(weight for term in covariance.terms if (weight := kernel.stated_weight(term)))
        )
    logdet, solution = likelihood.solution(theta)
    found = flags(likelihood, covariance, replace(optimum, theta=theta)) | dict.fromkeys(singular, BOUNDARY)
    return Fit(
        data,
        likelihood.is_restricted,
        theta,
        solution,
        logdet,
        likelihood,
        optimum.converged,
        optimum.iterations,
        found,
    )


def _fixed_point(data: Dataset, is_restricted: bool, start: Array | None, progress: Progress) -> Fit:
    """Hold the fitted values in the variance, maximise, update them, and repeat."""
    coefficients = _solve(data, stacked(data.map(_raw_triangle))).coefficients
    pace, last, iterations = 1.0, None, 0
    for _ in range(MOST_ROUNDS):
        fit = _fit_once(data.following(coefficients), is_restricted, start, progress)
        start, iterations = fit.theta, iterations + max(fit.iterations, 1)
        change = fit.solution.coefficients - coefficients
        move = fit.solution.design @ change / np.sqrt(fit.scale)  # in standard errors
        if fit.is_degenerate or np.linalg.norm(move) < 1e-7:
            return replace(fit, iterations=iterations)
        if last is not None:  # Aitken's relaxation: faster where the moves creep, slower where they swing
            pace = float(np.clip(pace * (last @ (last - move)) / np.sum((last - move) ** 2), 0.1, 2.0))
        coefficients, last = coefficients + pace * change, move
    return replace(fit, converged=False, iterations=iterations)
