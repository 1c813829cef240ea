"""What deleting a row or a group would do, in closed form with Σ's parameters held at their estimates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..errors import require_memory
from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array, chunks
from ..linalg.grouping import gather, is_nested, padded_groups
from ..linalg.lstsq import shortened
from .clusters import cluster_labels


class Influence:
    """Deletion diagnostics for each row or, from `by_group`, each group. Names are statsmodels'.

    A row or group without which some coefficient could not be estimated gets NaN.

    Attributes
    ----------
    hat_matrix_diag
        Leverage, between 0 and 1 for a row, and its sum for a group.
    resid_press
        For rows: the response minus its best linear unbiased prediction from all other rows.
    resid_studentized_internal, resid_studentized_external
        For rows: that over its standard error, with the scale from all rows or from the others.
    cooks_distance
        A pair, as in statsmodels: the distances, and their tail areas under F.
    dfbeta, dfbetas
        β̂ minus its value after the deletion; and that over its standard error.
    """

    def __init__(self, fit: Fit, names: list[str], is_labelled: bool, groups: Any = None) -> None:
        self._arguments, self._is_labelled = (fit, names, is_labelled), is_labelled
        rows, solution = fit.rows("get_influence()"), fit.solution
        deleted: Any = 1
        if groups is None:
            self._index = rows.sample.selection.index
            leverage, move, saved, press = _by_row(rows)
        else:
            labels = cluster_labels(rows.sample, None if groups is True else groups)
            self._index, deleted = labels.used_levels().rename(labels.name), np.bincount(labels.codes())
            leverage, move, saved = _by_group(rows, labels.codes())
        scale = fit.unbiased_scale
        spare = np.where(fit.df_resid > deleted, fit.df_resid - deleted, np.nan)
        others = (
            np.ones(len(move)) if fit.covariance.is_exact else np.maximum(solution.rss - saved, 0) / spare
        )
        distance = np.square(move).sum(axis=1) / (solution.rank * scale)
        change = move @ solution.root.T + np.where(solution.is_estimable(np.eye(len(names))), 0, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.dfbetas = self._label(
                change / np.outer(np.sqrt(others), np.linalg.norm(solution.root, axis=1))
            )
            if groups is None:
                self.resid_press = self._label(press)
                self.resid_studentized_internal = self._label(np.sign(press) * np.sqrt(saved / scale))
                self.resid_studentized_external = self._label(np.sign(press) * np.sqrt(saved / others))
        self.hat_matrix_diag, self.dfbeta, self._distance = (
            self._label(leverage),
            self._label(change),
            distance,
        )

    @property
    def cooks_distance(self) -> tuple[Any, Any]:
        fit = self._arguments[0]
        tail = scipy.special.fdtrc(fit.solution.rank, fit.df_resid, self._distance)
        return self._label(self._distance), self._label(tail)

    def _label(self, values: Array) -> Any:
        if not self._is_labelled:
            return values
        return (
            pd.Series(values, self._index)
            if values.ndim == 1
            else pd.DataFrame(values, self._index, self._arguments[1])
        )

    def by_group(self, groups: Any = None) -> "Influence":
        """The same for deleting whole groups.

        Parameters
        ----------
        groups : str, list of str or vector, optional
            By default, the structure's own groups.
        """
        return Influence(*self._arguments, True if groups is None else groups)

    def summary_frame(self) -> pd.DataFrame:
        """DFBETAS (``dfb_<name>``), ``cooks_d``, ``hat_diag`` and, for rows, the residuals and DFFITS."""
        frame = pd.DataFrame(
            np.asarray(self.dfbetas), self._index, [f"dfb_{name}" for name in self._arguments[1]]
        )
        columns = {"cooks_d": self._distance, "hat_diag": self.hat_matrix_diag}
        if hasattr(self, "resid_press"):
            columns["resid_press"] = self.resid_press
            columns["standard_resid"] = self.resid_studentized_internal
            columns["student_resid"] = self.resid_studentized_external
            with np.errstate(divide="ignore", invalid="ignore"):
                odds = np.sqrt(self.hat_matrix_diag / (1 - self.hat_matrix_diag))
            columns["dffits_internal"] = odds * self.resid_studentized_internal
            columns["dffits"] = odds * self.resid_studentized_external
        return frame.assign(**{name: np.asarray(values) for name, values in columns.items()})

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def _by_row(rows: FittedRows) -> tuple[Array, Array, Array, Array]:
    """Leverage, the move of β̂ in orthonormal coordinates, the fall in RSS, and the deleted residual."""
    pull, precision = rows.factor.solve(rows.basis), rows.factor.precision_diagonal()
    surprise = rows.factor.whiten(rows.whitened_residual[:, None], transpose=True)[:, 0]
    leverage = np.square(pull).sum(axis=1) / precision
    press = surprise / np.where(leverage < 1 - 1e-10, precision * (1 - leverage), np.nan)
    return leverage, pull * press[:, None], surprise * press, press


def _by_group(rows: FittedRows, codes: Array) -> tuple[Array, Array, Array]:
    count, rank = codes.max() + 1, rows.solution.rank
    leverage, move, saved = np.empty(count), np.empty((count, rank)), np.empty(count)
    for groups, z in _whitened_groups(rows, codes):
        z = shortened(z)
        x, residual = z[..., :-1], z[..., -1:]
        values, vectors = np.linalg.eigh(x @ x.mT)
        press = vectors @ (
            vectors.mT @ residual / np.where(values < 1 - 1e-10, 1 - values, np.nan)[..., None]
        )
        leverage[groups], move[groups] = values.sum(axis=1), (x.mT @ press)[..., 0]
        saved[groups] = np.sum(residual * press, axis=(1, 2))
    return leverage, move, saved


def _whitened_groups(rows: FittedRows, codes: Array) -> Iterator[tuple[Array, Array]]:
    """Batches of groups, and the part of the whitened [X r] that goes with each."""
    z = np.column_stack([rows.whitened_basis, rows.whitened_residual])
    holds_blocks = is_nested(rows.blocks, codes)
    for batch in padded_groups(codes):
        m = batch.shape[1]
        if holds_blocks:
            for part in chunks(len(batch), z.shape[1] * m):
                yield codes[batch[part, 0]], gather(z, batch[part])
            continue
        require_memory(
            4 * len(z) * m, f"Deleting a group of {m:,} rows that cuts through Σ", "Use Σ's own groups."
        )
        for members in batch:  # deleting rows is the same as giving each a coefficient of its own
            dummies = 1.0 * (np.arange(len(z))[:, None] == members[members >= 0])
            yield codes[members[:1]], (np.linalg.qr(rows.factor.whiten(dummies))[0].T @ z)[None]
