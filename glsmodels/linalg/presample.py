"""The exact deviance of short ARMA series, for many candidates at once.

From zeros, the filters a(B) and 1/b(B) are commuting triangular Toeplitz matrices. The r values before each
series add r columns to the filtered data, with a known precision, as random effects do. A missing value adds
a column with none. So one banded solve and one Cholesky factor give everything.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Array
from .banded import band_solve
from .polynomials import Onset, lagged, taps

#: Added to every input, lest a response that dies away turn into subnormal numbers, which are slow.
FLOOR = 1e-100
#: Keeps one candidate's rounding errors from stopping the factorisation of all.
RIDGE = 1e-13


class Scores(NamedTuple):
    """For each candidate: the deviance, its gradient, the Gauss–Newton Hessian, and the innovations."""

    value: Array
    gradient: Array
    hessian: Array
    innovations: Array


class Presample:
    """Series a(B)·(y − Xβ) = b(B)·e, with polynomials of degrees p and q.

    `z` holds a row for each column of [X y], and `place` gives the position of each of its columns in
    series of the given `lengths`, laid end to end. The deviance is df·log(RSS) plus determinants, that of
    XᵀV⁻¹X among them if `is_restricted`. Series that start `from_rest` have no past.
    """

    def __init__(
        self,
        z: Array,
        place: Array,
        lengths: Array,
        p: int,
        q: int,
        df: int,
        is_restricted: bool,
        from_rest: bool = False,
    ) -> None:
        self.p, self.q, self.df, r = p, q, df, max(p, q)
        # With r empty rows after each series, no lag reaches into another.
        series = np.repeat(np.arange(len(lengths)), lengths)
        rows, n = np.arange(len(series)) + r * series, len(series) + r * len(lengths)
        self.real = np.bincount(rows, minlength=n).astype(float)
        missing = np.delete(rows, place)
        columns = np.zeros((len(missing) + len(z), n))
        columns[np.arange(len(missing)), missing], columns[len(missing) :, rows[place]] = 1, z
        self.lags = lagged(columns, p) * self.real
        self.flat_lags = self.lags.mT.reshape(-1, p + 1)
        self.heads = rows[np.cumsum(lengths) - lengths, None] + np.arange(r)
        self.impulses = (self.heads[:, :, None] == np.arange(n)) * self.real * (not from_rest)
        self.links = (lagged(self.real[::-1], r)[:, ::-1] * self.real).T
        self.effects = self.heads.size
        self.work = n * (self.effects + len(columns))
        self.weighted = np.eye(self.effects + len(columns))
        self.weighted[-1, -1] = np.sqrt(df)
        self.counted = self.effects + len(missing) + is_restricted * (len(z) - 1)
        self.weighted = self.weighted[None][:, :, [*range(self.counted), -1]]

    def scores(self, a: Array, b: Array, a_slopes: Array, b_slopes: Array) -> Scores:
        """At coefficients a and b, in parameters in which they have the given slopes."""
        (count, r), (groups, _, n) = (len(a), self.heads.shape[1]), self.impulses.shape
        onset = Onset(a, b)
        precision = onset.precision + RIDGE * (1 + np.vecdot(a, a))[:, None, None] * np.eye(r)

        inputs = np.empty((self.effects + len(self.lags), count, n))
        np.matmul(
            onset.bezout.transpose(2, 0, 1),
            self.impulses[:, None],
            out=inputs[: self.effects].reshape(groups, r, count, n),
        )
        np.matmul(taps(a, self.p), self.lags, out=inputs[self.effects :])
        inputs[: self.counted] += FLOOR
        ma = self._bands(b)
        filtered = _solve(ma, inputs).swapaxes(0, 1)
        gram = filtered @ filtered.mT
        np.einsum("cii->ci", gram)[:] *= 1 + RIDGE
        own = np.arange(self.effects).reshape(groups, r)
        gram[:, own[:, :, None], own[:, None]] += precision[:, None]
        root = np.linalg.cholesky(gram)
        logs = 2 * np.log(root.diagonal(axis1=1, axis2=2))
        value = (
            logs[:, : self.counted].sum(axis=1)
            + self.df * logs[:, -1]
            - groups * np.linalg.slogdet(precision)[1]
        )

        # The adjoint of each step above, in reverse. Each is half the derivative.
        basis = np.linalg.solve(root.mT, self.weighted)
        outputs = basis.mT @ filtered
        pulled = _solve(ma, outputs.swapaxes(0, 1).copy(), transpose=True).swapaxes(0, 1)
        on_b = -np.einsum("cmt,cmjt->cj", pulled, lagged(outputs, self.q))[:, 1:]
        on_a = ((basis[:, self.effects :] @ pulled).reshape(count, -1) @ self.flat_lags)[:, 1:]
        effects = basis[:, own]
        on_bezout = (pulled[:, :, self.heads].transpose(0, 2, 3, 1) @ effects.mT).sum(axis=1)
        on_precision = (effects @ effects.mT).sum(axis=1) - groups * np.linalg.inv(precision)
        on_onset = onset.adjoint(on_bezout, on_precision)
        on_a, on_b = on_a + on_onset[0, :, : self.p], on_b + on_onset[1, :, : self.q]
        gradient = 2 * (a_slopes @ on_a[:, :, None] + b_slopes @ on_b[:, :, None])[:, :, 0]

        innovations = outputs[:, -1]
        by_a = lagged(_solve(self._bands(a), innovations[None].copy())[0], self.p)[:, 1:].copy()
        by_b = lagged(_solve(ma, innovations[None].copy())[0], self.q)[:, 1:].copy()
        jacobian = (a_slopes @ by_a - b_slopes @ by_b) * self.real
        return Scores(value, gradient, 2 * jacobian @ jacobian.mT, innovations)

    def _bands(self, coefficients: Array) -> Array:
        """The filters of all candidates, along the diagonal of one band matrix."""
        degree = coefficients.shape[1]
        return (taps(coefficients, degree)[:, None] * self.links[:, : degree + 1]).reshape(-1, degree + 1).T


def _solve(bands: Array, a: Array, transpose: bool = False) -> Array:
    """Filter an array of (column, candidate, time) in place."""
    return band_solve(bands, a.reshape(len(a), -1).T, transpose, overwrite=True).T.reshape(a.shape)
