"""The parametric bootstrap: fits of responses that are drawn from a fit."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..errors import ConvergenceWarning, DataError, GLSError, GLSWarning, require_whole, warn
from ..estimation.fit import Fit
from ..estimation.progress import Progress
from ..estimation.responses import fit_afresh, fit_again, with_responses, with_sigma_held
from ..estimation.sample import Sample
from ..linalg.arrays import Array, chunks
from ..sigma.naming import report
from .prediction.simulation import generator, simulate

#: Responses are reduced together: as many as X has columns, which costs least for each, or else this many.
BATCH = 8


def draw_fit(fit: Fit, sample: Sample) -> Fit:
    """The fit of a draw, to far less than the error of simulation. It fails unless it converges."""
    drawn = fit_again(fit, sample, rough=True)
    if not drawn.converged:
        raise GLSError("The fit did not converge.")
    return drawn


def over_draws[D, T](
    fit: Fit,
    size: int,
    seed: Any,
    progress: bool | None,
    prepare: Callable[[Array], Iterable[D]],
    function: Callable[[D], T],
) -> dict[int, T]:
    """The function of each draw that does not fail, by its number. `prepare` makes draws of responses."""
    require_whole("size", size, least=1)
    if fit.is_degenerate:
        raise DataError("The fit leaves no residuals, so there is no variance from which to draw.")
    draws = (*prepare(responses) for responses in _responses(fit, size, seed))
    values, failures = {}, []
    with Progress(progress, "Bootstrap", "draws", size) as display, warnings.catch_warnings():
        warnings.simplefilter("ignore", GLSWarning)
        for i, draw in enumerate(draws):
            try:
                values[i] = function(draw)
            except GLSError as error:
                failures.append(str(error))
            display.tick()
    if failures:
        warn(
            f"{len(failures):,} of {size:,} draws failed, and count as missing. {failures[0]}",
            ConvergenceWarning,
        )
    return values


def _responses(fit: Fit, size: int, seed: Any) -> Iterator[Array]:
    """What `simulate` would draw, a few columns at a time."""
    rows, random = fit.rows("A bootstrap"), generator(seed)
    for part in chunks(size, 1, max(BATCH, fit.solution.rank)):
        yield simulate(rows, part.stop - part.start, random)


def parameter_draws(fit: Fit, size: int, seed: Any, progress: bool | None) -> dict[int, Array]:
    """β̂ and Σ's parameters in each draw."""
    if not (len(fit.theta) or fit.covariance.uses_fitted):
        return over_draws(fit, size, seed, progress, partial(with_sigma_held, fit), _estimates)
    samples = partial(with_responses, fit.data.head)
    return over_draws(fit, size, seed, progress, samples, lambda sample: _estimates(draw_fit(fit, sample)))


def _estimates(fit: Fit) -> Array:
    """β̂, with NaN where it is not estimable, and then Σ's parameters."""
    solution = fit.solution
    is_estimable = solution.is_estimable(np.eye(len(solution.coefficients)))
    sigma = [value for value, _ in report(fit.covariance, fit.theta, fit.scale).values()]
    return np.append(np.where(is_estimable, solution.coefficients, np.nan), sigma)


def likelihood_ratio_pvalue(
    null: Fit, other: Fit, positions: Array, size: int, seed: Any, progress: bool | None
) -> float:
    """The share of draws from `null` on which `other` gains as much; `positions` are its rows among those."""
    small, large = (fit.data.whole("A bootstrap") for fit in (null, other))
    order = np.argsort(positions)

    def pairs(responses: Array) -> Iterable[tuple[Sample, Sample]]:
        return zip(with_responses(small, responses), with_responses(large, responses[order]))

    def gain(pair: tuple[Sample, Sample]) -> float:
        base, best = _llf(draw_fit(null, pair[0])), _llf(draw_fit(other, pair[1]))
        if best < base - 1e-3:  # the larger model stopped on a lower peak
            best = max(best, _llf(fit_afresh(other, pair[1])))
        return best - base

    gains = np.array([*over_draws(null, size, seed, progress, pairs, gain).values()])
    as_large = np.count_nonzero(np.maximum(gains, 0) >= _llf(other) - _llf(null) - 1e-6)
    return (1 + as_large) / (1 + len(gains)) if len(gains) else np.nan


def _llf(fit: Fit) -> float:
    return fit.loglikelihood(fit.is_restricted)
