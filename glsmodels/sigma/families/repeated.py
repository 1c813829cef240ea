"""Repeated measures: correlations among the visits of a subject."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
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
from ..forms.entries import Form
from ..parameters import FISHER, LOGIT_LIMIT, Link, Log, Logit, Parameter, Value, coefficient, column
from ..rows import Rows
from ..structure import Correlation, Refuse, Report, Sources, Structure, Tabulated, group_codes, learnt
from .variance import level_sds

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
        return {"rho": Parameter(link, link.theta(0.3), edges)}


@dataclass(frozen=True)
class _Visits(Structure):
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
class Toeplitz(_Visits, Correlation):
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

    def parameters(self) -> dict[str, Parameter]:
        return {"rho": coefficient(size=len(self.visits) - 1, link=_Autocorrelations())}

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        neighbours = self._sample_correlation(rows, residual).diagonal(1)
        return {"rho": np.cumprod(np.full(len(neighbours), neighbours.sum() / max(len(neighbours), 1)))}

    def report(self, variance: float) -> Report:
        return {f"rho[{k + 1}]": (value, FISHER) for k, value in enumerate(self.rho)}


@dataclass(frozen=True)
class Antedependence(_Visits, Correlation):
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
        visit = np.arange(len(self.visits))
        products = np.cumprod(np.where(visit > visit[:, None], np.append(1.0, self.rho), 1.0), axis=1)
        return (products * products.T)[a.time, b.time]

    def parameters(self) -> dict[str, Parameter]:
        return {"rho": coefficient(size=len(self.visits) - 1)}

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        return {"rho": self._sample_correlation(rows, residual).diagonal(1)}

    def report(self, variance: float) -> Report:
        return {f"rho[{a}, {b}]": (r, FISHER) for a, b, r in zip(self.visits, self.visits[1:], self.rho)}


@cache
def _below(m: int) -> tuple[Array, ...]:
    return np.tril_indices(m, -1)


@dataclass(frozen=True)
class _Correlations(Link):
    """An m × m correlation matrix, from the partial correlations in its Cholesky factor."""

    m: int
    domain = "a positive definite correlation matrix of the visits"

    def value(self, theta: Any) -> Any:
        root = np.eye(self.m)
        root[_below(self.m)] = np.tanh(theta / 2)
        root[:, 1:] *= np.sqrt(np.cumprod(1 - root[:, :-1] ** 2, axis=1))
        return root @ root.T

    def theta(self, value: Any) -> Any:
        if (
            value.shape != (self.m, self.m)
            or not np.allclose(value, value.T)
            or not np.allclose(value.diagonal(), 1)
        ):
            return np.nan
        root = np.linalg.cholesky(value)
        remaining = np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1]
        return FISHER.theta(root[_below(self.m)] / np.sqrt(remaining[_below(self.m)]))


@dataclass(frozen=True)
class Unstructured(_Visits, Tabulated):
    """Any covariance among the visits. Reports ``sd[visit]`` and ``corr[visit, visit]``.

    Parameters
    ----------
    time : str
        The visit. Its labels need no order.
    group : str or list of str, optional
        The subject. Without it, the structure is one factor of a product, as in
        ``Unstructured("firm") * AR1("year")``.
    equal_variance : bool, default False
        Whether all visits have the same variance.
    corr : matrix, optional
        Fixes the correlation matrix.
    ratio : sequence of float, optional
        Fixes the standard deviations of the later visits, relative to the first.
    by : str or list of str, optional
        Gives each level its own matrix.
    """

    group: Names | None = None
    equal_variance: bool = False
    corr: Value = None
    ratio: Value = None

    needs_order = False

    def learn(self, columns: Sources) -> Self:
        learnt = super().learn(columns)
        if isinstance(self.corr, pd.DataFrame):
            learnt = learnt._replace(corr=self.corr.reindex(index=learnt.visits, columns=learnt.visits))
        return learnt._replace(ratio=np.ones(len(learnt.visits) - 1)) if self.equal_variance else learnt

    def cov(self, a: Rows, b: Rows) -> Array:
        sd = np.append(1.0, self.ratio)
        return (self.corr * sd * sd[:, None])[a.time, b.time]

    def parameters(self) -> dict[str, Parameter]:
        m = len(self.visits)
        return {
            "ratio": Parameter(Log(), size=m - 1),
            "corr": coefficient(size=m * (m - 1) // 2, link=_Correlations(m)),
        }

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        sd = level_sds(rows.time, residual, len(self.visits))
        return {"ratio": sd[1:] / sd[0], "corr": self._sample_correlation(rows, residual)}

    def report(self, variance: float) -> Report:
        visits, sd = self.visits.tolist(), np.sqrt(variance) * np.append(1.0, self.ratio)
        out: Report = {f"sd[{visit}]": (value, Log()) for visit, value in zip(visits, sd)}
        pairs = zip(*np.triu_indices(len(visits), 1))
        return out | {f"corr[{visits[i]}, {visits[j]}]": (self.corr[i, j], FISHER) for i, j in pairs}

    def matrix(self, variance: float) -> pd.DataFrame:
        sd = np.append(1.0, self.ratio)
        return pd.DataFrame(variance * self.corr * sd * sd[:, None], self.visits, self.visits)

    def singular(self, converged: bool) -> list[str]:
        sd = np.append(1.0, self.ratio)
        smallest = min(np.linalg.eigvalsh(self.corr)[0], sd.min() / sd.max())
        if smallest < (1e-10 if converged else 1e-4) or self._is_at_limit():
            raise SigmaError(
                "The likelihood is unbounded: too few subjects are complete for an unstructured covariance "
                f"of {len(self.visits)} visits, and its estimate tends to a singular matrix. Choose a "
                f"simpler structure, such as Toeplitz, Antedependence or AR1, times VarIdent({self.time!r})."
            )
        return []

    def _is_at_limit(self) -> bool:
        return bool(abs(_Correlations(len(self.visits)).theta(self.corr)).max(initial=0) > LOGIT_LIMIT - 0.1)
