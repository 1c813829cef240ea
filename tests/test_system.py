"""Seemingly unrelated regressions, against systemfit and the stacked dense formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm

from . import dense
from .catalogue import public

FORMULAS = {"a": "p ~ x + u", "b": "q ~ x + w", "c": "r ~ w + C(k)"}


def system(n=40, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "u", "w"])
    data = data.assign(t=np.arange(n), g=np.arange(n) // 4, k=np.arange(n) % 3, v=random.uniform(1, 3, n))
    errors = random.normal(size=(n, 3)) + random.normal(size=(n, 1)) + random.normal(size=(n, 3))[data["g"]]
    data[["p", "q", "r"]] = data[["u", "x", "w"]].to_numpy() + errors * [1, 3, 0.5]
    return data.sample(frac=1, random_state=seed)


DATA = system()


def stacked(data=DATA):
    """X and y, equation after equation."""
    models = [gm.OLS.from_formula(formula, data) for formula in FORMULAS.values()]
    return scipy.linalg.block_diag(*(m.exog for m in models)), np.concatenate([m.endog for m in models])


def long(data=DATA):
    """The same system as one model with a row for each equation."""
    x, y = stacked(data)
    rows = pd.concat(
        [data.assign(equation=name, row=range(len(data))) for name in FORMULAS], ignore_index=True
    )
    return {"endog": y, "exog": x, "data": rows}


def test_two_steps_match_systemfit():
    market = public("sem", "Kmenta")
    fit = gm.SUR.from_formula({"demand": "Q ~ P + D", "supply": "Q ~ P + F + A"}, market).fit("two-step")
    chosen = ["demand_Intercept", "demand_P", "supply_P", "supply_A"]
    assert_allclose(fit.params[chosen], [99.275661881342, -0.271333279484, 0.146146743223, 0.332211680821])
    assert_allclose(fit.bse[chosen], [6.927982872507, 0.081601335211, 0.084465318714, 0.060741689825])
    assert fit.nobs == 40 and isinstance(fit, gm.Results)


@pytest.mark.parametrize("constraints", [None, "a_x = b_x"])
def test_two_steps_are_the_textbooks(constraints):
    (x, y), n = stacked(), len(DATA)
    model, free = gm.SUR.from_formula(FORMULAS, DATA), np.eye(x.shape[1])
    fit = model.fit("two-step")
    if constraints:
        fit = model.fit_constrained(constraints, method="two-step")
        free = scipy.linalg.null_space([free[1] - free[4]])
    errors = (y - x @ free @ np.linalg.lstsq(x @ free, y)[0]).reshape(3, n)
    params, cov, rss = dense.gls(x @ free, y, sigma := np.kron(errors @ errors.T / n, np.eye(n)))
    assert_allclose(fit.params, free @ params)
    assert_allclose(fit.cov_params(), free @ cov @ free.T, atol=1e-12)
    assert_allclose(fit.resid_cov, errors @ errors.T / n)
    assert_allclose(fit.resid.T, (y - x @ fit.params).reshape(3, n))
    assert_allclose(fit.fittedvalues + fit.resid, DATA[["p", "q", "r"]])
    assert_allclose(fit.breusch_pagan().statistic, n * (np.square(np.corrcoef(errors)).sum() - 3) / 2)
    total = dense.gls(np.kron(np.eye(3), np.ones((n, 1))), y, sigma)[2]
    assert_allclose([fit.rsquared, fit.fvalue], [1 - rss / total, (total - rss) / (len(params) - 3)])
    assert_allclose(fit.equations()["rsquared"], 1 - fit.resid.var() / DATA[["p", "q", "r"]].var().to_numpy())
    assert "Breusch–Pagan" in str(fit.summary())
    assert "z" not in vars(model._data)


@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("sigma", [None, gm.VarPower("v"), gm.AR1("t")], ids=str)
def test_a_system_is_its_long_form(sigma, method):
    free = gm.Unstructured("equation", None if isinstance(sigma, gm.AR1) else "row")
    fit = gm.SUR.from_formula(FORMULAS, DATA, sigma).fit(method, df="satterthwaite")
    plain = gm.GLS(sigma=free if sigma is None else free * sigma, **long()).fit(method, df="satterthwaite")
    assert_allclose(fit.summary_frame(), plain.summary_frame(), 1e-3, 1e-5)
    assert_allclose([fit.llf, fit.aic], [plain.llf, plain.aic], 1e-6)
    assert_allclose(fit.sigma_conf_int(), plain.sigma_conf_int(), 1e-3, 1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"df": "kenward-roger"}, {"df": "satterthwaite", "information": "expected"}]
)
@pytest.mark.parametrize("count", [2, 3])
def test_small_sample_tests_are_those_of_the_long_form(count, options):
    data = system(12)
    formulas, rows = dict(list(FORMULAS.items())[:count]), long(data)
    fit = gm.SUR.from_formula(formulas, data).fit(**options)
    n, p = fit.nobs, len(fit.params)
    sigma = gm.Unstructured("equation", "row")
    plain = gm.GLS(rows["endog"][:n], rows["exog"][:n, :p], sigma, data=rows["data"][:n]).fit(**options)
    assert_allclose(fit.summary_frame(), plain.summary_frame(), 1e-2, 1e-4)


MATRIX = dense.random_covariance(len(DATA), np.random.default_rng(0))
SAME = DATA["g"].to_numpy()[:, None] == DATA["g"].to_numpy()


@pytest.mark.parametrize(
    ("sigma", "among_rows"),
    [
        ("v", lambda values: np.diag(DATA["v"])),
        (MATRIX, lambda values: MATRIX),
        (gm.CompoundSymmetry("g"), lambda values: SAME * values["rho"] + np.eye(40) * (1 - values["rho"])),
        (
            gm.Identity() + gm.RandomIntercept("g"),
            lambda values: np.eye(40) + SAME * values.iloc[-1] / values.iloc[-2],
        ),
    ],
    ids=["column", "matrix", "symmetry", "sum"],
)
def test_any_sigma_multiplies_the_equations_covariance(sigma, among_rows):
    fit, (x, y) = gm.SUR.from_formula(FORMULAS, DATA, sigma).fit(), stacked()
    v = among_rows(fit.sigma_params)
    whole = np.kron(fit.resid_cov, v)
    params, cov, _ = dense.gls(x, y, whole)
    assert_allclose(fit.params, params)
    assert_allclose(fit.cov_params(), cov, 1e-6, 1e-12)
    assert_allclose(fit.llf_reml, dense.loglikelihood(x, y, whole, True))
    assert_allclose(fit.sigma_matrix(), np.kron(v, fit.resid_cov))


@pytest.mark.parametrize("method", ["two-step", "reml"])
def test_an_equation_in_other_units(method):
    for options in ({}, {"cov_type": "HC1"}, {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}):
        fits = [
            gm.SUR.from_formula(FORMULAS, DATA.assign(q=DATA["q"] * unit)).fit(method, **options)
            for unit in (1, 1e13, 1e-13)
        ]
        assert_allclose([fit.tvalues for fit in fits[1:]], [fits[0].tvalues] * 2, 1e-6)


def test_a_sandwich_treats_a_row_as_a_cluster():
    fit, (x, y) = gm.SUR.from_formula(FORMULAS, DATA).fit("two-step", cov_type="HC0"), stacked()
    pulled = np.kron(np.linalg.inv(fit.resid_cov), np.eye(40)) @ x
    scores = (pulled * (y - x @ fit.params)[:, None]).reshape(3, 40, -1).sum(axis=0)
    bread = np.linalg.inv(x.T @ pulled)
    assert_allclose(fit.cov_params(), bread @ scores.T @ scores @ bread, atol=1e-12)


def test_an_incomplete_row_goes_from_all_equations():
    data = DATA.assign(u=DATA["u"].mask(DATA["t"] == 3), r=DATA["r"].mask(DATA["t"].isin([3, 5, 30])))
    fit = gm.SUR.from_formula(FORMULAS, data, subset=data["t"] < 30).fit("two-step")
    assert_allclose(
        fit.params, gm.SUR.from_formula(FORMULAS, data.dropna().query("t < 30")).fit("two-step").params
    )
    assert fit.nobs == 84 and "28 used in each equation, 2 dropped" in str(fit.summary())


def test_predictions():
    data, (x, _) = DATA.query("t < 38"), stacked()
    fit = pickle.loads(pickle.dumps(gm.SUR.from_formula(FORMULAS, data, gm.AR1("t", rho=0.6)).fit()))
    is_new = np.tile(DATA["t"] >= 38, 3)
    order = np.argsort(is_new, kind="stable")
    sigma = np.kron(fit.resid_cov, 0.6 ** abs(np.subtract.outer(*[DATA["t"].to_numpy()] * 2)))
    mean, variance = dense.blup(*stacked(data), sigma[np.ix_(order, order)], x[is_new])
    new = DATA.query("t >= 38")
    forecast = fit.get_prediction(new, conditional=True)
    assert_allclose(forecast.predicted_mean.T, mean.reshape(3, 2))
    assert_allclose(forecast.se_obs.T**2, variance.reshape(3, 2))
    assert_allclose(forecast.summary_frame()["b", "mean"], forecast.predicted_mean["b"])
    assert_allclose(fit.get_prediction().summary_frame(), fit.get_prediction(data).summary_frame())
    assert_allclose(fit.predict(data), fit.predict())
    assert fit.predict(new.assign(u=np.nan)).isna().all().tolist() == [True, False, False]


def test_cross_equation_constraints_are_compared_by_likelihood():
    model = gm.SUR.from_formula(FORMULAS, DATA)
    small, large = model.fit_constrained("a_u = b_x", method="ml"), model.fit("ml")
    assert_allclose(
        gm.compare(small, large).loc[1, ["statistic", "df"]].tolist(), [2 * (large.llf - small.llf), 1]
    )


def test_systems_that_cannot_be_fitted():
    shares = DATA.assign(r=1 - DATA["p"] - DATA["q"])
    for formulas, data, message in (
        (FORMULAS, shares, "'a', 'b', 'c' add up to a constant.*Drop one"),
        (FORMULAS, DATA[:3], "more rows than equations"),
        (FORMULAS, DATA.assign(q=2.0), "'b' is constant"),
        (FORMULAS, DATA.assign(q=DATA["x"] + DATA["w"]), "'b' fits every row"),
        ({"a": "p ~ x", "b": "I(2 * p) ~ x"}, DATA, "linearly dependent"),
        ({"a": "p ~ x"}, DATA, "two or more"),
        ({"a": "p ~ x | g", "b": "q ~ x"}, DATA, r"C\(firm\)"),
    ):
        with pytest.raises(gm.GLSError, match=message):
            gm.SUR.from_formula(formulas, data).fit("two-step")
    with pytest.raises(gm.SigmaError, match="unbounded"):
        gm.SUR.from_formula({"a": "p ~ x + u + w", "b": "q ~ t + v + k"}, DATA[:7]).fit("ml")


def test_each_equations_rmse():
    fit = gm.SUR.from_formula(FORMULAS, DATA).fit("two-step")
    assert_allclose(fit.equations()["rmse"], np.sqrt((fit.resid**2).mean()))
    assert "free among the equations" in str(fit.summary())
