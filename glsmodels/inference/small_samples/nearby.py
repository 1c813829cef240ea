"""The fit at other values of θ: its regression, and the expected information there.

Coordinates are the fit's own: those in which XᵀV⁻¹X is the identity at θ̂, with β̂ as the origin.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...errors import LimitError
from ...estimation.fit import Fit, FittedRows
from ...estimation.flags import BOUNDARY
from ...estimation.likelihood import deviance
from ...estimation.sample import Sample
from ...linalg.arrays import Array, total
from ...linalg.differences import moved
from ...linalg.lstsq import invert_upper, triangle
from ...solvers.information import (
    Determinants,
    Patterns,
    Sums,
    Traces,
    draw_probes,
    moves,
    positive_triangle,
    probed,
)

#: Up to this many rows in a block, its inverse costs little more than an evaluation of the likelihood.
DENSE_BLOCK = 128
#: Up to this many rows, so does a pass over blocks that have not been compressed.
FEW_ROWS = 1000
#: Beyond this many, it costs too much to be made at each point of a grid.
MANY_ROWS = 5000
#: The exact information of a Σ that is not linear in its variances is refused for larger blocks.
LARGEST_EXACT_BLOCK = 3000
#: `Determinants` takes k² evaluations, and beyond this many parameters dense blocks are quicker.
FEW_VARIANCES = 6
#: Absorbed dummies become ordinary columns while those hold no more numbers than this.
DENSE_DUMMIES = 20_000
#: Probes hold about this many numbers.
PROBE_NUMBERS = 2**13
#: A point is just inside an edge if its deviance is within this of the optimum's.
JUST_INSIDE = 0.01
#: Infinite edges are approached from here.
FAR = 18.0

type Reader = Callable[[Array, Array], tuple[float, Array, Traces]]


@dataclass(frozen=True)
class Held:
    """The fit with θ held: β is t about `shift`, with the scale matrix scale · turn · turnᵀ."""

    theta: Array
    #: The restricted deviance, up to a constant.
    deviance: float
    shift: Array
    turn: Array
    scale: float
    #: The expected Hessian of that deviance in the moving parameters, then the log of the scale, if any.
    information: Array
    #: The derivatives in the same of XᵀΣ⁻¹X, in coordinates in which it is the identity here.
    slopes: Array


class Nearby:
    """A fit whose θ can be moved. With `is_exact`, the information is never estimated from probes."""

    def __init__(self, fit: Fit, is_exact: bool = False) -> None:
        assert fit.likelihood is not None
        self.fit, self.likelihood, self.space = fit, fit.likelihood, fit.covariance.space
        self.is_exact, self._pool, self._unit = (
            is_exact,
            fit.likelihood.pool,
            fit.likelihood.coordinates[-1, -1],
        )

    @cached_property
    def axes(self) -> Array:
        """The positions in θ of all parameters but the scale, on an edge or not."""
        return np.union1d(self.fit.free, np.flatnonzero(self.space.at_edge(self.fit.theta)))

    @cached_property
    def informative_axes(self) -> Array:
        """Those, less the parameters of a term without variance, whose estimates are arbitrary."""
        covariance = self.fit.covariance
        kernel = covariance.at(self.fit.theta)
        is_used = covariance.only([term for term in covariance.terms if kernel.weight(term) > 0]).used
        return self.axes[(is_used | np.isinf(self.fit.theta))[self.axes]]

    @cached_property
    def _coordinates(self) -> Array:
        root = positive_triangle(self._pool.triangle(self.fit.theta)[1])
        turn = invert_upper(root)
        turn[:, -1] *= root[-1, -1] * abs(self._unit)
        return turn

    def regression(self, theta: Array) -> tuple[float, Array]:
        """log|V| and the triangle of the whitened [X y], from the likelihood's reduced rows."""
        logdet, root = self._pool.triangle(theta)
        return logdet, positive_triangle(root) @ self._coordinates

    def shift(self, theta: Array) -> Array:
        """β̂(θ) − β̂."""
        root = self.regression(theta)[1]
        return invert_upper(root[:-1, :-1]) @ root[:-1, -1]

    @property
    def is_on_edge(self) -> bool:
        return bool(self.space.at_edge(self.fit.theta).any()) or BOUNDARY in self.fit.flags.values()

    def inside(self, rise: float = JUST_INSIDE) -> Array:
        """θ̂ moved off each edge, as far as adds `rise` to the deviance, so that every parameter can move."""
        fit, start, theta = self.fit, self.space.start, self.fit.theta.copy()
        on_edge = self.space.at_edge(theta)
        if list(fit.flags.values()).count(BOUNDARY) > np.isinf(theta).sum():  # a singular matrix of effects
            theta[fit.free] += 0.01 * (start - theta)[fit.free]
        for i in np.flatnonzero(on_edge).tolist():
            edge = theta[i] if np.isfinite(theta[i]) else start[i] + np.sign(theta[i]) * FAR
            level, near, far = self.likelihood.value(theta), edge, start[i]
            theta[i] = 0
            for _ in range(4):
                middle = (near + far) / 2
                is_near = self.likelihood.value(moved(theta, i, middle)) < level + rise
                near, far = (middle, far) if is_near else (near, middle)
            theta[i] = near
        return theta

    def held(self, theta: Array, axes: Array) -> Held:
        """The fit at θ, with the information of these parameters. Raises `LinAlgError` if V is singular."""
        if self.reader is None:
            raise LimitError(
                "information='expected' needs a Σ that is linear in its variances, or independent groups of "
                f"at most {LARGEST_EXACT_BLOCK:,} rows. Use information='observed'."
            )
        fit, (logdet, root, traces) = self.fit, self.reader(theta, axes)
        df, rank, is_exact = fit.df_resid, fit.solution.rank, fit.covariance.is_exact
        rss, information = root[-1, -1] ** 2, 2 * np.log(root.diagonal()[:-1]).sum()
        own = root[-1 - rank :, -1 - rank :]  # without absorbed dummies
        turn, along = invert_upper(own[:-1, :-1]), traces.along
        along = along[:, along.shape[1] - rank :, along.shape[1] - rank :]
        hessian = np.empty((len(axes) + 1,) * 2)
        hessian[:-1, :-1], hessian[-1], hessian[:-1, -1] = traces.pairs, (*traces.single, df), traces.single
        count = len(axes) + (not is_exact)
        return Held(
            theta,
            deviance(logdet, information, rss, df, is_exact),
            turn @ own[:-1, -1],
            turn,
            1.0 if is_exact else rss / df,
            hessian[:count, :count],
            -np.concatenate([along, np.eye(rank)[None]])[:count],
        )

    # The way to the information

    @property
    def _is_local(self) -> bool:
        return self.fit.data is self.fit.data.head

    @property
    def _has_columns(self) -> bool:
        """Whether the whole mean, with any absorbed dummies, can be written as dense columns."""
        fit = self.fit
        return not fit.absorbed or (self._is_local and fit.size * fit.rank <= DENSE_DUMMIES)

    @cached_property
    def _largest(self) -> float:
        """The largest dense block that `Patterns` would factor."""
        return largest_block(self.fit.data.head) if self._has_columns else np.inf

    @cached_property
    def determinants(self) -> Determinants | None:
        """The way through log-determinants, if V is linear in its variances and that way is the quickest."""
        fit = self.fit
        if self._largest <= DENSE_BLOCK and (fit.size <= FEW_ROWS or len(self.axes) > FEW_VARIANCES):
            return None
        if fit.absorbed and not fit.is_restricted:  # that likelihood leaves out the dummies' determinant
            return None
        return Determinants.of(fit.data.head.solver.problem, self.regression, fit.df_resid)

    @cached_property
    def reader(self) -> Reader | None:
        """What gives the regression and the traces at a θ; None if nothing can."""
        fit = self.fit
        if self.determinants:
            return self._by_determinants
        can_probe = self._is_local and not (self.is_exact and fit.size > LARGEST_EXACT_BLOCK)
        if self._largest <= (DENSE_BLOCK if can_probe and not self.is_exact else LARGEST_EXACT_BLOCK):
            return total(fit.map(_patterns)).read if self._is_local or self.is_cheap else self._by_partitions
        return self._by_probes if can_probe else None

    @property
    def is_cheap(self) -> bool:
        """Whether the information at any θ costs no more than a few evaluations of the likelihood."""
        return self.determinants is not None or (self._has_columns and self.fit.size <= MANY_ROWS)

    def _by_determinants(self, theta: Array, axes: Array) -> tuple[float, Array, Traces]:
        assert self.determinants is not None
        # Far from θ̂, and beside an edge, short steps would drown in rounding error.
        is_flat = self.space.at_edge(self.fit.theta) | (abs(theta - self.fit.theta) > 0.5)
        return self.determinants.read(theta, axes, np.where(is_flat, 0.2, 2e-3)[axes])

    def _by_partitions(self, theta: Array, axes: Array) -> tuple[float, Array, Traces]:
        logdet, root = self.regression(theta)
        parts = self.fit.map(partial(pattern_sums, theta, axes, invert_upper(root[:-1, :-1]), None))
        return logdet, root, Sums.added(parts).restricted()

    @cached_property
    def _probed(self) -> tuple[FittedRows, Array, Array]:
        """The rows, their columns and the probes."""
        rows = self.fit.on(self.fit.data.head)
        sample = rows.sample
        count = sample.nobs if self.is_exact else max(PROBE_NUMBERS // sample.nobs, 2)
        z = _columns(rows) if self._has_columns else np.column_stack([rows.basis, rows.residual])
        return rows, z, draw_probes([sample.z[:, -1], *sample.covariance.keys(sample.rows)], count)

    def _by_probes(self, theta: Array, axes: Array) -> tuple[float, Array, Traces]:
        fitted, z, probes = self._probed
        rows = replace(fitted, theta=theta)
        whitened = rows.factor.whiten(z)
        root = positive_triangle(triangle(whitened))
        basis = whitened[:, :-1] @ invert_upper(root[:-1, :-1])

        def project(a: Array) -> Array:
            a = a - basis @ (basis.T @ a)
            return a if self._has_columns else rows.beyond_absorbed(a)

        move = partial(moves, rows.sample.solver, theta, rows.factor, np.eye(len(theta))[axes])
        return rows.factor.logdet, root, probed(move, basis, project, probes, self.fit.df_resid)


def largest_block(sample: Sample) -> float:
    """Infinite where dense blocks of entries are not the V that is fitted: Vecchia's, and a system's."""
    problem = sample.solver.problem
    return np.inf if problem.is_approximate or sample.records is not None else problem.sizes.max()


def pattern_sums(theta: Array, axes: Array, turn: Array, directions: Array | None, rows: FittedRows) -> Sums:
    return Patterns.of(rows.sample.solver.problem, rows.basis).sums(theta, axes, turn, directions)


def _patterns(rows: FittedRows) -> Patterns:
    return Patterns.of(rows.sample.solver.problem, _columns(rows))


def _columns(rows: FittedRows) -> Array:
    return np.column_stack([rows.absorbed_basis()[2], rows.basis, rows.residual])
