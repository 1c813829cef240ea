"""The model as a whole, against a constant."""

import numpy as np

from ..estimation.fit import Fit
from ..estimation.sample import Sample
from ..linalg.arrays import Array
from ..linalg.lstsq import Solution, stacked, triangle
from .contrasts import JointTest, joint_test
from .uncertainty import Uncertainty


def constant_direction(fit: Fit, intercept: int | None) -> Array | None:
    """c with Xc = 1, on the basis columns, if X spans a constant."""
    solution = fit.solution
    if intercept is not None:
        return solution.functions[:, intercept]
    ones = Solution.of(stacked(fit.data.map(_with_ones)), solution.kept)
    return ones.coefficients[solution.kept] if ones.rss < 1e-20 * fit.data.nobs else None


def _with_ones(sample: Sample) -> Array:
    z = sample.z.copy(order="F")
    z[:, -1] = 1
    return triangle(z)


def explained_squares(solution: Solution, constant: Array | None) -> float:
    """The whitened sum of squares that the model explains beyond a constant."""
    effects = solution.effects
    if constant is not None:
        ones = solution.design[:, solution.kept] @ constant
        effects = effects - ones * (ones @ effects) / (ones @ ones)
    return float(effects @ effects)


def overall_test(uncertainty: Uncertainty, constant: Array | None) -> JointTest:
    """The F test that the mean is constant or, if the model has no constant, zero."""
    solution = uncertainty.fit.solution
    matrix = np.eye(solution.rank)
    if constant is not None:
        pivot = abs(constant * solution.norms[solution.kept]).argmax()
        matrix[:, pivot] -= constant / constant[pivot]
        matrix = np.delete(matrix, pivot, axis=0)
    return joint_test(
        uncertainty, matrix @ solution.root[solution.kept], matrix @ solution.coefficients[solution.kept]
    )
