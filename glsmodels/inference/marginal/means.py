"""Estimated marginal means, and contrasts among them."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import Names, name_list
from ...errors import OptionError, choose, listing
from ...linalg.arrays import Array
from ..hypotheses.contrasts import Contrasts
from ..hypotheses.distributions import tukey_pvalue, tukey_quantile
from ..hypotheses.simultaneous import LargestT, adjusted_pvalues
from ..hypotheses.uncertainty import Uncertainty
from .absorbed_means import WithLevel
from .back_transforms import Inverse, inverse
from .contrast_weights import METHODS, family

ADJUSTMENTS = ("auto", "tukey", "dunnett", "holm", "bonferroni", "sidak", "fdr", "none")
DEFAULT_ADJUSTMENT = {"pairwise": "tukey", "control": "holm", "consecutive": "dunnett"}
SIDES = {"two-sided": 0, "larger": 1, "smaller": -1}


class _Labelled(WithLevel):
    """Contrasts whose rows are described by `grid`: means of `response`, or slopes in `trend`."""

    def __init__(
        self,
        uncertainty: Uncertainty,
        matrix: Array,
        grid: pd.DataFrame,
        weights: Array | None,
        response: str,
        trend: str | None,
    ) -> None:
        super().__init__(uncertainty, matrix, grid.index, weights)
        self.grid, self._response, self._trend = grid, response, trend

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates, in the order of their rows."""
        return pd.DataFrame(self._covariance(), self.grid.index, self.grid.index)

    def _inverse(self, scale: str) -> Inverse | None:
        if choose("scale", scale, ("link", "response")) == "link":
            return None
        undo = inverse(self._response)
        if undo and self._trend:
            raise OptionError(f"A slope of {self._response} has no one value on the scale of the response.")
        return undo

    def _numbers(self, alpha: float, undo: Inverse | None) -> pd.DataFrame:
        table = Contrasts.summary_frame(self, alpha)
        if undo:
            with np.errstate(over="ignore"):
                table["se"] *= undo.slope(self.effect)
                table[["estimate", "lower", "upper"]] = undo.value(
                    table[["estimate", "lower", "upper"]].to_numpy()
                )
        return table

    def _described(self, undo: Inverse | None) -> pd.DataFrame:
        return self.grid

    def summary_frame(self, alpha: float = 0.05, scale: str = "link") -> pd.DataFrame:
        """The labels of each row, then ``estimate, se, df, statistic, pvalue, lower, upper``.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the coverage of the intervals.
        scale : {"link", "response"}
            ``"response"`` undoes a log, square root or logit of the response, in the estimates and
            limits; ``se`` follows by the delta method, and the tests stay as they are. Differences
            become ratios, or odds ratios.

        Returns
        -------
        DataFrame
        """
        undo = self._inverse(scale)
        return pd.concat([self._described(undo), self._numbers(alpha, undo)], axis=1)

    summary = summary_frame


class Means(_Labelled):
    """Marginal means: the model's predictions, averaged over the other factors."""

    def _view(self, alpha: float, scale: str) -> tuple[pd.DataFrame, str]:
        """The numbers, and what they are."""
        undo = self._inverse(scale)
        if self._trend:
            return self._numbers(alpha, undo), f"Slope of {self._response} in {self._trend}"
        return self._numbers(alpha, undo), undo.name if undo else f"Mean of {self._response}"

    def contrast(
        self,
        method: str | Mapping[Any, Any] = "pairwise",
        by: Names | None = None,
        adjust: str | None = "auto",
        control: Any = None,
        alternative: str = "two-sided",
    ) -> Differences:
        """Contrasts among the means.

        Parameters
        ----------
        method : {"pairwise", "control", "consecutive", "poly"} or dict
            Each level minus each later one; each minus the control; each minus the one before it; or
            orthogonal polynomials, with the levels equally spaced. A dict maps names to weights: a
            number for each level, or a dict from level to number.
        by : str or list of str, optional
            Compare within each level of these factors. Each is a family of its own for `adjust`.
        adjust : {"auto", "tukey", "dunnett", "holm", "bonferroni", "sidak", "fdr", "none"} or None
            ``"dunnett"`` is the exact multivariate t, and suits any family. ``"auto"`` is Tukey's for
            pairwise differences (Dunnett's if they are one-sided), Holm's against a control, Dunnett's
            for consecutive levels, and otherwise none. Holm's and ``"fdr"`` get Bonferroni's intervals.
        control : optional
            The control level, or a tuple of levels; by default the first.
        alternative : {"two-sided", "larger", "smaller"}
            What the tests look for. A one-sided interval has one infinite limit.

        Returns
        -------
        Differences
        """
        kind = "custom" if isinstance(method, Mapping) else choose("method", method, METHODS)
        side = SIDES[choose("alternative", alternative, SIDES)]
        adjust = choose("adjust", adjust or "none", ADJUSTMENTS)
        if adjust == "auto":
            adjust = "dunnett" if side and kind == "pairwise" else DEFAULT_ADJUSTMENT.get(kind, "none")
        if adjust == "tukey" and (kind != "pairwise" or side):
            raise OptionError(
                "adjust='tukey' is for two-sided tests with method='pairwise'. 'dunnett' suits any family."
            )
        if control is not None and kind != "control":
            raise OptionError("control= belongs to method='control'.")
        within = [] if by is None else name_list(by)
        compared = [name for name in self.grid if name not in within]
        if not compared or any(name not in self.grid for name in within):
            raise OptionError(f"by must be some, but not all, of the means' factors: {listing(self.grid)}.")
        levels = list(self.grid[compared].itertuples(index=False, name=None))
        groups = self.grid.groupby(within or np.zeros(len(levels)), sort=False).ngroup().to_numpy()
        names, blocks, leaders = [], [], []
        for rows in (np.flatnonzero(groups == code) for code in np.unique(groups)):
            own = family(method if kind == "custom" else kind, [levels[i] for i in rows], control)
            names += own.names
            blocks.append(_combined(own.weights, self._whole[rows]))
            leaders += [rows[0]] * len(own.names)
        grid = self.grid[within].iloc[leaders].reset_index(drop=True)
        return Differences(self, np.vstack(blocks), grid, names, groups[leaders], adjust, side)


