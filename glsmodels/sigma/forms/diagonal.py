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
    #: The derivatives of the log variances along a stack of changes in a named parameter.
    log_slopes: Callable[[str, Array, Rows], Array] | None = None

    def cov(self, a: Rows, b: Rows) -> Array:
        return np.sqrt(self.variance(a)) * np.sqrt(self.variance(b))
