"""Solving with a positive definite matrix that is known by its products."""

from collections.abc import Callable

import numpy as np

from .arrays import Array


def conjugate_gradients(
    times: Callable[[Array], Array], guess: Callable[[Array], Array], sums: Array, floor: Array, steps: int
) -> tuple[Array, bool]:
    """Solve times(x) = sums for all columns at once, and say whether every error fell below its floor.

    `guess` solves roughly. The error of a residual r is rᵀ · guess(r).
    """
    solution, residual = np.zeros(sums.shape), np.array(sums, order="C")
    direction = guess(residual)
    error = np.einsum("ij,ij->j", residual, direction)
    for _ in range(steps):
        is_open = error > floor
        if not is_open.any():
            break
        image = times(direction)
        length = is_open * error / np.where(is_open, np.einsum("ij,ij->j", direction, image), 1)
        solution += length * direction
        residual -= length * image
        guessed = guess(residual)
        error, last = np.einsum("ij,ij->j", residual, guessed), error
        direction = guessed + is_open * error / np.where(is_open, last, 1) * direction
    return solution, not (error > floor).any()
