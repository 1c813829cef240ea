"""Fitting: least squares for a given Σ, the likelihood or two steps for the rest, and a verdict."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import methodcaller

import numpy as np
from numpy.linalg import LinAlgError

from ..errors import DataError, SigmaError
from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.lstsq import Solution, stacked
from ..sigma.naming import singular_parameters, theta_from
from ..solvers.pieces import Piece
from .absorption import Absorbing
from .edges import Point, Surface
from .fit import Fit
from .flags import BOUNDARY, flags
from .likelihood import Likelihood, Pool
from .mean import Constraints, Fitted, Mean
from .newton import descend
from .progress import Progress
from .sample import Dataset, Sample, pieces_of
from .search import best_optimum
from .stacked import Stacked
from .starts import guess

MOST_ROUNDS = 200
#: A variance that follows the fitted values has settled when they move less than this, in standard errors.
SETTLED = 1e-7

#: Finds θ from a likelihood, rows that show its residuals, their coefficients, and perhaps a start.
type Search = Callable[[Likelihood, Sample, Array, Array | None], Point]

_REMEDY = (
    "Check the matrix for rows that repeat others, add a small variance with + Identity(), or, if it is "
    "meant to be singular, pass Known(..., singular=True)."
)


def estimate(
    data: Dataset,
    method: str,
    start: Mapping[str, float] | None,
    progress: Progress,
    constraints: Constraints | None = None,
) -> Fit:
    """Estimate β and whatever is free in Σ."""
    theta = None if start is None else theta_from(data.covariance, start)
    return _fit(data, constraints, method, partial(_search, progress), theta)


def fit_at(data: Dataset, method: str, theta: Array, constraints: Constraints | None = None) -> Fit:
    """The fit whose search ended at θ, without that search."""
    return _fit(data, constraints, method, _stay, theta)


def refit(fit: Fit, data: Dataset, search: Search, settled: float = SETTLED) -> Fit:
    """The same model on other data, by a `search` that is given this fit's θ as its start."""
    return _fit(data, fit.mean.constraints, fit.method, search, fit.theta, settled)


def ordinary(data: Dataset, constraints: Constraints | None = None) -> tuple[int, int]:
    """`Fit.rank` and `Fit.size`, which do not depend on Σ's parameters."""
    mean = Mean.of(data, constraints)
    return mean.ordinary(data)[0].rank + mean.absorbed_rank, data.nobs - mean.nullity


def _fit(
    data: Dataset,
    constraints: Constraints | None,
    method: str,
    search: Search,
    start: Array | None,
    settled: float = SETTLED,
) -> Fit:
    with np.errstate(all="ignore"):
        if isinstance(data, Stacked):
            return _system(data, constraints, method, search, start)
        mean = Mean.of(data, constraints)
        if method == "two-step":
            return _closer(_two_steps(data, mean, search, start))
        fitter = partial(_fixed_point, settled) if data.covariance.uses_fitted else _fit_once
        return _closer(fitter(data, mean, method, search, start))


def _closer(fit: Fit) -> Fit:
    """Vecchia's approximation serves θ well, and β less so: β takes one more step, under a closer V."""
    head = fit.data.head
    if fit.data is not head or not fit.covariance.kernels or not (rows := fit.on(head)).is_approximate:
        return fit
    solution, step = fit.solution, rows.estimator @ rows.residual
    moved = {"effects": solution.effects + step, "coefficients": solution.coefficients + solution.root @ step}
    return replace(fit, solution=replace(solution, **moved))


def _system(
    data: Stacked, constraints: Constraints | None, method: str, search: Search, start: Array | None
) -> Fit:
    """The same on a system's reduced rows. In two steps, its whole covariance is settled by the first."""
    rows = data.reduced
    mean = Mean.of(rows, constraints)
    if method != "two-step":
        return replace(_fit_once(rows, mean, method, search, start), data=data)
    fit = _two_steps(rows, mean, _moments if data.is_plain else search, start)
    assert fit.likelihood is not None
    return replace(fit, data=data, held_scale=fit.likelihood.solution(fit.theta)[1].rss / data.nobs)


def _moments(likelihood: Likelihood, sample: Sample, coefficients: Array, start: Array | None) -> Point:
    """A free covariance's first guess, EᵀE, is the optimum already."""
    return _stay(likelihood, sample, coefficients, guess(sample, coefficients))


