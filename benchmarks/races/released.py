"""Weights, series, trials, fields, trees and studies."""

import dataclasses
import sys

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

import glsmodels as gm

from .. import workloads as w
from ..race import Race, answers, in_python, in_r, with_tests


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
        from gpboost import GPModel

        data = workload.data
        model = GPModel(gp_coords=data[["east", "north"]].to_numpy(), cov_function="exponential", **options)
        model.fit(data["y"].to_numpy(), sm.add_constant(data[["x1", "x2", "x3", "x4"]].to_numpy()))
        return np.asarray(model.get_coef(std_err=True))

    return run


def with_sigma(name, sigma):
    return lambda: dataclasses.replace(w.textbook(name), sigma=lambda: sigma)


def nlme(arguments):
    return {"nlme": in_r("nlme", f"wald(gls({arguments}))")}


def mmrm(options=""):
    call = f"coef(summary(mmrm(y ~ x1 + x2 + arm * visit + us(visit | subject), d{options})))"
    return {"mmrm": in_r("mmrm", call, "d$subject <- factor(d$subject)")}


def arima(p, q):
    return in_r("stats", f"wald(arima(d$y, c({p}, 0, {q}), xreg = x(), method = 'ML'))[-(1:{p + q}), ]")


def cold(workload):
    """Our fit, as for a formula that this process has not seen."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("glsmodels.data", "glsmodels.model")):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()
    return answers(workload.fit())


def lm():
    return {"R lm": in_r("stats", "wald(lm(f, d, weights = 1 / v))")}


OVARY = "follicles ~ sin(2 * pi * Time) + cos(2 * pi * Time), d"
TREE = "tree <- keep.tip(read.tree('tree.nwk'), as.character(d$species)); rownames(d) <- d$species"

CASES = [
    Race("Variance column, 100 rows", lambda: w.weighted(100), {"statsmodels": wls} | lm()),
    Race("Variance column, 100 rows, a new formula", lambda: w.weighted(100), lm(), cold),
    Race(
        "Variance column and factor, 1,000,000 rows",
        lambda: w.weighted(1_000_000, True),
        {"statsmodels": wls, "R lm": in_r("stats", "wald(lm(update(f, ~ . + site), d, weights = 1 / v))")},
    ),
    Race("Dense Σ, n = 4,000", w.dense, {"statsmodels": gls}),
    Race("Block-diagonal Σ given dense, n = 4,000", lambda: w.dense(block=10), {"statsmodels": gls}),
    Race("AR(1), n = 200,000", w.ar1, {"R arima": arima(1, 0), "statsmodels GLSAR": glsar}),
    Race("ARMA(2,1), n = 20,000", w.arma, {"R arima": arima(2, 1)}),
    Race("AR(1) panel, 10,000 × 10", w.panel, nlme("f, d, corAR1(form = ~ t | g)")),
    Race("AR(1) panel, 16 × 10", lambda: w.panel(0.0016), nlme("f, d, corAR1(form = ~ t | g)")),
    Race("AR(1) panel, 16 × 10, a new formula", lambda: w.panel(0.0016), {}, cold),
    Race("Unstructured, 1,000 × 10, Satterthwaite", w.trial, mmrm(), with_tests(df="satterthwaite")),
    Race(
        "Unstructured, 1,000 × 10, Kenward–Roger",
        w.trial,
        mmrm(", method = 'Kenward-Roger', vcov = 'Kenward-Roger-Linear'"),
        with_tests(df="kenward-roger"),
    ),
    Race("VarPower, 200,000 rows", w.power, nlme("f, d, weights = varPower(form = ~v)")),
    Race("Ovary, AR(1)", lambda: w.textbook("Ovary"), nlme(f"{OVARY}, corAR1(form = ~ 1 | Mare)")),
    Race(
        "Ovary, ARMA(1,1)",
        with_sigma("Ovary", gm.ARMA(1, 1, group="Mare")),
        nlme(f"{OVARY}, corARMA(form = ~ 1 | Mare, p = 1, q = 1)"),
    ),
    Race(
        "Orthodont, compound symmetry",
        lambda: w.textbook("Orthodont"),
        nlme("distance ~ Sex * age, d, corCompSymm(form = ~ 1 | Subject)"),
    ),
    Race(
        "Orthodont, unstructured",
        with_sigma("Orthodont", gm.Unstructured("age", "Subject")),
        nlme("distance ~ Sex * age, d, corSymm(form = ~ 1 | Subject), varIdent(form = ~ 1 | age)"),
    ),
    Race("Exponential + nugget, n = 1,000", w.spatial, {"GPBoost": gpboost()}),
    Race(
        "Vecchia, m = 20, n = 50,000",
        lambda: w.spatial(50_000, 20),
        {"GPBoost": gpboost(gp_approx="vecchia", num_neighbors=20)},
    ),
    Race(
        "Pagel's λ, 20,000 tips",
        w.pagel,
        {"phylolm": in_r("phylolm", "wald(phylolm(f, d, tree, model = 'lambda'))", TREE)},
    ),
    Race(
        "Meta-regression, 1,000 studies",
        w.meta,
        {"metafor": in_r("metafor", "wald(rma(y, v, mods = ~ x1 + x2 + x3 + x4, data = d))")},
    ),
]
