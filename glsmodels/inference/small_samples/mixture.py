"""Mixtures of t distributions: the error of an estimate once θ is integrated out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ...linalg.arrays import Array, chunks
from ..hypotheses.distributions import t_quantile

#: The level at which a mixture is matched to a t or F distribution, to be shown as degrees of freedom.
SHOWN = 0.05


@dataclass(frozen=True)
class Mixture:
    """A `Reference`. The rows `mixed` are shift + scale · t, a line for each weight; the others are t."""

    plain_df: Array
    mixed: Array
    weights: Array
    shifts: Array
    scales: Array
    given_df: float

    @cached_property
    def _shown(self) -> Array:
        return self._solve(np.full(len(self.mixed), SHOWN))

    @cached_property
    def df(self) -> Array:
        df, is_wider = self.plain_df.copy(), self._shown > t_quantile(SHOWN, 1e6)
        found = scipy.special.stdtridf(SHOWN / 2, -np.where(is_wider, self._shown, 3))
        df[self.mixed] = np.where(is_wider, found, np.inf)
        return df

    def pvalue(self, statistic: Array) -> Array:
        out = 2 * upper_tail(abs(statistic), self.plain_df)
        out[self.mixed] = self._tail(abs(statistic[self.mixed]), np.arange(len(self.mixed)))
        return np.minimum(out, 1)

    def quantile(self, alpha: Any) -> Array:
        out, levels = t_quantile(alpha, self.plain_df), np.broadcast_to(alpha, len(self.plain_df))[self.mixed]
        out[self.mixed] = self._shown if (levels == SHOWN).all() else self._solve(levels)
        return out

    def _tail(self, size: Array, rows: Array) -> Array:
        out = np.empty(len(rows))
        for part in chunks(len(rows), len(self.weights), 2**15):
            shifts, scales = self.shifts[:, rows[part]], self.scales[:, rows[part]]
            gaps = np.array([size[part] - shifts, size[part] + shifts]) / scales
            out[part] = self.weights @ upper_tail(gaps, self.given_df).sum(axis=0)
        return out

    def _solve(self, alpha: Array) -> Array:
        widths = np.hypot(self.shifts, self.scales) * t_quantile(alpha, np.full(len(alpha), self.given_df))
        return invert(self._tail, alpha, (self.weights @ np.sqrt(widths)) ** 2)


def upper_tail(x: Array, df: Any) -> Array:
    """P(t > x). From 20 df on, Hill's normalising transformation has nine digits and is much faster."""
    if np.ndim(df) or df < 20:
        return np.where(np.isinf(df), scipy.special.ndtr(-x), scipy.special.stdtr(np.minimum(df, 1e300), -x))
    if np.isinf(df):
        return scipy.special.ndtr(-x)
    b, y = 48 * (df - 0.5) ** 2, (df - 0.5) * np.log1p(x * x / df)
    series = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3
    return scipy.special.ndtr(-np.copysign((series / b + 1) * np.sqrt(y), x))


def invert(tail: Callable[[Array, Array], Array], alpha: Array, start: Array) -> Array:
    """For each row, the size whose `tail(size, rows)` is alpha: by secants in logs, kept in a bracket."""
    place, rows = np.log(start), np.arange(len(start))
    low, high = np.full(len(rows), -np.inf), np.full(len(rows), np.inf)
    before: tuple[Array, Array] | None = None
    for _ in range(100):
        here = place[rows]
        with np.errstate(all="ignore"):
            # The logarithm of −log(tail) is nearly linear in that of the size.
            miss = np.log(np.log(np.minimum(tail(np.exp(here), rows), 1)) / np.log(alpha[rows]))
            step = -miss * (0.8 if before is None else (here - before[0]) / (miss - before[1]))
            low, high = np.where(miss < 0, here, low), np.where(miss > 0, here, high)
            trial = here + np.clip(step, -2, 2)
            safe = np.where(np.isfinite(high - low), (low + high) / 2, here - np.sign(miss))
        place[rows] = np.where((trial >= low) & (trial <= high), trial, safe)
        going = abs(place[rows] - here) > 1e-7
        if not going.any():
            break
        rows, low, high, before = rows[going], low[going], high[going], (here[going], miss[going])
    return np.exp(place)


class JointMixture:
    """The squared length of a vector that is shift + root · (multivariate t), a line for each weight.

    Given the t's denominator that is a normal quadratic form, which a χ² matches in three moments.
    """

    def __init__(self, weights: Array, shifts: Array, roots: Array, given_df: float) -> None:
        self.count = shifts.shape[1]
        variances, axes = np.linalg.eigh(roots @ roots.mT)
        squares = np.einsum("gi,gij->gj", shifts, axes) ** 2
        inflation, shares = _denominators(given_df)
        first, second, third = (
            np.outer((variances**r).sum(axis=1), inflation**r)
            + r * np.outer((variances ** (r - 1) * squares).sum(axis=1), inflation ** (r - 1))
            for r in (1, 2, 3)
        )
        self.weights, self.mean = np.outer(weights, shares).ravel(), first.ravel()
        self.pace = (second / third).ravel()
        self.chi2_df = second.ravel() * self.pace**2

    def pvalue(self, wald: float) -> float:
        matched = np.maximum(self.chi2_df + (wald - self.mean) * self.pace, 0)
        return min(float(self.weights @ scipy.special.chdtrc(self.chi2_df, matched)), 1.0)

    @property
    def df(self) -> float:
        """The denominator df of the F distribution with the same 5% point."""
        start = np.array([2.5 * (self.weights @ np.sqrt(self.mean)) ** 2])
        (wald,) = invert(lambda size, _: np.array([self.pvalue(size[0])]), np.array([SHOWN]), start)
        if wald <= self.count * scipy.special.fdtri(self.count, 1e6, 1 - SHOWN):
            return np.inf
        return float(scipy.special.fdtridfd(self.count, 1 - SHOWN, wald / self.count))


def _denominators(df: float) -> tuple[Array, Array]:
    """Values of df / χ² with their weights, by the trapezoid rule in the logarithm."""
    if np.isinf(df):
        return np.ones(1), np.ones(1)
    logs = np.arange(-9 / np.sqrt(df) - 30 / df, min(8 / np.sqrt(df), 4), min(1.2 / np.sqrt(df), 0.7))
    weights = np.exp(df * (logs - np.expm1(logs)) / 2)
    return np.exp(-logs), weights / weights.sum()
