"""Spatial kernels, distances and Vecchia's approximation."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from benchmarks import vecchia as study
from glsmodels.estimation import starts
from glsmodels.linalg.neighbors import coarse_to_fine, nearest_earlier
from glsmodels.solvers import vecchia
from glsmodels.testing import check_structure

from ..catalogue import XY, frame


def fit(sigma, data=None, method="reml"):
    return gm.GLS.from_formula("y ~ x", frame() if data is None else data, sigma).fit(
        method, df="satterthwaite"
    )


def matern(u, nu):
    z = np.sqrt(2 * nu) * np.maximum(u, 1e-30)
    return 2 ** (1 - nu) / scipy.special.gamma(nu) * z**nu * scipy.special.kv(nu, z)


@pytest.mark.parametrize(
    ("kernel", "smoothness", "formula"),
    [
        ("exponential", None, lambda u: np.exp(-u)),
        ("gaussian", None, lambda u: np.exp(-(u**2))),
        ("spherical", None, lambda u: (u < 1) * (1 - 1.5 * u + 0.5 * u**3)),
        ("linear", None, lambda u: (u < 1) * (1 - u)),
        ("rational_quadratic", None, lambda u: 1 / (1 + u**2)),
        *[("matern", nu, lambda u, nu=nu: matern(u, nu)) for nu in (0.3, 0.5, 1.0, 1.5, 2.5, 4.2)],
    ],
)
def test_kernels(kernel, smoothness, formula):
    for data in (frame(8), frame(40)):  # large Matérn matrices are interpolated
        coords = data[[*XY, "v"]].to_numpy()
        result = fit(gm.Spatial([*XY, "v"], kernel, 0.4, range=2.0, smoothness=smoothness), data)
        expected = 0.6 * formula(scipy.spatial.distance.cdist(coords, coords) / 2) + 0.4 * np.eye(len(data))
        assert_allclose(result.sigma_matrix() / result.scale, expected, atol=1e-10)
    check_structure(gm.Spatial(XY, kernel, nugget=True))


def test_great_circles_are_in_km():
    places = pd.DataFrame(
        {"lon": [179.5, -179.5, 0, 90], "lat": [0, 0, 90, 0], "x": [1, 2, 4, 3], "y": [1, 3, 2, 5]}
    )
    result = fit(gm.Spatial(["lon", "lat"], metric="haversine", range=1e4), places)
    distance = -1e4 * np.log(result.sigma_matrix() / result.scale)
    assert (distance[0][1], distance[2][3]) == pytest.approx((111.195, 10_007.56), rel=1e-5)
    with pytest.raises(gm.DataError, match="longitude, then latitude"):
        fit(gm.Spatial(["lat", "lon"], metric="haversine"), places)


def test_duplicate_places_need_a_nugget():
    data = frame().round({"east": 0, "north": 0})
    with pytest.raises(gm.SigmaError, match=r"both have east, north = .*nugget=True"):
        fit(gm.Spatial(XY), data)
    assert fit(gm.Spatial(XY, nugget=True), data).llf_reml == pytest.approx(
        fit(gm.Spatial(XY) + gm.Identity(), data).llf_reml
    )


def test_a_runaway_range_warns():
    data = frame().eval("y = 3 * east + 0.3 * y")
    with pytest.warns(gm.BoundaryWarning, match="'range'"):
        result = fit(gm.Spatial(XY, nugget=True), data)
    assert result.converged
    assert result.sigma_flags == {"range": "at its limit"}


def test_too_many_points_are_refused_at_once():
    data = pd.DataFrame(np.random.default_rng(0).random((300_000, 4)), columns=["x", "y", *XY])
    with pytest.raises(gm.LimitError, match=r"GiB.*neighbors="):
        fit(gm.Spatial(XY, nugget=True), data)


@pytest.mark.parametrize("group", [None, "arm"])
def test_vecchia_with_all_neighbors_is_exact(group):
    data, new = frame(12), frame(2, seed=1)
    exact, full = (
        fit(gm.Spatial(XY, nugget=True, group=group, neighbors=m), data) for m in (None, len(data) - 1)
    )
    assert full.llf_reml == pytest.approx(exact.llf_reml, abs=1e-8)
    assert_allclose(
        *(f.get_prediction(new, conditional=True).summary_frame() for f in (full, exact)), rtol=1e-3
    )
    assert f"Vecchia, {len(data) - 1} neighbors" in str(full.summary())
    assert "Vecchia" not in str(exact.summary())


@pytest.mark.parametrize("kernel", ["exponential", "gaussian"])
@pytest.mark.parametrize("coarse_rows", [4000, 250])
def test_vecchia_is_close_to_exact_on_clustered_sites(kernel, coarse_rows, monkeypatch):
    monkeypatch.setattr(vecchia, "COARSE_ROWS", coarse_rows)
    data, new = study.field(0, 700, 0.3, 0.4, clusters=8)
    exact, near = (fit(gm.Spatial(XY, kernel, 0.4, neighbors=m, range=0.3), data) for m in (None, 30))
    assert (abs(near.params - exact.params) < 0.05 * exact.bse).all()
    kriged, truth = (f.get_prediction(new, conditional=True) for f in (near, exact))
    assert (abs(kriged.predicted_mean - truth.predicted_mean) < 0.25 * truth.se_mean).mean() > 0.97
    assert_allclose(kriged.se_obs, truth.se_obs, rtol=0.06)


def stretched(points, ratio, angle):
    turn = np.radians(angle)
    return points @ np.array([[np.cos(turn), -np.sin(turn) / ratio], [np.sin(turn), np.cos(turn) / ratio]])


@pytest.mark.parametrize("neighbors", [None, 15])
@pytest.mark.parametrize("angle", [30, 100, 178])
def test_anisotropy_is_found(angle, neighbors):
    random = np.random.default_rng(0)
    points = random.random((200, 2))
    distance = scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(stretched(points, 0.2, angle)))
    errors = np.linalg.cholesky(np.exp(-distance / 0.4)) @ random.normal(size=200)
    data = pd.DataFrame(points, columns=XY).assign(x=random.normal(size=200), y=errors)
    found = fit(gm.Spatial(XY, neighbors=neighbors, anisotropy=True), data)
    ratio, turn, reach = found.sigma_params[["ratio", "angle", "range"]]
    assert 0.12 < ratio < 0.33
    assert 0 <= turn < 180
    assert abs((turn - angle + 90) % 180 - 90) < 8
    if not neighbors:
        data[XY] = stretched(points, ratio, turn)
        assert fit(gm.Spatial(XY, range=reach), data).llf_reml == pytest.approx(found.llf_reml)


@pytest.mark.parametrize("kernel", ["exponential", "gaussian", "spherical", "rational_quadratic", "matern"])
def test_anisotropy_conforms(kernel):
    for smoothness in (0.5, 1.5, 2.5) if kernel == "matern" else (None,):
        check_structure(gm.Spatial(XY, kernel, nugget=True, anisotropy=True, smoothness=smoothness))


def test_anisotropy_needs_a_plane():
    with pytest.raises(gm.OptionError, match="two coordinates on a plane"):
        gm.Spatial(XY, metric="haversine", anisotropy=True)
    with pytest.raises(gm.OptionError, match="anisotropy=True"):
        gm.Spatial(XY, angle=30)


@pytest.mark.parametrize(
    "sigma",
    [
        gm.Spatial(XY, nugget=True, neighbors=5) * gm.VarPower("v"),
        gm.Spatial(XY, neighbors=5) + gm.RandomIntercept("g"),
    ],
)
def test_vecchia_conforms_and_ignores_row_order(sigma):
    check_structure(sigma, frame())
    assert fit(sigma, frame().sort_index()).llf_reml == pytest.approx(fit(sigma).llf_reml)


def test_neighbours_are_the_nearest_earlier_points_of_the_group():
    random = np.random.default_rng(0)
    points, groups = random.random((400, 2)), random.integers(3, size=400)
    order = coarse_to_fine(points, groups)
    points, groups = points[order], groups[order]
    found = nearest_earlier(points, groups, 6)
    for i in range(400):
        earlier = np.flatnonzero(groups[:i] == groups[i])
        assert set(found[i]) - {-1} == set(
            earlier[np.argsort(np.hypot(*(points[earlier] - points[i]).T))[:6]]
        )


@pytest.mark.parametrize("kernel", ["spherical", "gaussian", "exponential"])
def test_far_points_do_not_hide_the_optimum(kernel):
    near, far = (
        frame().assign(east=lambda d, shift=shift: d["east"] + shift * (d["t"] < 2)) for shift in (100, 1e7)
    )
    assert fit(gm.Spatial(XY, kernel, True), far).llf_reml == pytest.approx(
        fit(gm.Spatial(XY, kernel, True), near).llf_reml
    )


def test_vecchia_on_a_grid_ignores_units():
    east, north = np.divmod(frame()["t"], 12)
    fits = (
        fit(gm.Spatial(XY, nugget=True, neighbors=5), frame().assign(east=k * east, north=k * north))
        for k in (1, 0.3048)
    )
    assert_allclose(*(f.llf_reml for f in fits))


@pytest.mark.parametrize("seed", [6, 39, 53])
def test_an_optimum_on_a_kink_is_reached(seed):
    """The linear kernel's likelihood has a corner wherever the range equals a distance."""
    random = np.random.default_rng(seed)
    points, x = random.random((40, 2)), random.normal(size=40)
    distances = scipy.spatial.distance.cdist(points, points)
    y = np.linalg.cholesky(np.exp(-distances / 0.2)) @ random.normal(size=40)
    data = pd.DataFrame({"east": points[:, 0], "north": points[:, 1], "x": x, "y": y})
    result = fit(gm.Spatial(XY, kernel="linear"), data, "ml")
    corner = distances.flat[abs(distances - result.sigma_params["range"]).argmin()]
    there = fit(np.maximum(1 - distances / corner, 0), data, "ml")
    assert result.llf == pytest.approx(there.llf, abs=1e-6)


