"""I + ZΨZᵀ from cross-products alone: one term is eliminated group by group, and the others are dense.

Vectors of effects are lists with an array (column, effect, level) for each term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from .arrays import Array, Sparse
from .coupling import DenseCoupling, couple
from .dense import factor_stack
from .factor import Factor
from .lstsq import triangle
from .pergroup import GroupBasis, cholesky, flat, times

#: Up to this many dense effects, taking turns with SciPy's BLAS would cost more than it saves.
WITHIN_NUMPY = 600


@dataclass(frozen=True)
class Slab:
    """Where a term's effects lie in each set of the other effects: `levels` runs of `width`."""

    start: int
    levels: int
    width: int

    @property
    def stop(self) -> int:
        return self.start + self.levels * self.width

    def of(self, stack: Array) -> Array:
        """Its rows of a stack, as (set, level, effect, column)."""
        return stack[:, self.start : self.stop].reshape(len(stack), self.levels, self.width, -1)


@dataclass(frozen=True)
class Columns:
    """Data: the part outside the first term's span, the coordinates inside, and products with the others."""

    within: Array
    between: Array
    cross: Array

    def times(self, basis: Array) -> Columns:
        return Columns(self.within @ basis, np.tensordot(basis, self.between, (0, 0)), self.cross @ basis)


@dataclass(frozen=True)
class _Whitened:
    """T · matrix, or its transpose, never formed."""

    factor: Factor
    matrix: Sparse
    is_transposed: bool = False

    @property
    def T(self) -> _Whitened:
        return _Whitened(self.factor, self.matrix, not self.is_transposed)

    def __matmul__(self, a: Array) -> Array:
        if self.is_transposed:
            return self.matrix.T @ self.factor.whiten(a, transpose=True)
        return self.factor.whiten(self.matrix @ a)


class CrossProducts:
    """Of loadings whitened by a `base`: the first term's `basis`, and the `others`, a sparse column each."""

    def __init__(self, base: Factor, basis: GroupBasis, others: Sparse | None, slabs: Sequence[Slab]) -> None:
        self.basis, self.slabs, self.is_nested = basis, slabs, True
        self.others: Any = others
        if others is None:
            return
        self.size = slabs[-1].stop
        if len(basis.root):
            self.others = others = base.whiten_sparse(others.tocsc()).tocsr()
            self.coupling, gram = couple(basis, others, self.size), others.T @ others
        else:  # such a base may make the loadings dense
            self.others, gram = _Whitened(base, others), base.gram(others.tocsc())
            self.coupling = DenseCoupling(np.zeros((0, 1, self.size)))
        self.gram = scipy.sparse.coo_array(gram)
        probe = np.cos(np.arange(others.shape[1]))[:, None]
        self.is_nested = abs(self.outside(probe)).max() <= 1e-12 * abs(self.others @ probe).max()

    def columns(self, z: Array, shorten: bool) -> Columns:
        """Whitened data, reduced. It pays to `shorten` them if they are used often."""
        z = np.ascontiguousarray(z)
        between = self.basis.coordinates(z)
        within = z - self.basis.rows(between)
        cross = z[:0] if self.others is None else self.others.T @ z
        return Columns(triangle(within) if shorten and self.is_nested else within, between, cross)

    def inside(self, effects: Array) -> Array:
        """The coordinates of others · effects."""
        return (self.coupling.matrix @ effects).T.reshape(effects.shape[1], *self.basis.root.shape[1:])

    def outside(self, effects: Array) -> Array:
        """The rest of it."""
        return self.others @ effects - self.basis.rows(self.inside(effects))


