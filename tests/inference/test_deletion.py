"""Cross-validation and influence against fits without the rows, and Hausman's test."""

import numpy as np
import pytest
import scipy
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glsmodels as gm

from .. import dense
from ..catalogue import fitted, frame, public


def held_out(fit, x, labels):
    """Predictions and their standard errors, from the rows that have another label."""
    y, sigma, out = fit.model.endog, np.asarray(fit.sigma_matrix()), np.empty((len(x), 2))
    for label in np.unique(labels):
        old, new = np.flatnonzero(labels != label), np.flatnonzero(labels == label)
        both = np.append(old, new)
        mean, variance = dense.blup(x[old], y[old], sigma[np.ix_(both, both)], x[new])
        out[new] = np.column_stack([mean, np.sqrt(variance)])
    return out


@pytest.mark.parametrize(
    "name", ["column", "meta", "ar1-groups", "nested", "ma", "crossed", "spatial", "lambda"]
)
@pytest.mark.parametrize("groups", [None, "site", "rater"])
def test_cross_validation_is_prediction_from_the_rest(name, groups):
    fit, data = fitted(name), frame()
    table = fit.cross_validate(groups)
    assert table.index.equals(data.index)
    assert_allclose(table[["predicted", "se"]], held_out(fit, fit.model.exog, data[groups or "t"].to_numpy()))
    assert_allclose(table["z"], (data["y"] - table["predicted"]) / table["se"])
    assert_allclose(table["observed"], data["y"])


@pytest.mark.parametrize("name", ["ar1-intercept", "ma", "ar1-noise", "crossed", "lambda", "tree-repeats"])
def test_large_folds_are_conditioned_by_the_solver(name, monkeypatch):
    fit, folds = fitted(name), np.where(frame()["t"] == 7, 9, frame()["rater"] % 3)
    expected = fit.cross_validate(folds), fit.get_influence(folds).summary_frame()
    monkeypatch.setattr("glsmodels.inference.residuals.folds.SOLVES_PER_FOLD", 0)
    monkeypatch.delattr("glsmodels.inference.residuals.folds._by_precision")
    assert_allclose(fit.cross_validate(folds), expected[0], rtol=1e-6)
    assert_allclose(fit.get_influence(folds).summary_frame(), expected[1], rtol=1e-5)


def test_folds_may_be_a_vector_or_sigmas_groups(monkeypatch):
    fit = fitted("ar1-groups")
    assert_allclose(fit.cross_validate(True), fit.cross_validate(frame()["g"].to_numpy()))
    expected = fit.cross_validate("rater")
    monkeypatch.setattr(gm.linalg.arrays.chunks, "__defaults__", (300,))
    assert_allclose(fit.cross_validate("rater"), expected)


def test_only_rows_that_need_a_deleted_coefficient_are_unknown():
    data = frame().assign(rare=lambda d: 1 * d["t"].isin([6, 7]))
    fit = gm.OLS.from_formula("y ~ x + rare", data).fit()
    with pytest.warns(gm.EstimabilityWarning, match="cannot be predicted"):
        table = fit.cross_validate("site")
    assert table["predicted"].isna().equals(data["rare"] == 1)
    common = (data["site"] == 0) & (data["rare"] == 0)
    others = gm.OLS.from_formula("y ~ x", data[data["site"] != 0]).fit()
    assert_allclose(table["predicted"][common], others.predict(data[common]))
    assert fit.get_influence("site").dfbeta.isna().all(axis=1).tolist() == [True] + [False] * 9


@pytest.mark.parametrize("sigma", [None, gm.AR1("visit", "g", rho=0.4) * gm.VarFixed("v")])
def test_absorbed_effects_count_as_their_dummies(sigma):
    data = frame(kept=1)
    absorbed, dummies = (
        gm.GLS.from_formula(formula, data, sigma).fit()
        for formula in ("y ~ x | g + rater", "y ~ C(g) + C(rater) + x")
    )
    for groups in (None, "visit"):
        assert_allclose(absorbed.cross_validate(groups), dummies.cross_validate(groups), rtol=1e-6)
        ours, theirs = (fit.get_influence(groups).summary_frame() for fit in (absorbed, dummies))
        assert_allclose(ours[["dfb_x", "hat_diag"]], theirs[["dfb_x", "hat_diag"]], rtol=1e-6)
    by_site = absorbed.get_influence("site")
    without = gm.GLS.from_formula("y ~ x | g + rater", data[data["site"] != 4], sigma).fit()
    change = absorbed.params - without.params
    assert_allclose(by_site.dfbeta.loc[4], change)
    assert_allclose(by_site.dfbetas.loc[4], change / absorbed.bse * np.sqrt(absorbed.scale / without.scale))
    assert by_site.hat_matrix_diag.sum() == pytest.approx(1 + 30 + 6)
    with pytest.warns(gm.EstimabilityWarning, match="absorbed effect"):
        assert absorbed.cross_validate("site")["predicted"].isna().all()


