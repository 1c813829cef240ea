"""Which solver serves which sum of forms. But for Vecchia's, all give the same numbers."""

from collections.abc import Callable

import numpy as np

from ..sigma.covariance import Covariance
from ..sigma.forms.chain import Chain, Markov
from ..sigma.forms.effects import Effects
from ..sigma.forms.entries import Entries, Factored
from ..sigma.forms.neighbors import Neighbors
from ..sigma.forms.precision import Precision
from ..sigma.rows import Table
from . import limits
from .blocks import Blocks
from .chain import FirstOrder, Series
from .crossproducts import reshaping
from .diagonal import Independent
from .effects import EffectsOnBase, base_of
from .factored import own_factor
from .kronecker import on_grid
from .parts import by_level, in_order
from .precision import on_map
from .rotation import Rotation
from .solver import Problem, Solver
from .vecchia import vecchia

type Condition = Callable[[Problem], object]


def always(problem: Problem) -> bool:
    return True


def diagonal(problem: Problem) -> bool:
    return not problem.forms


def contains(form: type) -> Condition:
    """The form is anywhere in the sum."""
    return lambda problem: any(isinstance(own, form) for own in problem.forms.values())


def has_term(form: type) -> Condition:
    """The form is a term of the sum, apart from variance functions."""
    return lambda problem: problem.terms_of(form)


def with_noise(form: type) -> Condition:
    """It is the only term that is not diagonal."""
    return lambda problem: len(problem.correlated) == 1 and problem.terms_of(form)


def alone(form: type) -> Condition:
    """It is the only term."""
    return lambda problem: len(problem.covariance.terms) == 1 and problem.terms_of(form)


def product_with_noise(problem: Problem) -> bool:
    """One term is not diagonal: a product of forms, or copies of a map."""
    return len(problem.correlated) == 1 and (len(problem.forms) > 1 or bool(problem.terms_of(Precision)))


def both(first: Condition, second: Condition) -> Condition:
    return lambda problem: first(problem) and second(problem)


def fixed_base(problem: Problem) -> bool:
    """What lies under the effects changes only by a factor, so their cross-products are formed once."""
    return not reshaping(problem.covariance, base_of(problem).covariance).any()


def dense_anyway(problem: Problem) -> bool:
    """The blocks are tiny, or the effects enlarge little what is dense without them."""
    if np.square(problem.sizes).sum() <= limits.TINY_MATRIX:
        return True
    base = base_of(problem)
    is_dense = base.correlated and base.terms_of(Entries) == base.correlated
    return bool(is_dense and np.sum(problem.sizes**3.0) <= limits.DENSE_GROWTH * np.sum(base.sizes**3.0))


def small_blocks(problem: Problem, count: int) -> bool:
    return len(problem.sizes) >= count and problem.sizes.max() <= limits.SMALL_BLOCK


def many_parameters_in_small_blocks(problem: Problem) -> bool:
    return problem.covariance.freedom > limits.FEW_PARAMETERS and small_blocks(problem, limits.SEVERAL_BLOCKS)


def many_small_blocks(problem: Problem) -> bool:
    return problem.covariance.freedom > 0 and small_blocks(problem, limits.MANY_BLOCKS)


def compressed(problem: Problem) -> Solver | None:
    solver = Blocks(problem)
    return solver if solver.patterns * limits.BLOCKS_PER_PATTERN <= len(problem.sizes) else None


def fixed_matrix_and_noise(problem: Problem) -> bool:
    covariance = problem.covariance
    return (
        covariance.freedom > 0
        and (len(covariance.terms), len(problem.correlated)) == (2, 1)
        and not any(covariance.leaves[i].slots for term in covariance.terms for i in term.leaves)
        and problem.sizes.max() > limits.DOMINANT_BLOCK * len(problem.rows)
    )


#: The first entry whose condition holds, and that does not decline by giving None, is used.
TABLE: list[tuple[Condition, Callable[[Problem], Solver | None]]] = [
    (diagonal, Independent),
    (always, by_level),
    (both(contains(Neighbors), has_term(Effects)), EffectsOnBase),
    (contains(Neighbors), vecchia),
    (both(has_term(Effects), fixed_base), EffectsOnBase),
    (always, in_order),  # the entries below get sorted rows
    (many_parameters_in_small_blocks, Blocks),
    (alone(Markov), FirstOrder),
    (many_small_blocks, compressed),
    (both(has_term(Effects), dense_anyway), Blocks),
    (has_term(Precision), on_map),
    (has_term(Effects), EffectsOnBase),
    (with_noise(Chain), Series),
    (with_noise(Factored), own_factor),
    (product_with_noise, on_grid),
    (fixed_matrix_and_noise, Rotation),
    (always, Blocks),
]


def _look_up(problem: Problem) -> Solver:
    return next(solver for applies, build in TABLE if applies(problem) and (solver := build(problem)))


def solver_for(covariance: Covariance, rows: Table) -> Solver:
    """The fastest solver that applies."""
    return Problem(covariance, rows, _look_up).solver()
