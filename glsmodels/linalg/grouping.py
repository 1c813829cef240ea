"""Sorting and partitioning rows by integer codes, without loops over rows or groups."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from .arrays import Array, Sparse


def renumber(values: Array) -> Array:
    """Codes 0, 1, … in the order of the values. Values that are such codes already are not copied."""
    if values.dtype.kind in "iub" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 4 * len(values) + 64:
            shifted = values.astype(np.intp) - low if low else values.astype(np.intp, copy=False)
            is_used = np.zeros(high - low + 1, bool)
            is_used[shifted] = True
            return shifted if is_used.all() else (np.cumsum(is_used) - 1)[shifted]
    return np.unique(values, return_inverse=True)[1]


def joint_codes(keys: Sequence[Array], size: int) -> Array:
    """Codes 0, 1, … for the combinations of the keys, in lexical order."""
    if not len(keys):
        return np.zeros(size, np.intp)
    codes = renumber(keys[0])
    for key in keys[1:]:
        if codes.max() == size - 1:
            break
        minor = renumber(key)
        codes = renumber(codes * (minor.max() + 1) + minor)
    return codes


def sort_order(keys: Sequence[Array], size: int) -> Array | None:
    """The stable lexical order of the rows, or None if they are in it already."""
    tied = np.ones(max(size - 1, 0), bool)
    for key in keys:
        if (tied & (key[1:] < key[:-1])).any():
            # Carrying the position in the key makes the fast, unstable sort stable.
            return np.sort(joint_codes(keys, size) * size + np.arange(size)) % size
        tied &= key[1:] == key[:-1]
        if not tied.any():
            break
    return None


def argsort(keys: Sequence[Array], size: int) -> Array:
    """The stable lexical order of the rows."""
    order = sort_order(keys, size)
    return np.arange(size) if order is None else order


def run_starts(codes: Array) -> Array:
    """Whether each row begins a run of equal codes."""
    starts = np.ones(len(codes), bool)
    starts[1:] = codes[1:] != codes[:-1]
    return starts


def run_positions(starts: Array) -> Array:
    """Each row's position in its run."""
    row = np.arange(len(starts))
    return row - np.maximum.accumulate(row * starts)


def occurrence(codes: Array) -> Array:
    """How many earlier rows have the same code."""
    order = argsort([codes], len(codes))
    count = np.empty(len(codes), np.intp)
    count[order] = run_positions(run_starts(codes[order]))
    return count


def representatives(codes: Array) -> Array:
    """The first row of each code 0, 1, …"""
    return group_minima(codes, np.arange(len(codes)))


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether rows that share an `inner` code also share an `outer` one."""
    seen = np.empty(inner.max() + 1, outer.dtype)
    seen[inner] = outer
    return bool((seen[inner] == outer).all())


def connect(partitions: Sequence[Array]) -> Array:
    """The finest partition in which all the given ones are nested."""
    coarsest = min(partitions, key=np.max)
    if all(codes is coarsest or is_nested(codes, coarsest) for codes in partitions):
        return coarsest
    n = len(coarsest)
    leaders = np.concatenate([representatives(codes)[codes] for codes in partitions])
    rows = np.tile(np.arange(n), len(partitions))
    graph = scipy.sparse.coo_array((np.ones(len(rows)), (rows, leaders)), shape=(n, n))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def group_sums(codes: Array, a: Array, count: int = 0) -> Array:
    """Sums of the rows of a matrix by code."""
    return np.column_stack([np.bincount(codes, column, count) for column in a.T])


def group_minima(codes: Array, values: Array) -> Array:
    """The smallest value of each code."""
    if not codes.any():
        return values.min(keepdims=True)
    smallest = np.full(codes.max() + 1, values.max())
    np.minimum.at(smallest, codes, values)
    return smallest


def group_spans(codes: Array, values: Array) -> Array:
    """The range of the values of each code."""
    return -group_minima(codes, -values) - group_minima(codes, values)


def padded_groups(codes: Array) -> Iterator[Array]:
    """Yield the rows of groups of like size as matrices, a group to a row, padded with -1."""
    sizes = np.bincount(codes)
    order, starts = argsort([codes], len(codes)), np.cumsum(sizes) - sizes
    width = sizes.max()
    while width > 0:
        # Padding small groups costs less than another round of calls.
        floor = 0 if len(sizes) * width**2 < 2**15 else int(width * (0.7 if width < 100 else 0.95))
        groups = np.flatnonzero((sizes > floor) & (sizes <= width))
        slot = np.arange(width)
        rows = order.take(starts[groups, None] + slot, mode="clip")
        yield np.where(slot < sizes[groups, None], rows, -1)
        width = sizes[sizes <= floor].max(initial=0)


def gather(a: Array, rows: Array) -> Array:
    """a[rows], with zeros where a row is -1."""
    out = a[rows]
    out[rows < 0] = 0
    return out


class Packed:
    """A sparse matrix in a few dense columns, which the blocks of rows each fill with their own."""

    def __init__(self, a: Sparse, blocks: Array) -> None:
        entries, self.width = a.tocoo(), a.shape[1]
        pairs, place = np.unique(blocks[entries.row] * self.width + entries.col, return_inverse=True)
        self.blocks, self.columns = np.divmod(pairs, self.width)
        self.slots = run_positions(run_starts(self.blocks))
        self.dense = np.zeros((len(blocks), self.slots.max(initial=-1) + 1))
        self.dense[entries.row, self.slots[place]] = entries.data

    def unpack(self, dense: Array, blocks: Array) -> Sparse:
        """Rows of the given blocks, in such columns, as a sparse matrix."""
        table = np.full((max(blocks.max(), self.blocks.max(initial=0)) + 1, dense.shape[1]), -1)
        table[self.blocks, self.slots] = self.columns
        row, slot = np.nonzero(table[blocks] >= 0)
        return scipy.sparse.csr_array(
            (dense[row, slot], (row, table[blocks[row], slot])), (len(dense), self.width)
        )
