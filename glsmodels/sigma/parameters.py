"""Parameters of Σ, and the links that free them from their constraints."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..linalg.arrays import Array
from ..linalg.differences import differences, moved, slopes

#: A parameter's field: None to estimate it, or its value.
type Value = Any

#: On the logit scale, within 1e-7 of an end of the interval.
LOGIT_LIMIT = 17.0


class Link:
    """A smooth map from unconstrained θ onto a parameter's valid values."""

    domain: ClassVar[str]

    def value(self, theta: Any) -> Any:
        raise NotImplementedError

    def theta(self, value: Any) -> Any:
        """The inverse; NaN outside the domain."""
        raise NotImplementedError

    def tangents(self, theta: Any) -> Array:
        """The derivative of the value in each element of θ, on a first axis."""
        return slopes(self.value, theta, _axes(theta))

    def curvature(self, theta: Any, weights: Array) -> Array:
        """The Hessian in θ of a weighted sum of the value's elements."""

        def weighted(point: Array) -> Array:
            return np.sum(weights * self.value(point.reshape(np.shape(theta))))

        point = np.atleast_1d(theta)
        return differences(weighted, point, np.arange(len(point)), weighted(point), 1e-3, True)[1]


def _axes(theta: Any) -> Array:
    return np.eye(len(theta)) if np.ndim(theta) else np.ones(1)


@dataclass(frozen=True)
class Linear(Link):
    """Any number."""

    unit: float = 1.0
    domain = "a finite number"

    def value(self, theta: Any) -> Any:
        return self.unit * theta

    def theta(self, value: Any) -> Any:
        return value / self.unit

    def tangents(self, theta: Any) -> Array:
        return self.unit * _axes(theta)

    def curvature(self, theta: Any, weights: Array) -> Array:
        return np.zeros((np.size(theta),) * 2)


@dataclass(frozen=True)
class Log(Link):
    """A positive number."""

    unit: float = 1.0
    domain = "positive"

    def value(self, theta: Any) -> Any:
        return self.unit * np.exp(theta)

    def theta(self, value: Any) -> Any:
        return np.log(value / self.unit)

    def tangents(self, theta: Any) -> Array:
        return self.value(theta) * _axes(theta)


@dataclass(frozen=True)
class Logit(Link):
    """A number in an interval."""

    low: float = 0.0
    high: float = 1.0

    @property
    def domain(self) -> str:  # type: ignore[override]
        return f"between {self.low:.3g} and {self.high:.3g}"

    def value(self, theta: Any) -> Any:
        return self.low + (self.high - self.low) / (1 + np.exp(-theta))

    def theta(self, value: Any) -> Any:
        return np.log(np.subtract(value, self.low)) - np.log(np.subtract(self.high, value))

    def tangents(self, theta: Any) -> Array:
        return (self.high - self.low) / (2 + 2 * np.cosh(theta)) * _axes(theta)

    def curvature(self, theta: Any, weights: Array) -> Array:
        return np.atleast_2d(self.tangents(theta) * (-np.tanh(theta / 2) * weights))


FISHER = Logit(-1.0, 1.0)


@dataclass(frozen=True)
class Parameter:
    """How one parameter, or a vector of `size`, is estimated. All numbers here are on the θ scale.

    An infinite edge is a legitimate estimate, such as a variance of 0. A finite edge stops a
    runaway. `tries` are searched before the optimiser starts.
    """

    link: Link
    start: float = 0.0
    edges: tuple[float, float] = (-25.0, 25.0)
    tries: Sequence[float] = ()
    size: int | None = None
    #: From how many starts to optimise, where that is cheap.
    searches: int = 1
    #: Whether the likelihood has optima so close together that a subsample cannot tell them apart.
    has_kinks: bool = False
    #: Whether it sets the size of its term, which then needs no variance beside it.
    has_size: bool = False


def coefficient(tries: Sequence[float] = (), size: int | None = None, link: Link = FISHER) -> Parameter:
    """A correlation, or a vector built from partial correlations, which starts slightly positive."""
    thetas = tuple(FISHER.theta(np.array(tries)).tolist())
    return Parameter(link, 0.2, (-LOGIT_LIMIT, LOGIT_LIMIT), thetas, size)


