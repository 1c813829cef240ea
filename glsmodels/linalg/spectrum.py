"""For a sparse matrix W of weights: the ρ for which I − ρW is regular, and its log-determinant."""

from contextlib import suppress

import numpy as np
import scipy

from .arrays import Array, Sparse
from .sparse import components, positive_pivots, sparse_lu

FEW_AREAS = 300  # up to here, all eigenvalues cost less than a fit's sparse factorisations
TOLERANCE = 2e-11  # the proven bound on the error of an interpolated log-determinant, per area


class Spectrum:
    """The interval around 0 in which |I − ρW| is positive, for W ≥ 0 with a zero diagonal."""

    def __init__(self, weights: Sparse) -> None:
        twin = symmetric_twin(weights)
        self.is_symmetric, self.matrix = twin is not None, weights if twin is None else twin
        self.size, self.values = weights.shape[0], None
        sums = weights.sum(axis=1)
        if self.size <= FEW_AREAS:
            dense = self.matrix.toarray()
            self.values = np.linalg.eigvals(dense) if twin is None else np.linalg.eigvalsh(dense)
        smallest, largest = self._ends(sums)
        # A map whose links form no cycle has only zero eigenvalues, and any ρ would do.
        largest = largest if largest > 1e-3 * sums[sums > 0].min() else sums.max()
        self.low, self.high = 1 / (smallest if smallest < -1e-3 * largest else -largest), 1 / largest
        self._known = {0.0: 0.0}
        self._is_ordered = False

    def _ends(self, sums: Array) -> tuple[float, float]:
        """The smallest and largest real eigenvalues."""
        if self.values is not None:
            return _real_ends(self.values)
        is_stochastic = np.ptp(sums[sums > 0]) < 1e-12 * sums.max()
        if not self.is_symmetric:
            return _real_ends(_outer_values(self.matrix, sums.max(), is_stochastic))
        if is_stochastic and _has_two_coloured_part(self.matrix):
            return -sums.max(), sums.max()
        return _lanczos_ends(self.matrix, sums.max() if is_stochastic else None)

    def logdet(self, rho: float) -> float:
        """log|I − ρW|. Near values that are known, as an optimiser's are, it is interpolated."""
        if self.values is not None:
            return float(np.log(abs(1 - rho * self.values)).sum())
        value = self._known.get(rho, self._interpolated(rho))
        if value is None:
            value = self._known[rho] = self._exact(rho)
        return value

    def _exact(self, rho: float) -> float:
        lu = sparse_lu(
            scipy.sparse.eye_array(self.size) - rho * self.matrix, self.is_symmetric, self._is_ordered
        )
        if not self._is_ordered:  # the order that avoids fill is the same for every ρ
            order = np.argsort(lu.perm_c)
            self.matrix, self._is_ordered = self.matrix[order][:, order].tocsc(), True
        return float(np.log(positive_pivots(lu) if self.is_symmetric else abs(lu.U.diagonal())).sum())

    def _interpolated(self, rho: float) -> float | None:
        """The polynomial through the nearest known values, if its error is sure to be negligible."""
        nodes, values = np.array(sorted(self._known.items(), key=lambda known: abs(known[0] - rho))[:8]).T
        low = (
            self.low if self.is_symmetric else -self.high
        )  # complex eigenvalues may lie anywhere in the disc
        for k in range(1, len(nodes) + 1):
            near, gaps = nodes[:k], rho - nodes[:k]
            room = min(min(rho, near.min()) - low, self.high - max(rho, near.max()))
            if room <= 0 or not gaps.all():
                break
            weights = gaps.prod() / gaps / (near[:, None] - near + np.eye(k)).prod(axis=1)
            # The k-th derivative of log(1 − ρλ) is at most (k − 1)! / roomᵏ, and rounding errors add up too.
            if abs(gaps / room).prod() / k + 1e-15 * abs(weights).sum() < TOLERANCE:
                return float(values[0] + weights @ (values[:k] - values[0]))
        return None


