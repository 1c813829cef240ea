"""One term of effects on given rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array, Sparse
from ..sigma.covariance import Kernel, Term
from ..sigma.rows import Table
from .solver import Problem


@dataclass(frozen=True, eq=False)
class Effect:
    """A term with the Effects form, each row's group, and the `width` of a group's effects."""

    term: Term
    rows: Table
    groups: Array
    levels: int
    width: int

    @classmethod
    def of(cls, problem: Problem, term: Term) -> Effect:
        groups, width = (
            problem.covariance.groups(problem.rows, term),
            len(problem.forms[term.kernels[0]].matrix),
        )
        return cls(term, problem.rows, groups, int(groups.max()) + 1, width)

    @property
    def size(self) -> int:
        return self.levels * self.width

    def loadings(self, kernel: Kernel) -> Array:
        """Each row's Z, with the term's variance functions in it."""
        own = self.rows.parts[kernel.covariance.leaves[self.term.kernels[0]].part]
        z = own.loadings if "loadings" in own else np.ones((len(self.groups), 1))
        scaling = kernel.scaling(self.term, self.rows)
        return z if isinstance(scaling, float) and scaling == 1 else z * np.sqrt(np.reshape(scaling, (-1, 1)))

    def covariance(self, kernel: Kernel) -> Array:
        """Ψ, relative to the scale."""
        return kernel.weight(self.term) * kernel.form(self.term.kernels[0]).matrix

    def shared(self, kernel: Kernel, a: Array) -> Array:
        """ZΨZᵀa."""
        z = side_by_side([self.loadings(kernel)], [self.width * self.groups], self.size)
        effects = self.covariance(kernel) @ (z.T @ a).reshape(self.levels, self.width, -1)
        return z @ effects.reshape(self.size, -1)


def side_by_side(loadings: Sequence[Array], firsts: Sequence[Array], width: int) -> Sparse:
    """Terms' loadings as one sparse matrix, in which each row's start at its column in `firsts`."""
    values = np.hstack(loadings)
    columns = np.hstack([first[:, None] + np.arange(own.shape[1]) for own, first in zip(loadings, firsts)])
    n, count = values.shape
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), count * np.arange(n + 1)), (n, width))


def scaled_loadings(effects: Sequence[Effect], kernel: Kernel) -> Sparse:
    """Z such that the effects add ZZᵀ."""
    loadings, starts = [], np.cumsum([0, *(effect.size for effect in effects)])
    for effect in effects:
        values, vectors = np.linalg.eigh(effect.covariance(kernel))
        if values[0] < -1e-12 * abs(values).max():
            raise LinAlgError("a crossed effect has a negative variance")
        loadings.append(effect.loadings(kernel) @ (vectors * np.sqrt(np.maximum(values, 0))))
    firsts = [start + effect.width * effect.groups for start, effect in zip(starts, effects)]
    return side_by_side(loadings, firsts, starts[-1])
