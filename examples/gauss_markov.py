"""What GLS gains over OLS, and what can be estimated when the columns are collinear."""

import warnings

import numpy as np
import pandas as pd

import glsmodels as gm

random, t = np.random.default_rng(0), np.arange(50)
sigma = 0.8 ** abs(t[:, None] - t)
data = pd.DataFrame({"t": t, "x": random.normal(size=50)})
data["y"] = random.multivariate_normal(1 + 0.1 * t + data["x"], sigma, method="cholesky")

fit = gm.GLS.from_formula("y ~ t + x", data, sigma).fit()
comparison = fit.efficiency()
print(comparison, f"\nThe eigenvalues of Var[OLS] - Var[GLS]: {np.linalg.eigvalsh(comparison.difference)}\n")

with warnings.catch_warnings(action="ignore", category=gm.EstimabilityWarning):
    singular = gm.OLS.from_formula("y ~ x + I(x**2)", {"x": [0, 0, 1, 1], "y": [1, 3, 6, 10]}).fit()
print(singular.estimable_functions(), singular.t_test("x + I(x ** 2)"), sep="\n\n")
