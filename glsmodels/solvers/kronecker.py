"""A product of forms on a grid, with missing cells, variance functions and noise."""

import math
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from numpy.linalg import LinAlgError

from ..linalg.arrays import WORKSPACE, Array
from ..linalg.factor import Factor, Scaled
from ..linalg.grouping import argsort, representatives
from ..linalg.kronecker import Kronecker, Links, NoisyKronecker, Operator, along_axes
from ..linalg.marginal import Marginal, restricted
from ..sigma.covariance import Kernel
from ..sigma.forms.effects import Effects
from .blocks import Blocks
from .conditioning import Conditioned, Targets
from .grid import Grid
from .limits import CELL_COST, FEW_PARAMETERS, FIXED_COST, LARGE_GROUP
from .parts import Parts
from .pieces import Expansion, Piece, Request, Whole, joined
from .solver import Problem, Solver


class OnGrid(Solver):
    """One correlated term, which is a Kronecker product, plus diagonal terms."""

    def __init__(self, problem: Problem, grid: Grid) -> None:
        super().__init__(problem)
        (self.term,), self.grid = problem.correlated, grid
        self.others = [term for term in self.covariance.terms if term is not self.term]
        # At the start all variances may be equal by chance, so look at a point that is nothing special.
        space = self.covariance.space
        self.typical = space.start + 0.1 * np.sin(1.0 + np.arange(len(space.start)))
        self.has_nugget = any(not np.allclose(*axis.nugget(self.typical), 1e-12, 0) for axis in grid.axes)
        self.is_noisy = bool(self.others) or self.has_nugget

    @cached_property
    def noise_axis(self) -> tuple[int, Array] | None:
        """The only axis along which the noise varies, the groups' being 0, and a row for each place."""
        noise = self._noise(self.covariance.at(self.typical))
        for i, place in enumerate(self.grid.places):
            if np.allclose(noise, noise[first := representatives(place)][place], 1e-12, 0):
                return i, first
        return None

    def _scaling(self, kernel: Kernel) -> Array:
        return np.broadcast_to(kernel.scaling(self.term, self.rows), len(self.rows))

    def _noise(self, kernel: Kernel) -> Array:
        """What each row does not share, relative to its variance functions."""
        noise = kernel.variance(self.rows, self.others) / self._scaling(kernel)
        if self.has_nugget:
            variance, shared = reduce(
                np.multiply, (np.array(axis.nugget(kernel.theta))[:, axis.place] for axis in self.grid.axes)
            )
            noise += kernel.weight(self.term) * (variance - shared)
        return noise

    def layers(self, kernel: Kernel) -> tuple[Array, Kronecker | NoisyKronecker, list[Array]]:
        """The rows' scaling; the factor of the full grid; and what divides each axis's rows and columns."""
        scaling, weight = self._scaling(kernel), kernel.weight(self.term)
        sds = [np.ones(size) for size in self.grid.shape]
        if not self.is_noisy or not (noise := self._noise(kernel)).any():
            factors = [axis.factor(kernel.theta) for axis in self.grid.axes]
            return weight * scaling, Kronecker(factors, self.grid.shape[0]), sds
        if not noise.min() > 0 or self.noise_axis is None:
            raise LinAlgError("some rows have no noise")
        i, first = self.noise_axis
        sds[i] = np.sqrt(noise[first] / noise.max())
        spectra = [axis.spectrum(kernel.theta, sd) for axis, sd in zip(self.grid.axes, sds[1:])]
        whole = NoisyKronecker(weight / sds[0] ** 2, spectra, noise.max())
        return scaling * noise / noise.max(), whole, sds

    def factor(self, theta: Array) -> Factor:
        scaling, whole, _ = self.layers(self.covariance.at(theta))
        return Scaled(scaling, restricted(whole, self.grid.cell))

    def pieces(self, z: Array) -> list[Piece]:
        counts = [axis.covariance.used.sum() for axis in self.grid.axes]
        if max(counts) > FEW_PARAMETERS and not self.is_noisy:
            return [_ManyOnOneAxis(self, int(np.argmax(counts)), z)]
        return super().pieces(z)

    def condition(self, targets: Targets) -> Conditioned:
        """A new row's covariances with the grid are a Kronecker product too."""
        grid, n, new = self.grid, len(self.rows), targets.informed
        groups = grid.groups_of(targets.joint)
        own = np.full(groups.max() + 1, -1)
        own[groups[:n]] = grid.group
        new = new[own[groups[n + new]] >= 0]
        # With noise, each missing cell costs as much here as a new row does there.
        if len(new) <= (grid.size - n) * self.is_noisy:
            return super().condition(targets)
        rows = targets.joint.take(n + new)
        codes = [axis.places(rows) for axis in grid.axes]
        distinct = [rows.take(representatives(code)) for code in codes]
        shape = (grid.shape[0], *map(len, distinct))
        if max(math.prod(shape), np.dot(shape[1:], grid.shape[1:])) > 16 * max(WORKSPACE, grid.size):
            return super().condition(targets)
        cell = np.ravel_multi_index([own[groups[n + new]], *codes], shape)
        explained, carried = answer = targets.nothing()
        for i, theta in enumerate(targets.thetas):
            kernel = self.covariance.at(theta)
            scaling, whole, sds = self.layers(kernel)
            matrices = [
                axis.between(theta, at, targets.joint.take(axis.first)) / sd
                for axis, at, sd in zip(grid.axes, distinct, sds[1:])
            ]
            size = np.sqrt(kernel.scaling(self.term, rows)) / sds[0][own[groups[n + new]]]
            size *= kernel.weight(self.term) ** (0.5 if isinstance(whole, Kronecker) else 1)
            factor, links = restricted(whole, grid.cell), Links(matrices, grid.shape[0], cell)
            explained[i, new] = size**2 * whole.explained(links, factor)
            if i == 0 and targets.data.size:
                solved = np.zeros((grid.size, targets.data.shape[1]))
                solved[grid.cell] = factor.solve(targets.data / np.sqrt(scaling)[:, None])
                carried[new] = size[:, None] * links.times(solved)
        return answer


