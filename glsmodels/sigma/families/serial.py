"""Serial correlation of the first order, in steps or in continuous time."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.clock import Clock, telling_rows, time_numbers
from ...data.columns import Column, Names
from ...data.visits import decoded
from ...errors import OptionError
from ...linalg.arrays import Array
from ...linalg.grouping import group_minima, group_spans, joint_codes, occurrence
from ..forms.chain import Exponential, Geometric
from ..forms.entries import Form
from ..parameters import Linear, Link, Parameter, Value, coefficient, column
from ..rows import Rows
from ..structure import (
    Correlation,
    Description,
    Refuse,
    Report,
    Sources,
    group_codes,
    learnt,
)

#: Outside these mean spacings, the correlation at a distance of 1 may round to 0 or lose its digits in 1.
CLOSEST, FARTHEST = 1 / 200, 1e9
UNITS = {"day": 1.0, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}
UNITS |= {"millisecond": UNITS["second"] / 1e3, "microsecond": UNITS["second"] / 1e6}


@dataclass(frozen=True)
class _Series(Correlation):
    """A stationary series in each group."""

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        refuse(rows.time, "A series has one row at each time. Is group= missing?")


@dataclass(frozen=True)
class Stepped(_Series):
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
class AR1(Stepped):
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
        return Geometric(np.array([self.rho]), np.zeros(0))

    def parameters(self) -> dict[str, Parameter]:
        return {"rho": coefficient(tries=(-0.95, -0.4, 0.3, 0.8, 0.98))}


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
        Fixes the correlation at a distance of one `step`.
    step : float, str or Timedelta, optional
        The unit of distance, such as ``60`` or ``"1h"``. By default it is 1, or a day. Where rows lie
        so close together or far apart that an estimated `rho` would round to 0 or 1, it is a round
        unit near their spacing, which the summary shows.
    by : str or list of str, optional
        Gives each level its own parameters and variance.
    """

    time: str = column()
    group: Names | None = None
    rho: Value = None
    _: KW_ONLY
    step: Any = None
    #: Estimated in place of rho: the log of the distance, in spacings, over which it falls to 1/e.
    memory: Value = learnt()
    spacing: float = learnt(1.0)
    unit: float = learnt(1.0)
    in_days: bool = learnt(False)

    def learn(self, columns: Sources) -> Self:
        times, groups = self.features(columns)["time"], group_codes(columns)
        spans = group_spans(groups, times)
        spacing = float(spans.sum() / max(len(times) - len(spans), 1)) or 1.0
        in_days = decoded(columns["time"]).kind == "date"
        return self._replace(spacing=spacing, in_days=in_days, unit=self._unit(spacing, in_days))

    def _unit(self, spacing: float, in_days: bool) -> float:
        if self.step is not None:
            return _distance(self.step, in_days)
        if self.rho is not None or CLOSEST <= spacing <= FARTHEST:
            return 1.0
        if in_days:
            return min(UNITS.values(), key=lambda unit: abs(np.log(unit / spacing)))
        return float(10 ** np.round(np.log10(spacing)))

    def features(self, columns: Sources) -> dict[str, Array]:
        return {"time": time_numbers(columns["time"])}

    def parameters(self) -> dict[str, Parameter]:
        if self.rho is not None:
            return {"rho": Parameter(_Decay())}
        return {"memory": Parameter(Linear(), 0.0, (-16.0, 16.0), tries=(-6.0, -3.0, -1.0, 0.5, 2.5))}

    def form(self) -> Exponential:
        if self.memory is None:
            return Exponential(-np.log(self.rho) / self.unit)
        return Exponential(np.exp(-self.memory) / self.spacing)

    def report(self, variance: float) -> Report:
        return {"rho": (float(np.exp(-self.form().rate * self.unit)), _Decay(self.spacing / self.unit))}

    def describe(self) -> Description:
        if not self.in_days:
            return Description("CAR1", {} if self.unit == 1 else {"Lag unit": f"{self.unit:g}"})
        name = next((name for name, unit in UNITS.items() if self.unit > unit * 0.999), "microsecond")
        count = f"{self.unit / UNITS[name]:g}"
        return Description("CAR1", {"Lag unit": f"{count} {name}{'s' * (count != '1')}"})


def _distance(step: Any, in_days: bool) -> float:
    """A positive number, or a duration in days."""
    try:
        if in_days and not isinstance(step, Real):
            step = pd.Timedelta(f"1{step}" if str(step).isalpha() else step) / pd.Timedelta(days=1)
        if 0 < step < np.inf:
            return float(step)
    except TypeError, ValueError:
        pass
    example = 'a duration such as "1h"' if in_days else "a positive number"
    raise OptionError(f"CAR1: step must be {example}, not {step!r}.")
