"""How the effects of one term, which are eliminated group by group, bear on those of the others.

C has a row for each direction of each group, and a column for each other effect. The other effects fall
into independent sets of one padded size, so a matrix among them is a stack.
"""

import numpy as np
import scipy

from .arrays import Array, Sparse, total
from .pergroup import GroupBasis

#: How many dense multiplications BLAS does in the time of a sparse one.
DENSE_ADVANTAGE = 60


class DenseCoupling:
    """For one set, of which each group meets a good part."""

    def __init__(self, matrix: Array) -> None:
        self.blocks, self.matrix = matrix, matrix.reshape(-1, matrix.shape[2])

    def gram(self, weights: Array) -> Array:
        """CᵀWC, for a symmetric matrix of weights in each group."""
        weighted = np.einsum("abg,bgm->agm", weights, self.blocks).reshape(self.matrix.shape)
        return (self.matrix.T @ weighted)[None]

    def spread(self, stack: Array) -> Array:
        """Each group's block of C · stack · Cᵀ."""
        pushed = (self.matrix @ stack[0]).reshape(self.blocks.shape)
        return np.einsum("agm,bgm->abg", pushed, self.blocks)


class SparseCoupling:
    """The products of all pairs of entries in a group, formed once, make both operations one pass."""

    def __init__(self, parts: list[Sparse], size: int) -> None:
        self.matrix, self.size, self.q = scipy.sparse.vstack(parts, format="csr"), size, len(parts)
        starts, columns = parts[0].indptr, parts[0].indices.astype(np.intp)
        entry = np.arange(len(columns))
        first = np.repeat(starts[:-1], np.diff(starts))
        ends = np.cumsum(partners := entry - first + 1)
        other = np.arange(ends[-1]) - np.repeat(ends - partners - first, partners)
        cells = np.repeat(columns * size, partners) + (columns % size).take(other)
        shape, bounds = (parts[0].shape[1] * size, len(starts) - 1), np.append(0, ends)[starts]
        self.pairs = {}
        for a, b in np.ndindex(self.q, self.q):
            values = np.repeat(parts[a].data, partners) * parts[b].data.take(other)
            values[ends - 1] /= 2  # only one triangle is kept, and the diagonal is in both
            self.pairs[a, b] = scipy.sparse.csc_array((values, cells, bounds), shape)

    def gram(self, weights: Array) -> Array:
        half = total(pairs @ weights[at] for at, pairs in self.pairs.items()).reshape(
            -1, self.size, self.size
        )
        return half + half.mT

    def spread(self, stack: Array) -> Array:
        half = np.reshape([pairs.T @ stack.ravel() for pairs in self.pairs.values()], (self.q, self.q, -1))
        return half + half.swapaxes(0, 1)


def couple(basis: GroupBasis, others: Sparse, size: int) -> DenseCoupling | SparseCoupling:
    """C = Qᵀ · others, in the cheaper form."""
    entries, (q, _, count), width = others.tocoo(), basis.root.shape, others.shape[1]
    groups = basis.groups[entries.row]
    values = [vector.take(entries.row) * entries.data for vector in basis.vectors]
    if width > size or q * count * width > 4 * entries.nnz:
        parts = [scipy.sparse.csr_array((own, (groups, entries.col)), (count, width)) for own in values]
        pairs = q * q * np.square(np.diff(parts[0].indptr), dtype=float).sum() / 2
        if width > size or q * count * width**2 > DENSE_ADVANTAGE * pairs + 1e6:
            return SparseCoupling(parts, size)
    cells = groups * width + entries.col
    return DenseCoupling(
        np.reshape([np.bincount(cells, own, count * width) for own in values], (q, count, width))
    )
