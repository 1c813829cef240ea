"""Many small minimisations in step, so that they share each call of the objective."""

from collections.abc import Callable, Sequence

import numpy as np

from .arrays import Array

MOST_ROUNDS = 40
#: A descent also ends if this many rounds together have gained less than one step should promise.
PATIENCE = 8


def descend_together(
    objective: Callable[[Array], Sequence[Array]],
    points: Array,
    free: Array,
    limits: Array,
    tolerance: float,
    ambition: float = 0.05,
    rival: float = np.inf,
) -> tuple[Array, Array]:
    """Minima below `points` within ±`limits`, and their values, by Levenberg and Marquardt's method.

    The objective gives values, gradients and Gauss–Newton Hessians, which serve until the steps get small
    and BFGS takes over. Each point moves in its own `free` coordinates. It stops when a step promises
    less than the `tolerance` plus a share, its `ambition`, of the way down to the best value or a `rival`.
    """
    points, eye = points.copy(), np.eye(points.shape[1])
    values, gradient, hessian = objective(points)
    live = np.flatnonzero(np.isfinite(values))
    gradient, hessian, damping = gradient[live], hessian[live], np.full(len(live), 0.3)
    history = [np.full(len(values), np.inf)] * PATIENCE
    for _ in range(MOST_ROUNDS):
        x, own = points[live], free[live]
        # As Coleman and Li do, slow a coordinate that heads for its limit, so that the others adapt to it.
        stiffness = abs(gradient) / (2 * (limits + np.sign(gradient) * x) + 1e-12) + damping[:, None]
        system = hessian * (own[:, None] & own[:, :, None]) + stiffness[:, None] * eye
        move = -np.linalg.solve(system, (own * gradient)[:, :, None])[:, :, 0]
        promise = -np.vecdot(move, gradient) * (1 + damping / 100)
        history.append(values.copy())
        going = np.minimum(promise, history[-1 - PATIENCE][live] - values[live]) > tolerance + ambition * (
            values[live] - min(rival, values.min())
        )
        if not going.all():
            live, x, own, move, gradient, hessian, damping = (
                a[going] for a in (live, x, own, move, gradient, hessian, damping)
            )
        if not len(live):
            break
        move = np.minimum(np.maximum(move, -0.9 * (limits + x)), 0.9 * (limits - x))
        value, new_gradient, new_hessian = objective(x + move)
        fall = values[live] - value
        updated = np.where(
            (fall > 1)[:, None, None], new_hessian, _updated(hessian, move, own * (new_gradient - gradient))
        )
        hessian = np.where(np.isfinite(value)[:, None, None], updated, hessian)
        is_good, better = fall > -0.25 * np.vecdot(move, gradient), fall > 0
        # After a failure, the damping matches the curvature along the step, however sharp the peak.
        stiffer = 4 * damping + 5 + abs(np.vecdot(move, gradient)) / (np.vecdot(move, move) + 1e-30)
        damping = np.where(better, damping * np.where(is_good, 0.25, 1), stiffer)
        points[live[better]], values[live[better]] = (x + move)[better], value[better]
        gradient[better] = new_gradient[better]
    return points, values


def _updated(hessian: Array, move: Array, change: Array) -> Array:
    """The BFGS update, damped as by Powell so that it stays positive definite."""
    predicted = (hessian @ move[:, :, None])[:, :, 0]
    expected, seen = np.vecdot(move, predicted)[:, None], np.vecdot(move, change)[:, None]
    expected = np.maximum(expected, 1e-30)
    trust = 0.8 * expected / np.maximum(expected - seen, 0.8 * expected)
    gained = (predicted + trust * (change - predicted)) / np.sqrt(np.maximum(seen, 0.2 * expected))
    lost = predicted / np.sqrt(expected)
    return hessian + gained[:, None] * gained[:, :, None] - lost[:, None] * lost[:, :, None]
