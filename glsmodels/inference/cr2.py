"""The bias-reduced cluster sandwich of Bell and McCaffrey, with the fitted Σ as its working model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError, require_memory
from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array, chunks, total
from ..linalg.grouping import gather, padded_groups
from ..linalg.lstsq import shortened
from .clusters import cluster_codes
from .uncertainty import Uncertainty


class CR2(Uncertainty):
    """Satterthwaite's df for t tests, and the approximate Hotelling test for F tests.

    Each cluster's whitened rows E get an adjusted copy A, and a contrast u takes Au from the cluster.
    """

    description = "t with Bell–McCaffrey df"

    def __init__(self, fit: Fit, groups: Any) -> None:
        parts = fit.map(partial(_batches, groups), fit.data.clustered(groups))
        scores, self.plain, self.adjusted = zip(*(batch for part in parts for batch in part))
        if sum(map(len, scores)) < 2:
            raise DataError("Cluster-robust errors need at least two clusters.")
        super().__init__(fit, np.nan, total(batch.T @ batch for batch in scores))

    def _taken(self, u: Array) -> tuple[list[Array], Array]:
        """Au by batch, and EᵀAu for every cluster."""
        taken = [(a.reshape(-1, a.shape[2]) @ u.T).reshape(*a.shape[:2], -1) for a in self.adjusted]
        return taken, np.concatenate([plain.mT @ own for plain, own in zip(self.plain, taken)])

    def df(self, u: Array) -> Array:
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
        q, (taken, shared) = len(u), self._taken(u)
        own = np.concatenate([a.mT @ a for a in taken])
        values, vectors = np.linalg.eigh((own - shared.mT @ shared).sum(axis=0))
        if values[0] <= 1e-12 * values[-1] or q >= len(own):
            return np.nan, np.nan
        standard = vectors / np.sqrt(values)
        own, shared = standard.T @ own @ standard, shared @ standard
        overlap = shared.mT @ shared
        eta = q * (q + 1) / (_moment_of_pairs(shared) + _moment(own - overlap) - _moment(overlap))
        return ((eta - q + 1) / eta, eta - q + 1) if eta > q - 1 else (np.nan, np.nan)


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


def _batches(groups: Any, rows: FittedRows) -> list[tuple[Array, Array, Array]]:
    """For batches of clusters: their scores, and E and A, cut to as few rows as keep their products."""
    codes, z = cluster_codes(rows, groups), np.column_stack([rows.basis, rows.residual])
    batches, rank = [], z.shape[1] - 1
    for whitened, adjusted in _adjusted(rows, codes, z):
        both = np.concatenate([whitened[..., :-1], adjusted], axis=2)
        both = shortened(both) if both.shape[1] > 8 * rank else both
        scores = (whitened[:, None, :, -1] @ adjusted)[:, 0]
        batches.append((scores, both[..., :rank].copy(), both[..., rank:].copy()))
    return batches


def _adjusted(rows: FittedRows, codes: Array, z: Array) -> Iterator[tuple[Array, Array]]:
    """Batches of clusters' whitened [X r], and the adjusted X."""
    table, kernel = rows.sample.rows, rows.kernel
    variance = kernel.variance(table)
    is_spherical = not rows.sample.covariance.kernels and np.ptp(variance) == 0
    for batch in padded_groups(codes):
        m, q = batch.shape[1], z.shape[1]
        if is_spherical and m > q:  # (I − EEᵀ)^(−1/2) E = E (I − EᵀE)^(−1/2), however large the cluster
            for part in chunks(len(batch), m * q):
                whitened = gather(z, batch[part]) / np.sqrt(variance[0])
                x = whitened[..., :-1]
                yield whitened, x @ _inverse_root(np.eye(q - 1) - x.mT @ x, 1e-12)
            continue
        require_memory(10 * m**2, f"CR2 with a cluster of {m:,} rows", "Use cov_type='cluster'.")
        for members in (batch[part] for part in chunks(len(batch), m * (m + q))):
            present, own = members >= 0, table.take(np.maximum(members, members[:, :1]))
            padding = np.eye(m) * variance[members[:, :1, None]]
            matrices = kernel.cov(own[:, :, None], own[:, None])
            lower = np.linalg.cholesky(np.where(present[:, :, None] & present[:, None], matrices, padding))
            whitened = np.linalg.solve(lower, gather(z, members))
            x, square = whitened[..., :-1], lower.mT @ lower
            pulled = square @ x
            floor = 1e-13 * np.square(square).sum(axis=2).max(axis=1, keepdims=True)
            yield whitened, square @ _inverse_root(square @ square - pulled @ pulled.mT, floor) @ x


def _inverse_root(matrices: Array, floor: Any) -> Array:
    """Symmetric, and Moore-Penrose where a cluster has a coefficient to itself."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.where(values > floor, np.maximum(values, floor) ** -0.5, 0)[:, None] @ vectors.mT
