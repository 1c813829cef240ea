"""Every method on every structure, through formulas and arrays. Prints the fits, then the slowest steps."""

import time
import warnings

import numpy as np

import glsmodels as gm

from . import workloads as w
from .measure import header, row, seconds

SHAPES = [(100, 4), (10_000, 4), (100_000, 4), (4000, 200)]
XY = ["east", "north"]

#: Each structure, given a tree, and the most rows that it is run on.
STRUCTURES = {
    "Identity": (lambda tree: None, None),
    "Variance column": (lambda tree: "v", None),
    "VarIdent": (lambda tree: gm.VarIdent("visit"), None),
    "VarPower": (lambda tree: gm.VarPower("v"), None),
    "VarExp on fitted values": (lambda tree: gm.VarExp(), None),
    "VarConstPower": (lambda tree: gm.VarConstPower("v"), None),
    "AR1": (lambda tree: gm.AR1("t"), None),
    "ARMA": (lambda tree: gm.ARMA(1, 1, "t"), None),
    "CAR1": (lambda tree: gm.CAR1("clock", "g"), None),
    "CompoundSymmetry": (lambda tree: gm.CompoundSymmetry("g"), None),
    "Toeplitz": (lambda tree: gm.Toeplitz("visit", "g"), None),
    "Antedependence": (lambda tree: gm.Antedependence("visit", "g") * gm.VarIdent("visit"), None),
    "Unstructured": (lambda tree: gm.Unstructured("visit", "g"), None),
    "Spatial, in groups": (lambda tree: gm.Spatial(XY, nugget=True, group="site"), None),
    "Spatial, Vecchia": (lambda tree: gm.Spatial(XY, nugget=True, neighbors=20), 10_000),
    "Phylogenetic": (lambda tree: gm.Phylogenetic(tree, model="lambda"), 10_000),
    "Meta-regression": (lambda tree: gm.Known("v", exact=True) + gm.Identity(), None),
    "Nested intercepts": (
        lambda tree: gm.Identity() + gm.RandomIntercept("site") + gm.RandomIntercept("g"),
        None,
    ),
    "Crossed intercepts": (
        lambda tree: gm.Identity() + gm.RandomIntercept("g") + gm.RandomIntercept("rater"),
        None,
    ),
    "Random slopes": (lambda tree: gm.Identity() + gm.RandomEffects("visit", "g"), None),
    "Seasonal ARMA": (lambda tree: gm.ARMA(1, 0, "t", seasonal=(1, 1, 12)), None),
    "AR1 × AR1": (lambda tree: gm.AR1("g") * gm.AR1("visit"), None),
    "AR1 + intercept": (lambda tree: gm.AR1("visit", "g") + gm.RandomIntercept("g"), None),
}

METHODS = {
    "summary": lambda fit, new: str(fit.summary()),
    "anova": lambda fit, new: fit.anova(3),
    "f_test": lambda fit, new: fit.f_test("x1 = x2, x3 = 0"),
    "marginal_means": lambda fit, new: fit.marginal_means("arm").contrast().summary_frame(),
    "sigma_conf_int": lambda fit, new: fit.sigma_conf_int(),
    "sigma_matrix": lambda fit, new: fit.sigma_matrix(new.index[:50]),
    "residuals": lambda fit, new: (fit.resid, fit.resid_pearson, fit.resid_normalized),
    "predict": lambda fit, new: fit.predict(new),
    "get_prediction": lambda fit, new: fit.get_prediction(new, conditional=True).summary_frame(),
    "simulate": lambda fit, new: fit.simulate(5, seed=0),
    "acf": lambda fit, new: fit.acf(resid="pearson"),
    "variogram": lambda fit, new: fit.variogram(XY),
    "diagnostics": lambda fit, new: fit.diagnostics(),
    "get_influence": lambda fit, new: fit.get_influence().summary_frame(),
    "get_influence by group": lambda fit, new: fit.get_influence(True).summary_frame(),
    "estimator_matrix": lambda fit, new: fit.estimator_matrix(),
    "cross_validate": lambda fit, new: fit.cross_validate(),
    "efficiency": lambda fit, new: fit.efficiency().summary_frame(),
    "fit with Kenward–Roger": lambda fit, new: fit.model.fit(df="kenward-roger").bse,
    "fit with HC3": lambda fit, new: fit.model.fit(cov_type="HC3").bse,
    "fit with HAC": lambda fit, new: fit.model.fit(cov_type="HAC").bse,
    "fit with clusters": lambda fit, new: fit.model.fit(cov_type="cluster", cov_kwds={"groups": "site"}).bse,
    "fit with CR2": lambda fit, new: fit.model.fit(cov_type="CR2", cov_kwds={"groups": "site"}).pvalues,
}


