"""The interface of a covariance structure, and sums and products of structures."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..data.columns import Column, Names
from ..data.frames import read, read_labels, read_numbers
from ..errors import SigmaError
from ..linalg.arrays import Array
from ..linalg.factor import Factor
from ..linalg.grouping import joint_codes
from .parameters import Link, Parameter
from .rows import Rows

#: The columns that a structure reads, by the field that names them.
Sources = Mapping[str, Column]
#: Parameters as users read them: name → (value, the link on whose scale its interval is symmetric).
Report = dict[str, tuple[float, Link]]
#: Given keys and a reason, raises an error that shows two rows of a group with equal keys, if any.
Refuse = Callable[[Array, str], None]


def learnt(default: Any = None) -> Any:
    """A field that `Structure.learn` fills in."""
    return field(default=default, init=False, repr=False, compare=False)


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

    #: It multiplies other structures by s(a)·s(b), and on its own is diagonal.
    is_scaling: ClassVar[bool] = False
    #: Every variance is 1, so a new row's variance needs no columns.
    is_correlation: ClassVar[bool] = False
    #: It is stationary in ``time``, and given the row before, a row is independent of all earlier ones.
    is_markov: ClassVar[bool] = False
    #: Two different rows of a group always have the same covariance.
    is_exchangeable: ClassVar[bool] = False
    #: Its `log_offset` depends on its parameters.
    has_log_offset: ClassVar[bool] = False
    #: Its factor with noise has ``signal_variance()``, so one pass predicts any number of rows.
    has_smoother: ClassVar[bool] = False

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
        raise NotImplementedError(f"{type(self).__name__} must define cov(a, b).")

    def __add__(self, other: "Structure") -> "Structure":
        return Sum((self, _operand(other)))

    def __mul__(self, other: "Structure") -> "Structure":
        return Product((self, _operand(other)))

    def __str__(self) -> str:
        shown = []
        for item in sorted(fields(self), key=lambda item: bool(item.kw_only)):
            value = getattr(self, item.name)
            if item.repr and not (type(value) is type(item.default) and value == item.default):
                text = repr(value.tolist() if isinstance(value, np.ndarray) else value)
                shown.append(text if item.default is MISSING else f"{item.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, learnt ones included."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    def expand(self, leaves: list["Structure"]) -> list[tuple[int, ...]]:
        """Add the simple structures to `leaves`, and return the sum of products of their positions."""
        if any(isinstance(value, Field) for value in vars(type(self)).values()):
            raise SigmaError(f"{type(self).__name__} needs the decorator @dataclass(frozen=True).")
        if taken := [
            item.name for item in fields(self) if item.name != "by" and hasattr(Structure, item.name)
        ]:
            raise SigmaError(f"Structure has its own use for the name {taken[0]!r}. Rename that field.")
        leaves.append(self)
        return [(len(leaves) - 1,)]

    # Reading the data

    def roles(self) -> dict[str, Names]:
        """The names of columns, by the field that holds them."""
        declared = (
            item.name for item in fields(self) if item.name in ("group", "by") or "column" in item.metadata
        )
        return {role: getattr(self, role) for role in declared if getattr(self, role) is not None}

    @property
    def is_positional(self) -> bool:
        """Whether it knows rows by their place in the data, so that moving them changes Σ."""
        return False

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        """The columns that the structure reads, before any row is dropped."""
        columns = {}
        for role, names in self.roles().items():
            if role in ("group", "by"):
                columns[role] = read_labels(data, names)
            else:
                columns[role] = (read_numbers if isinstance(names, list | tuple) else read)(data, names)
        return columns

    def extend(self, old: Sources, new: Sources) -> dict[str, Column]:
        """The fitted rows' columns followed by new rows'."""
        return {role: column.followed_by(new[role]) for role, column in old.items()}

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

    @property
    def searches(self) -> int:
        """From how many starts to optimise, where that is cheap."""
        return 4

    @property
    def has_kinks(self) -> bool:
        """Whether the likelihood has optima so close together that a subsample cannot tell them apart."""
        return False

    def report(self, variance: float) -> Report:
        """The parameters on the natural scale, when the term's variance is `variance`."""
        return {name: (getattr(self, name), p.link) for name, p in self.parameters().items()}

    @property
    def short_name(self) -> str:
        """Its name in the names of parameters."""
        return type(self).__name__

    def describe(self) -> dict[str, str]:
        """What the summary should say that the call does not."""
        return {}

    def report_matrix(self, variance: float) -> pd.DataFrame | None:
        """The report as standard deviations beside a correlation matrix, if it reads better so."""
        return None

    def verify(self, converged: bool) -> None:
        """Raise if the estimate shows that the likelihood has no maximum."""

    # Fast paths

    @property
    def is_exact(self) -> bool:
        """Whether the entries are Σ's own, with no scale to estimate."""
        return False

    @property
    def uses_fitted(self) -> bool:
        """Whether the column ``on`` is the fitted values."""
        return False

    @property
    def shared_covariance(self) -> float | None:
        """If it is exchangeable, the covariance between two different rows of a group."""
        return None

    @property
    def log_offset(self) -> float:
        """The log of a factor that the entries leave out, so that they stay near 1 whatever the units."""
        return 0.0

    @property
    def vecchia_neighbors(self) -> int | None:
        """The number of neighbours, if the likelihood is Vecchia's approximation on ``coords``."""
        return None

    def prepare(self, rows: Rows, noisy: bool) -> Any:
        """What `fast_factor` needs to know of these sorted rows; None if there is no fast factor."""
        return None

    def fast_factor(self, prepared: Any, noise: Array | None) -> Factor:
        """Factor the covariance plus a diagonal of `noise`."""
        raise NotImplementedError

    @property
    def reach_in_rows(self) -> int | None:
        """How many rows on either side in ``time`` bear on a new row; None for all."""
        return None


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
        return [term for part in self.parts for term in part.expand(leaves)]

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
