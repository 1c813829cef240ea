"""A system's V = U ⊗ S: U among the rows of the data, and a free S among the equations of each.

The stacked rows of equation i are W · Lᵢ, for one table W of distinct columns. So at each U, the
triangle of the whitened W stands in for all rows.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..linalg.arrays import Array
from ..linalg.dense import Dense
from ..linalg.differences import differences, slopes
from ..linalg.factor import Factor
from ..linalg.kronecker import Kronecker
from ..linalg.latest import latest
from ..sigma.covariance import Covariance
from ..sigma.families.equations import Equations, SameRow
from ..sigma.rows import Table
from .conditioning import Neighbourhood, Targets
from .pieces import Expansion, Piece, Request
from .solver import Solver
from .table import solver_for


def among_rows(covariance: Covariance) -> Covariance:
    """U, from a system's covariance, whose first leaf is S."""
    own = {i for i, leaf in enumerate(covariance.leaves) if isinstance(leaf.structure, Equations | SameRow)}
    return covariance.only(
        [replace(term, kernels=tuple(i for i in term.kernels if i not in own)) for term in covariance.terms]
    )


class ByEquation(Solver):
    """Stacked rows, equation within row. The rows of `records` may be a reduction of `count` rows."""

    def __init__(self, covariance: Covariance, rows: Table, records: Table, count: int) -> None:
        self.base, self.count, self.width = (
            solver_for(among_rows(covariance), records),
            count,
            len(rows) // len(records),
        )
        super().__init__(replace(self.base.problem, covariance=covariance, rows=rows))

    def matrix(self, theta: Array) -> Array:
        """S."""
        return self.covariance.leaves[0].at(theta).array()  # type: ignore[attr-defined]

    def factor(self, theta: Array) -> Factor:
        outer, inner = self.base.factor(theta), Dense(self.matrix(theta))
        factor = Kronecker([outer, inner])
        factor.logdet = self.width * outer.logdet + self.count * inner.logdet
        return factor

    def pieces(self, z: Array) -> list[Piece]:
        wide = z.reshape(len(z) // self.width, -1)
        used = np.flatnonzero(wide.any(axis=0))
        table, root = np.linalg.qr(wide[:, used])
        loadings = np.zeros((len(root), wide.shape[1]))
        loadings[:, used] = root
        return [_Moments(self, table, loadings.reshape(len(root), self.width, -1))]

    def neighbourhoods(self, targets: Targets) -> Iterable[Neighbourhood]:
        new = targets.informed
        return [self.around(targets, np.arange(len(self.rows)), new)] if len(new) else []


class _Moments(Piece):
    """Exact derivatives in S's many parameters, and differences of those in U's few."""

    def __init__(self, solver: ByEquation, table: Array, loadings: Array) -> None:
        self.solver, self.covariance, self.table, self.data = solver, solver.covariance, table, [loadings]
        self.entries = table.size * bool(solver.base.covariance.freedom)

    def _reduced(self, theta: Array) -> tuple[float, Array]:
        """m · log|U|, and a few independent rows, as (row, equation, column), that stand for all."""
        base = self.solver.base.covariance
        logdet, root = self._on_base(np.where(base.used, theta, base.space.start))
        return self.solver.width * logdet, np.tensordot(root, self.data[0], 1)

    @latest
    def _on_base(self, theta: Array) -> tuple[float, Array]:
        factor = self.solver.base.factor(theta)
        return factor.logdet, factor.triangle(self.table)

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        (logdet, rows), inner = self._reduced(theta), Dense(self.solver.matrix(theta))
        whitened = inner.whiten(np.eye(inner.size)) @ rows
        return logdet + self.solver.count * inner.logdet, [whitened.reshape(-1, rows.shape[-1])]

    def differentiate(self, request: Request) -> Expansion:
        theta, count = request.theta, self.solver.count
        is_few = self.solver.base.covariance.used[request.free]
        many, few, q = request.free[~is_few], request.free[is_few], len(request.basis)
        inner = Dense(self.solver.matrix(theta))
        whitener, m = inner.whiten(np.eye(inner.size)), inner.size
        changes = slopes(self.solver.matrix, theta, np.eye(len(theta))[many]).reshape(-1, m, m)
        changes = whitener @ changes @ whitener.T

        def parts(point: Array) -> tuple[Array, Array, Array]:
            """With S held: the whitened rows; their weighted moments; the value, its gradient in S, and G."""
            logdet, rows = self._reduced(point)
            rows = whitener @ rows @ request.basis
            moments = np.tensordot(rows * request.weights, rows, ([0, 2], [0, 2]))
            gradient = np.tensordot(changes, count * np.eye(m) - moments)
            gram = np.tensordot(rows, rows, ([0, 1], [0, 1]))
            return rows, moments, np.concatenate([[logdet + moments.trace()], gradient, gram.ravel()])

        rows, moments, centre = parts(theta)
        k, own = len(is_few), slice(1, 1 + len(many))
        gradient, hessian, gram_slopes = np.empty(k), np.empty((k, k)), np.empty((k, q, q))
        # S's own curvature is left out, as it is multiplied by a gradient that is zero at any optimum.
        gradient[~is_few] = centre[own]
        pushed = changes @ (2 * moments - count * np.eye(m))
        hessian[np.ix_(~is_few, ~is_few)] = np.tensordot(changes, pushed, ([1, 2], [1, 2]))
        gram_slopes[~is_few] = -np.tensordot(changes, np.tensordot(rows, rows, (0, 0)), ([1, 2], [0, 2]))
        if len(few):
            first, second = differences(lambda at: parts(at)[2], theta, few, centre, 2e-4, request.is_final)
            gradient[is_few], gram_slopes[is_few] = first[:, 0], first[:, own.stop :].reshape(-1, q, q)
            hessian[np.ix_(is_few, is_few)] = second[:, :, 0]
            hessian[np.ix_(is_few, ~is_few)], hessian[np.ix_(~is_few, is_few)] = (
                first[:, own],
                first[:, own].T,
            )
        return Expansion(gradient, hessian, gram_slopes)
