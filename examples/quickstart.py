"""A trend with serially correlated errors. It needs only the required packages."""

import sys

import numpy as np
import pandas as pd

import glsmodels as gm

random = np.random.default_rng(1)
errors = np.convolve(random.normal(size=119), 0.7 ** np.arange(40), "valid")
data = pd.DataFrame({"year": np.arange(1941, 2021), "rain": random.normal(size=80)})
data["level"] = 50 - 0.03 * (data["year"] - 1980) + 0.8 * data["rain"] + errors

fit = gm.GLS.from_formula("level ~ I(year - 1980) + rain", data, sigma=gm.AR1("year")).fit()
sys.stdout.reconfigure(encoding="utf-8")  # the summary has Greek letters, and a pipe on Windows has none
print(fit.summary())
