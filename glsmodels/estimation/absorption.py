"""Absorbed effects: the dummy regression without the dummies.

With D the dummies and Z = [X y], the table A = (DᵀV⁻¹D)⁻DᵀV⁻¹Z holds each column's own effects, and
the regression within Z − DA has the slopes and the residuals of the whole.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np

from ..linalg.arrays import Array, total
from ..linalg.differences import slopes
from ..linalg.dummies import Dummies, Metric
from ..linalg.latest import latest
from ..linalg.lstsq import root_of, stacked
from ..linalg.schur import FEW_LEVELS, Schur
from ..sigma.covariance import Covariance
from ..sigma.families.components import Identity
from ..solvers.limits import FEW_PARAMETERS, SMALL_BLOCK
from ..solvers.pieces import Expansion, Request, Smooth
from .factors import Factors, added
from .likelihood import Pool
from .sample import Dataset, Sample

#: Columns that shrink by more than this have lost digits, which a second round wins back.
CANCELLATION = 1e3
#: From this many rows on, cross-products stand in for a QR factorisation where they keep their digits.
MANY_ROWS = 5000


class Share:
    """One sample's part in the sums. A θ of None stands for V = I."""

    def __init__(self, factors: Factors, sample: Sample) -> None:
        self.sample, self.z = sample, sample.z
        self.dummies: Dummies = factors.dummies(factors.codes(sample))
        self.blocks = sample.covariance.blocks(sample.rows) if sample.covariance.kernels else None

    @property
    def work(self) -> int:
        return self.z.size

    def metric(self, theta: Array | None) -> Metric:
        if theta is None or self.sample.covariance.structures == [Identity()]:
            return Metric()
        return self._metric(theta)

    @latest
    def _metric(self, theta: Array) -> Metric:
        return Metric(self.sample.solver.factor(theta), self.blocks)

    def products(self, theta: Array | None) -> list[Any]:
        return self.dummies.products(self.metric(theta))

    def sums(self, theta: Array | None, table: Array | None) -> list[Array]:
        """DᵀV⁻¹Z, ZᵀV⁻¹Z and log|V|, for what the table leaves of Z."""
        z = self.z if table is None else self.z - self.dummies.spread(table)
        metric = self.metric(theta)
        solved = metric.solve(z)
        return [self.dummies.sums(solved), z.T @ solved, np.array([metric.logdet])]

    def triangle(self, theta: Array | None, table: Array) -> Array:
        return self.dummies.triangle(self.z, table, self.metric(theta))

    def gradient(self, request: Request, absorbed: Absorbed, is_restricted: bool) -> Array:
        """That of the request's sum, from the solver's own derivatives.

        A table at its optimum may be held fixed. And log|DᵀV⁻¹D| changes as the squares of orthonormal
        dummies do, of which the head's can share one column, since no block of V spans two of them.
        """
        columns = [(self.z - self.dummies.spread(absorbed.table)) @ request.basis]
        if is_restricted:
            head = absorbed.elimination.head
            columns[:0] = [head[self.dummies.codes[0], None] ** -0.5] if len(head) else []
            columns[:0] = [self.dummies.spread(absorbed.elimination.basis())]
        z = np.hstack(columns)
        weights = np.append(np.ones(z.shape[1] - len(request.weights)), request.weights)
        own = replace(request, basis=np.eye(len(weights)), weights=weights, is_final=False)
        return total(piece.expand(own).gradient for piece in self.sample.solver.pieces(z))

    def rebased(self, basis: Array) -> Share:
        share = copy.copy(self)
        share.z = (basis.T @ self.z.T).T
        return share


@dataclass(frozen=True)
class Absorbed:
    """The absorbed factors, eliminated under one V."""

    factors: Factors
    elimination: Schur
    table: Array
    #: log|V|, the triangle of the whitened Z − DA, and the norms of the whitened Z.
    logdet: float
    root: Array
    sizes: Array

    def dummies(self, sample: Sample) -> Dummies:
        return self.factors.dummies(self.factors.codes(sample))

    def within(self, sample: Sample) -> Array:
        """Z − DA."""
        return np.subtract(sample.z, self.dummies(sample).spread(self.table), order="F")

    @cached_property
    def null_table(self) -> Array:
        return self.elimination.null_table()

    def effects(self, coefficients: Array) -> Array:
        """The effects that go with these slopes, with the reference levels at zero."""
        return self.table @ np.append(-coefficients, 1)


