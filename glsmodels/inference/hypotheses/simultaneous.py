"""Families of tests: adjusted p-values, and the distribution of the largest t statistic."""

import numpy as np
import scipy

from ...linalg.arrays import Array
from .distributions import t_quantile

#: Directions drawn for a family of up to 32 tests; larger ones get fewer. Tail areas are right to about 1e-5.
DIRECTIONS = 2**19
ANGLES = 1024


def adjusted_pvalues(raw: Array, method: str) -> Array:
    """P-values adjusted by "bonferroni", "sidak", "holm" or "fdr" (Benjamini and Hochberg's)."""
    count = len(raw)
    if method == "bonferroni":
        return np.minimum(count * raw, 1)
    if method == "sidak":
        return -scipy.special.expm1(scipy.special.xlog1py(count, -raw))
    order, adjusted = np.argsort(raw), np.empty(count)
    if method == "holm":
        adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(count, 0, -1))
    else:
        adjusted[order[::-1]] = np.minimum.accumulate(raw[order[::-1]] * count / np.arange(count, 0, -1))
    return np.minimum(adjusted, 1)


class LargestT:
    """The largest of some t statistics with a given covariance or, if `two_sided`, of their sizes.

    Each statistic is the projection of one spherical vector on its own axis, so the largest is the
    vector's length times the cosine of its angle to the nearest axis. The length has an F distribution.
    That of the angle is found once, by a fixed quasi-random rule, and serves every statistic and df. It
    is exact for small angles, which keeps the far tail right.
    """

    def __init__(self, cov: Array, two_sided: bool) -> None:
        sd = np.sqrt(cov.diagonal())
        values, vectors = np.linalg.eigh(cov / np.outer(sd, sd))
        self.rank = max(int((values > 1e-10 * values[-1]).sum()), 2)
        axes = (vectors * np.sqrt(np.maximum(values, 0)))[:, -self.rank :]
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        closeness = abs(axes @ axes.T) if two_sided else axes @ axes.T
        axes = axes[~np.tril(closeness > 1 - 1e-12, -1).any(axis=1)]
        self._tests = len(axes) * (1 + two_sided)
        reach = np.sort(_reach(axes, np.vstack([axes, -axes]) if two_sided else axes))
        edges = np.linspace(0, reach[-1], ANGLES + 1)
        # The share of directions that reach each band of angles, averaged over the band.
        passed = np.searchsorted(reach, edges)
        covered = np.append(0, np.cumsum(reach))[passed] + edges * (len(reach) - passed)
        angles = (edges[1:] + edges[:-1]) / 2
        weights = np.diff(covered) * (np.sin(angles) / np.sin(angles).max()) ** (self.rank - 2)
        self._cosines, self._weights = np.cos(angles), weights / weights.sum()

    def tail(self, statistic: float, df: float) -> float:
        """The chance that the largest exceeds this statistic."""
        is_beyond = (self._cosines > 0) == (statistic >= 0)
        squares = (statistic / self._cosines[is_beyond]) ** 2
        if np.isinf(df):
            longer = scipy.special.chdtrc(self.rank, squares)
        else:
            longer = scipy.special.fdtrc(self.rank, df, squares / self.rank)
        mass = float(self._weights[is_beyond] @ longer)
        return mass if statistic >= 0 else 1 - mass

    def quantile(self, alpha: float, df: float) -> float:
        """The statistic whose tail is alpha."""
        beyond = float(t_quantile(alpha / self._tests, df))
        if not np.isfinite(beyond):
            return beyond
        return scipy.optimize.brentq(lambda t: self.tail(t, df) - alpha, -beyond, beyond, xtol=1e-10)


def _reach(axes: Array, rivals: Array) -> Array:
    """How far one can turn from each axis, in evenly spread directions, before another axis is nearer."""
    count, rank = axes.shape
    power = max(int(np.log2(DIRECTIONS / count / max(count / 32, 1))), 6)
    cells = scipy.stats.qmc.Sobol(rank - 1, scramble=False).random_base2(power) + 0.5 ** (power + 1)
    random, reaches = np.random.default_rng(0), []
    for axis in axes:
        directions = scipy.special.ndtri((cells + random.random(rank - 1)) % 1)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        gaps = 1 - rivals @ axis
        others = rivals[gaps > 1e-12] @ scipy.linalg.null_space(axis[None]) / gaps[gaps > 1e-12, None]
        reaches.append(np.arctan2(1, (others @ directions.T).max(axis=0, initial=-np.inf)))
    return np.concatenate(reaches)
