"""Remembering a method's last result, as a search asks for the value at θ and then for its derivatives."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, cast

import numpy as np


class _Call(NamedTuple):
    key: list
    #: Held, so that no other object takes the id of one of them.
    arguments: tuple
    result: Any

    def __reduce__(self) -> tuple:
        return type(None), ()


def latest[F: Callable](method: F) -> F:
    """Keep the last result on the object, but out of pickles. Vectors match by value, others by identity."""
    name = f"_latest{method.__name__}"

    @wraps(method)
    def remembering(self: Any, *arguments: Any) -> Any:
        key = [a.tobytes() if type(a) is np.ndarray and a.ndim == 1 else id(a) for a in arguments]
        call = self.__dict__.get(name)
        if call is None or call.key != key:
            self.__dict__[name] = call = None  # before the next is built, which may be large
            self.__dict__[name] = call = _Call(key, arguments, method(self, *arguments))
        return call.result

    return cast(F, remembering)
