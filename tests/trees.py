"""Random trees as nested lists, which are easy to prune and rotate."""

import numpy as np
import pandas as pd


def grow(tips, random):
    """A tree that is not ultrametric. A node is (children or a name, the length above it)."""
    nodes = [(f"t{i}", random.uniform(0.1, 1)) for i in range(tips)]
    while len(nodes) > 1:
        count = min(len(nodes), random.choice([2, 2, 2, 3]))
        children = [nodes.pop(random.integers(len(nodes))) for _ in range(count)]
        nodes.append((children, random.uniform(0.1, 1)))
    return nodes[0]


def newick(node):
    below, length = node
    return (below if isinstance(below, str) else f"({','.join(map(newick, below))})") + f":{length:.17g}"


def pruned(node, kept):
    below, length = node
    if isinstance(below, str):
        return node if below in kept else None
    children = [child for child in (pruned(child, kept) for child in below) if child]
    if len(children) == 1:
        return children[0][0], children[0][1] + length
    return (children, length) if children else None


def rotated(node, random):
    below, length = node
    if isinstance(below, str):
        return node
    return [rotated(below[i], random) for i in random.permutation(len(below))], length


def traits(tree, random):
    """Two traits that evolve along the tree; y depends on x, and has a little noise."""

    def walk(node, state):
        below, length = node
        state = state + np.sqrt(length) * random.normal(size=2)
        return (
            [(below, *state)]
            if isinstance(below, str)
            else [r for child in below for r in walk(child, state)]
        )

    data = pd.DataFrame(walk(tree, np.zeros(2)), columns=["species", "x", "y"])
    return data.assign(y=data["y"] + 0.5 * data["x"] + 0.4 * random.normal(size=len(data)))
