"""The bias-reduced cluster sandwich of Bell and McCaffrey, with the fitted Σ as its working model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...errors import EstimabilityWarning, require_memory, warn
from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array, chunks, total
from ...linalg.grouping import gather, padded_groups
from ...linalg.lstsq import shortened
from ..residuals.clusters import cluster_codes, one_way, record_count, require_clusters
from ..residuals.deletion import Hat, own_directions, require_regular
from .robust import Meat, Robust


class CR2(Robust):
    """Satterthwaite's df for t tests, and the approximate Hotelling test for F tests, unless `df` is given.

    Each cluster's whitened rows E get an adjusted copy A, and a contrast u takes Au from the cluster.
    """

    def __init__(self, fit: Fit, groups: Any, df: float | None) -> None:
        groups = one_way(groups, fit.data.head.frame, "CR2")
        require_regular(fit, "CR2")
        parts, blind = zip(*fit.map(partial(_batches, groups), fit.data.clustered(groups)))
        scores, self.plain, self.adjusted = zip(*(*part for part in parts))
        require_clusters(sum(map(len, scores)), groups, record_count(fit.data))
        matrix = total(batch.T @ batch for batch in scores)
        super().__init__(fit, Meat(matrix, np.nan if df is None else df, total(blind), "cluster"))

    @property
    def description(self) -> str:
        return "t with Bell–McCaffrey df" if np.isnan(self.fixed_df) else super().description

    def _taken(self, u: Array) -> tuple[list[Array], Array]:
        """Au by batch, and EᵀAu for every cluster."""
        taken = [(a.reshape(-1, a.shape[2]) @ u.T).reshape(*a.shape[:2], -1) for a in self.adjusted]
        return taken, np.concatenate([plain.mT @ own for plain, own in zip(self.plain, taken)])

    def df(self, u: Array) -> Array:
        if not np.isnan(self.fixed_df):
            return super().df(u)
        out = np.empty(len(u))
        for part in chunks(len(u), sum(len(a) * sum(a.shape[1:]) for a in self.adjusted), 2**23):
            taken, shared = self._taken(u[part])
            own = np.concatenate([np.einsum("gmi,gmi->gi", a, a) for a in taken]).T
            shared = np.ascontiguousarray(shared.transpose(2, 0, 1))
            overlap = np.einsum("igp,igp->ig", shared, shared)
            pairs = shared.mT @ shared if shared.shape[1] > shared.shape[2] else shared @ shared.mT
            spread = np.sum(own * (own - 2 * overlap), axis=1) + np.einsum("ijk,ijk->i", pairs, pairs)
            with np.errstate(invalid="ignore", divide="ignore"):
                out[part] = (own - overlap).sum(axis=1) ** 2 / spread
        return out

    def joint(self, u: Array) -> tuple[float, float]:
        if not np.isnan(self.fixed_df):
            return super().joint(u)
        q, eta = len(u), self._wishart_df(u)
        if eta > q - 1:
            return (eta - q + 1) / eta, eta - q + 1
        warn(
            f"The joint test is NaN, as there are too few clusters for {q} restrictions.", EstimabilityWarning
        )
        return np.nan, np.nan

    def _wishart_df(self, u: Array) -> float:
        """The degrees of freedom of the Wishart matrix that varies as much as these rows' covariance."""
        q, (taken, shared) = len(u), self._taken(u)
        own = np.concatenate([a.mT @ a for a in taken])
        values, vectors = np.linalg.eigh((own - shared.mT @ shared).sum(axis=0))
        if values[0] <= 1e-12 * values[-1] or q >= len(own):
            return np.nan
        standard = vectors / np.sqrt(values)
        own, shared = standard.T @ own @ standard, shared @ standard
        overlap = shared.mT @ shared
        return q * (q + 1) / (_moment_of_pairs(shared) + _moment(own - overlap) - _moment(overlap))


def _moment(matrices: Array) -> float:
    """The sum of tr(M²) + tr(M)² over a stack."""
    return float(np.einsum("gst,gts->", matrices, matrices) + np.square(np.einsum("gss->g", matrices)).sum())


