"""Effects that the rows of a group share."""

from dataclasses import dataclass

import numpy as np

from ...linalg.arrays import Array
from ..rows import Rows
from .entries import Form


@dataclass(frozen=True)
class Effects(Form):
    """ZΨZᵀ within each group, where Z is the rows' ``loadings``: a column of ones if they have none.

    If Ψ, the `matrix`, is estimated, it is the value of the structure's one parameter.
    """

    matrix: Array

    def cov(self, a: Rows, b: Rows) -> Array:
        return _between(self.matrix, a, b)

    def slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array:
        return np.array([_between(tangent, a, b) for tangent in tangents])


def _between(matrix: Array, a: Rows, b: Rows) -> Array:
    if "loadings" not in a:
        return matrix[0, 0]
    return np.einsum("...i,...i->...", a.loadings @ matrix, b.loadings)


class Exchangeable(Effects):
    """One effect whose variance may be negative, and a diagonal that brings each row's variance to 1."""

    def cov(self, a: Rows, b: Rows) -> Array:
        return np.where(a.same(b), 1.0, self.matrix[0, 0])

    def slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array:
        return np.multiply.outer(tangents, ~a.same(b))
