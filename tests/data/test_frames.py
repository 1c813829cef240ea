"""Frames as people really have them."""

import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm


@pytest.fixture
def data():
    random, n = np.random.default_rng(0), 60
    frame = pd.DataFrame(
        {"x": random.normal(size=n), "z": random.uniform(1, 4, n), "k": random.integers(20, 100, n)}
    )
    frame["g"], frame["code"], frame["flag"] = list("abc") * 20, [1, 2, 5, 7] * 15, random.random(n) < 0.5
    return frame.assign(y=frame["x"] + random.normal(size=n), v=random.uniform(1, 2, n))


def fit(formula, data, sigma=None, **options):
    return gm.GLS.from_formula(formula, data, sigma, eval_env=1, **options).fit()


def assert_same(a, b):
    assert list(a.params.index) == list(b.params.index)
    assert_allclose(a.summary_frame(), b.summary_frame(), rtol=1e-9)


@pytest.mark.parametrize("column", ["y", "x", "g", "v"])
def test_missing_rows_go_and_are_counted(data, column):
    data.loc[[3, 7], column] = np.nan
    data.loc[20, "z"] = np.nan
    result = fit("y ~ x + g", data, "v")
    assert_same(result, fit("y ~ x + g", data.drop([3, 7]), "v"))
    assert "58 used, 2 dropped" in str(result.summary())
    with pytest.raises(gm.DataError, match=f"'{column}' are missing in 2 rows: 3, 7"):
        fit("y ~ x + g", data, "v", missing="raise")


@pytest.mark.parametrize(
    "term", ["center(z)", "bs(z, df=4)", "I(z > 2)", "standardize(z)", "cr(z, df=3) - 1"]
)
def test_transforms_learn_from_complete_rows(data, term):
    data.loc[3, "z"], data.loc[8, "y"] = np.nan, np.nan
    assert_same(fit(f"y ~ {term}", data), fit(f"y ~ {term}", data.dropna()))


def test_a_lag_looks_at_the_row_before_even_if_that_is_dropped(data):
    data.loc[8, "y"] = np.nan
    assert_allclose(
        fit("y ~ x.shift(1)", data).params, fit("y ~ lag", data.assign(lag=data["x"].shift(1))).params
    )


RICH = "y ~ x + I(k**2) + g + C(code) + flag"


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.convert_dtypes().astype(object),
        lambda d: d.convert_dtypes().astype({"k": "Int8", "g": "category"}),
        lambda d: pl.from_pandas(d.convert_dtypes()),
        lambda d: pl.from_pandas(d.convert_dtypes()).with_columns(pl.col("g").cast(pl.Categorical)),
        lambda d: {name: column.tolist() for name, column in d.convert_dtypes().items()},
    ],
)
def test_dtypes_do_not_matter(data, convert, has_gaps):
    data = data[::-1].reset_index(drop=True)
    gappy = data.convert_dtypes()
    for row, column in enumerate(["x", "k", "g", "code", "flag"] * has_gaps):
        gappy.loc[row, column] = pd.NA
    assert_same(fit(RICH, convert(gappy)), fit(RICH, data[5 * has_gaps :]))


def test_small_and_exact_number_types(data):
    assert_same(fit(RICH, data.astype({"k": "int8"})), fit(RICH, data))
    assert_same(fit(RICH, data.assign(x=data["x"].map(decimal.Decimal))), fit(RICH, data))
    assert_same(fit("y ~ I(k**12)", data), fit("y ~ I(k**12)", data.astype({"k": float})))


def test_a_polars_enum_keeps_its_order(data):
    frame = pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Enum(["c", "a", "b"])))
    assert list(fit("y ~ g", frame).params.index) == ["Intercept", "g[T.a]", "g[T.b]"]


def test_a_boolean_response_is_zero_and_one(data):
    assert_same(fit("flag ~ x", data), fit("flag ~ x", data.astype({"flag": float})))
    assert_same(fit("I(y > 0) ~ x", data), fit("up ~ x", data.assign(up=1.0 * (data["y"] > 0))))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda d: d["z"].round(2).astype(str),
        lambda d: d["z"].round(2).astype(str).str.replace(".", ","),
        lambda d: d["k"].astype(str).mask(d.index == 4, "n/a"),
        lambda d: d["z"].astype(object).mask(d.index == 4, "<LOD"),
        lambda d: (d["k"] * 100).map("{:,}".format),
        lambda d: d["k"].astype(str) + "%",
        lambda d: (d["k"] - 50).astype(str),
    ],
)
def test_measurements_as_text_are_refused(data, spoil):
    data["w"] = spoil(data)
    with pytest.raises(gm.DataError, match=r"w holds numbers as text.*to_numeric.*C\(w\)"):
        fit("y ~ w", data)
    assert len(gm.GLS.from_formula("y ~ C(w)", data).exog_names) > 20


