"""Orderings and nearest neighbours for Vecchia's approximation."""

import numpy as np
import scipy

from .arrays import Array, chunks
from .grouping import argsort, joint_codes, occurrence, representatives


def standardised(points: Array) -> Array:
    """The points in a unit box, rounded so that ties on a grid break the same way in any units."""
    return ((points - points.min(axis=0)) / (1.000001 * np.ptp(points, axis=0).max() or 1.0)).round(9)


def coarse_to_fine(points: Array, groups: Array) -> Array:
    """An order in which every prefix covers the unit box evenly, like a max-min ordering.

    Grids of halving width each contribute one point for every cell that has none yet. The order
    depends on where the points are, not on how they are listed.
    """
    n = len(points)
    shuffled = argsort([groups, *points.T], n)[np.random.default_rng(0).permutation(n)]
    unit = points[shuffled]
    level = np.full(n, 99)
    cell = groups[shuffled]
    for depth in range(24):
        cell = joint_codes([cell, *((unit * 2**depth).astype(np.intp) & 1).T], n)
        first = representatives(cell)
        level[first] = np.minimum(level[first], depth)
        if len(first) > 0.7 * n:
            break
    return shuffled[argsort([level], n)]


def nearest(points: Array, groups: Array, targets: Array, target_groups: Array, m: int) -> Array:
    """The m nearest points in each target's group, padded with -1."""
    apart = _set_apart(np.vstack([points, targets]), np.concatenate([groups, target_groups]))
    tree = scipy.spatial.KDTree(apart[: len(points)])
    found = tree.query(apart[len(points) :], k=np.arange(1, min(m, len(points)) + 1), workers=-1)[1]
    return np.where(groups[found] == target_groups[:, None], found, -1)


def surrounding(points: Array, groups: Array, targets: Array, target_groups: Array, m: int) -> Array:
    """For each target: the m nearest points, and the m / 2 nearest in ever coarser prefixes; padded with -1.

    The nearest points may all lie in one cluster. A prefix of a coarse-to-fine order covers every cluster.
    """
    found, stop = [nearest(points, groups, targets, target_groups, m)], len(points) // 4
    while stop > m / 4 * (groups.max() + 1):
        found.append(nearest(points[:stop], groups[:stop], targets, target_groups, m // 2))
        stop //= 4
    sets = np.sort(np.hstack(found))
    sets[:, 1:][sets[:, 1:] == sets[:, :-1]] = -1
    return np.sort(sets)[:, -max((sets >= 0).sum(axis=1).max(), 1) :]


def conditioning_sets(points: Array, groups: Array, m: int) -> Array:
    """For each point, m earlier ones: the nearest half (at least 10), and the rest from the nearest 3m.

    With a nugget, near points do not screen off the others, and a wider reach tells more of the mean.
    """
    near = max(m // 2, 10)
    found = nearest_earlier(points, groups, m if m <= near else 3 * m)
    if found.shape[1] < 3 * m:
        return found[:, :m]
    spread = np.append(np.arange(near), np.linspace(near + 1, 3 * m - 1, m - near).astype(int))
    return np.where(found[:, -1:] < 0, found[:, :m], found[:, spread])


def nearest_earlier(points: Array, groups: Array, m: int) -> Array:
    """For each point, the m nearest before it in its group, padded with -1."""
    n = len(points)
    wanted = np.minimum(occurrence(groups), m)
    m = int(wanted.max())
    apart = _set_apart(points, groups)
    out = np.full((n, m), -1)
    start = 1
    while m and start < n:
        # Most of a slightly longer prefix comes earlier, so a few spare neighbours usually suffice.
        stop = min(n, max(int(1.4 * start), start + 64))
        tree = scipy.spatial.KDTree(apart[:stop], balanced_tree=False)
        pending, k = np.arange(start, stop), int(1.4 * m) + 2
        while len(pending):
            for part in chunks(len(pending), k):
                rows = pending[part]
                found = tree.query(apart[rows], k=min(k, stop), workers=-1 if stop > 2000 else 1)[1]
                usable = (found < rows[:, None]) & (groups[found] == groups[rows, None])
                rank = np.cumsum(usable, axis=1)
                row, column = np.nonzero(usable & (rank <= m))
                out[rows[row], rank[row, column] - 1] = found[row, column]
            pending, k = pending[(out[pending] >= 0).sum(axis=1) < wanted[pending]], 2 * k
        start = stop
    return out


def _set_apart(points: Array, groups: Array) -> Array:
    """Add a coordinate that puts other groups further away than any point of the same group."""
    if not groups.any():
        return points
    return np.column_stack([points, groups * (2 * np.ptp(points, axis=0).sum() or 1.0)])
