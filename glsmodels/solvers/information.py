"""The expected restricted information of θ: tr(P dV P dV), with P = V⁻¹ − V⁻¹X(XᵀV⁻¹X)⁻¹XᵀV⁻¹.

It is the expected Hessian of the deviance. Below, A = T dV Tᵀ for a whitener T, and Q is an orthonormal
basis of TX. There are three ways to it: `Patterns`, `Determinants` and `probed`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..linalg.arrays import Array, chunks, total
from ..linalg.dense import Stack, each, product
from ..linalg.differences import slopes
from ..linalg.factor import Factor
from ..linalg.grouping import argsort
from ..linalg.lstsq import invert_upper, stacked, triangle
from ..sigma.covariance import Covariance, Kernel
from ..sigma.derivatives import entry_slopes
from ..sigma.rows import Table
from .blocks import Batch, Blocks
from .pieces import compress
from .solver import Problem, Solver

#: log|V| and the triangle of the whitened [X y], at any θ.
type Regression = Callable[[Array], tuple[float, Array]]


class Traces(NamedTuple):
    """For each direction in θ: tr(P dV), tr(P dV P dV) with each other direction, and QᵀAQ."""

    single: Array
    pairs: Array
    along: Array


class Sums(NamedTuple):
    """What adds over independent rows: tr(A), tr(AA) − 2 tr(QᵀAAQ), QᵀAQ, and the sum of all QᵀAAQ."""

    single: Array
    pairs: Array
    along: Array
    squares: Array

    @classmethod
    def added(cls, parts: list[Sums]) -> Sums:
        return cls(*map(total, zip(*parts)))

    def restricted(self) -> Traces:
        flat = self.along.reshape(len(self.along), -1)
        return Traces(self.single - np.einsum("kii->k", self.along), self.pairs + flat @ flat.T, self.along)


def positive_triangle(root: Array) -> Array:
    """The triangle with the same cross-products and a positive diagonal."""
    return root * np.sign(root.diagonal())[:, None]


@dataclass(frozen=True)
class Patterns:
    """Exactly, from dense blocks: at the cost of one inverse for each pattern of rows."""

    covariance: Covariance
    batches: list[Batch]
    #: For each batch, its compressed blocks of z and the pattern of each.
    reduced: list[tuple[Array, Array]]

    @classmethod
    def of(cls, problem: Problem, z: Array) -> Patterns:
        order = problem.covariance.order(problem.rows, problem.blocks)
        solver = Blocks(problem if order is None else problem.take(order))
        z = z if order is None else z[order]
        return cls(problem.covariance, solver.batches, [compress(z, *own) for own in solver.members])

    def __add__(self, other: Patterns) -> Patterns:
        return Patterns(self.covariance, self.batches + other.batches, self.reduced + other.reduced)

    def read(self, theta: Array, free: Array) -> tuple[float, Array, Traces]:
        """The regression at θ, and the traces."""
        kernel = self.covariance.at(theta)
        stacks = [batch.factor(kernel) for batch in self.batches]
        logdet = sum(float(b.counts @ np.log(own.pivots).sum(axis=1)) for b, own in zip(self.batches, stacks))
        whitened = [stack.whiten(*reduced) for stack, reduced in zip(stacks, self.reduced)]
        root = positive_triangle(stacked([triangle(part.reshape(-1, part.shape[-1])) for part in whitened]))
        turn = invert_upper(root[:-1, :-1])
        parts = [
            _sums(kernel, free, None, batch, stack, part[..., :-1] @ turn, which)
            for batch, stack, part, (_, which) in zip(self.batches, stacks, whitened, self.reduced)
        ]
        return logdet, root, Sums.added(parts).restricted()

    def sums(self, theta: Array, free: Array, turn: Array, directions: Array | None = None) -> Sums:
        """For z · turn as X, along each free parameter or else along these combinations of them."""
        kernel, parts = self.covariance.at(theta), []
        for batch, (data, which) in zip(self.batches, self.reduced):
            stack = batch.factor(kernel)
            parts.append(
                _sums(kernel, free, directions, batch, stack, stack.whiten(data @ turn, which), which)
            )
        return Sums.added(parts)


def _sums(
    kernel: Kernel,
    free: Array,
    directions: Array | None,
    batch: Batch,
    stack: Stack,
    basis: Array,
    which: Array,
) -> Sums:
    (_, m, rank), present = basis.shape, batch.present
    change = entry_slopes(kernel, batch.a, batch.b, free, np.empty((len(free), len(batch.a), m, m)))
    change = change if directions is None else np.tensordot(directions, change, 1)
    k, precision = len(change), stack.inverse() * present[:, :, None]
    relative = np.array([product(precision, own) for own in change])
    counted = relative * batch.counts[:, None, None]
    pairs = counted.reshape(k, -1) @ relative.mT.reshape(k, -1).T
    along, squares = np.zeros((k, rank, rank)), np.zeros((rank, rank))
    for part in chunks(len(which), k * m * (m + rank)):
        own = which[part]
        solved, mask = stack.whiten(basis[part], own, transpose=True), present[own, :, None]
        moves = np.array([stack.whiten(each(entries, own) @ solved * mask, own) for entries in change])
        moves = moves.reshape(k, len(own) * m, rank)
        pairs -= 2 * moves.reshape(k, -1) @ moves.reshape(k, -1).T
        along += basis[part].reshape(len(own) * m, rank).T @ moves
        squares += (moves.mT @ moves).sum(axis=0)
    return Sums(np.einsum("ktii->k", counted), pairs, along, squares)


@dataclass(frozen=True)
class Determinants:
    """Where V is linear in some variances, the Hessian of log|V| + log|XᵀV⁻¹X| in them is −tr(P dV P dV).

    That takes a few evaluations of the likelihood, however the rows were reduced. A few rows' entries
    tell where each θ lies among those variances.
    """

    covariance: Covariance
    #: Pairs of rows.
    a: Table
    b: Table
    regression: Regression
    #: n − rank X.
    df: int

    @classmethod
    def of(cls, problem: Problem, regression: Regression, df: int) -> Determinants | None:
        """None unless the entries are linear in as many variances as there are parameters."""
        covariance, size = problem.covariance, len(problem.rows)
        chosen = [np.linspace(0, size - 1, 16).astype(np.intp)]
        for term in problem.correlated:
            groups = covariance.groups(problem.rows, term)
            chosen.append(np.flatnonzero(groups == np.bincount(groups).argmax())[:8])
        rows = problem.rows.take(np.unique(np.concatenate(chosen)))
        found = cls(covariance, rows[:, None], rows[None, :], regression, df)
        start, count = covariance.space.start, covariance.freedom + 1
        moves = np.random.default_rng(0).uniform(-0.5, 0.5, (count + 2, len(start)))
        values = np.linalg.svd(found._entries(start + moves), compute_uv=False)
        return found if (values > 1e-11 * values[0]).sum() == count and not problem.is_approximate else None

    def _entries(self, thetas: Array) -> Array:
        """A line for each θ, on the scale of the first one's correlations."""
        matrices = np.array([self.covariance.at(theta).cov(self.a, self.b) for theta in thetas])
        sd = np.sqrt(matrices[0].diagonal())
        return (matrices / np.outer(sd, sd)).reshape(len(thetas), -1)

    def read(self, theta: Array, free: Array, steps: Array) -> tuple[float, Array, Traces]:
        """The regression at θ, and the traces, from a quadratic through points `steps` away."""
        k, axes = len(free), np.eye(len(theta))[free] * steps[:, None]
        i, j = np.nonzero(np.tri(k, k=-1))
        points = theta + np.vstack([0 * theta, axes, -axes, axes[i] + axes[j], -axes[i] - axes[j]])
        logdets, roots = map(np.array, zip(*map(self.regression, points)))
        relative = roots[1:, :-1, :-1] @ invert_upper(roots[0, :-1, :-1])
        changes = logdets[1:] - logdets[0] + 2 * np.log(relative.diagonal(axis1=1, axis2=2)).sum(axis=1)
        levels, places = self._places(points, k)
        # Each V is level · (V₀ + x · (dV − mean · V₀)). The determinants follow the level exactly, and
        # change least in x if `mean` is tr(P dV) / df, which a few rounds find.
        mean = np.zeros(k)
        for _ in range(4):
            level = levels + places @ mean
            x = places / level[:, None]
            terms = np.hstack([x, x**2 / 2, x[:, i] * x[:, j]])
            weights = np.linalg.solve(terms.T @ terms, terms.T)
            fitted, used = weights @ (changes - self.df * np.log(level)), mean
            mean = mean + fitted[:k] / self.df
        pairs = np.diag(-fitted[k : 2 * k])
        pairs[i, j] = pairs[j, i] = -fitted[2 * k :]
        is_seen = pairs.diagonal() > 1e-14 * (self.df + abs(logdets[0]))  # the rest is rounding error
        pairs += self.df * np.outer(mean, mean) - np.outer(fitted[:k], fitted[:k]) / self.df
        unit, pace = np.eye(relative.shape[1]), is_seen / steps
        along = np.multiply.outer(used, unit) - np.tensordot(
            weights[:k], level[:, None, None] * relative.mT @ relative - unit, 1
        )
        traces = Traces(self.df * mean * pace, pairs * np.outer(pace, pace), along * pace[:, None, None])
        return logdets[0], roots[0], traces

    def _places(self, points: Array, k: int) -> tuple[Array, Array]:
        """Each later point's V as a multiple of the first's, plus multiples of the k central differences."""
        entries = self._entries(points)
        span = np.vstack([entries[0], (entries[1 : k + 1] - entries[k + 1 : 2 * k + 1]) / 2])
        norms = np.maximum(np.linalg.norm(span, axis=1), 1e-300)
        shares = np.linalg.lstsq(span.T / norms, (entries[1:] - entries[0]).T, rcond=None)[0].T / norms
        return 1 + shares[:, 0], shares[:, 1:]