def test_whole_number_codes_stay_categorical(data):
    assert len(fit("y ~ code", data.astype({"code": str})).params) == 4


@pytest.mark.parametrize(
    "dates", [pd.date_range("2020", periods=60), pd.period_range("2020", periods=60, freq="M")]
)
def test_a_date_term_gets_a_suggestion_that_works(data, dates):
    data["when"] = dates
    with pytest.raises(gm.DataError, match="when holds dates") as error:
        fit("y ~ when", data)
    suggested = fit("y ~ " + str(error.value).split("write ")[1].split(";")[0], data)
    assert_allclose(suggested.predict(data[-2:]), suggested.fittedvalues[-2:])


def test_a_text_response_gets_a_suggestion_that_works(data):
    with pytest.raises(gm.DataError, match=r"I\(g == 'c'\)"):
        fit("g ~ x", data)


def test_levels_called_nan_are_levels(data):
    data["g"] = data["g"].map({"a": "NA", "b": "nan", "c": "None"})
    result = fit("y ~ g", data)
    assert (result.nobs, len(result.params)) == (60, 3)


def test_unused_levels_get_no_column(data):
    data["g"] = pd.Categorical(data["g"], ["never", "c", "b", "a"])
    data.loc[data["g"] == "b", "y"] = np.nan
    assert list(fit("y ~ g", data).params.index) == ["Intercept", "g[T.a]"]


@pytest.mark.parametrize(
    ("formula", "column"), [("y ~ x", "x"), ("y ~ x", "y"), ("y ~ log(z)", "z"), ("sqrt(z) ~ x", "z")]
)
def test_values_that_are_not_finite_are_refused(data, formula, column):
    data.loc[5, column] = {"y ~ log(z)": 0, "sqrt(z) ~ x": -1}.get(formula, np.inf)
    with pytest.raises(gm.DataError, match="rows 5"):
        fit(formula, data)


@pytest.mark.parametrize(
    "index", [[0, 1] * 30, pd.MultiIndex.from_product([range(20), list("abc")]), list(range(60, 0, -1))]
)
def test_outputs_keep_the_order_and_labels(data, index):
    plain = fit("y ~ x", data, gm.CompoundSymmetry("g"))
    order = np.random.default_rng(0).permutation(60)
    moved = data.set_axis(index).iloc[order]
    result = fit("y ~ x", moved, gm.CompoundSymmetry("g"))
    assert result.resid.index.equals(moved.index)
    assert result.predict(moved).index.equals(moved.index)
    assert_allclose(result.resid, plain.resid.iloc[order], atol=1e-7)


def test_levels_of_the_index_serve_as_columns(data):
    sigma = gm.CompoundSymmetry("g")
    assert_same(fit("y ~ x + code", data.set_index(["g", "code"]), sigma), fit("y ~ x + code", data, sigma))


