"""Least squares by QR: reduction of tall matrices, rank, and refinement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import scipy
from numpy.linalg import LinAlgError

from .arrays import Array, chunks, total

RANK_TOLERANCE = 1e-12  # exact collinearity gives about 1e-14; NIST's Filip, of full rank, 2e-10
#: Wider matrices wake the threads of SciPy's BLAS, which would then compete with NumPy's for the cores.
NARROW = 16
ROUNDING = 4e-15  # of a residual, relative to the terms that it is the difference of


def triangle(a: Array, weight: Array | None = None) -> Array:
    """The square R of the QR factorisation of a, or of weight · a, from cache-sized blocks of rows.

    A tall matrix that is well conditioned takes the shorter way through its cross-products.
    """
    n, q = a.shape
    step = max(2**15 // q, 16 * q)
    if n > 2 * step:

        def blocks() -> Iterator[Array]:
            return (a[part] if weight is None else a[part] * weight[part] for part in chunks(n, 1, step))

        with np.errstate(all="ignore"):
            gram = total(block.T @ block for block in blocks())
        root = root_of(gram, gram.diagonal()) if gram.diagonal().min() > 1e-280 else None  # no underflow
        return stacked([triangle(block) for block in blocks()]) if root is None else root
    out = np.zeros((q, q))
    if n:
        block = np.array(a, order="F") if weight is None else np.multiply(a, weight, order="F")
        if q > NARROW:
            out[:n] = np.linalg.qr(block, mode="r")
        else:
            out[:n] = scipy.linalg.lapack.dgeqrt(min(n, q, 4 + q // 8), block, overwrite_a=True)[0][:q]
    out[_below(q)] = 0
    return out


@lru_cache(maxsize=16)
def _below(q: int) -> Array:
    return np.tri(q, k=-1, dtype=bool)


def upper_root(gram: Array) -> Array:
    """Cholesky's upper triangle. On a narrow matrix, NumPy's checks take longer than the factorisation."""
    if len(gram) > NARROW:
        return np.linalg.cholesky(gram, upper=True)
    root, info = scipy.linalg.lapack.dpotrf(gram)
    if info:
        raise LinAlgError("not positive definite")
    return root


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Likewise, the eigenvalues and vectors of a symmetric matrix."""
    if not 0 < len(matrix) <= NARROW:
        return np.linalg.eigh(matrix)
    values, vectors, info = scipy.linalg.lapack.dsyev(matrix, lower=True)
    if info:
        raise LinAlgError("no eigenvalues")
    return values, vectors


def root_of(gram: Array, squares: Array) -> Array | None:
    """The triangle from cross-products, unless that would lose more than three digits.

    `squares` are those of the columns before anything was subtracted from them.
    """
    sizes = np.sqrt(squares)
    with np.errstate(all="ignore"):
        scaled = gram / sizes / sizes[:, None]
    try:
        root = upper_root(scaled)
    except LinAlgError:
        return None
    return root * sizes if _least_eigenvalue(root) > 1e-3 else None


def _least_eigenvalue(root: Array) -> float:
    """Roughly a lower bound on that of rootᵀ · root, for an upper triangle."""
    return scipy.linalg.lapack.dpocon(root, 1.0)[0] if np.isfinite(root).all() else 0.0


def stacked(triangles: Sequence[Array]) -> Array:
    """The triangle of all rows, from those of their parts."""
    return triangles[0] if len(triangles) == 1 else triangle(np.vstack(triangles))


def shortened(a: Array) -> Array:
    """Matrices with the same cross-products as those of a stack, and no more rows than columns."""
    return np.asarray(np.linalg.qr(a, mode="r")) if a.shape[-2] > a.shape[-1] else a


def invert_upper(r: Array) -> Array:
    """The inverse of an upper triangular matrix."""
    if len(r) <= 4 * NARROW:
        return scipy.linalg.lapack.dtrtri(r)[0] if r.size else r
    half, out = len(r) // 2, np.zeros(r.shape)  # by halves, so that the large products are NumPy's
    top, bottom = out[:half, :half], out[half:, half:] = (
        invert_upper(r[:half, :half]),
        invert_upper(r[half:, half:]),
    )
    out[:half, half:] = -top @ r[:half, half:] @ bottom
    return out


