"""Each scanned column gives what a fit of its own gives with Σ held."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm

RANDOM = np.random.default_rng(0)
N = 60
DATA = pd.DataFrame(
    {"g": np.arange(N) // 5, "t": np.arange(N) % 5, "x": RANDOM.normal(size=N), "v": RANDOM.uniform(1, 3, N)},
    index=100 + RANDOM.permutation(N),
)
DATA["y"] = DATA["x"] + RANDOM.normal(size=N) + RANDOM.normal(size=N)[DATA["g"]]
DATA["rare"] = np.arange(N) == 3
MARKERS = pd.DataFrame(RANDOM.binomial(2, 0.4, (N, 4)), DATA.index, list("abcd"))
GAPPY = MARKERS.mask(RANDOM.random((N, 4)) < [0, 0.05, 0.05, 0.4])
GAPPY.iloc[3, 1] = np.nan  # the only row of `rare`


def held(result, formula, markers, constraints=None, exact=False, **options):
    """Each marker's row in a fit with the fitted Σ as a matrix."""
    sigma, rows = gm.Known(result.sigma_matrix(), exact=exact), []
    for _, marker in markers.items():
        data = DATA.assign(m=marker).dropna()
        text = formula.replace("~", "~ m +").replace(" + rare", " + rare" * bool(data["rare"].any()))
        model = gm.GLS.from_formula(text, data, sigma)
        fit = model.fit_constrained(constraints, **options) if constraints else model.fit(**options)
        rows.append(fit.summary_frame().loc["m"])
    return np.array(rows)


@pytest.mark.parametrize("markers", [MARKERS, GAPPY], ids=["complete", "gappy"])
@pytest.mark.parametrize(
    ("formula", "mean", "sigma", "method"),
    [
        ("y ~ x + rare", "y ~ x + rare", None, "reml"),
        ("y ~ x + rare", "y ~ x + rare", gm.AR1("t", "g") * gm.VarFixed("v"), "ml"),
        ("y ~ x + (1 | g)", "y ~ x", None, "reml"),
        ("y ~ x | t", "y ~ x + C(t)", gm.CompoundSymmetry("g"), "reml"),
        ("y ~ x | g + t", "y ~ x + C(g) + C(t)", "v", "reml"),
        ("y ~ x", "y ~ x", gm.AR1("t", "g"), "two-step"),
    ],
)
def test_equals_separate_fits(formula, mean, sigma, method, markers):
    result = gm.GLS.from_formula(formula, DATA, sigma).fit(method)
    table = result.scan(markers)
    assert list(table.columns) == list(result.summary_frame().columns)
    assert list(table.index) == list("abcd")
    assert_allclose(table, held(result, mean, markers), rtol=1e-7)


@pytest.mark.parametrize(
    ("sigma", "options"),
    [
        (gm.Known("v", exact=True), {}),
        (gm.Known("v", exact=True), {"df": "residual"}),
        (gm.Known("v", exact=True), {"df": "knapp-hartung"}),
        ("v", {"df": "normal"}),
        ("v", {"use_t": False}),
        ("v", {"cov_type": "HC3"}),
        (gm.AR1("t", "g"), {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}),
    ],
    ids=str,
)
@pytest.mark.parametrize("constraints", [None, "x = 0.5"])
def test_the_options_and_constraints_of_the_fit_hold(sigma, options, constraints):
    model = gm.GLS.from_formula("y ~ x", DATA, sigma)
    result = model.fit_constrained(constraints, **options) if constraints else model.fit(**options)
    expected = held(result, "y ~ x", MARKERS, constraints, isinstance(sigma, gm.Known), **options)
    assert_allclose(result.scan(MARKERS), expected, rtol=1e-7)


def test_ways_to_give_the_columns():
    data = DATA.assign(**MARKERS, y=DATA["y"].mask(np.arange(N) == 7))
    result = gm.GLS.from_formula("y ~ x", data, gm.AR1("t", "g")).fit()
    expected, values = result.scan(MARKERS), MARKERS.to_numpy()
    for columns in (
        list("abcd"),
        MARKERS.sort_index(),
        MARKERS.convert_dtypes(),
        MARKERS.astype({"a": float}),
        pl.from_pandas(MARKERS),
        values.astype(np.int8),
        np.delete(values, 7, axis=0),
        scipy.sparse.csr_array(values),
        values + 1e6,
    ):
        assert_allclose(result.scan(columns), expected, rtol=1e-7)
    for column in ("b", MARKERS["b"], values[:, 1]):
        assert_allclose(result.scan(column), expected[1:2])
    assert result.scan(MARKERS[[]]).empty


def test_columns_that_add_nothing():
    result = gm.GLS.from_formula("y ~ x | g", DATA, gm.AR1("t", "g")).fit()
    useless = {"zero": 0, "one": 1, "x": 3 * DATA["x"] + 1, "g": DATA["g"] ** 2, "empty": np.nan}
    useless["x with gaps"] = DATA["x"].mask(DATA["t"] == 2)
    with pytest.warns(
        gm.EstimabilityWarning, match="6 columns.*'zero', 'one', 'x', 'g', 'empty', 'x with gaps'"
    ):
        table = result.scan(MARKERS.assign(**useless))
    assert table[4:].isna().all(axis=None)
    assert_allclose(table[:4], result.scan(MARKERS))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (MARKERS.astype(str), "holds labels"),
        (MARKERS.to_numpy().T, "shape"),
        (MARKERS[1:], "do not match"),
        (MARKERS.replace(2, np.inf), "infinite"),
        (["nothing"], "no column"),
    ],
)
def test_columns_that_cannot_be_scanned(columns, message):
    with pytest.raises(gm.DataError, match=message):
        gm.OLS.from_formula("y ~ x", DATA).fit().scan(columns)
