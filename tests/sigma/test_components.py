"""Sums of structures, and a user's own structure."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.testing import check_structure

from ..catalogue import STRUCTURES, DampedCycle, fitted, frame


def test_variances_are_reported_by_name():
    fit, data = fitted("nested"), frame()
    same = {name: np.equal.outer(data[name].to_numpy(), data[name].to_numpy()) for name in ("t", "site", "g")}
    assert list(fit.sigma_params.index) == ["var(Identity)", "var(site)", "var(site:g)"]
    assert_allclose(fit.sigma_matrix(), sum(v * matrix for v, matrix in zip(fit.sigma_params, same.values())))


@pytest.mark.parametrize("flip", [False, True])
def test_a_variance_of_zero_is_reached_exactly(flip):
    data = frame(kept=1)
    data["y"] -= 0.9 * data.groupby("g")["y"].transform("mean")
    terms = (gm.Identity(), gm.RandomIntercept("g"))[:: -1 if flip else 1]
    fit = gm.GLS.from_formula("y ~ 1", data, terms[0] + terms[1]).fit(df="satterthwaite")
    assert fit.sigma_params["var(g)"] == 0
    assert fit.sigma_flags == {"var(g)": "on the boundary"}
    assert_allclose(fit.summary_frame(), gm.OLS.from_formula("y ~ 1", data).fit().summary_frame())
    assert gm.GLS.from_formula("y ~ 1", data, gm.CompoundSymmetry("g")).fit().sigma_params["rho"] < -0.2


def test_no_heterogeneity_gives_the_fixed_effect_fit():
    data, exact = frame().eval("y = y / 10"), gm.Known("v", exact=True)
    random, fixed = (
        gm.GLS.from_formula("y ~ x", data, sigma).fit(df="satterthwaite")
        for sigma in (exact + gm.Identity(), exact)
    )
    assert random.sigma_params.tolist() == [0]
    assert_allclose(random.summary_frame(), fixed.summary_frame())


@pytest.mark.parametrize("ratio", [1e-4, 1, 1e4, 1e9])
def test_balanced_components_match_the_analysis_of_variance(ratio):
    random = np.random.default_rng(3)
    table = random.normal(size=(12, 1)) * np.sqrt(ratio) + random.normal(size=(12, 4000 if ratio < 1 else 5))
    data = {"y": table.ravel(), "g": np.repeat(np.arange(12), table.shape[1])}
    fit = gm.GLS.from_formula("y ~ 1", data, gm.Identity() + gm.RandomIntercept("g")).fit()
    within = table.var(axis=1, ddof=1).mean()
    assert_allclose(
        fit.sigma_params, [within, table.mean(axis=1).var(ddof=1) - within / table.shape[1]], rtol=1e-4
    )
    assert fit.summary_frame()["df"].iloc[0] == pytest.approx(11, rel=1e-2)


def test_kinship_takes_one_eigendecomposition(monkeypatch):
    calls, sizes, eigh, dpotrf = [], [], scipy.linalg.eigh, scipy.linalg.lapack.dpotrf
    monkeypatch.setattr(
        scipy.linalg, "eigh", lambda *args, **kwargs: calls.append(1) or eigh(*args, **kwargs)
    )
    monkeypatch.setattr(
        scipy.linalg.lapack, "dpotrf", lambda a, **kwargs: sizes.append(len(a)) or dpotrf(a, **kwargs)
    )
    assert gm.GLS.from_formula("y ~ x", frame(), STRUCTURES["kinship"]).fit().converged
    assert len(calls) == 1
    assert max(sizes) == 3  # of [X y]'s cross-products, never of Σ


def test_many_crossed_levels():
    random, n = np.random.default_rng(0), 6000
    data = pd.DataFrame({"a": np.arange(n) // 3, "b": (np.arange(n) + random.integers(9, size=n)) // 5})
    data["y"] = random.normal(size=n) + random.normal(size=n)[data["a"]] + random.normal(size=n)[data["b"]]
    fit = gm.GLS.from_formula(
        "y ~ 1", data, gm.Identity() + gm.RandomIntercept("a") + gm.RandomIntercept("b")
    ).fit()
    indicators = [
        scipy.sparse.csr_array((np.ones(n), (np.arange(n), codes)))
        for codes in (np.arange(n), data["a"], data["b"])
    ]
    sigma = sum(v * z @ z.T for v, z in zip(fit.sigma_params, indicators))
    assert fit.llf_reml == pytest.approx(gm.GLS.from_formula("y ~ 1", data, sigma).fit().llf_reml, abs=1e-6)
    c = (sigma - fit.sigma_params.iloc[0] * indicators[0])[:, :4].toarray()
    weights = scipy.sparse.linalg.spsolve(sigma.tocsc(), c)
    prediction = fit.get_prediction(data[:4], conditional=True)
    assert_allclose(prediction.predicted_mean, fit.fittedvalues[:4] + weights.T @ fit.resid)
    assert_allclose(
        prediction.se_mean**2,
        (c[:4] - weights.T @ c).diagonal() + (1 - weights.sum(axis=0)) ** 2 * fit.bse.iloc[0] ** 2,
    )


@pytest.mark.parametrize(
    "sigma", [gm.RandomIntercept("g"), gm.RandomIntercept("g") + gm.RandomIntercept("rater")]
)
def test_intercepts_alone_are_singular(sigma):
    with pytest.raises(gm.SigmaError, match="Identity"):
        gm.GLS.from_formula("y ~ x", frame(), sigma).fit()


def test_a_users_structure_recovers_its_parameters():
    random, lag = np.random.default_rng(0), abs(np.subtract.outer(np.arange(40), np.arange(40)))
    errors = random.multivariate_normal(np.zeros(40), np.exp(-lag / 6) * np.cos(2 * np.pi * lag / 5), 30)
    g, t = np.divmod(np.arange(1200), 40)
    data = pd.DataFrame({"g": g, "t": t, "y": errors.ravel() * (1 + g % 2), "arm": g % 2})
    fit = gm.GLS.from_formula("y ~ 1", data, DampedCycle("t", "g") * gm.VarIdent("arm")).fit()
    limits = fit.sigma_conf_int(0.001)
    assert ((limits["lower"] < [6, 5, 2]) & (limits["upper"] > [6, 5, 2])).all()
    assert (
        len(gm.GLS.from_formula("y ~ 1", data, DampedCycle("t", "g", period=5, by="arm")).fit().sigma_params)
        == 6
    )


@pytest.mark.parametrize(
    "name", [name for name in STRUCTURES if "kinship" not in name and name != "labelled"]
)
def test_check_structure_makes_up_its_own_data(name):
    check_structure(STRUCTURES[name])


@pytest.mark.parametrize(
    ("entries", "fault"),
    [
        (lambda a, b: np.exp(-abs(a.time - b.time) + 0.1 * (a.time - b.time)), "not symmetric"),
        (lambda a, b: 1.0 * (abs(a.time - b.time) < 3), "not positive definite"),
        (lambda a, b: np.exp(-abs(a.time - b.time) / a.time.std()), "differs"),
    ],
)
def test_check_structure_finds_faults(entries, fault):
    @dataclass(frozen=True)
    class Faulty(gm.Structure):
        time: str = gm.column()

        def cov(self, a, b):
            return entries(a, b)

    with pytest.raises(AssertionError, match=fault):
        check_structure(Faulty("t"))


def test_mistakes_in_declaring_a_structure():
    class Undecorated(gm.Structure):
        time: str = gm.column()

    @dataclass(frozen=True)
    class Clashing(gm.Structure):
        features: str = gm.column()

    for sigma, remedy in ((Undecorated(), "@dataclass"), (Clashing("t"), "Rename")):
        with pytest.raises(gm.SigmaError, match=remedy):
            gm.GLS.from_formula("y ~ x", frame(), sigma)
