"""Sums with effects that the rows of a group share, as low-rank updates of the other terms."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..errors import SigmaError
from ..linalg.arrays import Array, Sparse
from ..linalg.factor import Factor
from ..linalg.grouping import is_nested
from ..linalg.lowrank import LowRank, Nested
from ..sigma.covariance import Covariance, Kernel, Term
from ..sigma.forms.effects import Effects, Exchangeable
from ..sigma.rows import Table
from .solver import Problem, Solver


@dataclass(frozen=True)
class Effect:
    """A shared term and its groups. A row that stands for several has a `loading` above 1."""

    term: Term
    groups: Array
    is_nested: bool
    loading: Array | float = 1.0

    def at(self, kernel: Kernel, rows: Table) -> tuple[Array, float]:
        """Each row's loading, and the variance of the effect."""
        loading = np.ones(len(rows)) * (self.loading * np.sqrt(kernel.scaling(self.term, rows)))
        return loading, kernel.weight(self.term) * kernel.form(self.term.kernels[0]).matrix[0, 0]


def shared_effects(covariance: Covariance, rows: Table, terms: list[Term]) -> list[Effect]:
    """The terms as crossed effects, the one with the most groups first."""
    effects = (Effect(term, covariance.groups(rows, term), is_nested=False) for term in terms)
    return sorted(effects, key=lambda effect: -effect.groups.max())


def loadings(effects: list[Effect], kernel: Kernel, rows: Table) -> Sparse:
    """Z such that the effects add ZZᵀ."""
    parts = []
    for effect in effects:
        loading, variance = effect.at(kernel, rows)
        if variance < 0:
            raise LinAlgError("a crossed effect has a negative variance")
        parts.append(
            scipy.sparse.csr_array((loading * np.sqrt(variance), effect.groups, np.arange(len(rows) + 1)))
        )
    return scipy.sparse.hstack(parts, format="csr")


class Intercepts(Solver):
    """A base plus effects: the nested ones from the finest up, then the crossed ones together."""

    def __init__(self, problem: Problem, base: Solver, effects: list[Effect]) -> None:
        super().__init__(problem)
        self.base, self.effects = base, effects

    def factor(self, theta: Array) -> Factor:
        kernel, factor = self.covariance.at(theta), self.base.factor(theta)
        for effect in self.effects:
            if effect.is_nested:
                factor = Nested(factor, effect.groups, *effect.at(kernel, self.rows))
        crossed = [effect for effect in self.effects if not effect.is_nested]
        return LowRank(factor, loadings(crossed, kernel, self.rows).tocsc()) if crossed else factor


def effects_on_base(problem: Problem) -> Solver:
    covariance, shared = problem.covariance, problem.terms_of(Effects)
    partial = problem.terms_of(Exchangeable)
    rest = [term for term in covariance.terms if term not in shared]
    rest += [replace(term, kernels=(), remainder_of=term.kernels[0]) for term in partial]
    if not rest:
        raise SigmaError("Random intercepts alone are singular. Add + Identity().")
    base = problem.only(rest)
    crossed = shared_effects(covariance, problem.rows, shared)
    effects, blocks = [], base.blocks
    for effect in crossed:
        effects.append(replace(effect, is_nested=is_nested(blocks, effect.groups)))
        blocks = effect.groups if effects[-1].is_nested else blocks
    if not (base.correlated or partial or all(effect.is_nested for effect in effects)):
        effects = crossed  # on a diagonal, all loadings stay sparse
    return Intercepts(problem, base.solver(), effects)
