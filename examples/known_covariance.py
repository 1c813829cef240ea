"""A straight line through simulated measurements whose covariance is known: noise plus a shared offset."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import glsmodels as gm

random = np.random.default_rng(3)
x = np.linspace(1, 10, 15)
run = np.arange(15) // 5
covariance = np.diag((0.1 + 0.04 * x) ** 2) + 0.3**2 * (run[:, None] == run)
data = pd.DataFrame({"x": x, "y": random.multivariate_normal(2 + 0.5 * x, covariance, method="cholesky")})

fit = gm.GLS.from_formula("y ~ x", data, gm.Known(covariance, exact=True)).fit()
print(fit.summary())

_, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
ax.errorbar(x, data["y"], np.sqrt(covariance.diagonal()), fmt="o", color="black")
ax.plot(x, fit.fittedvalues)
ax.fill_between(x, *fit.get_prediction().conf_int().T, alpha=0.2)
ax.set(xlabel="x", ylabel="y")
plt.savefig("known_covariance.png")
