"""Sandwiches on top of a correlated Σ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import fitted, frame


@pytest.mark.parametrize("name", ["ar1-groups", "unstructured", "nested", "ar1-by"])
def test_clusters_match_the_dense_formula(name):
    plain, data = fitted(name), frame()
    scores = (plain.estimator_matrix() * plain.resid).T.groupby(data["site"]).sum()
    for groups in ("site", ["site"], data["site"].sort_index(), data["site"].tolist()):
        robust = plain.model.fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
        assert_allclose(robust.cov_params(), scores.T @ scores, rtol=1e-7)
    assert (robust.summary_frame()["df"] == 9).all()


def test_clusters_default_to_the_structures_groups():
    model = fitted("ar1-groups").model
    for cov_type in ("cluster", "CR2"):
        assert_allclose(
            model.fit(cov_type=cov_type).bse, model.fit(cov_type=cov_type, cov_kwds={"groups": "g"}).bse
        )
        with pytest.raises(gm.SigmaError, match="cut through"):
            model.fit(cov_type=cov_type, cov_kwds={"groups": "rater"})
        with pytest.raises(gm.OptionError, match="groups="):
            fitted("column").model.fit(cov_type=cov_type)


def test_cluster_labels_follow_dropped_rows():
    data = frame().assign(y=lambda d: d["y"].mask(d["t"] % 9 == 0))
    model, expected = gm.OLS.from_formula("y ~ x", data), gm.OLS.from_formula("y ~ x", data.dropna())
    bse = expected.fit(cov_type="cluster", cov_kwds={"groups": "g"}).bse
    for groups in ("g", data["g"].to_numpy(), data.dropna()["g"], data.dropna()["g"].to_numpy()):
        assert_allclose(model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse, bse)
    with pytest.raises(gm.DataError, match="missing"):
        model.fit(cov_type="cluster", cov_kwds={"groups": data["g"].mask(data["g"] == 3)})


def test_hac_follows_time_and_groups():
    plain, data = fitted("ar1-groups"), frame()
    x = (
        plain.whiten(plain.model.exog)
        @ plain.normalized_cov_params.to_numpy()
        * plain.wresid.to_numpy()[:, None]
    )
    lag = abs(np.subtract.outer(*[data["visit"].to_numpy()] * 2))
    weights = np.maximum(1 - lag / 8, 0) * np.equal.outer(*[data["g"].to_numpy()] * 2)
    assert_allclose(plain.model.fit(cov_type="HAC", cov_kwds={"maxlags": 7}).cov_params(), x.T @ weights @ x)


@pytest.mark.parametrize("cov_type", ["HC0", "HC3", "HAC"])
def test_the_root_of_a_tree_still_counts(cov_type):
    plain = fitted("brownian")
    assert plain.model.fit(cov_type=cov_type).bse["Intercept"] == pytest.approx(
        plain.bse["Intercept"], rel=0.2
    )


def test_cr2_with_a_coefficient_for_each_cluster():
    data = frame()
    within = data.assign(**(data[["x", "y"]] - data.groupby("site")[["x", "y"]].transform("mean")))
    options = {"cov_type": "CR2", "cov_kwds": {"groups": "site"}}
    with pytest.warns(gm.EstimabilityWarning, match="empty for 10 of the coefficients"):
        dummies = gm.OLS.from_formula("y ~ x + C(site)", data).fit(**options)
    demeaned = gm.OLS.from_formula("y ~ x - 1", within).fit(**options)
    assert_allclose(dummies.summary_frame().loc["x"], demeaned.summary_frame().loc["x"])


def test_new_rows_with_unknowns():
    fit, new = fitted("unstructured"), frame()[:3].assign(g=[99, np.nan, 98], visit=1)
    conditional = fit.get_prediction(new, conditional=True).summary_frame()
    assert conditional.iloc[1].isna().all()
    assert_allclose(conditional["mean"].iloc[[0, 2]], fit.predict(new).iloc[[0, 2]])
    assert np.isfinite(fitted("ar1").get_prediction(new[["x", "arm"]]).summary_frame()).all(axis=None)
    with pytest.raises(gm.DataError, match="visit has levels"):
        fit.predict(new.assign(visit=9), conditional=True)


def test_conditional_fitted_values_are_the_group_levels():
    fit = gm.GLS.from_formula("y ~ 1", frame(), gm.Identity() + gm.RandomIntercept("g")).fit()
    noise, between = fit.sigma_params
    groups = fit.resid.groupby(frame()["g"])
    shrinkage = between / (between + noise / groups.transform("size"))
    assert_allclose(fit.predict(conditional=True), fit.fittedvalues + shrinkage * groups.transform("mean"))
