"""Choosing how to factor a covariance on given rows. But for Vecchia's, all ways give the same numbers."""

from dataclasses import replace

import numpy as np

from ..errors import SigmaError
from ..linalg.arrays import Array
from ..linalg.grouping import is_nested, renumber
from ..linalg.neighbors import coarse_to_fine, standardised
from ..sigma.covariance import Covariance, Term
from ..sigma.rows import Table
from .blocks import Blocks
from .effects import Intercepts, shared_effects
from .pieces import FEW_PARAMETERS, Solver
from .simple import Independent, Rotation, Special, Split
from .windows import markov, vecchia


def plan(covariance: Covariance, rows: Table) -> Solver:
    """The fastest solver that applies."""
    if not covariance.kernels:
        return Independent(covariance, rows)
    blocks = renumber(covariance.blocks(rows))
    if strata := _strata(covariance, rows, blocks):
        return Split(covariance, rows, [(own, plan(part, rows.take(own))) for own, part in strata])
    for leaf in covariance.kernels:
        if leaf.structure.vecchia_neighbors:
            return _approximate(covariance, rows, leaf.part, leaf.structure.vecchia_neighbors, blocks)
    order = covariance.order(rows, blocks)
    if order is None:
        return _plan_sorted(covariance, rows, blocks)
    return Split(covariance, rows, [(order, _plan_sorted(covariance, rows.take(order), blocks[order]))])


def _strata(covariance: Covariance, rows: Table, blocks: Array) -> list[tuple[Array, Covariance]]:
    """The rows and terms of each level of a ``by``, if no other term links the levels."""
    for part in covariance.parts:
        copies = [leaf for leaf in covariance.kernels if leaf.part == part]
        if len(copies) > 1 and is_nested(blocks, by := rows.parts[part].by):
            strata = []
            for level in np.unique(by):
                others = {
                    i for i, leaf in enumerate(covariance.leaves) if leaf.part == part and leaf.level != level
                }
                terms = [term for term in covariance.terms if others.isdisjoint(term.leaves)]
                strata.append((np.flatnonzero(by == level), covariance.only(terms)))
            return strata
    return []


def _approximate(covariance: Covariance, rows: Table, part: int, neighbors: int, blocks: Array) -> Solver:
    shared = [term for term in covariance.terms if _is_shared(covariance, term)]
    if shared:
        return _with_intercepts(covariance, rows, shared)
    if len({leaf.part for leaf in covariance.kernels}) > 1:
        raise SigmaError(
            "neighbors= picks neighbours in space, so it cannot be combined with another correlation "
            "structure. It works with variance functions, Identity() and RandomIntercept."
        )
    points = standardised(rows.parts[part].coords)
    order = coarse_to_fine(points, blocks)
    solver = vecchia(covariance, rows.take(order), blocks[order], points[order], neighbors)
    return Split(covariance, rows, [(order, solver)])


def _plan_sorted(covariance: Covariance, rows: Table, blocks: Array) -> Solver:
    correlated = [term for term in covariance.terms if term.kernels]
    k, count, largest = covariance.freedom, blocks[-1] + 1, np.bincount(blocks).max()
    leaf = covariance.kernels[0] if len(covariance.kernels) == len(correlated) == 1 else None
    is_alone = len(covariance.terms) == 1
    if k > FEW_PARAMETERS and largest <= 64 and count >= 8:
        return Blocks(covariance, rows, blocks)
    if leaf and is_alone and leaf.structure.is_markov:
        return markov(covariance, rows, blocks)
    if k and count >= 500 and largest <= 64:  # many small groups, which may compress
        solver = Blocks(covariance, rows, blocks)
        if solver.patterns <= count / 20:
            return solver
    if shared := [term for term in correlated if _is_shared(covariance, term)]:
        return _with_intercepts(covariance, rows, shared)
    if leaf and (prepared := leaf.structure.prepare(rows.parts[leaf.part], not is_alone)) is not None:
        return Special(covariance, rows, correlated[0], prepared)
    only_weights = k and not any(covariance.leaves[i].slots for term in covariance.terms for i in term.leaves)
    if only_weights and len(covariance.terms) == 2 and len(correlated) == 1 and largest > len(rows) / 4:
        return Rotation(covariance, rows, blocks)
    return Blocks(covariance, rows, blocks)


def _is_shared(covariance: Covariance, term: Term) -> bool:
    return len(term.kernels) == 1 and covariance.leaves[term.kernels[0]].structure.is_exchangeable


def _with_intercepts(covariance: Covariance, rows: Table, shared: list[Term]) -> Solver:
    partial = [term for term in shared if covariance.leaves[term.kernels[0]].structure.shared_covariance != 1]
    rest = [term for term in covariance.terms if term not in shared]
    rest += [replace(term, kernels=(), remainder_of=term.kernels[0]) for term in partial]
    if not rest:
        raise SigmaError("Random intercepts alone are singular. Add + Identity().")
    base = covariance.only(rest)
    crossed = shared_effects(covariance, rows, shared)
    effects, blocks = [], base.blocks(rows)
    for effect in crossed:
        effects.append(replace(effect, is_nested=is_nested(blocks, effect.groups)))
        blocks = effect.groups if effects[-1].is_nested else blocks
    if not (base.kernels or partial or all(effect.is_nested for effect in effects)):
        effects = crossed  # on a diagonal, all loadings stay sparse
    return Intercepts(covariance, rows, plan(base, rows), effects)
