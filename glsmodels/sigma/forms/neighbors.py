"""Vecchia's approximation."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...linalg.arrays import Array
from ..rows import Rows
from .entries import Entries


@dataclass(frozen=True)
class Neighbors(Entries):
    """Entries of which only those between each row and `count` others near it are used."""

    count: int = field(kw_only=True)
    #: Where rows lie, in coordinates in which their correlation depends on the distance alone.
    points: Callable[[Rows], Array] = field(kw_only=True)
