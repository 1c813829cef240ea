"""Independent pieces of the data, and all that the likelihood asks of them.

With Z = [X y], a piece gives log|V| and G = ZᵀV⁻¹Z at any θ, and their derivatives. All of these
add over pieces.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..linalg.arrays import Array, total
from ..linalg.differences import differences, slopes
from ..linalg.factor import Factor
from ..linalg.grouping import argsort
from ..linalg.latest import latest
from ..linalg.lstsq import stacked, triangle
from ..sigma.covariance import Covariance


@dataclass(frozen=True)
class Request:
    """A request for derivatives of log|V| + ⟨B, G⟩, with B = basis · diag(weights) · basisᵀ held fixed.

    The last column of `basis` gives the standardised residual. Unless `is_final`, a piece may save
    time with curvature that is only good enough for a Newton step.
    """

    theta: Array
    free: Array
    basis: Array
    weights: Array
    is_final: bool


class Expansion(NamedTuple):
    """The answer: a gradient, a Hessian, and basisᵀ · dG · basis for each free parameter."""

    gradient: Array
    hessian: Array
    slopes: Array
    is_newton: bool = True

    @classmethod
    def averaged(cls, gradient: Array, information: Array, rows: Array) -> Expansion:
        """From the average information, and the residual's row of each dG."""
        full = np.zeros((*rows.shape, rows.shape[1]))
        full[:, -1] = rows
        # Profiling β takes off twice this product, and average information wants it off once.
        return cls(gradient, information + rows[:, :-1] @ rows[:, :-1].T, full, is_newton=False)


def differenced(request: Request, gradient: Array, at: Callable[[Array], tuple[Array, Array]]) -> Expansion:
    """From the exact gradient and G, in the request's basis, `at` any θ: 2k evaluations in place of k²."""
    k, axes = len(request.free), np.eye(len(request.theta))[request.free]
    changes = slopes(lambda theta: np.append(*at(theta)), request.theta, axes, 2e-4)
    return Expansion(gradient, changes[:, :k], changes[:, k:].reshape(k, *request.basis.shape))


def joined(
    request: Request,
    is_many: Array,
    exact: Callable[[Request], Expansion],
    gradient: Callable[[Request], Array],
    other: Callable[[Request], Expansion],
) -> Expansion:
    """From `exact` derivatives in many parameters, their `gradient` alone, and `other` ones in the rest."""
    if is_many.all() or not is_many.any():
        return exact(request) if is_many.any() else other(request)
    many, few = replace(request, free=request.free[is_many]), replace(request, free=request.free[~is_many])
    first, second = exact(many), other(few)
    cross = slopes(
        lambda theta: gradient(replace(many, theta=theta, is_final=False)),
        request.theta,
        np.eye(len(request.theta))[few.free],
        1e-4,
        None if request.is_final else first.gradient,
    )
    order = np.argsort(np.argsort(~is_many, kind="stable"))
    return Expansion(
        np.append(first.gradient, second.gradient)[order],
        np.block([[first.hessian, cross.T], [cross, second.hessian]])[np.ix_(order, order)],
        np.concatenate([first.slopes, second.slopes])[order],
        first.is_newton and second.is_newton,
    )


class Piece(ABC):
    """Rows, or a reduction of them, that are independent of all other pieces."""

    covariance: Covariance
    #: Arrays with the columns of Z on their last axis.
    data: list[Array]
    #: Entries of V that an evaluation computes.
    entries: int = 0
    #: Whether an evaluation goes over rows, so that a subsample of them is much cheaper to fit.
    reads_rows = True

    @abstractmethod
    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        """log|V|, and matrices whose cross-products add up to G."""

    @abstractmethod
    def differentiate(self, request: Request) -> Expansion:
        """Derivatives in parameters that the piece does depend on."""

    @property
    def work(self) -> int:
        """The numbers that an evaluation touches."""
        return self.entries + sum(array.size for array in self.data)

    def moments(self, theta: Array) -> tuple[float, Array]:
        """log|V| and G."""
        logdet, parts = self.whitened(theta)
        return logdet, total(part.T @ part for part in parts)

    def triangle(self, theta: Array) -> tuple[float, Array]:
        """log|V| and the root of G, which keeps the digits that G itself loses."""
        logdet, parts = self.whitened(theta)
        return logdet, stacked([triangle(part) for part in parts])

    def is_singular(self, theta: Array) -> bool:
        """Whether V is singular to working precision, though it could be factored."""
        return False

    def expand(self, request: Request) -> Expansion:
        """Derivatives in all free parameters."""
        used = self.covariance.used[request.free]
        if used.all():
            return self.differentiate(request)
        k, q = len(used), len(request.basis)
        gradient, hessian, changes = np.zeros(k), np.zeros((k, k)), np.zeros((k, q, q))
        if not used.any():
            return Expansion(gradient, hessian, changes)
        own = self.differentiate(replace(request, free=request.free[used]))
        gradient[used], hessian[np.ix_(used, used)], changes[used] = own.gradient, own.hessian, own.slopes
        return Expansion(gradient, hessian, changes, own.is_newton)

    def rebased(self, basis: Array) -> Self:
        """The piece with Z · basis in place of Z."""
        piece = copy.copy(self)
        piece.data = [(basis.T @ a.T).T if a.ndim == 2 else _times(a, basis) for a in self.data]
        return piece


