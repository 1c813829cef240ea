"""Formulas mean what they mean in patsy, or are refused with the spelling that works."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import frame

KNOTS = [1.0, 2.0]


def double(values):
    return 2 * values


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "0 + arm",
        "x * arm",
        "x:arm + C(rater)",
        "arm:C(visit)",
        "arm / x",
        "(x + v + arm) ** 2 - x:v",
        "x + 0 + v + 1",
        "C(visit, Sum) * C(arm, Helmert)",
        "C(visit, Poly) + C(arm, Treatment('b'))",
        "C(visit, Diff, levels=[4, 3, 2, 1, 0])",
        "C(visit, [[1], [2], [3], [4], [6]])",
        "C(g // 10) + I(x > 0)",
        "bs(v, knots=KNOTS) * arm",
        "te(cr(v, df=3), cc(east, df=3)) - 1",
        "center(x) + standardize(v, ddof=1) + scale(center(east), center=False)",
        "np.log(v) + double(x) + Q('east') + I(x * v)",
    ],
)
def test_columns_and_names_are_patsys(terms):
    data = frame().astype({"arm": object})
    expected = patsy.dmatrix(terms, data)
    model = gm.OLS.from_formula(f"y ~ {terms}", data)
    assert model.exog_names == expected.design_info.column_names
    assert_allclose(model.exog, expected, atol=1e-12)
    fit = pickle.loads(pickle.dumps(model)).fit()
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data[:4]), fit.fittedvalues[:4])


def test_functions_and_arrays_of_the_caller():
    data = frame()
    data.loc[data.index[2], "y"] = np.nan
    own, labelled, matrix = data["x"].to_numpy(), data["v"].sort_index(), data[["east", "north"]].to_numpy()  # noqa: F841

    def cube(values):
        return values**3

    fit = gm.OLS.from_formula("y ~ cube(own) + log(labelled) + exp(x) + sqrt(v) + matrix", data).fit()
    plain = gm.OLS.from_formula("y ~ I(x**3) + np.log(v) + np.exp(x) + np.sqrt(v) + east + north", data).fit()
    assert_allclose(fit.params, plain.params)


def test_columns_may_share_a_name_with_a_function():
    data = frame().rename(columns={"x": "C", "v": "log", "east": "I"})
    assert len(gm.OLS.from_formula("y ~ C + C(arm) + log(log) + I(I**2)", data).fit().params) == 5


def test_summaries_of_a_column_are_remembered():
    fit = gm.OLS.from_formula("y ~ I(x - x.mean()) + I(v / np.max(v))", frame()).fit()
    assert_allclose(fit.predict(frame()[:2]), fit.fittedvalues[:2])


@pytest.mark.parametrize("term", ["x.rank()", "I(v / v.iloc[0])", "pd.factorize(arm)[0]", "pd.qcut(x, 3)"])
def test_a_function_of_all_rows_cannot_predict_silently(term):
    fit = gm.OLS.from_formula(f"y ~ {term}", frame()).fit()
    with pytest.raises(gm.FormulaError, match="other rows"):
        fit.predict(frame()[:2])


def test_lambdas_and_contrast_objects():
    coding = patsy.Treatment("b")  # noqa: F841
    fit = gm.OLS.from_formula("y ~ x.apply(lambda u: 2 * u) + C(arm, coding)", frame()).fit()
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame()), fit.fittedvalues)


def test_a_thousand_terms():
    data = pd.DataFrame(np.zeros((3, 1001))).add_prefix("x")
    assert gm.OLS.from_formula("x0 ~ " + " + ".join(data.columns[1:]), data).exog_names[1:] == list(
        data.columns[1:]
    )


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ x^2", "I(x**2)"),
        ("y ~ I(visit^2)", "I(visit**2)"),
        ("y ~ (x + v)^2", "**"),
        ("y ~ x + x**2", "I(x**2)"),
        ("y ~ x*x", "I(x**2)"),
        ("y ~ x:(1|g)", "with +"),
        ("y ~ x - (1|g)", "with +"),
        ("y ~ (x + (1|g))", "with +"),
        ("y ~ ((x > 0) | (v > 1))", "I(a | b)"),
        ("y ~ x | g^visit", "a:b"),
        ("y ~ x | g | v ~ east", "Instruments"),
        ("y ~ x || g", "(x || g)"),
        ("y ~ x + (1 | )", "grouping column"),
        ("y + v ~ x", "I(y + v)"),
        ("y - x ~ v", "I(y - x)"),
        ("y / v ~ x", "I(y / v)"),
        ("y ~ x - v", "I("),
        ("y ~ .", "g + visit + t + x"),
        ("y ~ factor(g)", "C("),
        ("y ~ as.factor(g)", "C("),
        ("y ~ poly(x, 2)", "I(x**2)"),
        ("y ~ x + offset(v)", "I(y - "),
        ("yield ~ x", "Q('yield')"),
        ("y ~ my col", "Q('my col')"),
        ("y ~ Sepal.Length", "Q('Sepal.Length')"),
        ("y ~ dose-mg", "Q('dose-mg')"),
        ("y ~ vist", "'visit'"),
        ("y ~ log(East)", "'east'"),
        ("y ~ x / 2", "I(x / 2)"),
        ("x + v", "y ~"),
        ("y ~ data.x", "x, not data.x"),
    ],
)
def test_traps_are_refused_with_the_spelling_that_works(formula, remedy):
    data = frame().assign(**dict.fromkeys(["yield", "my col", "Sepal.Length", "dose-mg"], 1.0))
    with pytest.raises(gm.FormulaError) as error:
        gm.OLS.from_formula(formula, data)
    assert remedy in str(error.value)