def moves(solver: Solver, theta: Array, own: Factor, directions: Array, a: Array) -> Iterator[Array]:
    """A · a along each direction in θ, from factors alone. `own` is the one at θ, whose whitener is T."""
    coloured = own.color(a)
    for direction in directions:
        step = 1e-4 / max(abs(direction).max(), 1e-300)
        (change,) = slopes(lambda point: solver.factor(point).solve(coloured), theta, direction[None], step)
        yield -own.color(change, transpose=True)


def draw_probes(keys: list[Array], count: int) -> Array:
    """Columns whose squares add up to I, or nearly. They follow the rows' `keys`, not their order."""
    size = len(keys[0])
    if count >= size:
        return np.eye(size)
    probes = np.empty((size, count))
    probes[argsort(keys, size)] = np.random.default_rng(0).integers(2, size=probes.shape) * 2 - 1
    return probes


def probed(
    move: Callable[[Array], Iterator[Array]],
    basis: Array,
    project: Callable[[Array], Array],
    probes: Array,
    df: int,
) -> Traces:
    """For any solver, from its `moves`. `project` takes whitened columns off all that the mean spans."""
    probes, rank, along, images = project(probes), basis.shape[1], [], []
    for image in move(np.hstack([basis, probes])):
        along.append(basis.T @ image[:, :rank])
        images.append(project(image[:, rank:]).ravel())
    flat, weight = np.array(images), df / np.vdot(probes, probes)
    return Traces(weight * flat @ probes.ravel(), weight * flat @ flat.T, np.array(along))
