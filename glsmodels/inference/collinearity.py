"""How near the whitened X is to collinear, in the units of its columns."""

import numpy as np

from ..linalg.arrays import Array
from ..linalg.lstsq import Solution


def eigenvalues(solution: Solution) -> Array:
    """Those of XᵀV⁻¹X, largest first."""
    values = np.linalg.svd(solution.design, compute_uv=False) ** 2
    return np.pad(values, (0, solution.design.shape[1] - len(values)))


def condition_number(solution: Solution) -> float:
    values = eigenvalues(solution)
    return float(np.sqrt(values[0] / values[-1])) if len(values) and values[-1] else np.inf
