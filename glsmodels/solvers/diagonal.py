"""Independent rows."""

import numpy as np

from ..linalg.arrays import Array, chunks, total
from ..linalg.differences import differences
from ..linalg.factor import Diagonal, Factor
from ..linalg.grouping import joint_codes
from ..linalg.latest import latest
from ..sigma.covariance import Covariance, Kernel, Term
from ..sigma.derivatives import log_weight_derivatives, scaling_slopes
from ..sigma.rows import Table
from .blocks import Blocks
from .limits import FEW_PARAMETERS, FEW_VARIANCES, MANY_ROWS, ROWS_PER_COLUMN
from .pieces import Expansion, Piece, Request
from .solver import Solver


class Independent(Solver):
    """Variances only."""

    def factor(self, theta: Array) -> Factor:
        return Diagonal(self.covariance.at(theta).variance(self.rows))

    def pieces(self, z: Array) -> list[Piece]:
        if self.covariance.freedom > FEW_PARAMETERS or (len(z) > MANY_ROWS and self._has_few_variances()):
            return Blocks(self.problem).pieces(z)  # as blocks of one, they compress
        runs = chunks(len(z), 1, max(2**17 // z.shape[1], 64 * z.shape[1]))  # that fit the cache
        return [_Weighted(self.covariance, self.rows.take(run), z[run]) for run in runs]

    def _has_few_variances(self) -> bool:
        probe = self.rows[:: len(self.rows) // 1000]
        return joint_codes(self.covariance.keys(probe), len(probe)).max() < FEW_VARIANCES


class _Weighted(Piece):
    """Each row has a variance v, and all derivatives follow from those of its log."""

    def __init__(self, covariance: Covariance, rows: Table, z: Array) -> None:
        self.covariance, self.rows, self.data = covariance, rows, [z]

    def whitened(self, theta: Array) -> tuple[float, list[Array]]:
        factor = Diagonal(total(self._variances(theta)))
        return factor.logdet, [factor.whiten(self.data[0])]

    def triangle(self, theta: Array) -> tuple[float, Array]:
        factor = Diagonal(total(self._variances(theta)))
        return factor.logdet, factor.triangle(self.data[0])

    @latest
    def _variances(self, theta: Array) -> list[Array]:
        """Of each term."""
        kernel = self.covariance.at(theta)
        return [kernel.variance(self.rows, [term]) for term in self.covariance.terms]

    def differentiate(self, request: Request) -> Expansion:
        kernel, free, terms = self.covariance.at(request.theta), request.free, self.covariance.terms
        variances = self._variances(request.theta)
        precision = 1 / total(variances)
        z = request.basis.T @ self.data[0].T
        seen = np.einsum("cn,cn->n", z, z) if request.weights[0] else z[-1] ** 2
        seen *= precision
        adjoint = (1 - seen) * precision
        changes, hessian = np.zeros((len(free), len(precision))), np.zeros((len(free), len(free)))
        for term, variance in zip(terms, variances):
            if (own := self._log_slopes(kernel, term, free)) is not None:
                changes += own * variance
                pull = adjoint * variance
                hessian += (own * pull) @ own.T + self._log_curvature(request, kernel, term, pull)
        gradient = changes @ adjoint
        changes *= precision
        hessian += (changes * (2 * seen - 1)) @ changes.T
        # With many rows for each column, a step needs only the residual's row of each dG.
        needed = slice(None) if request.is_final or len(seen) < ROWS_PER_COLUMN * len(z) else slice(-1, None)
        slopes = np.zeros((len(free), len(z), len(z)))
        slopes[:, needed] = [(z[needed] * (own * -precision)) @ z.T for own in changes]
        return Expansion(gradient, hessian, slopes)

    def _log_slopes(self, kernel: Kernel, term: Term, free: Array) -> Array | None:
        """Of a term's variances, if they move."""
        weight, moving = log_weight_derivatives(kernel, term)[0], self.covariance.only([term]).used[free]
        if not (moving.any() and kernel.weight(term)):
            return None
        slopes = scaling_slopes(kernel, term, self.rows)[free]
        return slopes + weight[free, None] if weight[free].any() else slopes

    def _log_curvature(self, request: Request, kernel: Kernel, term: Term, pull: Array) -> Array | float:
        """The Hessian of a weighted sum of a term's log variances."""
        if all(kernel.form(i).log_slopes or not self.covariance.leaves[i].slots for i in term.scalings):
            return 0.0
        centre = kernel.variance(self.rows, [term])

        def weighted(theta: Array) -> Array:
            return pull @ np.log(self.covariance.at(theta).variance(self.rows, [term]) / centre)

        return differences(weighted, request.theta, request.free, np.zeros(()), 5e-4, request.is_final)[1]
