"""Errors on a map, held against dense matrices that are built here."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from benchmarks.races import space
from glsmodels.linalg.spectrum import Spectrum
from glsmodels.solvers import precision
from glsmodels.testing import check_structure

from .. import dense
from ..solvers.helpers import assert_same_fit, innermost


def lattice(side, diagonal=False, islands=0):
    path = np.eye(side, k=1) + np.eye(side, k=-1)
    links = np.kron(path, np.eye(side)) + np.kron(np.eye(side), path) + diagonal * np.kron(path, path)
    return np.pad(links, (0, islands))


def nearest(n, k=4):
    points = np.random.default_rng(0).random((n, 2))
    links = np.zeros((n, n))
    np.put_along_axis(links, scipy.spatial.KDTree(points).query(points, k + 1)[1][:, 1:], 1, axis=1)
    return links


def standardized(links):
    return links / np.where(links.any(axis=1), links.sum(axis=1), 1)[:, None]


def covariance(links, rho, model="sar", standardize=True):
    spread = np.eye(len(links)) - rho * (standardized(links) if standardize else links)
    totals = np.where(links.any(axis=1) & standardize, links.sum(axis=1), 1)
    return np.linalg.inv(spread.T @ spread if model == "sar" else totals[:, None] * spread)


def frame(links, share=1.0, copies=1):
    random, n = np.random.default_rng(0), len(links)
    field = np.linalg.cholesky(covariance(links, 0.7)) @ random.normal(size=n)
    t, area = np.divmod(np.arange(n * copies), n)
    data = pd.DataFrame({"area": area, "t": t, "g": area % 7, "x": random.normal(size=len(t))})
    data["v"] = random.uniform(1, 2, len(t))
    data["y"] = data["x"] + field[area] + 0.8 * random.normal(size=len(t)) + 0.2 * data["g"]
    return data.sample(frac=share, random_state=0)


def fit(sigma, data, method="ml", start=None):
    return gm.GLS.from_formula("y ~ x", data, sigma).fit(method, df="satterthwaite", start=start)


MAP = lattice(13, diagonal=True, islands=2)


@pytest.mark.parametrize("share", [1.0, 0.8])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("model", ["sar", "car"])
def test_the_fit_is_the_peak_of_the_dense_likelihood(model, standardize, share):
    data = frame(MAP, share)
    result, x = fit(gm.Areal(MAP, "area", model, standardize), data), np.vander(data["x"], 2)

    def matrix(rho):
        return covariance(MAP, rho, model, standardize)[np.ix_(data["area"], data["area"])]

    def likelihood(rho):
        rss = dense.gls(x, data["y"].to_numpy(), matrix(rho))[2]
        return dense.loglikelihood(x, data["y"].to_numpy(), matrix(rho) * rss / len(x), False)

    rho = result.sigma_params["rho"]
    assert_allclose(result.sigma_matrix() / result.scale, matrix(rho), atol=1e-10)
    assert result.llf == pytest.approx(likelihood(rho), abs=1e-8)
    assert result.llf > max(likelihood(rho * 0.9999), likelihood(rho * 1.0001))


@pytest.mark.parametrize("model", ["sar", "car"])
@pytest.mark.parametrize(
    ("combine", "share", "copies"),
    [
        (lambda areal: areal * gm.VarPower("v"), 0.8, 1),
        (lambda areal: areal * gm.Known("v") + gm.Identity(), 0.5, 2),
        (lambda areal: areal + gm.AR1("t", "area"), 0.3, 3),
    ],
)
def test_sparse_factors_and_predictions_match_dense_ones(model, combine, share, copies, monkeypatch):
    sigma, data = combine(gm.Areal(MAP, "area", model)), frame(MAP, share, copies)
    check_structure(sigma, data)
    result = fit(sigma, data)
    assert isinstance(innermost(result), precision.OnMap)
    monkeypatch.setattr(precision, "SMALL_MAP", np.inf)
    assert_same_fit(result, fit(sigma, data, start=dict(result.sigma_params)), frame(MAP).assign(t=5))


@pytest.mark.parametrize("model", ["sar", "car"])
@pytest.mark.parametrize("share", [1.0, 0.9])
def test_it_conforms_alone_and_under_random_effects(model, share):
    check_structure(gm.Areal(MAP, "area", model), frame(MAP, share))
    check_structure(gm.Areal(MAP, "area", model) + gm.RandomIntercept("g"), frame(MAP, share))


def test_areas_without_data_are_kriged():
    data = frame(MAP)
    old, new = data[:140], data[140:]
    result = fit(gm.Areal(MAP, "area"), old, "reml")
    sigma = result.scale * covariance(MAP, result.sigma_params["rho"])[np.ix_(data["area"], data["area"])]
    mean, variance = dense.blup(np.vander(old["x"], 2), old["y"].to_numpy(), sigma, np.vander(new["x"], 2))
    prediction = result.get_prediction(new, conditional=True)
    assert_allclose([prediction.predicted_mean, prediction.se_obs**2], [mean, variance], rtol=1e-8)
    assert "171 (31 without data)" in str(result.summary())


def test_every_form_of_neighbours_gives_one_fit():
    links = lattice(5, islands=1)
    data, names = frame(links).sort_index(), np.array([f"area {i}" for i in range(len(links))])
    data.loc[3, "y"] = np.nan
    lists = {names[i]: list(names[links[i] > 0]) for i in range(len(links))[::-1]}
    named, sparse = data.assign(area=names).sample(frac=1, random_state=1), scipy.sparse.csr_matrix(links)
    expected = fit(gm.Areal(links), data)
    for sigma, rows in [
        (gm.Areal(sparse.todok()), data),
        (gm.Areal(lists, "area"), named),
        (gm.Areal(pd.Series(lists)), named.set_index("area")),
        (gm.Areal({area: dict.fromkeys(own, 3.0) for area, own in lists.items()}, "area"), named),
        (gm.Areal(pd.DataFrame(links, names, names).iloc[::-1], "area"), named.astype({"area": "category"})),
        (gm.Areal(SimpleNamespace(sparse=sparse, id_order=list(names)), "area"), named),
        (gm.Areal(SimpleNamespace(sparse=sparse, unique_ids=pd.Index(names)), "area"), named),
    ]:
        assert fit(sigma, rows).llf == pytest.approx(expected.llf, abs=1e-9)
    assert re.search(r"Islands: +1\n.*SAR, row-standardized", str(expected.summary()))


def test_residuals_do_not_depend_on_how_the_map_is_listed():
    lists = {i: np.flatnonzero(row) for i, row in enumerate(MAP)}
    first, second = (
        fit(gm.Areal(own, "area", "car"), frame(MAP, 0.9)) for own in (lists, dict(reversed(lists.items())))
    )
    assert_allclose(first.wresid, second.wresid, atol=1e-8)


@pytest.mark.parametrize(
    ("neighbors", "options", "message"),
    [
        ({0: [0, 1], 1: [0], 2: []}, {}, "own neighbour.*: 0"),
        ({0: [1], 1: [0, 7], 2: []}, {}, "names 7 as a neighbour"),
        ({0: [1], 1: [0]}, {}, "does not know area = 2"),
        ({0: [1], 1: [0, 2], 2: []}, {"model": "car"}, r"symmetric.*\(1, 2\)"),
        ({0: 1, 1: 0, 2: 1}, {}, "a list for each area"),
        ({0: [], 1: [], 2: []}, {}, "links no two"),
        (np.eye(3) - 1, {}, "negative"),
        (np.ones((3, 2)), {}, "square matrix"),
        (lattice(2), {"on": None}, "4 areas, and the data have 3 rows"),
        (lattice(2), {"rho": 1.0}, "between -1 and 1"),
        (lattice(2), {"model": "lag"}, "'sar', 'car'"),
    ],
)
def test_bad_maps_are_refused(neighbors, options, message):
    data = pd.DataFrame({"area": [0, 1, 2], "x": [1, 3, 2], "y": [1, 2, 4]})
    with pytest.raises(gm.GLSError, match=message):
        fit(gm.Areal(neighbors, **{"on": "area"} | options), data)


def test_two_rows_in_an_area_need_noise():
    with pytest.raises(gm.SigmaError, match=r"both have area = .*Identity\(\)"):
        fit(gm.Areal(MAP, "area"), frame(MAP, copies=2))


def test_a_large_map_takes_few_factorisations():
    result = space.areal(50).fit()
    assert result.sigma_params["rho"] == pytest.approx(0.6, abs=0.05)
    assert len(result._fit.covariance.structures[0].spectrum._known) <= 10


@pytest.mark.parametrize(
    "links",
    [
        standardized(lattice(18)),
        lattice(18),
        standardized(lattice(18, diagonal=True, islands=3) * np.add.outer(*[np.arange(327.0)] * 2)),
        standardized(nearest(320)),
        nearest(320) * np.linspace(1, 2, 320),
        standardized(nearest(40)),
    ],
)
def test_the_range_and_the_determinant_follow_from_the_eigenvalues(links):
    spectrum, values = Spectrum(scipy.sparse.csr_array(links)), np.linalg.eigvals(links)
    real = values.real[abs(values.imag) < 1e-8]
    assert (spectrum.low, spectrum.high) == pytest.approx((1 / real.min(), 1 / real.max()), rel=1e-7)
    for rho in [0.99 * spectrum.low, *(spectrum.high * np.random.default_rng(0).uniform(0.6, 0.61, 20))]:
        assert spectrum.logdet(rho) == pytest.approx(np.log(abs(1 - rho * values)).sum(), abs=1e-8)
    assert len(spectrum._known) < 10
