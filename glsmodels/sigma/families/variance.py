"""Variance functions: rows that are independent, but not equally variable."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.columns import Column, Names
from ...errors import SigmaError, listing
from ...linalg.arrays import Array
from ..forms.diagonal import Diagonal
from ..forms.entries import Form
from ..parameters import Linear, Log, Parameter, Value, column
from ..rows import Rows
from ..structure import Report, Sources, Structure, learnt, level_name, plain_feature


@dataclass(frozen=True)
class VarianceFunction(Structure):
    """A structure that gives each row a variance: diagonal on its own, and a scaling in a product.

    Subclass it as you would `Structure`, and write `variance` in place of ``cov``.

    Parameters
    ----------
    by : str or list of str, optional
        Gives each level its own parameters; the scale stays common.
    """

    levels: Any = field(default=None, init=False, repr=False, compare=False)

    def variance(self, rows: Rows) -> Array:
        """The variance of each row, up to the common scale.

        Parameters
        ----------
        rows : Rows
            Each declared column is an attribute. With ``by``, a parameter is a vector with a value
            for each level, and ``self.per_row(parameter, rows)`` spreads it over the rows.

        Returns
        -------
        ndarray
        """
        raise NotImplementedError(f"{type(self).__name__} must define variance(rows).")

    def form(self) -> Form:
        return Diagonal(self.variance)

    def per_row(self, value: Any, rows: Rows) -> Any:
        """Each row's value of a parameter."""
        return value[rows.by] if np.ndim(value) else value

    def learn(self, columns: Sources) -> Self:
        return self._replace(levels=columns["by"].used_levels() if "by" in columns else None)

    def parameters(self) -> dict[str, Parameter]:
        return {
            name: self._by_level(name, replace(p, searches=1)) for name, p in super().parameters().items()
        }

    def _by_level(self, name: str, p: Parameter) -> Parameter:
        if self.levels is None or np.isscalar(getattr(self, name)):
            return p
        return replace(p, tries=(), size=len(self.levels))

    def report(self, variance: float) -> Report:
        out: Report = {}
        for name, (value, link) in super().report(variance).items():
            names = [f"{name}[{level_name(level)}]" for level in self.levels] if np.ndim(value) else [name]
            out |= {label: (number, link) for label, number in zip(names, np.atleast_1d(value))}
        return out


def _one_column(column: Column) -> Array:
    if np.ndim(column.values) > 1:
        raise SigmaError(f"A variance function follows one column, not {column.name}. Multiply one for each.")
    return column.numbers()


def positive_values(column: Column, what: str = "variance") -> Array:
    """The values of a column of variances or weights."""
    values = _one_column(column)
    if not values.min() > 0:
        fault = "zero" if values.min() == 0 else "negative"
        raise SigmaError(
            f"Every {what} must be positive, and {column.name} is {fault} in {(values <= 0).sum():,} of the "
            f"rows (smallest {values.min():g}). Correct them, or leave those rows out with subset=."
        )
    return values


@dataclass(frozen=True)
class VarFixed(VarianceFunction):
    """Variance proportional to a column.

    Parameters
    ----------
    on : str
        A column of positive numbers.
    """

    on: str = column()

    def features(self, columns: Sources) -> dict[str, Array]:
        return {"on": positive_values(columns["on"])}

    def variance(self, rows: Rows) -> Array:
        return rows.on


@dataclass(frozen=True)
class VarIdent(VarianceFunction):
    """One variance for each level. Reports ``sd_ratio[level]``, relative to the first level.

    Parameters
    ----------
    by : str or list of str
        The column or columns whose levels differ in variance.
    ratio : sequence or dict, optional
        Fixes the ratios of standard deviations of all levels after the first.
    """

    by: Names = column()
    ratio: Value = None

    def learn(self, columns: Sources) -> Self:
        if "by" not in columns:
            raise SigmaError("VarIdent needs the column whose levels differ in variance.")
        learnt = super().learn(columns)
        if not isinstance(self.ratio, dict | pd.Series):
            return learnt
        if unknown := [level for level, _ in self.ratio.items() if level not in learnt.levels]:
            raise SigmaError(f"ratio names {listing(unknown)}, but the levels are {listing(learnt.levels)}.")
        ratios = np.array([self.ratio.get(level, 1.0) for level in learnt.levels], float)
        return learnt._replace(ratio=ratios[1:] / ratios[0])

    def parameters(self) -> dict[str, Parameter]:
        return {"ratio": Parameter(Log(), size=len(self.levels) - 1)}

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        sd = level_sds(rows.by, residual, len(self.levels))
        return {"ratio": sd[1:] / sd[0]}

    def variance(self, rows: Rows) -> Array:
        return np.append(1.0, self.ratio**2)[rows.by]

    def form(self) -> Form:
        return Diagonal(self.variance, log_slopes=self._log_slopes)

    def _log_slopes(self, tangents: Array, rows: Rows) -> Array:
        return np.column_stack([np.zeros(len(tangents)), 2 * tangents / self.ratio])[:, rows.by]

    def report(self, variance: float) -> Report:
        return {f"sd_ratio[{level_name(level)}]": (r, Log()) for level, r in zip(self.levels[1:], self.ratio)}


def level_sds(levels: Array, residual: Array, count: int) -> Array:
    """The root mean square of each level, kept away from zero."""
    squares = np.bincount(levels, residual**2, count) + 1e-3 * np.mean(residual**2)
    return np.sqrt(squares / (np.bincount(levels, minlength=count) + 1e-3))


@dataclass(frozen=True)
class _On:
    """A base of its own, because a dataclass orders its arguments by base, and `on` goes before `by`."""

    on: str | None = column(None)


