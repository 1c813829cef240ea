"""Constraining equals substituting, a singular Σ gives Rao's estimator, and two steps are two steps."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.estimation.estimators import fit_at

from .. import dense
from ..catalogue import STRUCTURES, frame

DATA = frame(groups=16)
FORMULA = "y ~ x + v + east + north"
KINDS = ["identity", "column", "power", "meta", "ar1-groups", "symmetry", "unstructured", "slopes"]
KINDS += ["arma-groups", "crossed", "spatial", "lambda", "kinship", "grid"]


@pytest.mark.parametrize(("name", "method"), list(zip(KINDS, ["reml", "ml", "two-step"] * 5)))
def test_constraining_equals_substituting(name, method):
    sigma = STRUCTURES[name]
    fit = gm.GLS.from_formula(FORMULA, DATA, sigma).fit_constrained("east = north, x + v = 1", method=method)
    plain = gm.GLS.from_formula("I(y - v) ~ I(x - v) + I(east + north)", DATA, sigma).fit(method)
    assert_allclose(fit.summary_frame().loc[["Intercept", "x", "east"]], plain.summary_frame(), 1e-4, 1e-7)
    assert_allclose(fit.params[["v", "north"]], [1 - fit.params["x"], fit.params["east"]], 1e-12)
    assert_allclose(fit.bse[["v", "north"]], fit.bse[["x", "east"]], 1e-12)
    for name in ("llf", "llf_reml", "aic", "df_resid", "resid", "sigma_params"):
        assert_allclose(getattr(fit, name), getattr(plain, name), 1e-5, 1e-5, err_msg=name)


def test_later_questions_get_the_constraints():
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    model = gm.WLS.from_formula(FORMULA, DATA, "v")
    fit = model.fit_constrained("east = north, v = 0", **options)
    plain = gm.WLS.from_formula("y ~ x + I(east + north)", DATA, "v").fit(**options)
    assert_allclose(fit.bse[["Intercept", "x", "north"]], plain.bse)
    for name in ("rsquared", "rsquared_adj", "df_model", "fvalue"):
        assert_allclose(getattr(fit, name), getattr(plain, name), err_msg=name)
    assert_allclose(*(own.get_prediction(DATA).summary_frame() for own in (fit, plain)))
    assert_allclose(*(own.get_influence().cooks_distance[0] for own in (fit, plain)))
    assert_allclose(fit.estimator_matrix() @ DATA["y"], fit.params, atol=1e-12)
    assert_allclose(fit.efficiency().efficiency, plain.efficiency().efficiency)
    free = model.fit()
    assert_allclose(fit.objective(free.params), free.ssr)
    assert gm.compare(fit, free)["df"][1] == 2
    assert "east - north = 0; v = 0" in str(fit.summary())


def test_what_constraints_fix_has_no_test():
    fit = gm.OLS.from_formula(FORMULA, DATA).fit_constrained("0.1 * x + 0.3 * v + 0.7 * east = 1, north = 2")
    assert fit.params["north"] == 2 and fit.bse["north"] == 0 and np.isnan(fit.pvalues["north"])
    assert np.isnan(fit.t_test("0.1 * x + 0.3 * v + 0.7 * east = 1").pvalue).all()
    assert np.isnan(fit.fvalue)
    assert_allclose(fit.rsquared, 1 - fit.ssr / DATA["y"].var() / (len(DATA) - 1))


def test_redundant_constraints_count_once_and_contradictory_ones_are_refused():
    model = gm.OLS.from_formula(FORMULA, DATA)
    once = model.fit_constrained("x = v + 0.1, v = east + 0.2")
    twice = model.fit_constrained("x = v + 0.1, v = east + 0.2, x = east + 0.3, 3 * x = 3 * v + 0.3")
    assert twice.df_resid == once.df_resid == len(DATA) - 3
    assert_allclose(twice.params, once.params)
    with pytest.raises(gm.FormulaError, match="contradict"):
        model.fit_constrained("x = v + 0.1, v = east + 0.2, x = east + 0.3001")
    assert model.fit().df_resid == len(DATA) - 5


def test_many_dense_constraints():
    random = np.random.default_rng(0)
    x, y, r, b = (random.normal(size=shape) for shape in ((90, 50), 90, (40, 50), 50))
    r = np.vstack([r, random.normal(size=(5, 40)) @ r])
    fit, null = gm.OLS(y, x).fit_constrained((r, r @ b)), scipy.linalg.null_space(r)
    assert_allclose(fit.params, b + null @ np.linalg.lstsq(x @ null, y - x @ b)[0], atol=1e-10)
    assert fit.df_resid == 80


def test_constraints_on_columns_in_any_units():
    data = DATA.assign(x=DATA["x"] * 1e12, v=DATA["v"] * 1e-12)
    fit = gm.OLS.from_formula(FORMULA, data).fit_constrained(([0, 1e12, -1e-12, 0, 0], [0.5]))
    assert_allclose(fit.tvalues, gm.OLS.from_formula(FORMULA, DATA).fit_constrained("x - v = 0.5").tvalues)
    fit = gm.OLS.from_formula(FORMULA, data).fit_constrained("x + v = 1")
    assert_allclose(fit.ssr, gm.OLS.from_formula("y ~ x + east + north", DATA).fit().ssr)


def test_constraints_and_collinear_columns():
    model = gm.OLS.from_formula("y ~ x + twin + v", DATA.assign(twin=DATA["x"] / 3 * 3))
    plain = gm.OLS.from_formula("y ~ x + v", DATA).fit()
    assert_allclose(model.fit_constrained("x = twin").params["twin"], plain.params["x"] / 2)
    with pytest.warns(gm.EstimabilityWarning, match="'x', 'twin'"):
        fit = model.fit_constrained("x + twin = 1")
    assert fit.is_estimable("x + twin, x, v").tolist() == [True, False, True]
    assert fit.df_resid == len(DATA) - 2


def rao(x, y, sigma):
    """The coefficients, their covariance and its degrees of freedom, by Rao's unified theory."""
    inverse, rank = np.linalg.pinv(sigma + x @ x.T, hermitian=True, rtol=1e-11), np.linalg.matrix_rank
    spread = np.linalg.pinv(x.T @ inverse @ x, hermitian=True, rtol=1e-11)
    params, df = spread @ x.T @ inverse @ y, rank(np.hstack([sigma, x])) - rank(x)
    scale = (y - x @ params) @ inverse @ (y - x @ params) / df
    return params, scale * (spread - np.eye(len(spread))), df, spread @ x.T @ inverse


