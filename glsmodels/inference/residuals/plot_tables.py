"""The tables behind the plots of a fit."""

import numpy as np
import pandas as pd

from ...estimation.fit import FittedRows
from ...linalg.arrays import Array
from .autocorrelation import acf
from .timeline import timeline
from .variogram import distance_measure, variogram


def dependence(rows: FittedRows, resid: str) -> pd.DataFrame:
    """The table of `variogram` if Σ has irregular distances, or else that of `acf`."""
    if distance_measure(rows, None, "euclidean") is not None and not timeline(rows.sample).is_regular:
        return variogram(rows, None, 15, None, resid, "euclidean")
    return acf(rows, None, resid, 0.05, None, None)


def sigma_view(rows: FittedRows, is_plain: bool) -> pd.DataFrame:
    """The fitted correlation beside that of the residuals or, if Σ only has variances, their spread."""
    if rows.sample.covariance.kernels or is_plain:
        return dependence(rows, "pearson")
    variance = rows.scale * rows.kernel.variance(rows.sample.rows)
    is_equal = np.ptp(variance) == 0
    table = binned(rows.fitted if is_equal else np.sqrt(variance), spread=rows.residual**2, fitted=variance)
    return np.sqrt(table).rename_axis("Fitted value" if is_equal else "Fitted standard deviation")


def binned(x: Array, **columns: Array) -> pd.DataFrame:
    """Means in bins of equal counts, by the mean of x; equal values of x stay together."""
    count = int(np.clip(len(x) // 20, 3, 12))
    cell = np.searchsorted(np.unique(np.quantile(x, np.arange(1, count) / count)), x)
    return pd.DataFrame({"x": x, **columns}).groupby(cell).mean().set_index("x")