def symmetric_twin(weights: Sparse) -> Sparse | None:
    """The symmetric matrix with W's eigenvalues, if W is a symmetric one with rescaled rows."""
    forth, back = weights.sorted_indices(), weights.T.tocsr()
    if not (np.array_equal(forth.indptr, back.indptr) and np.array_equal(forth.indices, back.indices)):
        return None
    pattern, n = (forth.indices, forth.indptr), weights.shape[0]
    ratio = scipy.sparse.csr_array((np.log(forth.data / back.data), *pattern), (n, n))
    if ratio.data.any():  # the rows' scales follow from the links of a tree, and must suit all other links
        roots = np.unique(components(forth), return_index=True)[1]
        graph = scipy.sparse.csr_matrix(
            (forth.data, forth.indices, forth.indptr), forth.shape
        )  # 32-bit indices
        parent = scipy.sparse.csgraph.dijkstra(graph, True, roots, True, unweighted=True, min_only=True)[1]
        parent[roots] = roots
        level = ratio[np.arange(n), parent]
        while (parent != parent[parent]).any():
            level, parent = level + level[parent], parent[parent]
        if abs(np.repeat(level, np.diff(forth.indptr)) - level[forth.indices] - ratio.data).max() > 1e-11:
            return None
    return scipy.sparse.csr_array((np.sqrt(forth.data * back.data), *pattern), (n, n))


def _real_ends(values: Array) -> tuple[float, float]:
    real = values.real[(abs(values.imag) < 1e-8 * abs(values).max()) & (values.real < 0)]
    return float((real if len(real) else values.real).min()), float(values.real.max())


def _has_two_coloured_part(matrix: Sparse) -> bool:
    """Whether some linked areas can be coloured like a chessboard, which mirrors their eigenvalues."""
    cover = components(scipy.sparse.block_array([[None, matrix], [matrix, None]], format="csr"))
    return bool((np.not_equal(*cover.reshape(2, -1)) & (np.diff(matrix.indptr) > 0)).any())


def _lanczos_ends(matrix: Sparse, largest: float | None) -> tuple[float, float]:
    """Both ends of a symmetric spectrum. ARPACK's restarts are many times slower on a lattice's."""
    n = matrix.shape[0]
    vector, last = 1 + np.random.default_rng(0).standard_normal(n), np.zeros(n)
    vector /= np.linalg.norm(vector)
    diagonal, beside, ends = [], [0.0], np.zeros(2)
    for step in range(1, 4 * n):
        image = matrix @ vector - beside[-1] * last
        diagonal.append(image @ vector)
        image -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(image)))
        is_spent = beside[-1] < 1e-12 * beside[1]
        if is_spent or step % 32 == 0:
            before = ends
            ends = np.concatenate(
                [
                    scipy.linalg.eigvalsh_tridiagonal(diagonal, beside[1:-1], "i", (i, i))
                    for i in (0, step - 1)
                ]
            )
            ends[1] = largest or ends[1]
            if is_spent or abs(ends - before).max() < 1e-9 * ends[1]:
                break
        last, vector = vector, image / beside[-1]
    return ends[0], ends[1]


def _outer_values(matrix: Sparse, bound: float, is_stochastic: bool) -> Array:
    """The leftmost eigenvalues and the largest; where ARPACK cannot find them, a bound on them."""
    start, found = np.random.default_rng(0).random(matrix.shape[0]), []
    for which, sign in (("SR", -1), ("LR", 1)):
        values = np.array([sign * bound])
        if which == "SR" or not is_stochastic:
            with suppress(scipy.sparse.linalg.ArpackError):
                values = scipy.sparse.linalg.eigs(
                    matrix, 4, which=which, v0=start, tol=1e-9, maxiter=300, return_eigenvectors=False
                )
        found.append(values)
    return np.concatenate(found)
