"""Where the names in a formula come from, and their values in fitted and new rows."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import FormulaError
from .columns import Column, any_missing, clean
from .early import Early, Study, inputs
from .evaluator import Evaluator
from .expressions import Expression
from .formula import quote
from .frames import align, has_column, read, suggestion
from .lags import Lag, Ordering, sigma_orderings
from .provided import PROVIDED, find_function
from .rows import Rows, absent, agree

#: How far back a call such as ``y.shift(k)`` is recognised as a plain lag.
_LONGEST_SHIFT = 24


class Variables:
    """The columns that some expressions read, and the early parts that serve as columns too."""

    #: All rows of the data, if there are lags, for new rows to look back at.
    _fitted: Rows | None = None
    _orderings: list[Ordering] | None = None
    _is_studied = False

    def __init__(
        self, expressions: Iterable[Expression], data: pd.DataFrame, namespace: Mapping[str, Any]
    ) -> None:
        self.variables: list[str] = []
        self.early: dict[str, Early | Lag] = {}
        #: The caller's own arrays that have a value for each row.
        self.outside: dict[str, Column] = {}
        self._categories: dict[str, Column] = {}
        self.evaluators = {e.code: self._bind(e, data, namespace) for e in expressions}

    def _bind(self, expression: Expression, data: pd.DataFrame, namespace: Mapping[str, Any]) -> Evaluator:
        """Find each name: among the columns, the caller's arrays, or the caller's other values."""
        functions = {n: own for n in expression.functions if (own := find_function(n, namespace))}
        constants: dict[str, Any] = {}
        for name in expression.variables:
            if name in self.variables:
                continue
            if has_column(data, name):
                self.variables.append(name)
            elif isinstance(namespace.get(name), pd.DataFrame) and not expression.bare:
                raise FormulaError(
                    f"{expression.code} reads the frame {name}. Name columns directly: x, not {name}.x."
                )
            elif name not in expression.tables and _is_per_row(namespace.get(name), data):
                self.variables.append(name)
                self.outside[name] = _outside_column(namespace[name], data, name)
            elif name in namespace and not expression.bare:
                constants[name] = _snapshot(namespace[name])
            elif expression.bare or not (name in PROVIDED or hasattr(builtins, name)):
                raise FormulaError(_unknown_name(name, expression.code, data, namespace))
        return Evaluator(expression, constants, functions)

    @property
    def namespace(self) -> dict[str, Any]:
        """What the expressions took from their caller: functions, values, and columns for the same rows."""
        taken = (own.constants | own.functions for own in self.evaluators.values())
        return {name: value for own in taken for name, value in own.items()} | self.outside

    def inputs(self, factors: Iterable[str]) -> list[str]:
        """The variables from which the factors are coded."""
        known = dict.fromkeys([*self.variables, *self.early])
        used = {*inputs(self.evaluators[code].expression, known) for code in factors}
        return [name for name in known if name in used]

    @property
    def lagged(self) -> list[str]:
        """The calls whose value in a row depends on its neighbours."""
        return [code for code, early in self.early.items() if not early.is_rowwise]

    @property
    def needs_study(self) -> bool:
        """Whether some expression may look at other rows or at gaps, and `study` has yet to say."""
        return not self._is_studied and not all(own.is_plain for own in self.evaluators.values())

    def study(self, data: pd.DataFrame, structures: Sequence[Any] | None = None) -> dict[str, Column]:
        """Find the early parts of the formula. Σ's `structures` say how rows follow each other.

        Returns the columns that were read or computed on the way.
        """
        if not self.needs_study or not len(data):
            return {}
        orderings = self._orderings_of(data, structures)
        study = Study({n: self._given(n, data) for n in self.variables}, data, orderings)
        for evaluator in self.evaluators.values():
            study.of(evaluator)
        self.early, self._is_studied = study.found, True
        if self.lagged:
            self._fitted, self._orderings = study.rows, orderings
        return study.columns

    def _orderings_of(self, data: pd.DataFrame, structures: Sequence[Any] | None) -> list[Ordering] | None:
        """The orders that lags may follow; None if the model does not say."""
        return None if structures is None else sigma_orderings(structures)

    def _given(self, name: str, data: pd.DataFrame) -> Column:
        if early := self.early.get(name):
            return early(Rows({n: self._given(n, data) for n in early.columns}, data.index))
        return self.outside.get(name) or read(data, name)

    def _new(self, name: str, data: pd.DataFrame, may_lack: bool = False) -> Column:
        if early := self.early.get(name):
            # A forecast needs no value of what is only looked back at, such as the response.
            may_lack |= isinstance(early, Lag) and not early.is_difference
            columns = {n: self._new(n, data, may_lack) for n in early.inputs}
            columns |= {n: read(data, n) for n in early.columns if n not in columns}
            return early(Rows(columns, data.index), self._fitted)
        if may_lack and not has_column(data, name):
            return absent(name, len(data))
        return read(data, name).like(self._categories.get(name))

    def _echoes(self, code: str) -> set[str]:
        """The early parts that hold other rows' values of an expression's first column."""
        sources = {next(n for n in self.evaluators[code].expression.variables if n in self.variables)}
        echoes: set[str] = set()
        for name, early in self.early.items():
            if sources.intersection(early.inputs):
                sources.add(name)
                if early.is_ordered or echoes.intersection(early.inputs):
                    echoes.add(name)
        return echoes

    def _steps_behind(self, code: str, leader: str) -> int | None:
        """By how many steps one expression lags another, if it is nothing more."""
        name = self.evaluators[code].expression.key
        if (early := self.early.get(name)) is None or self._fitted is None:
            return None
        ordering = early.ordering if isinstance(early, Lag) else (self._orderings or [Ordering()])[0]
        lag = Lag(code, self.evaluators[leader], tuple(self.inputs([leader])), 1, False, ordering)
        lag, column = lag.learn(self._fitted), self._fitted.columns[name]
        gaps = any_missing([column], len(column))
        for steps in [early.steps] if isinstance(early, Lag) else range(1, _LONGEST_SHIFT + 1):
            if (gaps | agree(column, replace(lag, steps=steps)(self._fitted))).all():
                return steps
        return None


def _is_per_row(value: Any, data: pd.DataFrame) -> bool:
    if isinstance(value, Column):
        return len(value) == len(data)
    if isinstance(value, pd.Series | pd.DataFrame):
        return len(value) == len(data) or bool(data.index.isin(value.index).all())
    is_vector = isinstance(value, list | pd.Index | pd.Categorical | np.ndarray) and np.ndim(value) > 0
    return is_vector and len(value) == len(data)


def _outside_column(value: Any, data: pd.DataFrame, name: str) -> Column:
    if isinstance(value, Column):
        return value
    if isinstance(value, pd.Series):
        return clean(value, name)[align(value.index, data, name)]
    if np.ndim(value) == 1:
        return clean(value, name)
    matrix = np.array(value, float)
    matrix = matrix[align(value.index, data, name)] if isinstance(value, pd.DataFrame) else matrix
    return Column(name, "float", matrix, None, np.isnan(matrix).any(axis=1))


def _snapshot(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | list | dict | set | pd.Series) else value


def _unknown_name(name: str, code: str, data: pd.DataFrame, namespace: Mapping[str, Any]) -> str:
    dotted = [quote(column) for column in data.columns if str(column).startswith(name + ".")]
    if dotted and name + "." in code:
        return f"In {code}, the dot is Python's. For a column with a dot in its name, write {dotted[0]}."
    if isinstance(namespace.get(name), list | pd.Series | np.ndarray):
        return f"{name} has {np.size(namespace[name])} values, not one a row. Make it a column of the data."
    return f"The formula uses {name!r}, which is not a column. {suggestion(name, data.columns)}"
