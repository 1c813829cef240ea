"""The residuals' semivariance by distance and by direction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import Names, any_missing
from ...data.selection import take
from ...errors import DataError, OptionError, choose, listing, require_whole
from ...estimation.fit import FittedRows
from ...estimation.sample import Sample
from ...linalg.arrays import Array
from ...linalg.grouping import argsort, is_nested, joint_codes, renumber
from ...sigma.families.spatial import Spatial
from ...sigma.rows import Rows
from .autocorrelation import fitted_correlation
from .clusters import equations, fitted_column, named_groups
from .timeline import timed_leaves, units

MOST_PAIRS = 1_000_000
NUMBER = int | float | np.number


def distance_measure(
    rows: FittedRows, coords: Names | None, metric: str
) -> tuple[Rows, Callable[[Rows, Rows], Array], bool] | None:
    """Features, a distance between them, and whether it is on a sphere: `coords`', or else Σ's own."""
    sample = rows.sample
    if coords is not None:
        structure = Spatial(coords, nugget=True, metric=metric)
        return _coordinates(sample, structure), structure.distance, structure.metric == "haversine"
    timed = timed_leaves(sample)[:1]
    for leaf in sample.covariance.kernels:
        features = sample.rows.parts[leaf.part]
        if callable(distance := getattr(leaf.structure, "distance", None)):
            return features, distance, getattr(leaf.structure, "metric", "") == "haversine"
        if any(leaf is own for own in timed):
            column = sample.selection.columns[leaf.part]["time"]
            time = column.numbers() if column.kind in ("int", "float") else features.time
            groups = features.group if "group" in features else np.zeros(len(time), np.intp)
            features = Rows({"time": time, "group": units(sample, groups, time)})
            return features, lambda a, b: 1.0 * abs(a.time - b.time), False
    return None


def _coordinates(sample: Sample, structure: Spatial) -> Rows:
    """The features of a structure that is not in the model, in Σ's groups unless each lies at one place."""
    kept, columns = sample.selection.kept, structure.sources(sample.frame)
    columns = columns if kept is None else take(columns, kept)
    if (missing := any_missing(columns.values(), sample.nobs)).any():
        raise DataError(
            f"{columns['coords'].name} are missing in fitted rows {listing(sample.selection.index[missing])}."
        )
    features = structure.features(columns)
    if named_groups(sample):
        blocks = sample.covariance.blocks(sample.rows)
        if not all(is_nested(blocks, axis) for axis in features["coords"].T):
            features["group"] = blocks
    return Rows(features)


def variogram(
    rows: FittedRows,
    coords: Names | None,
    bins: Any,
    max_distance: float | None,
    resid: str,
    metric: str,
    group: Any = None,
    direction: Any = None,
    tolerance: float = 22.5,
) -> pd.DataFrame:
    """Half the mean squared difference of residuals by distance, within groups."""
    resid = choose("resid", resid, ("pearson", "normalized", "response"))
    values = getattr(rows, "residual" if resid == "response" else f"{resid}_residual")
    if (measure := distance_measure(rows, coords, metric)) is None:
        raise OptionError("Σ has no distances of its own. Name the coordinates, as in variogram(['x', 'y']).")
    features, distance_of, is_spherical = measure
    groups = _groups(rows.sample, features, group)
    first, second = _pairs(groups, argsort([groups, values], len(values)))
    distance = distance_of(features[first], features[second])
    cell = _cells(distance, bins, max_distance, is_field="coords" in features)
    first, second, distance, cell = (a[cell >= 0] for a in (first, second, distance, cell))
    columns = {
        "distance": distance,
        "semivariance": (values[first] - values[second]) ** 2 / 2,
        "fitted": _expected(rows, first, second, resid),
    }
    if direction is None:
        return _averages(columns, cell, slice(None))
    angles = _angles(direction, tolerance)
    bearing = _bearings(features, first, second, is_spherical)
    # A pair at one place has no direction, and shows the nugget in each.
    sectors = (
        (abs((bearing - angle + 90) % 180 - 90) <= tolerance + 1e-9) | (distance == 0) for angle in angles
    )
    tables = [_averages(columns, cell, sector) for sector in sectors]
    return pd.concat(tables, keys=angles, names=["direction"]).reset_index("direction").reset_index(drop=True)


def _groups(sample: Sample, features: Rows, group: Any) -> Array:
    keys = [equations(sample)]
    if group is None and "group" in features:
        keys.append(features.group)
    elif group is not None and group is not False:
        keys.append(fitted_column(sample, group, "group").codes())
    return joint_codes(keys, sample.nobs)