def test_constraints_hold_when_rows_are_deleted():
    sigma = gm.AR1("visit", "g", rho=0.4)
    constrained = gm.GLS.from_formula("y ~ x + east", frame(), sigma).fit_constrained("x - east = 1")
    substituted = gm.GLS.from_formula("I(y - x) ~ I(x + east)", frame(), sigma).fit()
    for groups in (None, "g", "rater"):
        assert_allclose(constrained.cross_validate(groups)["z"], substituted.cross_validate(groups)["z"])
        assert_allclose(
            constrained.get_influence(groups).cooks_distance, substituted.get_influence(groups).cooks_distance
        )


def test_a_singular_sigma_is_refused():
    sigma = gm.Known(np.diag([0.0, 1, 1, 1, 1, 1]), singular=True)
    model = gm.GLS([1, 3, 2, 5, 4, 7], np.vander(np.arange(6.0), 2), sigma)
    for question in (model.fit().cross_validate, model.fit().diagnostics, lambda: model.fit(cov_type="CR2")):
        with pytest.raises(gm.SigmaError, match="regular"):
            question()


def grunfeld(formula, sigma=None, **options):
    return gm.GLS.from_formula(f"inv ~ value + capital {formula}", public("plm", "Grunfeld"), sigma).fit(
        **options
    )


@pytest.mark.parametrize("fixed", ["| firm", "+ C(firm)"])
def test_hausman_is_plms(fixed):
    swamy_arora = gm.CompoundSymmetry("firm", rho=7089.800099 / (7089.800099 + 2784.458231))
    test = gm.hausman(grunfeld(fixed), grunfeld("", swamy_arora))
    assert_allclose([test.statistic, test.df_num, test.pvalue], [2.3303669, 2, 0.3118654], rtol=1e-6)


def test_hausman_under_one_sigma_is_the_test_of_group_means():
    data = (
        frame(kept=1).assign(mean=lambda d: d.groupby("g")["x"].transform("mean")).eval("y = y + 20 * mean")
    )
    sigma = gm.CompoundSymmetry("g", rho=0.05)
    fixed, random, mundlak = (
        gm.GLS.from_formula(f"y ~ x + C(visit) {rest}", data, own).fit()
        for rest, own in (("| g", None), ("", sigma), ("+ mean", sigma))
    )
    with pytest.warns(gm.EstimabilityWarning, match="not positive definite"):
        test = gm.hausman(fixed, random)
    assert test.df_num == 1  # both estimate the effects of visits alike, given x
    assert test.statistic == pytest.approx((random.ssr - mundlak.ssr) / random.scale)


def test_hausman_with_clusters():
    sigma, firm = gm.Identity() + gm.RandomIntercept("firm"), public("plm", "Grunfeld")["firm"]
    fixed, random, dummies = (
        grunfeld("| firm"),
        grunfeld("", sigma, cov_type="cluster"),
        grunfeld("+ C(firm)"),
    )
    names = ["value", "capital"]
    first, second = (
        (fit.estimator_matrix().loc[names] * fit.resid).T.groupby(firm).sum() for fit in (dummies, random)
    )
    gap, cov = fixed.params - random.params[names], (first - second).T @ (first - second) * 10 / 9
    assert gm.hausman(fixed, random).pvalue == pytest.approx(
        scipy.stats.chi2.sf(gap @ np.linalg.solve(cov, gap), 2)
    )


def test_hausman_refuses():
    fixed = grunfeld("| firm")
    for other, message in [
        (fixed, "same estimator"),
        (fitted("identity"), "same rows"),
        (grunfeld("", cov_type="HC1"), "HC1"),
        (grunfeld("- value - capital"), "share no"),
        (None, "two fits"),
    ]:
        with pytest.raises(gm.GLSError, match=message):
            gm.hausman(fixed, other)


def test_hausman_leaves_out_a_coefficient_that_is_fixed():
    data, sigma = public("plm", "Grunfeld"), gm.CompoundSymmetry("firm", rho=0.7)
    constrained, substituted = (
        gm.hausman(
            fit(gm.OLS.from_formula(f"{mean} | firm", data)), fit(gm.GLS.from_formula(mean, data, sigma))
        )
        for mean, fit in (
            ("inv ~ value + capital", lambda model: model.fit_constrained("capital = 0.3")),
            ("I(inv - 0.3 * capital) ~ value", lambda model: model.fit()),
        )
    )
    assert_allclose(constrained.summary_frame(), substituted.summary_frame())


def test_the_scale_of_deleted_rows():
    data = frame(kept=1)
    model = gm.OLS.from_formula("y ~ x | visit + site", data)
    fit = model.fit("ml")
    assert_allclose(fit.cross_validate()["z"], model.fit().get_influence().resid_studentized_internal)
    assert_allclose(
        fit.get_influence().resid_studentized_external,
        smf.ols("y ~ x + C(visit) + C(site)", data).fit().get_influence().resid_studentized_external,
    )
    without = gm.OLS.from_formula("y ~ x | visit + site", data.query("visit != 2")).fit()
    expected = (fit.params - without.params) / np.sqrt(without.scale * fit.normalized_cov_params.iloc[0])
    assert_allclose(fit.get_influence("visit").dfbetas.loc[2], expected)
