"""Random effects: against the dense formulas, lme4 and nlme."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import frame, public, tree


def fit(formula, data, sigma=None, method="reml", **options):
    return gm.GLS.from_formula(formula, data, sigma).fit(method, **options)


@pytest.fixture(scope="module")
def sleep():
    return public("lme4", "sleepstudy")


def test_sleepstudy_is_lme4s(sleep):
    found = fit("Reaction ~ Days + (Days | Subject)", sleep, df="satterthwaite")
    assert_allclose(found.params, [251.4051, 10.46729], rtol=1e-6)
    assert_allclose(found.bse, [6.8246, 1.54579], rtol=1e-4)
    assert -2 * found.llf_reml == pytest.approx(1743.6283, abs=1e-4)
    assert_allclose(found.summary_frame()["df"], 17, rtol=1e-5)
    table = found.variance_components()
    assert table[["group", "term"]].values.tolist() == [
        ["Subject", "Intercept"],
        ["Subject", "Days"],
        ["Residual", ""],
    ]
    assert_allclose(table["sd"], [24.7407, 5.9221, 25.5918], rtol=1e-4)
    assert table["corr[Intercept]"][1] == pytest.approx(0.06555, abs=1e-4)
    assert table["levels"][0] == 18
    assert table["share"].isna().all()
    first = found.ranef().query("level == 308")
    assert_allclose(first[["estimate", "se"]], [[2.2586, 12.0709], [9.1990, 2.3048]], rtol=2e-4)
    assert found.fitted_conditional[0] == pytest.approx(253.6637, abs=1e-3)
    assert_allclose(found.fitted_conditional + found.resid_conditional, sleep["Reaction"])
    assert list(found.sigma_params.index[:3]) == [
        "var(Subject)",
        "var(Days|Subject)",
        "corr(Intercept, Days|Subject)",
    ]


def test_spellings_of_independent_effects_agree(sleep):
    short = fit("Reaction ~ Days + (Days || Subject)", sleep)
    long = fit("Reaction ~ Days + (1 | Subject) + (0 + Days | Subject)", sleep)
    assert -2 * short.llf_reml == pytest.approx(1743.6693, abs=1e-4)
    assert_allclose(long.sigma_params[short.sigma_params.index], short.sigma_params, rtol=1e-5)
    keys = ["term", "level"]
    assert_allclose(*(f.ranef().sort_values(keys)[["estimate", "se"]] for f in (short, long)), rtol=1e-4)


def test_shares_are_intraclass_correlations():
    found = fit("diameter ~ 1 + (1 | plate) + (1 | sample)", public("lme4", "Penicillin"))
    variances = np.array([0.71691, 3.73092, 0.30242])  # lme4
    assert_allclose(found.variance_components()["variance"], variances, rtol=1e-4)
    assert_allclose(found.variance_components()["share"], variances / variances.sum(), rtol=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(86_400, 1.6e9), (1, 2000), (1e-6, 0)])
def test_units_and_origins_do_not_matter(sleep, unit, origin):
    moved = sleep.assign(t=sleep["Days"] * unit + origin, s=sleep["Days"] * unit)
    for term, same in (("(t | Subject)", "(Days | Subject)"), ("(s || Subject)", "(Days || Subject)")):
        got, wanted = (fit(f"Reaction ~ Days + {own}", moved) for own in (term, same))
        assert got.llf_reml == pytest.approx(wanted.llf_reml, abs=1e-6)
        assert_allclose(got.summary_frame(), wanted.summary_frame(), rtol=1e-4, atol=1e-12)


def test_the_order_of_terms_does_not_matter():
    terms = [gm.RandomEffects("v", "g"), gm.RandomIntercept("rater"), gm.Identity()]
    first, second = (fit("y ~ x", frame(60), a + b + c) for a, b, c in (terms, terms[::-1]))
    assert_allclose(first.bse, second.bse, rtol=1e-5)
    assert_allclose(first.sigma_params, second.sigma_params[first.sigma_params.index], rtol=1e-4)


def test_a_singular_optimum_is_reached_and_flagged():
    random = np.random.default_rng(3)
    g, t = np.divmod(np.arange(48), 6)
    data = pd.DataFrame({"g": g, "t": t, "y": random.normal(size=8)[g] * (1 + t) + random.normal(size=48)})
    found = fit("y ~ t + (t | g)", data)
    assert found.converged
    assert abs(found.sigma_params["corr(Intercept, t|g)"]) == pytest.approx(1, abs=1e-12)
    assert found.sigma_flags == {"corr(Intercept, t|g)": "on the boundary"}
    assert np.isfinite(found.pvalues).all()


def test_no_variance_at_all_is_ordinary_least_squares():
    g, t = np.divmod(np.arange(40), 4)
    data = pd.DataFrame({"g": g, "t": t, "y": t + np.array([1, -1, -1, 1])[t] * (g - 4.5)})
    found = fit("y ~ t + (t | g)", data)
    assert_allclose(found.bse, fit("y ~ t", data).bse, rtol=1e-8)
    assert found.sigma_params["var(g)"] == found.sigma_params["var(t|g)"] == 0
    assert found.sigma_flags["var(t|g)"] == "on the boundary"
    assert not found.ranef()["estimate"].round(8).any()


@pytest.mark.parametrize(
    "sigma",
    [
        gm.Identity() + gm.RandomEffects("v", "g") + gm.RandomIntercept("rater"),
        gm.AR1("t") + gm.RandomEffects("v", "g"),
        gm.AR1("visit", "g") + gm.RandomEffects("v", "g") + gm.RandomIntercept("rater"),
        gm.Phylogenetic(tree()[0], "kin") + gm.Identity() + gm.RandomEffects("v", "g"),
        gm.VarIdent("arm") + gm.RandomEffects("v", "g", correlated=False),
    ],
    ids=str,
)
@pytest.mark.parametrize("long_block", [0, 1000])
@pytest.mark.filterwarnings("ignore::glsmodels.BoundaryWarning")
def test_predicted_effects_are_the_conditional_distribution(sigma, long_block, monkeypatch):
    monkeypatch.setattr("glsmodels.solvers.effects.LONG_EFFECTS_BLOCK", long_block)
    data = frame()
    found = fit("y ~ x", data, sigma)
    params = found.sigma_params
    sd = np.sqrt(params[["var(g)", "var(v|g)"]].to_numpy())
    psi = np.outer(sd, sd) * np.where(np.eye(2), 1, params.get("corr(Intercept, v|g)", 0))
    z = np.hstack([(data[["g"]].to_numpy() == g) * np.c_[np.ones(len(data)), data["v"]] for g in range(30)])
    prior = np.kron(np.eye(30), psi)
    gain = prior @ z.T @ np.linalg.inv(found.sigma_matrix())
    table = found.ranef().query("group == 'g'")
    assert_allclose(table["estimate"], gain @ found.resid, rtol=1e-5, atol=1e-8)
    assert_allclose(table["se"] ** 2, np.diag(prior - gain @ z @ prior), rtol=1e-5, atol=1e-8)


def test_studies_are_shrunk_towards_their_mean():
    v = np.array([0.02, 0.3, 0.1, 0.05, 0.2, 0.08])
    data = pd.DataFrame({"y": [0.1, 1.4, -0.6, 0.7, 0.2, 1.0], "v": v}, list("abcdef"))
    found = fit("y ~ 1", data, gm.Known("v", exact=True) + gm.Identity())
    tau2, table = found.sigma_params.iloc[0], found.ranef()
    assert table["level"].tolist() == list("abcdef")
    assert_allclose(table["estimate"], tau2 / (tau2 + v) * found.resid)
    assert_allclose(table["se"] ** 2, tau2 * v / (tau2 + v))
    assert_allclose(found.fitted_conditional, found.params.iloc[0] + table["estimate"])


def test_each_level_of_by_has_its_own_groups():
    data = frame(60)
    found = fit("y ~ 0 + arm", data, gm.Identity(by="arm") + gm.RandomEffects("v", "g", by="arm"))
    alone = fit("y ~ 1 + (v | g)", data.query("arm == 'b'"))
    own = found.ranef().query("group == 'g[b]'")
    assert_allclose(own[["estimate", "se"]], alone.ranef()[["estimate", "se"]], rtol=1e-3, atol=1e-5)


def test_new_groups_get_no_effect_and_all_the_variance(sleep):
    lost = sleep.assign(Reaction=sleep["Reaction"].where(sleep["Subject"] != 308))
    found = fit("Reaction ~ Days + (Days | Subject)", lost)
    new = pd.DataFrame({"Days": [3, 3, 3], "Subject": [308, 1, 309]})
    marginal, conditional = found.get_prediction(new), found.get_prediction(new, conditional=True)
    assert_allclose(conditional.predicted_mean[:2], marginal.predicted_mean[:2])
    assert_allclose(conditional.se_obs[:2], marginal.se_obs[:2])
    assert conditional.predicted_mean[2] == pytest.approx(found.fitted_conditional[13])


def test_terms_take_factors_transforms_and_the_callers_functions():
    def halved(values):
        return values / 2

    data = frame(60).assign(late=lambda d: np.where(d["visit"] > 1, "yes", "no"))
    by_factor = gm.GLS.from_formula("y ~ x + (0 + late | g)", data).fit()
    assert by_factor.llf_reml == pytest.approx(fit("y ~ x + (late | g)", data).llf_reml, abs=1e-6)
    assert set(by_factor.ranef()["term"]) == {"late[no]", "late[yes]"}
    own = gm.GLS.from_formula("y ~ x + (halved(center(v)) | g)", data).fit()
    assert_allclose(own.predict(data[:3], conditional=True), own.fitted_conditional[:3])
    assert_allclose(own.fitted_conditional, fit("y ~ x + (v | g)", data).fitted_conditional, rtol=1e-5)


def test_rows_without_a_slope_are_dropped():
    data = frame().assign(v=lambda d: d["v"].mask(d["t"] % 9 == 0))
    assert_allclose(*(fit("y ~ x + (v | g)", own).bse for own in (data, data.dropna())))


def test_partitions_give_the_same_fit():
    data, formula = frame(90), "y ~ x + (v | site) + (1 | site:g)"
    whole, parted = fit(formula, data), fit(formula, dd.from_pandas(data, 3))
    assert_allclose(parted.bse, whole.bse, rtol=1e-5)
    keys = ["group", "level", "term"]
    assert_allclose(
        *(f.ranef().sort_values(keys)[["estimate", "se"]] for f in (parted, whole)), rtol=1e-4, atol=1e-6
    )
    assert parted.variance_components()["levels"].equals(whole.variance_components()["levels"])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [("y ~ x + (1 | one)", "one has one level"), ("y ~ x + (v + I(2 * v) | g)", "collinear")],
)
def test_terms_that_cannot_be_estimated_are_refused(formula, cause):
    with pytest.raises(gm.SigmaError, match=cause):
        fit(formula, frame().assign(one=1))


@pytest.mark.parametrize("term", ["(1 | t)", "(visit | g)"])
def test_as_many_effects_as_rows_are_not_identified(term):
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = fit(f"y ~ x + {term}", frame(40, 2, kept=1))
    assert "not identified" in found.sigma_flags.values()
    assert any(issubclass(own.category, gm.EstimabilityWarning) for own in caught)


def test_ranef_needs_random_effects():
    with pytest.raises(gm.OptionError, match="no random effects"):
        fit("y ~ x", frame(), gm.AR1("t")).ranef()


def test_effects_that_a_variance_function_scales():
    data = frame().assign(size=lambda d: 2.0 + d["g"] % 4)
    sigma = gm.Identity() + gm.RandomIntercept("g") * gm.VarPower("size", power=0.7)
    result = gm.GLS.from_formula("y ~ x", data, sigma).fit()
    variance = result.sigma_params["var(g*VarPower)"]
    z = np.eye(30)[data["g"]] * data[["size"]].to_numpy() ** 0.7
    gain = variance * np.linalg.solve(np.asarray(result.sigma_matrix()), z).T
    effects = result.ranef().sort_values("level")
    assert_allclose(effects["estimate"], gain @ result.resid)
    assert_allclose(effects["se"] ** 2, variance * (1 - np.diag(gain @ z)))
