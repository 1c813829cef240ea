"""Independent sets of rows, each in its own order and with its own solver."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..linalg.arrays import Array
from ..linalg.factor import Factor, Scattered
from ..linalg.grouping import is_nested
from .conditioning import Conditioned, Targets
from .pieces import Piece
from .solver import Problem, Solver


class Parts(Solver):
    """Solvers with the rows that each serves. No block of V spans two of them."""

    def __init__(self, problem: Problem, parts: Sequence[tuple[Array, Solver]]) -> None:
        super().__init__(problem)
        self.parts = parts

    def factor(self, theta: Array) -> Factor:
        return Scattered([(rows, solver.factor(theta)) for rows, solver in self.parts])

    def product(self, theta: Array) -> Callable[[Array], Array]:
        products = [solver.product(theta) for _, solver in self.parts]
        places = np.argsort(np.concatenate([rows for rows, _ in self.parts]))
        return lambda a: np.vstack([own(a[rows]) for own, (rows, _) in zip(products, self.parts)])[places]

    def pieces(self, z: Array) -> list[Piece]:
        return [*solver.pieces(z.T.take(rows, axis=1).T) for rows, solver in self.parts]

    def condition(self, targets: Targets) -> Conditioned:
        explained, carried = answer = targets.nothing()
        for rows, solver in self.parts:
            new = np.flatnonzero(np.isin(targets.new_blocks, targets.old_blocks[rows]))
            terms = [term for term in targets.linked.terms if term in solver.covariance.terms]
            if len(new) and terms:
                own = solver.condition(replace(targets.take(rows, new), linked=targets.linked.only(terms)))
                explained[:, new] += own.explained
                carried[new] += own.carried
        return answer


def by_level(problem: Problem) -> Solver | None:
    """A part for each level of a ``by``, if no other term links the levels."""
    covariance = problem.covariance
    for part in covariance.parts:
        copies = [leaf for leaf in covariance.kernels if leaf.part == part]
        if len(copies) > 1 and is_nested(problem.blocks, by := problem.rows.parts[part].by):
            strata = []
            for level in np.unique(by):
                others = {
                    i for i, leaf in enumerate(covariance.leaves) if leaf.part == part and leaf.level != level
                }
                rows = np.flatnonzero(by == level)
                terms = (term for term in covariance.terms if others.isdisjoint(term.leaves))
                strata.append((rows, problem.only(terms).take(rows).solver()))
            return Parts(problem, strata)
    return None


def in_order(problem: Problem) -> Solver | None:
    """The rows sorted by block and then by their features, unless they are so already."""
    order = problem.covariance.order(problem.rows, problem.blocks)
    return None if order is None else Parts(problem, [(order, problem.take(order).solver())])
