"""What must hold for every structure, against the dense formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from . import dense
from .catalogue import STRUCTURES, XY, fitted, frame

pytestmark = [
    pytest.mark.parametrize("name", STRUCTURES),
    pytest.mark.filterwarnings("ignore::glsmodels.BoundaryWarning"),
]


def parts(fit):
    return fit.model.exog, fit.model.endog, fit.sigma_matrix().to_numpy()


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_fit_is_gls_at_the_fitted_sigma(name, method):
    fit = fitted(name, method)
    x, y, sigma = parts(fit)
    params, cov, _ = dense.gls(x, y, sigma)
    is_exact = "meta" in name
    assert fit.converged
    assert_allclose(fit.params, params, rtol=1e-7)
    assert_allclose(
        fit.cov_params(),
        cov * (len(y) / fit.df_resid if method == "ml" and not is_exact else 1),
        rtol=1e-6,
        atol=1e-12,
    )
    llf = fit.llf_reml if method == "reml" else fit.llf
    assert llf == pytest.approx(dense.loglikelihood(x, y, sigma, method == "reml"), abs=1e-7)
    assert fit.wresid @ fit.wresid == pytest.approx(fit.ssr)


def test_estimate_is_a_stationary_point_with_the_right_curvature(name):
    estimate = fitted(name)._fit
    x, y, _ = parts(fitted(name))
    count = len(estimate.derivatives.gradient)

    def deviance(move):
        theta = estimate.theta.copy()
        theta[estimate.free] += move[: len(estimate.free)]
        scale = estimate.scale * np.exp(move[len(estimate.free) :].sum())
        return -2 * dense.loglikelihood(
            x, y, scale * estimate.covariance.at(theta).matrix(estimate.data.rows), True
        )

    for direction in np.random.default_rng(0).normal(size=(3, count)):
        up, centre, down = (deviance(step * direction) for step in (1e-4, 0, -1e-4))
        assert (up - down) / 2e-4 == pytest.approx(0, abs=2e-3)
        assert (up - 2 * centre + down) / 1e-8 == pytest.approx(
            direction @ estimate.derivatives.hessian @ direction, rel=2e-3, abs=1e-2
        )


def test_row_order_and_units_do_not_matter(name):
    data = frame().sample(frac=1, random_state=1)
    unit = 1 if "meta" in name else 1e6
    data = data.assign(x=data["x"] * 1e-8, y=data["y"] * unit, clock=data["clock"] * 86_400)
    fit, first = gm.GLS.from_formula("y ~ x + arm", data, STRUCTURES[name]).fit(), fitted(name)
    factor = unit * np.array([1, 1, 1e8])
    assert_allclose(fit.params / factor, first.params, rtol=2e-6)
    assert_allclose(fit.bse / factor, first.bse, rtol=1e-5)
    assert_allclose(fit.summary_frame()["df"], first.summary_frame()["df"], rtol=1e-3)
    assert fit.resid.index.equals(data.index)


def test_conditional_prediction_is_the_blup(name):
    fit, whole = fitted(name), frame(32, kept=1)
    new = whole[~whole["t"].isin(frame()["t"])]
    estimate, both = fit._fit, pd.concat([frame(), new])
    x_new = np.column_stack([np.ones(len(new)), new["arm"] == "b", new["x"]])
    columns = [structure.sources(both) for structure in estimate.covariance.structures]
    rows = estimate.covariance.rows(columns, len(both), np.append(fit.fittedvalues, x_new @ fit.params))
    sigma = fit.scale * estimate.covariance.at(estimate.theta).matrix(rows)
    mean, variance = dense.blup(fit.model.exog, fit.model.endog, sigma, x_new)
    prediction = fit.get_prediction(new, conditional=True)
    assert_allclose(prediction.predicted_mean, mean, rtol=1e-7)
    assert_allclose(prediction.se_obs**2, variance, rtol=1e-6)
    assert (prediction.summary_frame().eval("obs_ci_lower < mean < obs_ci_upper")).all()
    marginal = fit.get_prediction(new)
    assert_allclose(marginal.se_obs**2 - marginal.se_mean**2, sigma.diagonal()[fit.nobs :], rtol=1e-6)


def test_influence_matches_refits(name):
    fit = fitted(name)
    x, y, sigma = parts(fit)
    by_row, by_group = fit.get_influence(), fit.get_influence("site")
    for i in (0, 17):
        others = np.flatnonzero(np.arange(len(y)) != i)
        order = np.append(others, i)
        params = dense.gls(x[others], y[others], sigma[np.ix_(others, others)])[0]
        mean, _ = dense.blup(x[others], y[others], sigma[np.ix_(order, order)], x[[i]])
        assert_allclose(by_row.dfbeta.iloc[i], fit.params - params, rtol=1e-5, atol=1e-9)
        assert by_row.resid_press.iloc[i] == pytest.approx(y[i] - mean[0], rel=1e-6)
    others = np.flatnonzero(frame()["site"] != 4)
    change = fit.params - dense.gls(x[others], y[others], sigma[np.ix_(others, others)])[0]
    assert_allclose(by_group.dfbeta.loc[4], change, rtol=1e-5, atol=1e-9)
    assert by_group.cooks_distance[0][4] == pytest.approx(
        change @ np.linalg.solve(fit.cov_params(), change) / 3, rel=1e-5
    )


def test_the_whole_analysis_runs_and_pickles(name):
    fit = gm.GLS.from_formula("y ~ x + arm", frame(), STRUCTURES[name]).fit(df="kenward-roger")
    text, new = str(fit.summary()), frame()[:3].assign(t=[160, 161, 163], visit=1, g=[50, 51, 52])
    assert max(map(len, text.splitlines())) <= 80
    assert (fit.bse >= fitted(name).bse * (1 - 1e-7)).all()
    assert fit.anova().loc["arm", "pvalue"] == pytest.approx(fit.pvalues["arm[T.b]"])
    assert fit.marginal_means("arm").contrast().effect[0] == pytest.approx(-fit.params["arm[T.b]"])
    limits = fit.sigma_conf_int().dropna()
    assert (
        (limits["lower"] <= fit.sigma_params[limits.index])
        & (fit.sigma_params[limits.index] <= limits["upper"])
    ).all()
    assert np.isfinite(fit.diagnostics()["statistic"]).all()
    assert fit.acf(resid="pearson").loc[0, "acf"] == 1
    assert fit.variogram(XY, group=False)["pairs"].sum() > 100
    assert fit.simulate(2, seed=0).shape == (fit.nobs, 2)
    assert (fit.efficiency().efficiency <= 1 + 1e-9).all()
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy.summary()) == text
    assert_allclose(copy.predict(new, conditional=True), fit.predict(new, conditional=True))