def _search(
    progress: Progress, likelihood: Likelihood, sample: Sample, coefficients: Array, start: Array | None
) -> Point:
    likelihood.on_evaluation = progress.tick
    if start is not None and np.isfinite(likelihood.value(start)):
        optimum = descend(Surface(likelihood, sample.covariance.space), start)
    else:
        optimum = best_optimum(likelihood, sample, guess(sample, coefficients))
    likelihood.on_evaluation = None
    return optimum


def _stay(likelihood: Likelihood, sample: Sample, coefficients: Array, start: Array | None) -> Point:
    assert start is not None
    return Point(start, likelihood.value(start), converged=True)


def _fit_once(data: Dataset, mean: Mean, method: str, search: Search, start: Array | None) -> Fit:
    space, head = data.covariance.space, data.head
    if not len(space.start):
        return _least_squares(data, mean, method, space.start)
    is_restricted, nobs = method == "reml", data.nobs - mean.nullity
    if mean.factors:
        theta, (first, absorbed) = _at_start(data, partial(mean.absorbing, data))
        pool, head = Pool([Absorbing(data, absorbed, is_restricted)]), head.with_matrix(absorbed.within(head))
        nobs -= absorbed.elimination.rank if is_restricted else 0
    else:
        pool = data.pool()
        theta, (logdet, root) = _at_start(data, pool.triangle)
        first = mean.solve(data, root)
    _require_residuals(data, mean, first)
    likelihood = Likelihood(pool, first, nobs, is_restricted, data.covariance.is_exact)
    if not (mean.factors or first.is_perfect):
        likelihood.began_at(theta, logdet)
    coefficients = first.coefficients
    if mean.is_constrained:
        head, coefficients = head.with_matrix(mean.substitute(head.z)), first.free_coefficients
    optimum, found = _verdict(data, likelihood, search(likelihood, head, coefficients, start))
    logdet, solution = likelihood.solution(optimum.theta)
    fit = Fit(data, mean, method, optimum.theta, solution, logdet)
    if mean.factors:
        absorbed = mean.absorbing(data, optimum.theta)[1]
        fit = replace(fit, logdet=absorbed.logdet, absorbed=absorbed)
    return _recorded(fit, likelihood, optimum, found)


def _recorded(fit: Fit, likelihood: Likelihood, optimum: Point, found: dict[str, str]) -> Fit:
    return replace(
        fit,
        likelihood=likelihood,
        converged=optimum.converged,
        iterations=optimum.iterations,
        flags=found,
        used_simplex=optimum.used_simplex,
    )


def _factor(sample: Sample, theta: Array) -> Factor:
    """V with nothing free, which must be safely positive definite."""
    factor, covariance = sample.solver.factor(theta), sample.covariance
    if covariance.kernels and factor.is_singular(covariance.at(theta).variance(sample.rows)):
        raise SigmaError(
            f"Σ is numerically singular: its correlation matrix has an eigenvalue below 1e-12. {_REMEDY}"
        )
    return factor


def _whitened_triangle(theta: Array, sample: Sample) -> tuple[float, Array]:
    factor = _factor(sample, theta)
    return factor.logdet, factor.triangle(sample.z)


def _require_regular(theta: Array, sample: Sample) -> None:
    _factor(sample, theta)


def _least_squares(data: Dataset, mean: Mean, method: str, theta: Array) -> Fit:
    try:
        if mean.factors:
            if data.covariance.kernels:
                data.map(partial(_require_regular, theta))
            solution, absorbed = mean.absorbing(data, theta)
            return Fit(data, mean, method, theta, solution, absorbed.logdet, absorbed)
        logdets, triangles = zip(*data.map(partial(_whitened_triangle, theta)))
    except LinAlgError as error:
        raise SigmaError(
            f"Σ is not positive definite: it is singular, or has a negative eigenvalue. {_REMEDY}"
        ) from error
    solution, sample = mean.solve(data, stacked(triangles)), data.head
    # On small data refinement is almost free; on large, it waits until half the digits are at stake.
    if sample is data and solution.condition > (100 if sample.z.size < 20_000 else 1e7):
        solution = solution.refined(sample.solver.factor(theta).whiten(sample.z))
    return Fit(data, mean, method, theta, solution, sum(logdets))


def _at_start[T](data: Dataset, solve: Callable[[Array], T]) -> tuple[Array, T]:
    """θ and a solution, at the default start or, if V is not positive definite there, at a grid's corner."""
    space = data.covariance.space
    corners = (
        np.array([tries[i] if len(tries) else s for tries, s in zip(space.tries, space.start)])
        for i in (0, -1)
    )
    for theta in chain([space.start], corners):
        with suppress(LinAlgError):
            return theta, solve(theta)
    raise SigmaError(
        "Σ is not positive definite at its starting values. Check for rows that repeat one another, "
        "or add a nugget or + Identity()."
    )