class _ManyOnOneAxis(Whole):
    """Whitened along the other axes, the grid is a stack of equal blocks, which have exact derivatives."""

    def __init__(self, solver: OnGrid, axis: int, z: Array) -> None:
        super().__init__(solver.covariance, solver.factor, z)
        self.solver, self.axis = solver, axis
        problem = solver.grid.axes[axis].problem
        block, place = np.divmod(np.arange(solver.grid.size), len(problem.rows))
        self.blocks = Blocks(problem.take(place), block)

    def differentiate(self, request: Request) -> Expansion:
        is_many = self.blocks.covariance.used[request.free]
        return joined(
            request,
            is_many,
            self._along_axis,
            lambda own: self._along_axis(own).gradient,
            super().differentiate,
        )

    def _along_axis(self, request: Request) -> Expansion:
        """Each missing cell is a dummy regressor, integrated out as the restricted likelihood does."""
        grid = self.solver.grid
        scaling, whole, _ = self.solver.layers(self.covariance.at(request.theta))
        assert isinstance(whole, Kronecker)
        factor, z = restricted(whole, grid.cell), self.data[0] @ request.basis / np.sqrt(scaling)[:, None]
        if isinstance(factor, Marginal):
            z = np.hstack([factor.dummies(), factor.filled(z)])
        else:
            z = z[np.argsort(grid.cell)]
        operators: list[Operator] = [own.whiten for own in whole.factors]
        operators[self.axis] = np.asarray
        z = np.moveaxis(along_axes(operators, grid.shape, z).reshape(*grid.shape, -1), self.axis + 1, -2)
        h, (piece,) = grid.size - self.size, self.blocks.pieces(z.reshape(grid.size, -1))
        own = piece.expand(
            replace(request, basis=np.eye(z.shape[-1]), weights=np.append(np.ones(h), request.weights))
        )
        among = own.slopes[:, :h, :h].reshape(len(request.free), -1)
        mixed = (own.slopes[:, h:, :h] * np.sqrt(request.weights)[:, None]).reshape(len(request.free), -1)
        return own._replace(
            hessian=own.hessian - among @ among.T - 2 * mixed @ mixed.T, slopes=own.slopes[:, h:, h:]
        )


def on_grid(problem: Problem) -> Solver | None:
    """The Kronecker form, if no two rows share a cell and it is quicker than dense blocks."""
    n = len(problem.rows)
    is_sum = len(problem.covariance.terms) > 1
    # Dense blocks take a product of matrices for each parameter, and a grid without noise does not.
    effort = 1 if is_sum else max(1, problem.covariance.freedom / FEW_PARAMETERS)
    setup = FIXED_COST * (20 if is_sum else 1)  # noise takes eigendecompositions
    if effort * np.power(problem.sizes, 3.0).sum() < setup + CELL_COST * n:
        return None
    if any(isinstance(form, Effects) for form in problem.forms.values()):
        return None
    grid = Grid(problem, problem.correlated[0])
    if max(grid.shape[1:]) == n:
        return None
    counts, cells = np.bincount(grid.group), grid.size / grid.shape[0]
    if len(counts) > 1 and grid.size > 1.1 * n and n > LARGE_GROUP * len(counts):
        groups = np.split(argsort([grid.group], n), np.cumsum(counts)[:-1])
        return Parts(problem, [(rows, problem.take(rows).solver()) for rows in groups])
    holes = cells - counts
    in_blocks = np.power(counts[holes > 0], 3.0).sum() + cells**3 * (holes == 0).any()  # full ones are alike
    on_cells = setup + CELL_COST * grid.size + 2 * (holes**3).sum()
    if on_cells > effort * in_blocks or np.bincount(grid.cell).max() > 1:
        return None
    solver = OnGrid(problem, grid)
    return None if solver.is_noisy and solver.noise_axis is None else solver
