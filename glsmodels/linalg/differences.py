"""Finite differences, for whatever has no derivative of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array

STEP = 1e-5  # balances truncation against rounding in a first derivative


def slopes(
    function: Callable[[Array], Any], theta: Array, directions: Array, step: float = STEP, centre: Any = None
) -> Array:
    """The derivative along each row of `directions`, on a new first axis.

    Given the function's value at the `centre`, it costs half, and loses an order.
    """
    if centre is not None:
        return (np.array([function(theta + move) for move in step * directions]) - centre) / step
    changes = [np.subtract(function(theta + move), function(theta - move)) for move in step * directions]
    return np.array(changes) / (2 * step)


def moved(theta: Array, index: int | Array, step: float | Array) -> Array:
    """θ with a step added to some elements."""
    theta = theta.copy()
    theta[index] += step
    return theta


def differences(
    function: Callable[[Array], Array], theta: Array, free: Array, centre: Array, step: float, symmetric: bool
) -> tuple[Array, Array]:
    """First and second derivatives. Mixed ones cost half, and lose an order, unless `symmetric`."""
    up, down = (np.array([function(moved(theta, i, h)) for i in free]) - centre for h in (step, -step))
    second = np.empty((len(free), len(free), *np.shape(centre)))
    for i in range(len(free)):
        second[i, i] = up[i] + down[i]
        for j in range(i):
            mixed = function(moved(theta, free[[i, j]], step)) - centre - up[i] - up[j]
            if symmetric:
                mixed = (mixed + function(moved(theta, free[[i, j]], -step)) - centre - down[i] - down[j]) / 2
            second[i, j] = second[j, i] = mixed
    return (up - down) / (2 * step), second / step**2
