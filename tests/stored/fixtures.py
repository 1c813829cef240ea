"""Write the stored fits that every later release must open: ``python -m tests.stored.fixtures``.

Run it only to add the files of a new format version. Those of a released version are never rewritten.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import glsmodels as gm
from glsmodels.stored.archive import VERSION

from ..catalogue import RING, DampedCycle, frame, kinship, tree

FOLDER = Path(__file__).parent
#: The rows that each fit predicts.
NEW = {
    "g": [2, 5],
    "site": [0, 1],
    "rater": [1, 3],
    "visit": [4, 4],
    "t": [60, 61],
    "when": pd.to_datetime(["2025-01-01", "2025-02-01"]),
    "x": [0.5, -1.0],
    "v": [1.0, 2.0],
    "arm": ["a", "b"],
    "east": [3.0, 7.0],
    "north": [4.0, 6.0],
    "species": ["t60", "t61"],
}


def softplus(values):
    return np.log1p(np.exp(values))


OWN = [softplus, DampedCycle]


def answers(result):
    """The numbers by which a fit is known."""
    found = {name: getattr(result, name) for name in ("params", "bse", "pvalues", "sigma_params", "llf")}
    found["resid"] = np.asarray(result.resid)[:3]
    if result.model.formula is not None:
        found["predicted"] = result.predict(NEW, conditional=True)
    return {name: np.asarray(value, float).tolist() for name, value in found.items()}


def fits():
    data = frame(12).assign(when=lambda d: pd.date_range("2020", periods=60, freq="MS")[d["t"]])
    data.loc[data.index[2], "y"] = np.nan

    def model(formula, sigma=None):
        return gm.GLS.from_formula(formula, data, sigma)

    x = gm.add_constant(data[["x"]].to_numpy())
    return {
        "transforms": model("log(y) ~ bs(v, df=4) + C(arm, Sum) * center(x)", "v").fit(cov_type="HC3"),
        "arrays": gm.GLS(data["y"].to_numpy(), x, np.diag(data["v"]) + 0.2).fit("ml", df="residual"),
        "lags": model("y ~ lag(x)", gm.AR1("when") * gm.VarPower("v")).fit(df="satterthwaite"),
        "seasonal": model("y ~ x", gm.ARMA(1, 0, "t", seasonal=(0, 1, 9))).fit("ml", df="residual"),
        "visits": model("y ~ x + arm", gm.Toeplitz("visit", "g") * gm.VarIdent("arm")).fit(
            df="satterthwaite"
        ),
        "unstructured": gm.GLS.from_formula(
            "y ~ x", frame(20, 3).assign(visit=lambda d: 2 + d["visit"]), gm.Unstructured("visit", "g")
        ).fit(df="kenward-roger"),
        "random": model("y ~ x + (x | g) + (1 | rater)").fit(df="satterthwaite"),
        "absorbed": model("y ~ x + v | g + rater").fit(cov_type="cluster", cov_kwds={"groups": "g"}),
        "constrained": model("y ~ x + v", gm.CompoundSymmetry("g")).fit_constrained(
            "x + v = 1", df="residual"
        ),
        "system": gm.SUR.from_formula({"a": "y ~ x", "b": "east ~ v"}, data).fit("two-step"),
        "spatial": model("y ~ x", gm.Spatial(["east", "north"], nugget=True)).fit(df="satterthwaite"),
        "areal": model("y ~ x", gm.Areal(RING, on="g") + gm.Identity()).fit("ml", df="residual"),
        "tree": model("y ~ x", gm.Phylogenetic(tree(64)[0], model="lambda")).fit(df="satterthwaite"),
        "kinship": model("y ~ x", gm.Known(kinship().iloc[:62, :62], on="species") + gm.Identity()).fit(
            df="satterthwaite"
        ),
        "own": model("y ~ softplus(x)", DampedCycle("t", period=9.0)).fit(df="satterthwaite"),
    }


if __name__ == "__main__":
    folder = FOLDER / f"version{VERSION}"
    folder.mkdir(exist_ok=True)
    expected = {}
    for name, result in fits().items():
        result.save(folder / f"{name}.gls")
        expected[name] = answers(result)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