def singular_roots(n, random):
    centring = np.eye(3) - 1 / 3
    return {
        "dense": random.normal(size=(n, n - 2)),
        "low rank": random.normal(size=(n, 5)),
        "shares": np.kron(np.diag(random.uniform(1, 2, n // 3)), centring),
        "exact rows": np.diag(random.uniform(1, 2, n) * (np.arange(n) > 1)),
        "repeated row": np.vstack([root := random.normal(size=(n - 1, n)), root[:1]]),
        "regular": random.normal(size=(n, 2 * n)),
    }


@pytest.mark.parametrize("n", [12, 66])
@pytest.mark.parametrize("kind", singular_roots(6, np.random.default_rng(0)))
def test_a_singular_sigma_gives_raos_estimator(kind, n):
    random = np.random.default_rng(1)
    root, x = singular_roots(n, random)[kind], random.normal(size=(n, 4))
    if kind == "shares":
        x[:, 2:] -= x[:, 2:].reshape(-1, 3, 2).mean(axis=1).repeat(3, axis=0)
    y, sigma = x @ [1, 2, 3, 4] + root @ random.normal(size=root.shape[1]), root @ root.T
    params, cov, df, estimator = rao(x, y, sigma)
    given = sigma.diagonal() if kind == "exact rows" else sigma
    fit = gm.GLS(y, x, gm.Known(given, singular=True)).fit()
    assert_allclose(fit.params, params, 1e-8)
    assert_allclose(fit.cov_params(), cov, atol=1e-8)
    assert fit.df_resid == df
    assert_allclose(fit.sigma_matrix(), fit.scale * sigma, atol=1e-12)
    normal = scipy.stats.multivariate_normal(
        x @ fit.params, sigma * fit.ssr / np.linalg.matrix_rank(root), True
    )
    assert_allclose(fit.llf, normal.logpdf(y))
    span = np.hstack([x, root])
    assert_allclose(fit.estimator_matrix() @ span, estimator @ span, atol=1e-7)
    for method in ("cholesky", "eigen"):
        whitener = fit.whitening_matrix(method)
        assert_allclose(sigma @ whitener.T @ whitener @ sigma, sigma, atol=1e-8)
    assert np.linalg.eigvalsh(fit.efficiency().difference)[0] > -1e-12
    errors = fit.simulate(2, seed=0) - fit.fittedvalues[:, None]
    assert_allclose(scipy.linalg.null_space(root.T).T @ errors, 0, atol=1e-9)
    assert ("Rank of Σ" in str(fit.summary())) == (kind != "regular")


def singular_example(n=30, rank=27):
    random = np.random.default_rng(2)
    root, x = random.normal(size=(n, rank)), random.normal(size=(n, 5))
    return x, x @ np.arange(5) + root @ random.normal(size=rank), root


def test_a_singular_sigma_with_collinear_columns_and_constraints():
    x, y, root = singular_example()
    sigma = gm.Known(root @ root.T, singular=True)
    full = gm.GLS(y, x, sigma).fit()
    with pytest.warns(gm.EstimabilityWarning):
        fit = gm.GLS(y, np.column_stack([x, x[:, 0] + x[:, 1]]), sigma).fit()
    assert_allclose(fit.t_test("x1 + x6, x3").sd, full.bse[[0, 2]])
    assert fit.df_resid == full.df_resid
    fit = gm.GLS(y, x, sigma).fit_constrained("x1 = 0")
    assert_allclose(fit.params[1:], rao(x[:, 1:], y, root @ root.T)[0])
    assert_allclose(fit.estimator_matrix() @ y, fit.params, atol=1e-10)


def test_errors_drawn_from_a_computed_singular_sigma():
    x, _, root = singular_example(rank=20)
    sigma = root @ root.T
    y = np.random.default_rng(0).multivariate_normal(x @ np.arange(5), sigma)
    fit = gm.GLS(y, x, gm.Known(sigma, singular=True)).fit("ml")
    assert_allclose(fit.params, np.arange(5), atol=1e-5)
    assert_allclose(fit.scale, fit.ssr / 20)


def test_a_singular_sigma_in_any_units():
    x, y, root = singular_example()
    unit = np.logspace(-5, 5, len(y))[:, None]
    fits = (
        gm.GLS(y * u[:, 0], x * u, gm.Known(u * root @ (u * root).T, singular=True)).fit()
        for u in (unit, unit**0)
    )
    assert_allclose(*(fit.tvalues for fit in fits), 1e-7)


def test_a_sum_of_matrices_with_one_null_space_is_estimated():
    x, y, root = singular_example(40, 38)
    parts, basis = (root @ root.T, root[:, :6] @ root[:, :6].T), scipy.linalg.orth(root)
    x, y = basis @ basis.T @ x, root @ (root.T @ y / 100 * np.where(np.arange(38) < 6, 5, 1))
    fit = gm.GLS(y, x, gm.Known(parts[0], singular=True) + gm.Known(parts[1])).fit()
    first, second = (gm.Known(basis.T @ part @ basis) for part in parts)
    regular = gm.GLS(basis.T @ y, basis.T @ x, first + second).fit()
    assert_allclose(fit.summary_frame(), regular.summary_frame(), 1e-4)
    assert_allclose(fit.llf_reml, regular.llf_reml)


def test_what_a_singular_sigma_cannot_be():
    x, y, root = singular_example(rank=20)
    sigma, data = root @ root.T, pd.DataFrame({"g": np.arange(30) % 2})
    known = gm.Known(sigma, singular=True)
    for refused in (sigma, np.arange(30.0), np.diag(np.arange(30.0))):
        with pytest.raises(gm.SigmaError, match="singular=True"):
            gm.GLS(y, x, refused).fit()
    with pytest.raises(gm.DataError, match="contradict the singular"):
        gm.GLS(y + 1e-3 * np.eye(30)[0], x, known).fit()
    with pytest.raises(gm.FormulaError, match="exact relations"):
        gm.GLS(y, x, known).fit_constrained("x1 = 1")
    with pytest.raises(gm.SigmaError, match="negative eigenvalue"):
        gm.GLS(y, x, gm.Known(sigma - 0.01 * np.eye(30), singular=True)).fit()
    with pytest.raises(gm.SigmaError, match="move with"):
        gm.GLS(y, x, known * gm.VarIdent("g"), data=data).fit()
    with pytest.raises(gm.OptionError, match="absorbed"):
        gm.GLS(y, x, known, absorb=data).fit()


def test_two_steps():
    data = DATA.sort_values(["g", "visit"])
    x, y = np.column_stack([np.ones(len(data)), data["x"]]), data["y"].to_numpy()
    residual = y - x @ np.linalg.lstsq(x, y)[0]
    g, visit = data["g"].to_numpy(), data["visit"].to_numpy()

    def v(rho):
        return (g[:, None] == g) * rho ** abs(visit[:, None] - visit)

    def deviance(rho):
        return np.linalg.slogdet(v(rho))[1] + len(y) * np.log(residual @ np.linalg.solve(v(rho), residual))

    rho = scipy.optimize.minimize_scalar(deviance, bounds=(-0.9, 0.99), options={"xatol": 1e-9}).x
    params, cov, rss = dense.gls(x, y, v(rho))
    fit = gm.GLS.from_formula("y ~ x", data, gm.AR1("visit", "g")).fit("two-step")
    assert fit.method == "two-step" and "two-step" in str(fit.summary())
    assert_allclose([fit.sigma_params["rho"], *fit.params], [rho, *params], 1e-6)
    assert_allclose(fit.cov_params(), cov * rss / (len(y) - 2), 1e-6)
    assert_allclose(fit.scale, rss / (len(y) - 2), 1e-6)
    assert (fit.summary_frame()["df"] == len(y) - 2).all()
    root, step = fit._fit.solution.root, 1e-5
    up, down = (
        root.T @ x.T @ np.linalg.solve(v(np.tanh(np.arctanh(rho) + h / 2)), x @ root) for h in (step, -step)
    )
    assert_allclose(fit._fit.slopes, [(up - down) / (2 * step), -np.eye(2)], atol=1e-5)
    lower, upper = fit.sigma_conf_int().loc["rho"]
    assert lower < rho < upper


def test_two_steps_take_a_variance_from_the_least_squares_fit():
    first = gm.OLS.from_formula("y ~ x", DATA).fit().fittedvalues
    fit = gm.GLS.from_formula("y ~ x", DATA, gm.VarPower(power=1.0)).fit("two-step")
    assert_allclose(fit.bse, gm.GLS.from_formula("y ~ x", DATA, first**2).fit().bse)


@pytest.mark.parametrize("method", ["reml", "two-step"])
@pytest.mark.parametrize("name", ["column", "ar1-intercept", "power-fitted"])
def test_a_fit_is_made_again_from_its_parameters(name, method):
    fit = gm.GLS.from_formula(FORMULA, DATA, STRUCTURES[name]).fit_constrained("x = v", method=method)._fit
    again = fit_at(fit.data, method, fit.theta, fit.mean.constraints)
    assert_allclose(again.solution.coefficients, fit.solution.coefficients, 1e-6)
    assert_allclose(again.derivatives.hessian, fit.derivatives.hessian, 1e-3, 1e-3)


def test_a_curvature_that_cannot_be_found_is_stated(monkeypatch):
    def fail(*arguments, **options):
        raise np.linalg.LinAlgError

    fit = gm.GLS.from_formula("y ~ x", DATA, gm.AR1("visit", "g")).fit(df="residual")._fit
    monkeypatch.setattr(fit.likelihood, "derivatives", fail)
    with pytest.warns(gm.ConvergenceWarning, match="curvature cannot be found"):
        assert fit.derivatives.hessian[0, 0] == 0 and fit.lacks_information


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_the_curvature_is_that_of_the_dense_likelihood(method):
    model = gm.GLS.from_formula(FORMULA, DATA, gm.AR1("visit", "g"))
    fit = model.fit(method)._fit

    def deviance(point):
        v = fit.covariance.at(point[:1]).matrix(fit.data.rows)
        return -2 * dense.loglikelihood(model.exog, model.endog, np.exp(point[1]) * v, method == "reml")

    centre, steps = np.append(fit.theta, np.log(fit.scale)), 1e-3 * np.eye(2)
    bends = [
        [sum(s * t * deviance(centre + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    assert_allclose(fit.derivatives.hessian, np.array(bends) / 4e-6, 1e-4)


def test_two_steps_under_a_singular_sigma_count_the_free_rows():
    random = np.random.default_rng(2)
    data = pd.DataFrame({"x": random.normal(size=30), "g": np.arange(30) % 2, "v": np.append(0, np.ones(29))})
    data["y"] = data["x"] + 3 * random.normal(size=30) * (1 + data["g"]) * data["v"]
    model = gm.GLS.from_formula("y ~ x", data, gm.Known("v", singular=True) * gm.VarIdent("g"))
    assert model.df_resid == 28
    through_first = gm.OLS.from_formula("y ~ 0 + x", (data - data.iloc[0])[1:]).fit()
    squares = (through_first.resid**2).groupby(data["g"]).mean()
    ratio = model.fit("two-step").sigma_params["sd_ratio[1]"]
    assert ratio == pytest.approx(np.sqrt(squares[1] / squares[0]), rel=1e-5)
