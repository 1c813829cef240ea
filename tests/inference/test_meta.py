"""Meta-analysis, against metafor on the BCG trials."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.inference.meta import forest

from ..catalogue import public

TRIALS = public("HSAUR", "BCG").eval("""
    y = log(BCGTB / BCGVacc) - log(NoVaccTB / NoVacc)
    v = 1 / BCGTB - 1 / BCGVacc + 1 / NoVaccTB - 1 / NoVacc
    band = Latitude // 15
""")
SAMPLING = gm.Known("v", exact=True)
RANDOM = SAMPLING + gm.Identity()
NESTED = RANDOM + gm.RandomIntercept("band")
SD, BAND = np.sqrt(TRIALS["v"].to_numpy()), TRIALS["band"].to_numpy()
CORRELATED = (
    gm.Known(np.outer(SD, SD) * (np.eye(13) + (BAND[:, None] == BAND)) / 2, exact=True) + gm.Identity()
)


def fit(formula="y ~ 1", sigma=RANDOM, data=TRIALS, **options):
    return gm.GLS.from_formula(formula, data, sigma).fit(**options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [152.233008, 12, 1.99676459e-26, 0.313243258, 0.922213845, 12.8557582]),
        ({"method": "ml"}, [152.233008, 12, 1.99676459e-26, 0.280028137, 0.913782838, 11.5986188]),
        ({"sigma": SAMPLING}, [152.233008, 12, 1.99676459e-26, 0, 0.921173469, 12.686084]),
        (
            {"formula": "y ~ Latitude"},
            [30.73309001, 11, 0.00121429099, 0.07634796396, 0.683912248, 3.16367842],
        ),
    ],
)
def test_heterogeneity(options, expected):
    values = fit(**options).heterogeneity()
    assert list(values.index) == ["Q", "df", "pvalue", "tau2", "I2", "H2"]
    assert_allclose(values, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("sigma", "expected"),
    [(NESTED, [152.233008, 0.36200945, 0.931979642]), (CORRELATED, [181.308236, 0.351201937, 0.951341406])],
)
def test_heterogeneity_of_dependent_studies(sigma, expected):
    assert_allclose(fit(sigma=sigma).heterogeneity()[["Q", "tau2", "I2"]], expected, rtol=1e-4)


def test_heterogeneity_by_partition_and_under_constraints():
    assert_allclose(fit(data=dd.from_pandas(TRIALS, 3)).heterogeneity(), fit().heterogeneity(), rtol=1e-5)
    constrained = gm.GLS.from_formula("y ~ Latitude", TRIALS, RANDOM).fit_constrained("Latitude = 0")
    assert_allclose(constrained.heterogeneity(), fit().heterogeneity(), rtol=1e-5)


def test_studies_that_agree():
    for sigma in (SAMPLING, RANDOM):
        values = fit("I(y / 100) ~ 1", sigma).heterogeneity()
        assert (values["tau2"], values["I2"]) == (0, 0)


def test_the_summary_shows_heterogeneity():
    text = " ".join(str(fit().summary()).split())
    assert "Q(12): 152.2, p = 2e-26 I²: 92.2% τ²: 0.3132 H²: 12.86" in text


def test_singular_sampling_errors_have_no_q():
    result = fit(sigma=gm.Known(np.outer(SD, SD), exact=True) + gm.Identity())
    with pytest.raises(gm.SigmaError):
        result.heterogeneity()
    assert "Heterogeneity" not in str(result.summary())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"df": "normal"}, [-0.714532342, 0.179781516, -1.06689764, -0.362167046, -1.86669222, 0.437627534]),
        (
            {"df": "knapp-hartung"},
            [-0.714532342, 0.180791744, -1.10844371, -0.32062097, -1.99601683, 0.56695215],
        ),
        (
            {"df": "normal", "sigma": NESTED},
            [-0.7176176, 0.2634071, -1.233886, -0.2013491, -2.0049317, 0.5696965],
        ),
    ],
)
def test_the_interval_for_a_new_study(options, expected):
    assert_allclose(fit(**options).prediction_interval(), [expected], rtol=1e-4)


def test_the_interval_for_a_new_study_with_moderators():
    result = fit("y ~ Latitude", df="knapp-hartung")
    table = result.prediction_interval({"Latitude": [30, np.nan]})
    assert_allclose(
        table.loc[0, ["estimate", "pi_lower", "pi_upper"]], [-0.6215835, -1.2862717, 0.0431046], rtol=1e-4
    )
    assert table.loc[1].isna().all()
    assert_allclose(result.prediction_interval(), result.prediction_interval(TRIALS[["Latitude"]]))


def test_the_default_interval_is_that_of_a_very_large_study():
    result = fit()
    large = result.get_prediction(pd.DataFrame({"v": [1e-12]})).conf_int(obs=True)
    assert_allclose(result.prediction_interval()[["pi_lower", "pi_upper"]], large, rtol=1e-6)


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_the_forest_plot():
    ax = Figure().subplots()
    assert fit(df="normal").plot_forest(ax, labels=["Study", "Year"], exponentiate=True) is ax
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels[:2] + labels[-2:] == ["Study", "1, 1948", "Pooled mean", "Prediction interval"]
    assert {"0.41 [0.13, 1.26]", "5.1%", "0.49 [0.34, 0.70]", "[0.15, 1.55]"} <= set(texts(ax))
    assert_allclose(ax.collections[1].get_offsets()[:, 0], np.exp(TRIALS["y"]))
    assert {"3.0%", "7.5%", "2.6%"} <= set(texts(fit(sigma=NESTED).plot_forest(Figure().subplots())))


def test_with_moderators_each_study_has_a_diamond():
    result = fit("y ~ Latitude")
    ax = result.plot_forest(Figure().subplots())
    assert_allclose([diamond.get_xy()[1, 0] for diamond in ax.patches], result.fittedvalues)


@pytest.mark.parametrize("name", ["heterogeneity", "prediction_interval", "plot_forest"])
def test_exact_variances_are_needed(name):
    with pytest.raises(gm.OptionError, match="exact=True"):
        getattr(fit(sigma="v"), name)()


def test_many_studies_are_sorted_and_not_named():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=200), "v": 0.5})
    ax = fit(data=data, df="normal").plot_forest(Figure().subplots())
    assert_allclose(ax.collections[1].get_offsets()[:, 0], np.sort(data["y"]))
    assert len(ax.get_yticklabels()) == 3


@pytest.mark.parametrize("between", ["", " + (1 | trial)", " + (1 | lab/trial)"])
def test_absorbed_factors_are_moderators(between):
    random, trial = np.random.default_rng(2), np.arange(40)
    data = pd.DataFrame({"trial": trial, "lab": trial // 3, "site": trial % 5, "era": trial // 15})
    data["v"], data["x"] = random.uniform(0.05, 1, 40), random.normal(size=40)
    data["y"] = data["site"] + random.normal(size=40) + random.normal(size=40)[data["lab"]]
    got, wanted = (
        gm.gls(f"y ~ x{between}{factors}", data, gm.Known("v", exact=True)).fit(df="normal")
        for factors in (" | site + era", " + C(site) + C(era)")
    )
    assert_allclose(got.heterogeneity(), wanted.heterogeneity(), rtol=1e-4)
    assert_allclose(got.prediction_interval(), wanted.prediction_interval(), rtol=1e-4, atol=1e-5)


def test_forest_weights_with_a_moderator():
    result = fit("y ~ Latitude")
    precision = 1 / (TRIALS["v"] + result.sigma_params["var(Identity)"])
    assert_allclose(forest(result._predictor, "y", None, 0.05).studies["weight"], precision / precision.sum())
