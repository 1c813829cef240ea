"""Okun's law on quarterly US data, with ARMA errors and a forecast. The data ship with statsmodels."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm

import glsmodels as gm

macro = sm.datasets.macrodata.load_pandas().data
macro["date"] = pd.date_range("1959-01-01", periods=len(macro), freq="QS")
macro["growth"] = 100 * np.log(macro["realgdp"]).diff(4)
past, future = macro[:-12], macro[-12:]

ar1, ar2 = (gm.GLS.from_formula("unemp ~ growth", past, gm.ARMA(p, 0, "date")).fit() for p in (1, 2))
print(gm.compare(ar1, ar2).to_string(), ar2.summary(), ar2.diagnostics(), sep="\n\n")

forecast = ar2.get_prediction(future, conditional=True).summary_frame()
_, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
ax.plot(macro["date"][-80:], macro["unemp"][-80:], color="black", label="Observed")
ax.plot(future["date"], forecast["mean"], label="Forecast, given growth")
ax.fill_between(future["date"], forecast["obs_ci_lower"], forecast["obs_ci_upper"], alpha=0.2)
ax.set_ylabel("Unemployment (%)")
ax.legend(frameon=False)
plt.savefig("forecast.png")