@dataclass(frozen=True)
class FollowsCovariate(VarianceFunction, _On):
    """A variance that follows a column or the fitted values, computed relative to that at a typical value."""

    by: Names | None = None
    typical: float = learnt(1.0)

    def form(self) -> Form:
        return Diagonal(self.variance, self.log_offset)

    @property
    def log_offset(self) -> float:
        """The log of the variance at the typical value."""
        raise NotImplementedError

    def learn(self, columns: Sources) -> Self:
        return super().learn(columns)._replace(typical=float(abs(self._values(columns)).mean()) or 1.0)

    def _values(self, columns: Sources) -> Array:
        return _one_column(columns["on"])


def _log_linear(tangents: Array, rows: Rows, covariate: Array, typical: float) -> Array:
    """The slopes of 2 · (parameter · covariate − its mean over the levels · typical)."""
    if tangents.ndim == 1:
        return np.multiply.outer(2 * tangents, covariate - typical)
    return np.array([2 * (own[rows.by] * covariate - own.mean() * typical) for own in tangents])


def _mean(value: Any) -> float:
    return value.mean() if np.ndim(value) else value


@dataclass(frozen=True)
class VarPower(FollowsCovariate):
    """Standard deviation proportional to ``|v| ** power``.

    Parameters
    ----------
    on : str, optional
        The column v; by default, the fitted values. It must not be zero.
    by : str or list of str, optional
        Gives each level its own power.
    power : float, optional
        Fixes the power.
    """

    power: Value = None

    def features(self, columns: Sources) -> dict[str, Array]:
        size = abs(self._values(columns))
        if not size.min() > 0:
            raise SigmaError(
                f"VarPower gives a variance of zero where {columns['on'].name} is 0, as it is in "
                f"{(size == 0).sum():,} of the rows. Use VarConstPower or VarExp."
            )
        return {"log_size": np.log(size)}

    def parameters(self) -> dict[str, Parameter]:
        return {"power": self._by_level("power", Parameter(Linear(), edges=(-1e4, 1e4)))}

    @property
    def log_offset(self) -> float:
        return 2 * _mean(self.power) * np.log(self.typical)

    def variance(self, rows: Rows) -> Array:
        logs = 2 * self.per_row(self.power, rows) * rows.log_size
        logs -= self.log_offset
        return np.exp(logs, out=logs)

    def form(self) -> Form:
        return Diagonal(
            self.variance,
            self.log_offset,
            lambda t, rows: _log_linear(t, rows, rows.log_size, np.log(self.typical)),
        )


@dataclass(frozen=True)
class VarExp(FollowsCovariate):
    """Standard deviation proportional to ``exp(rate * v)``.

    Parameters
    ----------
    on : str, optional
        The column v, with dates in days since 1970; by default, the fitted values.
    by : str or list of str, optional
        Gives each level its own rate. All levels have the same variance at v = 0.
    rate : float, optional
        Fixes the rate.
    """

    rate: Value = None
    spread: float = learnt(1.0)

    def learn(self, columns: Sources) -> Self:
        values = self._values(columns)
        spread = np.sqrt(np.mean(values**2)) if "by" in columns else values.std()
        return super().learn(columns)._replace(typical=float(values.mean()), spread=float(spread) or 1.0)

    def _values(self, columns: Sources) -> Array:
        return plain_feature(columns["on"]) if columns["on"].kind == "date" else super()._values(columns)

    def features(self, columns: Sources) -> dict[str, Array]:
        return {"on": self._values(columns)}

    def parameters(self) -> dict[str, Parameter]:
        return {"rate": self._by_level("rate", Parameter(Linear(1 / self.spread), edges=(-1e6, 1e6)))}

    @property
    def log_offset(self) -> float:
        return 2 * _mean(self.rate) * self.typical

    def variance(self, rows: Rows) -> Array:
        rate = self.per_row(self.rate, rows)
        return np.exp(2 * rate * (rows.on - self.typical) + (2 * rate * self.typical - self.log_offset))

    def form(self) -> Form:
        return Diagonal(
            self.variance, self.log_offset, lambda t, rows: _log_linear(t, rows, rows.on, self.typical)
        )


@dataclass(frozen=True)
class VarConstPower(FollowsCovariate):
    """Standard deviation proportional to ``const + |v| ** power``.

    Parameters
    ----------
    on : str, optional
        The column v; by default, the fitted values.
    by : str or list of str, optional
        Gives each level its own constant and power.
    const, power : float, optional
        Fix the parameters.
    """

    const: Value = None
    power: Value = None
    #: Estimated in place of const, which it is in units of a typical ``|v| ** power``.
    floor: Value = learnt()

    def features(self, columns: Sources) -> dict[str, Array]:
        return {"size": abs(self._values(columns)) / self.typical}

    def parameters(self) -> dict[str, Parameter]:
        name = "floor" if self.const is None else "const"
        const = Parameter(Log(), edges=(-np.inf, 30.0), tries=(-3.0, 0.0, 2.5, 7.0))
        power = Parameter(Linear(), 1.0, (-25.0, 25.0), tries=(-3.0, -1.0, 0.5, 1.0, 2.0, 4.0), searches=3)
        return {name: self._by_level(name, const), "power": self._by_level("power", power)}

    @property
    def log_offset(self) -> float:
        return 2 * _mean(self.power) * np.log(self.typical)

    def variance(self, rows: Rows) -> Array:
        floor = self.const / self.typical**self.power if self.floor is None else self.floor
        sd = self.per_row(floor, rows) + rows.size ** self.per_row(self.power, rows)
        return (sd * self.per_row(self.typical ** (self.power - _mean(self.power)), rows)) ** 2

    def report(self, variance: float) -> Report:
        const = self.const if self.floor is None else self.floor * self.typical**self.power
        return VarianceFunction.report(self._replace(const=const), variance)
