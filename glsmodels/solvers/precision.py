"""A sparse precision on a map, scaled by variance functions, plus terms that stay within an area."""

import numpy as np
from numpy.linalg import LinAlgError

from ..linalg.arrays import Array
from ..linalg.factor import Composed, Diagonal, Factor, Scaled
from ..linalg.field import NoisyField
from ..linalg.grouping import is_nested
from ..linalg.marginal import Marginal, restricted
from ..sigma.covariance import Covariance, Kernel, Term
from ..sigma.forms.effects import Effects
from ..sigma.forms.precision import Precision
from .conditioning import Conditioned, Targets
from .limits import SMALL_MAP
from .pieces import Piece, Smooth, Whole
from .solver import Problem, Solver
from .variances import with_variances

#: A sparse factor has about this many entries for each area of the map, whichever of them have rows.
ENTRIES_PER_AREA = 50


class OnMap(Solver):
    """One `term` on a map, on top of the solver of the `others`, if there are any."""

    def __init__(self, problem: Problem, term: Term, others: Solver | None) -> None:
        super().__init__(problem)
        self.term, self.others, (self.leaf,) = term, others, term.kernels
        self.part = self.covariance.leaves[self.leaf].part
        self.area, self.areas = self.rows.parts[self.part].area, problem.forms[self.leaf].spectrum.size
        self.has_repeats = np.bincount(self.area).max() > 1
        self.is_plain = not (others or term.scalings or self.has_repeats) and len(self.area) == self.areas

    def factor(self, theta: Array) -> Factor:
        outer, inner = self._layers(self.covariance.at(theta))
        is_diagonal = isinstance(outer, Diagonal)
        return Scaled(1 / outer.precision_diagonal(), inner) if is_diagonal else Composed(outer, inner)

    def _layers(self, kernel: Kernel) -> tuple[Factor, Factor]:
        """A factor that leaves the field, with or without white noise; and the factor of that."""
        field = kernel.form(self.leaf).field
        variance = np.broadcast_to(
            kernel.weight(self.term) * kernel.scaling(self.term, self.rows), len(self.area)
        )
        if self.others and any(map(kernel.weight, self.others.covariance.terms)):
            noise = self.others.factor(kernel.theta)
            return noise, NoisyField(field, self.area, noise.whiten(np.sqrt(variance)[:, None])[:, 0])
        if self.has_repeats:
            raise LinAlgError("two rows are in one area")
        return Diagonal(variance), restricted(field, self.area)

    def pieces(self, z: Array) -> list[Piece]:
        if self.is_plain:
            return [_Condensed(self.covariance, self.term, z[np.argsort(self.area)])]
        piece = Whole(self.covariance, self.factor, z, ENTRIES_PER_AREA * self.areas)
        return [with_variances(piece, self.factor, self.rows, z)]

    def condition(self, targets: Targets) -> Conditioned:
        """A new row shares only its area's value with the old, so the field's posterior says it all."""
        if targets.linked.terms != [self.term]:
            return super().condition(targets)
        explained, carried = answer = targets.nothing()
        new = targets.informed
        rows = targets.joint.take(len(self.area) + new)
        area = rows.parts[self.part].area
        for i, theta in enumerate(targets.thetas if len(new) else []):
            kernel = self.covariance.at(theta)
            outer, inner = self._layers(kernel)
            variance = np.broadcast_to(kernel.weight(self.term) * kernel.scaling(self.term, rows), len(new))
            explained[i, new] = variance * (kernel.form(self.leaf).variance(area) - _uncertainty(inner, area))
            if i == 0:
                data = outer.whiten(targets.data)
                field = inner.filled(data) if isinstance(inner, Marginal) else data[np.argsort(self.area)]
                carried[new] = np.sqrt(variance)[:, None] * field[area]
        return answer


def _uncertainty(factor: Factor, area: Array) -> Array:
    """The variance of the field in some areas, given all rows."""
    out = np.zeros(len(area))
    if isinstance(factor, Marginal) and (hidden := np.isin(area, factor.hidden)).any():
        out[hidden] = factor.posterior.inverse_diagonal(np.searchsorted(factor.hidden, area[hidden]))
    return out


class _Condensed(Smooth):
    """A row for each area: an evaluation needs only the determinant."""

    def __init__(self, covariance: Covariance, term: Term, z: Array) -> None:
        self.covariance, self.term, (self.leaf,), self.size = covariance, term, term.kernels, len(z)
        self.data = covariance.at(covariance.space.start).form(self.leaf).condense(z)
        self.entries = ENTRIES_PER_AREA * len(z)

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        kernel = self.covariance.at(theta)
        form, weight = kernel.form(self.leaf), kernel.weight(self.term)
        if not weight > 0:
            raise LinAlgError("the map has no variance")
        return form.logdet + self.size * np.log(weight), [form.whiten_condensed(self.data) / np.sqrt(weight)]


def on_map(problem: Problem) -> Solver | None:
    """The sparse factor, if there is one copy of the map and the other terms are noise within areas."""
    term = problem.terms_of(Precision)[0]
    if np.ptp(problem.covariance.groups(problem.rows, term)):
        return None
    rest = [other for other in problem.covariance.terms if other is not term]
    others = problem.only(rest) if rest else None
    area = problem.rows.parts[problem.covariance.leaves[term.kernels[0]].part].area
    if others and (len(others.terms_of(Effects)) == len(rest) or not is_nested(others.blocks, area)):
        return None
    solver = OnMap(problem, term, others.solver() if others else None)
    return solver if solver.is_plain or max(solver.areas, len(area)) > SMALL_MAP else None
