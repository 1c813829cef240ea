"""Intervals for Σ's parameters and for functions of β, likelihood ratios, and the options of tests."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glsmodels as gm
from tests import dense
from tests.catalogue import fitted, frame, public, tree
from tests.inference import textbook

META = gm.Known("v", exact=True) + gm.Identity()


def test_lme4s_profile_of_slopes():
    fit = gm.GLS.from_formula("Reaction ~ Days + (Days | Subject)", public("lme4", "sleepstudy")).fit("ml")
    limits = fit.sigma_conf_int(method="profile")
    assert_allclose(limits.loc["corr(Intercept, Days|Subject)"], [-0.4814925, 0.6850114], rtol=1e-4)
    sds = np.sqrt(limits.loc[["var(Subject)", "var(Days|Subject)", "var(Identity)"]])
    assert_allclose(sds, [[14.38139, 37.71605], [3.80118, 8.753387], [22.89826, 28.85800]], rtol=1e-4)


def test_lme4s_profile_that_reaches_zero():
    fit = gm.GLS.from_formula("strength ~ 1 + (1 | batch/cask)", public("lme4", "Pastes")).fit("ml")
    sds = np.sqrt(fit.sigma_conf_int(method="profile").loc[["var(batch)", "var(batch:cask)"]])
    assert_allclose(sds, [[0, 2.9465965], [2.1579309, 4.0538031]], rtol=1e-4)


@pytest.mark.parametrize("method", ["wald", "profile"])
def test_a_variance_at_zero_gets_its_profile(method):
    fit = gm.GLS.from_formula("Yield ~ 1 + (1 | Batch)", public("lme4", "Dyestuff2")).fit("ml")
    assert_allclose(fit.sigma_conf_int(method=method).loc["var(Batch)"], [0, 2.0840476**2], rtol=1e-4)
    assert fit.sigma_cov_params().loc["var(Batch)"].isna().all()


@pytest.mark.parametrize(
    ("y", "limits"),
    [([0.1, 0.3, 0.2, 0.15], [0, 0.22386125]), ([0.1, 1.3, -0.7, 0.15], [0.12584474, 5.9868364])],
)
def test_metafors_profile(y, limits):
    fit = gm.GLS.from_formula("y ~ 1", {"y": y, "v": [0.01, 0.05, 0.1, 0.2]}, META).fit()
    assert_allclose(fit.sigma_conf_int(method="profile"), [limits], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "parameter", "fixing"),
    [
        ("ar1-scaled", "rho", lambda value: gm.AR1("visit", "g", rho=value) * gm.VarPower("v")),
        ("ar1-scaled", "power", lambda value: gm.AR1("visit", "g") * gm.VarPower("v", power=value)),
    ],
)
def test_a_limit_is_where_the_likelihood_ratio_test_rejects(name, parameter, fixing):
    fit = fitted(name)
    for limit in fit.sigma_conf_int(0.1, "profile").loc[parameter]:
        held = gm.GLS.from_formula("y ~ x + arm", frame(), fixing(limit)).fit()
        assert_allclose(2 * (fit.llf_reml - held.llf_reml), scipy.special.chdtri(1, 0.1), rtol=1e-4)


def test_the_ends_of_a_range():
    data = public("nlme", "Orthodont").query("Sex == 'Female'")[:24]
    limits = (
        gm.GLS.from_formula("distance ~ age + (age | Subject)", data)
        .fit("ml")
        .sigma_conf_int(method="profile")
    )
    assert limits.loc["corr(Intercept, age|Subject)"].tolist() == [-1, 1]
    assert limits.loc["var(age|Subject)", "lower"] == 0
    assert fitted("ou").sigma_conf_int().loc["alpha", "upper"] == np.inf
    assert fitted("ar1-fixed").sigma_conf_int(method="profile").isna().all(axis=None)
    with pytest.raises(gm.OptionError, match="'wald', 'profile'"):
        fitted("ar1").sigma_conf_int(method="exact")


def test_the_covariance_of_sigmas_parameters():
    data = frame(groups=10)
    fit = gm.GLS.from_formula(
        "y ~ x", data, gm.AR1("visit", "g") * gm.VarPower("v", power=0.5) + gm.RandomIntercept("site")
    ).fit()
    lags, site, g = (abs(np.subtract.outer(*[data[name].to_numpy()] * 2)) for name in ("visit", "site", "g"))

    def sigma(point):
        return point[1] * np.sqrt(np.outer(data["v"], data["v"])) * point[0] ** lags * (g == 0) + point[2] * (
            site == 0
        )

    cov = fit.sigma_cov_params()
    assert not cov["power"].any()
    point = fit.sigma_params.drop("power").to_numpy()
    expected = np.linalg.inv(textbook.observed_information(fit.model.exog, fit.model.endog, sigma, point))
    assert_allclose(cov.drop(index="power", columns="power"), expected, rtol=2e-3)


def test_the_delta_method():
    fit = fitted("nested")
    a, b = fit.params[["Intercept", "x"]]
    table = fit.delta_method(
        lambda p: {"ratio": p["Intercept"] / p["x"], "sum": p["x"] + p["arm[T.b]"]}, alpha=0.1
    )
    gradient = pd.Series({"Intercept": 1 / b, "x": -a / b**2})
    assert_allclose(
        table.loc["ratio", ["se", "df"]], fit.t_test(gradient).summary_frame().iloc[0, 1:3], rtol=1e-6
    )
    assert table.loc["ratio", "estimate"] == a / b
    assert_allclose(table.loc["sum"], fit.t_test("x + arm[T.b]").summary_frame(0.1).iloc[0], rtol=1e-6)
    with pytest.raises(gm.OptionError, match="must return"):
        fit.delta_method(lambda p: "text")


def test_the_delta_method_with_collinear_columns():
    with pytest.warns(gm.EstimabilityWarning):
        fit = gm.OLS.from_formula("y ~ v + x + I(2 * x)", frame()).fit()
    table = fit.delta_method(lambda p: np.exp(p[["v", "x"]]))
    assert_allclose(table.loc["v", "se"], np.exp(fit.params["v"]) * fit.bse["v"], rtol=1e-6)
    assert table.loc["x"].isna().all()


NOISE, SERIAL = gm.Identity(), gm.AR1("visit", "g")


@pytest.mark.parametrize(
    ("small", "large", "dfs"),
    [
        (NOISE, NOISE + gm.RandomIntercept("g"), (0, 1)),
        (SERIAL, SERIAL + gm.RandomIntercept("rater"), (0, 1)),
        (gm.Known("v", exact=True), META, (0, 1)),
        (NOISE, gm.Phylogenetic(tree()[0], model="lambda"), (0, 1)),
        (NOISE + gm.RandomIntercept("g"), NOISE + gm.RandomEffects("visit", "g"), (1, 2)),
        (
            gm.Phylogenetic(tree()[0], model="lambda", lambda_=0.5),
            gm.Phylogenetic(tree()[0], model="lambda"),
            (1,),
        ),
        (NOISE, gm.CompoundSymmetry("g"), (1,)),
        (gm.CompoundSymmetry("g"), SERIAL + gm.RandomIntercept("g"), (1,)),
        (NOISE, NOISE + SERIAL, (2,)),
        (NOISE, NOISE + gm.RandomEffects("visit", "g"), (3,)),
    ],
)
def test_the_reference_of_a_likelihood_ratio(small, large, dfs):
    with warnings.catch_warnings(action="ignore", category=gm.GLSWarning):
        fits = [gm.GLS.from_formula("y ~ x", frame(), sigma).fit() for sigma in (small, large)]
    row = gm.compare(*fits).iloc[1]
    tails = [scipy.special.chdtrc(df, row["statistic"]) if df else 0 for df in dfs]
    assert_allclose([row["pvalue"], gm.compare(*fits[::-1])["pvalue"].iloc[1]], np.mean(tails))
    assert ("mixture" in row["reference"]) == (len(dfs) == 2)


def test_a_variance_estimated_at_zero_is_no_evidence():
    fits = [
        gm.GLS.from_formula(f, public("lme4", "Dyestuff2")).fit()
        for f in ("Yield ~ 1", "Yield ~ 1 + (1 | Batch)")
    ]
    assert gm.compare(*fits)["pvalue"].iloc[1] == 1


def test_a_bootstrap_gives_the_exact_f_tests_p_value():
    small, large = (gm.OLS.from_formula(f, frame()[:7]).fit() for f in ("y ~ 1", "y ~ x + v + t"))
    row = gm.compare(large, small, bootstrap=300, seed=0).iloc[1]
    assert row["reference"] == "bootstrap"
    assert abs(row["pvalue"] - large.f_pvalue) < 3 * np.sqrt(large.f_pvalue * (1 - large.f_pvalue) / 300)


@pytest.mark.parametrize("use_t", [True, False])
def test_statsmodels_options(use_t):
    data = frame()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data["site"]}, "use_t": use_t}
    ours, theirs = (own("y ~ x + v", data).fit(**options) for own in (gm.OLS.from_formula, smf.ols))
    cov = theirs.cov_HC3
    for call in (
        lambda fit: fit.t_test("v").pvalue,
        lambda fit: fit.t_test("v", cov_p=cov, use_t=not use_t).pvalue,
        lambda fit: fit.f_test("x, v").pvalue,
        lambda fit: fit.f_test("x, v", cov_p=cov).pvalue,
        lambda fit: fit.wald_test("x, v", cov_p=cov, scalar=True).pvalue,
        lambda fit: fit.cov_params(np.tri(3)),
    ):
        assert_allclose(call(ours), call(theirs))
    assert_allclose(ours.cov_params(column=[2, 0], cov_p=cov), cov[np.ix_([2, 0], [2, 0])])
    assert ours.cov_params(column="x") == pytest.approx(ours.bse["x"] ** 2)


def test_a_precise_estimate_prints_its_digits():
    fit = gm.OLS.from_formula("y ~ 1", {"y": 10973731.56816 + np.array([-1e-3, 0, 1e-3])}).fit()
    assert "10973731.568" in repr(fit.t_test("Intercept"))


def test_an_observation_under_a_negative_correlation():
    random, g = np.random.default_rng(0), np.repeat(np.arange(20), 4)
    y = random.normal(size=(20, 4))
    data = pd.DataFrame({"g": g, "y": (y - 0.4 * y.mean(axis=1)[:, None]).ravel()})[:-1]
    fit = gm.GLS.from_formula("y ~ 1", data, gm.CompoundSymmetry("g", rho=-0.3)).fit()
    sigma = fit.scale * (1.3 * np.eye(80) - 0.3 * np.equal.outer(g, g))
    variance = dense.blup(fit.model.exog, fit.model.endog, sigma, np.ones((1, 1)))[1]
    with pytest.warns(gm.EstimabilityWarning, match="one more row"):
        errors = fit.get_prediction({"g": [19, 0]}, conditional=True).se_obs
    assert_allclose(errors, [np.sqrt(variance[0]), np.nan])


def test_the_means_interval_needs_no_variance_of_new_rows():
    data = frame()
    prediction = gm.GLS.from_formula("y ~ x", data, np.diag(data["v"])).fit().get_prediction({"x": [1.0]})
    assert list(prediction.summary_frame()) == ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
    with pytest.raises(gm.GLSError, match="sigma="):
        prediction.conf_int(obs=True)
