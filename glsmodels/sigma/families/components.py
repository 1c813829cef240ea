"""Independent rows of equal variance."""

from dataclasses import dataclass
from typing import Any

from ..rows import Rows
from ..structure import Structure
from .variance import VarianceFunction, VarIdent


@dataclass(frozen=True)
class Identity(VarianceFunction):
    """Independent rows of equal variance. In a sum, it is the residual or measurement noise.

    Parameters
    ----------
    by : str or list of str, optional
        Gives each level its own variance, as `VarIdent` does.
    """

    def expand(self, leaves: list[Structure]) -> list[tuple[int, ...]]:
        return super().expand(leaves) if self.by is None else VarIdent(self.by).expand(leaves)

    def variance(self, rows: Rows) -> Any:
        return 1.0