def make(n, p):
    random, t = np.random.default_rng(0), np.arange(n)
    v, rater, points = random.uniform(0.5, 3, n), random.integers(30, size=n), random.random((n, 2))
    errors = (
        w.arma_errors(random, (n,), [0.6], [0.3])
        + (0.5 + v) * random.normal(size=n)
        + np.sin(9 * points).sum(axis=1)
    )
    errors += random.normal(size=n)[t // 20] + random.normal(size=n)[rater]
    columns = {
        "t": t,
        "g": t // 5,
        "visit": t % 5,
        "site": t // 20,
        "arm": np.array(["a", "b", "c"])[t // 5 % 3],
    }
    data = w.regression(errors, random, **columns, v=v, rater=rater, east=points[:, 0], north=points[:, 1])
    data = data.assign(clock=t + points[:, 0] / 2, species=[f"t{i}" for i in t % 10_000])
    extra = type(data)(random.normal(size=(n, p - 4)), columns=[f"x{j + 1}" for j in range(4, p)])
    return data.join(extra), "y ~ arm + " + " + ".join(f"x{j + 1}" for j in range(p))


def timed(function, *arguments):
    start = time.perf_counter()
    value = function(*arguments)
    return time.perf_counter() - start, value


def run(name, data, formula, sigma, steps):
    """The time of a fit through a formula and through arrays. Methods add theirs to `steps`."""
    elapsed, fit = timed(lambda: gm.GLS.from_formula(formula, data, sigma).fit())
    from_arrays = timed(lambda: gm.GLS(fit.model.endog, fit.model.exog, sigma, data=data).fit())[0]
    shape = f"{len(data):,} × {len(fit.params)}"
    steps.append((elapsed, name, shape, "fit"))
    for method, call in METHODS.items():
        try:
            steps.append((timed(call, fit, data[:: max(len(data) // 1000, 1)])[0], name, shape, method))
        except gm.OptionError, gm.SigmaError, gm.LimitError:  # such as clusters in a single series
            continue
    return f"{seconds(elapsed)} / {seconds(from_arrays)}"


def main(wanted):
    warnings.simplefilter("ignore", gm.GLSWarning)
    shapes = [shape for shape in SHAPES if wanted(f"{shape[0]}x{shape[1]}.")] or SHAPES
    names = [name for name in STRUCTURES if wanted(name)] or STRUCTURES
    inputs, steps = [make(*shape) for shape in shapes], []
    tree = gm.Phylogenetic(w.random_tree(10_000, np.random.default_rng(0))[0]).tree
    header("Fit: formula / arrays", *(f"{n:,} × {p}" for n, p in shapes))
    for name in names:
        sigma, most = STRUCTURES[name]
        row(
            name,
            *(
                run(name, data, formula, sigma(tree), steps) if len(data) <= (most or np.inf) else ""
                for data, formula in inputs
            ),
        )
    print()
    header("Slowest steps", "Structure", "Shape", "Time")
    for elapsed, name, shape, method in sorted(steps, reverse=True)[:25]:
        row(method, name, shape, seconds(elapsed))
