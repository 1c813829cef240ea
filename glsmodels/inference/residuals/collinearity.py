"""How near the whitened X is to collinear, in the units of its columns."""

import numpy as np

from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array
from ...linalg.lstsq import stacked, triangle


def eigenvalues(fit: Fit) -> Array:
    """Those of XᵀV⁻¹X, largest first."""
    # A constrained solution holds only the directions that are left free.
    is_partial = fit.mean.is_constrained and not fit.mean.nullity
    design = stacked(fit.map(_whitened)) if is_partial else fit.solution.design
    values = np.linalg.svd(design, compute_uv=False) ** 2
    return np.pad(values, (0, design.shape[1] - len(values)))


def _whitened(rows: FittedRows) -> Array:
    return triangle(rows.factor.whiten(rows.x))


def condition_number(fit: Fit) -> float:
    values = eigenvalues(fit)
    return float(np.sqrt(values[0] / values[-1])) if len(values) and values[-1] else np.inf
