"""Estimated marginal means, and differences between them."""

import itertools
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import Column, Names, clean, name_list
from ..data.design import Design
from ..data.frames import suggestion
from ..errors import FormulaError, OptionError, choose, listing
from ..estimation.sample import Sample
from ..linalg.arrays import Array
from .contrasts import Contrasts
from .distributions import t_quantile, tukey_pvalue, tukey_quantile
from .uncertainty import Uncertainty


def reference_grid(
    uncertainty: Uncertainty, design: Design, factors: Names, at: Mapping[str, Any]
) -> tuple[pd.DataFrame, Array]:
    """Each combination of the factors, and its row of X averaged over all the other variables."""
    if design.formula is None:
        raise FormulaError("Marginal means need to know the factors. Build the model with from_formula.")
    names, variables = name_list(factors), design.inputs(design.factors)
    for name in [*names, *at]:
        if name not in variables:
            raise FormulaError(
                f"{name!r} is not a variable of the formula. {suggestion(str(name), variables)}"
            )
    values = _typical_values(uncertainty, design, variables)
    for name, given in at.items():
        values[name] = clean(pd.Series(given if np.ndim(given) else [given]), name)
    count = math.prod(len(values[name]) for name in names)
    if len(set(names)) < len(names) or not all(map(len, values.values())):
        raise OptionError("Name each factor once, and give each variable of at= at least one value.")
    # A factor made from a number, such as the month of a date, has its levels weighted equally too,
    # unless that number has a value of its own: from at=, or as a covariate elsewhere in the formula.
    held = {*names, *at, *design.inputs(code for code in design.factors if code not in design.levels)}
    held |= {name for name, column in values.items() if len(column) > 1}
    derived = {code for code in design.levels if held.isdisjoint(design.inputs([code]))}
    matrix = np.empty((count, len(design.names)))
    for term in design.terms:
        direct = [code for code in term if code not in derived]
        grid = _product({name: values[name] for name in dict.fromkeys([*names, *design.inputs(direct)])})
        index = pd.RangeIndex(len(next(iter(grid.values()))) if grid else 1)
        columns, coding = design.coding.only(term)
        coded = {code: design.factor_values(code, grid, index) for code in direct}
        for code in derived.intersection(term):
            coded[code] = np.full((len(index), len(design.levels[code])), 1 / len(design.levels[code]))
        rows = coding.fill(coded, np.empty((len(index), len(coding.names))))
        matrix[:, columns] = rows.reshape(count, len(index) // count, len(coding.names)).mean(axis=1)
    grid = _product({name: values[name] for name in names})
    return pd.DataFrame({name: column.labels() for name, column in grid.items()}, range(count)), matrix


def _product(values: Mapping[Any, Column]) -> dict[Any, Column]:
    positions = np.indices([len(column) for column in values.values()])
    return {name: column[own.ravel()] for (name, column), own in zip(values.items(), positions)}


def _typical_values(uncertainty: Uncertainty, design: Design, variables: list[str]) -> dict[Any, Column]:
    """The levels of the factors, and the means of the covariates."""
    data = uncertainty.fit.data
    sample = data.head.selection.variables
    coded = [code for code in design.levels if design.evaluators[code].expression.is_plain_category]
    factors = [
        n for n in variables if sample[n].kind not in ("float", "int", "date") or n in design.inputs(coded)
    ]
    covariates = [name for name in variables if name not in factors]
    values = {name: sample[name].distinct() for name in factors}
    for name, totals in zip(covariates, zip(*data.map(partial(_totals, covariates)))):
        mean = np.sum(totals, axis=0, keepdims=True) / data.nobs
        dates = sample[name].values
        if sample[name].kind == "date":
            values[name] = Column(
                name, "date", dates[:1] + np.rint(mean - dates.asi8[0]).astype(np.int64) * _tick(dates)
            )
        else:
            values[name] = Column(name, "float", mean)
    return values


def _tick(dates: pd.Index) -> Any:
    return 1 if isinstance(dates, pd.PeriodIndex) else np.timedelta64(1, dates.unit)


def _totals(names: list[str], sample: Sample) -> list[Array]:
    columns = (sample.selection.variables[name] for name in names)
    return [(c.values.asi8 if c.kind == "date" else c.values).sum(axis=0, dtype=float) for c in columns]


class _Labelled(Contrasts):
    """Contrasts whose rows are described by the columns of a frame."""

    def __init__(self, uncertainty: Uncertainty, matrix: Array, grid: pd.DataFrame) -> None:
        super().__init__(uncertainty, matrix, grid.index)
        self.grid = grid

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The labels of each row, then ``estimate, se, df, statistic, pvalue, lower, upper``."""
        return pd.concat([self.grid, super().summary_frame(alpha)], axis=1)

    summary = summary_frame


class Differences(_Labelled):
    """Differences between marginal means. P-values and intervals are adjusted within each family."""

    def __init__(
        self, uncertainty: Uncertainty, matrix: Array, grid: pd.DataFrame, family: Array, adjust: str
    ) -> None:
        super().__init__(uncertainty, matrix, grid)
        self.adjust = adjust
        usable = ~np.isnan(self.effect)
        self._families = [np.flatnonzero(usable & (family == code)) for code in np.unique(family[usable])]

    @property
    def pvalue(self) -> Array:
        adjusted = super().pvalue
        for rows in self._families:
            raw, count = adjusted[rows], len(rows)
            if self.adjust == "tukey":
                adjusted[rows] = tukey_pvalue(self.tvalue[rows], self.df_denom[rows], _means_behind(count))
            elif self.adjust == "bonferroni":
                adjusted[rows] = count * raw
            elif self.adjust == "holm":
                order = np.argsort(raw)
                adjusted[rows[order]] = np.maximum.accumulate(raw[order] * np.arange(count, 0, -1))
        return np.minimum(adjusted, 1)

    def _multiplier(self, alpha: float) -> Array:
        out = super()._multiplier(alpha)
        for count in {len(rows) for rows in self._families} if self.adjust != "none" else ():
            rows = np.concatenate([rows for rows in self._families if len(rows) == count])
            df = self.df_denom[rows]
            is_tukey = self.adjust == "tukey"
            out[rows] = (
                tukey_quantile(alpha, df, _means_behind(count)) if is_tukey else t_quantile(alpha / count, df)
            )
        return out


def _means_behind(pairs: int) -> int:
    return math.ceil((1 + math.sqrt(1 + 8 * pairs)) / 2)


class Means(_Labelled):
    """Marginal means: the model's predictions, averaged equally over the other factors."""

    def contrast(
        self,
        method: str = "pairwise",
        by: Names | None = None,
        adjust: str | None = "auto",
        control: Any = None,
    ) -> Differences:
        """Differences between the means.

        Parameters
        ----------
        method : {"pairwise", "control"}
            Each level minus each later one, or each level minus the control.
        by : str or list of str, optional
            Compare within each level of these factors. Each is a family of its own for `adjust`.
        adjust : {"auto", "tukey", "holm", "bonferroni", "none"} or None
            ``"auto"`` is Tukey's for pairwise differences and Holm's against a control. Holm's has no
            intervals of its own, and gets Bonferroni's.
        control : optional
            The control level, or a tuple of levels; by default the first.

        Returns
        -------
        Differences
        """
        is_pairwise = choose("method", method, ("pairwise", "control")) == "pairwise"
        adjust = choose("adjust", adjust or "none", ("auto", "tukey", "holm", "bonferroni", "none"))
        adjust = ("tukey" if is_pairwise else "holm") if adjust == "auto" else adjust
        if (adjust == "tukey" and not is_pairwise) or (control is not None and is_pairwise):
            raise OptionError(
                "adjust='tukey' belongs to method='pairwise', and control= to method='control'."
            )
        within = [] if by is None else name_list(by)
        compared = [name for name in self.grid if name not in within]
        if not compared or any(name not in self.grid for name in within):
            raise OptionError(f"by must be some, but not all, of the means' factors: {listing(self.grid)}.")
        levels = list(self.grid[compared].itertuples(index=False, name=None))
        family = (
            self.grid.groupby(within, sort=False).ngroup().to_numpy()
            if within
            else np.zeros(len(levels), int)
        )
        pairs: list[tuple[int, int]] = []
        for rows in (np.flatnonzero(family == code).tolist() for code in np.unique(family)):
            if is_pairwise:
                pairs += itertools.combinations(rows, 2)
            else:
                base = rows[0] if control is None else _find(control, rows, levels)
                pairs += [(row, base) for row in rows if row != base]
        first, second = np.array(pairs, np.intp).reshape(-1, 2).T
        grid = self.grid[within].iloc[first].reset_index(drop=True)
        grid["contrast"] = [" - ".join(" ".join(map(str, levels[i])) for i in pair) for pair in pairs]
        return Differences(
            self._uncertainty, self._matrix[first] - self._matrix[second], grid, family[first], adjust
        )


def _find(control: Any, rows: list[int], levels: list[tuple]) -> int:
    for row in rows:
        if levels[row] == tuple(name_list(control)):
            return row
    raise OptionError(
        f"Unknown control={control!r}. Choose from {listing(' '.join(map(str, levels[r])) for r in rows)}."
    )
