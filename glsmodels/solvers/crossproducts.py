"""The likelihood of effects on a base, from cross-products that are formed once for each base."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array, total
from ..linalg.differences import differences, slopes
from ..linalg.elimination import Columns, CrossProducts, Elimination, Slab
from ..linalg.grouping import is_nested, occurrence, representatives
from ..linalg.pergroup import GroupBasis
from ..sigma.covariance import Covariance, Kernel
from ..sigma.derivatives import log_weight_derivatives
from ..sigma.forms.effects import Exchangeable
from .limits import ALL_PAIRS, DENSE_EFFECTS, FEW_EFFECTS
from .loadings import Effect, side_by_side
from .pieces import Expansion, Piece, Request
from .solver import Problem, Solver


@dataclass(frozen=True)
class Arrangement:
    """The term that is eliminated `first`, if any can be, and the `others` in independent sets."""

    first: Effect | None
    others: list[Effect]
    slabs: list[Slab]
    #: For each other term, the column of each row's first effect.
    places: list[Array]
    sets: int

    @property
    def size(self) -> int:
        """The effects in a set."""
        return self.slabs[-1].stop if self.slabs else 0


def arrange(problem: Problem, base: Problem, effects: list[Effect]) -> Arrangement | None:
    """The largest term that holds whole blocks of the base goes first. None if the rest cannot be dense."""
    possible = [effect for effect in effects if not base.correlated or is_nested(base.blocks, effect.groups)]
    first = max(possible, key=lambda effect: effect.size, default=None)
    others = [effect for effect in effects if effect is not first]
    if any(effect.term in problem.terms_of(Exchangeable) for effect in others):
        return None
    is_split = first is not None and sum(effect.size for effect in others) > FEW_EFFECTS
    sets = problem.blocks if is_split else np.zeros(len(problem.rows), np.intp)
    slabs: list[Slab] = []
    offsets = []
    for effect in others:
        position = occurrence(sets[representatives(effect.groups)])
        slabs.append(Slab(slabs[-1].stop if slabs else 0, int(position.max()) + 1, effect.width))
        offsets.append(slabs[-1].start + effect.width * position[effect.groups])
    size = slabs[-1].stop if slabs else 0
    count = int(sets.max()) + 1
    if count * size**2 > DENSE_EFFECTS:
        return None
    return Arrangement(first, others, slabs, [sets * size + offset for offset in offsets], count)


def reshaping(covariance: Covariance, base: Covariance) -> Array:
    """Which elements of θ change the whitened loadings by more than a common factor."""
    changes = base.used.copy() if len(base.terms) > 1 else np.zeros(len(base.used), bool)
    leaves = [*term.scalings for term in covariance.terms] + list(base.terms[0].kernels)
    for i in leaves:
        for _, at in base.leaves[i].slots.values():
            changes[at] = True
    return changes


class _Reduction(NamedTuple):
    """The data and loadings, whitened by the base at some θ."""

    kernel: Kernel
    logdet: float
    products: CrossProducts
    columns: Columns


class _State(NamedTuple):
    """V at θ, as exp(level) · (the reduction's base + effects with the covariances `psis`)."""

    kernel: Kernel
    reduction: _Reduction
    level: float
    psis: list[Array]
    elimination: Elimination


class EffectsPiece(Piece):
    """Derivatives in the effects' covariances and in the base's level are exact, through the adjoint.

    Parameters that change the base's shape are differenced, and need a new reduction at each value.
    """

    _state: _State | None = None
    _moments: tuple[float, Array] | None = None

    def __init__(self, covariance: Covariance, base: Solver, arrangement: Arrangement, z: Array) -> None:
        self.covariance, self.base, self.arrangement, self.size = covariance, base, arrangement, len(z)
        self.effects = [*filter(None, [arrangement.first]), *arrangement.others]
        self.is_outer, self.data = reshaping(covariance, base.covariance), [z]
        self._reduction: _Reduction | None = None
        self.entries = arrangement.sets * arrangement.size**2 * (1 + arrangement.size // 300)
        if not self.is_outer.any():
            self._reduction, self.data, self.reads_rows = self._reduce(covariance.space.start), [], False
            self.entries += self._reduction.columns.within.size + self._reduction.columns.between.size

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": None, "_moments": None}

    def rebased(self, basis: Array) -> Self:
        piece, old = copy.copy(super().rebased(basis)), self._reduction
        piece._reduction = old and old._replace(columns=old.columns.times(basis))
        return piece

    def _reduce(self, theta: Array) -> _Reduction:
        kernel, factor, arrangement = self.covariance.at(theta), self.base.factor(theta), self.arrangement
        if first := arrangement.first:
            basis = GroupBasis(first.groups, factor.whiten(first.loadings(kernel)))
        else:
            basis = GroupBasis(np.zeros(self.size, np.intp), np.zeros((self.size, 0)))
        others = None
        if loadings := [effect.loadings(kernel) for effect in arrangement.others]:
            others = side_by_side(loadings, arrangement.places, arrangement.sets * arrangement.size)
        products = CrossProducts(factor, basis, others, arrangement.slabs)
        columns = products.columns(factor.whiten(self.data[0]), shorten=not self.is_outer.any())
        return _Reduction(kernel, factor.logdet, products, columns)

    def state(self, theta: Array) -> _State:
        if self._state is not None and self._state.kernel.theta.tobytes() == theta.tobytes():
            return self._state
        reduction, shape = self._reduction, np.where(self.is_outer, theta, self.covariance.space.start)
        if reduction is None or reduction.kernel.theta.tobytes() != shape.tobytes():
            self._reduction = reduction = self._reduce(shape)
        kernel, (term, *more) = self.covariance.at(theta.copy()), self.base.covariance.terms
        size = 1.0 if more else kernel.weight(term) / reduction.kernel.weight(term)
        psis = [effect.covariance(kernel) / size for effect in self.effects]
        if not np.isfinite(total(psi.sum() for psi in psis)):
            raise LinAlgError("the base has no variance")
        first, *others = psis if self.arrangement.first else [np.zeros((0, 0)), *psis]
        self._state = self._moments = None  # before the next is built, which may be large
        self._state = _State(
            kernel, reduction, np.log(size), psis, Elimination(reduction.products, first, others)
        )
        return self._state

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        _, reduction, level, _, elimination = self.state(theta)
        parts = elimination.whitened(reduction.columns)
        logdet = reduction.logdet + self.size * level + elimination.logdet
        return logdet, [part * np.exp(-level / 2) for part in parts] if level else parts

    def moments(self, theta: Array) -> tuple[float, Array]:
        self.state(theta)
        self._moments = self._moments or super().moments(theta)
        return self._moments

    def differentiate(self, request: Request) -> Expansion:
        theta, free, is_outer = request.theta, request.free, self.is_outer[request.free]
        inner, outer = np.flatnonzero(~is_outer), np.flatnonzero(is_outer)
        local = _Derivatives(self, request, theta, free[inner])
        k, c = len(free), len(request.basis)
        gradient, hessian, changes = np.empty(k), np.empty((k, k)), np.empty((k, c, c))
        gradient[inner], changes[inner] = local.gradient, local.gram_slopes
        is_exact = request.is_final or not self.arrangement.others or not len(inner)
        if len(inner):
            hessian[inner[:, None], inner] = local.hessian() if is_exact else local.average_information()
        if len(outer):

            def expansion(theta: Array) -> Array:
                return _Derivatives(self, request, theta, free[inner]).packed

            first, second = differences(expansion, theta, free[outer], local.packed, 1e-4, request.is_final)
            gradient[outer], hessian[outer[:, None], outer] = first[:, 0], second[:, :, 0]
            hessian[outer[:, None], inner] = hessian[inner, outer[:, None]] = first[:, 1 : 1 + len(inner)]
            changes[outer] = first[:, 1 + len(inner) :].reshape(-1, c, c)
        return Expansion(gradient, hessian, changes, is_exact)


class _Derivatives:
    """Of log|V| + ⟨B, G⟩ in the `free` parameters, none of which changes the reduction."""

    def __init__(self, piece: EffectsPiece, request: Request, theta: Array, free: Array) -> None:
        self.piece, self.request, self.theta, self.free = piece, request, theta, free
        logdet, gram = piece.moments(theta)
        self.state = kernel, reduction, level, psis, self.elimination = piece.state(theta)
        self.gram = request.basis.T @ gram @ request.basis
        self.form = self.gram.diagonal() @ request.weights
        self.value = logdet + self.form
        basis, columns, skip = (
            request.basis * np.exp(-level / 2),
            reduction.columns,
            not piece.arrangement.first,
        )
        between = (basis.T @ columns.between.reshape(len(basis), -1)).reshape(columns.between.shape)
        self.scores = self.elimination.scores(between, columns.cross @ basis)[skip:]
        self.counted = [own if request.weights[0] else own[-1:] for own in self.scores]
        self.outers = [np.einsum("cag,cbg->abg", own, own) for own in self.counted]
        precisions = self.elimination.precision_sums()[skip:]

        term, *more = piece.base.covariance.terms
        self.level, level_bend = log_weight_derivatives(kernel, term)
        if more:
            self.level, level_bend = 0 * self.level, 0 * level_bend
        gradient, bend, self.tangents = (
            (piece.size - self.form) * self.level,
            (piece.size - self.form) * level_bend,
            [],
        )
        for effect, psi, precision, outer in zip(piece.effects, psis, precisions, self.outers):
            adjoint = precision - outer.sum(axis=2)
            first, second = log_weight_derivatives(kernel, effect.term)
            first, tangents = first - self.level, np.zeros((len(theta), *psi.shape))
            size = kernel.weight(effect.term) * np.exp(-level)
            for parameter, at in piece.covariance.leaves[effect.term.kernels[0]].slots.values():
                tangents[at] = size * parameter.link.tangents(theta[at])
                bend[at, at] += size * parameter.link.curvature(theta[at], adjoint).squeeze()
            along, whole = tangents.reshape(len(theta), -1) @ adjoint.ravel(), np.vdot(adjoint, psi)
            mixed = first[:, None] * (along + whole * first / 2)
            gradient += along + whole * first
            bend += whole * (second - level_bend) + mixed + mixed.T
            self.tangents.append((tangents + first[:, None, None] * psi)[free])
        #: The part of the Hessian that is due to the curvature of Ψ and the level in θ.
        self.bend = bend[free[:, None], free]
        self.gradient, self.level = gradient[free], self.level[free]

    @property
    def packed(self) -> Array:
        return np.concatenate([[self.value], self.gradient, self.gram.ravel()])

    @cached_property
    def gram_slopes(self) -> Array:
        out = -self.level[:, None, None] * self.gram
        for scores, tangents in zip(self.scores, self.tangents):
            c, q, _ = scores.shape
            pairs = (scores.reshape(c * q, -1) @ scores.reshape(c * q, -1).T).reshape(c, q, c, q)
            out -= np.einsum("kab,iajb->kij", tangents, pairs)
        return out

    def _with_level(self, weights: Array) -> Array:
        """What the level adds to the curvature of ⟨diag(weights), G⟩."""
        pull = (
            self.gram_slopes.diagonal(axis1=1, axis2=2) @ weights
            + self.level * (self.gram.diagonal() @ weights) / 2
        )
        mixed = self.level[:, None] * pull
        return -mixed - mixed.T

    def hessian(self) -> Array:
        """tr(dV · V⁻¹ · dV · (2WBWᵀ − V⁻¹)) from ZᵀV⁻¹Z or, if that is too large, by differences."""
        if self.piece.arrangement.others and sum(own[0].size for own in self.scores) > ALL_PAIRS:

            def gradient(theta: Array) -> Array:
                return _Derivatives(self.piece, self.request, theta, self.free).gradient

            return slopes(gradient, self.theta, np.eye(len(self.theta))[self.free], 1e-6, self.gradient)
        out = self.bend + self._with_level(self.request.weights)
        for left, right, precision, outer in self._blocks():
            a, b = precision.shape[:2]
            pairs = (2 * outer - precision).reshape(a * b, -1) @ precision.reshape(a * b, -1).T
            pairs = pairs.reshape(a, b, a, b).transpose(0, 2, 1, 3).reshape(a * a, b * b)
            out += left.reshape(-1, a * a) @ pairs @ right.reshape(-1, b * b).T
        return out

    def _blocks(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For two terms: their tangents, and ZᵀV⁻¹Z and ZᵀWBWᵀZ as (effect, effect, pairs of levels)."""
        if not self.piece.arrangement.others:  # different levels are independent
            yield self.tangents[0], self.tangents[0], self.elimination.own_precision, self.outers[0]
            return
        for left, first in zip(self.tangents, self.counted):
            count, shape = first[0].size, first.shape[1:]
            units = [
                np.eye(count).reshape(count, *shape) if own is first else np.zeros((count, *own.shape[1:]))
                for own in self.counted
            ]
            for right, second, block in zip(self.tangents, self.counted, self._precision_times(units)):
                outer = np.tensordot(first, second, (0, 0))
                yield left, right, block.reshape(outer.shape).swapaxes(1, 2), outer.swapaxes(1, 2)

    def _precision_times(self, effects: list[Array]) -> list[Array]:
        skip = not self.piece.arrangement.first
        return self.elimination.precision_times([np.zeros((len(effects[0]), 0, 1))] * skip + effects)[skip:]

    def average_information(self) -> Array:
        """The information that the residual shows, which needs no more of V⁻¹ than a solve."""
        moves = [tangents @ scores[-1] for tangents, scores in zip(self.tangents, self.scores)]
        pushed = self._precision_times(moves)
        information = total(np.tensordot(a, b, ([1, 2], [1, 2])) for a, b in zip(moves, pushed))
        # The likelihood corrects an observed Hessian for β, which for this one is partly undone.
        mixed, on_x = self.gram_slopes[:, -1, :-1], self.gram_slopes[:, :-1, :-1].reshape(len(self.free), -1)
        undone = mixed @ mixed.T + self.request.weights[0] * on_x @ on_x.T
        return information + undone + self.bend + self._with_level(np.eye(len(self.gram))[-1])
