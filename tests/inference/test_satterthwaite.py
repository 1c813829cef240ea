"""The explicit degrees of freedom, against R and against dense formulas."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.inference.small_samples import automatic, nearby, satterthwaite
from tests import dense
from tests.catalogue import STRUCTURES, fitted, frame, public
from tests.inference import textbook


def chicks():
    data = public("datasets", "ChickWeight")
    kept = data["Time"].isin([0, 6, 12, 18, 21]) & data["Chick"].isin(
        [1, 8, 15, 16, 18, 21, 22, 31, 32, 33, 44, 45]
    )
    return gm.GLS.from_formula("weight ~ Time * C(Diet) + (1 | Chick)", data[kept])


def joint(test):
    return test.df_denom, test.statistic, test.pvalue


DIETS = "C(Diet)[T.2], C(Diet)[T.3], C(Diet)[T.4], Time:C(Diet)[T.3]"


def test_lmertests_f():
    assert_allclose(
        joint(chicks().fit(df="satterthwaite").f_test(DIETS)), [18.084174, 2.0124504, 0.13557877], rtol=1e-4
    )


def test_pbkrtests_kenward_roger():
    fit = chicks().fit(df="kenward-roger", information="expected")
    assert_allclose(joint(fit.f_test(DIETS)), [15.577126, 1.9192246, 0.15758931], rtol=1e-5)
    table = fit.summary_frame().loc[["Intercept", "C(Diet)[T.2]", "Time:C(Diet)[T.3]"], ["se", "df"]]
    assert_allclose(
        table, [[16.633393, 15.500109], [30.283576, 14.271263], [1.5415062, 36.518259]], rtol=1e-5
    )


def test_pbkrtest_keeps_a_variance_at_zero():
    model = gm.GLS.from_formula("Yield ~ 1 + (1 | Batch)", public("lme4", "Dyestuff2").drop([0, 1, 7]))
    table = model.fit(df="kenward-roger", information="expected").summary_frame()
    assert_allclose(table[["se", "df"]], [[0.73170204, 4.7894185]], rtol=1e-3)


@pytest.mark.parametrize(
    ("df", "expected"),
    [
        ("kenward-roger", [21.896371, 1.3349327, 0.28867714]),
        ("satterthwaite", [23.453383, 1.4945730, 0.24190315]),
    ],
)
def test_mmrms_f(df, expected):
    data = public("nlme", "Orthodont").drop([2, 3, 11, 29, 69, 70, 99])
    formula = "distance ~ C(Sex, Treatment('Male')) * C(age)"
    fit = gm.GLS.from_formula(formula, data, gm.Unstructured("age", "Subject")).fit(df=df)
    assert_allclose(joint(fit.f_test(np.eye(8)[5:])), expected, rtol=2e-4)


def test_kenward_roger_is_hotellings_test_on_complete_data():
    y = np.random.default_rng(0).normal(size=(9, 3)) @ np.triu(np.ones((3, 3))) + 0.7
    data = pd.DataFrame({"y": y.ravel(), "id": np.arange(27) // 3, "visit": np.arange(27) % 3})
    fit = gm.GLS.from_formula("y ~ 0 + C(visit)", data, gm.Unstructured("visit", "id")).fit(
        df="kenward-roger"
    )
    hotelling = 9 * y.mean(axis=0) @ np.linalg.solve(np.cov(y.T), y.mean(axis=0))
    assert_allclose(joint(fit.f_test(np.eye(3)))[:2], [6, hotelling * 6 / (3 * 8)], rtol=1e-5)


def test_kenward_roger_says_when_its_moments_fail():
    sigma = gm.AR1("visit", "g") * gm.VarIdent("arm")
    fit = gm.GLS.from_formula("y ~ x + arm + visit", frame(groups=4, visits=3), sigma).fit(df="kenward-roger")
    with pytest.warns(gm.EstimabilityWarning, match="takes Satterthwaite's df"):
        assert fit.f_test(np.eye(4)).df_denom == 2


@pytest.mark.parametrize("name", ["ar1-scaled", "unstructured", "nested"])
def test_kenward_roger_on_compressed_patterns(name, monkeypatch):
    model = gm.GLS.from_formula("y ~ x + arm", frame(), STRUCTURES[name])
    expected = model.fit(df="kenward-roger").cov_params()
    monkeypatch.setattr(satterthwaite, "MANY_BLOCKS", 1)
    assert_allclose(model.fit(df="kenward-roger").cov_params(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("method", "information"),
    [("satterthwaite", "observed"), ("satterthwaite", "expected"), ("auto", "observed")],
)
@pytest.mark.parametrize(("conditional", "obs"), [(True, True), (True, False), (False, True), (False, False)])
def test_the_df_of_predictions(method, information, conditional, obs, monkeypatch):
    monkeypatch.setattr(automatic, "ENOUGH_DF", 0)
    data = frame(groups=9, seed=2).sort_index()
    old, new = data[:-2], data[-2:]
    fit = gm.GLS.from_formula("y ~ x + (1 | g)", old).fit(df=method, information=information)
    x, y, n = fit.model.exog, fit.model.endog, len(old)
    is_new = np.arange(n + 2) >= n
    shared = np.equal.outer(*[data["g"].to_numpy()] * 2) * (conditional | np.equal.outer(is_new, is_new))
    shared = shared * (conditional or obs or ~is_new)

    def sigma(point):
        return point[0] * np.diag(np.where(is_new, obs, 1)) + point[1] * shared

    def own(point):
        return sigma(point)[:n, :n]

    point = fit.sigma_params[["var(Identity)", "var(g)"]].to_numpy()
    matrix = textbook.observed_information(x, y, own, point)
    if information == "expected":
        matrix = textbook.expected_information(x, own(point), textbook.derivatives(own, point))
    x_new = np.column_stack([np.ones(2), new["x"]])
    gap = x_new - sigma(point)[n:, :n] @ np.linalg.solve(own(point), x)

    def held_variance(at):
        whole = sigma(at)
        given = whole[n:, n:] - whole[n:, :n] @ np.linalg.solve(own(at), whole[:n, n:])
        return np.diag(given + gap @ dense.gls(x, y, own(at))[1] @ gap.T)

    def whole_variance(at):
        return dense.blup(x, y, sigma(at), x_new)[1]

    df = textbook.satterthwaite(whole_variance if method == "auto" else held_variance, point, matrix)
    mean, variance = dense.blup(x, y, sigma(point), x_new)
    limits = fit.get_prediction(new, conditional=conditional).conf_int(obs)
    assert_allclose(limits[:, 1] - mean, scipy.special.stdtrit(df, 0.975) * np.sqrt(variance), rtol=2e-5)


WAYS = {
    "patterns": {},
    "determinants": {"FEW_ROWS": 0},
    "probes": {"DENSE_BLOCK": 0, "PROBE_NUMBERS": 10**6},
}


@pytest.mark.parametrize(
    ("way", "name"),
    [("patterns", name) for name in ("ar1-scaled", "unstructured", "meta", "spatial", "ar1-by")]
    + [("determinants", name) for name in ("crossed", "slopes", "lambda", "multilevel-meta", "symmetry")]
    + [("probes", name) for name in ("ar1-scaled", "spatial")],
)
def test_the_expected_information(way, name, monkeypatch):
    for constant, value in WAYS[way].items():
        monkeypatch.setattr(nearby, constant, value)
    fit = fitted(name)._fit
    near, sample = nearby.Nearby(fit), fit.data.head
    theta = np.where(np.isfinite(fit.theta), fit.theta, 0) + 0.1
    held, x = near.held(theta, near.axes), sample.z[:, :-1]
    assert (near.determinants is not None) == (way == "determinants")

    def v(point):
        return fit.covariance.at(point).matrix(sample.rows)

    changes = np.array([*textbook.derivatives(v, theta)[near.axes], v(theta)])[: len(held.information)]
    expected = 2 * textbook.expected_information(x, v(theta), changes)
    size = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(held.information / size, expected / size, atol=2e-4)
    solved = np.linalg.solve(v(theta), x @ fit.solution.root @ held.turn)
    assert_allclose(held.slopes, -solved.T @ changes @ solved, atol=2e-4)
    params = dense.gls(x, sample.z[:, -1], v(theta))[0]
    assert_allclose(fit.solution.coefficients + fit.solution.root @ held.shift, params)


def test_the_expected_information_of_a_long_series_is_refused():
    data = {"t": np.arange(3001), "y": np.random.default_rng(0).normal(size=3001)}
    with pytest.raises(gm.LimitError, match="information='observed'"):
        gm.GLS.from_formula("y ~ 1", data, gm.AR1("t")).fit(
            df="satterthwaite", information="expected"
        ).conf_int()


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([0.1, 0.3, 0.2, 0.15], [0.13888889, 0.041820703, 0.045018581, 0.0057967474, 0.27198103]),
        ([0.1, 1.3, -0.7, 0.15], [0.23018286, 0.41539431, 0.61811747, -1.0917872, 3.0684270]),
    ],
)
def test_metafors_knapp_hartung(y, expected):
    sigma = gm.Known("v", exact=True) + gm.Identity()
    fit = gm.GLS.from_formula("y ~ 1", {"y": y, "v": [0.01, 0.05, 0.1, 0.2]}, sigma).fit(df="knapp-hartung")
    row = fit.summary_frame().iloc[0][["estimate", "se", "pvalue", "lower"]]
    assert_allclose([*row, fit.prediction_interval()["pi_upper"].iloc[0]], expected, rtol=1e-6)


def test_absorbed_effects_without_their_dummies(monkeypatch):
    options = {"df": "kenward-roger", "information": "expected"}
    data, sigma = frame(groups=8), gm.AR1("visit", "g")
    expected = gm.GLS.from_formula("y ~ visit + C(g)", data, sigma).fit(**options).summary_frame()
    monkeypatch.setattr(nearby, "DENSE_DUMMIES", 0)
    fit = gm.GLS.from_formula("y ~ visit | g", data, sigma).fit(**options)
    assert_allclose(fit.summary_frame().loc["visit"], expected.loc["visit"], rtol=1e-4)
