"""Vecchia's approximation: each row conditioned on a few earlier ones near it.

With noise, near rows do not screen off the others, which costs the coefficients and kriging some
accuracy. They do screen in the field without its noise. So after the fit, a closer V is used: the
same approximation to the field alone, plus the noise.
"""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..errors import SigmaError, require_memory
from ..linalg.arrays import Array, Sparse, chunks
from ..linalg.iterative import conjugate_gradients
from ..linalg.neighbors import coarse_to_fine, conditioning_sets, standardised, surrounding
from ..linalg.sparse import sparse_lu
from ..linalg.windows import Conditional
from ..sigma.covariance import Kernel
from ..sigma.rows import Table
from .conditioning import Conditioned, Targets
from .parts import Parts
from .solver import Problem, Solver
from .windows import Regressions, Windows

#: In the closer V, this many of the coarsest rows, which tell most of the mean, have twice the neighbours.
COARSE_ROWS = 4000
#: The field keeps this share of the noise, so that it is regular even with two rows at one place.
KEPT_NOISE = 1e-3
#: A new row is conditioned on at least this many of its nearest rows.
FEWEST_NEAR = 30
#: Conjugate gradients need about ten steps, and any number of them leaves the coefficients unbiased.
MOST_STEPS = 200


class Vecchia(Windows):
    """Rows from coarse to fine, at `points`, each conditioned on `count` of its predecessors."""

    def __init__(self, problem: Problem, points: Array, count: int) -> None:
        self.count = m = min(count, int(problem.sizes.max()))
        require_memory(
            len(points) * m * (m + 8), f"Vecchia's approximation with {m:,} neighbors", "Use fewer neighbors."
        )
        super().__init__(problem, _windows(points, problem.blocks, m))

    def product(self, theta: Array) -> Callable[[Array], Array]:
        """Multiplies by the closer V."""
        kernel = self.covariance.at(theta)
        noise = self._noise(kernel)
        try:
            whitener = self._field_whitener(kernel, noise)
        except LinAlgError:  # a smooth field with next to no noise cannot take more neighbours
            return super().product(theta)
        lu = sparse_lu(whitener, is_symmetric=True, is_ordered=True)  # for quick, repeated solves
        return lambda a: lu.solve(lu.solve(a, "T")) + noise[:, None] * a

    def _noise(self, kernel: Kernel) -> Array:
        """The variance of each row that the field does not keep."""
        twins = self.rows.numbered(np.full(len(self.rows), -1))
        variance = kernel.variance(self.rows)
        noise = variance - kernel.cov(self.rows, twins)
        return np.maximum(noise - np.maximum(KEPT_NOISE * noise, 1e-8 * variance), 0)

    def _field_whitener(self, kernel: Kernel, noise: Array) -> Sparse:
        coarse = self.rows.take(slice(COARSE_ROWS))
        points = standardised(_points(self.problem, kernel, coarse))
        wide = _windows(points, self.problem.blocks[:COARSE_ROWS], min(2 * self.count, max(self.count, 80)))
        # One at a time, the chunks of these windows take little memory.
        weights = [
            Regressions(self.covariance, coarse, wide[:, part]).weights(kernel.theta, noise)
            for part in chunks(len(coarse), len(wide) ** 2)
        ]
        head = Conditional(wide, np.hstack(weights)).whitener
        if len(coarse) == len(self.rows):
            return head
        head.resize(len(coarse), len(self.rows))
        rest = Conditional(self.windows, self.regressions.weights(kernel.theta, noise)).whitener
        return scipy.sparse.vstack([head, rest[len(coarse) :]])

    def condition(self, targets: Targets) -> Conditioned:
        """Krige from the estimated field at some rows around each new one; the variance, from their data."""
        explained, carried = answer = targets.nothing()
        n, new = len(self.rows), targets.informed
        if not len(new):
            return answer
        kernels = [self.covariance.at(theta) for theta in targets.thetas]
        points = standardised(_points(self.problem, kernels[0], targets.joint))
        sets = surrounding(
            points[:n],
            targets.old_blocks,
            points[n + new],
            targets.new_blocks[new],
            max(self.count + 1, FEWEST_NEAR),
        )
        field, noise = targets.data, self._noise(kernels[0])
        if field.size and noise.any():
            field = field - noise[:, None] * closer_solve(self, kernels[0].theta, field, 1e-7)
        for part in chunks(len(new), sets.shape[1] ** 2, 2**18):
            present, near = sets[part] >= 0, np.maximum(sets[part], 0)
            old, rows = self.rows.take(near), targets.joint.take(n + new[part])
            pairs = (old[:, :, None], old[:, None]), (targets.joint.take(near), rows[:, None])
            both, unit = present[:, :, None] & present[:, None], np.eye(near.shape[1])
            for i, kernel in enumerate(kernels):
                matrices = np.where(both, kernel.cov(*pairs[0]), unit)
                links = (targets.linked.at(kernel.theta).cov(*pairs[1]) * present)[..., None]
                explained[i, new[part]] = (links.mT @ np.linalg.solve(matrices, links))[:, 0, 0]
                if i == 0 and field.size:
                    weights = np.linalg.solve(matrices - (noise[near] * present)[..., None] * unit, links)
                    carried[new[part]] = (weights.mT @ field[near])[:, 0]
        return answer


def _windows(points: Array, blocks: Array, count: int) -> Array:
    return np.vstack([conditioning_sets(points, blocks, count).T, np.arange(len(points))])


def _points(problem: Problem, kernel: Kernel, rows: Table) -> Array:
    leaf = next(iter(problem.forms))
    return kernel.form(leaf).points(rows.parts[problem.covariance.leaves[leaf].part])


def closer_solve(solver: Solver, theta: Array, a: Array, tolerance: float = 1e-4) -> Array:
    """V⁻¹a, for a V that is closer to the exact one than the solver's factor is."""
    guess = solver.factor(theta).solve
    floor = tolerance**2 * np.einsum("ij,ij->j", a, guess(a))
    return conjugate_gradients(solver.product(theta), guess, a, floor, MOST_STEPS)[0]


def vecchia(problem: Problem) -> Solver:
    """Vecchia's approximation, on the rows from coarse to fine."""
    covariance = problem.covariance
    if len({leaf.part for leaf in covariance.kernels}) > 1:
        raise SigmaError(
            "neighbors= picks neighbours in space, so it cannot be combined with another correlation "
            "structure. It works with variance functions, Identity() and random effects."
        )
    points = standardised(_points(problem, covariance.at(covariance.space.start), problem.rows))
    order, count = coarse_to_fine(points, problem.blocks), next(iter(problem.forms.values())).count
    return Parts(problem, [(order, Vecchia(problem.take(order), points[order], count))])
