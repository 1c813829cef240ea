"""How often a small random-slope fit ends more than 0.01 below lme4's, or below a submodel's."""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import glsmodels as gm

from .measure import header, row

FITS = 200
#: Each random term, and those nested in it.
MODELS = {
    "(t | g)": ["(1 | g)", "(0 + t | g)", "(t || g)"],
    "(t + x | g)": ["(t | g)", "(x | g)", "(t + x || g)"],
}
SCRIPT = """
suppressMessages(library(lme4))
for (d in split(all <- read.csv("data.csv"), all$set))
  cat(format(logLik(suppressWarnings(suppressMessages(lmer(y ~ t + {term}, d))))[1], digits = 15), "\\n")
"""


def simulate(seed):
    """6 to 15 unequal groups, with variances that are often near 0, and an outlier in every third set."""
    random = np.random.default_rng(seed)
    g = np.repeat(np.arange(count := random.integers(6, 16)), random.integers(2, 11, count))
    t, x = (
        random.uniform(0, 5, len(g)) + random.choice([0, 2]) * random.random(count)[g],
        random.normal(size=len(g)),
    )
    root = np.tril(random.normal(size=(3, 3))) * random.choice([0, 0.2, 0.6], 3)
    y = t + ((random.normal(size=(count, 3)) @ root.T)[g] * np.c_[np.ones(len(g)), t, x]).sum(axis=1)
    y += random.normal(size=len(g))
    y[0] += 6 * (seed % 3 == 0)
    return pd.DataFrame({"set": seed, "g": g, "t": t, "x": x, "y": y})


def fit(term, data):
    with warnings.catch_warnings(action="ignore", category=gm.GLSWarning):
        return gm.GLS.from_formula(f"y ~ t + {term}", data).fit()


def lme4(term, sets):
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(sets).to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "fits.R").write_text(SCRIPT.format(term=term))
        return np.array(subprocess.check_output(["Rscript", "fits.R"], cwd=folder, text=True).split(), float)


def main(wanted):
    header("Term", "Singular", "Below lme4", "Below a submodel", "lme4 below ours", "Not converged")
    sets = [data for data in map(simulate, range(2 * FITS)) if len(data) > 3 * data["g"].nunique()][:FITS]
    for term, submodels in MODELS.items():
        if wanted(term):
            fits = [fit(term, data) for data in sets]
            ours, theirs = np.array([own.llf_reml for own in fits]), lme4(term, sets)
            smaller = np.array([max(fit(other, data).llf_reml for other in submodels) for data in sets])
            row(
                term.replace("|", "\\|"),
                sum(bool(own.sigma_flags) for own in fits),
                *((gap > 0.01).sum() for gap in (theirs - ours, smaller - ours, ours - theirs)),
                sum(not own.converged for own in fits),
            )
