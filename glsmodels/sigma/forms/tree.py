"""A state that moves down the branches of a tree."""

from collections.abc import Callable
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


def common_ancestor(tree: Tree, a: Rows, b: Rows) -> Array:
    """The node at which the histories of rows part."""
    return a.tip if a is b else a.remember(b, "ancestor", lambda a, b: tree.common_ancestor(a.tip, b.tip))


def path_length(tree: Tree, a: Rows, b: Rows) -> Array:
    """The length of the path between rows."""
    return tree.depth[a.tip] + tree.depth[b.tip] - 2 * tree.depth[common_ancestor(tree, a, b)]


@dataclass(frozen=True)
class Branching(Smoothed):
    """Rows sit at the node ``tip`` of a tree."""

    tree: Tree

    def layout(self, rows: Rows, noisy: bool) -> TreeLayout:
        return TreeLayout(self.tree.parent, self.tree.end, rows.tip)


@dataclass(frozen=True)
class Brownian(Branching):
    """A random walk from the root, on a clock by which the nodes have these `depths`."""

    depths: Callable[[Array], Array]

    def cov(self, a: Rows, b: Rows) -> Array:
        return self.depths(common_ancestor(self.tree, a, b))

    def factor(self, layout: TreeLayout, noise: Array | None) -> Factor:
        depth = self.depths(layout.node)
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
