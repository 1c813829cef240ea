"""How far Vecchia's coefficients and kriging are from the exact ones, in the exact fit's standard errors."""

import numpy as np
import pandas as pd
import scipy
from tabulate import tabulate

import glsmodels as gm
from glsmodels.linalg.iterative import conjugate_gradients

from . import workloads

XY = ["east", "north"]


def field(seed, n, reach, nugget, clusters=0):
    """An exponential field on the unit square, and 200 sites to predict that are spread evenly."""
    random = np.random.default_rng(seed)
    points = random.random((n, 2))
    if clusters:
        points = points[random.integers(clusters, size=n)] + 0.02 * random.normal(size=(n, 2))
    matrix = (1 - nugget) * np.exp(-scipy.spatial.distance.cdist(points, points) / reach) + nugget * np.eye(n)
    data = pd.DataFrame(np.vstack([points, random.random((200, 2))]), columns=XY)
    data["x"] = random.normal(size=len(data))
    errors = np.linalg.cholesky(matrix) @ random.normal(size=n)
    return data[:n].assign(y=1 + data["x"][:n] + errors), data[n:]


def gaps(seed, clusters):
    """On a field of random range and nugget: the largest gap in a coefficient, and each prediction's."""
    random = np.random.default_rng([seed, 1])
    reach, nugget = np.exp(random.uniform(np.log(0.03), np.log(0.5))), random.uniform(0.02, 0.6)
    data, new = field(seed, 1500, reach, nugget, clusters)
    formula = "y ~ x + east" if seed % 2 else "y ~ x"
    near = gm.GLS.from_formula(formula, data, gm.Spatial(XY, nugget=True, neighbors=30)).fit()
    start = {"range": reach, "nugget": nugget}
    exact = gm.GLS.from_formula(formula, data, gm.Spatial(XY, nugget=True)).fit(start=start)
    kriged, truth = (fit.get_prediction(new, conditional=True) for fit in (near, exact))
    return (
        (abs(near.params - exact.params) / exact.bse).max(),
        abs(kriged.predicted_mean - truth.predicted_mean) / truth.se_mean,
    )


def fields(clusters, count=100):
    coefficients, predictions = map(np.array, zip(*(gaps(seed, clusters) for seed in range(count))))
    return [
        f"{(coefficients < 0.1).sum()} of {count}",
        coefficients.max(),
        f"{(predictions > 0.25).mean():.1%}",
    ]


def exact_gls(workload, fit, steps=5):
    """The exact coefficients at a fit's range and nugget, by conjugate gradients on the whole matrix."""
    data, (reach, nugget) = workload.data, fit.sigma_params[["range", "nugget"]]
    points, x = data[XY].to_numpy() / reach, np.asarray(fit.model.exog)

    def product(a):
        out = nugget * a
        for start in range(0, len(a), 100):
            rows, rest = slice(start, start + 100), slice(start + 100, None)
            strip = (1 - nugget) * np.exp(-scipy.spatial.distance.cdist(points[rows], points[start:]))
            out[rows] += strip @ a[start:]
            out[rest] += strip[:, 100:].T @ a[rows]
        return out

    guide = fit._fit.rows("the benchmark").factor.solve
    weights = conjugate_gradients(product, guide, x, np.zeros(x.shape[1]), steps)[0]
    return np.linalg.solve(weights.T @ x, weights.T @ data["y"].to_numpy())


def main(wanted):
    layouts = {"even sites": 0, "20 clusters": 20}
    rows = [[name, *fields(clusters)] for name, clusters in layouts.items() if wanted(name)]
    headers = [
        "n = 1,500, m = 30",
        "All coefficients within 0.1 SE",
        "Largest gap",
        "Predictions over 0.25 SE",
    ]
    print(tabulate(rows, headers, "github", floatfmt=".2f"))
    if wanted("50,000 points"):
        workload = workloads.spatial(50_000, 20)
        fit = workload.fit()
        exact = exact_gls(workload, fit)
        table = pd.DataFrame(
            {"m = 20": fit.params, "exact": exact, "gap in SE": (fit.params - exact) / fit.bse}
        )
        print(f"\n{tabulate(table, ['n = 50,000', *table], 'github', floatfmt='.4f')}")
