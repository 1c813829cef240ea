"""A tree as arrays, and the part of it that has data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..errors import SigmaError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import run_starts
from ..linalg.tree import follow, path_sums, subtree_minima, subtree_sums


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in preorder. The root is node 0, and its own parent."""

    parent: Array
    #: Of the branch above each node.
    length: Array
    #: The node after each one's last descendant.
    end: Array
    #: Each node's name, or None.
    labels: Array
    #: Each node's place in the preorder of the tree as it was written.
    written: Array
    #: How many tips with data each node leads to.
    sampled: Array
    tips: Array
    names: pd.Index

    def __repr__(self) -> str:
        return f"<tree of {len(self.tips):,} tips>"

    @cached_property
    def depth(self) -> Array:
        return path_sums(self.parent, self.length)

    def find(self, labels: pd.Index) -> Array:
        """The node of each label. As in Newick, an underscore and a space are the same."""
        names, tips = self.names, self.tips
        if not (names.is_unique and ((found := names.get_indexer(labels)) >= 0).all()):
            names, wanted = _plain(names), _plain(labels)
            repeated = names.duplicated(keep=False)
            if (ambiguous := wanted.isin(names[repeated])).any():
                raise SigmaError(f"The tree has several tips called {listing(labels[ambiguous])}.")
            tips, found = tips[~repeated], names[~repeated].get_indexer(wanted)
        if (found < 0).any():
            raise SigmaError(
                f"{(found < 0).sum():,} species are not in the tree: {listing(labels[found < 0])}. Its tips "
                f"are {listing(self.names, 3)}. Correct the names, or leave those rows out with subset=."
            )
        return tips[found]

    def around(self, tips: Array) -> Tree:
        """The tree rooted at the common ancestor of `tips`, with children in the order of their first one.

        Among these tips it is the pruned tree, however its nodes were rotated. The rest stays, to be
        predicted: what lay outside the clade hangs from the new root.
        """
        count, nodes = len(self.parent), np.arange(len(self.parent))
        rank = np.full(count, len(tips))
        np.minimum.at(rank, tips, np.arange(len(tips)))
        sampled = subtree_sums(self.end, rank < len(tips))
        stem = np.flatnonzero(sampled == sampled[0])
        root, above, below = stem[-1], stem[:-1], stem[1:]
        parent, length, size = self.parent.copy(), self.length.copy(), self.end - nodes
        parent[above], length[above], size[above], sampled[above] = (
            below,
            length[below],
            count - size[below],
            0,
        )
        parent[root], length[root], size[root] = root, 0, count

        children = np.delete(nodes, root)
        children = children[np.argsort((parent * (len(tips) + 1) + subtree_minima(parent, rank))[children])]
        before = np.cumsum(size[children]) - size[children]
        offset = np.zeros(count, np.intp)
        offset[children] = 1 + before - np.maximum.accumulate(before * run_starts(parent[children]))
        place = path_sums(parent, offset)
        old = np.empty_like(place)
        old[place] = nodes
        return Tree(
            place[parent[old]],
            length[old],
            nodes + size[old],
            self.labels[old],
            self.written[old],
            sampled[old],
            place[self.tips],
            self.names,
        )

    @cached_property
    def is_fork(self) -> Array:
        """Which nodes have data below more than one child: the inner nodes of the pruned tree."""
        return np.bincount(self.parent[1:], self.sampled[1:] > 0, len(self.parent)) > 1

    @cached_property
    def pruned_length(self) -> Array:
        """The length of the pruned tree's branch that each branch is part of; without data, its own."""
        goes_on = (self.sampled > 0) & ~self.is_fork[self.parent]
        top = follow(np.where(goes_on, self.parent, np.arange(len(self.parent))))
        return np.bincount(top, self.length)[top]

    def common_ancestor(self, a: Array, b: Array) -> Array:
        """The last common ancestor: the earliest parent of the nodes between the two in preorder."""
        first, last = np.minimum(a, b), np.maximum(a, b)
        level = np.maximum(np.frexp(last - first)[1] - 1, 0)
        least = self._earliest_parents
        fork = np.minimum(least[level, np.minimum(first + 1, last)], least[level, last + 1 - (1 << level)])
        return np.where(first == last, first, fork)

    @cached_property
    def _earliest_parents(self) -> Array:
        """Row k has the earliest parent among each 2ᵏ consecutive nodes."""
        rows = [self.parent]
        while (span := 2 ** (len(rows) - 1)) < len(self.parent):
            rows.append(np.minimum(rows[-1], np.roll(rows[-1], -span)))
        return np.array(rows)


def _plain(names: pd.Index) -> pd.Index:
    return pd.Index([str(name).replace("_", " ").strip() for name in names.tolist()], dtype=object)
