"""An AR(1) panel read from Parquet, on two Dask workers of 2 GB each."""

import resource
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

import glsmodels as gm

from . import workloads as w
from .measure import header, row, seconds

PARTITION_ROWS = 500_000


def write(folder, rows):
    """Groups of 10 with a tenth of the responses missing. One group straddles each pair of files."""
    for part in range(rows // PARTITION_ROWS):
        random = np.random.default_rng(part)
        g, t = np.divmod(part * PARTITION_ROWS + 5 + np.arange(PARTITION_ROWS), 10)
        errors = w.arma_errors(random, (PARTITION_ROWS // 10 + 1, 10), [0.6])[5:-5]
        data = w.regression(errors, random, g=g, t=t)
        data.loc[random.random(len(data)) < 0.1, "y"] = np.nan
        data.to_parquet(Path(folder, f"part{part:04}.parquet"))


def counted(frame, log):
    with open(log, "a") as file:
        file.write(".")
    return frame


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(wanted):
    header("Rows", "Time", "Per million rows", "Passes", "Peak memory of a worker", "Of the client", "rho")
    for rows in (5_000_000, 15_000_000, 50_000_000):
        if not wanted(str(rows)):
            continue
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="2GB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
        with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
            write(folder, rows)
            log, data = Path(folder, "reads.log"), dd.read_parquet(f"{folder}/*.parquet")
            data = data.map_partitions(counted, log, meta=data._meta)
            start = time.perf_counter()
            fit = gm.GLS.from_formula(w.FORMULA, data, gm.AR1("t", "g")).fit()
            assert np.isfinite(fit.bse).all()
            elapsed, passes = time.perf_counter() - start, len(log.read_text()) / data.npartitions
            peaks = (
                f"{peak:.2f} GB" for peak in (max(client.run(peak_gigabytes).values()), peak_gigabytes())
            )
            row(
                f"{rows:,}",
                seconds(elapsed),
                seconds(elapsed / rows * 1e6),
                f"{passes:g}",
                *peaks,
                f"{fit.sigma_params['rho']:.4f}",
            )
