"""The interface of a covariance structure, and sums and products of structures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.columns import Column, Names
from ..data.frames import read, read_labels, read_numbers
from ..data.selection import Sources
from ..errors import SigmaError
from ..linalg.arrays import Array
from ..linalg.grouping import joint_codes
from .forms.entries import Entries, Form
from .parameters import Link, Parameter
from .rows import Rows

#: Parameters as users read them: name → (value, the link on whose scale its interval is symmetric).
type Report = dict[str, tuple[float, Link]]
#: Given keys and a reason, raises an error that shows two rows of a group with equal keys, if any.
type Refuse = Callable[[Array, str], None]


def learnt(default: Any = None) -> Any:
    """A field that `Structure.learn` fills in."""
    return field(default=default, init=False, repr=False, compare=False)


class Description(NamedTuple):
    """A structure's `label` in the names of parameters, and `notes` for the summary."""

    label: str
    notes: Mapping[str, str] = {}


@dataclass(frozen=True)
class Structure:
    """What the entries of Σ are, up to a common scale.

    Subclass it as a frozen dataclass. Declare the columns with `column` and the parameters with
    `positive`, `correlation`, `proportion` or `real`, and write `cov`. A field called ``group``
    makes rows of different groups independent. Everything else is optional.

    Parameters
    ----------
    by : str or list of str, optional
        Gives each level its own parameters and its own variance. Levels are independent.

    Examples
    --------
    >>> import numpy as np
    >>> from dataclasses import dataclass
    >>> import glsmodels as gm
    >>> @dataclass(frozen=True)
    ... class Cauchy(gm.Structure):
    ...     time: str = gm.column()
    ...     group: str | None = None
    ...     width: float | None = gm.positive(start=1.0)
    ...
    ...     def cov(self, a, b):
    ...         return 1 / (1 + ((a.time - b.time) / self.width) ** 2)
    """

    by: Names | None = field(default=None, kw_only=True)

    def cov(self, a: Rows, b: Rows) -> Array:
        """The covariance between rows.

        Parameters
        ----------
        a, b : Rows
            Each declared column is an attribute. The arrays of `a` broadcast against those of `b`.
            ``a.same(b)`` is true where the two are the same row.

        Returns
        -------
        ndarray
        """
        if type(self).form is Structure.form:
            raise NotImplementedError(f"{type(self).__name__} must define cov(a, b).")
        return self.form().cov(a, b)

    def form(self) -> Form:
        """The shape of the matrix, from which a solver is chosen. By default, just the entries of `cov`."""
        return Entries(self.cov)

    def __add__(self, other: Structure) -> Structure:
        return Sum((self, _operand(other)))

    def __mul__(self, other: Structure) -> Structure:
        return Product((self, _operand(other)))

    def __str__(self) -> str:
        shown = []
        for item in sorted(fields(self), key=lambda item: bool(item.kw_only)):
            value = getattr(self, item.name)
            if item.repr and not (type(value) is type(item.default) and value == item.default):
                text = repr(value.tolist() if isinstance(value, np.ndarray) else value)
                shown.append(text if item.default is MISSING else f"{item.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def _replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, learnt ones included."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    def expand(self, leaves: list[Structure]) -> list[tuple[int, ...]]:
        """Add the simple structures to `leaves`, and return the sum of products of their positions."""
        self._check_class()
        leaves.append(self)
        return [(len(leaves) - 1,)]

    # Reading the data

    @classmethod
    @lru_cache(maxsize=128)
    def _check_class(cls) -> None:
        if any(isinstance(value, Field) for value in vars(cls).values()):
            raise SigmaError(f"{cls.__name__} needs the decorator @dataclass(frozen=True).")
        names = (item.name for item in fields(cls) if item.name != "by")
        if taken := [name for name in names if hasattr(Structure, name) or hasattr(Rows, name)]:
            raise SigmaError(f"Structure has its own use for the name {taken[0]!r}. Rename that field.")

    def roles(self) -> dict[str, Names]:
        """The names of columns, by the field that holds them."""
        declared = (
            item.name for item in fields(self) if item.name in ("group", "by") or "column" in item.metadata
        )
        return {role: getattr(self, role) for role in declared if getattr(self, role) is not None}

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        """The columns that the structure reads, before any row is dropped."""
        columns = {}
        for role, names in self.roles().items():
            if role in ("group", "by"):
                columns[role] = read_labels(data, names)
            else:
                columns[role] = (read_numbers if isinstance(names, list | tuple) else read)(data, names)
        return columns

    def learn(self, columns: Sources) -> Self:
        """A copy that knows what it needs of the fitted rows as a whole, such as their levels."""
        return self

    def witnesses(self, columns: Sources) -> Iterable[Array]:
        """Rows of a partition that `learn` must see, beyond a sample and one of each ``by`` level."""
        return ()

    def features(self, columns: Sources) -> dict[str, Array]:
        """What `cov` sees of each row. Rows are factored in the order of these."""
        return {
            role: plain_feature(column) for role, column in columns.items() if role not in ("group", "by")
        }

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        """Refuse fitted rows that make Σ singular; `is_alone` is False in a sum."""

    # Parameters

    def parameters(self) -> dict[str, Parameter]:
        """The parameters by field. Those whose field is None are estimated."""
        return {
            item.name: item.metadata["parameter"] for item in fields(self) if "parameter" in item.metadata
        }

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        """Starting values from least-squares residuals."""
        return {}

    def report(self, variance: float) -> Report:
        """The parameters on the natural scale, when the term's variance is `variance`."""
        return {name: (getattr(self, name), p.link) for name, p in self.parameters().items()}

    def describe(self) -> Description:
        """How it is named and described in output."""
        return Description(type(self).__name__)


@dataclass(frozen=True)
class Correlation(Structure):
    """A structure whose every variance is 1, so that a new row's variance needs no columns."""


class Tabulated(ABC):
    """A structure whose parameters are a covariance matrix, and read best as one."""

    @abstractmethod
    def matrix(self, variance: float) -> pd.DataFrame:
        """The labelled covariance matrix, when the term's variance is `variance`."""

    @abstractmethod
    def singular(self, converged: bool) -> list[str]:
        """The reported parameters that make the estimate singular; an error if it then is no estimate."""


def group_codes(columns: Sources) -> Array:
    """Codes of the independent groups that ``group`` and ``by`` make together."""
    size = len(next(iter(columns.values())))
    return joint_codes([columns[role].codes() for role in ("by", "group") if role in columns], size)


def level_name(level: Any) -> str:
    """A level, or a combination of levels, as it appears in a parameter's name."""
    return ":".join(map(str, level)) if isinstance(level, tuple) else str(level)


def plain_feature(column: Column) -> Array:
    """Labels as codes, numbers as floats, and dates as days."""
    if column.levels is not None:
        return column.values
    if column.kind != "date":
        return column.numbers()
    dates = column.values.to_timestamp() if isinstance(column.values, pd.PeriodIndex) else column.values
    return dates.asi8 / (np.timedelta64(1, "D") / np.timedelta64(1, dates.unit))


def _operand(other: Any) -> Structure:
    if not isinstance(other, Structure):
        raise SigmaError(f"Only structures add and multiply. Wrap the {type(other).__name__} in Known(...).")
    return other


@dataclass(frozen=True, repr=False)
class Sum(Structure):
    """Variance components."""

    parts: tuple[Structure, Structure]

    def expand(self, leaves: list[Structure]) -> list[tuple[int, ...]]:
        return [*part.expand(leaves) for part in self.parts]

    def __repr__(self) -> str:
        return " + ".join(map(str, self.parts))

    __str__ = __repr__


@dataclass(frozen=True, repr=False)
class Product(Structure):
    """An elementwise product."""

    parts: tuple[Structure, Structure]

    def expand(self, leaves: list[Structure]) -> list[tuple[int, ...]]:
        left, right = (part.expand(leaves) for part in self.parts)
        return [a + b for a in left for b in right]

    def __repr__(self) -> str:
        return " * ".join(f"({part})" if isinstance(part, Sum) else str(part) for part in self.parts)

    __str__ = __repr__
