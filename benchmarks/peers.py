"""Side by side with the fastest peers, from DataFrame to coefficients and standard errors."""

import dataclasses
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

import glsmodels as gm

from . import workloads as w
from .measure import best_time, header, row, seconds


class Absent(Exception):
    """A peer is not installed."""


def in_r(name):
    def run(workload):
        if not shutil.which("Rscript"):
            raise Absent("R is not installed")
        with tempfile.TemporaryDirectory() as folder:
            workload.data.to_csv(Path(folder, "data.csv"), index=False)
            for file, text in workload.extras.items():
                Path(folder, file).write_text(text)
            command = ["Rscript", Path(__file__).with_suffix(".R"), name, folder]
            done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise (
                Absent("the R package is not installed")
                if done.returncode == 3
                else RuntimeError(done.stderr)
            )
        time, *values = map(float, done.stdout.splitlines()[-1].split())
        return time, np.reshape(values, (2, -1))

    return run


def in_python(function):
    return lambda workload: best_time(lambda: function(workload), budget=4)


def answers(fit):
    return np.array([fit.params, fit.bse])


@in_python
def wls(workload):
    return answers(smf.wls(workload.formula, workload.data, weights=1 / workload.data["v"]).fit())


@in_python
def gls(workload):
    return answers(smf.gls(workload.formula, workload.data, sigma=workload.sigma()).fit())


@in_python
def glsar(workload):
    return answers(sm.GLSAR.from_formula(workload.formula, workload.data, rho=1).iterative_fit())


def gpboost(**options):
    @in_python
    def run(workload):
        if not importlib.util.find_spec("gpboost"):
            raise Absent("GPBoost is not installed")
        from gpboost import GPModel

        data = workload.data
        model = GPModel(gp_coords=data[["east", "north"]].to_numpy(), cov_function="exponential", **options)
        model.fit(data["y"].to_numpy(), sm.add_constant(data[["x1", "x2", "x3", "x4"]].to_numpy()))
        return np.asarray(model.get_coef(std_err=True))

    return run


def with_sigma(name, sigma):
    return lambda: dataclasses.replace(w.textbook(name), sigma=lambda: sigma)


#: Name, workload, options of the fit, and (peer, how it is run, target ratio).
CASES = [
    ("Variance column, 100 rows", lambda: w.weighted(100), {}, [("statsmodels", wls, 3)]),
    (
        "Variance column and factor, 1,000,000 rows",
        lambda: w.weighted(1_000_000, True),
        {},
        [("statsmodels", wls, 8), ("R lm", in_r("lm"), 2.5)],
    ),
    ("Dense Σ, n = 4,000", w.dense, {}, [("statsmodels", gls, 2)]),
    ("Block-diagonal Σ given dense, n = 4,000", lambda: w.dense(block=10), {}, [("statsmodels", gls, 8)]),
    ("AR(1), n = 200,000", w.ar1, {}, [("R arima", in_r("ar1"), 50), ("statsmodels GLSAR", glsar, 3)]),
    ("ARMA(2,1), n = 20,000", w.arma, {}, [("R arima", in_r("arma"), 4)]),
    ("AR(1) panel, 10,000 × 10", w.panel, {}, [("nlme", in_r("panel"), 50)]),
    (
        "Unstructured, 1,000 × 10, Satterthwaite",
        w.trial,
        {"df": "satterthwaite"},
        [("mmrm", in_r("trial"), 10)],
    ),
    (
        "Unstructured, 1,000 × 10, Kenward–Roger",
        w.trial,
        {"df": "kenward-roger"},
        [("mmrm", in_r("kenward_roger"), 10)],
    ),
    ("VarPower, 200,000 rows", w.power, {}, [("nlme", in_r("power"), 10)]),
    ("Ovary, AR(1)", lambda: w.textbook("Ovary"), {}, [("nlme", in_r("ovary"), 1)]),
    (
        "Ovary, ARMA(1,1)",
        with_sigma("Ovary", gm.ARMA(1, 1, group="Mare")),
        {},
        [("nlme", in_r("ovary_arma"), 1)],
    ),
    ("Orthodont, compound symmetry", lambda: w.textbook("Orthodont"), {}, [("nlme", in_r("orthodont"), 1)]),
    (
        "Orthodont, unstructured",
        with_sigma("Orthodont", gm.Unstructured("age", "Subject")),
        {},
        [("nlme", in_r("orthodont_us"), 1)],
    ),
    ("Exponential + nugget, n = 1,000", w.spatial, {}, [("GPBoost", gpboost(), 3)]),
    (
        "Vecchia, m = 20, n = 50,000",
        lambda: w.spatial(50_000, 20),
        {},
        [("GPBoost", gpboost(gp_approx="vecchia", num_neighbors=20), 3)],
    ),
    ("Pagel's λ, 20,000 tips", w.pagel, {}, [("phylolm", in_r("pagel"), 15)]),
    ("Meta-regression, 1,000 studies", w.meta, {}, [("metafor", in_r("meta"), 50)]),
    ("Nested intercepts, 200,000 rows", w.nested, {}, [("nlme lme", in_r("nested"), 5)]),
]


def ours(workload, options):
    fit = workload.fit(**options)
    if options:
        assert np.isfinite(fit.pvalues).all()
    return answers(fit)


def disagreement(own, other):
    """The largest difference in a coefficient or a standard error, in standard errors."""
    own, other = (a[:, np.argsort(a[0])] for a in (own, other))  # peers order their columns differently
    return abs((own - other) / own[1]).max()


def import_time(module):
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    return min(float(subprocess.check_output([sys.executable, "-c", code], env=env)) for _ in range(9))


def main(wanted):
    header("Workload", "glsmodels", "Peer", "Its time", "Ratio", "Target", "Difference (SEs)")
    for name, make, options, peers in CASES:
        if not wanted(name):
            continue
        workload = make()
        time, own = best_time(lambda workload=workload, options=options: ours(workload, options), budget=4)
        for peer, run, target in peers:
            try:
                other_time, other = run(workload)
            except Absent as reason:
                row(name, seconds(time), peer, f"skipped: {reason}", "", target, "")
                continue
            ratio, difference = f"{other_time / time:.1f}×", f"{disagreement(own, other):.0e}"
            row(name, seconds(time), peer, seconds(other_time), ratio, f"{target}×", difference)
    if wanted("Import"):
        time, other_time = import_time("glsmodels"), import_time("statsmodels.formula.api")
        row(
            "Import", seconds(time), "statsmodels", seconds(other_time), f"{other_time / time:.1f}×", "2×", ""
        )
