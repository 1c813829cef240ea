"""The rows of X whose predictions are marginal means, or their slopes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import Column, Names, clean, name_list
from ...data.design import Design
from ...data.frames import suggestion
from ...errors import FormulaError, OptionError, choose, listing
from ...estimation.fit import Fit
from ...estimation.sample import Dataset, Sample
from ...linalg.arrays import Array
from ...linalg.differences import slopes
from . import averaging
from .absorbed_means import level_weights
from .averaging import Cells

MEAN = None  # as a factor of cells: the mean to which each belongs


def reference_grid(
    fit: Fit,
    design: Design,
    factors: Names,
    at: Mapping[str, Any] | None,
    weights: str,
    trend: str | None,
) -> tuple[Array, pd.DataFrame, Array | None]:
    """A row of X for each mean, or for each slope in `trend`; its levels; and the weights for `WithLevel`."""
    if design.formula is None:
        raise FormulaError("Marginal means need to know the factors. Build the model with from_formula.")
    at = {} if at is None else dict(at)
    is_levelled = bool(design.absorbed) and trend is None
    if is_levelled and (
        own := [n for n in [*name_list(factors), *at] if any(n in g for g in design.absorbed)]
    ):
        raise OptionError(
            f"Means average over the absorbed factors. For means by {own[0]}, write it as a term: "
            f"C({own[0]}). See also absorbed_effects()."
        )
    grid = ReferenceGrid(fit.data, design, factors, at, weights)
    matrix = grid.matrix() if trend is None else grid.slope_matrix(trend)
    if not is_levelled:
        return matrix, grid.labels, None
    return (
        np.column_stack([matrix, np.ones(len(matrix))]),
        grid.labels,
        level_weights(fit, weights != "equal"),
    )


class ReferenceGrid:
    """Each combination of some factors, with the weights that average over all other variables."""

    def __init__(
        self, data: Dataset, design: Design, factors: Names, at: Mapping[str, Any], weights: str
    ) -> None:
        self.data, self.design, names = data, design, name_list(factors)
        for name in [*names, *at]:
            self._require_variable(name)
        if len(set(names)) < len(names):
            raise OptionError("Name each factor once.")
        self.levels, means = _typical_values(data, design)
        self.values = self.levels | means | {name: self._given(name, value) for name, value in at.items()}
        # A factor made from a number, such as the month of a date, is averaged over like any other,
        # unless that number has a value of its own: from at=, or as a covariate elsewhere in the formula.
        held = {*names, *at, *self.levels}
        held |= {*design.inputs(code for code in design.factors if code not in design.levels)}
        self.derived = [
            c for c in design.factors if c in design.levels and held.isdisjoint(design.inputs([c]))
        ]
        sizes = {name: len(own) for name, own in self.values.items()}
        sizes |= {code: len(design.levels[code]) for code in self.derived}
        self._weigh(names, sizes, choose("weights", weights, ("equal", "proportional")) == "proportional")

    def _require_variable(self, name: Any) -> None:
        variables = self.design.inputs(self.design.factors)
        if name not in variables:
            raise FormulaError(
                f"{name!r} is not a variable of the formula. {suggestion(str(name), variables)}"
            )

    def _given(self, name: str, value: Any) -> Column:
        column, fitted = clean(pd.Series(value if np.ndim(value) else [value]), name), self.levels.get(name)
        if not len(column) or column.missing is not None or not column.labels().is_unique:
            raise OptionError(f"at= must give {name} one or more distinct values, none of them missing.")
        if fitted is None:
            return column
        is_flag = fitted.kind == "bool" and column.kind in ("int", "float")
        return fitted[(column.like(fitted) if is_flag else column).positions_in(fitted.labels())]

    def _sources(self, term: tuple[str, ...]) -> list[str]:
        """The variables and derived factors that decide a term's columns."""
        return [c for c in term if c in self.derived] + self.design.inputs(
            c for c in term if c not in self.derived
        )

    def _weigh(self, names: list[Any], sizes: dict[str, int], is_proportional: bool) -> None:
        """Set `by`, the `rows` of its combinations, and independent `mixtures` of the other variables."""
        counts, parents = Cells.uniform({}), {}
        if len(self.levels) + len(self.derived) > (not is_proportional):
            counts = Cells.stacked(self.data.map(partial(_counts, self.design, self.levels, self.derived)))
            parents = averaging.nesting(counts, [self._sources(term) for term in self.design.terms])
        self.by = averaging.with_parents(names, parents)
        nested = averaging.with_parents([name for name in parents if parents[name]], parents)
        self.mixtures = averaging.nests(self._chosen(counts, nested), parents, self.by) if nested else []
        crossed = Cells.uniform({name: sizes[name] for name in self.by})
        rows = reduce(Cells.join, (nest.distinct(self.by) for nest in self.mixtures), crossed)
        self.rows = Cells(rows.levels | {MEAN: np.arange(len(rows))}, np.ones(len(rows)))
        if is_proportional and parents:
            self.mixtures = [averaging.proportional(self._chosen(counts, list(parents)), parents, self.by)]
        covered = {*self.by, *(*mixture.levels for mixture in self.mixtures)}
        self.mixtures += [Cells.uniform({name: size}) for name, size in sizes.items() if name not in covered]

    def _chosen(self, counts: Cells, names: list[str]) -> Cells:
        """These factors' counts, with positions among the levels that at= keeps."""
        counts = counts.margin(names)
        for name in self.levels.keys() & names:
            positions = (
                self.values[name].labels().get_indexer(self.levels[name].labels())[counts.levels[name]]
            )
            counts = Cells(counts.levels | {name: positions}, counts.weights)[positions >= 0]
        if not len(counts):
            raise OptionError("No row of the data has the combination of levels that at= asks for.")
        return counts

    @property
    def labels(self) -> pd.DataFrame:
        """The levels that each mean is for."""
        levels = {n: self.design.levels[n] if n in self.derived else self.values[n].labels() for n in self.by}
        return pd.DataFrame({n: own[self.rows.levels[n]] for n, own in levels.items()}, range(len(self.rows)))

    @cached_property
    def _cells(self) -> list[Cells]:
        """For each term, the cells over which each mean averages it."""
        out = []
        for sources in map(self._sources, self.design.terms):
            averaged = {*sources} - {*self.by}
            used = (own.margin([*sources, *self.by]) for own in self.mixtures if averaged & own.levels.keys())
            out.append(reduce(Cells.join, used, self.rows))
        return out

    def matrix(self, moved: Mapping[str, Column] | None = None) -> Array:
        """The averaged rows of X. The values of covariates that are `moved` leave their categories alone."""
        design = self.design
        matrix = np.zeros((len(self.rows), len(design.names)))
        for term, cells in zip(design.terms, self._cells):
            coded, positions, index = {}, cells.levels, pd.RangeIndex(len(cells))
            for code in term:
                if code in self.derived:
                    coded[code] = positions[code]
                    continue
                values = self.values if code in design.levels else {**self.values, **(moved or {})}
                columns = {name: values[name][positions[name]] for name in design.inputs([code])}
                coded[code] = design.factor_values(code, columns, index)
            place, coding = design.coding.only(term)
            rows = coding.fill(coded, np.empty((len(index), len(coding.names))))
            np.add.at(matrix[:, place], positions[MEAN], cells.weights[:, None] * rows)
        return matrix

    def slope_matrix(self, name: str) -> Array:
        """The derivative of `matrix` in a covariate."""
        self._require_variable(name)
        design, column = self.design, self.data.head.selection.variables[name]
        numeric = design.inputs(code for code in design.factors if code not in design.levels)
        if name in self.levels or name not in numeric or column.kind == "date" or np.ndim(column.values) > 1:
            covariates = [n for n in numeric if n not in self.levels and self.values[n].kind != "date"]
            raise OptionError(
                f"trend must name a numeric covariate: {listing(covariates) or 'there is none'}."
            )
        x, seen = self.values[name].numbers(), np.unique(column.numbers())
        # Short beside the spacing of the data near x, and a power of two, which adds to x without rounding.
        near = np.quantile(abs(seen - x[:, None]), 0.1, axis=1).min() or 1.0
        step = 2.0 ** round(np.log2(max(1e-4 * near, 1e3 * np.spacing(abs(x).max()))))
        # At the ends of the data a spline ends too: there the slope is extrapolated from inside.
        inward = step * (1.0 * (abs(x - seen[0]) < step) - (abs(x - seen[-1]) < step))

        def at(values: Array) -> Array:
            return self.matrix({name: replace(self.values[name], kind="float", values=values)})

        inner, further = (slopes(at, x + k * inward, np.ones((1, len(x))), step)[0] for k in (1, 2))
        return 2 * inner - further


