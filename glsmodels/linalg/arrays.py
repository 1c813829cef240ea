"""Array types, and cutting work into parts and adding them up."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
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


def in_threads[T](function: Callable[..., T], *parts: Iterable[Any]) -> list[T]:
    """`map` over large parts, side by side. Each call has the caller's `np.errstate`."""
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, 8)) as threads:
        tasks = [threads.submit(copy_context().run, function, *arguments) for arguments in zip(*parts)]
        return [task.result() for task in tasks]