def test_extreme_scales_have_full_rank(data):
    extreme = data.assign(x=data["x"] * 1e-12, z=data["z"] * 1e12, k=1.7e9 + data["k"], y=data["y"] + 1e9)
    for sigma in ("v", gm.AR1()):
        plain, scaled = fit("y ~ x + z + k", data, sigma), fit("y ~ x + z + k", extreme, sigma)
        assert_allclose(scaled.params[1:] * [1e-12, 1e12, 1], plain.params[1:], rtol=2e-5)
        assert_allclose(scaled.bse[1:] * [1e-12, 1e12, 1], plain.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("sigma", [None, gm.AR1()])
def test_collinear_columns_are_named(data, sigma):
    with pytest.warns(gm.EstimabilityWarning, match="'x', 'z', 'w' are collinear"):
        result = fit("y ~ x + z + w + k", data.assign(w=data["x"] - 2 * data["z"]), sigma)
    full = fit("y ~ x + z + k", data, sigma)
    assert result.params.isna().tolist() == [False, True, True, True, False]
    assert list(result.estimable_functions().index) == ["Intercept", "x + w", "z - 2*w", "k"]
    assert_allclose(result.t_test("x + w, z - 2*w, k").summary_frame(), full.summary_frame()[1:], rtol=1e-5)
    assert (result.llf_reml, result.aic, result.fvalue) == pytest.approx(
        (full.llf_reml, full.aic, full.fvalue)
    )


def test_an_empty_cell(data):
    seen = data[(data["g"] != "b") | (data["code"] != 5)]
    with pytest.warns(gm.EstimabilityWarning, match=r"g\[T.b\]:C\(code\)\[T.5\]"):
        result = fit("y ~ g * C(code)", seen)
    with pytest.warns(gm.EstimabilityWarning, match="rows 1,"):
        predicted = result.predict(pd.DataFrame({"g": ["a", "b"], "code": 5}))
    assert predicted[0] == pytest.approx(seen.query("g == 'a' and code == 5")["y"].mean())
    assert np.isnan(predicted[1])


def test_fewer_rows_than_columns(data):
    with pytest.warns(gm.EstimabilityWarning):
        result = fit("y ~ x + z + k", data[:3])
    assert result.params.isna().all()
    assert_allclose(result.fittedvalues, data["y"][:3])
    assert "no tests" in str(result.summary())


def test_no_rows(data):
    with pytest.raises(gm.DataError, match="no rows"):
        fit("y ~ x", data[:0])
    with pytest.raises(gm.DataError, match="all 60 lack a value of 'x'"):
        fit("y ~ x", data.assign(x=np.nan))


@pytest.mark.parametrize("case", ["no df", "constant", "zero", "perfect"])
def test_nothing_left_to_test(data, case):
    data = {
        "no df": data[:2],
        "constant": data.assign(y=0.1),
        "zero": data.assign(y=0.0),
        "perfect": data.eval("y = 0.3 + 0.7 * x"),
    }[case]
    with pytest.warns(gm.EstimabilityWarning, match="no tests"):
        result = fit("y ~ x", data, "v")
    assert_allclose(result.fittedvalues, data["y"])
    assert result.pvalues.isna().all()
    assert np.isnan([result.f_pvalue, result.t_test("x").pvalue[0], result.anova()["pvalue"].iloc[0]]).all()
    assert "no tests" in str(result.summary())
    with pytest.raises(gm.DataError, match="exactly"):
        fit("y ~ x", data, gm.AR1())


def test_predict_gives_a_row_for_each_row(data):
    result = fit("y ~ center(x) + g + C(code)", data)
    new = data[data["g"] == "b"].astype({"code": float}).drop(columns="y")
    new.loc[4, "x"], new.loc[7, "g"] = np.nan, None
    assert_allclose(result.predict(new), result.fittedvalues[new.index].mask(new.index.isin([4, 7])))
    assert result.get_prediction(new).summary_frame().loc[[4, 7]].isna().all(axis=None)
    assert result.predict(new[:0]).empty
    assert result.predict({"x": data["x"][0], "g": "a", "code": 1})[0] == pytest.approx(
        result.fittedvalues[0]
    )
    with pytest.raises(gm.DataError, match=r"g has levels that the model does not know: 'q'"):
        result.predict(new.assign(g="q"))


def test_unknown_options(data):
    model = gm.GLS.from_formula("y ~ x", data)
    for option, valid in {"method": "reml", "df": "kenward-roger", "cov_type": "HC3"}.items():
        with pytest.raises(gm.OptionError, match=valid):
            model.fit(**{option: "other"})
    with pytest.raises(gm.OptionError, match="maxlags"):
        model.fit(cov_type="HAC", cov_kwds={"maxlag": 2})
    with pytest.raises(gm.OptionError, match="'drop', 'raise'"):
        gm.GLS.from_formula("y ~ x", data, missing="other")
    for call in (
        lambda: model.fit(tol=1),
        lambda: gm.OLS.from_formula("y ~ x", data, sigma="v"),
        lambda: gm.AR1(tim="t"),
    ):
        with pytest.raises(TypeError):
            call()
    assert model.fit("ML").method == "ml"


def test_subset(data):
    expected = fit("y ~ x", data[data["k"] > 50], "v")
    for subset in (
        data["k"] > 50,
        (data["k"] > 50)[::-1],
        (data["k"] > 50).to_numpy(),
        data.index[data["k"] > 50],
    ):
        assert_same(fit("y ~ x", data, data["v"].to_numpy(), subset=subset), expected)


def test_inputs_are_neither_changed_nor_followed(data):
    sigma, before = np.diag(data["v"]) + 0.3, data.copy()
    x, y = data[["x", "z"]].to_numpy(copy=True), data["y"].to_numpy(copy=True)
    fits = [
        fit("y ~ x + g", data, sigma),
        gm.GLS(y, x, sigma.T).fit(),
        fit("y ~ x + g", data, gm.VarPower("v")),
    ]
    expected = pickle.loads(pickle.dumps(fits))
    assert data.equals(before)
    assert (sigma == np.diag(data["v"]) + 0.3).all()
    data.loc[:, ["x", "y", "v"]], data.loc[:, "g"], sigma[:], x[:], y[:] = 1.0, "a", 0, 0, 0
    for result, copy in zip(fits, expected):
        for answer in (result.params, result.resid):
            answer[:] = 0
        assert str(result.summary()) == str(copy.summary())
        assert_allclose(result.resid_pearson, copy.resid_pearson)
    assert_allclose(fits[0].marginal_means("g").effect, expected[0].marginal_means("g").effect)
    with pytest.raises(AttributeError):
        fits[0].params = 1


@pytest.mark.parametrize("term", ["I({} > 0)", "center({})", "bs({}, df=4)", "I((z > 2) * {})"])
@pytest.mark.parametrize(
    "call", ["x.shift(1)", "x.rolling(2).mean()", "np.roll(x, 1)", "x.fillna(0)", "x.ffill()"]
)
def test_lags_and_fills_act_like_columns(data, term, call):
    data.loc[8, "x"], data.loc[20, "z"] = np.nan, np.nan
    data["w"] = eval(call, {"np": np, "x": data["x"]})
    result, expected = fit("y ~ " + term.format(call), data), fit("y ~ " + term.format("w"), data)
    assert_allclose(result.params, expected.params)
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(data), expected.predict(data))