def _moment_of_pairs(shared: Array) -> float:
    """The same over M = SᵢᵀSⱼ for all pairs of clusters, by whichever order of sums is cheaper."""
    count, p, q = shared.shape
    if count < p * 4:
        return sum(_moment(one.T @ shared) for one in shared)
    moment = 0.0
    for row in shared.swapaxes(0, 1):
        pairs = (row.T @ shared.reshape(count, -1)).reshape(q, p, q)
        moment += np.einsum("sbt,tbs->", pairs, pairs) + np.square(pairs).sum()
    return float(moment)


def _batches(groups: Any, rows: FittedRows) -> tuple[list[tuple[Array, Array, Array]], Array]:
    """For batches of clusters: their scores, and E and A, cut to as few rows as keep their products.

    With them comes the projection on what single clusters determine.
    """
    codes, rank = cluster_codes(rows, groups), rows.solution.rank
    hat, batches = Hat.of(rows, codes), []
    # The equations of a system have unrelated units, so only their whitened rows can be compared.
    is_spherical = rows.sample.records is not None or not (
        rows.sample.covariance.kernels or np.ptp(rows.kernel.variance(rows.sample.rows))
    )
    for x, residual, adjusted in (_spherical if is_spherical else _general)(rows, codes, hat):
        both = np.concatenate([adjusted[..., :rank], x], axis=2)
        both = shortened(both) if both.shape[1] > 4 * both.shape[2] else both
        scores = (residual[:, None] @ adjusted[..., :rank])[:, 0]
        batches.append((scores, both[..., rank:].copy(), both[..., :rank].copy()))
    return batches, own_directions(hat.basis, codes, rank)


def _spherical(rows: FittedRows, codes: Array, hat: Hat) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of clusters' E, whitened residuals and A = (I − EEᵀ)^(−1/2) E = E (I − EᵀE)^(−1/2)."""
    for batch in padded_groups(codes):
        m, k = batch.shape[1], hat.basis.shape[1]
        for members in (batch[part] for part in chunks(len(batch), m * k)):
            x, residual = gather(hat.basis, members), gather(rows.whitened_residual, members)
            if m > k:
                yield x, residual, x @ _inverse_root(np.eye(k) - x.mT @ x, 1e-12)
            else:
                yield x, residual, _inverse_root(np.eye(m) - x @ x.mT, 1e-12) @ x


def _general(rows: FittedRows, codes: Array, hat: Hat) -> Iterator[tuple[Array, Array, Array]]:
    """The same under any working model, with each cluster whitened by its own Cholesky factor."""
    table, kernel = rows.sample.rows, rows.kernel
    variance = kernel.variance(table)
    z = np.column_stack([hat.basis, hat.unit, rows.whitened_residual])
    z = rows.factor.color(z)
    for batch in padded_groups(codes):
        m = batch.shape[1]
        require_memory(10 * m**2, f"CR2 with a cluster of {m:,} rows", "Use cov_type='cluster-crv3'.")
        for members in (batch[part] for part in chunks(len(batch), m * (m + z.shape[1]))):
            present, own = members >= 0, table.take(np.maximum(members, members[:, :1]))
            padding = np.eye(m) * variance[members[:, :1, None]]
            matrices = kernel.cov(own[:, :, None], own[:, None])
            lower = np.linalg.cholesky(np.where(present[:, :, None] & present[:, None], matrices, padding))
            whitened = np.linalg.solve(lower, gather(z, members))
            x, unit, square = whitened[..., :-2], whitened[..., -2:-1], lower.mT @ lower
            within = square
            if hat.levels is not None:
                levels = hat.levels[members]
                within = square - (unit * unit.mT * (levels[:, :, None] == levels[:, None])) @ square
            pulled = square @ x
            floor = 1e-13 * np.square(square).sum(axis=2).max(axis=1, keepdims=True)
            yield (
                x,
                whitened[..., -1],
                within @ _inverse_root(square @ within - pulled @ pulled.mT, floor) @ x,
            )


def _inverse_root(matrices: Array, floor: Any) -> Array:
    """Symmetric, and Moore-Penrose where a cluster has a coefficient to itself."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.where(values > floor, np.maximum(values, floor) ** -0.5, 0)[:, None] @ vectors.mT
