"""Any covariance among visits."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.columns import Names
from ...errors import SigmaError
from ...linalg.arrays import Array
from ...linalg.grouping import joint_codes, occurrence, representatives
from ..parameters import FISHER, LOGIT_LIMIT, Link, Log, Parameter, Value, coefficient
from ..rows import Rows
from ..structure import Report, Sources, Tabulated, group_codes
from .repeated import MOST_VISITS, Visits
from .variance import level_sds


@cache
def _below(m: int) -> tuple[Array, ...]:
    return np.tril_indices(m, -1)


@dataclass(frozen=True)
class _Correlations(Link):
    """An m × m correlation matrix, from the partial correlations in its Cholesky factor."""

    m: int
    domain = "a positive definite correlation matrix of the visits"

    def _root(self, theta: Array) -> tuple[Array, Array]:
        """The Cholesky factor, and the length that each row has left at each entry."""
        partial, left = np.eye(self.m), np.ones((self.m, self.m))
        partial[_below(self.m)] = np.tanh(theta / 2)
        left[:, 1:] = np.sqrt(np.cumprod(1 - partial[:, :-1] ** 2, axis=1))
        return partial * left, left

    def value(self, theta: Any) -> Any:
        root = self._root(theta)[0]
        return root @ root.T

    def tangents(self, theta: Any) -> Array:
        (root, left), (row, place), each = self._root(theta), _below(self.m), np.arange(len(theta))
        partial = np.tanh(theta / 2)
        moves = root[row] * (np.arange(self.m) > place[:, None]) * -partial[:, None] / 2
        moves[each, place] = left[row, place] * (1 - partial**2) / 2
        half = np.zeros((len(theta), self.m, self.m))
        half[each, row] = moves @ root.T
        return half + half.mT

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
class Unstructured(Visits, Tabulated):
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
        if self.corr is None:
            learnt._require_replicates(columns)
        if isinstance(self.corr, pd.DataFrame):
            learnt = learnt._replace(corr=self.corr.reindex(index=learnt.visits, columns=learnt.visits))
        return learnt._replace(ratio=np.ones(len(learnt.visits) - 1)) if self.equal_variance else learnt

    def witnesses(self, columns: Sources) -> Iterable[Array]:
        cells = joint_codes(
            [columns[role].codes() for role in ("by", "time") if role in columns], len(columns["time"])
        )
        return [np.flatnonzero((occurrence(cells) <= MOST_VISITS) & (columns["time"].codes() <= MOST_VISITS))]

    def _require_replicates(self, columns: Sources) -> None:
        """Refuse at once if a visit's subjects are fewer than the visits that all of them have."""
        m, time, groups = len(self.visits), self.features(columns)["time"], group_codes(columns)
        seen = np.bincount(groups * m + time, minlength=(groups.max() + 1) * m).reshape(-1, m).astype(float)
        levels = columns["by"].codes()[representatives(groups)] if "by" in columns else np.zeros(len(seen))
        for own in (seen[levels == level] for level in np.unique(levels)):
            pairs, counts = own.T @ own, own.sum(axis=0)
            shared = (pairs == counts).sum(axis=0) * (own.max() == 1)
            if counts.max() < np.count_nonzero(counts) or ((counts > 0) & (counts < shared)).any():
                raise self._unbounded()

    def cov(self, a: Rows, b: Rows) -> Array:
        sd = np.append(1.0, self.ratio)
        return (self.corr * sd * sd[:, None])[a.time, b.time]

    def _slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array:
        sd = np.append(1.0, self.ratio)
        if name == "corr":
            return (tangents * np.outer(sd, sd))[:, a.time, b.time]
        half = self.corr * sd * np.column_stack([np.zeros(len(tangents)), tangents])[:, :, None]
        return (half + half.mT)[:, a.time, b.time]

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
            raise self._unbounded()
        return []

    def _unbounded(self) -> SigmaError:
        return SigmaError(
            "The likelihood is unbounded: too few subjects are complete for an unstructured covariance "
            f"of {len(self.visits)} visits, and its estimate tends to a singular matrix. Choose a "
            f"simpler structure, such as Toeplitz, Antedependence or AR1, times VarIdent({self.time!r})."
        )

    def _is_at_limit(self) -> bool:
        return bool(abs(_Correlations(len(self.visits)).theta(self.corr)).max(initial=0) > LOGIT_LIMIT - 0.1)
