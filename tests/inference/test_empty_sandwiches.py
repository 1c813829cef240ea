"""Sandwiches that are empty or negative in some direction."""

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import frame
from .test_sandwiches import quietly, robust


def two_clusters(offset=0.0):
    g, t = np.divmod(np.arange(20), 10)
    y = offset + np.random.default_rng(0).normal(size=20)
    return pd.DataFrame({"g": g, "t": t, "treated": 1 * ((g == 1) & (t > 4)), "y": y})


@pytest.mark.parametrize("cov_type", ["cluster", "CR2", "cluster-jk"])
@pytest.mark.parametrize("formula", ["y ~ treated + C(g) + C(t)", "y ~ treated | g + t"])
@pytest.mark.parametrize("offset", [0, 1e11])
def test_two_clusters_with_dummies_have_no_test(cov_type, formula, offset):
    with pytest.warns(gm.EstimabilityWarning, match="empty"):
        fit = gm.OLS.from_formula(formula, two_clusters(offset)).fit(
            df="residual", cov_type=cov_type, cov_kwds={"groups": "g"}
        )
    assert np.isfinite(fit.params).all()
    assert fit.summary_frame().loc["treated", ["se", "pvalue", "lower"]].isna().all()
    assert np.isnan(fit.cov_params().loc["treated", "treated"])


@pytest.mark.parametrize("formula", ["y ~ 0 + level", "y ~ level", "y ~ level | g"])
def test_a_level_with_one_row(formula):
    data = frame().assign(level=lambda d: np.where(d["t"] == 7, "c", np.where(d["t"] % 2, "a", "b")))
    model = gm.OLS.from_formula(formula, data)
    for cov_type in ("HC0", "HC1", "HAC"):
        with pytest.warns(gm.EstimabilityWarning, match="1 of the coefficients.*one row"):
            fit = model.fit(cov_type=cov_type)
        assert np.isnan(fit.bse.iloc[-1])
        assert (fit.bse.iloc[:-1] > 0.05).all()
    assert 0.9 < model.fit(cov_type="HC3").bse.iloc[-1] / model.fit().bse.iloc[-1] < 1.3


@pytest.mark.parametrize("formula", ["y ~ x + C(g) + C(visit) + treated", "y ~ x + treated | g + visit"])
def test_one_treated_cluster_has_no_test_and_other_slopes_keep_theirs(formula):
    data = frame(kept=1).eval("treated = 1 * ((g == 3) & (visit > 2))")
    with pytest.warns(gm.EstimabilityWarning, match="one cluster"):
        fit = robust(gm.OLS.from_formula(formula, data), "cluster", groups="g", use_correction=False)
    theirs = smf.ols("y ~ x + C(g) + C(visit) + treated", data).fit(
        cov_type="cluster", cov_kwds={"groups": data["g"], "use_correction": False}
    )
    assert np.isnan(fit.pvalues["treated"])
    assert fit.bse["x"] == pytest.approx(theirs.bse["x"])
    with pytest.warns(gm.EstimabilityWarning, match="only 1 of its 2"):
        assert np.isnan(fit.f_test("x, treated").pvalue)


@pytest.mark.parametrize(("cov_type", "keywords"), [("driscoll-kraay", {}), ("PCSE", {"groups": "g"})])
def test_period_dummies_have_no_test(cov_type, keywords):
    with pytest.warns(gm.EstimabilityWarning, match="one period"):
        fit = robust(
            gm.OLS.from_formula("y ~ x + C(visit)", frame(kept=1)), cov_type, time="visit", **keywords
        )
    assert fit.bse.isna().tolist() == [True] * 5 + [False]


def test_a_combination_may_be_empty_though_no_coefficient_is():
    fit = robust(gm.OLS.from_formula("y ~ x + east", frame()), "cluster", groups="arm")
    null = scipy.linalg.null_space(fit.cov_params(), 1e-10).T
    with pytest.warns(gm.EstimabilityWarning, match="2 of these estimates"):
        assert np.isnan(fit.t_test(null).sd).all()


