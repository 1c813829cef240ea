"""What a solver is given, and what it does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.grouping import renumber
from ..sigma.covariance import Covariance, Term
from ..sigma.forms.neighbors import Neighbors
from ..sigma.rows import Table
from .conditioning import Conditioned, Neighbourhood, Targets, condition_on
from .pieces import Piece, Whole
from .variances import with_variances


@dataclass(frozen=True)
class Problem:
    """A sum of forms on given rows, and the table that finds a solver for it or for any part of it."""

    covariance: Covariance
    rows: Table
    table: Callable[[Problem], Solver]

    @cached_property
    def blocks(self) -> Array:
        """Codes 0, 1, … of the independent blocks."""
        return renumber(self.covariance.blocks(self.rows))

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each block."""
        return np.bincount(self.blocks)

    @cached_property
    def forms(self) -> dict[int, Any]:
        """The form of each leaf that correlates rows, at starting values."""
        kernel = self.covariance.at(self.covariance.space.start)
        return {i: kernel.form(i) for term in self.covariance.terms for i in term.kernels}

    @property
    def correlated(self) -> list[Term]:
        """The terms that are not diagonal."""
        return [term for term in self.covariance.terms if term.kernels]

    @property
    def is_approximate(self) -> bool:
        """Whether the V that is fitted is Vecchia's approximation to the entries."""
        return any(isinstance(form, Neighbors) for form in self.forms.values())

    def terms_of(self, form: type) -> list[Term]:
        """The terms that are one such form, apart from variance functions."""
        return [
            t for t in self.correlated if len(t.kernels) == 1 and isinstance(self.forms[t.kernels[0]], form)
        ]

    def take(self, rows: Array) -> Problem:
        """The same forms on some of the rows."""
        return replace(self, rows=self.rows.take(rows))

    def only(self, terms: Iterable[Term]) -> Problem:
        """Some of the terms, on the same rows."""
        return replace(self, covariance=self.covariance.only(list(terms)))

    def solver(self) -> Solver:
        return self.table(self)


class Solver(ABC):
    """A way to factor V(θ) on given rows, to reduce them, and to condition new rows on them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.covariance, self.rows = problem, problem.covariance, problem.rows

    @abstractmethod
    def factor(self, theta: Array) -> Factor:
        """V at θ."""

    def product(self, theta: Array) -> Callable[[Array], Array]:
        """Multiplies by V; for an approximate solver, by the closest V that it can afford."""
        factor = self.factor(theta)
        return lambda a: factor.color(factor.color(a, transpose=True))

    def pieces(self, z: Array) -> list[Piece]:
        """The rows of z, reduced as far as the forms allow."""
        return [with_variances(Whole(self.covariance, self.factor, z), self.factor, self.rows, z)]

    def condition(self, targets: Targets) -> Conditioned:
        """What the rows say of new ones."""
        return condition_on(self.neighbourhoods(targets), targets)

    def neighbourhoods(self, targets: Targets) -> Iterable[Neighbourhood]:
        """Sets of rows that hold all there is to know of some new ones: by default, their blocks."""
        old, new = targets.old_blocks, targets.informed
        return (
            [self.around(targets, np.flatnonzero(np.isin(old, targets.new_blocks[new])), new)]
            if len(new)
            else []
        )

    def around(self, targets: Targets, old: Array, new: Array) -> Neighbourhood:
        """The neighbourhood of `new` that consists of the rows `old`, in their order here."""
        solver = self if len(old) == len(self.rows) else self.problem.take(old).solver()
        codes = renumber(np.concatenate([targets.old_blocks[old], targets.new_blocks[new]]))
        return Neighbourhood(solver.factor, old, codes[: len(old)], new, codes[len(old) :])
