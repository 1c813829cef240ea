"""Families of contrasts among some levels: a name and a row of weights for each."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...data.columns import name_list
from ...errors import OptionError, listing
from ...linalg.arrays import Array

METHODS = ("pairwise", "control", "consecutive", "poly")
DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


class Family(NamedTuple):
    #: The words of each name: two levels for a difference.
    names: list[tuple[str, ...]]
    weights: Array


def family(method: str | Mapping[Any, Any], levels: list[tuple], control: Any) -> Family:
    """`levels` has a tuple for each mean, with its level of each factor that is compared."""
    count = len(levels)
    if isinstance(method, Mapping):
        rows = [_weights(name, given, levels) for name, given in method.items()]
        return Family([(str(name),) for name in method], np.reshape(rows, (-1, count)))
    if method == "poly":
        basis = _polynomials(count)
        return Family(
            [(name,) for name in DEGREES[: len(basis)]], np.reshape(basis, (-1, count)).astype(float)
        )
    if method == "pairwise":
        pairs = list(itertools.combinations(range(count), 2))
    elif method == "consecutive":
        pairs = [(i + 1, i) for i in range(count - 1)]
    else:
        base = 0 if control is None else _find(control, levels, "control=")
        pairs = [(i, base) for i in range(count) if i != base]
    first, second = np.eye(count)[np.array(pairs, np.intp).reshape(-1, 2).T]
    return Family([(_text(levels[i]), _text(levels[j])) for i, j in pairs], first - second)


def _text(level: tuple) -> str:
    return " ".join(map(str, level))


def _find(level: Any, levels: list[tuple], what: str) -> int:
    if (wanted := tuple(name_list(level))) not in levels:
        raise OptionError(f"Unknown {what}{level!r}. Choose from {listing(map(_text, levels))}.")
    return levels.index(wanted)


def _weights(name: Any, given: Any, levels: list[tuple]) -> Array:
    """A weight for each level in order, or by level with 0 for those left out."""
    is_labelled = isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex)
    if isinstance(given, Mapping) or is_labelled:
        by_position = {_find(level, levels, "level "): weight for level, weight in given.items()}
        given = [by_position.get(i, 0.0) for i in range(len(levels))]
    weights = np.asarray(given)
    if weights.shape != (len(levels),) or weights.dtype.kind not in "fiub" or not np.isfinite(weights).all():
        raise OptionError(
            f"The contrast {name!r} needs a number for each of the {len(levels)} levels "
            f"({listing(map(_text, levels))}), or a dict from level to number."
        )
    return weights.astype(float)


def _polynomials(count: int) -> list[list[int]]:
    """Orthogonal polynomials on equally spaced points, in the smallest whole numbers, as in the tables."""
    basis = [[1] * count]
    for degree in range(1, min(count, len(DEGREES) + 1)):
        row = [x**degree for x in range(count)]
        for earlier in basis:
            along, size = sum(a * b for a, b in zip(row, earlier)), sum(b * b for b in earlier)
            row = [size * a - along * b for a, b in zip(row, earlier)]
        divisor = math.gcd(*row)
        basis.append([a // divisor for a in row])
    return basis[1:]
