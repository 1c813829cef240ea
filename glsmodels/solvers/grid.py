"""The grid on which a product of forms is a Kronecker product."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import require_memory
from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.grouping import is_nested, joint_codes, representatives
from ..linalg.kronecker import spectrum
from ..sigma.covariance import Term
from ..sigma.rows import Rows, Table, columns_of, features
from .solver import Problem, Solver


class Axis:
    """One factor of a product: the `place` of each row on it, and the problem of one row for each place."""

    def __init__(self, whole: Problem, leaf: int) -> None:
        self.part = whole.covariance.leaves[leaf].part
        own = whole.rows.parts[self.part]
        self.place = _places(own)
        self.first = representatives(self.place)
        #: Whether the factor's groups are copies of the axis, and not parts of it.
        self.is_repeated = "group" in own and not is_nested(self.place, own.group)
        self.covariance = whole.covariance.only([Term((leaf,), (), is_exact=False)])
        self.rows = self._in_one_copy(whole.rows.take(self.first))
        self.problem = replace(whole, covariance=self.covariance, rows=self.rows)
        self._recent: dict[bytes, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}

    @cached_property
    def solver(self) -> Solver:
        return self.problem.solver()

    def factor(self, theta: Array) -> Factor:
        """The factor of the axis."""
        return self._remembered(lambda: self.solver.factor(theta), theta)

    def spectrum(self, theta: Array, sd: Array) -> tuple[Array, Array]:
        """That of its matrix without a nugget, with rows and columns divided by `sd`."""
        require_memory(
            8 * len(self) ** 2, f"Noise on a grid with a side of {len(self):,}", "Leave out the noise."
        )
        return self._remembered(
            lambda: spectrum(self.between(theta, self.rows, self.rows) / np.outer(sd, sd)), theta, *sd
        )

    def places(self, rows: Table) -> Array:
        """Codes for the distinct places of new rows."""
        own = self._in_one_copy(rows).parts[self.part]
        return joint_codes([_places(own), *([own.group] if "group" in own else [])], len(rows))

    def between(self, theta: Array, a: Table, b: Table) -> Array:
        """The covariances between the places of two sets of rows, which leave out a nugget."""
        return np.asarray(
            self.covariance.at(theta).cov(self._detached(a)[:, None], self._in_one_copy(b)[None])
        )

    def nugget(self, theta: Array) -> tuple[Array, Array]:
        """Each place's variance, and the part of it that two rows there would share."""
        kernel = self.covariance.at(theta)
        return kernel.variance(self.rows), kernel.cov(self.rows, self._detached(self.rows))

    def _remembered(self, compute: Callable[[], Any], theta: Array, *more: float) -> Any:
        """Most steps of a difference move the parameters of another axis."""
        key, recent = np.append(theta[self.covariance.used], more).tobytes(), self._recent
        value = recent[key] if key in recent else compute()
        older = [item for item in recent.items() if item[0] != key]
        self._recent = dict([*older[-2:], (key, value)])
        return value

    def _in_one_copy(self, rows: Table) -> Table:
        return rows.changed(self.part, group=np.zeros(len(rows), np.intp)) if self.is_repeated else rows

    def _detached(self, rows: Table) -> Table:
        """The same features, on rows that are not the axis's own."""
        return self._in_one_copy(rows).numbered(np.full(len(rows), -1))


def _places(rows: Rows) -> Array:
    """Codes for the distinct features of one structure's rows, apart from their group."""
    own = (values for name, values in features(rows).items() if name not in ("group", "by"))
    return joint_codes([*columns_of(values) for values in own], len(Table([rows])))


class Grid:
    """Independent groups, each with a cell for every combination of places on the axes."""

    def __init__(self, problem: Problem, term: Term) -> None:
        self.axes = [Axis(problem, leaf) for leaf in term.kernels]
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