def _counts(design: Design, levels: Mapping[str, Column], derived: list[str], sample: Sample) -> Cells:
    """How often each combination of the factors occurs."""
    variables, index = sample.selection.variables, sample.selection.index
    positions = {name: variables[name].positions_in(own.labels()) for name, own in levels.items()}
    positions |= {code: design.factor_values(code, variables, index) for code in derived}
    return Cells(positions, np.ones(len(index))).margin(positions)


def _typical_values(data: Dataset, design: Design) -> tuple[dict[str, Column], dict[str, Column]]:
    """The levels of the variables that are factors, and the means of the others."""
    sample, variables = data.head.selection.variables, design.inputs(design.factors)
    coded = design.inputs(
        code for code in design.levels if design.evaluators[code].expression.is_plain_category
    )
    factors = [n for n in variables if sample[n].kind not in ("float", "int", "date") or n in coded]
    covariates, means = [name for name in variables if name not in factors], {}
    for name, totals in zip(covariates, zip(*data.map(partial(_totals, covariates)))):
        mean, dates = np.sum(totals, axis=0, keepdims=True) / data.nobs, sample[name].values
        if sample[name].kind == "date":
            ticks = np.rint(mean - dates.asi8[0]).astype(np.int64)
            means[name] = Column(name, "date", dates[:1] + ticks * _tick(dates))
        else:
            means[name] = Column(name, "float", mean)
    return {name: sample[name].distinct() for name in factors}, means


def _tick(dates: pd.Index) -> Any:
    return 1 if isinstance(dates, pd.PeriodIndex) else np.timedelta64(1, dates.unit)


def _totals(names: list[str], sample: Sample) -> list[Array]:
    columns = (sample.selection.variables[name] for name in names)
    return [(c.values.asi8 if c.kind == "date" else c.values).sum(axis=0, dtype=float) for c in columns]
