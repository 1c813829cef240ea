"""What a formula makes of rows of data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, FormulaError, listing, require_memory
from ..linalg.arrays import Array
from .bars import Group, RandomTerm
from .coding import Coding, Shape, categorical_shape, code_terms, recounted
from .columns import Column, clean, date_remedy
from .evaluator import memorize
from .formula import Formula, parse_terms
from .frames import as_frame, read_labels
from .lags import Ordering, panel_orderings
from .provided import Categorical
from .rows import Columns, per_row
from .text import refuse_measurements
from .variables import Variables


class _Implied(Categorical):
    """Labels that are categories without ``C(...)`` to say so."""


class Design(Variables):
    """Reads the variables of a formula from data, and codes them as [X y].

    The first call of `matrix` settles levels and transforms; later rows are coded the same way.
    """

    coding: Coding
    is_labelled = True
    random: tuple[RandomTerm, ...] = ()
    absorbed: tuple[Group, ...] = ()
    #: The rows of the data that settled levels and transforms, if not all. A fit may use fewer.
    taught: Array | None = None

    def __init__(self, formula: Formula, data: pd.DataFrame, namespace: Mapping[str, Any]) -> None:
        self.formula: str | None = formula.text
        self.response, self.terms = formula.response, formula.terms
        self.random, self.absorbed = formula.random, formula.absorbed
        super().__init__(formula.expressions, data, namespace)
        self.variables += [
            name for name in dict.fromkeys(chain(*self.absorbed)) if name not in self.variables
        ]
        self.shapes: dict[str, Shape] = {}
        self.levels: dict[str, pd.Index] = {}
        #: Until levels are settled, all rows of the factors whose contrasts may count to a level.
        self._counted: dict[str, Column] = {}

    @classmethod
    def of_terms(cls, text: str, data: pd.DataFrame, namespace: Mapping[str, Any]) -> Design:
        """The design of a right-hand side alone, such as ``1 + x``. Its matrix has no response."""
        return cls(parse_terms(text, data.columns), data, namespace)

    @property
    def names(self) -> list[str]:
        return list(self.coding.names)

    @property
    def factors(self) -> list[str]:
        """The expressions on the right-hand side."""
        return list(dict.fromkeys(*term for term in self.terms))

    @cached_property
    def response_lags(self) -> dict[int, int | None]:
        """The columns of X that hold other rows' responses: by how many steps, if that is all they are."""
        echoes = self._echoes(self.response) if self._fitted else set()
        lags: dict[int, int | None] = {}
        for block in self.coding.blocks if echoes else ():
            if echoes.intersection(self.inputs(block.term)):
                steps = self._steps_behind(block.term[0], self.response) if len(block.term) == 1 else None
                lags |= dict.fromkeys(range(block.columns.start, block.columns.stop), steps)
        return lags

    def frame(self, exog: Any, data: Any) -> pd.DataFrame:
        """New rows as one frame."""
        if data is not None:
            raise DataError("data= is for models built from arrays. Put every column in the new rows.")
        if isinstance(exog, pd.Series):
            return exog.to_frame() if exog.name in self.variables else exog.to_frame().T.infer_objects()
        return as_frame(exog)

    def snapshot(self, columns: Columns) -> dict[str, Column]:
        """The variables to keep with a fit, for its marginal means."""
        return dict(columns)

    def read(
        self, data: pd.DataFrame, new: bool = False, structures: Sequence[Any] | None = None
    ) -> dict[str, Column]:
        """Copy the variables of every row; `new` rows need no response. Lags follow Σ's `structures`."""
        if new:
            columns = {name: self._new(name, data) for name in self.inputs(self.factors)}
        else:
            known = self.study(data, structures)
            columns = {n: known.get(n) or self._given(n, data) for n in self.inputs(self.evaluators)}
        if not (new or self.shapes):
            self._counted = {name: columns[name] for name in self.inputs(self._with_contrasts())}
        return columns | self._read_absorbed(data)

    def _orderings_of(self, data: pd.DataFrame, structures: Sequence[Any] | None) -> list[Ordering] | None:
        orderings = super()._orderings_of(data, structures)
        if orderings == [] and self.absorbed:
            return panel_orderings(self.absorbed, data) or None
        return orderings

    def _with_contrasts(self) -> list[str]:
        expressions = {code: evaluator.expression for code, evaluator in self.evaluators.items()}
        return [code for code, e in expressions.items() if e.is_plain_category and len(e.parts) > 2]

    def _read_absorbed(self, data: pd.DataFrame) -> dict[str, Column]:
        return {absorbed_key(group): read_labels(data, group) for group in self.absorbed}

    def absorbed_labels(self, columns: Columns) -> list[Column]:
        """Each absorbed factor's level in each row, from what `read` gave."""
        return [columns[absorbed_key(group)] for group in self.absorbed]

    def memorize(self, chunks: Callable[[], Iterable[Columns]]) -> None:
        """Settle the transforms on data that come in chunks."""
        memorize([e for e in self.evaluators.values() if not e.expression.bare], chunks)

    def categories(self, columns: Columns, size: int) -> list[Column]:
        """The values of the categorical factors."""
        values = (self._evaluate(code, columns, pd.RangeIndex(size)) for code in self.factors)
        return [value.data for value in values if isinstance(value, Categorical)]

    def matrix(self, columns: Columns, index: pd.Index, response: bool = True) -> Array:
        """[X y], or X alone, for complete rows."""
        values = {code: self.factor_values(code, columns, index) for code in self.factors}
        if not hasattr(self, "coding"):
            self._check_size(len(index))
            self._index, self._counted = index, {}
            self._categories = {
                n: c[:0] for n, c in columns.items() if c.kind in ("category", "ordered", "bool")
            }
            coding = code_terms(((), *self.terms) if self.absorbed else self.terms, self.shapes)
            self.coding = coding.without_intercept() if self.absorbed else coding
        out = np.empty((len(index), len(self.coding.names) + response), order="F")
        if response:
            out[:, -1] = self._response(columns, index)
        return self.coding.fill(values, out)

    def require_rowwise(self, columns: Columns, size: int, factors: Iterable[str]) -> None:
        """Refuse a function, such as a rank, that would code other rows differently from the fitted ones."""
        probes = [
            np.arange(size - 1, -1, -3)[:50],
            *np.unique(np.linspace(size - 1, 0, 7, endpoint=False).astype(int))[:, None],
        ]
        for code in (code for code in factors if not self.evaluators[code].expression.bare):
            whole = _plain(self._evaluate(code, columns, self._index[:size]))
            if not all(self._reproduces(code, columns, rows, whole[rows]) for rows in probes):
                raise FormulaError(
                    f"In a row, {code} depends on the other rows, so it cannot be computed for new rows or "
                    "by partition. Add it to the data as a column, or use center(), standardize() or bs()."
                )

    def _reproduces(self, code: str, columns: Columns, rows: Array, expected: Array) -> bool:
        some = {name: columns[name][rows] for name in self.inputs([code])}
        try:
            got = _plain(self._evaluate(code, some, self._index[rows]))
        except FormulaError:
            return len(rows) == 1  # some functions cannot take a single row
        if got.shape != expected.shape or expected.dtype != float:
            return np.array_equal(got, expected)
        return np.allclose(got, expected, 1e-10, 1e-14 * abs(expected).max())

    def factor_values(self, code: str, columns: Columns, index: pd.Index) -> Array:
        """A factor's level codes, or its numbers with a column each."""
        value = self._evaluate(code, columns, index)
        if code not in self.shapes:
            self._learn(code, value)
        if code in self.levels:
            labels = value.data if isinstance(value, Categorical) else clean(value[:, 0], code)
            if labels.missing is not None:
                raise DataError(f"{code} gives no level in rows {listing(index[labels.missing])}.")
            return labels.positions_in(self.levels[code])
        if isinstance(value, Categorical):
            return value.data.numbers()[:, None]
        return finite(value, code, index)

    def _evaluate(self, code: str, columns: Columns, index: pd.Index) -> Array | Categorical:
        value, size = self.evaluators[code](columns, index), len(index)
        if isinstance(value, Categorical):
            while isinstance(value.data, Categorical):
                inner = value.data
                contrast = inner.contrast if value.contrast is None else value.contrast
                value = Categorical(
                    inner.data, contrast, inner.levels if value.levels is None else value.levels
                )
            if isinstance(value.data, Column) and value.data.values.ndim == 1:
                return replace(value, data=replace(value.data, name=code))
            return replace(value, data=clean(per_row(value.data, code, size), code))
        if not isinstance(value, Column):
            if np.ndim(per_row(value, code, size)) == 2:
                return np.asarray(value, float)
            value = clean(value, code)
            if value.kind == "int" and value.missing is not None:
                return np.where(value.missing, np.nan, value.values)[:, None]
        if value.kind == "date":
            raise DataError(f"{code} holds dates, which cannot be a term as they are. {date_remedy(value)}")
        if value.kind in ("float", "int"):
            return value.values.astype(float, copy=False).reshape(size, -1)
        return _Implied(value, levels=[False, True] if value.kind == "bool" else None)

    def _learn(self, code: str, value: Array | Categorical) -> None:
        if isinstance(value, Categorical):
            given = value.levels
            self.levels[code] = value.data.used_levels() if given is None else pd.Index(list(given))
            if value.data.kind == "text" and isinstance(value, _Implied):
                levels = self.levels[code]
                refuse_measurements(Column(code, "text", np.arange(len(levels)), levels), code)
            contrast = value.contrast
            if given is None and contrast is not None:
                every = self._counted.get(self.evaluators[code].expression.parts[1].key, value.data)
                contrast = recounted(contrast, every.as_levels().levels, self.levels[code], code)
            self.shapes[code] = categorical_shape(self.levels[code], contrast)
        else:
            self.shapes[code] = Shape(value.shape[1])

    def _response(self, columns: Columns, index: pd.Index) -> Array:
        value = self._evaluate(self.response, columns, index)
        if isinstance(value, Categorical):
            if value.data.kind == "bool":
                return value.data.values
            levels = value.data.used_levels()
            raise DataError(
                f"The response {self.response} holds labels ({listing(levels, 4)}), not numbers. Convert it "
                f"with pd.to_numeric, or model one level: I({self.response} == {levels.tolist()[-1]!r})."
            )
        if value.shape[1] > 1:
            raise FormulaError(
                f"The response {self.response} has {value.shape[1]} columns. Fit one at a time."
            )
        return finite(value, self.response, index)[:, 0]

    def _check_size(self, rows: int) -> None:
        widths = {code: len(s.levels) if s.levels else s.width for code, s in self.shapes.items()}
        if max(widths.values(), default=0) > 10:
            p = sum(float(np.prod([widths[code] for code in term])) for term in self.terms)
            remedy = "Absorb a factor with very many levels, as in 'y ~ x | g', or make it random: (1 | g)."
            require_memory(2 * rows * p + 6 * p**2, f"A design of {rows:,} rows and {p:,.0f} columns", remedy)


def absorbed_key(group: Group) -> str:
    """The name of an absorbed factor among the variables."""
    return "| " + ":".join(group)


def _plain(value: Array | Categorical) -> Array:
    return np.asarray(value.data.labels(), object) if isinstance(value, Categorical) else value


def finite(values: Array, code: str, index: pd.Index) -> Array:
    """The values, unless some are not finite."""
    if not np.isfinite(values).all():
        rows = index[~np.isfinite(values).all(axis=1)]
        raise DataError(
            f"{code} is infinite or undefined in rows {listing(rows)}. "
            "Correct the values or the transform, or leave those rows out with subset=."
        )
    return values
