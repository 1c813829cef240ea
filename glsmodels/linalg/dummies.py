"""The dummy columns D of some factors, which are never formed: their products, and their graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from ..errors import require_memory
from .arrays import Array, Sparse, chunks, total
from .factor import Factor
from .grouping import group_minima, is_nested, joint_codes, run_starts
from .lstsq import stacked, triangle

IN_CACHE = 2**17  # numbers


@dataclass(frozen=True)
class Metric:
    """V as dummies meet it: its factor (None for the identity), and its blocks unless it is diagonal."""

    factor: Factor | None = None
    blocks: Array | None = None

    @property
    def logdet(self) -> float:
        return self.factor.logdet if self.factor else 0.0

    def solve(self, a: Array) -> Array:
        return self.factor.solve(a) if self.factor else a


class Dummies:
    """Factors with the given `counts` of levels. A table has a row for each level, factor after factor."""

    def __init__(self, codes: Sequence[Array], counts: Sequence[int]) -> None:
        self.codes, self.counts, self.size = codes, counts, len(codes[0])
        self.parts = [slice(*ends) for ends in pairwise(np.cumsum([0, *counts]))]

    def sums(self, a: Array) -> Array:
        """Dᵀa."""
        out = np.zeros((self.parts[-1].stop, a.shape[1]), order="F")
        for rows in chunks(self.size, 8, IN_CACHE):
            for codes, part in zip(self.codes, self.parts):
                for column, sums in zip(a[rows].T, out[part].T):
                    np.add.at(sums, codes[rows], column)  # bincount would copy a column that is read-only
        return out

    def spread(self, table: Array, rows: slice = slice(None)) -> Array:
        """D · table."""
        return total(table[part].take(codes[rows], axis=0) for codes, part in zip(self.codes, self.parts))

    def triangle(self, z: Array, table: Array, metric: Metric) -> Array:
        """The R of the QR factorisation of the whitened z − D · table."""
        if metric.factor:
            return metric.factor.triangle(z - self.spread(table))
        parts = chunks(self.size, z.shape[1], max(IN_CACHE, 16 * z.shape[1] ** 2))
        return stacked([triangle(z[rows] - self.spread(table, rows)) for rows in parts])

    def matrix(self) -> Sparse:
        """D."""
        return self.image(lambda a: a, None)

    def image(self, apply: Callable[[Array], Array], blocks: Array | None) -> Sparse:
        """apply(D), for a linear map that keeps blocks of rows apart."""
        parts = []
        for codes, count in zip(self.codes, self.counts):
            levels, values = _probe(codes, apply, blocks)
            starts = np.arange(self.size + 1) * levels.shape[1]
            parts.append(scipy.sparse.csr_array((values.ravel(), levels.ravel(), starts), (self.size, count)))
        matrix = scipy.sparse.hstack(parts, format="csr")
        matrix.sum_duplicates()
        return matrix

    def products(self, metric: Metric) -> list[Any]:
        """The blocks of DᵀV⁻¹D on and above its diagonal, column by column. Diagonal ones are vectors."""
        out = []
        for j, (codes, count) in enumerate(zip(self.codes, self.counts)):
            levels, values = _probe(codes, metric.solve, metric.blocks)
            out += [_crosstab(self.codes[i], levels, values, (self.counts[i], count)) for i in range(j)]
            if levels.shape[1] > 1:
                out.append(_crosstab(codes, levels, values, (count, count)))
            else:  # any factor's dummies add up to 1, so a cross-table has these sums already
                out.append(out[-1].sum(axis=0) if j else np.bincount(codes, values[:, 0], count))
        return out

    def links(self, i: int, j: int) -> Sparse:
        """A graph on the levels of factor i, then j, in which those that share rows are connected."""
        first, second, (offset, count) = self.codes[i], self.codes[j], (self.counts[i], self.counts[j])
        partner = np.full(offset, -1)
        partner[first] = second
        seen, own = np.flatnonzero(partner >= 0), partner[first]
        if count**2 < self.size:
            among = np.divmod(np.flatnonzero(np.bincount(own * count + second)), count)
        else:  # rows that repeat the one before add nothing
            is_new = (own != second) & (run_starts(own) | run_starts(second))
            among = own[is_new], second[is_new]
        ends = np.append(seen, offset + among[0]), offset + np.append(partner[seen], among[1])
        return scipy.sparse.coo_array((np.ones(len(ends[0])), ends), (offset + count,) * 2)


def _probe(codes: Array, apply: Callable[[Array], Array], blocks: Array | None) -> tuple[Array, Array]:
    """apply(D) for one factor, as the levels and the values of each row's entries.

    The j-th levels of all blocks share one column, so the cost is set by the most levels in a block.
    """
    n = len(codes)
    if blocks is None or is_nested(blocks, codes):
        return codes[:, None], apply(np.ones((n, 1)))
    cells = joint_codes([blocks, codes], n)
    slot = cells - group_minima(blocks, cells)[blocks]
    width = int(slot.max()) + 1
    require_memory(
        6 * n * width,
        f"Absorbing a factor that has {width:,} levels within one group of Σ",
        "Give Σ a group= that lies within the factor's levels.",
    )
    levels = np.zeros((blocks.max() + 1, width), np.intp)
    levels[blocks, slot] = codes
    indicators = np.zeros((n, width), order="F")
    indicators[np.arange(n), slot] = 1
    return levels[blocks], apply(indicators)


def _crosstab(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> Array | Sparse:
    """Sums of values by row and column: dense if that takes no more room than the values."""
    if shape[0] * shape[1] <= 2 * values.size:
        cells = (rows * shape[1])[:, None] + columns
        return np.bincount(cells.ravel(), values.ravel(), shape[0] * shape[1]).reshape(shape)
    entries = values.ravel(), (rows.repeat(columns.shape[1]), columns.ravel())
    return scipy.sparse.coo_array(entries, shape).tocsr()
