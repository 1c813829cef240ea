"""Refits, updates, the bootstrap and the choice of Σ, each against fits from scratch."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.data.revisions import revised
from glsmodels.results.refits import bootstrap_pvalue

RANDOM = np.random.default_rng(0)
N = 90
DATA = pd.DataFrame({"g": np.arange(N) // 6, "t": np.arange(N) % 6, "v": RANDOM.uniform(1, 3, N)})
for name in ("x", "z", "y", "w"):
    DATA[name] = RANDOM.normal(size=N) + RANDOM.normal(size=N)[DATA["g"]] + 5 * (name in "yw")
DATA.loc[4, "x"], DATA.loc[9, "z"] = np.nan, np.nan
SERIAL = gm.AR1("t", "g")

CASES = {
    "weights": ("y ~ x", "v", {"cov_type": "HC3"}),
    "serial": ("y ~ x", SERIAL, {"method": "ml"}),
    "random": ("y ~ x + (1 | g)", None, {"df": "kenward-roger"}),
    "absorbed": ("y ~ x | t", gm.CompoundSymmetry("g"), {}),
    "two-step": ("y ~ x", SERIAL, {"method": "two-step"}),
    "power": ("y ~ 0 + x + v", gm.VarPower(), {}),
    "absorbed alone": ("y ~ x + v | g + t", "v", {"constraints": "x = v"}),
    "fixed": ("y ~ x", gm.Unstructured("t", "g", corr=0.5 + np.eye(6) / 2, ratio=np.arange(2, 7)), {}),
    "constrained": ("y ~ x + t", SERIAL, {"constraints": "x = t"}),
}


def fit(formula, sigma=None, data=DATA, subset=None, constraints=None, **options):
    model = gm.GLS.from_formula(formula, data, sigma, subset=subset, eval_env=1)
    return model.fit_constrained(constraints, **options) if constraints else model.fit(**options)


def assert_same(result, expected):
    assert (result.nobs, result.method, result.cov_type) == (
        expected.nobs,
        expected.method,
        expected.cov_type,
    )
    assert result.llf == pytest.approx(expected.llf, abs=1e-5)
    pd.testing.assert_frame_equal(result.summary_frame(), expected.summary_frame(), rtol=1e-3)
    pd.testing.assert_series_equal(result.sigma_params, expected.sigma_params, rtol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_refit_and_update_equal_a_new_fit(name):
    formula, sigma, options = CASES[name]
    result, other = fit(formula, sigma, **options), DATA.assign(y=DATA["w"])
    before, expected = result.summary_frame(), fit(formula, sigma, other, **options)
    for y in (DATA["w"][::-1], DATA["w"].to_numpy(), DATA["w"].drop(4).tolist()):
        assert_same(result.refit(y), expected)
    assert_same(result.update(data=other), expected)
    assert_same(result.update("w ~ ."), expected)
    assert_same(result.update(". ~ . + z"), fit(revised(formula, ". ~ . + z"), sigma, **options))
    assert_same(pickle.loads(pickle.dumps(result)).update("~ ."), result)
    assert before.equals(result.summary_frame())


def test_a_refit_answers_for_its_own_response():
    result, expected = fit("y ~ x", SERIAL).refit(DATA["w"]), fit("w ~ x", SERIAL)
    new = DATA[:3].assign(t=7, g=[0, 1, 2])
    assert_allclose(result.predict(new, conditional=True), expected.predict(new, conditional=True), rtol=1e-5)
    assert_allclose(result.model.endog, expected.model.endog)
    assert_same(result.update(sigma="v"), fit("w ~ x", "v"))
    with pytest.raises(gm.OptionError, match="came from refit"):
        result.update(". ~ . + z")


@pytest.mark.parametrize(
    ("y", "message"),
    [(DATA["z"], "rows 9"), (DATA[["y", "w"]], "2 columns"), (["a"] * N, "numbers"), ([1, 2], "shape")],
)
def test_responses_that_cannot_be_refitted(y, message):
    with pytest.raises(gm.DataError, match=message):
        fit("y ~ x").refit(y)


def test_a_lagged_response_cannot_be_held():
    result = fit("y ~ lag(y) + x", gm.AR1("t", "g", rho=0.1))
    for step in (lambda: result.refit(DATA["w"]), lambda: result.bootstrap(2)):
        with pytest.raises(gm.OptionError, match="lags of the response"):
            step()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y ~ a + b", ". ~ . - a", "y ~ a + b - a"),
        ("y ~ a + b", "log(.) ~ . * c", "log(y) ~ (a + b) * c"),
        (
            "y ~ a + (1 | g)",
            "~ . + I(1. / x.abs()) + Q('a . b')",
            "y ~ a + (1 | g) + I(1. / x.abs()) + Q('a . b')",
        ),
        ("y ~ a | f", ". ~ . + b", "y ~ a + b | f"),
        ("y ~ a | f", ". ~ . | . + g", "y ~ a | f + g"),
        ("y ~ a + (1 | g) + (log(b) | h)", ". ~ . - (log(b)|h)", "y ~ a + (1 | g)"),
        ("y ~ (1 | g) + a", ". ~ . - (1 | g)", "y ~ 1 + a"),
        ("y ~ a | f", "w ~ b", "w ~ b"),
    ],
)
def test_dots(old, new, expected):
    assert revised(old, new) == expected


def test_update_keeps_the_subset_and_takes_back_dropped_rows():
    wanted = DATA["t"] != 2
    result = fit("y ~ x", gm.AR1(group="g"), subset=wanted)
    assert_same(result.update("y ~ z"), fit("y ~ z", gm.AR1(group="g"), subset=wanted))
    assert_same(result.update(sigma=None), fit("y ~ x", subset=wanted))
    assert_same(
        result.update(data=DATA.assign(x=DATA["z"])).update(subset=None, formula="y ~ 1"),
        fit("y ~ 1", gm.AR1(group="g")),
    )
    with pytest.raises(gm.OptionError, match="subset="):
        result.update(data=DATA[:50])


def test_update_remembers_the_callers_names():
    def build():
        power, extra = 3, DATA["v"].to_numpy()  # noqa: F841

        def bend(x):
            return np.tanh(x)

        return fit("y ~ I(bend(x) ** power) + extra")

    assert_allclose(build().update(sigma=SERIAL).params, fit("y ~ I(np.tanh(x) ** 3) + v", SERIAL).params)


def test_update_of_a_model_from_arrays():
    exog = gm.add_constant(DATA[["x"]])
    result = gm.OLS(DATA["y"], exog, data=DATA).fit()
    assert_same(result.update(sigma=gm.VarExp("z")), gm.GLS(DATA["y"], exog, gm.VarExp("z"), data=DATA).fit())
    assert isinstance(result.update(sigma="v").model, gm.GLS)
    with pytest.raises(gm.OptionError, match="arrays"):
        result.update("y ~ z")


def test_a_constraint_needs_its_coefficients():
    with pytest.raises(gm.FormulaError, match="constrained in 't'"):
        fit("y ~ x + t", constraints="x = t").update(". ~ . - t")


def test_a_dask_frame_is_updated_and_ranked():
    lazy = dd.from_pandas(DATA, npartitions=2)
    result = fit("y ~ x", None, lazy, lazy["t"] != 2)
    assert_same(result.update(". ~ . + z", SERIAL), fit("y ~ x + z", SERIAL, subset=DATA["t"] != 2))
    assert result.update(subset=None).nobs == N - 1
    assert result.model.select_sigma([None, SERIAL])["sigma"].tolist() == [SERIAL, None]
    for step in (lambda: result.refit(DATA["w"]), lambda: result.bootstrap(2), lambda: result.scan(["z"])):
        with pytest.raises(gm.LimitError, match="partitions"):
            step()


@pytest.mark.parametrize("name", CASES)
def test_the_bootstrap_fits_what_simulate_draws(name):
    formula, sigma, options = CASES[name]
    result = fit(formula, sigma, **options)
    draws = result.bootstrap(2, seed=1)
    assert draws.attrs["failed"] == 0
    for i, y in result.simulate(2, seed=1).items():
        expected = fit(formula, sigma, DATA.assign(y=y), **options)
        assert list(draws.columns) == [*expected.params.index, *expected.sigma_params.index]
        assert_allclose(draws.loc[i], [*expected.params, *expected.sigma_params], atol=2e-3)


def test_the_bootstrap_of_a_known_sigma_has_the_exact_covariance():
    result = fit("y ~ x", gm.Known("v", exact=True))
    draws = result.bootstrap(400, seed=0)
    assert_allclose(draws.std(), result.bse, rtol=0.1)
    assert (abs(draws.mean() - result.params) < 0.15 * result.bse).all()


def test_statistics_of_any_shape():
    result = fit("y ~ x", SERIAL)
    plain = result.bootstrap(2, seed=0)
    for statistic, columns in [
        (lambda own: own.params["x"], ["statistic"]),
        (lambda own: {"slope": own.params["x"]}, ["slope"]),
        (lambda own: own.params.to_numpy()[::-1], [0, 1]),
        (lambda own: own.params[::-1], ["x", "Intercept"]),
        (lambda own: own.summary_frame().loc[["x"], ["estimate"]], [("x", "estimate")]),
    ]:
        draws = result.bootstrap(2, statistic, seed=0)
        assert list(draws.columns) == columns
        assert_allclose(draws.iloc[:, 0], plain["x"])


def test_draws_that_fail_are_counted():
    result = fit("y ~ x")

    def statistic(own):
        if own.params["x"] > result.params["x"]:
            raise gm.DataError("Too steep.")
        return own.params

    is_steep = result.bootstrap(20, seed=0)["x"] > result.params["x"]
    with pytest.warns(gm.ConvergenceWarning, match=f"{is_steep.sum()} of 20 draws failed.*Too steep"):
        draws = result.bootstrap(20, statistic, seed=0)
    assert draws.attrs["failed"] == is_steep.sum()
    assert draws["x"].isna().equals(is_steep)


def test_the_bootstrapped_likelihood_ratio_is_the_f_test_where_that_is_exact():
    data = DATA[10:22]
    null, other = fit("y ~ x", data=data, method="ml"), fit("y ~ x + t", data=data[::-1], method="ml")
    pvalue = bootstrap_pvalue(null, other, np.arange(12)[::-1], 400, seed=0)
    assert pvalue == pytest.approx(other.pvalues["t"], abs=0.06)


def test_a_system_is_refitted_and_drawn_from():
    def system(data, sigma=None):
        return gm.SUR.from_formula({"a": "y ~ x", "b": "w ~ t"}, data, sigma).fit()

    result = system(DATA)
    assert_same(
        result.refit(DATA[["w", "y"]].set_axis(["a", "b"], axis=1)),
        system(DATA.assign(y=DATA["w"], w=DATA["y"])),
    )
    assert_same(result.update(sigma=SERIAL), system(DATA, SERIAL))
    assert list(result.update({"b": ". ~ . + v"}).params.index[-2:]) == ["b_t", "b_v"]
    with pytest.raises(gm.OptionError, match="equation"):
        result.scan(["z"])
    assert result.model.select_sigma([None, SERIAL])["sigma"].tolist() == [SERIAL, None]
    assert_allclose(result.bootstrap(100, seed=0)[result.params.index].std(), result.bse, rtol=0.25)


def test_select_sigma_ranks_the_fits():
    candidates = [None, SERIAL, gm.AR1("t"), gm.CompoundSymmetry("g"), gm.VarExp("z"), gm.Toeplitz("t", "g")]
    table = gm.OLS.from_formula("y ~ x", DATA).select_sigma(candidates, method="ml")
    assert list(table.columns) == ["sigma", "llf", "aic", "aicc", "bic", "weight", "results", "reason"]
    fitted, failed = table[:4], table[4:]
    for row in fitted.itertuples():
        expected = fit("y ~ x", row.sigma, method="ml")
        assert_same(row.results, expected)
        assert_allclose(row[2:6], [expected.llf, expected.aic, expected.aicc, expected.bic])
    assert fitted["aicc"].is_monotonic_increasing
    assert_allclose(fitted["weight"], np.exp(-fitted["aicc"] / 2) / np.exp(-fitted["aicc"] / 2).sum())
    assert failed["results"].tolist() == [None, None]
    assert failed["llf"].isna().all()
    assert "Is group= missing" in failed["reason"][4]
    assert "other rows (88 for 89)" in failed["reason"][5]


def test_select_sigma_shares_the_design_and_keeps_the_rest_of_the_model():
    calls = []

    def counted(x):
        calls.append(len(x))
        return x

    model = gm.GLS.from_formula("y ~ counted(x) + v + (1 | g) | t", DATA).fit_constrained("v = 0").model
    calls.clear()
    table = model.select_sigma({"plain": None, "serial": SERIAL}, "bic_reml")
    assert not calls
    assert table["bic_reml"].is_monotonic_increasing
    assert table["results"]["serial"].llf == pytest.approx(fit("y ~ x + (1 | g) | t", SERIAL).llf)


def test_select_sigma_raises_only_what_bears_on_the_choice():
    model, idle = gm.OLS.from_formula("y ~ x", DATA.assign(one=1.0)), gm.VarPower("one")
    assert "Not identified" in model.select_sigma([SERIAL, idle])["reason"][1]
    with pytest.warns(gm.EstimabilityWarning, match="The best fit"):
        model.select_sigma([idle])
    for arguments, options in [
        ([[None]], {"method": "other"}),
        ([[None], "other"], {}),
        ([SERIAL], {}),
        ([[]], {}),
    ]:
        with pytest.raises(gm.OptionError):
            model.select_sigma(*arguments, **options)


def test_update_does_not_reorder_rows_under_values_without_labels():
    shuffled, clusters = DATA.sample(frac=1, random_state=0), {"groups": DATA["g"].to_numpy()}
    for own in (fit("y ~ x", DATA["v"].to_numpy()), fit("y ~ x", cov_type="cluster", cov_kwds=clusters)):
        with pytest.raises(gm.OptionError, match="by position"):
            own.update(data=shuffled)
    for sigma in ("v", DATA["v"]):
        own = fit("y ~ x", sigma, cov_type="cluster", cov_kwds={"groups": DATA["g"]})
        assert_allclose(own.update(data=shuffled).bse, own.bse)


def test_a_bad_seed_is_named():
    with pytest.raises(gm.OptionError, match="seed"):
        fit("y ~ x").bootstrap(2, seed=-1)
