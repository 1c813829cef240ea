"""Absorbed effects and systems of equations."""

import numpy as np
import pandas as pd

import glsmodels as gm

from .. import workloads as w
from ..race import Race, answers, in_own_environment, in_python, in_r


def with_factors(random, **factors):
    """A regression with an effect for each level of each factor, all of them absorbed."""
    effects = sum(random.normal(size=codes.max() + 1)[codes] for codes in factors.values())
    data = w.regression(effects + random.normal(size=len(effects)), random, **factors)
    return w.Workload(data, lambda: None, formula=f"{w.FORMULA} | {' + '.join(factors)}")


def firms_and_years(n=1_000_000):
    random = np.random.default_rng(0)
    return with_factors(random, a=random.integers(n // 20, size=n), b=random.integers(20, size=n))


def movers(workers=50_000, years=10):
    """Workers who seldom change firms."""
    random = np.random.default_rng(0)
    spells = np.cumsum(random.random((workers, years)) < 0.05, axis=1)
    firms = np.take_along_axis(random.integers(workers * 3 // 50, size=(workers, years + 1)), spells, axis=1)
    return with_factors(random, a=np.arange(workers).repeat(years), b=firms.ravel())


def trade(countries=150, years=25):
    """A gravity model: exporter by year, importer by year and pair, with a regressor far from zero."""
    random = np.random.default_rng(0)
    cells = np.flatnonzero(random.random(countries**2 * years) < 0.8)
    exporter, importer, year = np.unravel_index(cells, (countries, countries, years))
    workload = with_factors(random, a=cells // years, b=exporter * years + year, c=importer * years + year)
    workload.data["x1"] += 100
    return workload


def equations(n=20_000, count=10, is_shared=False):
    """Each equation has four regressors of its own or, as in a demand system, all have most in common."""
    random = np.random.default_rng(0)
    x, errors = (
        random.normal(size=(n, 4 * count)),
        random.normal(size=(n, count)) + random.normal(size=(n, 1)),
    )
    used = [[0, 1, 2, 3 + j] if is_shared else range(4 * j, 4 * j + 4) for j in range(count)]
    responses = {f"y{j}": x[:, own].sum(axis=1) + errors[:, j] for j, own in enumerate(used)}
    data = pd.DataFrame({f"x{k + 1}": column for k, column in enumerate(x.T)} | responses)
    formulas = {f"e{j}": f"y{j} ~ 1 + " + " + ".join(f"x{k + 1}" for k in own) for j, own in enumerate(used)}
    return w.Workload(data, lambda: None, "two-step", formulas)


def system(workload):
    return answers(gm.SUR.from_formula(workload.formula, workload.data).fit(workload.method))


@in_python
def linearmodels(workload):
    from linearmodels.system import SUR

    fit = SUR.from_formula(workload.formula, workload.data).fit(method="gls", cov_type="unadjusted")
    return np.array([fit.params, fit.std_errors])


def absorbing(factors):
    formula = f"{w.FORMULA} | {factors}"
    return {
        "fixest": in_r("fixest", f"wald(feols({formula}, d, vcov = 'iid', fixef.rm = 'none', nthreads = 2))"),
        "pyfixest": in_own_environment(  # its numba needs an older NumPy
            "pyfixest",
            "from pyfixest import feols",
            f"[(fit := feols('{formula}', d, vcov='iid', fixef_rm='none')).coef(), fit.se()]",
        ),
    }


CASES = [
    Race("Absorbed, 1,000,000 rows, 50,000 firms × 20 years", firms_and_years, absorbing("a + b")),
    Race("Absorbed, 500,000 rows, workers who seldom move", movers, absorbing("a + b")),
    Race("Absorbed, 450,000 trade flows, three factors", trade, absorbing("a + b + c")),
    Race("SUR, 10 equations × 20,000 rows", equations, {"linearmodels": linearmodels}, system),
    Race(
        "SUR, 25 equations × 5,000 rows, shared regressors",
        lambda: equations(5000, 25, is_shared=True),
        {"linearmodels": linearmodels},
        system,
    ),
]
