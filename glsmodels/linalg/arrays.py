"""Array types, and cutting work into parts and adding them up."""

import operator
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Sparse = Any  # a scipy.sparse array

WORKSPACE = 2**21  # numbers in a temporary array


def total(parts: Iterable[Any]) -> Any:
    """The sum of one or more numbers or arrays."""
    return reduce(operator.add, parts)


def chunks(count: int, cost: float, budget: float = WORKSPACE) -> Iterator[slice]:
    """Cut `count` items of `cost` numbers each into slices that fit the budget."""
    step = max(1, int(budget // max(cost, 1)))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
