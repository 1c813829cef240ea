"""Serial correlation: AR(1), ARMA and continuous-time AR(1)."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.clock import Clock, telling_rows, time_numbers
from ...data.columns import Column, Names
from ...errors import OptionError
from ...linalg.arrays import Array
from ...linalg.grouping import group_minima, group_spans, joint_codes, occurrence
from ..arma import Stationary
from ..forms.chain import Filtered, Markov
from ..forms.entries import Form
from ..parameters import FISHER, Linear, Link, Parameter, Value, coefficient, column
from ..rows import Rows
from ..structure import (
    Correlation,
    Description,
    Refuse,
    Report,
    Sources,
    group_codes,
    learnt,
    plain_feature,
)


@dataclass(frozen=True)
class _Series(Correlation):
    """A stationary series in each group."""

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        refuse(rows.time, "A series has one row at each time. Is group= missing?")


@dataclass(frozen=True)
class _Stepped(_Series):
    """A series in whole steps of a clock, or of the row order."""

    _: KW_ONLY
    step: Any = None
    clock: Clock = learnt()

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        columns = super().sources(data, new)
        if "time" not in columns:
            groups = joint_codes(
                [c.values.asi8 if c.kind == "date" else c.values for c in columns.values()], len(data)
            )
            columns["time"] = Column("the row order", "int", occurrence(groups))
            columns["length"] = Column("the length", "int", np.bincount(groups)[groups] * (not new))
        return columns

    def learn(self, columns: Sources) -> Self:
        if "length" not in columns:
            return self._replace(clock=Clock.learn(columns["time"], group_codes(columns), self.step))
        if self.step is not None:
            raise OptionError("step= is the unit of time=, which is not given.")
        return self

    def witnesses(self, columns: Sources) -> Iterable[Array]:
        return () if "length" in columns else telling_rows(columns["time"], group_codes(columns))

    def features(self, columns: Sources) -> dict[str, Array]:
        time, groups = columns["time"], group_codes(columns)
        if self.clock is not None:
            return {"time": self.clock.ticks(time, groups)}
        length = columns["length"].values
        if length.all():
            return {"time": time.values}
        # In row order, new rows have no length, and continue their series.
        return {"time": time.values - (length == 0) * group_minima(groups, -length)[groups]}

    def describe(self) -> Description:
        return Description(
            type(self).__name__, {"Lag unit": "1 row" if self.clock is None else str(self.clock)}
        )


@dataclass(frozen=True)
class AR1(_Stepped):
    """First-order autoregression: the correlation is ``rho ** lag``.

    Parameters
    ----------
    time : str, optional
        Numbers, dates, periods or visit labels. Gaps count. By default, the row order within the
        group, counted before any row is dropped.
    group : str or list of str, optional
        Independent series with common parameters.
    rho : float, optional
        Fixes the correlation at lag 1.
    step : float, str or Timedelta, optional
        The time between lags, such as ``5`` or ``"D"``. By default, the common step of the data.
    by : str or list of str, optional
        Gives each level its own parameters and variance.
    """

    time: str | None = column(None)
    group: Names | None = None
    rho: Value = None

    def form(self) -> Form:
        return Markov(self.decay)

    def decay(self, lags: Array) -> Array:
        return self.rho**lags

    def parameters(self) -> dict[str, Parameter]:
        return {"rho": coefficient(tries=(-0.5, 0.2, 0.6, 0.9))}


@dataclass(frozen=True)
class _Decay(Link):
    """A correlation at distance 1, as the log of the distance in `unit`s over which it falls to 1/e."""

    unit: float = 1.0
    domain = "between 0 and 1"

    def value(self, theta: Any) -> Any:
        return np.exp(-np.exp(-theta) / self.unit)

    def theta(self, value: Any) -> Any:
        return -np.log(-np.log(value) * self.unit)


@dataclass(frozen=True)
class CAR1(_Series):
    """First-order autoregression in continuous time: the correlation is ``rho ** distance``.

    Parameters
    ----------
    time : str
        Numbers, or dates, which count in days.
    group : str or list of str, optional
        Independent series with common parameters.
    rho : float, optional
        Fixes the correlation at distance 1.
    by : str or list of str, optional
        Gives each level its own parameters and variance.
    """

    time: str = column()
    group: Names | None = None
    rho: Value = None
    #: Estimated in place of rho, which rounds to 0 or 1 in extreme units of time.
    memory: Value = learnt()
    spacing: float = learnt(1.0)
    in_days: bool = learnt(False)

    def learn(self, columns: Sources) -> Self:
        times, groups = self.features(columns)["time"], group_codes(columns)
        spans = group_spans(groups, times)
        spacing = spans.sum() / max(len(times) - len(spans), 1)
        return self._replace(spacing=float(spacing) or 1.0, in_days=columns["time"].kind == "date")

    def features(self, columns: Sources) -> dict[str, Array]:
        time = columns["time"]
        return {"time": plain_feature(time) if time.kind == "date" else time_numbers(time)}

    def parameters(self) -> dict[str, Parameter]:
        if self.rho is not None:
            return {"rho": Parameter(_Decay())}
        return {"memory": Parameter(Linear(), 0.0, (-16.0, 16.0), tries=(-3.0, -1.0, 0.5, 2.5))}

    def form(self) -> Form:
        return Markov(self.decay)

    def decay(self, lags: Array) -> Array:
        return np.exp(
            lags * (np.log(self.rho) if self.memory is None else -np.exp(-self.memory) / self.spacing)
        )

    def report(self, variance: float) -> Report:
        return {"rho": (float(self.decay(np.array(1.0))), _Decay(self.spacing))}

    def describe(self) -> Description:
        return Description("CAR1", {"Lag unit": "1 day"} if self.in_days else {})


@dataclass(frozen=True)
class ARMA(_Stepped):
    """A stationary and invertible ARMA(p, q) process, with its exact likelihood.

    The errors follow uₜ = ar₁uₜ₋₁ + … + eₜ + ma₁eₜ₋₁ + …, and the scale is the variance of u.

    Parameters
    ----------
    p, q : int
        The autoregressive and moving-average orders.
    time, group, step, by
        As for `AR1`.
    ar, ma : sequence of float, optional
        Fix the coefficients.
    """

    p: int
    q: int
    time: str | None = column(None)
    group: Names | None = None
    ar: Value = None
    ma: Value = None

    def __post_init__(self) -> None:
        if (
            not all(isinstance(k, int | np.integer) and k >= 0 for k in (self.p, self.q))
            or self.p + self.q == 0
        ):
            raise OptionError(
                f"ARMA needs whole orders p, q ≥ 0, not both 0, and got {self.p!r}, {self.q!r}."
            )

    def form(self) -> Form:
        return Filtered(self.ar, self.ma)

    def parameters(self) -> dict[str, Parameter]:
        tries: tuple[float, ...]
        ma_tries: tuple[float, ...]
        if self.p + self.q <= 2:  # optima hide near the corners, where the two parts almost cancel
            tries, ma_tries = (-0.95, -0.6, 0.0, 0.6, 0.95), (-0.99, -0.8, -0.35, 0.35, 0.8, 0.99)
        else:
            tries, ma_tries = (-0.85, 0.05, 0.85), (-0.95, -0.4, 0.4, 0.95)
        tries = tries if self.q else (0.1, 0.7)
        searches = 8 * (self.p + self.q - 1) if self.p and self.q else 1 + 2 * self.q
        return {
            "ar": replace(coefficient(tries, self.p, Stationary()), searches=searches),
            "ma": replace(coefficient(ma_tries, self.q, Stationary(-1)), searches=searches),
        }

    def report(self, variance: float) -> Report:
        parts = {"ar": self.ar, "ma": self.ma}
        return {
            f"{name}{i + 1}": (value, FISHER if len(values) == 1 else Linear())
            for name, values in parts.items()
            for i, value in enumerate(values)
        }
