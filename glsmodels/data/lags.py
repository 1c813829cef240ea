"""``lag`` and ``diff``: values of earlier rows, found by time within groups."""

import inspect
import operator
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, FormulaError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import argsort, joint_codes, occurrence, sort_order
from .arithmetic import as_number, exactly, operand
from .bars import Group
from .clock import Clock
from .columns import Column, any_missing, clean, if_any, name_list
from .evaluator import Evaluator
from .frames import read
from .provided import Categorical, diff, lag
from .rows import Columns, Rows, absent, as_column, gather, spread, starts_alike

_TIME = re.compile(r"(.*[_. ])?(t|time|period|wave|date|day|week|month|quarter|year|yr)", re.IGNORECASE)


@dataclass(frozen=True)
class Ordering:
    """How rows follow each other: by a column of times, or else as they stand, within groups."""

    time: Hashable | None = None
    group: tuple[Hashable, ...] = ()
    step: Any = None
    #: Whether Σ itself is a series in this order.
    is_series: bool = False

    @property
    def names(self) -> tuple[Hashable, ...]:
        return self.group if self.time is None else (*self.group, self.time)

    def placed(self, columns: Columns, size: int) -> Array:
        """The rows that have a time and a group."""
        return np.flatnonzero(~any_missing((columns[str(name)] for name in self.names), size))

    def groups(self, columns: Columns, size: int) -> Array:
        return joint_codes([columns[str(name)].codes() for name in self.group], size)


def sigma_orderings(structures: Iterable[Any]) -> list[Ordering]:
    """The order in time that Σ gives the rows: none, one, or several if that is ambiguous."""
    series, timed, grouped = [], [], []
    for structure in structures:
        roles = structure.roles()
        group = tuple(*name_list(roles[role]) for role in ("by", "group") if role in roles)
        ordering = Ordering(
            roles.get("time"), group, getattr(structure, "step", None), hasattr(structure, "step")
        )
        if ordering.is_series:
            series.append(ordering)
        elif "time" in roles:
            timed.append(ordering)
        elif "group" in roles:
            grouped.append(ordering)
    # Beside a series, the other factor of a product such as Unstructured("firm") * AR1("year") is its group.
    times = {ordering.time for ordering in series}
    across = tuple(other.time for other in timed if other.time not in times and not other.group)
    found = [replace(o, group=o.group or across) for o in series] or timed or grouped
    finest = [o for o in found if all(o.time == p.time and set(p.group) <= set(o.group) for p in found)]
    return finest[:1] or found


def panel_orderings(absorbed: Sequence[Group], data: pd.DataFrame) -> list[Ordering]:
    """The order of a panel whose two absorbed factors are evidently a unit and a time."""
    if len(absorbed) == 2:
        times = [
            g for g in absorbed if len(g) == 1 and (_TIME.fullmatch(g[0]) or read(data, g[0]).kind == "date")
        ]
        if len(times) == 1:
            return [Ordering(times[0][0], next(group for group in absorbed if group != times[0]))]
    return []


