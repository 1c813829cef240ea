"""Absorbing a factor gives the regression on its dummies."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.linalg import schur

from ..catalogue import STRUCTURES, frame, public

SLOPES = ["x", "v"]
DATA = frame(groups=16)


def pair(factors, data=DATA, sigma=None, method="reml", slopes="x + v", **options):
    """The absorbed fit, and the one with dummies."""
    dummies = " + ".join(f"C({name})" for name in factors.split(" + "))
    absorbed = gm.GLS.from_formula(f"y ~ {slopes} | {factors}", data, sigma).fit(method, **options)
    with warnings.catch_warnings(action="ignore", category=gm.EstimabilityWarning):
        return absorbed, gm.GLS.from_formula(f"y ~ {dummies} + {slopes}", data, sigma).fit(method, **options)


def assert_same(absorbed, dummies, tolerance=1e-9):
    names = absorbed.params.index
    assert_allclose(absorbed.summary_frame(), dummies.summary_frame().loc[names], 100 * tolerance, tolerance)
    for name in (
        "llf",
        "llf_reml",
        "aic",
        "bic",
        "scale",
        "df_resid",
        "df_model",
        "rsquared",
        "rsquared_adj",
    ):
        assert_allclose(getattr(absorbed, name), getattr(dummies, name), 10 * tolerance, err_msg=name)
    for name in ("resid", "fittedvalues", "wresid", "sigma_params"):
        assert_allclose(getattr(absorbed, name), getattr(dummies, name), atol=10 * tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("name", "factors", "method"),
    [
        ("identity", "g", "reml"),
        ("identity", "visit + g + rater", "ml"),
        ("column", "g + visit", "reml"),
        ("ident", "g + visit", "reml"),
        ("power-fitted", "site + visit", "reml"),
        ("meta", "rater + visit", "reml"),
        ("ar1-groups", "g", "ml"),
        ("ar1-groups", "visit + site", "reml"),
        ("ar1-groups", "site + visit + rater", "two-step"),
        ("ar1-scaled", "visit", "reml"),
        ("symmetry", "rater + visit", "reml"),
        ("toeplitz", "rater", "ml"),
        ("antedependence", "site + rater", "reml"),
        ("antedependence", "rater", "ml"),
        ("slopes", "visit", "reml"),
        ("ar1", "site + rater", "reml"),
        ("ar1-fixed", "g + visit", "reml"),
        ("crossed", "visit", "reml"),
        ("spatial", "g", "reml"),
        ("brownian", "rater", "reml"),
        ("labelled", "g + rater", "reml"),
    ],
)
def test_absorbing_equals_dummies_under_each_sigma(name, factors, method):
    df = "residual" if method == "two-step" else "satterthwaite"
    absorbed, dummies = pair(factors, DATA, STRUCTURES[name], method, df=df)
    assert_same(absorbed, dummies, 1e-5 if len(absorbed.sigma_params) else 1e-9)


@pytest.mark.parametrize("options", [{"df": "kenward-roger"}, {"df": "auto"}, {"information": "expected"}])
def test_small_sample_tests_allow_for_the_effects(options):
    assert_same(*pair("g + visit", frame(groups=6), gm.VarIdent("arm"), **options), 1e-4)


def movers(workers, firms, seed=0, moves=0.15):
    random = np.random.default_rng(seed)
    spells = np.cumsum(random.random((workers, 4)) < moves, axis=1)
    firm = np.take_along_axis(random.integers(firms, size=(workers, 5)), spells, axis=1).ravel()
    data = pd.DataFrame(
        {"worker": np.arange(workers).repeat(4), "firm": firm, "year": np.tile(range(4), workers)}
    )
    data["x"], data["v"] = random.normal(size=len(data)) + firm % 3, random.uniform(1, 3, len(data))
    data["y"] = data["x"] + np.sin(firm) + np.cos(data["worker"]) + random.normal(size=len(data))
    return data.sample(frac=0.8, random_state=seed)


@pytest.mark.parametrize("limits", [{}, {"FEW_LEVELS": 0}, {"FEW_LEVELS": 0, "DENSE_LEVELS": 0}])
@pytest.mark.parametrize("sigma", [None, "v", gm.AR1("year", "worker")], ids=str)
def test_singletons_and_unconnected_parts(sigma, limits, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(schur, name, value)
    data = movers(40, 30)
    absorbed, dummies = pair("firm + worker", data, sigma, df="satterthwaite")
    assert absorbed.df_resid > len(data) - 2 - data["worker"].nunique() - data["firm"].nunique() + 1
    assert_same(absorbed, dummies, 1e-5 if len(absorbed.sigma_params) else 1e-9)


@pytest.mark.parametrize("sigma", [None, gm.AR1(rho=0.4)], ids=["a head", "no head"])
def test_iterated_effects_have_the_same_references(sigma, monkeypatch):
    data = movers(40, 30)
    data = pd.concat(
        [data, data.assign(worker=data["worker"] + 100, firm=-1 - data["firm"], year=data["year"] + 9)]
    )
    model = gm.GLS.from_formula("y ~ x + v | firm + worker + year", data.reset_index(), sigma)
    direct = model.fit()
    monkeypatch.setattr(schur, "FEW_LEVELS", 0)
    monkeypatch.setattr(schur._Pivoted, "solve", None)  # nor may the direct factor come to their aid
    pd.testing.assert_frame_equal(model.fit().absorbed_effects(), direct.absorbed_effects(), atol=1e-8)


def sparse_slopes(data, factors):
    """Least squares on sparse dummies, less the first level of each later factor."""
    dummies = [scipy.sparse.csc_array(np.ones((len(data), 1)))]
    for name in factors:
        codes = pd.factorize(data[name])[0]
        dummies.append(scipy.sparse.csc_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))[:, 1:])
    x = scipy.sparse.hstack([scipy.sparse.csc_array(data[SLOPES]), *dummies], format="csc")
    return scipy.sparse.linalg.spsolve((x.T @ x).tocsc(), x.T @ data["y"].to_numpy())[:2]


@pytest.mark.parametrize("shift", [0, 1e4])
def test_a_long_chain_of_firms(shift):
    random, row = np.random.default_rng(0), np.arange(6000)
    data = pd.DataFrame({"worker": row // 4, "firm": (row + 2) // 4, "v": random.normal(size=len(row))})
    data["x"] = random.normal(size=len(row)) + np.sin(row / 500)
    data["y"] = data["x"] + np.cos(row / 900) + random.normal(size=len(row))
    fit = gm.OLS.from_formula("y ~ x + v | worker + firm", data.assign(x=data["x"] + shift)).fit()
    assert_allclose(fit.params, sparse_slopes(data, ["worker", "firm"]), 1e-9)
    assert fit.df_resid == 6000 - 2 - 3000
    leverage = fit.get_prediction(data[:3].assign(x=data["x"] + shift)).var_pred_mean / fit.scale
    assert_allclose(leverage, fit.get_influence().hat_matrix_diag[:3], 1e-6)
    assert_allclose(fit.ssr, np.square(fit.resid).sum(), 1e-11)
    assert abs(fit.resid.groupby(data["firm"]).sum()).max() < 1e-8


def test_a_redundant_third_factor_follows_fixests_rule():
    three, two = (gm.OLS.from_formula(f"y ~ x | g + visit{more}", DATA).fit() for more in (" + site", ""))
    assert_allclose(three.params, two.params, 1e-10)
    assert three.df_resid == two.df_resid - (DATA["site"].nunique() - 1)
    assert "fixest's rule" in str(three.summary())


def test_a_redundant_third_factor_leaves_the_restricted_likelihood_alone(monkeypatch):
    def fitted(factors):
        return gm.GLS.from_formula(f"y ~ x | {factors}", DATA, gm.VarIdent("arm")).fit().sigma_params

    expected = fitted("g + visit")
    assert_allclose(fitted("g + visit + site"), expected, 1e-5)
    monkeypatch.setattr(schur, "DENSE_LEVELS", 0)
    data = DATA.assign(late=DATA["visit"] > 2)
    three = gm.GLS.from_formula("y ~ x | g + visit + late", data, gm.VarIdent("arm")).fit()
    assert_allclose(three.sigma_params, expected, 1e-5)


def test_more_effects_than_rows():
    with pytest.warns(gm.EstimabilityWarning):
        assert gm.OLS.from_formula("y ~ x | t + g + visit", DATA).fit().df_resid == 0
    with pytest.raises(gm.DataError, match="fits all"):
        gm.GLS.from_formula("y ~ x | t", DATA, gm.AR1("visit", "g")).fit()


def test_a_nearly_singular_sigma_is_refused():
    nearly = np.ones((len(DATA),) * 2) + 1e-14 * np.eye(len(DATA))
    with pytest.raises(gm.SigmaError, match="singular"):
        gm.GLS.from_formula("y ~ x | g", DATA, nearly).fit()


def test_a_variance_that_follows_the_effects_alone():
    sigma = gm.VarPower(power=2.0)
    absorbed, dummies = (
        gm.GLS.from_formula(formula, DATA, sigma).fit()
        for formula in ("y ~ 1 | g + visit", "y ~ C(g) + C(visit)")
    )
    assert_allclose(absorbed.fittedvalues, dummies.fittedvalues, 1e-6)


def test_matches_fixest():
    formula = "log(emp) ~ log(wage) + log(capital) | firm + year"
    fit = gm.OLS.from_formula(formula, public("plm", "EmplUK")).fit()
    assert_allclose(fit.params, [-0.27314822842164, 0.564803599268032], 1e-9)
    assert_allclose([fit.rsquared, fit.rsquared_within], [0.9921680358810, 0.4515509258053], 1e-9)
    assert_allclose(fit.llf, 734.612686263385, 1e-10)


@pytest.mark.parametrize("sigma", [None, gm.AR1("visit", "g")], ids=str)
def test_a_regressor_that_the_factors_span_is_nan(sigma):
    data = DATA.assign(age=1e3 * np.sin(DATA["g"]) + DATA["visit"] / 3, w=1e5 * np.cos(DATA["g"]) - DATA["x"])
    clean = gm.GLS.from_formula("y ~ x + v | g + visit", data, sigma).fit()
    with pytest.warns(gm.EstimabilityWarning, match="'age' are collinear with the effects of 'g', 'visit'"):
        fit = gm.GLS.from_formula("y ~ age + x + v | g + visit", data, sigma).fit()
    assert np.isnan(fit.params["age"]) and fit.df_resid == clean.df_resid
    assert_allclose(fit.bse[SLOPES], clean.bse, 1e-6)
    assert_allclose(fit.predict(data), clean.fittedvalues, 1e-6)
    with pytest.warns(gm.EstimabilityWarning, match="'x', 'w'"):
        fit = gm.GLS.from_formula("y ~ x + w + v | g + visit", data, sigma).fit()
    assert_allclose(fit.t_test("x - w").effect, clean.params["x"], 1e-6)


@pytest.mark.parametrize(
    ("workers", "firms", "sigma"), [(2000, 500, None), (40, 5, gm.AR1("year", "worker"))]
)
def test_units_and_offsets_do_not_matter(workers, firms, sigma):
    data = movers(workers, firms, moves=0.3)
    data = data.assign(y=np.round(data["y"] * 64) / 64, x=np.round(data["x"] * 64) / 64)
    far = data.assign(y=data["y"] + 1e9, x=data["x"] + 1.7e9, v=data["v"] * 1e-12)
    fits = [gm.GLS.from_formula("y ~ x + v | worker + firm", own, sigma).fit() for own in (data, far)]
    assert_allclose(fits[0].tvalues, fits[1].tvalues, 1e-5)
    assert_allclose(fits[0].resid, fits[1].resid, atol=1e-5)
    assert_allclose(fits[0].summary_frame()["df"], fits[1].summary_frame()["df"], 1e-4)


def test_a_perfect_fit_has_no_tests():
    with pytest.warns(gm.EstimabilityWarning, match="perfect"):
        fit = gm.OLS.from_formula("I(x / 3 + 1e3 * g / 7 + visit) ~ x | g + visit", DATA).fit()
    assert fit.pvalues.isna().all()


def test_factors_alone():
    fit = gm.OLS.from_formula("y ~ 1 | g", DATA).fit()
    assert_allclose(fit.absorbed_effects()["estimate"], DATA.groupby("g")["y"].mean())
    assert "Absorbed" in str(fit.summary())


@pytest.mark.parametrize("factors", ["visit + g", "g + rater + visit"])
def test_effects_are_the_coefficients_of_the_dummies(factors):
    fit = gm.WLS.from_formula(f"y ~ x | {factors}", DATA, "v").fit()
    terms = " + ".join(f"C({name})" for name in factors.split(" + "))
    dummies = gm.WLS.from_formula(f"y ~ 0 + {terms} + x", DATA, "v").fit().params.drop("x")
    effects = fit.absorbed_effects()
    assert effects["factor"].unique().tolist() == factors.split(" + ")
    assert_allclose(effects.query("estimate != 0")["estimate"], dummies, 1e-9)
    with pytest.raises(gm.OptionError, match="absorbed factors"):
        gm.OLS.from_formula("y ~ x", DATA).fit().absorbed_effects()


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize("sigma", [None, gm.AR1("visit", "g", rho=0.5)], ids=str)
def test_predictions(sigma, conditional):
    new = DATA.drop_duplicates("g").assign(visit=6, x=0.3)
    absorbed, dummies = (
        fit.get_prediction(new, conditional=conditional).summary_frame()
        for fit in pair("g + rater", DATA, sigma)
    )
    assert_allclose(absorbed, dummies, 1e-8)


def test_new_or_unconnected_levels_are_not_predicted():
    data = DATA.assign(period=DATA["visit"] + 10 * (DATA["g"] > 7))
    fit = pickle.loads(pickle.dumps(gm.OLS.from_formula("y ~ x | g + period", data).fit()))
    with pytest.warns(gm.EstimabilityWarning, match="g has levels.*99"):
        assert fit.predict({"x": 0, "g": [1, 99, None], "period": 2}).isna().tolist() == [False, True, True]
    with pytest.warns(gm.EstimabilityWarning, match="No fitted rows connect"):
        assert fit.predict({"x": 0, "g": [1, 9], "period": 2}).isna().tolist() == [False, True]


def test_arrays_and_constraints():
    model = gm.OLS(DATA["y"], DATA[SLOPES], absorb=DATA[["g", "visit"]])
    fit = model.fit_constrained("x + v = 1")
    substituted = gm.OLS.from_formula("I(y - v) ~ I(x - v) | g + visit", DATA).fit()
    assert_allclose(fit.summary_frame().loc["x"], substituted.summary_frame().iloc[0], 1e-9)


def test_comparisons_know_which_mean_holds_which():
    formulas = ("y ~ x | site", "y ~ x + C(visit) | g", "y ~ x + v | g + visit", "y ~ x + v | rater + visit")
    table = gm.compare(*(gm.OLS.from_formula(formula, DATA).fit() for formula in formulas))
    assert table["pvalue"].notna().tolist() == [False, True, True, False]


@pytest.mark.parametrize("sigma", ["v", gm.AR1("year", "worker")], ids=str)
def test_partitions(sigma):
    data, formula = movers(40, 8), "y ~ x | worker + firm"
    lazy, whole = (gm.GLS.from_formula(formula, own, sigma).fit() for own in (dd.from_pandas(data, 3), data))
    assert_allclose(lazy.summary_frame(), whole.summary_frame(), 1e-5)
    assert_allclose([lazy.llf_reml, lazy.rsquared], [whole.llf_reml, whole.rsquared], 1e-7)
    assert_allclose(lazy.absorbed_effects()["estimate"], whole.absorbed_effects()["estimate"], atol=1e-6)
    assert_allclose(lazy.resid.compute().loc[data.index], whole.resid, atol=1e-6)
    assert_allclose(
        lazy.predict(dd.from_pandas(data, 2)).compute().loc[data.index], whole.fittedvalues, atol=1e-6
    )


def test_a_model_counts_its_absorbed_effects():
    absorbed, dummies = pair("g + visit")
    assert (absorbed.model.df_model, absorbed.model.df_resid) == (dummies.df_model, dummies.df_resid)


def test_integrated_means_and_predictions_equal_those_with_dummies():
    data = frame(groups=5, kept=0.9)
    fits = pair("rater", data, gm.AR1("visit", "g"), slopes="x + arm")
    new = data[:3].assign(visit=6)
    for ask in (lambda fit: fit.marginal_means("arm"), lambda fit: fit.get_prediction(new, conditional=True)):
        ours, theirs = (ask(fit).summary_frame().select_dtypes("number") for fit in fits)
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-9)
    assert "integrated" in str(fits[0].summary())


def test_effects_that_leave_no_residual_are_refused():
    data = pd.DataFrame(
        {"g": [0, 0, 1, 1], "x": [1, 2, 4, 3.0], "w": [0, 1, 0, 5.0], "y": [1, 5, 2, 2.5], "v": 1.0}
    )
    model = gm.GLS.from_formula("y ~ x + w | g", data, gm.Known("v", exact=True) + gm.Identity())
    with pytest.raises(gm.DataError, match="exactly with 4 coefficients"):
        model.fit()


def test_a_new_rows_variance_follows_its_fitted_value_with_the_effects():
    ours, theirs = (
        fit.get_prediction(DATA[:5].assign(x=1.0)).se_obs for fit in pair("site", sigma=gm.VarExp(rate=0.1))
    )
    assert_allclose(ours, theirs, rtol=1e-5)
