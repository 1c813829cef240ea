"""The data on which the orders of an ARMA process are searched: the series itself, or a short stand-in."""

from typing import NamedTuple

import numpy as np
import scipy

from ..linalg.arrays import Array
from ..linalg.banded import band_solve
from ..linalg.grouping import argsort, run_starts
from ..linalg.lstsq import Solution, independent_columns, triangle
from ..linalg.presample import Presample
from .arma import Timeline
from .rows import Rows

#: A search makes some hundreds of evaluations, each of which may filter this many numbers,
AFFORDABLE = 16_000
#: in series that have this many steps in all. Longer ones have few peaks, and a spectrum that shows them.
LONG = 1200
SHORTEST_AUTOREGRESSION = 30


class Evidence(NamedTuple):
    """A cheap deviance, and whether it is the exact one."""

    deviance: Presample
    is_exact: bool


def evidence(rows: Rows, z: Array, p: int, q: int, is_restricted: bool) -> Evidence | None:
    """For z = [X y] and polynomials of degrees p and q; None if there are no residuals, or no lags."""
    groups = rows.group if "group" in rows else np.zeros(len(z), np.intp)
    order = argsort([groups, rows.time], len(z))
    line, root = Timeline(rows.time[order], run_starts(groups[order])), triangle(z)
    solution = Solution.of(root, independent_columns(root[:, :-1]))
    if solution.is_perfect or line.starts.all() or not line.gaps.all():
        return None
    residual = (z @ np.append(-solution.coefficients, 1))[order] / np.sqrt(solution.rss)
    grid, r = line.grid, max(p, q)
    steps, unknowns = grid.size + r * len(grid.lengths), grid.missing + r * (len(grid.lengths) - 1)
    if grid.size > LONG or steps * (unknowns + 1) > AFFORDABLE:
        longest = max(SHORTEST_AUTOREGRESSION, 4 * r)
        response = _response(line, residual, min(longest, grid.lengths.max() - 1), 3 * longest)
        place = np.arange(len(response))
        return Evidence(
            Presample(response[None], place, place[-1:] + 1, p, q, len(z), False, from_rest=True), False
        )
    is_exact = steps * (unknowns + solution.rank + 1) <= AFFORDABLE
    basis = np.vstack([(z[order, :-1] @ solution.root).T, residual]) if is_exact else residual[None]
    df = len(z) - is_restricted * (len(basis) - 1)
    return Evidence(Presample(basis, grid.place, grid.lengths, p, q, df, is_restricted), is_exact)


def _response(line: Timeline, residual: Array, order: int, length: int) -> Array:
    """The impulse response of a long autoregression, which has the residuals' spectrum (Durbin's method)."""
    place = np.cumsum(np.where(line.starts, order + 1, np.minimum(line.gaps, order + 1)))
    seen, values = np.zeros((2, place[-1] + order + 1))
    seen[place], values[place] = 1, residual / np.sqrt(np.mean(residual**2))

    def products(a: Array, b: Array) -> Array:
        return np.correlate(a, b[: len(b) - order])

    # By the variogram, as its errors vanish near a unit root, where those of the lagged products do not.
    spread = products(values**2, seen) + products(seen, values**2) - 2 * products(values, values)
    pairs = products(seen, seen)
    matrix = scipy.linalg.toeplitz(np.where(pairs > 0, 1 - spread / np.maximum(2 * pairs, 1), 0))
    matrix += max(1e-10, -2 * np.linalg.eigvalsh(matrix)[0]) * np.eye(order + 1)
    taps = np.linalg.solve(matrix, np.eye(order + 1)[0])
    return band_solve(np.tile(taps / taps[0], (length, 1)).T, np.eye(length, 1))[:, 0]
