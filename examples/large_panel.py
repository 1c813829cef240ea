"""A simulated panel in a Dask frame. With ``dd.read_parquet``, it could be larger than memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

import glsmodels as gm


def partition(number, units=5000):
    random = np.random.default_rng(number)
    errors = random.multivariate_normal(
        np.zeros(8), 0.6 ** abs(np.arange(8) - np.arange(8)[:, None]), units
    ).ravel()
    unit, month = np.divmod(np.arange(8 * units), 8)
    price = random.normal(size=8 * units)
    return pd.DataFrame(
        {"shop": unit + number * units, "month": month, "price": price, "sales": 5 - price + errors}
    )


panel = dd.from_map(partition, range(4))
fit = gm.GLS.from_formula("sales ~ price + month", panel, gm.AR1("month", group="shop")).fit(
    cov_type="cluster"
)
print(fit.summary())
print("Largest normalised residual:", fit.resid_normalized.abs().max().compute())
