"""An expression has its value in pandas, but arithmetic never overflows and booleans add as 0 and 1."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glsmodels as gm

N = 48
LOOKUP, RATES = np.arange(N) ** 2.0, pd.Series({"a": 1.5, "b": 2.5, "c": -1.0})


def cube(values):
    return values * values * values


def impute(values):
    return np.log(values.abs().fillna(2.0))


def hinge(values):
    return np.where(values > 0, values, 0)


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(N, 3)), random.permutation(N), ["y", "x", "z"])
    frame["k"], frame["j"] = random.integers(1, 40, (2, N))
    frame["a"], frame["b"] = random.random((2, N)) < 0.5
    return frame.assign(g=random.choice(list("abc"), N), dose=np.float32([0.1, 0.2, 0.3] * (N // 3)))


def value(code, data):
    return gm.OLS.from_formula(f"I({code}) ~ 1", data).endog


def in_pandas(code, data):
    return eval(code, globals() | dict(data.items()))


def grow(random, depth, leaves, forms):
    if not depth:
        return random.choice(leaves)
    return random.choice(forms).format(
        *(grow(random, random.integers(depth), leaves, forms) for _ in range(3))
    )


FORMS = [
    *(f"({{0}} {operator} {{1}})" for operator in "+-*"),
    "({0} / (1 + abs({1})))",
    "(({0} <= 0.2) * {1})",
    "({0} > {1}).astype(int)",
    "({0} - {0}.mean())",
    "{0}.clip(0, 0.2)",
    "{0}.where(a, {1})",
    "{0}.groupby(g).transform(lambda v: v - v.mean())",
    "{0}.groupby(k % 3).transform('max')",
    "{0}.apply(lambda u: u * 2 + 1)",
    "{0}.rank()",
    "{0}.cumsum()",
    "{0}.shift(1).fillna(0)",
    "np.maximum({0}, {1})",
    "({0} + np.where(b, {1}, {2}))",
    "({0} * np.array([u + 1 for u in {1}]))",
]


@pytest.mark.parametrize("floats", ["float64", "float32", "Float64", "Float32", "float64[pyarrow]"])
@pytest.mark.parametrize("integers", ["int64", "int8", "uint8", "Int16", "uint64", "int32[pyarrow]"])
def test_random_expressions_have_their_value_in_pandas(data, floats, integers):
    random = np.random.default_rng(list((floats + integers).encode()))
    typed = data.astype({"x": floats, "z": floats, "k": integers, "j": integers})
    plain = typed.astype(dict.fromkeys("xz", floats.lower()[:7]) | dict.fromkeys("kj", "int64"))
    for _ in range(5):
        code = grow(random, 3, ["x", "z", "k", "j", "dose"], FORMS)
        assert_allclose(value(code, typed), in_pandas(code, plain), 1e-12, err_msg=code)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64", "Int64", "UInt16"])
def test_random_integer_arithmetic_has_its_mathematical_value(data, dtype):
    random, largest = np.random.default_rng(list(dtype.encode())), min(np.iinfo(dtype.lower()).max, 10**10)
    data["k"], data["j"] = random.integers(1, largest, (2, N))
    typed = data.astype({"k": dtype, "j": dtype})
    exact = data.astype(dict.fromkeys("kjab", int)).astype(object)
    forms = ["({0} + {1})", "({0} - {1})", "({0} * {1} * 1)", "(-{0})", "({0} ** 3)", "({0} % 1009)"]
    for _ in range(15):
        code = grow(random, 3, ["k", "j", "a", "b"], forms)
        assert_allclose(value(code, typed), in_pandas(code, exact).astype(float), 1e-10, err_msg=code)


@pytest.mark.parametrize(
    "code",
    [
        "k * k * k * (a | ~a).astype(int)",
        "k.astype(int) ** 3",
        "cube(k)",
        "k.pow(3)",
        "np.power(k, 3)",
        "np.square(k) * k",
        "k.groupby(g).transform(lambda v: v**3)",
        "np.exp(np.log(k**3))",
        "1 / k**-3",
    ],
)
def test_no_call_overflows(data, code):
    data["k"] += 10**10
    assert_allclose(value(code, data), data["k"].astype(float) ** 3, 1e-12)


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        ("a + b", "1 * a + 1 * b"),
        ("np.add(a, b)", "1 * a + 1 * b"),
        ("(x > 0) - (z > 0)", "1 * (x > 0) - 1 * (z > 0)"),
        ("np.exp(a)", "np.exp(1.0 * a)"),
        ("dose ** -60", "dose.astype(float) ** -60"),
        ("dose <= 0.2", None),
        ("LOOKUP[k]", None),
        ("[x + 1 for x in x]", "x + 1"),
        ("RATES[g].to_numpy() * x", None),
        ("g.map(RATES)", None),
        ("x.groupby(g).transform(lambda v: v - v.mean())", None),
        ("x.groupby(g).transform(lambda v: center(v))", "x - x.groupby(g).transform('mean')"),
        ("[u - x[g == level].mean() for u, level in zip(x, g)]", "x - x.groupby(g).transform('mean')"),
        ("x.sort_values().cumsum()", "x.sort_values().cumsum()[x.index]"),
        ("x.groupby(g).expanding().sum()", "x.groupby(g).cumsum()"),
        ("z - x.groupby(g).expanding().sum().reset_index(level=0, drop=True)", "z - x.groupby(g).cumsum()"),
        ("x * pd.Series(np.where(a, 1, 2))", "x * np.where(a, 1, 2)"),
        ("x - x.loc[3] + x.index", None),
    ],
)
def test_known_traps(data, code, meant):
    assert_allclose(value(code, data), in_pandas(meant or code, data), 1e-12)


def test_a_table_as_long_as_the_data_is_still_a_table(data):
    data.loc[3, "x"] = np.nan
    assert_allclose(value("LOOKUP[k] + 0 * x", data), data.drop(3)["k"] ** 2)


def test_integers_keep_their_names_as_levels(data):
    data["k"] = (data["k"] % 2 + 1).astype("Int64").mask(data["a"])
    for term in ("pd.Categorical(k)", "C(k + 0)", "C(k.fillna(1))"):
        assert gm.OLS.from_formula(f"y ~ {term}", data).exog_names[1] == f"{term}[T.2]"


FILLS = [
    "x.fillna(0)",
    "np.where(np.isnan(x), 0, x)",
    "np.where(pd.isna(x), -1, np.exp(x))",
    "np.where(x != x, z, x)",
    "x.where(x.notna(), 0)",
    "np.nan_to_num(x)",
    "np.fmax(x, z)",
    "x.combine_first(z)",
    "x.add(z, fill_value=0)",
    "x.replace(np.nan, 0)",
    "np.exp(x).fillna(1)",
    "x.isna() * z",
    "impute(x)",
    "x.ffill()",
    "g.fillna('c') == 'c'",
    "g.isna()",
]


@pytest.mark.parametrize("code", FILLS)
@pytest.mark.parametrize("fit_has_gaps", [True, False])
def test_rows_that_are_filled_are_kept(data, code, fit_has_gaps):
    gappy = data.copy()
    gappy.loc[data.index[[5, 17]], ["x", "g"]] = np.nan
    fit = gm.OLS.from_formula(f"y ~ I(1 * ({code})) + j", gappy if fit_has_gaps else data)
    assert len(fit.endog) == N
    if "isna()" not in code or fit_has_gaps:
        fit = fit.fit()
        expected = (
            fit.params.iloc[0] + fit.params.iloc[1] * in_pandas(code, gappy) + fit.params["j"] * data["j"]
        )
        assert_allclose(fit.predict(gappy), expected)


@pytest.mark.parametrize(
    "code",
    [
        "np.where(x > 0, 1, 0)",
        "x.gt(-9)",
        "hinge(x)",
        "np.digitize(x, [0, 1])",
        "x - x.groupby(a).transform('mean')",
        "x.rank()",
        "g.isin(['a', 'b'])",
        "g.map(str) == 'a'",
        "g.str.startswith('a')",
    ],
)
def test_other_calls_see_complete_rows_only(data, code):
    data.loc[data.index[[5, 17]], ["x", "g"]] = np.nan
    assert_allclose(value(code, data), in_pandas(code, data.dropna()))


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e9), ("float32", 1e3)])
def test_rounding_is_not_taken_for_a_dependence_on_order(data, dtype, offset):
    data["x"], data.loc[3, "y"] = (data["x"] + offset).astype(dtype), np.nan
    code = "x.groupby(g).transform(lambda v: v - v.mean())"
    model = gm.GLS.from_formula(f"y ~ {code}", data, gm.CompoundSymmetry("j"))
    assert_allclose(model.exog[:, 1], in_pandas(code, data.dropna()))


def test_a_filled_transform_learns_from_the_known_values(data):
    data.loc[3, "x"] = np.nan
    assert_allclose(value("center(x).fillna(0)", data), (data["x"] - data["x"].mean()).fillna(0))


@pytest.mark.parametrize("term", ["I(x - np.percentile(x, 90))", "I(k / max(k))", "I(x * np.ones(len(x)))"])
def test_any_summary_of_the_rows_is_remembered(data, term):
    fit = gm.OLS.from_formula(f"y ~ {term}", data).fit()
    assert_allclose(fit.predict(data[3:6]), fit.fittedvalues[3:6])


@pytest.mark.parametrize("term", ["x.cumsum()", "np.arange(len(x))"])
def test_a_running_total_does_not_start_afresh_in_new_rows(data, term):
    fit = gm.OLS.from_formula(f"y ~ {term}", data[:40]).fit()
    assert_allclose(fit.predict(data)[:40], fit.fittedvalues)
    with pytest.raises(gm.FormulaError, match="fitted rows before"):
        fit.predict(data[40:])


def test_a_fill_from_other_rows_does_not_change_in_new_rows(data):
    data.loc[data.index[[5, 17]], "x"] = np.nan
    fit = gm.OLS.from_formula("y ~ x.fillna(x.mean())", data).fit()
    assert_allclose(fit.predict(data[3:9]), fit.fittedvalues[3:9])
    fit = gm.OLS.from_formula("y ~ x.groupby(g).transform(lambda v: v.fillna(v.mean()))", data).fit()
    assert_allclose(fit.predict(data[6:9]), fit.fittedvalues[6:9])
    with pytest.raises(gm.FormulaError, match="other rows"):
        fit.predict(data[3:9])


@pytest.mark.parametrize("levels", [list("Zabc"), [5, 10, 20, 30]])
def test_a_reference_is_counted_among_all_categories(data, levels):
    f = data["g"].map(dict(zip("abc", levels[1:])))
    unused = data.assign(f=pd.Categorical(f, levels))
    dropped = pd.concat([data.assign(f=f), data[:1].assign(f=levels[0], y=np.nan)])
    for frame in (unused, dropped):
        for contrast, position in (("Treatment", 1), ("Sum", 2)):
            counted = gm.OLS.from_formula(f"y ~ C(f, {contrast}({position}))", frame)
            named = gm.OLS.from_formula(f"y ~ C(f, {contrast}({levels[position]!r}))", data.assign(f=f))
            assert_array_equal(counted.exog, named.exog)
        with pytest.raises(gm.FormulaError, match="none of the rows"):
            gm.OLS.from_formula("y ~ C(f, Treatment(0))", frame)


@pytest.mark.parametrize("code", ["k.groupby(g).cumprod()", "k.groupby([g, a]).transform(cube)"])
def test_grouped_methods_do_not_overflow(data, code):
    data["k"] *= 10**8
    assert_allclose(value(code, data), in_pandas(code, data.astype({"k": float})), rtol=1e-12)


@pytest.mark.parametrize(
    "code", ["[0 if v != v else v for v in x]", "np.r_[0, x.fillna(1)[:-1]]", "a.fillna(False) * z"]
)
def test_comprehensions_and_slices_see_every_row(data, code):
    data = data.assign(x=data["x"].mask(data["k"] < 9), a=data["a"].astype("boolean").mask(data["j"] < 9))
    assert_allclose(value(code, data), np.array(in_pandas(code, data), float))


def test_a_shift_by_slices_may_not_cross_groups(data):
    with pytest.raises(gm.FormulaError, match=r"lag\(x\)"):
        gm.GLS.from_formula("y ~ np.r_[0, x[:-1]] + (1 | g)", data)


def test_a_random_function_has_no_order_to_keep(data):
    model = gm.GLS.from_formula("y ~ np.random.permutation(x) + (1 | g)", data)
    assert_array_equal(np.sort(model.exog[:, 1]), np.sort(data["x"]))


def test_codes_in_order_of_appearance_are_labels_like_any_others(data):
    coded = gm.GLS.from_formula("y ~ 0 + C(pd.factorize(g)[0]) + (1 | a)", data)
    assert_array_equal(coded.exog, np.eye(3)[pd.factorize(data["g"])[0]])


def test_dummies_made_by_pandas_lose_the_rows_without_a_label(data):
    data["g"] = data["g"].mask(data["k"] < 9)
    model = gm.OLS.from_formula("y ~ 0 + pd.get_dummies(g)", data)
    assert_array_equal(model.exog, pd.get_dummies(data["g"].dropna()))


def test_a_shift_of_two_rows(data):
    assert_array_equal(value("x.shift(1)", data[:2]), data["x"][:1])
