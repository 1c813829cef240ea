"""The values of a formula's expressions.

An expression has the value that it has in pandas, except that arithmetic never overflows and booleans
add as 0 and 1.
"""

import builtins
import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..errors import FormulaError, GLSError
from .arithmetic import exactly, numbers_or_operand, operand, widened
from .expressions import Expression
from .provided import PROVIDED, REPLACED, Categorical, is_stateful
from .rows import Columns


def caller_namespace(eval_env: Any, depth: int) -> Mapping[str, Any]:
    """The names visible `eval_env` frames above the caller `depth` frames up, as patsy finds them."""
    return patsy.EvalEnvironment.capture(eval_env, reference=depth + 1).namespace


class _Memorized(Exception):
    """A transform has seen this chunk, and must see the rest before the expression can go on."""


@dataclass
class Evaluator:
    """Evaluates an expression, and remembers what it learnt from the fitted rows.

    That is the state of transforms such as ``center``, and each call that sums the rows up in one value,
    such as ``x.mean()``, so that new rows are coded like the old. A column may stand in for any node.
    """

    expression: Expression
    constants: dict[str, Any]
    functions: dict[str, Callable]
    memory: dict[str, Any] = field(default_factory=dict)
    pending: dict[str, Any] | None = None

    def of(self, node: Expression) -> Evaluator:
        """An evaluator of one of its nodes, which has learnt nothing."""
        return Evaluator(node, self.constants, self.functions)

    def __call__(self, columns: Columns, index: pd.Index) -> Any:
        """The value, with any rows in the order of `index`."""
        if self.expression.key in columns:
            return columns[self.expression.key]
        return in_order(self.raw(columns, index), index, self.expression.code)

    def raw(self, columns: Columns, index: pd.Index) -> Any:
        """The value as pandas gives it."""
        code = self.expression.code
        try:
            with np.errstate(all="ignore"):
                return self._value(self.expression, columns, index)
        except GLSError, _Memorized:
            raise
        except NotImplementedError as error:  # patsy's way to say this
            raise FormulaError(
                f"{code} cannot reach beyond its knots. Set lower_bound= and upper_bound=."
            ) from error
        except Exception as error:
            raise FormulaError(f"{code} cannot be evaluated: {type(error).__name__}: {error}") from error

    def callee(self, node: Expression) -> Any:
        """The function that a node calls, if that is known without the data."""
        head = node.parts[0] if node.role in ("call", "method") else node
        if node.role == "call" and head.role == "function":
            return self._named(head)
        if node.role == "method" and head.bare and isinstance(module := self._named(head), ModuleType):
            return getattr(module, node.name, None)
        return None

    def is_harmless(self, node: Expression) -> bool:
        """Whether a node itself is known to look at no other row and at no gap."""
        if node.role not in ("call", "method"):
            return node.role not in ("subscript", "scope")
        function = self.callee(node)
        if isinstance(function, np.ufunc):
            return function.nin == 1 and function not in (np.isnan, np.isfinite, np.isnat)
        is_patsys = getattr(function, "__module__", "").startswith("patsy")
        return function is Categorical or is_patsys or is_stateful(function)

    @property
    def is_plain(self) -> bool:
        """Whether all its nodes are harmless, so that it needs no study."""
        return not self.expression.parts or all(map(self.is_harmless, self.expression.walk()))

    @cached_property
    def _takes_arrays(self) -> bool:
        """Whether NumPy, which is much quicker on few rows, gives numbers what pandas would."""
        roles = {node.role for node in self.expression.walk()}
        is_logical = "&" in self.expression.code or "|" in self.expression.code
        return self.is_plain and "other" not in roles and not (is_logical or self.functions)

    def _named(self, node: Expression) -> Any:
        own = self.functions if node.role == "function" else self.constants
        return own.get(node.name, PROVIDED.get(node.name, getattr(builtins, node.name, None)))

    def _value(self, node: Expression, columns: Columns, index: pd.Index) -> Any:
        if node.role != "function" and node.key in columns:
            return (numbers_or_operand if self._takes_arrays else operand)(columns[node.key], index)
        if node.role in ("variable", "function"):
            return self._named(node)
        if node.code in self.memory and not hasattr(self.memory[node.code], "memorize_chunk"):
            return self.memory[node.code]
        if node.is_plain_category and node.parts[1].key in columns and self.callee(node) is Categorical:
            settings = [self._value(part, columns, index) for part in node.parts[2:]]
            args, kwargs = node.apply(columns[node.parts[1].key], *settings)
            return Categorical(*args, **kwargs)
        values = [self._value(part, columns, index) for part in node.parts]
        if node.role in ("call", "method"):
            value = self._call(node, values, columns, index)
        else:
            value = exactly(node.apply, values) if node.role == "arithmetic" else node.apply(*values)
        # Labels that come from a lookup, or from nowhere, do not say which row a value belongs to.
        if isinstance(value, pd.Series) and len(value) == len(index) and value.index is not index:
            is_looked_up = node.role == "subscript" and not _has_index(values[0], index)
            is_counted = isinstance(value.index, pd.RangeIndex) and value.index.equals(
                pd.RangeIndex(len(index))
            )
            if is_looked_up or (is_counted and (node.role == "call" or self.callee(node))):
                return value.set_axis(index)
        return value

    def _call(self, node: Expression, values: list, columns: Columns, index: pd.Index) -> Any:
        function = getattr(values[0], node.name) if node.role == "method" else values[0]
        function = REPLACED.get(id(function), function)
        if function is Categorical or is_stateful(function):
            values = [in_order(value, index, node.code) for value in values[1:]]
            if function is not Categorical:
                return self._transform(node, function, [widened(value) for value in values], len(index))
            args, kwargs = node.apply(*values)
            return Categorical(*args, **kwargs)
        invoke, owner = partial(_invoke, node), node.parts[0]
        if isinstance(values[0], pd.api.typing.SeriesGroupBy) and owner.role == "method":
            # The integers that may overflow are those of the column that was grouped.
            grouped, *keys = (self._value(part, columns, index) for part in owner.parts)
            invoke, values = partial(_invoke_by_group, node, keys), [grouped, *values[1:]]
        value = exactly(invoke, values, "biu")
        if (
            function is not len
            and pd.api.types.is_scalar(value)
            and any(p.key in columns for p in node.walk())
        ):
            if self.pending is not None:
                raise FormulaError(
                    f"{self.expression.code} takes a {node.name} over rows that are in separate partitions. "
                    "Compute it first, or use center() or standardize()."
                )
            self.memory[node.code] = value
        return value

    def _transform(self, node: Expression, function: Any, values: list, size: int) -> Any:
        """A stateful transform, which learns from the rows that have values."""
        if node.code not in self.memory:
            transform = function.__patsy_stateful_transform__()
            transform = transform if self.pending is None else self.pending.setdefault(node.code, transform)
            args, kwargs = node.apply(*(_known(value, size) for value in values))
            transform.memorize_chunk(*args, **kwargs)
            if self.pending is not None:
                raise _Memorized
            transform.memorize_finish()
            self.memory[node.code] = transform
        args, kwargs = node.apply(*values)
        return self.memory[node.code].transform(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        # Modules do not pickle, and patsy's transforms and contrasts refuse to, though their state is plain.
        constants, memory = (
            {k: _portable(v) for k, v in own.items()} for own in (self.constants, self.memory)
        )
        return {**vars(self), "constants": constants, "memory": memory, "pending": None}


def _invoke(node: Expression, head: Any, *values: Any) -> Any:
    args, kwargs = node.apply(*values)
    return (getattr(head, node.name) if node.role == "method" else head)(*args, **kwargs)


def _invoke_by_group(node: Expression, keys: list, grouped: Any, *values: Any) -> Any:
    return _invoke(node, _invoke(node.parts[0], grouped, *keys), *values)


def _known(value: Any, size: int) -> Any:
    is_column = isinstance(value, pd.Series | np.ndarray) and value.shape == (size,)
    return value[~gaps] if is_column and (gaps := pd.isna(value)).any() else value


def _has_index(value: Any, index: pd.Index) -> bool:
    return isinstance(value, pd.Series) and value.index.equals(index)


def in_order(value: Any, index: pd.Index, code: str) -> Any:
    """Put a Series that comes sorted, or by group, back in the order of the rows."""
    if not isinstance(value, pd.Series | pd.DataFrame) or len(value) != len(index):
        return value
    labels = value.index
    if labels.nlevels > index.nlevels:  # a groupby puts its keys first
        labels = labels.droplevel(list(range(labels.nlevels - index.nlevels)))
    if labels.equals(index):
        return value
    if labels.is_unique and index.is_unique and (positions := labels.get_indexer(index)).min() >= 0:
        return value.iloc[positions]
    raise FormulaError(
        f"The labels of {code} cannot be matched to the rows. Give the data a unique index, or add "
        ".to_numpy() if the values are in the order of the rows."
    )


def _portable(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _Module(value.__name__)
    is_patsys = hasattr(value, "memorize_chunk") or hasattr(value, "code_with_intercept")
    return _State(value) if is_patsys and not isinstance(value, type) else value


def memorize(evaluators: list[Evaluator], chunks: Callable[[], Iterable[Columns]]) -> None:
    """Teach the transforms from data that come in chunks: one pass for each level of nesting."""
    while evaluators:
        for evaluator in evaluators:
            evaluator.pending = {}
        for columns in chunks():
            for evaluator in evaluators:
                try:
                    evaluator(columns, pd.RangeIndex(len(next(iter(columns.values())))))
                except _Memorized:
                    continue
            if not any(evaluator.pending for evaluator in evaluators):
                break
        learning = [evaluator for evaluator in evaluators if evaluator.pending]
        for evaluator in evaluators:
            for site, transform in (evaluator.pending or {}).items():
                transform.memorize_finish()
                evaluator.memory[site] = transform
            evaluator.pending = None
        evaluators = learning


@dataclass
class _Module:
    name: str

    def __reduce__(self) -> tuple:
        return importlib.import_module, (self.name,)


@dataclass
class _State:
    transform: Any

    def __reduce__(self) -> tuple:
        return object.__new__, (type(self.transform),), vars(self.transform)
