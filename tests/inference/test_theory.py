"""Each result of the theory of generalized least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import fitted
from ..dense import random_covariance


def dense_case(n=30):
    random = np.random.default_rng(0)
    x, y, v = (
        np.column_stack([np.ones(n), random.normal(size=(n, 2))]),
        random.normal(size=n),
        random_covariance(n, random),
    )
    return gm.GLS(y, x, v).fit(), x, y, v


def test_the_estimate_minimises_the_objective():
    fit, x, y, v = dense_case()
    b = fit.params + np.array([0.1, -0.2, 0.3])
    assert fit.objective(b) == pytest.approx((y - x @ b) @ np.linalg.solve(v, y - x @ b))
    assert fit.objective(b) > fit.objective(fit.params) == pytest.approx(fit.ssr)


def test_the_estimator_is_linear_and_unbiased():
    fit, x, y, _ = dense_case()
    assert_allclose(fit.estimator_matrix() @ y, fit.params)
    assert_allclose(fit.estimator_matrix() @ x, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("method", ["cholesky", "eigen"])
def test_whitening_turns_gls_into_ols(method):
    fit, x, y, v = dense_case()
    transform = fit.whitening_matrix(method)
    assert_allclose(transform @ v @ transform.T, np.eye(len(y)), atol=1e-10)
    assert_allclose(gm.OLS(transform @ y, transform @ x).fit().bse, fit.bse)
    if method == "cholesky":
        assert_allclose(fit.whiten(x), transform @ x)
    else:
        assert_allclose(transform @ transform.T, np.diag(1 / np.linalg.eigvalsh(v)), atol=1e-9)


def test_whiten_matches_labels():
    fit = fitted("ar1")
    assert_allclose(fit.whiten(fit.resid.sort_index()), fit.wresid)


def test_aitken_against_ols():
    fit, x, y, v = dense_case()
    comparison, ols = fit.efficiency(), np.linalg.pinv(x)
    assert_allclose(comparison.cov_other, fit.scale * ols @ v @ ols.T)
    expected_scale = fit.scale * np.trace((np.eye(len(y)) - x @ ols) @ v) / fit.df_resid
    assert_allclose(
        comparison.summary_frame()["se_naive"] ** 2, expected_scale * np.linalg.inv(x.T @ x).diagonal()
    )
    assert np.linalg.eigvalsh(comparison.difference).min() > 0
    assert_allclose(gm.OLS(y, x).fit().efficiency().summary_frame()[["efficiency", "naive_ratio"]], 1)


def test_aitken_against_any_unbiased_estimator():
    fit, x, _, v = dense_case()
    instruments = x + np.random.default_rng(1).normal(size=x.shape)
    other = np.linalg.solve(instruments.T @ x, instruments.T)
    assert_allclose(fit.efficiency(other).cov_other, fit.scale * other @ v @ other.T)
    assert np.linalg.eigvalsh(fit.efficiency(other).difference).min() > 0
    assert_allclose(fitted("ar1").efficiency(fitted("ar1").estimator_matrix()).efficiency, 1)
    with pytest.raises(gm.DataError, match="biased"):
        fit.efficiency(0.999 * other)


def test_the_singular_example():
    with pytest.warns(gm.EstimabilityWarning):
        fit = gm.OLS.from_formula("y ~ x + I(x**2)", {"x": [0, 0, 1, 1], "y": [1, 3, 6, 10]}).fit()
    combinations = [[1, 0, 0], [0, 1, 1], [0, 1, 0], [0, 0, 1], [1, 1, 0]]
    assert fit.is_estimable(combinations).tolist() == [True, True, False, False, False]
    assert_allclose(fit.params, [2, np.nan, np.nan])
    test = fit.t_test("x + I(x ** 2)")
    assert_allclose([*test.effect, *test.sd, fit.df_resid, fit.scale], [6, 5**0.5, 2, 5])
    assert fit.objective([2, 6, 0]) == pytest.approx(fit.objective([2, -1, 7])) == fit.objective(fit.params)
    assert "x + I(x ** 2)  6.000" in str(fit.summary())
    with pytest.warns(gm.EstimabilityWarning, match="'x' cannot be estimated"):
        assert np.isnan([*fit.t_test("x").pvalue, fit.f_test("x, Intercept").pvalue]).all()


def test_redundant_restrictions_count_once():
    fit = fitted("ar1")
    assert fit.f_test("x = 1, 2 * x = 2").pvalue == pytest.approx(fit.t_test("x = 1").pvalue[0])
    for hypothesis in ("x = 1, x = 2", "nope = 1", [[1, 0]]):
        with pytest.raises(gm.FormulaError):
            fit.f_test(hypothesis)


def test_sampling_distribution():
    _, x, _, v = dense_case(20)
    truth, count = np.array([1.0, 2, 3]), 3000
    draws = np.random.default_rng(0).multivariate_normal(x @ truth, 4 * v, count)
    fits = [gm.GLS(y, x, v).fit() for y in draws]
    root = np.linalg.cholesky(4 * np.linalg.inv(x.T @ np.linalg.solve(v, x)))
    standardised = np.linalg.solve(root, (np.array([fit.params for fit in fits]) - truth).T)
    assert abs(standardised.mean(axis=1)).max() < 3.5 / count**0.5
    assert abs(np.cov(standardised) - np.eye(3)).max() < 3.5 * (2 / count) ** 0.5
    assert np.mean([fit.scale for fit in fits]) == pytest.approx(4, abs=3.5 * 4 * (2 / 17 / count) ** 0.5)


@pytest.mark.parametrize("name", ["arma", "crossed", "ou", "unstructured"])
def test_simulated_responses_have_the_fitted_distribution(name):
    fit = fitted(name)
    draws = fit.simulate(4000, seed=0).sub(fit.fittedvalues, axis=0).to_numpy()
    standardised = np.linalg.solve(np.linalg.cholesky(fit.sigma_matrix()), draws)
    assert abs(standardised @ standardised.T / 4000 - np.eye(fit.nobs)).max() < 0.1
    assert fit.simulate(2, seed=1).equals(fit.simulate(2, seed=1))


def test_the_efficiency_table_has_the_textbook_covariances():
    random = np.random.default_rng(3)
    x, v = random.normal(size=(20, 2)), random_covariance(20, random)
    table = gm.GLS(random.normal(size=20), x, gm.Known(v, exact=True)).fit().efficiency()
    best, ols = np.linalg.inv(x.T @ np.linalg.solve(v, x)), np.linalg.pinv(x) @ v @ np.linalg.pinv(x).T
    assert_allclose(table.difference, ols - best)
    assert_allclose(table.summary_frame()[["se_gls", "se_other"]].T ** 2, [best.diagonal(), ols.diagonal()])
