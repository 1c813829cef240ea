"""Products on a grid, held against the dense matrix of their entries."""

import numpy as np
import pandas as pd
import pytest

import glsmodels as gm
from benchmarks.races import space
from glsmodels.solvers import kronecker
from glsmodels.testing import check_structure

from .helpers import assert_same_fit, innermost

RING = {i: [(i - 1) % 6, (i + 1) % 6] for i in range(6)}
FIELD = gm.AR1("row") * gm.AR1("col")


@pytest.fixture(autouse=True)
def use_the_grid_at_any_size(monkeypatch):
    monkeypatch.setattr(kronecker, "CELL_COST", 0)
    monkeypatch.setattr(kronecker, "FIXED_COST", -1)


def frame(shape, share=1.0, seed=0):
    random = np.random.default_rng(seed)
    site, row, col = np.indices(shape).reshape(3, -1)
    error = random.normal(size=shape)
    for axis in (1, 2):
        error = error + 0.8 * np.roll(error, 1, axis) + 0.5 * np.roll(error, 2, axis)
    data = pd.DataFrame({"site": site, "row": row, "col": col, "east": np.sin(row), "north": np.cos(2 * row)})
    data["x"], data["v"] = random.normal(size=len(row)), random.uniform(1, 2, len(row))
    data["y"] = data["x"] + error.ravel() + 1.5 * random.normal(size=len(row))
    return data.sample(frac=share, random_state=0)


def fit(sigma, data, method="reml", start=None):
    return gm.GLS.from_formula("y ~ x", data, sigma).fit(method, df="satterthwaite", start=start)


CASES = {
    "field": (FIELD, (1, 7, 9)),
    "scaled": (gm.ARMA(0, 1, "row") * gm.CAR1("col") * gm.VarPower("v"), (1, 7, 9)),
    "noise": (FIELD + gm.Identity(), (1, 7, 9)),
    "noise by row": (FIELD + gm.VarExp("east"), (1, 7, 9)),
    "nugget": (gm.Spatial(["east", "north"], nugget=True) * gm.AR1("col"), (1, 7, 9)),
    "three axes": (gm.AR1("site") * FIELD + gm.Identity(), (3, 4, 5)),
    "groups": (gm.AR1("row", "site") * gm.AR1("col", "site"), (3, 5, 6)),
    "noise by group": (gm.AR1("row", "site") * gm.AR1("col") + gm.VarIdent("site"), (3, 5, 6)),
    "traits": (gm.Unstructured("row", "site") * gm.AR1("col", "site"), (4, 3, 8)),
    "areas in time": (gm.Areal(RING, "row") * gm.AR1("col"), (1, 6, 9)),
    "copies of a map": (gm.Areal(RING, "row", "car", group="col") + gm.Identity(), (1, 6, 9)),
}


@pytest.mark.filterwarnings("ignore::glsmodels.GLSWarning")
@pytest.mark.parametrize(
    ("case", "share"), [("field", 1.0), ("noise", 1.0), ("traits", 1.0), *((case, 0.88) for case in CASES)]
)
def test_the_grid_matches_dense_blocks(case, share, monkeypatch):
    sigma, shape = CASES[case]
    data = frame(shape, share)
    check_structure(sigma, data)
    with monkeypatch.context() as patch:
        patch.setattr(kronecker, "FIXED_COST", np.inf)
        plain = fit(sigma, data)
    result = fit(sigma, data, start=dict(plain.sigma_params))
    assert isinstance(innermost(result), kronecker.OnGrid)
    assert_same_fit(result, plain, frame((*shape[:2], shape[2] + 2), seed=1))


@pytest.mark.parametrize("sigma", [FIELD, gm.ARMA(0, 1, "row") * gm.AR1("col"), FIELD + gm.Identity()])
def test_varieties_on_a_field_with_a_large_hole(sigma):
    data = frame((1, 16, 18)).query("row > 3 | col > 4").assign(variety=lambda d: d["v"].round(1))
    sigma, data["y"] = sigma + gm.RandomIntercept("variety"), data["y"] + 4 * data["variety"]
    check_structure(sigma, data)


def test_fields_of_different_sizes_get_a_grid_each(monkeypatch):
    monkeypatch.setattr(kronecker, "LARGE_GROUP", 10)
    data = frame((2, 6, 7)).query("site == 0 | row < 4")
    sigma = gm.AR1("row", "site") * gm.AR1("col", "site")
    check_structure(sigma, data)
    assert innermost(fit(sigma, data)).grid.shape == (1, 6, 7)


@pytest.mark.parametrize("sigma", [FIELD + gm.Known("v"), FIELD * gm.VarPower("v") + gm.Identity()])
def test_noise_that_varies_along_both_axes_takes_dense_blocks(sigma):
    check_structure(sigma, frame((1, 5, 6)))


def test_a_large_field_fits_and_names_its_parameters_by_column(monkeypatch):
    monkeypatch.undo()
    data = space.field(200, missing=0.005).data
    result = gm.GLS.from_formula("y ~ x1", data.eval("y = y + 0.3 * x2 - 0.2 * x3 - 0.1 * x4"), FIELD).fit()
    assert result.sigma_params.to_dict() == pytest.approx({"rho[row]": 0.7, "rho[col]": 0.4}, abs=0.015)
    assert result.params["x1"] == pytest.approx(0.5, abs=3 * result.bse["x1"])


def test_groups_that_are_parts_of_an_axis_keep_their_own_forecasts(monkeypatch):
    data = frame((1, 8, 6)).assign(site=lambda d: np.where(d["row"] < 4, 1, 3))
    sigma, new = gm.AR1("row", "site") * gm.AR1("col"), frame((4, 10, 6), seed=1)
    result = fit(sigma, data)
    monkeypatch.setattr(kronecker, "FIXED_COST", np.inf)
    assert_same_fit(result, fit(sigma, data), new)
