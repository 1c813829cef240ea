"""A state that moves down the branches of a tree."""

from dataclasses import dataclass

import numpy as np

from ...data.trees import Tree
from ...linalg.arrays import Array
from ...linalg.factor import Factor
from ...linalg.tree import TreeFactor, TreeLayout
from ..rows import Rows
from .entries import Smoothed

#: A trace of noise, as a share of the variance, makes a row's information finite and changes no digit.
TRACE = 1e-40


def shared_depth(tree: Tree, a: Rows, b: Rows) -> Array:
    """The depth of the last common ancestor of rows."""
    if a is b:
        return tree.depth[a.tip]
    return a.remember(b, "shared", lambda a, b: tree.shared_depth(a.tip, b.tip))


def path_length(tree: Tree, a: Rows, b: Rows) -> Array:
    """The length of the path between rows."""
    return tree.depth[a.tip] + tree.depth[b.tip] - 2 * shared_depth(tree, a, b)


@dataclass(frozen=True)
class Branching(Smoothed):
    """Rows sit at the node ``tip`` of a tree."""

    tree: Tree

    def layout(self, rows: Rows, noisy: bool) -> TreeLayout:
        return TreeLayout(self.tree.parent, self.tree.end, rows.tip)


@dataclass(frozen=True)
class Brownian(Branching):
    """A random walk from the root, with the depths of inner nodes multiplied by `share`."""

    share: float

    def cov(self, a: Rows, b: Rows) -> Array:
        shared = shared_depth(self.tree, a, b)
        return shared if self.share == 1 else np.where(a.same(b, "tip"), 1, self.share) * shared

    def factor(self, layout: TreeLayout, noise: Array | None) -> Factor:
        depth = self.tree.depth[layout.node]
        depth = np.where(layout.is_row, depth, self.share * depth)
        length = np.maximum(depth - np.append(depth, 0)[layout.above], 0)
        trace = np.full(len(layout.row_items), TRACE * depth.max())
        return TreeFactor(layout, np.ones(len(length)), length, trace if noise is None else noise + trace)


@dataclass(frozen=True)
class Reverting(Branching):
    """A stationary Ornstein-Uhlenbeck process."""

    rate: float

    def cov(self, a: Rows, b: Rows) -> Array:
        return np.exp(-self.rate * path_length(self.tree, a, b))

    def factor(self, layout: TreeLayout, noise: Array | None) -> Factor:
        depth = self.tree.depth[layout.node]
        length = self.rate * np.maximum(depth - np.append(depth, -np.inf)[layout.above], 0)
        trace = np.full(len(layout.row_items), TRACE)
        return TreeFactor(
            layout, np.exp(-length), -np.expm1(-2 * length), trace if noise is None else noise + trace
        )
