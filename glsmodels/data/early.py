"""The parts of a formula that are computed before any row is dropped, and then serve as variables.

They are lags, and the calls that look at neighbouring rows or at missing values. A call is judged by
what it does to shuffled rows and to gaps, not by its name, so a user's own function counts too.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import FormulaError, GLSError
from ..linalg.arrays import Array
from ..linalg.grouping import argsort
from .clock import Clock
from .columns import Column, any_missing, clean
from .evaluator import Evaluator, in_order
from .expressions import Expression
from .frames import read
from .lags import Lag, Ordering
from .provided import Categorical, diff, lag
from .rows import Rows, agree, as_column, starts_alike

_FAR = 1e30
_SPELLED_GAPS = ["nan", "<NA>", "NaT"]  # what str() makes of a missing value


@dataclass(frozen=True)
class Early:
    """A call such as ``x.shift(1)`` or ``x.fillna(0)``."""

    evaluator: Evaluator
    inputs: tuple[str, ...]
    is_ordered: bool
    is_rowwise: bool

    @property
    def columns(self) -> tuple[str, ...]:
        """All that it reads."""
        return self.inputs

    def __call__(self, rows: Rows, fitted: Rows | None = None) -> Column:
        if fitted is not None and not self.is_rowwise:
            self._require_history(rows, fitted)
        code, sources = self.evaluator.expression.code, [rows.columns[name] for name in self.inputs]
        column = as_column(self.evaluator(rows.columns, rows.index), code, len(rows.index))
        # Only their gaps made floats of nullable integers.
        if column.kind == "float" and any(c.kind == "int" and c.missing is not None for c in sources):
            whole = np.nan_to_num(column.values).astype(np.int64, casting="unsafe")
            if all(c.kind != "float" for c in sources) and (whole == np.nan_to_num(column.values)).all():
                return replace(column, kind="int", values=whole)
        return column

    def _require_history(self, rows: Rows, fitted: Rows) -> None:
        """Refuse new rows from which a running total or the like would silently start afresh."""
        size = len(fitted.index)
        if len(rows.index) >= size and starts_alike(rows, fitted, self.inputs):
            return
        if self.is_ordered:
            is_safe = all(self._is_local(fitted, start) for start in {1, size // 3, size // 2, size - 1})
        else:  # a fill from other rows: from a remembered summary, or with nothing to fill
            is_safe = bool(self.evaluator.memory) or not rows.missing.any()
        if not is_safe:
            raise FormulaError(
                f"In a row, {self.evaluator.expression.code} depends on the other rows, so it cannot be "
                "computed for new rows alone. Put the fitted rows before them, or make it a column."
            )

    def _is_local(self, fitted: Rows, start: int) -> bool:
        """Whether the later rows alone get their own values, or none."""
        later = fitted.take(slice(start, None))
        whole, alone = later.columns[self.evaluator.expression.code], _attempt(self.evaluator, later)
        return alone is not None and bool((agree(alone, whole) | any_missing([alone], len(alone))).all())


def inputs(node: Expression, known: Mapping[str, Any]) -> tuple[str, ...]:
    """The columns, among those `known`, from which a node is computed."""
    if node.role != "function" and node.key in known:
        return (node.key,)
    return tuple(dict.fromkeys(*inputs(part, known) for part in node.parts))


class Study:
    """Finds the early parts of expressions, and computes them on all rows of the data."""

    def __init__(
        self, columns: Mapping[str, Column], data: pd.DataFrame, orderings: list[Ordering] | None
    ) -> None:
        self.columns, self.data, self.orderings = dict(columns), data, orderings
        self.rows = Rows(self.columns, data.index)
        self.found: dict[str, Early | Lag] = {}
        #: The columns whose gaps each early part looks at.
        self._handled: dict[str, set[str]] = {}
        #: Series that come in another order. They go to their parents as they are, for pandas to align.
        self._moved: set[str] = set()

    def of(self, evaluator: Evaluator) -> None:
        """Study one factor."""
        node = evaluator.expression
        is_boxed = evaluator.callee(node) is Categorical and len(node.parts) > 1
        self._visit(evaluator.of(node), node.parts[1] if is_boxed else node)

    def _visit(self, evaluator: Evaluator, root: Expression) -> None:
        """Look at a node, after its parts."""
        node = evaluator.expression
        for part in node.parts:
            self._visit(evaluator.of(part), root)
        names = inputs(node, self.columns)
        if node.key in self.columns:
            return
        if evaluator.callee(node) in (lag, diff):
            own = inputs(node.parts[1], self.columns) if len(node.parts) > 1 else ()
            call = Lag.of(evaluator, own, self.data, self.orderings)
            self._read(call.ordering)
            call.require_order(self.rows, self.data)
            self._add(node, call.learn(self.rows))
        elif names and (early := self._judge(evaluator, names, node is root)):
            if not early.is_rowwise:
                self._require_sigmas_order(early)
            self._add(node, early)

    def _add(self, node: Expression, early: Early | Lag) -> None:
        self.found[node.code], self.columns[node.code] = early, early(self.rows)

    def _read(self, ordering: Ordering) -> None:
        self.columns.update({str(name): read(self.data, name) for name in ordering.names})

    def _judge(self, evaluator: Evaluator, names: tuple[str, ...], is_root: bool) -> Early | None:
        node = evaluator.expression
        is_own = not evaluator.is_harmless(node)
        # With a test of x's gaps among its parts, it deals with them itself: np.where(np.isnan(x), 0, x).
        handled = set(names) & {*self._handled.get(part, ()) for part in names}
        may_be_ordered = is_own or any(part.code in self._moved for part in node.parts)
        if not (handled or may_be_ordered):
            return None
        rows = Rows({name: self.columns[name] for name in names}, self.data.index)
        probe = _probe(rows)
        value = _raw(evaluator, probe)
        if value is not None and not _is_per_row(value, probe):
            return None
        if _is_moved(value, probe) and not is_root:
            self._moved.add(node.code)
            return None
        for part in dict.fromkeys(_operands(evaluator, probe) if is_own and value is not None else ()):
            if _sees_gaps(evaluator, evaluator.of(part), probe, rows):
                handled |= set(inputs(part, self.columns))
        is_ordered = may_be_ordered and _is_ordered(evaluator, rows.take(~rows.missing))
        if not (handled or is_ordered):
            return None
        self._handled[node.code] = handled
        gappy = Rows({n: _punched(c) if n in handled else c for n, c in probe.columns.items()}, probe.index)
        is_ordered = is_ordered or _is_ordered(evaluator, gappy)
        is_rowwise = not is_ordered and _reproduces(evaluator, gappy, np.arange(len(gappy.index) // 2))
        return Early(evaluator, names, is_ordered, is_rowwise)

    def _require_sigmas_order(self, early: Early) -> None:
        """Refuse a call that changes with the order of Σ's groups, or when they are put in time order."""
        code = early.evaluator.expression.code
        for ordering in self.orderings or []:
            self._read(ordering)
            rows = self.rows.take(ordering.placed(self.columns, len(self.data)))
            size = len(rows.index)
            groups = ordering.groups(rows.columns, size)
            times = [] if ordering.time is None else [_ranks(rows.columns[str(ordering.time)], groups)]
            orders = (argsort([sign * groups, *times], size) for sign in (1, -1))
            if not size or all(_reproduces(early.evaluator, rows, order) for order in orders):
                continue
            if _reproduces(early.evaluator, rows, np.arange(size)):  # else it is random, and has no order
                names = " and ".join(map(repr, ordering.names))
                raise FormulaError(
                    f"{code} takes rows as they stand, and the model orders them by {names}: it would run "
                    "across groups, or against time. Write lag(x) or diff(x), which follow the model's "
                    "order, or add it to the data as a column."
                )