def _require_residuals(data: Dataset, mean: Mean, solution: Solution) -> None:
    rank = solution.rank + mean.absorbed_rank
    if rank >= data.nobs - mean.nullity or (solution.is_perfect and not data.covariance.is_exact):
        raise DataError(
            f"The model fits all {data.nobs:,} rows exactly with {rank} coefficients, "
            "which leaves nothing from which to estimate Σ. Use fewer terms, or fix Σ's parameters."
        )


def _verdict(data: Dataset, likelihood: Likelihood, optimum: Point) -> tuple[Point, dict[str, str]]:
    """The optimum as it is reported, and what is amiss with its parameters."""
    covariance, theta = data.covariance, optimum.theta.copy()
    # An optimum among matrices that are singular to working precision is an optimum of rounding errors.
    if any(likelihood.pool.map(methodcaller("is_singular", theta))):
        optimum = replace(optimum, converged=False)
    singular = singular_parameters(covariance, theta, optimum.converged)
    if len(relative := covariance.space.relative):  # the scale is the variance of the first term that has any
        kernel = covariance.at(theta)
        weights = (kernel.stated_weight(term) for term in covariance.terms if term.slot is not None)
        theta[relative] -= np.log(next(filter(None, weights)))
    optimum = replace(optimum, theta=theta)
    return optimum, flags(likelihood, covariance, optimum) | dict.fromkeys(singular, BOUNDARY)


def _two_steps(data: Dataset, mean: Mean, search: Search, start: Array | None) -> Fit:
    """Fit Σ to the least-squares residuals by maximum likelihood, then take one GLS step."""
    covariance = data.covariance
    if not len(covariance.space.start) and not covariance.uses_fitted:
        return _least_squares(data, mean, "two-step", covariance.space.start)
    solution, absorbed = mean.ordinary(data)
    fitted = Fitted.of(solution, absorbed)
    data = data.following(fitted) if covariance.uses_fitted else data
    if not len(covariance.space.start):
        return _least_squares(data, mean, "two-step", covariance.space.start)
    _require_residuals(data, mean, solution)
    pool, nothing = data.pool(partial(_residual_pieces, fitted)), np.zeros(0, np.intp)
    first = Solution.of(_at_start(data, pool.triangle)[1][1], nothing)
    likelihood = Likelihood(pool, first, data.nobs - mean.nullity, False, covariance.is_exact)
    optimum = search(likelihood, _residuals(fitted, data.head), first.coefficients, start)
    optimum, found = _verdict(data, likelihood, optimum)
    return _recorded(_least_squares(data, mean, "two-step", optimum.theta), likelihood, optimum, found)


def _residuals(fitted: Fitted, sample: Sample) -> Sample:
    return sample.with_matrix((sample.z[:, -1] - fitted(sample))[:, None])


def _residual_pieces(fitted: Fitted, sample: Sample) -> list[Piece]:
    return pieces_of(_residuals(fitted, sample))


def _fixed_point(
    settled: float, data: Dataset, mean: Mean, method: str, search: Search, start: Array | None
) -> Fit:
    """Hold the fitted values in the variance, maximise, update them, and repeat."""
    held = Fitted.of(*mean.ordinary(data))
    pace, last, iterations = 1.0, None, 0
    for _ in range(MOST_ROUNDS):
        fit = _fit_once(data.following(held), mean, method, search, start)
        start, iterations = fit.theta, iterations + max(fit.iterations, 1)
        found = Fitted.of(fit.solution, fit.absorbed)
        move = _move(fit, held, found)
        if fit.is_degenerate or np.linalg.norm(move) < settled:
            return replace(fit, iterations=iterations)
        if last is not None:  # Aitken's relaxation: faster where the moves creep, slower where they swing
            pace = float(np.clip(pace * (last @ (last - move)) / np.sum((last - move) ** 2), 0.1, 2.0))
        held, last = held.towards(found, pace), move
    return replace(fit, converged=False, iterations=iterations)


def _move(fit: Fit, held: Fitted, found: Fitted) -> Array:
    """The change in the mean's parameters, in standard errors."""
    slopes = found.coefficients - held.coefficients
    move = fit.solution.design @ slopes
    if fit.absorbed:
        effects = found.effects - held.effects + fit.absorbed.table[:, :-1] @ slopes
        move = np.append(move, effects * np.sqrt(fit.absorbed.elimination.diagonal))
    return move / np.sqrt(fit.scale)
