"""Sums with effects that the rows of a group share, as low-rank updates of the other terms."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array, Sparse
from ..linalg.factor import Factor
from ..linalg.grouping import group_sums, joint_codes, representatives
from ..linalg.lowrank import LowRank, Nested
from ..linalg.lstsq import triangle
from ..sigma.covariance import Covariance, Kernel, Term
from ..sigma.rows import Table
from .pieces import Piece, Smooth, Solver, Whole
from .simple import Independent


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
        return loading, kernel.weight(self.term) * kernel.structure(self.term.kernels[0]).shared_covariance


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

    def __init__(self, covariance: Covariance, rows: Table, base: Solver, effects: list[Effect]) -> None:
        super().__init__(covariance, rows)
        self.base, self.effects = base, effects

    def factor(self, theta: Array) -> Factor:
        kernel, factor = self.covariance.at(theta), self.base.factor(theta)
        for effect in self.effects:
            if effect.is_nested:
                factor = Nested(factor, effect.groups, *effect.at(kernel, self.rows))
        crossed = [effect for effect in self.effects if not effect.is_nested]
        return LowRank(factor, loadings(crossed, kernel, self.rows).tocsc()) if crossed else factor

    def pieces(self, z: Array) -> list[Piece]:
        """Rows alike in every feature split into their mean, and deviations that only the base touches."""
        if len(z) < 1000 or self.base.covariance.kernels or not self._has_one_variance():
            return super().pieces(z)
        cells = joint_codes(self.covariance.keys(self.rows), len(z))
        sizes, first = np.bincount(cells), representatives(cells)
        if len(sizes) > len(z) / 2:
            return super().pieces(z)
        rows = self.rows.take(first)
        means, root = group_sums(cells, z) / sizes[:, None], np.sqrt(sizes)
        effects = [replace(effect, groups=effect.groups[first], loading=root) for effect in self.effects]
        between = Intercepts(self.covariance, rows, Independent(self.base.covariance, rows), effects)
        deviations = triangle(z - means.T.take(cells, axis=1).T)
        within = _Spherical(self.base.covariance, rows.take(slice(1)), deviations, len(z) - len(sizes))
        return [Whole(between, np.asfortranarray(means * root[:, None])), within]

    def _has_one_variance(self) -> bool:
        base = self.base.covariance
        features = (item for part in base.parts for item in self.rows.parts[part].items())
        return not any(np.ptp(values) for name, values in features if name not in ("row", "group"))


class _Spherical(Smooth):
    """The triangle of `size` independent rows, which all have the variance of `row`."""

    def __init__(self, covariance: Covariance, row: Table, root: Array, size: int) -> None:
        self.covariance, self.row, self.data, self.size = covariance, row, [root], size

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        (variance,) = self.covariance.at(theta).variance(self.row)
        return self.size * float(np.log(variance)), [self.data[0] / np.sqrt(variance)]