def _combined(weights: Array, matrix: Array) -> Array:
    """weights @ matrix, with exact zeros where columns cancel, as estimability needs."""
    rows = weights @ matrix
    return np.where(abs(rows) > 1e-14 * (abs(weights) @ abs(matrix)), rows, 0)


class Differences(_Labelled):
    """Contrasts among marginal means. P-values and intervals are adjusted within each family.

    Attributes
    ----------
    adjust : str
        The adjustment that applies.
    """

    def __init__(
        self,
        means: Means,
        matrix: Array,
        within: pd.DataFrame,
        names: list[tuple[str, ...]],
        groups: Array,
        adjust: str,
        side: int,
    ) -> None:
        grid = within.assign(contrast=[" - ".join(name) for name in names])
        super().__init__(means._uncertainty, matrix, grid, means._weights, means._response, means._trend)
        self.adjust, self._names, self._side = adjust, names, side
        usable = ~np.isnan(self.tvalue) & (adjust != "none")
        families = (np.flatnonzero(usable & (groups == code)) for code in np.unique(groups))
        self._families = [rows for rows in families if len(rows) > 1]

    def _inverse(self, scale: str) -> Inverse | None:
        undo = super()._inverse(scale)
        return undo and undo.of_differences()

    def _described(self, undo: Inverse | None) -> pd.DataFrame:
        return self.grid.assign(contrast=[" / ".join(name) for name in self._names]) if undo else self.grid

    @cached_property
    def _largest(self) -> list[LargestT]:
        return [LargestT(self._covariance(rows), two_sided=not self._side) for rows in self._families]

    @property
    def pvalue(self) -> Array:
        raw, df = super().pvalue, self.df_denom
        statistic = self._side * self.tvalue if self._side else abs(self.tvalue)
        if self._side:
            raw = np.where(statistic > 0, raw / 2, 1 - raw / 2)
        adjusted = raw.copy()
        for i, rows in enumerate(self._families):
            if self.adjust == "tukey":
                adjusted[rows] = tukey_pvalue(statistic[rows], df[rows], _means_behind(len(rows)))
            elif self.adjust == "dunnett":
                adjusted[rows] = [self._largest[i].tail(*own) for own in zip(statistic[rows], df[rows])]
            else:
                adjusted[rows] = adjusted_pvalues(raw[rows], self.adjust)
        # Tukey's and Dunnett's tails are those of a t, which may be lighter than the fit's own reference.
        return np.clip(adjusted, raw, 1)

    def _multiplier(self, alpha: Any) -> Array:
        if not 0 < alpha < (0.5 if self._side else 1):
            raise OptionError(f"alpha must be between 0 and 1, and below 0.5 on one side, not {alpha}.")
        each = np.full(len(self.effect), float(alpha))
        for rows in self._families if self.adjust not in ("tukey", "dunnett") else ():
            each[rows] = (
                -np.expm1(np.log1p(-alpha) / len(rows)) if self.adjust == "sidak" else alpha / len(rows)
            )
        out, df = np.array(super()._multiplier(each * (1 + abs(self._side)))), self.df_denom
        if self.adjust == "tukey":
            for count in {len(rows) for rows in self._families}:
                rows = np.concatenate([rows for rows in self._families if len(rows) == count])
                out[rows] = np.fmax(out[rows], tukey_quantile(alpha, df[rows], _means_behind(count)))
        if self.adjust == "dunnett":
            for rows, largest in zip(self._families, self._largest):
                distinct, place = np.unique(df[rows], return_inverse=True)
                out[rows] = np.fmax(
                    out[rows], np.array([largest.quantile(alpha, own) for own in distinct])[place]
                )
        return out

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The lower and upper limits of simultaneous 1 − `alpha` intervals, a row each."""
        limits = super().conf_int(alpha)
        if self._side:
            limits[:, int(self._side > 0)] += self._side * np.inf
        return limits


def _means_behind(pairs: int) -> int:
    return math.ceil((1 + math.sqrt(1 + 8 * pairs)) / 2)