@dataclass(frozen=True)
class Lag:
    """A call of ``lag`` or ``diff``."""

    code: str
    argument: Evaluator
    #: The columns from which the argument is computed.
    inputs: tuple[str, ...]
    steps: int
    is_difference: bool
    ordering: Ordering
    clock: Clock | None = None
    is_ordered = True
    is_rowwise = False

    @classmethod
    def of(
        cls, call: Evaluator, inputs: tuple[str, ...], data: pd.DataFrame, defaults: list[Ordering] | None
    ) -> Lag:
        """Read a call's arguments. `defaults` is None if the model has groups that may be meant."""
        node = call.expression
        values = [part.bare if part.bare not in call.constants else None for part in node.parts[2:]]
        values = [name or call.of(part).raw({}, data.index[:0]) for name, part in zip(values, node.parts[2:])]
        try:
            args, kwargs = node.apply(*node.parts[1:2], *values)
            given = inspect.signature(lag).bind(*args, **kwargs).arguments
        except TypeError:
            given = {}
        if not inputs or given.get("x") is not node.parts[1] or not isinstance(given.get("k", 1), Integral):
            raise FormulaError(
                f"Cannot read {node.code}. Write {node.name}(x, k, time='year', group='firm'), with a whole "
                "number k and names of columns. All but x may be left out."
            )
        ordering = _chosen(node.code, given.get("time"), given.get("group"), defaults)
        argument = call.of(node.parts[1])
        return cls(node.code, argument, inputs, int(given.get("k", 1)), call.callee(node) is diff, ordering)

    @property
    def columns(self) -> tuple[str, ...]:
        """All that it reads."""
        return *self.inputs, *map(str, self.ordering.names)

    def require_order(self, rows: Rows, data: pd.DataFrame) -> None:
        """Refuse to count rows as they stand if the data have evident times, and follow none of them."""
        if self.ordering.time is not None or self.ordering.is_series:
            return
        names = (n for n in (*data.columns, *data.index.names) if isinstance(n, str) and _TIME.fullmatch(n))
        plain = pd.DataFrame(data, copy=False)  # so that what is read here does not count as in use
        times = [c for n in names if (c := read(plain, n)).kind in ("int", "date") and c.missing is None]
        placed = self.ordering.placed(rows.columns, len(data))
        groups = self.ordering.groups(rows.take(placed).columns, len(placed))
        order = argsort([groups], len(placed))
        sortings = (sort_order([groups[order], c[placed[order]].codes()], len(order)) for c in times)
        if times and all(sorting is not None for sorting in sortings):
            raise FormulaError(
                f"Σ has no time for {self.code} to follow, and the rows are not in the order of "
                f"{times[0].name!r}. Write lag(x, time={times[0].name!r}), with group= for a panel; or "
                "x.shift(1) for the row above."
            )

    def learn(self, fitted: Rows) -> Lag:
        """A copy that knows the unit of time."""
        if self.ordering.time is None:
            return self
        rows = fitted.take(self.ordering.placed(fitted.columns, len(fitted.index)))
        if not len(rows.index):
            return self
        groups = self.ordering.groups(rows.columns, len(rows.index))
        try:
            clock = Clock.learn(rows.columns[str(self.ordering.time)], groups, self.ordering.step)
        except DataError as error:
            raise DataError(f"{self.code} needs times that are whole steps apart. {error}") from error
        return replace(self, clock=clock)

    def __call__(self, rows: Rows, fitted: Rows | None = None) -> Column:
        """The value in each row. New rows look back at each other, and then at the `fitted` ones."""
        own = self._values(rows)
        parts, values = [rows], [own]
        if fitted is not None and (self.ordering.time is not None or not self._repeats(rows, fitted)):
            parts, values = [fitted, rows], [self._values(fitted), own]
        placed = [self.ordering.placed(part.columns, len(part.index)) for part in parts]
        source = np.full(len(own), -1)
        known = [~any_missing([column], len(column))[at] for column, at in zip(values, placed)]
        if len(placed[-1]):
            source[placed[-1]] = self._sources(parts, placed, np.concatenate(known), fitted is None)
        lagged = gather(_joined([column[at[ok]] for column, at, ok in zip(values, placed, known)]), source)
        if not self.is_difference:
            return replace(lagged, name=self.code)
        if own.levels is not None or np.ndim(own.values) > 1:
            raise FormulaError(f"{self.code} needs one column of numbers or dates.")
        change = exactly(operator.sub, [as_number(operand(c, rows.index)) for c in (own, lagged)])
        return replace(clean(change, self.code), missing=if_any(any_missing([own, lagged], len(own))))

    def _values(self, rows: Rows) -> Column:
        """The argument, which is missing wherever one of its columns is."""
        size = len(rows.index)
        is_known = ~any_missing((rows.columns[name] for name in self.inputs), size)
        if not is_known.any():
            return absent(self.code, size)
        known = rows if is_known.all() else rows.take(is_known)
        value = self.argument(known.columns, known.index)
        if isinstance(value, Categorical):
            raise FormulaError(f"In {self.code}, put C() outside: C(lag(x)).")
        column = as_column(value, self.code, len(known.index))
        column = replace(column, missing=None) if column.kind == "float" else column  # log(-1) is no gap
        return column if known is rows else spread(column, is_known)

    def _repeats(self, rows: Rows, fitted: Rows) -> bool:
        """Whether new rows, which have no times, begin with fitted ones and so do not continue them."""
        labels = fitted.index[~fitted.index.duplicated()]
        position = labels.get_indexer(rows.index[:1]) if labels.nlevels == rows.index.nlevels else [-1]
        if not len(position) or position[0] < 0:
            return False
        start = np.flatnonzero(~fitted.index.duplicated())[position[0]]
        return starts_alike(rows, fitted.take(slice(start, None)), self.inputs)

    def _sources(self, parts: list[Rows], placed: list[Array], is_known: Array, is_fit: bool) -> Array:
        """For each placed row of the last part, its lag's position among the known values, or -1."""
        names, size, count = map(str, self.ordering.names), len(is_known), len(placed[-1])
        columns = {n: _joined([part.columns[n][at] for part, at in zip(parts, placed)]) for n in names}
        groups = self.ordering.groups(columns, size)
        clock, time = self.clock, str(self.ordering.time)
        ticks = occurrence(groups) if clock is None else clock.ticks(columns[time], groups)
        keys = [np.append(groups, groups[-count:]), np.append(ticks, ticks[-count:] - self.steps)]
        places, wanted = np.split(joint_codes(keys, size + count), [size])
        own = places[-count:]
        # New rows may be several scenarios for one time, so long as none is looked back at.
        clashes = np.bincount(own if is_fit else own[is_known[-count:]], minlength=size + count) > 1
        if (twins := clashes[own if is_fit else wanted]).any():
            place = (own if is_fit else wanted)[twins.argmax()]
            raise DataError(
                f"{self.code} needs one row at each {time}, and rows "
                f"{listing(parts[-1].index[placed[-1][own == place]])} share one. Is group= missing?"
            )
        source = np.full(size + count, -1)
        np.maximum.at(source, places[is_known], np.arange(is_known.sum()))
        return source[wanted]


def _chosen(code: str, time: Any, group: Any, defaults: list[Ordering] | None) -> Ordering:
    """The ordering that a call names, completed from the model's."""
    options = [Ordering()] if defaults == [] else defaults or []
    if group is not None:
        options = [replace(o, group=tuple(name_list(group))) for o in options or [Ordering()]]
    if time is not None:
        options = [o for o in options if o.time == time] or [Ordering(time, o.group) for o in options]
        options = [o for o in options if time not in o.group] or [
            Ordering(time, tuple(name_list(group or [])))
        ]
    if not options or any(other != options[0] for other in options):
        raise FormulaError(
            f"The model does not say which rows follow each other in {code}. "
            "Name the columns, as in lag(x, time='year', group='firm')."
        )
    return options[0]


def _joined(columns: list[Column]) -> Column:
    first, *rest = [column for column in columns if len(column)] or columns
    return first.followed_by(rest[0]) if rest and len(first) else first
