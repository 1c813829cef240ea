"""Effects that the rows of a group share, on top of any other forms: the base."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from ..errors import SigmaError
from ..linalg.arrays import Array, total
from ..linalg.factor import Factor
from ..linalg.grouping import Packed, is_nested
from ..linalg.lowrank import LowRank, Nested
from ..sigma.forms.effects import Effects, Exchangeable
from .conditioning import Conditioned, Targets
from .crossproducts import EffectsPiece, arrange
from .limits import LONG_EFFECTS_BLOCK
from .loadings import Effect, scaled_loadings
from .pieces import Piece
from .solver import Problem, Solver
from .variances import with_variances


def base_of(problem: Problem) -> Problem:
    """The terms without their effects."""
    shared = problem.terms_of(Effects)
    rest = [term for term in problem.covariance.terms if term not in shared]
    rest += [
        replace(term, kernels=(), remainder_of=term.kernels[0]) for term in problem.terms_of(Exchangeable)
    ]
    if not rest:
        raise SigmaError("Random effects alone are singular. Add + Identity().")
    return problem.only(rest)


class EffectsOnBase(Solver):
    """The factor takes the nested effects from the finest up, and then the crossed ones together."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.base = base_of(problem).solver()
        effects = (Effect.of(problem, term) for term in problem.terms_of(Effects))
        self.effects = sorted(effects, key=lambda effect: -effect.levels)
        self.may_be_negative = bool(problem.terms_of(Exchangeable))

    @cached_property
    def nested(self) -> list[Effect]:
        """The effects whose groups hold whole blocks of all that comes before them."""
        nested: list[Effect] = []
        blocks = self.base.problem.blocks
        for effect in self.effects:
            if is_nested(blocks, effect.groups):
                nested, blocks = [*nested, effect], effect.groups
        is_diagonal = not (self.base.problem.correlated or self.may_be_negative)
        return [] if is_diagonal and len(nested) < len(self.effects) else nested  # all loadings stay sparse

    def factor(self, theta: Array) -> Factor:
        kernel, factor = self.covariance.at(theta), self.base.factor(theta)
        for effect in self.nested:
            factor = Nested(factor, effect.groups, effect.loadings(kernel), effect.covariance(kernel))
        crossed = [effect for effect in self.effects if effect not in self.nested]
        return LowRank(factor, scaled_loadings(crossed, kernel).tocsc()) if crossed else factor

    def product(self, theta: Array) -> Callable[[Array], Array]:
        base, kernel = self.base.product(theta), self.covariance.at(theta)
        return lambda a: base(a) + total(effect.shared(kernel, a) for effect in self.effects)

    def pieces(self, z: Array) -> list[Piece]:
        arrangement = arrange(self.problem, self.base.problem, self.effects)
        if not arrangement:
            return super().pieces(z)
        piece = EffectsPiece(self.covariance, self.base, arrangement, z)
        return [with_variances(piece, self.factor, self.rows, z)]

    def condition(self, targets: Targets) -> Conditioned:
        """In long blocks: on the base alone, and then through the posterior of the effects."""
        is_long = self.problem.sizes.max() > LONG_EFFECTS_BLOCK or self.problem.is_approximate
        if self.may_be_negative or not is_long:
            return super().condition(targets)
        n, joint = len(self.rows), replace(self.problem, rows=targets.joint)
        effects = [Effect.of(joint, effect.term) for effect in self.effects]
        is_linked = np.repeat([e.term in targets.linked.terms for e in effects], [e.size for e in effects])
        linked = targets.linked.only(
            [term for term in targets.linked.terms if term in self.base.covariance.terms]
        )
        blocks = base_of(joint).blocks
        explained, carried = answer = targets.nothing()
        for i, theta in enumerate(targets.thetas):
            z = scaled_loadings(effects, self.covariance.at(theta))
            old, new = z[:n], z[n:] @ scipy.sparse.diags_array(1.0 * is_linked)
            factor, data = (
                LowRank(self.base.factor(theta), old.tocsc()),
                targets.data[:, : None if i == 0 else 0],
            )
            explained[i] = new.power(2).sum(axis=1)
            if linked.terms:
                packed, width = Packed(old, blocks[:n]), data.shape[1]
                both = np.hstack([data, packed.dense])
                own = self.base.condition(Targets(linked, targets.joint, blocks, both, [theta]))
                explained[i] += own.explained[0]
                carried[:, :width] += own.carried[:, :width]
                new = new - packed.unpack(own.carried[:, width:], blocks[n:])
            explained[i] -= factor.effect_variance(new)
            if data.size:
                carried += new @ (old.T @ factor.solve(data))
        return answer