def absorb(data: Dataset, factors: Factors, theta: Array | None) -> Absorbed:
    """Eliminate the factors under V(θ) or, if θ is None, under the identity."""
    if isinstance(data, Sample):
        return _absorb(Pool([Share(factors, data)]).map, factors, theta, is_split=False)  # type: ignore[list-item]
    return _absorb(lambda task: data.map(partial(_on_share, task, factors)), factors, theta, is_split=True)


def _on_share(task: Callable[[Share], Any], factors: Factors, sample: Sample) -> Any:
    return task(Share(factors, sample))


def _absorb(each: Callable[[Any], list], factors: Factors, theta: Array | None, is_split: bool) -> Absorbed:
    products = added(each, methodcaller("products", theta), is_split)
    elimination = Schur(products, factors.has_head, factors.free, factors.shifts)

    sums, gram, (logdet,) = added(each, methodcaller("sums", theta, None), is_split)
    squares = np.maximum(gram.diagonal(), 0)
    table, sizes = elimination.solve(sums, squares), np.sqrt(squares)
    root = root_of(gram - table.T @ sums, squares) if factors.nobs >= MANY_ROWS else None
    if root is None:
        root = stacked(each(methodcaller("triangle", theta, table)))
    if (CANCELLATION * abs(root.diagonal()) < sizes).any():
        sums, gram, _ = added(each, methodcaller("sums", theta, table), is_split)
        table = table + elimination.solve(sums, gram.diagonal())
        root = stacked(each(methodcaller("triangle", theta, table)))
    return Absorbed(factors, elimination, table, float(logdet), root, sizes)


class Absorbing(Smooth):
    """All rows as one piece of the likelihood, from which the effects are eliminated at each θ."""

    def __init__(self, data: Dataset, start: Absorbed, is_restricted: bool) -> None:
        self.covariance: Covariance = data.covariance
        self.factors, self.is_restricted, self.is_split = start.factors, is_restricted, data.head is not data
        self.shares = data.pool(partial(_within_shares, start))
        self.size, self.entries = data.nobs, data.nobs * len(start.root)
        self.data = [np.eye(len(start.root))]
        is_narrow = not is_restricted or len(start.factors.free) <= FEW_LEVELS
        self._has_gradient = is_narrow and data.head.solver.problem.sizes.max() <= SMALL_BLOCK

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        absorbed = _absorb(self.shares.map, self.factors, theta, self.is_split)
        return absorbed.logdet + (absorbed.elimination.logdet if self.is_restricted else 0), [absorbed.root]

    def differentiate(self, request: Request) -> Expansion:
        """With many parameters, differences of an exact gradient take k evaluations in place of k²."""
        if len(request.free) <= FEW_PARAMETERS or not self._has_gradient:
            return super().differentiate(request)
        k, q = len(request.free), len(request.basis)

        def gradient_and_gram(theta: Array) -> Array:
            absorbed = _absorb(self.shares.map, self.factors, theta, self.is_split)
            task = methodcaller("gradient", replace(request, theta=theta), absorbed, self.is_restricted)
            root = absorbed.root @ request.basis
            return np.append(total(self.shares.map(task)), root.T @ root)

        centre, axes = gradient_and_gram(request.theta), np.eye(len(request.theta))[request.free]
        changes = slopes(gradient_and_gram, request.theta, axes, centre=None if request.is_final else centre)
        return Expansion(centre[:k], changes[:, :k], changes[:, k:].reshape(k, q, q))

    def rebased(self, basis: Array) -> Absorbing:
        piece = super().rebased(basis)
        piece.shares = self.shares.rebased(basis)
        return piece


def _within_shares(start: Absorbed, sample: Sample) -> list[Any]:
    """Z − DA serves as well as Z at every θ, and its sums lose no digits."""
    share = Share(start.factors, sample)
    share.z = start.within(sample)
    return [share]
