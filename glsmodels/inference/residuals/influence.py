"""What deleting a row or a group would do, in closed form with Σ's parameters held at their estimates."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from ...errors import EstimabilityWarning, listing, warn
from ...estimation.fit import Fit, FittedRows
from ...linalg.arrays import Array
from .clusters import cluster_labels, equations, one_way
from .deletion import Deletion, delete_groups, delete_rows


class Influence:
    """Deletion diagnostics for each row or, from `by_group`, each group. Names are statsmodels'.

    A row or group without which some coefficient could not be estimated gets NaN. In a system, a row
    goes from all equations at once.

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
        index, codes, deletion = _deleted(rows, groups, "get_influence()")
        self._index, scale = index, fit.unbiased_scale
        spare = np.where(fit.df_resid > deletion.lost, fit.df_resid - deletion.lost, np.nan)
        others = np.ones(len(index))
        if not fit.covariance.is_exact:
            others = np.maximum(solution.rss - deletion.saved, 0) / spare
        self._distance = np.square(deletion.move).sum(axis=1) / ((solution.rank or np.nan) * scale)
        change = deletion.move @ solution.root.T + np.where(
            solution.is_estimable(np.eye(len(names))), 0, np.nan
        )
        self.hat_matrix_diag, self.dfbeta = self._label(deletion.leverage), self._label(change)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.dfbetas = self._label(
                change / np.outer(np.sqrt(others), np.linalg.norm(solution.root, axis=1))
            )
            if groups is None:
                standard, by_row = deletion.error / np.sqrt(deletion.variance), rows.sample.selection.index
                self.resid_press = self._label(deletion.error, by_row)
                self.resid_studentized_internal = self._label(standard / np.sqrt(scale), by_row)
                self.resid_studentized_external = self._label(standard / np.sqrt(others[codes]), by_row)

    @property
    def cooks_distance(self) -> tuple[Any, Any]:
        fit = self._arguments[0]
        tail = scipy.special.fdtrc(fit.solution.rank, fit.df_resid, self._distance)
        return self._label(self._distance), self._label(tail)

    def _label(self, values: Array, index: pd.Index | None = None) -> Any:
        if not self._is_labelled:
            return values
        index = self._index if index is None else index
        return (
            pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index, self._arguments[1])
        )

    def by_group(self, groups: Any = None) -> Influence:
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
        if len(getattr(self, "resid_press", ())) == len(frame):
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


def _deleted(rows: FittedRows, groups: Any, purpose: str) -> tuple[pd.Index, Array, Deletion]:
    """The labels of what is deleted in turn, each row's place among them, and the outcome."""
    sample = rows.sample
    if groups is not None:
        labels = cluster_labels(sample, None if groups is True else one_way(groups, sample.frame, purpose))
        index, codes = labels.used_levels().rename(labels.name), labels.codes()
    elif sample.records is not None:
        index, codes = sample.selection.index.get_level_values(0)[equations(sample) == 0], sample.records
    else:
        return sample.selection.index, np.arange(sample.nobs), delete_rows(rows)
    return index, codes, delete_groups(rows, codes)


def cross_validate(fit: Fit, groups: Any) -> pd.DataFrame:
    """Each row predicted from the other rows, or from the other groups."""
    rows = fit.rows("cross_validate()")
    sample, deletion = rows.sample, _deleted(rows, groups, "cross_validate()")[2]
    if (unknown := np.isnan(deletion.error)).any():
        warn(
            f"Rows {listing(sample.selection.index[unknown])} cannot be predicted and are NaN: they need a "
            "coefficient or an absorbed effect that is deleted with them.",
            EstimabilityWarning,
        )
    observed, se = sample.z[:, -1], np.sqrt(fit.unbiased_scale * deletion.variance)
    columns = {
        "observed": observed,
        "predicted": observed - deletion.error,
        "se": se,
        "z": deletion.error / se,
    }
    return pd.DataFrame(columns, sample.selection.index.view())
