"""Fitting other responses on the rows and the design of a fit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..errors import GLSError
from ..linalg.arrays import Array
from .edges import Point, Surface
from .estimators import SETTLED, estimate, refit
from .fit import Fit
from .likelihood import Likelihood, Pool
from .newton import descend
from .progress import Progress
from .sample import Sample, pieces_of
from .search import guess

#: With more parameters than this, a guess from a response's own moments may be nearer than the old θ.
FEW_PARAMETERS = 4
#: In standard errors: how near a rough fit's variances must come to following its own fitted values.
ROUGH = 0.01


def fit_again(fit: Fit, sample: Sample, rough: bool = False) -> Fit:
    """The optimum nearest to the fit's or, if none is found, the best. A `rough` one is within 0.03 SE."""
    with suppress(GLSError):
        if (near := refit(fit, sample, partial(_resume, rough), ROUGH if rough else SETTLED)).converged:
            return near
    return fit_afresh(fit, sample)


def fit_afresh(fit: Fit, sample: Sample) -> Fit:
    """By the full search, with the fit's method and constraints."""
    return estimate(sample, fit.method, None, Progress(False), fit.mean.constraints)


def _resume(rough: bool, likelihood: Likelihood, sample: Sample, coefficients: Array, start: Any) -> Point:
    surface = Surface(likelihood, sample.covariance.space)
    point = surface.at(start)
    if len(start) > FEW_PARAMETERS:
        point = min(point, surface.at(guess(sample, coefficients)), key=lambda own: own.value)
    return descend(surface, point.theta, rough) if np.isfinite(point.value) else point


def with_sigma_held(fit: Fit, responses: Array) -> Iterator[Fit]:
    """β̂ and σ̂² of each response under the fitted V, by projection. Absorbed effects are not renewed."""
    rows, solution = fit.rows("This"), fit.solution
    errors, basis = (
        rows.beyond_absorbed(rows.factor.whiten(responses - rows.fitted[:, None])),
        rows.whitened_basis,
    )
    moves = basis.T @ errors
    for move, rss in zip(moves.T, np.square(errors - basis @ moves).sum(axis=0)):
        coefficients = solution.coefficients + solution.root @ move
        yield replace(
            fit,
            solution=replace(solution, coefficients=coefficients, effects=solution.effects + move, rss=rss),
        )


def with_responses(sample: Sample, responses: Array) -> Iterator[Sample]:
    """The sample with each column as its response. X is reduced once, beside all of them."""
    batch = _Batch(sample, responses)
    for i, y in enumerate(responses.T):
        own = sample.with_response(y)
        if own.records is None:  # a system reduces its rows in a way of its own
            own = _Member(*(getattr(own, item.name) for item in fields(Sample)))
            vars(own).update(solver=sample.solver, reduction=partial(batch.pool, i))
        yield own


@dataclass
class _Batch:
    sample: Sample
    responses: Array

    @cached_property
    def whole(self) -> Pool:
        return self.sample.with_matrix(np.vstack([self.sample.z.T[:-1], self.responses.T]).T).pool()

    def pool(self, i: int) -> Pool:
        p = self.sample.z.shape[1] - 1
        return self.whole.rebased(np.eye(p + self.responses.shape[1])[:, [*range(p), p + i]])


class _Member(Sample):
    """`reduction` is no field, so a sample that is derived from this one reduces its own rows."""

    reduction: Callable[[], Pool] | None = None

    def pool(self, pieces: Callable[[Sample], list[Any]] = pieces_of) -> Pool:
        return self.reduction() if self.reduction and pieces is pieces_of else super().pool(pieces)
