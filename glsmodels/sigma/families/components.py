"""The plain terms of a sum."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.columns import Names, name_list
from ...errors import SigmaError
from ..forms.effects import Effects
from ..forms.entries import Form
from ..parameters import column
from ..rows import Rows
from ..structure import Correlation, Description, Refuse, Structure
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


@dataclass(frozen=True)
class RandomIntercept(Correlation):
    """An effect shared by the rows of a group: a term for sums.

    Parameters
    ----------
    group : str or list of str
        The grouping. A list gives the combinations, as for plots nested in blocks.
    by : str or list of str, optional
        Gives each level its own variance.
    """

    group: Names = column()

    def form(self) -> Form:
        return Effects(np.ones((1, 1)))

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if is_alone:
            raise SigmaError(f"A random intercept alone is singular. Write Identity() + {self}.")

    def describe(self) -> Description:
        return Description(":".join(map(str, name_list(self.group))))