def _times(a: Array, basis: Array) -> Array:
    return (a.reshape(-1, len(basis)) @ basis).reshape(*a.shape[:-1], -1)


class Smooth(Piece):
    """A piece with few parameters and a fast evaluation, differentiated by central differences."""

    size: int

    def moments(self, theta: Array) -> tuple[float, Array]:
        return self._moments(theta, self.data)

    @latest
    def _moments(self, theta: Array, data: list[Array]) -> tuple[float, Array]:
        return super().moments(theta)

    def differentiate(self, request: Request) -> Expansion:
        basis, weights = request.basis, request.weights
        logdet, gram = self.moments(request.theta)

        def shape_and_level(theta: Array) -> Array:
            # A parameter may also rescale V steeply. G · |V|^(1/n) is free of that, and differences well.
            moved, gram = Piece.moments(self, theta)
            level = (moved - logdet) / self.size
            return np.append(np.exp(level) * (basis.T @ gram @ basis), level)

        gram = basis.T @ gram @ basis
        first, second = differences(
            shape_and_level, request.theta, request.free, np.append(gram, 0), 5e-4, request.is_final
        )
        level, bend = first[:, -1], second[:, :, -1]
        diagonal = slice(0, -1, len(basis) + 1)
        form, form_slope = gram.diagonal() @ weights, first[:, diagonal] @ weights
        mixed = np.outer(form_slope - form * level / 2, level)
        return Expansion(
            form_slope + (self.size - form) * level,
            second[:, :, diagonal] @ weights + (self.size - form) * bend - mixed - mixed.T,
            first[:, :-1].reshape(-1, *gram.shape) - level[:, None, None] * gram,
        )


class Whole(Smooth):
    """Rows that are whitened in full at each θ."""

    def __init__(
        self, covariance: Covariance, factor: Callable[[Array], Factor], z: Array, entries: int = 0
    ) -> None:
        self.covariance, self.factor = covariance, factor
        self.data, self.size, self.entries = [z], len(z), entries

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        factor = self.factor(theta)
        return factor.logdet, [factor.spanning(self.data[0])]


def compress(z: Array, rows: Array, pattern: Array) -> tuple[Array, Array]:
    """Groups z[rows] and their patterns, with each common pattern cut to a few pseudo-groups.

    A group of m rows is a vector of m · q numbers. The R of the QR factorisation of a pattern's
    vectors has at most that many rows, and the same value of every quadratic form.
    """
    m, q = rows.shape[1], z.shape[1]
    counts = np.bincount(pattern)
    common = counts > max(2 * m * q, 256 // m)
    rare = ~common[pattern]
    data, patterns = [_groups(z, rows[rare]).transpose(2, 1, 0)], [pattern[rare]]
    if common.any():
        order, ends = argsort([pattern], len(pattern)), np.cumsum(counts)
        for i in np.flatnonzero(common):
            members = order[ends[i] - counts[i] : ends[i]]
            root = stacked(
                [triangle(_groups(z, rows[part]).reshape(q * m, -1).T) for part in _runs(members, m * q)]
            )
            data.append(root.reshape(-1, q, m).mT)
            patterns.append(np.full(m * q, i))
    return np.concatenate(data, out=np.empty((sum(map(len, data)), m, q))), np.concatenate(patterns)


def _runs(members: Array, width: int) -> Iterator[Array]:
    step = max(2**16 // width, 16 * width)
    return (members[start : start + step] for start in range(0, len(members), step))


def _groups(z: Array, rows: Array) -> Array:
    """z[rows] as (column, slot, group), with zeros where a row is -1."""
    out = z.T.take(rows.T, axis=1)
    if rows.size and rows.min() < 0:
        out *= rows.T >= 0
    return out
