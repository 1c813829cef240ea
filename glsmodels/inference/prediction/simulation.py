"""Responses drawn from the fitted model."""

from typing import Any

import numpy as np

from ...errors import OptionError, require_memory, require_whole
from ...estimation.fit import FittedRows
from ...linalg.arrays import Array


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"seed must be a whole number from 0 up, or a numpy.random.Generator, not {seed!r}."
        ) from error


def simulate(rows: FittedRows, size: int, seed: Any) -> Array:
    """Normal draws with the fitted mean and Σ, a column each."""
    require_whole("size", size, least=1)
    n = rows.sample.nobs
    require_memory(4 * n * size, f"Drawing {size:,} responses of {n:,} rows", "Draw fewer at a time.")
    noise = generator(seed).standard_normal((size, n)).T
    return rows.fitted[:, None] + np.sqrt(rows.scale) * rows.factor.color(noise)
