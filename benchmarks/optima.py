"""How often a fit ends more than 0.01 below the best log-likelihood that a thorough search finds.

The search is independent of the package: a fine grid on the dense likelihood, then Nelder-Mead from
the grid's best local minima.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
import scipy

import glsmodels as gm

from .measure import header, row

N, FITS = 60, 100


def deviance(v, z, is_restricted):
    lower, info = scipy.linalg.lapack.dpotrf(v, lower=True)
    if info:
        return 1e10
    r = abs(np.linalg.qr(scipy.linalg.lapack.dtrtrs(lower, z, lower=True)[0], mode="r").diagonal())
    df = N - is_restricted * (len(r) - 1)
    logdets = 2 * np.log(lower.diagonal()).sum() + 2 * is_restricted * np.log(r[:-1]).sum()
    return df * (np.log(2 * np.pi * r[-1] ** 2 / df) + 1) + logdets


def thorough(matrix, axes, z, is_restricted):
    def objective(point):
        return deviance(matrix(*point), z, is_restricted)

    points = np.array(list(itertools.product(*axes)))
    values = np.array([objective(point) for point in points])
    is_minimum = values == scipy.ndimage.minimum_filter(values.reshape(len(axes[0]), -1), 3).ravel()
    bounds = [(axis[0], axis[-1]) for axis in axes]
    starts = points[np.lexsort((values, ~is_minimum))[:8]]
    return (
        -min(scipy.optimize.minimize(objective, s, method="Nelder-Mead", bounds=bounds).fun for s in starts)
        / 2
    )


def arma_case(random):
    lags = abs(np.subtract.outer(np.arange(N), np.arange(N)))

    def matrix(ar, ma):
        first = (1 + ar * ma) * (ar + ma) / (1 + 2 * ar * ma + ma**2)
        return np.append(1, first * ar ** np.arange(N))[lags]

    axis = np.sin(np.linspace(-1.56, 1.56, 41))
    return matrix, random.uniform(-0.9, 0.9, 2), (axis, axis), {}, gm.ARMA(1, 1)


def spherical_case(random):
    points = random.random((N, 2))
    distance = scipy.spatial.distance.cdist(points, points)

    def matrix(log_range, nugget):
        u = np.minimum(distance / np.exp(log_range), 1)
        return (1 - nugget) * (1 - 1.5 * u + 0.5 * u**3) + nugget * np.eye(N)

    truth = np.log(random.uniform(0.15, 0.7)), random.uniform(0.05, 0.5)
    axes = np.append(np.linspace(-5, 1, 150), [2, 3, 4]), np.linspace(0, 1, 15)
    return (
        matrix,
        truth,
        axes,
        {"a": points[:, 0], "b": points[:, 1]},
        gm.Spatial(["a", "b"], "spherical", True),
    )


def shortfall(case, method, seed):
    random = np.random.default_rng(seed)
    matrix, truth, axes, columns, sigma = case(random)
    x = random.normal(size=N)
    y = 1 + x + np.linalg.cholesky(matrix(*truth)) @ random.normal(size=N)
    with warnings.catch_warnings(action="ignore", category=gm.GLSWarning):
        fit = gm.GLS.from_formula("y ~ x", pd.DataFrame({"y": y, "x": x, **columns}), sigma).fit(method)
    best = thorough(matrix, axes, np.column_stack([np.ones(N), x, y]), method == "reml")
    return best - (fit.llf_reml if method == "reml" else fit.llf), fit.converged


def main(wanted):
    header("Structure", "Method", f"Misses in {FITS}", "Largest shortfall", "Not converged")
    for (name, case), method in itertools.product(
        {"ARMA(1,1)": arma_case, "Spherical + nugget": spherical_case}.items(), ("reml", "ml")
    ):
        if wanted(name):
            gaps, converged = np.array([shortfall(case, method, seed) for seed in range(FITS)]).T
            row(name, method.upper(), (gaps > 0.01).sum(), f"{gaps.max():.2g}", (converged == 0).sum())