def _pairs(groups: Array, order: Array) -> tuple[Array, Array]:
    """All pairs of rows within groups or, if they are too many, a fixed random sample."""
    later = np.cumsum(np.bincount(groups))[groups[order]] - np.arange(len(groups)) - 1
    ends = np.cumsum(later)
    picks = (
        np.arange(ends[-1])
        if ends[-1] <= MOST_PAIRS
        else np.sort(np.random.default_rng(0).integers(ends[-1], size=MOST_PAIRS))
    )
    first = np.searchsorted(ends, picks, side="right")
    return order[first], order[first + ends[first] - picks]


def _cells(distance: Array, bins: Any, max_distance: float | None, is_field: bool) -> Array:
    """Each pair's bin, or -1. A bin holds its upper edge, and the first its lower edge too."""
    if max_distance is not None and not (isinstance(max_distance, NUMBER) and max_distance > 0):
        raise OptionError(f"max_distance must be positive, not {max_distance!r}.")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if (
            edges.dtype.kind not in "fiu"
            or edges.ndim > 1
            or len(edges) < 2
            or not (edges[1:] > edges[:-1]).all()
        ):
            raise OptionError(f"bins must be a count, or two or more edges that rise, not {bins!r}.")
        if max_distance is not None:
            raise OptionError("The last edge in bins is the largest distance. Leave max_distance out.")
        inside = (distance >= edges[0]) & (distance <= edges[-1])
        return np.where(inside, np.searchsorted(edges[1:-1], distance), -1)
    require_whole("bins", bins, least=1)
    longest = distance.max(initial=0) or 1.0
    rounded = (distance / longest).round(9)
    if len(np.unique(rounded[:2000])) <= bins and len(np.unique(rounded)) <= bins:
        return np.where(distance <= (max_distance or longest), renumber(rounded), -1)
    if max_distance == np.inf:
        max_distance = longest
    max_distance = max_distance or longest / (2 if is_field else 1)  # far pairs come from corners alone
    cell = np.minimum(distance * (bins / max_distance), bins - 1).astype(np.intp)
    return np.where(distance <= max_distance, cell, -1)


def _expected(rows: FittedRows, first: Array, second: Array, resid: str) -> Array:
    """The semivariance that the fitted Σ gives each pair."""
    if resid == "normalized" or not len(first):
        return np.ones(len(first))
    correlation = fitted_correlation(rows, first, second)
    if resid == "pearson":
        return 1 - correlation
    variance = rows.scale * rows.kernel.variance(rows.sample.rows)
    a, b = variance[first], variance[second]
    return (a + b) / 2 - correlation * np.sqrt(a * b)


def _averages(columns: dict[str, Array], cell: Array, chosen: Array | slice) -> pd.DataFrame:
    pairs = np.bincount(cell[chosen])
    seen = pairs > 0
    means = {
        name: np.bincount(cell[chosen], values[chosen])[seen] / pairs[seen]
        for name, values in columns.items()
    }
    return pd.DataFrame(means | {"pairs": pairs[seen]})


def _angles(direction: Any, tolerance: float) -> Array:
    angles = np.atleast_1d(direction)
    if angles.dtype.kind not in "fiu" or angles.ndim > 1 or not len(angles) or not np.isfinite(angles).all():
        raise OptionError(
            f"direction must be angles in degrees, such as [0, 45, 90, 135], not {direction!r}."
        )
    if not (isinstance(tolerance, NUMBER) and 0 < tolerance <= 90):
        raise OptionError(f"tolerance must be above 0 and at most 90 degrees, not {tolerance!r}.")
    return angles


def _bearings(features: Rows, first: Array, second: Array, is_spherical: bool) -> Array:
    """The direction of each pair, in degrees counterclockwise from the first axis, or from east."""
    if "coords" not in features or features.coords.shape[1] != 2 + is_spherical:
        raise OptionError("direction= needs two coordinates, as in variogram(['x', 'y'], direction=[0, 90]).")
    a, b = features.coords[first], features.coords[second]
    if not is_spherical:
        return np.degrees(np.arctan2(*(b - a).T[::-1]))
    middle = (a + b) / np.linalg.norm(a + b, axis=1, keepdims=True)
    return np.degrees(np.arctan2((b - a)[:, 2], np.cross(middle, b - a)[:, 2]))
