"""Independent rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...linalg.arrays import Array
from ..rows import Rows
from .entries import Form


@dataclass(frozen=True)
class Diagonal(Form):
    """A variance for each row: diagonal on its own, and a scaling by s(a)·s(b) in a product."""

    variance: Callable[[Rows], Any]
    #: The log of a factor that the variances leave out, so that they stay near 1 whatever the units.
    log_offset: float = 0.0
    #: If the log variances are linear in θ: their derivatives along a stack of changes in the parameter.
    log_slopes: Callable[[Array, Rows], Array] | None = None

    def cov(self, a: Rows, b: Rows) -> Array:
        return np.sqrt(self.variance(a)) * np.sqrt(self.variance(b))