class Elimination:
    """V = I + ZΨZᵀ at given covariances Ψ of the terms. Only the first may be indefinite."""

    def __init__(self, products: CrossProducts, first: Array, others: Sequence[Array]) -> None:
        self.products, self.root = products, products.basis.root
        lower, self.whitener = cholesky(products.basis.covariance(first))
        self.logdet = 2 * float(np.log(lower.diagonal()).sum())
        if not others:
            return
        # A root with orthogonal columns can be divided by, however short they are.
        spectra = [
            (np.sqrt(np.maximum(values, 1e-60)), vectors) for values, vectors in map(np.linalg.eigh, others)
        ]
        self.roots = [vectors * sd for sd, vectors in spectra]
        self.inverse_roots = [vectors / sd for sd, vectors in spectra]
        self.shrinkage = self._precision - np.eye(len(first))[:, :, None]
        core, gram = products.coupling.gram(self.shrinkage), products.gram
        core[gram.row // products.size, gram.row % products.size, gram.col % products.size] += gram.data
        core = self._both_sides(core, transpose=True)
        self.sets, self.core = len(core), None if self._are_scalar else core.copy()
        np.einsum("sii->si", core)[:] += 1
        self.stack = factor_stack(core, np.ones(core.shape[:2], bool), WITHIN_NUMPY)
        self.logdet += float(np.log(self.stack.pivots).sum())

    @cached_property
    def _precision(self) -> Array:
        return np.einsum("kag,kbg->abg", self.whitener, self.whitener)

    @cached_property
    def _pull(self) -> Array:
        """What turns a group's coordinates a into ZᵀV⁻¹a, were there no other terms."""
        return np.einsum("kag,kbg->abg", self.root, self._precision)

    def _scale(self, stack: Array, transpose: bool = False) -> Array:
        """The roots of the other terms' Ψ times a stack."""
        parts = [
            stack[:, slab.start : slab.stop] * root[0, 0]
            if slab.width == 1
            else ((root.T if transpose else root) @ slab.of(stack)).reshape(len(stack), -1, stack.shape[2])
            for slab, root in zip(self.products.slabs, self.roots)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    @property
    def _are_scalar(self) -> bool:
        return all(slab.width == 1 for slab in self.products.slabs)

    def _both_sides(self, stack: Array, transpose: bool = False) -> Array:
        """The same on both sides of a symmetric stack, which it may overwrite."""
        if not self._are_scalar:
            return self._scale(self._scale(stack, transpose).mT, transpose).mT
        sd = self._scale(np.ones((1, self.products.size, 1)))
        stack *= sd[0, 0] ** 2 if len(self.roots) == 1 else sd * sd.mT
        return stack

    def _fit(self, between: Array, cross: Array) -> tuple[Array, Array]:
        """The other terms' predicted effects: in standard units as a stack, and as they are."""
        products, which = self.products, np.arange(self.sets)
        seen = cross + products.coupling.matrix.T @ flat(times(self.shrinkage, between))
        seen = self._scale(seen.reshape(len(which), products.size, -1), transpose=True)
        standard = self.stack.whiten(self.stack.whiten(seen, which), which, transpose=True)
        return standard, self._scale(standard).reshape(cross.shape)

    def whitened(self, columns: Columns) -> list[Array]:
        """Matrices whose cross-products add up to aᵀV⁻¹a: penalised residuals, so nothing cancels."""
        if not self.products.slabs:
            return [columns.within, flat(times(self.whitener, columns.between))]
        standard, effects = self._fit(columns.between, columns.cross)
        within = (
            columns.within if self.products.is_nested else columns.within - self.products.outside(effects)
        )
        between = columns.between - self.products.inside(effects)
        return [within, flat(times(self.whitener, between)), standard.reshape(effects.shape)]

    def scores(self, between: Array, cross: Array) -> list[Array]:
        """ZᵀV⁻¹a."""
        if not self.products.slabs:
            return [times(self._pull, between)]
        standard, effects = self._fit(between, cross)
        others = [
            np.einsum("ab,slbc->casl", root, slab.of(standard)).reshape(len(between), slab.width, -1)
            for slab, root in zip(self.products.slabs, self.inverse_roots)
        ]
        return [times(self._pull, between - self.products.inside(effects)), *others]

    def precision_times(self, effects: list[Array]) -> list[Array]:
        """ZᵀV⁻¹Z · effects, where there are other terms."""
        products, count = self.products, len(effects[0])
        stacks = [own.T.reshape(self.sets, -1, count) for own in effects[1:]]
        others, between = np.concatenate(stacks, axis=1).reshape(-1, count), times(self.root, effects[0])
        cross = products.coupling.matrix.T @ flat(between) + products.gram @ others
        return self.scores(between + products.inside(others), cross)

    @cached_property
    def own_precision(self) -> Array:
        """Each group's block of ZᵀV⁻¹Z, were there no other terms."""
        return np.einsum("akg,kbg->abg", self._pull, self.root)

    def precision_sums(self) -> list[Array]:
        """For each term, the sum of its levels' blocks of ZᵀV⁻¹Z."""
        first = self.own_precision.sum(axis=2)
        if not self.products.slabs:
            return [first]
        inverse = self.stack.inverse()
        others = [
            root @ self._seen(slab, inverse) @ root.T
            for slab, root in zip(self.products.slabs, self.inverse_roots)
        ]
        spread = self.products.coupling.spread(self._both_sides(inverse))
        return [first - np.einsum("akg,kbg->ab", self._pull, times(self._pull, spread)), *others]

    def _seen(self, slab: Slab, inverse: Array) -> Array:
        """The sum of a term's blocks of I − inverse; as a product, if a direction may be short."""
        if self.core is None:
            return np.full((1, 1), np.sum(1 - inverse.diagonal(axis1=1, axis2=2)[:, slab.start : slab.stop]))
        return np.einsum("slam,slbm->ab", slab.of(self.core), slab.of(inverse))
