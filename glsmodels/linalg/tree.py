"""Independent contrasts on a tree, in time linear in the tips whatever the tree's shape.

The tree is cut into heavy paths. Going up a path, each *item* (a row at its tip, or the summary of
a side path) is merged into a running summary by a rotation, which leaves one white contrast. Paths
at the same number of side steps from the root form a round, and there are at most log₂ n rounds.
"""

import itertools

import numpy as np

from .arrays import Array
from .banded import band_solve
from .factor import Factor
from .grouping import run_starts


def follow(pointers: Array) -> Array:
    """Where each chain of pointers ends, by doubling."""
    while ((further := pointers[pointers]) != pointers).any():
        pointers = further
    return pointers


def path_sums(parent: Array, values: Array) -> Array:
    """Sums from the root, which is its own parent and has the value 0, to each node."""
    while ((further := parent[parent]) != parent).any():
        values, parent = values + values[parent], further
    return values


def subtree_minima(parent: Array, values: Array) -> Array:
    """The least value at or below each node."""
    values = values.copy()
    while True:
        np.minimum.at(values, parent, values.copy())
        if ((further := parent[parent]) == parent).all():
            return values
        parent = further


def subtree_sums(end: Array, counts: Array) -> Array:
    """Sums at and below each node, in a preorder in which its descendants stop before `end`."""
    before = np.append(0, np.cumsum(counts))
    return before[end] - before[:-1]


class TreeLayout:
    """The order in which rows are merged.

    Parameters
    ----------
    parent, end : ndarray
        For each node in preorder, its parent (0 for the root) and the node after its last descendant.
    tips : ndarray
        The node of each row.
    """

    def __init__(self, parent: Array, end: Array, tips: Array) -> None:
        n, nodes = len(tips), np.arange(len(parent))
        weight = subtree_sums(end, np.bincount(tips, minlength=len(parent)))
        rank = weight * len(parent) + nodes
        heaviest = np.zeros(len(parent), np.intp)
        np.maximum.at(heaviest, parent[1:], rank[1:])
        is_side = rank != heaviest[parent]
        is_side[0] = False
        head = follow(np.where(is_side, nodes, parent))
        side_steps = np.cumsum(is_side - np.bincount(end[is_side], minlength=len(parent) + 1)[:-1])

        sides = np.flatnonzero(is_side & (weight > 0))
        node = np.concatenate([tips, parent[sides]])
        order = np.lexsort((-node, head[node], -side_steps[node]))
        place = np.empty_like(order)
        place[order] = np.arange(len(order))

        self.node = node[order]
        self.is_row = order < n
        self.row_items = place[:n]
        path = head[self.node]
        self.first = run_starts(path)
        self.last = np.roll(self.first, -1)
        item_of_path = np.full(len(parent), -1)
        item_of_path[sides] = place[n:]
        #: The item that each item's edge leads up to; -1 at the root.
        self.above = np.where(self.last, item_of_path[path], np.arange(1, len(order) + 1))
        #: The item whose contrast stands for each row; -1 for the root's own.
        self.outputs = np.where(self.first, item_of_path[path], np.arange(len(order)))[self.row_items]
        cuts = [*np.flatnonzero(run_starts(side_steps[self.node])), len(order)]
        self.rounds = [slice(start, stop) for start, stop in itertools.pairwise(cuts)]
        self.tops = [part.start + np.flatnonzero(self.last[part]) for part in self.rounds]


