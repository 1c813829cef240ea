"""Autoregressive moving averages, seasonal ones too."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from ...data.columns import Names
from ...errors import OptionError, SigmaError
from ...linalg.arrays import Array
from ...linalg.polynomials import is_stable, multiply
from ..arma import Stationary
from ..evidence import evidence
from ..forms.chain import Filtered
from ..orders import Multimodal, Orders, Search
from ..parameters import FISHER, Linear, Link, Parameter, Value, coefficient, column
from ..rows import Rows
from ..structure import Report, Sources, learnt
from .serial import Stepped

#: The four polynomials, and the sign that turns their coefficients into those of 1 + c₁B + …
SIGNS = {"ar": -1, "ma": 1, "sar": -1, "sma": 1}
#: The change in a raw coefficient for a unit of θ, small as a unit root may lie close by.
UNIT = 0.1


@dataclass(frozen=True)
class _Offset(Link):
    """Coefficients as they are, from an `origin` at which the process is stationary."""

    origin: tuple[float, ...]
    domain = "a finite number"

    def value(self, theta: Any) -> Any:
        return UNIT * theta + self.origin

    def theta(self, value: Any) -> Any:
        return (value - self.origin) / UNIT


@dataclass(frozen=True)
class ARMA(Stepped, Multimodal):
    """A stationary ARMA(p, q) process, perhaps times a seasonal one, with its exact likelihood.

    The errors follow uₜ = ar₁uₜ₋₁ + … + eₜ + ma₁eₜ₋₁ + …, and the scale is the variance of u. With a
    period s, the two sides are multiplied by 1 − sar₁Bˢ − … and 1 + sma₁Bˢ + …, as in R's ``arima``.

    Parameters
    ----------
    p, q : int
        The autoregressive and moving-average orders. ``ARMA(0, 0)`` is white noise.
    time, group, step, by
        As for `AR1`.
    ar, ma, sar, sma : sequence of float or None, optional
        Fix the coefficients. Those given as None are estimated, as in ``ar=[None, 0, None]``. A moving
        average is kept invertible unless only some of its coefficients are fixed.
    seasonal : (P, Q, s), optional
        The seasonal orders, and the period in steps.

    Examples
    --------
    >>> import glsmodels as gm
    >>> print(gm.ARMA(1, 0, "month", seasonal=(0, 1, 12)))
    ARMA(1, 0, time='month', seasonal=(0, 1, 12))
    """

    p: int
    q: int
    time: str | None = column(None)
    group: Names | None = None
    ar: Value = None
    ma: Value = None
    _: KW_ONLY
    seasonal: tuple[int, int, int] | None = None
    sar: Value = None
    sma: Value = None
    #: For each polynomial of which only some coefficients are fixed: its start, and which they are.
    subsets: dict[str, tuple[Array, Array]] = learnt()
    #: The other coefficients of those polynomials.
    rest: Value = learnt()

    def __post_init__(self) -> None:
        if not all(_is_order(k) for k in (self.p, self.q)):
            raise OptionError(f"ARMA needs whole orders p, q ≥ 0, and got {self.p!r}, {self.q!r}.")
        seasonal = self.seasonal
        if seasonal is not None and not (
            isinstance(seasonal, tuple | list)
            and len(seasonal) == 3
            and all(map(_is_order, seasonal))
            and seasonal[2] > 1
        ):
            raise OptionError(
                f"seasonal must be (P, Q, s), with whole orders P, Q ≥ 0 and a period s ≥ 2, "
                f"not {seasonal!r}. There is no differencing: use diff(y, 12) in the formula."
            )
        if seasonal is None and (self.sar is not None or self.sma is not None):
            raise OptionError("sar= and sma= fix coefficients of seasonal=(P, Q, s), which is not given.")

    @property
    def _orders(self) -> dict[str, int]:
        return dict(zip(SIGNS, (self.p, self.q, *(self.seasonal or (0, 0))[:2])))

    @property
    def _period(self) -> int:
        return self.seasonal[2] if self.seasonal else 1

    def learn(self, columns: Sources) -> Self:
        given = {name: getattr(self, name) for name in SIGNS}
        subsets = {
            name: _subset(name, own, self._orders[name]) for name, own in given.items() if _has_blanks(own)
        }
        blank = [name for name, (_, fixed) in subsets.items() if not fixed.any()]
        subsets = {name: own for name, own in subsets.items() if name not in blank}
        return super().learn(columns)._replace(subsets=subsets, **dict.fromkeys(blank))

    def parameters(self) -> dict[str, Parameter]:
        parameters = {}
        for name, order in self._orders.items():
            if name not in self.subsets and (order or getattr(self, name) is not None):
                tries = (-0.8, 0.2, 0.9) if SIGNS[name] < 0 else (-0.9, -0.3, 0.6)
                parameters[name] = replace(coefficient(tries, order, Stationary(-SIGNS[name])), searches=4)
        if origin := tuple(*start[~fixed] for start, fixed in self.subsets.values()):
            parameters["rest"] = Parameter(_Offset(origin), edges=(-200.0, 200.0), size=len(origin))
        return parameters

    def _coefficients(self) -> dict[str, Array]:
        coefficients = {name: getattr(self, name) if k else np.zeros(0) for name, k in self._orders.items()}
        rest = self.rest
        for name, (start, fixed) in self.subsets.items():
            coefficients[name] = start.copy()
            coefficients[name][~fixed], rest = np.split(rest, [(~fixed).sum()])
        return coefficients

    def form(self) -> Filtered:
        own = self._coefficients()
        if not all(is_stable(-own[name]) for name in self.subsets if SIGNS[name] < 0):
            raise LinAlgError("not stationary")
        if not self.seasonal:
            return Filtered(own["ar"], own["ma"])
        period = self._period
        return Filtered(-multiply(-own["ar"], -own["sar"], period), multiply(own["ma"], own["sma"], period))

    def report(self, variance: float) -> Report:
        return {
            f"{name}{i + 1}": (value, FISHER if len(values) == 1 else Linear())
            for name, values in self._coefficients().items()
            for i, value in enumerate(values)
        }

    def peaks(self, rows: Rows, z: Array, is_restricted: bool, is_alone: bool) -> list[dict[str, Array]]:
        starts, fixed = [], []
        for name, k in self._orders.items():
            given = getattr(self, name)
            whole = np.zeros(k) if given is None else given, np.full(k, given is not None)
            start, held = self.subsets.get(name, whole)
            starts.append(SIGNS[name] * start)
            fixed.append(held)
        orders = Orders(starts, fixed, self._period)
        series = evidence(rows, z, *orders.degrees, is_restricted)
        if series is None:
            return []
        # Where the deviance is not the model's own, its lesser peaks may be the higher.
        margin, most = (0.5, 3) if series.is_exact and is_alone else (8.0, 5)
        return [
            self._theta(dict(zip(SIGNS, peak)))
            for peak in Search(orders, series.deviance).peaks(margin, most, series.is_exact and is_alone)
        ]

    def _theta(self, peak: dict[str, Array]) -> dict[str, Array]:
        theta = {name: FISHER.theta(SIGNS[name] * own) for name, own in peak.items()}
        rest = [(SIGNS[name] * peak[name] - start)[~fixed] for name, (start, fixed) in self.subsets.items()]
        return theta | {"rest": np.concatenate([[], *rest]) / UNIT}


def _is_order(value: Any) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= 0)


def _has_blanks(given: Any) -> bool:
    return isinstance(given, list | tuple | np.ndarray) and any(value is None for value in np.ravel(given))


def _subset(name: str, given: Any, order: int) -> tuple[Array, Array]:
    """Coefficients with the fixed values and no root in the unit disc, and which of them are fixed."""
    fixed = np.array([value is not None for value in given])
    values = [0.0 if value is None else value for value in given]
    if len(fixed) != order or not all(
        isinstance(v, int | float | np.number) and np.isfinite(v) for v in values
    ):
        raise SigmaError(
            f"ARMA: {name} must be {order} numbers, with None for those to estimate, not {given!r}."
        )
    start = np.array(values, float)

    def largest_root(free: Array) -> float:
        start[~fixed] = free
        return float(abs(np.roots(np.append(1, SIGNS[name] * start))).max(initial=0))

    if largest_root(start[~fixed]) > 0.99:
        simplex = np.vstack([start[~fixed], 0.5 * np.eye(order - fixed.sum())])
        found = scipy.optimize.minimize(
            largest_root, simplex[0], method="Nelder-Mead", options={"initial_simplex": simplex}
        )
        if largest_root(found.x) >= 1:
            kind = "stationary" if SIGNS[name] < 0 else "invertible"
            raise SigmaError(
                f"ARMA: no {kind} process was found with {name}={given!r}. Fix fewer coefficients."
            )
    return start, fixed
