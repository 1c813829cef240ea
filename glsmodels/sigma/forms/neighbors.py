"""Vecchia's approximation."""

from dataclasses import dataclass, field

from .entries import Entries


@dataclass(frozen=True)
class Neighbors(Entries):
    """Entries of which only those between each row and `count` others, near it in ``coords``, are used."""

    count: int = field(kw_only=True)
