"""Linear constraints on coefficients, solved for some of them."""

import numpy as np

from .arrays import Array

SLACK = 1e3  # a constraint that misses by more than this many times its rounding error is contradicted


def eliminate(system: Array, noise: Array, norms: Array) -> tuple[Array, Array]:
    """S such that [X y] · S is the model under Rβ = q, and the rows of `system` = [R q] that cannot hold.

    It is Gauss-Jordan elimination, in which an entry below its rounding error `noise` is zero. Each
    constraint removes the coefficient on which it weighs most in units of X's column `norms`, so that
    no column of X is swamped by another.
    """
    a, noise, p = system.copy(), noise.copy(), len(norms)
    solved_for = np.full(len(a), -1)
    while True:
        a[:, :-1][abs(a[:, :-1]) <= noise[:, :-1]] = 0
        rows = np.flatnonzero((solved_for < 0) & a[:, :-1].any(axis=1))
        if not len(rows):
            break
        columns = p - 1 - (abs(a[rows, :-1]) / norms)[:, ::-1].argmax(axis=1)
        best = (noise[rows, columns] / abs(a[rows, columns])).argmin()
        i, j = rows[best], columns[best]
        row, error = a[i] / a[i, j], noise[i] / abs(a[i, j])
        noise = np.maximum(noise, np.maximum(np.outer(abs(a[:, j]), error), np.outer(noise[:, j], abs(row))))
        a -= np.outer(a[:, j], row)
        a[i], noise[i], solved_for[i] = row, error, j
    is_used = solved_for >= 0
    substitution = np.eye(p + 1)
    substitution[solved_for[is_used]] = -a[is_used]
    substitution[:, solved_for[is_used]] = 0
    return substitution, np.flatnonzero(~is_used & (abs(a[:, -1]) > SLACK * noise[:, -1]))