def test_a_negative_variance_is_none():
    with pytest.warns(gm.EstimabilityWarning) as caught:
        fit = robust(gm.OLS([1, -1, 2, -2, 1, 0], np.ones((6, 1))), "HAC", maxlags=1, kernel="uniform")
    assert "negative" in str(caught[0].message)
    assert np.isnan([fit.bse, fit.pvalues]).all()
    assert "negative" in str(fit.summary())


def test_negative_directions_are_clipped_whatever_the_units():
    data, formula = frame(6, 4, kept=1), "y ~ x + east + north + v"
    theirs = smf.ols(formula, data).fit(
        cov_type="cluster", cov_kwds={"groups": data[["g", "visit"]].to_numpy()}
    )
    values, vectors = scipy.linalg.eigh(theirs.cov_params(), theirs.normalized_cov_params)
    root = theirs.normalized_cov_params.to_numpy() @ vectors
    with pytest.warns(gm.EstimabilityWarning, match="negative"):
        fit = robust(gm.OLS.from_formula(formula, data.eval("x = x * 1e6")), "cluster", groups="g + visit")
    assert_allclose(fit.bse * [1, 1e6, 1, 1, 1], np.sqrt(root**2 @ np.maximum(values, 0)))


@pytest.mark.parametrize("cov_type", ["cluster", "CR2"])
def test_a_joint_test_with_too_few_clusters_says_so(cov_type):
    fit = robust(gm.OLS.from_formula("y ~ x + east + north", frame()), cov_type, groups=frame()["g"] % 3)
    assert np.isfinite(fit.pvalues).all()
    with pytest.warns(gm.EstimabilityWarning, match="too few clusters"):
        assert np.isnan(fit.f_test("x, east, north").pvalue)


def test_small_variances_that_are_real_are_kept():
    y = np.random.default_rng(0).normal(size=40) * np.repeat([1, 1e-5], 20)
    fit = gm.OLS(y, np.repeat(np.eye(2), 20, axis=0)).fit(cov_type="HC2")
    assert_allclose(fit.bse, y.reshape(2, 20).std(axis=1, ddof=1) / np.sqrt(20))


@pytest.mark.parametrize("offset", [0, 1e11])
def test_clusters_with_one_mean_leave_only_rounding(offset):
    y = offset + np.array([0.1, 0.7, 0.3 + 1e-9, 0.2, 0.4, 0.5])
    with pytest.warns(gm.EstimabilityWarning, match="empty"):
        assert np.isnan(robust(gm.OLS(y, np.ones((6, 1))), "cluster", groups=[0, 0, 0, 1, 1, 1]).bse)


def test_an_average_over_many_levels_survives_one_that_is_blind():
    level = np.append(np.arange(120) // 3, 40)
    model = gm.OLS(np.random.default_rng(0).normal(size=121), np.eye(41)[level])
    assert 0.05 < quietly(model, "HC1").t_test(np.full(41, 1 / 41)).sd[0] < 0.15


def test_either_way_of_clustering_can_be_blind():
    model = gm.OLS.from_formula("y ~ x + I(g == 3)", frame())
    for groups in ("g + rater", "rater + g"):
        assert np.isnan(quietly(model, "cluster", groups=groups).bse["I(g == 3)[T.True]"])


def test_one_periods_dummy():
    data = frame(10, 12, kept=1).eval("shock = 1 * (visit == 0)")
    fit = robust(gm.OLS.from_formula("y ~ shock", data), "PCSE", groups="g", time="visit")
    assert fit.bse["shock"] > 0.3
    model = gm.GLS.from_formula("y ~ I(visit == 11)", data, gm.AR1("visit", "g", rho=0.3))
    assert robust(model, "driscoll-kraay").bse.iloc[1] == pytest.approx(model.fit().bse.iloc[1], rel=0.1)
