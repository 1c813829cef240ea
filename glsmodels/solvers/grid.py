"""The grid on which a product of forms is a Kronecker product."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..linalg.arrays import Array
from ..linalg.grouping import is_nested, joint_codes, representatives
from ..sigma.covariance import Covariance, Kernel, Term
from ..sigma.rows import Rows, Table, columns_of, features
from .solver import Problem


@dataclass(frozen=True)
class Axis:
    """One factor of a product: the `place` of each row on it, and the problem of one row for each place."""

    leaf: int
    place: Array
    problem: Problem
    #: Whether the factor's groups are copies of the axis, and not parts of it.
    is_repeated: bool

    def __len__(self) -> int:
        return len(self.problem.rows)

    @property
    def part(self) -> int:
        return self.problem.covariance.leaves[self.leaf].part

    def between(self, kernel: Kernel, others: Table) -> Array:
        """The covariances of other rows with each place, which leave out a nugget."""
        others = _detached(others, self)
        return np.asarray(
            self.problem.covariance.at(kernel.theta).cov(others[:, None], self.problem.rows[None])
        )

    def nugget(self, kernel: Kernel) -> tuple[Array, Array]:
        """Each place's variance, and the part of it that two rows there would share."""
        own, rows = self.problem.covariance.at(kernel.theta), self.problem.rows
        return own.variance(rows), own.cov(rows, _detached(rows, self))

    @cached_property
    def _pairs(self) -> tuple[Table, Table]:
        return _detached(self.problem.rows, self)[:, None], self.problem.rows[None]

    def matrix(self, kernel: Kernel) -> Array:
        """The covariances between places, without a nugget."""
        return np.array(self.problem.covariance.at(kernel.theta).cov(*self._pairs))


def _detached(rows: Table, axis: Axis) -> Table:
    """The same features on rows that are not the axis's own."""
    rows = rows.numbered(np.full(len(rows), -1))
    return rows.changed(axis.part, group=np.zeros(len(rows), np.intp)) if axis.is_repeated else rows


def places(rows: Rows) -> Array:
    """Codes for the distinct features of one structure's rows, apart from their group."""
    own = (values for name, values in features(rows).items() if name not in ("group", "by"))
    return joint_codes([key for values in own for key in columns_of(values)], len(Table([rows])))


def _axis(problem: Problem, leaf: int) -> Axis:
    covariance: Covariance = problem.covariance.only([Term((leaf,), (), is_exact=False)])
    part = covariance.leaves[leaf].part
    own = problem.rows.parts[part]
    place = places(own)
    rows = problem.rows.take(representatives(place))
    is_repeated = "group" in own and not is_nested(place, own.group)
    if is_repeated:
        rows = rows.changed(part, group=np.zeros(len(rows), np.intp))
    return Axis(leaf, place, replace(problem, covariance=covariance, rows=rows), is_repeated)


class Grid:
    """Independent groups, each with a cell for every combination of places on the axes."""

    def __init__(self, problem: Problem, term: Term) -> None:
        self.axes = [_axis(problem, leaf) for leaf in term.kernels]
        self.group = self.groups_of(problem.rows)
        self.shape = (int(self.group.max()) + 1, *map(len, self.axes))
        self.size = math.prod(self.shape)

    def groups_of(self, rows: Table) -> Array:
        """Codes of the independent copies of the grid."""
        return joint_codes([rows.parts[axis.part].group for axis in self.axes if axis.is_repeated], len(rows))

    @property
    def places(self) -> list[Array]:
        """Each row's group, and its place on each axis."""
        return [self.group, *(axis.place for axis in self.axes)]

    @cached_property
    def cell(self) -> Array:
        """Each row's cell, in C order."""
        return np.ravel_multi_index(self.places, self.shape)