def column_norms(a: Array) -> Array:
    """Euclidean norms that do not overflow, with 1 for a column of zeros."""
    norms = np.hypot.reduce(a, axis=0)
    return np.where(norms > 0, norms, 1.0)


def independent_columns(r: Array, sizes: Array | None = None) -> Array:
    """A basis among the columns. As in R, later columns give way to earlier ones.

    Columns that are differences are judged against the `sizes` of what was subtracted.
    """
    scaled = r / (column_norms(r) if sizes is None else sizes)
    p = r.shape[1]
    if (
        0 < p <= len(r)
        and not (r[:p][_below(p)].any() or r[p:].any())
        and _least_eigenvalue(scaled[:p]) > 1e-12
    ):
        return np.arange(p)  # far from singular, as is seen at a fraction of the cost of an SVD
    values = np.linalg.svd(scaled, compute_uv=False)
    rank = int((values > RANK_TOLERANCE * values.max(initial=1)).sum())
    kept = np.ones(p, bool)
    if rank < p:
        null = np.linalg.svd(scaled)[2][rank:]
        for j in reversed(range(p)):
            size = np.linalg.norm(null[:, j])
            if size > 1e-6 and kept.sum() > rank:
                kept[j] = False
                null = null - np.outer(null[:, j] / size, null[:, j] / size @ null)
    return np.flatnonzero(kept)