def share(start: float, tries: Sequence[float] = ()) -> Parameter:
    """A proportion, which may be exactly 0 or 1."""
    link = Logit()
    return Parameter(link, link.theta(start), (-np.inf, np.inf), tuple(link.theta(value) for value in tries))


def _declare(parameter: Parameter) -> Any:
    if not np.isfinite(parameter.start) or not getattr(parameter.link, "unit", 1) > 0:
        raise ValueError(f"start must be strictly {parameter.link.domain}")
    # Nothing is known of the likelihood of a user's own structure.
    return dataclasses.field(default=None, metadata={"parameter": dataclasses.replace(parameter, searches=4)})


def positive(start: float = 1.0) -> Any:
    """Declare a positive parameter of a `Structure`.

    Parameters
    ----------
    start : float
        A typical value. The search covers a factor of 8 on either side, and the optimiser goes on
        from there.
    """
    return _declare(Parameter(Log(start), tries=tuple(np.log(2) * np.linspace(-3, 3, 13))))


def correlation(start: float = 0.1) -> Any:
    """Declare a parameter of a `Structure` that lies strictly between -1 and 1.

    Parameters
    ----------
    start : float
        A typical value.
    """
    return _declare(dataclasses.replace(coefficient((-0.5, 0.1, 0.5, 0.9)), start=FISHER.theta(start)))


def proportion(start: float = 0.5) -> Any:
    """Declare a parameter of a `Structure` that lies between 0 and 1, both included.

    Parameters
    ----------
    start : float
        A typical value, strictly between 0 and 1.
    """
    return _declare(share(start, (0.1, 0.5, 0.9)))


def real(start: float = 0.0) -> Any:
    """Declare an unconstrained parameter of a `Structure`.

    Parameters
    ----------
    start : float
        A typical value. Its size, unless it is 0, is taken as the parameter's scale.
    """
    return _declare(Parameter(Linear(abs(start) or 1.0), float(np.sign(start)), (-1e6, 1e6)))


def column(default: Any = dataclasses.MISSING) -> Any:
    """Declare a field of a `Structure` that names a column of the data, or a list of columns.

    In ``cov(a, b)`` the values are ``a.<field>``: numbers as floats, dates as days, labels as
    integer codes, and a list of columns along the last axis.

    Parameters
    ----------
    default : str or None, optional
        The column to use when none is given.
    """
    return dataclasses.field(default=default, metadata={"column": True})


@dataclass(frozen=True)
class Space:
    """The θ vector of a whole covariance, as the optimiser sees it."""

    start: Array
    lower: Array
    upper: Array
    tries: list[Sequence[float]]
    #: Log-variances of terms whose common level is the profiled scale; only their differences count.
    relative: Array
    #: How many of the tried points are worth refining.
    searches: int
    has_kinks: bool

    @classmethod
    def of(cls, parameters: Sequence[Parameter], relative: Sequence[int]) -> Space:
        flat = [p for p in parameters for _ in range(1 if p.size is None else p.size)]
        start, lower, upper = np.array([(p.start, *p.edges) for p in flat]).reshape(-1, 3).T
        searches, has_kinks = max((p.searches for p in flat), default=1), any(p.has_kinks for p in flat)
        return cls(
            start, lower, upper, [p.tries for p in flat], np.array(relative, np.intp), searches, has_kinks
        )

    def at_edge(self, theta: Array) -> Array:
        """Which parameters sit on an edge."""
        return (theta <= self.lower) | (theta >= self.upper)

    def free(self, theta: Array) -> Array:
        """The positions of the parameters that can move: not on an edge, nor the largest relative one."""
        free = ~self.at_edge(theta)
        if len(self.relative):
            free[self.relative[theta[self.relative].argmax()]] = False
        return free.nonzero()[0]

    def clip(self, theta: Array) -> Array:
        """The equivalent or nearest θ inside the edges."""
        if len(self.relative):
            theta = moved(theta, self.relative, -theta[self.relative].max())
        return np.minimum(np.maximum(theta, self.lower), self.upper)
