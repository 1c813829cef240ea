"""What a formula makes of rows of data."""

import builtins
import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, FormulaError, listing, require_memory
from ..linalg.arrays import Array
from .bars import Group, RandomTerm
from .coding import Coding, Shape, categorical_shape, code_terms
from .columns import Column, clean, date_remedy
from .evaluator import PROVIDED, Categorical, Evaluator, find_function, memorize
from .expressions import Expression, compile_expression
from .formula import Formula, parse_terms, quote
from .frames import align, as_frame, has_column, read, read_labels, suggestion
from .text import refuse_measurements

Columns = Mapping[str, Column]


class Design:
    """Reads the variables of a formula from data, and codes them as [X y].

    The first call of `matrix` settles levels and transforms; later rows are coded the same way.
    """

    coding: Coding
    is_labelled = True
    random: tuple[RandomTerm, ...] = ()
    absorbed: tuple[Group, ...] = ()

    def __init__(self, formula: Formula, data: pd.DataFrame, namespace: Mapping[str, Any]) -> None:
        self.formula: str | None = formula.text
        self.response, self.terms = formula.response, formula.terms
        self.random, self.absorbed = formula.random, formula.absorbed
        self.variables: list[str] = []
        self.shapes: dict[str, Shape] = {}
        self.levels: dict[str, pd.Index] = {}
        self._outside: dict[str, Column] = {}
        self._categories: dict[str, Column] = {}
        #: Calls such as ``x.shift(1)``, which then serve as variables.
        self.early: dict[str, Evaluator] = {}
        self.evaluators = {e.code: self._bind(e, data, namespace) for e in formula.expressions}
        self.variables = list(
            dict.fromkeys([*self.variables, *(n for group in self.absorbed for n in group)])
        )

    @classmethod
    def of_terms(cls, text: str, data: pd.DataFrame, namespace: Mapping[str, Any]) -> "Design":
        """The design of a right-hand side alone, such as ``1 + x``. Its matrix has no response."""
        return cls(parse_terms(text, data.columns), data, namespace)

    def _bind(self, expression: Expression, data: pd.DataFrame, namespace: Mapping[str, Any]) -> Evaluator:
        """Find each name: among the columns, the caller's arrays, or the caller's other values."""
        functions = {n: own for n in expression.functions if (own := find_function(n, namespace))}
        constants: dict[str, Any] = {}
        for name in expression.variables:
            if name in self.variables or name in self.early:
                continue
            if name in expression.early:
                self.early[name] = self._bind(compile_expression(name, is_early=True), data, namespace)
            elif has_column(data, name):
                self.variables.append(name)
            elif isinstance(namespace.get(name), pd.DataFrame) and not expression.bare:
                raise FormulaError(
                    f"{expression.code} reads the frame {name}. Name columns directly: x, not {name}.x."
                )
            elif name in expression.operands and _is_per_row(namespace.get(name), data):
                self.variables.append(name)
                self._outside[name] = _outside_column(namespace[name], data, name)
            elif name in namespace and not expression.bare:
                constants[name] = _snapshot(namespace[name])
            elif expression.bare or not (name in PROVIDED or hasattr(builtins, name)):
                raise FormulaError(_unknown_name(name, expression.code, data, namespace))
        return Evaluator(expression, constants, functions)

    @property
    def names(self) -> list[str]:
        return list(self.coding.names)

    def inputs(self, factors: Iterable[str]) -> list[str]:
        """The variables from which the factors are coded."""
        used = {name for code in factors for name in self.evaluators[code].expression.variables}
        return [name for name in [*self.variables, *self.early] if name in used]

    @property
    def factors(self) -> list[str]:
        """The expressions on the right-hand side."""
        return list(dict.fromkeys(code for term in self.terms for code in term))

    @property
    def lagged(self) -> list[str]:
        """The calls whose value in a row depends on its neighbours."""
        return [code for code, evaluator in self.early.items() if evaluator.expression.uses_other_rows]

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

    def read(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        """Copy the variables of every row; `new` rows need no response."""

        def variable(name: str) -> Column:
            if name in self.early:
                sources = (n for n in self.early[name].expression.variables if n in self.variables)
                return clean(self.early[name]({n: variable(n) for n in sources}), name)
            if not new:
                return self._outside.get(name) or read(data, name)
            return read(data, name).like(self._categories.get(name))

        columns = {name: variable(name) for name in self.inputs(self.factors if new else self.evaluators)}
        return columns | self._read_absorbed(data)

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
        values = (self._evaluate(code, columns, size) for code in self.factors)
        return [value.data for value in values if isinstance(value, Categorical)]

    def matrix(self, columns: Columns, index: pd.Index, response: bool = True) -> Array:
        """[X y], or X alone, for complete rows."""
        values = {code: self.factor_values(code, columns, index) for code in self.factors}
        if not hasattr(self, "coding"):
            self._check_size(len(index))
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
            whole = _plain(self._evaluate(code, columns, size))
            if not all(self._reproduces(code, columns, rows, whole[rows]) for rows in probes):
                raise FormulaError(
                    f"In a row, {code} depends on the other rows, so it cannot be computed for new rows or "
                    "by partition. Add it to the data as a column, or use center(), standardize() or bs()."
                )

    def _reproduces(self, code: str, columns: Columns, rows: Array, expected: Array) -> bool:
        some = {name: columns[name][rows] for name in self.inputs([code])}
        try:
            got = _plain(self._evaluate(code, some, len(rows)))
        except FormulaError:
            return len(rows) == 1  # some functions cannot take a single row
        if got.shape != expected.shape or expected.dtype != float:
            return np.array_equal(got, expected)
        return np.allclose(got, expected, 1e-10, 1e-14 * abs(expected).max())

    def factor_values(self, code: str, columns: Columns, index: pd.Index) -> Array:
        """A factor's level codes, or its numbers with a column each."""
        value = self._evaluate(code, columns, len(index))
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

    def _evaluate(self, code: str, columns: Columns, size: int) -> Array | Categorical:
        value = self.evaluators[code](columns)
        if isinstance(value, Categorical):
            while isinstance(value.data, Categorical):
                inner = value.data
                contrast = inner.contrast if value.contrast is None else value.contrast
                value = Categorical(
                    inner.data, contrast, inner.levels if value.levels is None else value.levels
                )
            return Categorical(clean(_per_row(value.data, code, size), code), value.contrast, value.levels)
        if not isinstance(value, Column):
            if np.ndim(_per_row(value, code, size)) == 2:
                return np.asarray(value, float)
            value = clean(value, code)
            if value.kind == "int" and value.missing is not None:
                return value.series().to_numpy()[:, None]
        if value.kind == "date":
            raise DataError(f"{code} holds dates, which cannot be a term as they are. {date_remedy(value)}")
        if value.kind in ("float", "int"):
            return value.values.astype(float, copy=False).reshape(size, -1)
        if value.kind == "text" and code not in self.shapes and code != self.response:
            refuse_measurements(value, code)
        return Categorical(value, levels=[False, True] if value.kind == "bool" else None)

    def _learn(self, code: str, value: Array | Categorical) -> None:
        if isinstance(value, Categorical):
            given = value.levels
            self.levels[code] = value.data.used_levels() if given is None else pd.Index(list(given))
            self.shapes[code] = categorical_shape(self.levels[code], value.contrast)
        else:
            self.shapes[code] = Shape(value.shape[1])

    def _response(self, columns: Columns, index: pd.Index) -> Array:
        value = self._evaluate(self.response, columns, len(index))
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


def _is_per_row(value: Any, data: pd.DataFrame) -> bool:
    if isinstance(value, pd.Series | pd.DataFrame):
        return len(value) == len(data) or bool(data.index.isin(value.index).all())
    is_vector = isinstance(value, list | pd.Index | pd.Categorical | np.ndarray) and np.ndim(value) > 0
    return is_vector and len(value) == len(data)


def _outside_column(value: Any, data: pd.DataFrame, name: str) -> Column:
    if isinstance(value, pd.Series):
        return clean(value, name)[align(value.index, data, name)]
    if np.ndim(value) == 1:
        return clean(value, name)
    matrix = np.array(value, float)
    matrix = matrix[align(value.index, data, name)] if isinstance(value, pd.DataFrame) else matrix
    return Column(name, "float", matrix, None, np.isnan(matrix).any(axis=1))


def _snapshot(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, np.ndarray | list | dict) else value


def _unknown_name(name: str, code: str, data: pd.DataFrame, namespace: Mapping[str, Any]) -> str:
    dotted = [quote(column) for column in data.columns if str(column).startswith(name + ".")]
    if dotted and name + "." in code:
        return f"In {code}, the dot is Python's. For a column with a dot in its name, write {dotted[0]}."
    if isinstance(namespace.get(name), list | pd.Series | np.ndarray):
        return f"{name} has {np.size(namespace[name])} values, not one a row. Make it a column of the data."
    return f"The formula uses {name!r}, which is not a column. {suggestion(name, data.columns)}"


def _per_row(value: Any, code: str, size: int) -> Any:
    if np.ndim(value) not in (1, 2) or len(value) != size:
        raise FormulaError(f"{code} has shape {np.shape(value)}, not a value for each of {size} rows.")
    return value


def finite(values: Array, code: str, index: pd.Index) -> Array:
    """The values, unless some are not finite."""
    if not np.isfinite(values).all():
        rows = index[~np.isfinite(values).all(axis=1)]
        raise DataError(
            f"{code} is infinite or undefined in rows {listing(rows)}. "
            "Correct the values or the transform, or leave those rows out with subset=."
        )
    return values