class TreeFactor(Factor):
    """Below each item's edge, state = decay · the state above + a shock; each row adds positive noise."""

    def __init__(self, layout: TreeLayout, decay: Array, shock: Array, noise: Array) -> None:
        self.layout, self.size = layout, len(noise)
        inflow = np.empty(len(decay) + 1)  # the information that each item brings
        inflow[layout.row_items] = 1 / noise
        total, passed, stretch = np.empty((3, len(decay)))
        kept = decay**2
        for part, tops in zip(layout.rounds, layout.tops):
            total[part] = _accumulate(inflow[part], kept[part], shock[part], layout.first[part])
            stretch[part] = 1 + shock[part] * total[part]
            passed[part] = kept[part] * total[part] / stretch[part]
            inflow[layout.above[tops]] = np.maximum(passed[tops], 1e-200)
        self.logdet = float(np.log(noise).sum() + np.log(stretch).sum())
        self.cos = np.sqrt(np.where(layout.first, 0, np.roll(passed, 1) / total))
        self.sin = np.sqrt(inflow[:-1] / total)
        self.shrink = 1 / np.sqrt(stretch)
        self.weight = 1 / np.sqrt(noise)[:, None]
        self.kept, self.shock = kept, shock

    def whiten(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self.weight * self._down(a, self.cos, self.sin, self.shrink, -self.cos)
        return self._up(self.weight * a, self.shrink)

    def color(self, a: Array, transpose: bool = False) -> Array:
        if transpose:
            return self._up(a / self.weight, 1 / self.shrink)
        return self._down(a, self.cos, self.sin, 1 / self.shrink, -self.cos) / self.weight

    def precision_diagonal(self) -> Array:
        squares = self._down(np.ones((self.size, 1)), self.cos**2, self.sin**2, self.shrink**2, self.cos**2)
        return (self.weight**2 * squares)[:, 0]

    def signal_variance(self) -> Array:
        """The variance of each row's state, given all rows: a recursion from the root, by doubling."""
        own = np.append(self.shock * self.shrink**2, 0)
        inherited, above = np.append(self.kept * self.shrink**4, 0), np.append(self.layout.above, -1)
        while above.max() >= 0:
            own, inherited, above = own + inherited * own[above], inherited * inherited[above], above[above]
        return own[self.layout.row_items]

    def _up(self, a: Array, scale: Array) -> Array:
        layout = self.layout
        items = np.empty((a.shape[1], len(scale) + 1))
        items[:, layout.row_items] = a.T
        bands = self._bands(self.cos, scale)
        for part, tops in zip(layout.rounds, layout.tops):
            own = items[:, part]
            running = band_solve(bands[:, part], (own * (self.sin * scale)[part]).T).T
            items[:, layout.above[tops]] = running.take(tops - part.start, axis=1)
            own *= -self.cos[part]
            own[:, 1:] += running[:, :-1] * self.sin[part][1:]
        return items.take(layout.outputs, axis=1).T

    def _down(self, a: Array, cos: Array, sin: Array, scale: Array, turn: Array) -> Array:
        layout = self.layout
        items = np.zeros((a.shape[1], len(scale) + 1))
        items[:, layout.outputs] = a.T
        bands = self._bands(cos, scale)
        for part, tops in zip(layout.rounds[::-1], layout.tops[::-1]):
            own = items[:, part]
            inputs = np.roll(own * sin[part], -1, axis=1)
            inputs[:, tops - part.start] = items[:, layout.above[tops]]
            running = band_solve(bands[:, part], inputs.T, transpose=True).T
            own *= turn[part]
            own += running * (sin * scale)[part]
        return items.take(layout.row_items, axis=1).T

    @staticmethod
    def _bands(cos: Array, scale: Array) -> Array:
        bands = np.zeros((2, len(cos)), order="F")
        bands[1, :-1] = -(cos * scale)[1:]
        return bands


def _accumulate(inflow: Array, kept: Array, shock: Array, first: Array) -> Array:
    """Pⱼ = inflowⱼ + keptⱼ₋₁ Pⱼ₋₁ / (1 + shockⱼ₋₁ Pⱼ₋₁) along each path.

    Each step is a map (aP + b) / (cP + 1). Such maps compose by doubling, and nothing is subtracted.
    """
    b = inflow.copy()
    a, c = np.zeros((2, len(b)))
    c[1:] = shock[:-1] * ~first[1:]
    a[1:] = kept[:-1] * ~first[1:] + b[1:] * c[1:]
    span, j = 1, np.flatnonzero(~first)
    while len(j):  # a map that has reached the start of its path is constant
        a1, b1, c1, a2, b2, c2 = a[j], b[j], c[j], a[j - span], b[j - span], c[j - span]
        d = 1 / (c1 * b2 + 1)
        a[j], b[j], c[j] = (a1 * a2 + b1 * c2) * d, (a1 * b2 + b1) * d, (c1 * a2 + c2) * d
        span, j = 2 * span, j[a[j] + c[j] > 0]
    return b
