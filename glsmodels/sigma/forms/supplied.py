"""A matrix that is given whole."""

from dataclasses import dataclass

from ...linalg.arrays import Array
from ...linalg.factor import Factor
from ..rows import Rows
from ..supplied import StoredMatrix
from .entries import Factored


@dataclass(frozen=True)
class Supplied(Factored):
    """Rows have a ``position`` in a dense or sparse matrix."""

    matrix: StoredMatrix

    def cov(self, a: Rows, b: Rows) -> Array:
        return a.remember(b, "entries", lambda a, b: self.matrix.at(a.position, b.position))

    def layout(self, rows: Rows, noisy: bool) -> Array | None:
        return None if noisy and not self.matrix.is_sparse else rows.position

    def factor(self, layout: Array, noise: Array | None) -> Factor:
        return self.matrix.factor(layout, noise)
