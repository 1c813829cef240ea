"""The default tests, against integration over a fine grid of dense matrices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy.special import expit

import glsmodels as gm
from glsmodels.inference.small_samples.mixture import JointMixture, upper_tail
from tests import dense
from tests.catalogue import public
from tests.inference import textbook

META = gm.Known("v", exact=True) + gm.Identity()
LINE = [np.arange(-10, 12, 0.25)]


def same(labels):
    return np.equal.outer(np.asarray(labels), np.asarray(labels))


def series(n=24, seed=1):
    y = np.linalg.cholesky(dense.autoregressive(n, 0.8)) @ np.random.default_rng(seed).normal(size=n)
    return pd.DataFrame({"t": np.arange(n), "y": y})


def clusters(sizes=(2, 3, 9, 4, 12, 6), shared=0.6, seed=4):
    random, g = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    y = shared * random.normal(size=len(sizes))[g] + random.normal(size=len(g))
    return pd.DataFrame({"g": g, "arm": g % 3, "x": random.normal(size=len(g)), "y": y})


def correlations(n):
    return lambda point: dense.autoregressive(n, np.tanh(point[0] / 2))


def intercepts(data):
    return lambda point: np.eye(len(data)) + np.exp(point[0]) * same(data["g"])


def given_df(fit):
    return 1 / (1 / fit.df_resid + 1 / max(fit.df_resid, 28))


def given_theta(fit, v, axes, is_exact=False):
    """The weights, and at each point β̂(θ) − β̂ and its covariance."""
    x, y = fit.model.exog, fit.model.endog
    points, weights, scales = textbook.posterior(x, y, v, axes, is_exact)
    params, covs, _ = map(np.array, zip(*(dense.gls(x, y, v(point)) for point in points)))
    return weights, params - fit.params.to_numpy(), covs * scales[:, None, None]


def assert_integrated(fit, v, axes=LINE, is_exact=False, column=0, rtol=0.012):
    weights, shifts, covs = given_theta(fit, v, axes, is_exact)
    df = np.inf if is_exact else given_df(fit)
    for alpha in (0.05, 0.3):
        width = textbook.half_width(weights, shifts[:, column], covs[:, column, column], df, alpha)
        assert_allclose(
            fit.conf_int(alpha).iloc[column] - fit.params.iloc[column], [-width, width], rtol=rtol
        )


@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("column", [0, 1])
def test_a_short_series(method, column):
    fit = gm.GLS.from_formula("y ~ t", series(), gm.AR1("t")).fit(method)
    assert_integrated(fit, correlations(24), column=column)


@pytest.mark.parametrize("y", [[0.1, 0.3, 0.2], [0.1, 1.3, -0.7]])
def test_three_studies(y):
    v = np.array([0.01, 0.1, 0.2])
    fit = gm.GLS.from_formula("y ~ 1", {"y": y, "v": v}, META).fit()
    assert_integrated(fit, lambda point: np.diag(v + np.exp(point[0])), is_exact=True, rtol=0.003)


@pytest.mark.parametrize(
    ("sizes", "shared"), [((2, 3, 9, 4, 12, 6), 0.6), ((5, 140, 10, 20), 2), ((8,) * 4, 0)]
)
def test_few_clusters(sizes, shared):
    data = clusters(sizes, shared, seed=0)
    fit = gm.GLS.from_formula("y ~ x + (1 | g)", data).fit()
    assert bool(fit.sigma_flags) == (shared == 0)
    assert_integrated(fit, intercepts(data), [np.arange(-12, 9, 0.7)])


def test_two_parameters_of_a_plug_in():
    @dataclass(frozen=True)
    class Noisy(gm.Structure):
        time: str = gm.column()
        reach: float | None = gm.positive(3.0)
        noise: float | None = gm.proportion()

        def cov(self, a, b):
            return np.where(a.same(b), 1, (1 - self.noise) * np.exp(-abs(a.time - b.time) / self.reach))

    def v(point):
        return np.where(
            np.eye(24), 1, expit(-point[1]) * dense.autoregressive(24, np.exp(-np.exp(-point[0])))
        )

    fit = gm.GLS.from_formula("y ~ t", series(), Noisy("t")).fit()
    assert_integrated(fit, v, [np.arange(-2, 10, 0.5), np.arange(-12, 5, 0.8)], column=1, rtol=0.03)


def test_a_longer_series_through_probes():
    data = pd.DataFrame({"t": np.arange(140), "y": scipy.signal.lfilter([1], [1, -0.85], series(140)["y"])})
    fit = gm.GLS.from_formula("y ~ t", data, gm.AR1("t")).fit()
    assert_integrated(fit, correlations(140), [np.arange(1, 12, 0.4)], column=1, rtol=0.05)


@pytest.mark.parametrize(("conditional", "obs"), [(True, True), (False, True), (False, False)])
def test_a_forecast_mixes_its_means_and_variances(conditional, obs):
    data = series(26)
    fit = gm.GLS.from_formula("y ~ t", data[:24], gm.AR1("t")).fit()
    x, y, x_new = fit.model.exog, fit.model.endog, np.array([[1, 24], [1, 25.0]])
    points, weights, scales = textbook.posterior(x, y, correlations(24), LINE)
    is_new = np.arange(26) >= 24
    mask = np.where(same(is_new), np.where(is_new, obs, 1), conditional)
    means, variances = np.transpose(
        [dense.blup(x, y, mask * correlations(26)(p), x_new) for p in points], (1, 0, 2)
    )
    prediction = fit.get_prediction(data[24:], conditional=conditional)
    mean = prediction.predicted_mean.iloc[1]
    width = textbook.half_width(weights, means[:, 1] - mean, scales * variances[:, 1], given_df(fit))
    assert_allclose(prediction.conf_int(obs)[1] - mean, [-width, width], rtol=0.012)


def test_a_joint_test_is_the_mass_beyond_its_wald_statistic():
    data = clusters()
    fit = gm.GLS.from_formula("y ~ C(arm) + (1 | g)", data).fit()
    weights, shifts, covs = given_theta(fit, intercepts(data), LINE)
    random, count, precision = np.random.default_rng(0), 200_000, np.linalg.inv(fit.cov_params().iloc[1:, 1:])
    point = random.choice(len(weights), count, p=weights)
    noise = (np.linalg.cholesky(covs[:, 1:, 1:])[point] @ random.normal(size=(count, 2, 1)))[..., 0]
    errors = shifts[point, 1:] + noise / np.sqrt(random.chisquare(df := given_df(fit), (count, 1)) / df)
    walds = np.einsum("ni,ij,nj->n", errors, precision, errors)
    test = fit.f_test((np.eye(3)[1:], fit.params.iloc[1:] + np.array([3, -1]) * fit.bse.iloc[1:]))
    assert_allclose(test.pvalue, np.mean(walds > 2 * test.statistic), rtol=0.04)
    assert_allclose(scipy.special.fdtri(2, test.df_denom, 0.95), np.quantile(walds, 0.95) / 2, rtol=0.03)
    assert_allclose(fit.anova().loc["C(arm)", "pvalue"], fit.f_pvalue)


@pytest.mark.parametrize("df", [1, 7, 300, np.inf])
def test_one_centred_component_is_f(df):
    mixture = JointMixture(np.ones(1), np.zeros((1, 3)), np.eye(3)[None], df)
    assert_allclose(mixture.pvalue(12.0), scipy.special.fdtrc(3, min(df, 1e9), 4.0), rtol=1e-3)
    assert_allclose(mixture.df, df, rtol=5e-3)


def test_a_shift_makes_it_noncentral():
    mixture = JointMixture(np.ones(1), np.array([[1.0, 1.0]]), np.eye(2)[None], 9)
    random = np.random.default_rng(0)
    draws = 1 + random.normal(size=(200_000, 2)) / np.sqrt(random.chisquare(9, (200_000, 1)) / 9)
    assert_allclose(mixture.pvalue(12.0), np.mean(np.square(draws).sum(axis=1) > 12), rtol=0.03)


@pytest.mark.parametrize("df", [3, 20, 500])
def test_the_fast_tail(df):
    x = np.array([-4, -0.3, 0, 1, 2.5, 8])
    assert_allclose(upper_tail(x, df), scipy.special.stdtr(df, -x), rtol=1e-6)


def test_intervals_p_values_df_and_f_agree():
    fit = gm.GLS.from_formula("y ~ x + (1 | g)", clusters()).fit()
    table = fit.summary_frame()
    assert table["df"].iloc[0] < 15 < table["df"].iloc[1]
    assert_allclose(
        scipy.special.stdtrit(table["df"], 0.975) * table["se"], table["upper"] - table["estimate"]
    )
    for alpha in (1e-4, 0.05, 0.9):
        assert_allclose(fit.t_test((np.eye(2), fit.conf_int(alpha)[1].to_numpy())).pvalue, alpha, rtol=1e-6)
    tests = [fit.f_test(name) for name in table.index]
    assert_allclose([(test.pvalue, test.df_denom) for test in tests], table[["pvalue", "df"]])
    assert "integrated out where" in str(fit.summary())


def test_ample_df_are_satterthwaites_and_the_errors_stay_plug_in():
    model = gm.GLS.from_formula("y ~ x + (1 | g)", clusters())
    fit, plain = model.fit(), model.fit(df="satterthwaite")
    assert_allclose(fit.cov_params(), plain.cov_params())
    assert not {"nearby", "spread", "posterior"} & set(vars(fit._uncertainty))
    assert_allclose(fit.summary_frame().loc["x"], plain.summary_frame().loc["x"])


def test_a_balanced_design_keeps_the_textbooks_answer():
    data = clusters((5,) * 6, shared=2)
    fit = gm.GLS.from_formula("y ~ C(arm) + (1 | g)", data).fit()
    means = gm.OLS.from_formula("y ~ C(arm)", data.groupby("g").mean().astype({"arm": int})).fit()
    assert_allclose(fit.summary_frame(), means.summary_frame(), rtol=1e-5)
    assert_allclose(fit.anova(), means.anova(), rtol=1e-5)
    pair = gm.GLS.from_formula("y ~ 1 + (1 | g)", data[:10].assign(y=data["y"] + 9 * data["g"])).fit()
    assert_allclose(pair.summary_frame()["df"], 1, rtol=1e-5)


@pytest.mark.parametrize("sizes", [(2, 3, 9, 4, 12, 6), (2, 5, 3) * 12])
def test_units_and_the_order_of_rows_have_no_say(sizes):
    data = clusters(sizes)
    other = data.assign(y=1e4 * data["y"] + 1e7, x=data["x"] / 300).sample(frac=1, random_state=0)
    first, second = (gm.GLS.from_formula("y ~ arm + x + (1 | g)", own).fit() for own in (data, other))
    assert_allclose(first.pvalues.iloc[1:], second.pvalues.iloc[1:], rtol=1e-5)
    assert_allclose(
        first.f_test("arm, x").summary_frame(), second.f_test("arm, x").summary_frame(), rtol=1e-5
    )


def test_absorbed_effects_are_the_dummy_regression():
    data = clusters((5,) * 3).assign(t=np.arange(15) % 5)
    fits = [gm.GLS.from_formula(f, data, gm.AR1("t", "g")).fit() for f in ("y ~ t | g", "y ~ t + C(g)")]
    assert_allclose(*(fit.summary_frame().loc["t"] for fit in fits), rtol=1e-5)
    frames = [fit.get_prediction({"g": [1], "t": [6]}, conditional=True).summary_frame() for fit in fits]
    assert_allclose(*frames, rtol=1e-5)


def test_singular_slopes_keep_the_df_of_their_groups():
    random, (g, x) = np.random.default_rng(1), np.divmod(np.arange(36), 6)
    data = pd.DataFrame({"g": g, "x": x, "y": 2 * random.normal(size=6)[g] + random.normal(size=36)})
    model = gm.GLS.from_formula("y ~ x + (x | g)", data)
    fit = model.fit()
    assert list(fit.sigma_flags.values()) == ["on the boundary"]
    assert_allclose(fit.summary_frame()["df"], 5, rtol=1e-4)
    assert "count the parameters on an edge" in " ".join(str(fit.summary()).split())


def test_a_large_fit_at_zero_keeps_them_too():
    random, g = np.random.default_rng(0), np.arange(6000)
    y = random.normal(size=(1200, 5))
    data = pd.DataFrame(
        {"a": g // 5, "b": g % 5, "y": (y - y.mean(axis=0) - 0.9 * y.mean(axis=1)[:, None]).ravel()}
    )
    fit = gm.GLS.from_formula("y ~ C(b == 0) + (1 | a) + (1 | b)", data).fit()
    assert_allclose(fit.summary_frame()["df"].iloc[1], 3, rtol=0.01)


def test_intervals_are_not_absurd_where_nothing_is_integrated():
    data = pd.DataFrame({"t": np.arange(6000), "y": np.random.default_rng(2).normal(size=6000).cumsum()})
    model = gm.GLS.from_formula("y ~ 1", data, gm.AR1("t"))
    assert model.fit(df="satterthwaite").summary_frame()["df"].iloc[0] < 1.5
    assert model.fit().summary_frame()["df"].iloc[0] == 2


def test_a_variance_at_zero_is_not_taken_as_known():
    model = gm.GLS.from_formula("Yield ~ 1 + (1 | Batch)", public("lme4", "Dyestuff2"))
    known = model.fit(df="satterthwaite")
    assert known.summary_frame()["df"].iloc[0] == 29
    assert model.fit().summary_frame()["df"].iloc[0] < 5
    assert "too confident" in " ".join(str(known.summary()).split())
