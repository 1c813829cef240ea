"""Tests of many columns, each added alone to a fit whose Σ is held."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from ..errors import DataError, EstimabilityWarning, OptionError, listing, require_memory, warn
from ..estimation.estimators import fit_at
from ..estimation.fit import Fit, FittedRows
from ..linalg.arrays import Array, chunks
from .hypotheses.contrasts import Contrasts
from .hypotheses.distributions import t_pvalue, t_quantile
from .options import Options

COLUMNS = ["estimate", "se", "df", "statistic", "pvalue", "lower", "upper"]
#: A column is collinear with X if less than this share of its whitened length is left beside X.
COLLINEAR = 1e-10
#: Once rows are taken out, what is left is a difference of squares, and has half the digits.
COLLINEAR_WITH_GAPS = 1e-6


def scan(
    fit: Fit, options: Options, take: Callable[[slice], Array], names: pd.Index, alpha: float
) -> pd.DataFrame:
    """A row for each of the columns that `take` gives, a few at a time."""
    rows = fit.rows("scan()")
    if fit.mean.nullity:
        raise OptionError(
            "Under a singular Σ a new column changes the exact constraints, so it needs a fit of its own. "
            "Use update()."
        )
    test = _model_based if options.cov_type == "nonrobust" else _robust
    parts = [
        test(fit, rows, options, take(part), alpha) for part in chunks(len(names), rows.sample.nobs, 2**19)
    ]
    table = pd.DataFrame(np.vstack([np.empty((0, len(COLUMNS))), *parts]), names, COLUMNS)
    if (hidden := table["estimate"].isna()).any():
        warn(
            f"{hidden.sum():,} columns are empty or collinear with the model, and get NaN: "
            f"{listing(names[hidden])}.",
            EstimabilityWarning,
        )
    return table


def _model_based(fit: Fit, rows: FittedRows, options: Options, columns: Array, alpha: float) -> Array:
    """Frisch and Waugh: the regression of the whitened residual on what X leaves of each column."""
    basis, residual = rows.whitened_basis, rows.whitened_residual

    def beside(a: Array) -> tuple[Array, Array]:
        whitened = rows.factor.whiten(a)
        sizes, left = _squares(whitened), rows.beyond_absorbed(whitened)
        return left - basis @ (basis.T @ left), sizes

    gaps = np.isnan(columns)
    if has_gaps := gaps.any():  # any value serves, and the mean loses fewest digits
        columns = np.where(gaps, np.nansum(columns, axis=0) / np.maximum((~gaps).sum(axis=0), 1), columns)
    left, sizes = beside(columns)
    xx, xy = _squares(left), residual @ left
    yy, df = np.full(len(xx), fit.solution.rss), np.full(len(xx), fit.df_resid - 1.0)
    floor = COLLINEAR**2 * sizes
    for chosen, x, y, lost in _without_rows(gaps, left, residual, beside) if has_gaps else ():
        floor[chosen] += COLLINEAR_WITH_GAPS**2 * xx[chosen]
        xx[chosen] -= np.square(x).sum(axis=1)
        xy[chosen] -= (x * y).sum(axis=1)
        yy[chosen] -= np.square(y).sum(axis=1)
        df[chosen] -= lost
    xx[xx <= floor] = np.nan
    estimate, df = xy / xx, np.where(df > 0, df, np.nan)
    rss = yy - estimate * xy
    is_known = fit.covariance.is_exact and options.df != "knapp-hartung"
    scale = 1.0 if is_known else np.where(rss > 1e-14 * yy, rss, np.nan) / df
    use_t = options.df != "normal" and not (is_known and options.df != "residual")
    df = (df if (use_t if options.use_t is None else options.use_t) else np.inf) + 0 * estimate
    se = np.sqrt(scale / xx)
    distinct, which = np.unique(df, return_inverse=True)
    margin = t_quantile(alpha, distinct)[which] * se
    return np.column_stack(
        [estimate, se, df, estimate / se, t_pvalue(estimate / se, df), estimate - margin, estimate + margin]
    )


def _squares(a: Array) -> Array:
    return np.einsum("ij,ij->j", a, a)


def _without_rows(
    gaps: Array, left: Array, residual: Array, beside: Callable[[Array], tuple[Array, Array]]
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """A missing row is taken out by a dummy of its own.

    For the columns with each count of gaps, yields what their dummies explain of them and of the
    residual, in orthonormal coordinates, and the rank of the dummies.
    """
    gappy = np.flatnonzero(gaps.any(axis=1))
    require_memory(
        4 * len(gaps) * len(gappy), f"A scan with gaps in {len(gappy):,} rows", "Fill the missing values."
    )
    dummies = np.zeros((len(gaps), len(gappy)), order="F")
    dummies[gappy, np.arange(len(gappy))] = 1
    dummies, sizes = beside(dummies)
    dummies /= np.sqrt(sizes)
    gram, on_x, on_y = dummies.T @ dummies, dummies.T @ left, residual @ dummies
    counts = gaps.sum(axis=0)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for chosen in (alike[part] for part in chunks(len(alike), count**2)):
            own = np.nonzero(gaps[np.ix_(gappy, chosen)].T)[1].reshape(len(chosen), count)
            values, vectors = np.linalg.eigh(gram[own[:, :, None], own[:, None]])
            is_kept = values > 1e-10
            turn = vectors * (is_kept / np.sqrt(np.where(is_kept, values, 1)))[:, None]
            x, y = (np.einsum("ci,cij->cj", each, turn) for each in (on_x[own, chosen[:, None]], on_y[own]))
            yield chosen, x, y, is_kept.sum(axis=1)


def _robust(fit: Fit, rows: FittedRows, options: Options, columns: Array, alpha: float) -> Array:
    """A sandwich needs each column's own residuals, and so a least-squares fit for each."""
    if np.isnan(columns).any():
        raise DataError(
            f"With cov_type={options.cov_type!r}, scan() needs columns without missing values. Fill them, "
            "or scan a fit with the default cov_type."
        )
    sample, constraints = rows.sample, fit.mean.constraints
    if constraints is not None:
        constraints = np.pad(constraints[0], ((0, 0), (0, 1))), constraints[1]
    p = sample.z.shape[1] - 1
    added, table = np.eye(1, p + 1, p), []
    for column in columns.T:
        wider = sample.with_matrix(np.asfortranarray(np.insert(sample.z, p, column, axis=1)))
        uncertainty = options.uncertainty(fit_at(wider, fit.method, fit.theta, constraints))
        table.append(Contrasts(uncertainty, added, pd.RangeIndex(1)).summary_frame(alpha).to_numpy()[0])
    return np.array(table)