def noisy_field(seed, n):
    random = np.random.default_rng(seed)
    points = random.random((n, 2))
    sigma = 0.8 * np.exp(-scipy.spatial.distance.cdist(points, points) / 0.1) + 0.2 * np.eye(n)
    y = np.linalg.cholesky(sigma) @ random.normal(size=n)
    return pd.DataFrame({"east": points[:, 0], "north": points[:, 1], "y": y})


@pytest.mark.parametrize("seed", [0, 24, 26])
def test_steps_to_and_fro_across_a_kink_come_to_an_end(seed):
    sigma = gm.Spatial(XY, kernel="linear", nugget=True)
    assert gm.GLS.from_formula("y ~ 1", noisy_field(seed, 80), sigma).fit().converged


@pytest.mark.parametrize("seed", range(3))
def test_the_valleys_of_a_fine_grid_hold_its_optimum(seed, monkeypatch):
    model = gm.GLS.from_formula(
        "y ~ 1", noisy_field(seed, 150), gm.Spatial(XY, kernel="spherical", nugget=True)
    )
    whole = model.fit("ml")
    monkeypatch.setattr(starts, "CHEAP", 0)
    assert model.fit("ml").llf == pytest.approx(whole.llf, abs=1e-6)


def test_the_closer_step_reaches_the_tests_of_terms():
    result = fit(gm.Spatial(XY, nugget=True, neighbors=4))
    assert result.anova().loc["x", "F"] == pytest.approx(result.tvalues["x"] ** 2, rel=1e-9)