@dataclass(frozen=True)
class Solution:
    """A least-squares solution, with zeros for the columns outside the basis `kept`.

    With X = Q·design and Q orthonormal, `effects` is Qᵀy, and `root` turns effects into coefficients.

    Under constraints, [X y] · `substitution` is the model that was solved: its columns are zero for
    the coefficients that the constraints determine. `root` and `coefficients` are those of X itself.
    """

    kept: Array
    design: Array
    root: Array
    effects: Array
    coefficients: Array
    rss: float
    substitution: Array | None = None

    @classmethod
    def of(cls, r: Array, kept: Array, is_reduced: bool = False) -> Solution:
        """Solve from the triangle of [X y]; one that `is_reduced` is triangular in `kept` and y already."""
        p, rank = r.shape[1] - 1, len(kept)
        if rank < p and not is_reduced:
            order = np.concatenate([kept, [p], np.setdiff1d(np.arange(p), kept)])
            r = triangle(r[:, order])[:, np.argsort(order)]
        root, coefficients = np.zeros((p, rank)), np.zeros(p)
        if rank:
            upper = r[:rank].take(kept, axis=1)
            root[kept] = invert_upper(upper)
            coefficients[kept] = scipy.linalg.lapack.dtrtrs(upper, r[:rank, p])[0]
        return cls(kept, r[:rank, :p], root, r[:rank, p], coefficients, float(r[rank, p] ** 2))

    def substituted(self, substitution: Array | None) -> Solution:
        """The solution for [X y], if this is the one for [X y] · substitution."""
        if substitution is None:
            return self
        free, origin = substitution[:-1, :-1], -substitution[:-1, -1]
        return replace(
            self,
            root=free @ self.root,
            coefficients=origin + free @ self.coefficients,
            substitution=substitution,
        )

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def freedom(self) -> int:
        """How many coefficients the constraints leave free."""
        if self.substitution is None:
            return len(self.root)
        return int(np.count_nonzero(self.substitution.diagonal()[:-1]))

    @property
    def free_coefficients(self) -> Array:
        """The coefficients of the model that was solved."""
        return self.coefficients * np.isin(np.arange(len(self.root)), self.kept)

    @property
    def is_deficient(self) -> bool:
        """Whether some coefficients are not estimable."""
        return self.rank < self.freedom

    def _on_free(self, contrasts: Array) -> Array:
        """Combinations of all coefficients as combinations of the free ones, without rounding errors."""
        if self.substitution is None:
            return contrasts
        free = self.substitution[:-1, :-1]
        rows = contrasts @ free
        return np.where(abs(rows) <= RANK_TOLERANCE * (abs(contrasts) @ abs(free)), 0.0, rows)

    def coordinates(self, contrasts: Array) -> Array:
        """contrasts · root, which is exactly zero for a combination that the constraints fix."""
        return self._on_free(contrasts) @ self.root

    @property
    def logdet(self) -> float:
        """log|XᵀX| over the basis columns."""
        return 2 * float(np.log(abs(self.design[np.arange(self.rank), self.kept])).sum())

    @property
    def condition(self) -> float:
        """Roughly the factor by which rounding errors grow: collinearity, or a close fit."""
        collinearity = abs(self.root * self.norms[:, None]).max(initial=1)
        return float(max(collinearity, np.sqrt(self.effects @ self.effects / max(self.rss, 1e-300))))

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are no more than rounding error."""
        return bool(self.rss <= (ROUNDING * (abs(self.coefficients[self.kept]) @ self.norms[self.kept])) ** 2)

    @cached_property
    def norms(self) -> Array:
        return column_norms(self.design) if self.rank else np.ones(len(self.root))

    @cached_property
    def functions(self) -> Array:
        """A basis of the estimable functions: row i is what the coefficient kept[i] stands for."""
        rows = self.root[self.kept] @ self.design
        rows[abs(rows) * self.norms[self.kept, None] < 1e-9 * self.norms] = 0
        rows[:, self.kept] = np.eye(self.rank)
        return rows

    def is_estimable(self, contrasts: Array) -> Array:
        """Whether each row lies in the span of the rows of X and of the constraints."""
        if not self.is_deficient:
            return np.ones(len(contrasts), bool)
        contrasts = self._on_free(contrasts)
        basic = contrasts[:, self.kept]
        size = abs(contrasts) + abs(basic) @ abs(self.functions)
        noise = 1e-12 * abs(contrasts / self.norms).max(axis=1, keepdims=True) * self.norms
        noise[:, ~self.design.any(axis=0)] = 1e-12
        return (abs(contrasts - basic @ self.functions) <= 1e-8 * size + noise).all(axis=1)

    def refined(self, z: Array) -> Solution:
        """Correct the solution once, with products of z = [X y] in twice the working precision."""
        design, root = self.design, self.root
        if abs(root * self.norms[:, None]).max(initial=0) > 1e3 and z.size * self.rank < 2e6:
            again = triangle(np.column_stack([_exact_dot(z.T[:-1], column[:, None])[0] for column in root.T]))
            design, root = again @ design, root @ invert_upper(again)
        weights = np.append(-self.coefficients, 1.0)
        slope, slope_error, rss = np.zeros(len(weights)), np.zeros(len(weights)), 0.0
        for part in chunks(len(z), z.shape[1], 2**14):
            rows = z[part].T
            residual, residual_error = _exact_dot(rows, weights[:, None])
            high, low = _exact_dot(rows.T, residual[:, None])
            slope, carry = _two_sum(slope, high)
            slope_error += carry + low + rows @ residual_error
            rss += residual @ residual
        step = (slope + slope_error)[:-1] @ root
        coefficients = self.coefficients + root @ step
        rss = max(float(rss - step @ step), 0.0)
        return replace(
            self, design=design, root=root, effects=design @ coefficients, coefficients=coefficients, rss=rss
        )


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _halves(a: Array) -> tuple[Array, Array]:
    spread = a * (2**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def _exact_dot(a: Array, b: Array) -> tuple[Array, Array]:
    """Sums of a · b over the first axis, and their rounding errors."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    products = a * b
    errors = a_high * b_high - products + a_high * b_low + a_low * b_high + a_low * b_low
    # Rounded to a common grid, the products add without error.
    grid = 2.0 ** np.frexp(2 * abs(products).sum(axis=0))[1]
    coarse = (products + grid) - grid
    return _two_sum(coarse.sum(axis=0), (products - coarse + errors).sum(axis=0))
