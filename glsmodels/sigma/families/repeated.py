"""Repeated measures: correlations among the visits of a subject."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ...data.columns import Column, Names
from ...data.visits import visit_order
from ...errors import SigmaError
from ...linalg.arrays import Array
from ...linalg.grouping import representatives
from ..arma import levinson
from ..forms.chain import lag
from ..forms.effects import Exchangeable
from ..forms.entries import Entries, Form
from ..parameters import FISHER, LOGIT_LIMIT, Link, Logit, Parameter, Value, coefficient, column
from ..rows import Rows
from ..structure import Correlation, Refuse, Report, Sources, Structure, group_codes, learnt

MOST_VISITS = 100


@dataclass(frozen=True)
class CompoundSymmetry(Correlation):
    """One correlation between any two rows of a group. It may be negative.

    Parameters
    ----------
    group : str or list of str
        The grouping.
    rho : float, optional
        Fixes the correlation.
    by : str or list of str, optional
        Gives each level its own correlation and variance.
    """

    group: Names = column()
    rho: Value = None
    largest: int = learnt()

    def form(self) -> Form:
        return Exchangeable(np.full((1, 1), self.rho))

    def learn(self, columns: Sources) -> Self:
        return self._replace(largest=int(np.bincount(group_codes(columns)).max()))

    def witnesses(self, columns: Sources) -> Iterable[Array]:
        groups = group_codes(columns)
        return [np.flatnonzero(groups == np.bincount(groups).argmax())]

    def parameters(self) -> dict[str, Parameter]:
        link = Logit(-1 / max(self.largest - 1, 1), 1.0)
        edges = (link.theta(0.0) - LOGIT_LIMIT, LOGIT_LIMIT + 6)
        tries = tuple(link.theta(0.0) + np.array([-1, 0.5, 2, 3.5, 5.5]))
        return {"rho": Parameter(link, link.theta(0.3), edges, tries)}


@dataclass(frozen=True)
class Visits(Structure):
    """A covariance among a fixed set of visits."""

    time: str = column()
    group: Names = column()
    visits: pd.Index = learnt()

    needs_order: ClassVar[bool] = True

    def learn(self, columns: Sources) -> Self:
        visits = self._choose(visit_order(columns["time"], self.needs_order), columns["time"].used_levels())
        if len(visits) > MOST_VISITS:
            raise SigmaError(
                f"{self.time} has {len(visits):,} distinct values, and {type(self).__name__} allows "
                f"{MOST_VISITS} visits. Use planned visits as the time, or a structure such as CAR1."
            )
        return self._replace(visits=visits)

    def form(self) -> Form:
        return Entries(self.cov, self._slopes)

    def _slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array:
        raise NotImplementedError

    def _choose(self, visits: pd.Index, used: pd.Index) -> pd.Index:
        return visits[visits.isin(used)]

    def witnesses(self, columns: Sources) -> Iterable[Array]:
        return [representatives(columns["time"].codes())[: MOST_VISITS + 1]]

    def features(self, columns: Sources) -> dict[str, Array]:
        return {"time": columns["time"].positions_in(self.visits)}

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        refuse(rows.time, "A subject has one row at each visit. Is a column missing from group=?")

    def _sample_correlation(self, rows: Rows, residual: Array) -> Array:
        """Pairwise correlations, shrunk until they are safely positive definite."""
        m = len(self.visits)
        groups = rows.group if "group" in rows else np.zeros(len(residual), np.intp)
        table, seen = np.zeros((2, groups.max() + 1, m))
        table[groups, rows.time], seen[groups, rows.time] = residual, 1
        squares = (table**2).T @ seen
        correlation = table.T @ table / np.maximum(np.sqrt(squares * squares.T), 1e-300)
        np.fill_diagonal(correlation, 1)
        values, vectors = np.linalg.eigh(correlation)
        repaired = vectors * np.maximum(values, max(1e-3, -values[0])) @ vectors.T
        return repaired / np.sqrt(np.outer(repaired.diagonal(), repaired.diagonal()))


class _Autocorrelations(Link):
    domain = "a positive definite sequence of correlations"

    def value(self, theta: Any) -> Any:
        return levinson(np.tanh(theta / 2))[1]

    def theta(self, value: Any) -> Any:
        lags = np.arange(len(value) + 1)
        inverse = np.linalg.inv(np.linalg.cholesky(np.append(1, value)[abs(lags[:, None] - lags)]))
        return FISHER.theta(-inverse[1:, 0] / inverse.diagonal()[1:])


@dataclass(frozen=True)
class Toeplitz(Visits, Correlation):
    """One correlation for each lag in the rank of the visits. Reports ``rho[lag]``.

    Parameters
    ----------
    time : str
        The visit: numbers, dates, numbered labels or a Categorical.
    group : str or list of str
        The subject.
    rho : sequence of float, optional
        Fixes the correlations at lags 1, 2, …
    by : str or list of str, optional
        Gives each level its own correlations and variance.
    """

    rho: Value = None

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        columns = super().sources(data, new)
        return columns | {
            "time": columns["time"].as_levels()
        }  # a visit whose rows are dropped keeps its place

    def _choose(self, visits: pd.Index, used: pd.Index) -> pd.Index:
        present = np.flatnonzero(visits.isin(used))
        return visits[present[0] : present[-1] + 1]

    def cov(self, a: Rows, b: Rows) -> Array:
        return np.append(1.0, self.rho)[lag(a, b)]

    def _slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array:
        return np.column_stack([np.zeros(len(tangents)), tangents])[:, lag(a, b)]

    def parameters(self) -> dict[str, Parameter]:
        return {"rho": coefficient(size=len(self.visits) - 1, link=_Autocorrelations())}

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        neighbours = self._sample_correlation(rows, residual).diagonal(1)
        return {"rho": np.cumprod(np.full(len(neighbours), neighbours.sum() / max(len(neighbours), 1)))}

    def report(self, variance: float) -> Report:
        return {f"rho[{k + 1}]": (value, FISHER) for k, value in enumerate(self.rho)}


@dataclass(frozen=True)
class Antedependence(Visits, Correlation):
    """First-order antedependence: correlations are products of those between adjacent visits.

    Parameters
    ----------
    time : str
        The visit: numbers, dates, numbered labels or a Categorical.
    group : str or list of str
        The subject.
    rho : sequence of float, optional
        Fixes the correlations between adjacent visits.
    by : str or list of str, optional
        Gives each level its own correlations and variance.
    """

    rho: Value = None

    def cov(self, a: Rows, b: Rows) -> Array:
        return self._matrix()[a.time, b.time]

    def _matrix(self) -> Array:
        visit = np.arange(len(self.visits))
        products = np.cumprod(np.where(visit > visit[:, None], np.append(1.0, self.rho), 1.0), axis=1)
        return products * products.T

    def _slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array:
        upper = np.triu(self._matrix())
        half = (upper[:, :-1] * tangents[:, None]) @ upper[1:]
        return (half + half.mT)[:, a.time, b.time]

    def parameters(self) -> dict[str, Parameter]:
        return {"rho": coefficient(size=len(self.visits) - 1)}

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        return {"rho": self._sample_correlation(rows, residual).diagonal(1)}

    def report(self, variance: float) -> Report:
        return {f"rho[{a}, {b}]": (r, FISHER) for a, b, r in zip(self.visits, self.visits[1:], self.rho)}