@pytest.mark.parametrize("slip", ["north ", "North", "north.", "ｎｏｒｔｈ"])
def test_misspelt_labels_are_refused(data, slip):
    data["g"] = data["g"].map({"a": "north", "b": "AA", "c": "Aa"}).astype(object).mask(data.index == 3, slip)
    for formula, sigma in (("y ~ g", None), ("y ~ x", gm.CompoundSymmetry("g"))):
        with pytest.raises(gm.DataError, match="look like one"):
            fit(formula, data, sigma)
    assert len(fit("y ~ g", data.drop(3)).params) == 3


def test_new_rows_take_the_fitted_categories(data):
    data["g"] = pd.Categorical(data["g"], ["c", "a", "b"], ordered=True)
    result = fit("y ~ I(g > 'a') + flag", data.assign(flag=data.index < 9))
    assert_allclose(result.predict({"g": ["c"], "flag": [1]}), result.fittedvalues[2])


def test_data_without_labels_are_matched_in_order(data):
    shuffled = data.sample(frac=1, random_state=0)
    expected, plain = (
        fit("y ~ x", shuffled, "v"),
        {name: column.to_numpy() for name, column in shuffled.items()},
    )
    for source in (plain, pl.from_pandas(shuffled)):
        assert_same(fit("y ~ x", source, shuffled["v"].rename(str)), expected)
        exog = shuffled[["x"]].assign(Intercept=1)[["Intercept", "x"]]
        assert_same(gm.GLS(shuffled["y"], pl.from_pandas(exog), "v", data=source).fit(), expected)
        with pytest.raises(gm.DataError, match="two ways"):
            fit("y ~ x", source, shuffled["v"])


def test_columns_in_use_are_the_fits_own_copies(data):
    buffer = np.column_stack([data["y"], data["x"], np.arange(60) // 6])
    model = gm.GLS.from_formula("y ~ x + g", pd.DataFrame(buffer, columns=["y", "x", "g"], copy=False))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": "g"}).bse
    buffer[:] = np.arange(60)[:, None] % 2
    assert_allclose(model.fit(cov_type="cluster", cov_kwds={"groups": "g"}).bse, expected)


def test_a_pickle_holds_only_the_columns_in_use(data):
    data["secret"] = data["g"] + "-private"
    data.loc[3, "y"] = np.nan
    for model in (
        gm.GLS.from_formula("y ~ x", data, gm.CompoundSymmetry("g")),
        gm.GLS(data["y"], data[["x"]], gm.CompoundSymmetry("g"), data=data),
    ):
        result = model.fit()
        expected = result.acf(2, group="secret")
        stored = pickle.dumps(result)
        assert b"secret" not in stored
        assert b"private" not in stored
        assert_allclose(pickle.loads(stored).acf(2, group="g"), expected)
        with pytest.raises(gm.DataError, match=r"'secret'.*its values"):
            pickle.loads(stored).acf(2, group="secret")


@pytest.mark.parametrize("formula", ["y ~ x + z + C(code)", "y ~ x + z + I(dose <= 0.2) + I(long % 2)"])
def test_a_frame_of_numbers_is_read_like_any_other(data, formula):
    data = data.assign(
        x=data["x"].mask(data["k"] < 30), dose=np.float32([0.1, 0.2, 0.3] * 20), long=2**60 + data["k"]
    )
    numbers, mixed = fit(formula, data.select_dtypes("number"), "v"), fit(formula, data, "v")
    pd.testing.assert_series_equal(numbers.params, mixed.params)
    pd.testing.assert_series_equal(numbers.resid, mixed.resid)


def test_columns_that_are_read_ahead_are_not_pickled(data):
    results = fit("y ~ x + z + k", data.select_dtypes("number"))
    assert data["v"].to_numpy()[:1].tobytes() not in pickle.dumps(results)
