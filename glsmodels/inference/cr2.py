"""The bias-reduced cluster sandwich of Bell and McCaffrey, with the fitted Σ as its working model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError, require_memory
from ..estimation.estimate import Estimate, FittedRows
from ..linalg.arrays import Array, chunks
from ..linalg.grouping import gather, padded_groups
from .clusters import cluster_codes
from .uncertainty import Uncertainty


class CR2(Uncertainty):
    """Satterthwaite's df for t tests, and the approximate Hotelling test for F tests.

    Each cluster's whitened rows E get an adjusted copy A. The df need only AᵀA and EᵀA of each cluster.
    """

    description = "t with Bell–McCaffrey df"

    def __init__(self, estimate: Estimate, groups: Any) -> None:
        parts = estimate.map(partial(_summaries, groups), estimate.data.clustered(groups))
        scores, self.own, self.shared = (np.concatenate(arrays) for arrays in zip(*parts))
        if len(scores) < 2:
            raise DataError("Cluster-robust errors need at least two clusters.")
        super().__init__(estimate, np.nan, scores.T @ scores)

    def df(self, u: Array) -> Array:
        out = np.empty(len(u))
        for part in chunks(len(u), self.own[..., 0].size):
            shared = (self.shared @ u[part].T).transpose(2, 0, 1)
            own = np.einsum("gpi,ip->ig", self.own @ u[part].T, u[part])
            overlap = np.square(shared).sum(axis=2)
            spread = np.sum(own * (own - 2 * overlap), axis=1) + np.square(shared.mT @ shared).sum(
                axis=(1, 2)
            )
            with np.errstate(invalid="ignore", divide="ignore"):
                out[part] = (own - overlap).sum(axis=1) ** 2 / spread
        return out

    def joint(self, u: Array) -> tuple[float, float]:
        q = len(u)
        expected = u @ (self.own - self.shared.mT @ self.shared).sum(axis=0) @ u.T
        values, vectors = np.linalg.eigh(expected)
        if values[0] <= 1e-12 * values[-1]:
            return np.nan, np.nan
        u = (vectors / np.sqrt(values)).T @ u
        own, shared = u @ self.own @ u.T, self.shared @ u.T
        overlap = shared.mT @ shared
        flat = shared.reshape(len(shared), -1)
        pairs = (flat.T @ flat).reshape(-1, q, shared.shape[1], q)
        spread = np.einsum("asbt,atbs->", pairs, pairs) + np.einsum("asbt,asbt->", pairs, pairs)
        spread += _moment(own - overlap) - _moment(overlap)
        eta = q * (q + 1) / spread
        return ((eta - q + 1) / eta, eta - q + 1) if eta > q - 1 else (np.nan, np.nan)


def _moment(matrices: Array) -> float:
    return float(np.square(matrices).sum() + np.square(np.trace(matrices, axis1=1, axis2=2)).sum())


def _summaries(groups: Any, rows: FittedRows) -> tuple[Array, Array, Array]:
    codes, z = cluster_codes(rows, groups), np.column_stack([rows.basis, rows.residual])
    require_memory(4 * codes.max() * z.shape[1] ** 2, "CR2", "Use cov_type='cluster'.")
    parts = []
    for whitened, adjusted in _adjusted(rows, codes, z):
        products = whitened.mT @ adjusted
        parts.append((products[:, -1], adjusted.mT @ adjusted, products[:, :-1]))
    scores, own, shared = map(np.concatenate, zip(*parts))
    return scores, own, shared


def _adjusted(rows: FittedRows, codes: Array, z: Array) -> Iterator[tuple[Array, Array]]:
    """Batches of clusters' whitened [X r], and the adjusted X."""
    table, kernel = rows.sample.rows, rows.kernel
    variance = kernel.variance(table)
    is_spherical = not rows.sample.covariance.kernels and np.ptp(variance) == 0
    for batch in padded_groups(codes):
        m = batch.shape[1]
        if not is_spherical:
            require_memory(10 * m**2, f"CR2 with a cluster of {m:,} rows", "Use cov_type='cluster'.")
        for members in (
            batch[part] for part in chunks(len(batch), m * (z.shape[1] + m * (not is_spherical)))
        ):
            if is_spherical:  # then (I − EEᵀ)^(−1/2) E = E (I − EᵀE)^(−1/2), however large the cluster
                whitened = gather(z, members) / np.sqrt(variance[0])
                x = whitened[..., :-1]
                yield whitened, x @ _inverse_root(np.eye(x.shape[2]) - x.mT @ x, 1e-12)
                continue
            present, own = members >= 0, table.take(np.maximum(members, members[:, :1]))
            padding = np.eye(m) * variance[members[:, :1, None]]
            lower = np.linalg.cholesky(
                np.where(
                    present[:, :, None] & present[:, None], kernel.cov(own[:, :, None], own[:, None]), padding
                )
            )
            whitened = np.linalg.solve(lower, gather(z, members))
            x, square = whitened[..., :-1], lower.mT @ lower
            pulled = square @ x
            floor = 1e-13 * np.square(square).sum(axis=2).max(axis=1, keepdims=True)
            yield whitened, square @ _inverse_root(square @ square - pulled @ pulled.mT, floor) @ x


def _inverse_root(matrices: Array, floor: Any) -> Array:
    """Symmetric, and Moore-Penrose where a cluster has a coefficient to itself."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.where(values > floor, np.maximum(values, floor) ** -0.5, 0)[:, None] @ vectors.mT