def _ranks(time: Column, groups: Array) -> Array:
    if time.levels is not None:
        with suppress(GLSError):  # Σ will have its own say about labels without an order
            return Clock.learn(time, groups, None).read(time)
    return time.codes()


def _probe(rows: Rows) -> Rows:
    """A few complete rows, each there three times, so that groups have company."""
    size = min(len(rows.index), 60)
    columns = {}
    for name, column in rows.columns.items():
        known = np.arange(size) if column.missing is None else np.flatnonzero(~column.missing)
        filled = column[np.resize(known[: size // 3 + 1], size)] if len(known) else None
        columns[name] = filled or Column(name, "float", np.arange(1.0, size + 1))
    return Rows(columns, rows.index[:size])


def _gaps(size: int) -> Array:
    return np.arange(size) % 7 == 1


def _punched(column: Column) -> Column:
    return replace(column, missing=_gaps(len(column)))


def _raw(evaluator: Evaluator, rows: Rows) -> Any:
    """The value on these rows alone, or None if it has none."""
    with suppress(GLSError):
        return evaluator.of(evaluator.expression).raw(rows.columns, rows.index)
    return None


def _attempt(evaluator: Evaluator, rows: Rows) -> Column | None:
    """The value as a column, computed afresh, or None if it is not one."""
    code = evaluator.expression.code
    rows = Rows({name: column for name, column in rows.columns.items() if name != code}, rows.index)
    with suppress(ValueError, TypeError):
        if _is_per_row(value := _raw(evaluator, rows), rows):
            return as_column(in_order(value, rows.index, code), code, len(rows.index))
    return None


def _is_per_row(value: Any, rows: Rows) -> bool:
    is_array = isinstance(value, list) or (hasattr(value, "shape") and hasattr(value, "__array__"))
    return is_array and np.shape(value)[:1] == (len(rows.index),)


def _is_moved(value: Any, rows: Rows) -> bool:
    return isinstance(value, pd.Series) and not value.index.equals(rows.index) and _is_per_row(value, rows)


def _reproduces(evaluator: Evaluator, rows: Rows, taken: Array) -> bool:
    """Whether these rows, in this order, get the values that they get among all."""
    whole, some = _attempt(evaluator, rows), _attempt(evaluator, rows.take(taken))
    return whole is None or some is None or bool(agree(some, whole[taken]).all())


def _is_ordered(evaluator: Evaluator, rows: Rows) -> bool:
    size = len(rows.index)
    order = np.random.default_rng(0).permutation(size) if size > 2 else np.arange(size)[::-1]
    return not _reproduces(evaluator, rows, order)


def _operands(evaluator: Evaluator, probe: Rows) -> Iterator[Expression]:
    """The nearest parts that have a value for each row."""
    for part in evaluator.expression.parts:
        if _is_per_row(value := _raw(evaluator.of(part), probe), probe):
            if np.ndim(value) == 1 and inputs(part, probe.columns):
                yield part
        else:
            yield from _operands(evaluator.of(part), probe)


def _sees_gaps(call: Evaluator, part: Evaluator, probe: Rows, rows: Rows) -> bool:
    """Whether a call fills the gaps of this operand, or tests for them.

    A comparison also gives a value in a gap, but only the one that it gives to some extreme number.
    """
    key, gaps = part.expression.key, _gaps(len(probe.index))
    given = probe.columns.get(key) or _attempt(part, probe)
    if given is None or given.missing is not None or not gaps.any():
        return False

    def value(column: Column) -> Column | None:
        return _attempt(call, Rows({**probe.columns, key: column}, probe.index))

    whole, gappy = value(given), value(_punched(given))
    if whole is None or gappy is None or gappy[gaps].missing is not None:
        return False
    is_spelled = gappy.levels is not None and gappy[gaps].labels().isin(_SPELLED_GAPS).any()
    if is_spelled or not agree(whole, gappy)[~gaps].all():
        return False
    if given.kind not in ("float", "int"):
        return bool(agree(whole, given).all()) or _marks_gaps(call, part, rows, gappy, gaps)
    if isinstance(call.callee(call.expression), np.ufunc) and gappy.kind == "float":
        return True  # such as fmax, which hides no comparison
    extremes = (value(clean(np.where(gaps, far, given.values), key)) for far in (-_FAR, _FAR))
    return not any(other and agree(other, gappy)[gaps].all() for other in extremes)


def _marks_gaps(call: Evaluator, part: Evaluator, rows: Rows, gappy: Column, gaps: Array) -> bool:
    """Whether a call tells gaps from labels, in the probe and in the data."""
    if gappy.kind != "bool" or len(set(gappy.values == gaps)) > 1:
        return False
    real, given = _attempt(call, rows), rows.columns.get(part.expression.key) or _attempt(part, rows)
    if real is None or given is None:
        return False
    return len(np.unique(real.values == any_missing([given], len(given)))) == 1
