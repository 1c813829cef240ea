"""Visits and ids that are easy to misread."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from .. import dense

GROUPS, VISITS = 20, 5
PANEL = pd.DataFrame({"g": np.arange(GROUPS).repeat(VISITS), "t": np.tile(np.arange(VISITS), GROUPS)})
PANEL["y"] = (
    np.random.default_rng(0)
    .multivariate_normal(np.zeros(VISITS), dense.autoregressive(VISITS, 0.7), GROUPS, method="cholesky")
    .ravel()
)
WEEKS = PANEL["t"].map(lambda t: f"Week {4 * t + 2}")


def fit(sigma, data, formula="y ~ 1", **options):
    return gm.GLS.from_formula(formula, data, sigma, **options).fit()


@pytest.mark.parametrize(
    "visit",
    [WEEKS, WEEKS.astype("category"), pd.Categorical(WEEKS, ordered=True)],
    ids=["text", "category", "ordered"],
)
def test_a_visit_without_responses_keeps_its_place(visit):
    data = PANEL.assign(visit=visit)
    expected = fit(gm.AR1("t", "g"), data.query("t != 2")).llf
    assert fit(gm.AR1("visit", "g"), data.assign(y=data["y"].mask(data["t"] == 2))).llf == pytest.approx(
        expected
    )
    assert fit(gm.AR1("visit", "g"), data, subset=data["t"] != 2).llf == pytest.approx(expected)


@pytest.mark.parametrize(
    "visit", [PANEL["t"], PANEL["t"] ** 2 / 2, WEEKS, WEEKS.astype("category")], ids=lambda v: str(v.dtype)
)
def test_toeplitz_keeps_the_lags_across_an_empty_visit(visit):
    data = PANEL.assign(visit=visit, y=PANEL["y"].mask(PANEL["t"] == 2))
    result = fit(gm.Toeplitz("visit", "g", rho=0.6 ** np.arange(1, 5)), data)
    assert result.llf == pytest.approx(fit(gm.AR1("t", "g", rho=0.6), data).llf)


def test_dropped_visits_of_another_wording_have_no_place():
    extra = PANEL[:2].assign(visit=["Unscheduled", "Day 3"], y=np.nan)
    data = pd.concat([PANEL.assign(visit=WEEKS), extra])
    assert fit(gm.AR1("visit", "g"), data).llf == pytest.approx(fit(gm.AR1("t", "g"), PANEL).llf)


@pytest.mark.parametrize("structure", [gm.AR1, gm.Toeplitz, gm.Antedependence])
def test_categories_in_the_order_of_the_alphabet(structure):
    def llf(labels, **options):
        visit = pd.Categorical(PANEL["t"].map(dict(enumerate(labels))), **options)
        return fit(structure("visit", "g"), PANEL.assign(visit=visit)).llf

    expected = fit(structure("t", "g"), PANEL).llf
    assert llf("ABCDE") == pytest.approx(expected)
    assert llf(["Baseline", "Week 1", "Week 2", "Week 4", "Week 8"]) == pytest.approx(expected)
    assert llf(["before", "during", "end", "later", "much later"], ordered=True) == pytest.approx(expected)
    for labels in (
        ["Jan", "Feb", "Mar", "Apr", "May"],
        ["Baseline", "Week 2", "Week 4", "Week 8", "Week 12"],
    ):
        with pytest.raises(gm.DataError, match="no evident order but the alphabet's"):
            llf(labels)


LONG_IDS = {
    "int64": 10**18 + PANEL["g"],
    "uint64": PANEL["g"].astype("uint64") + np.uint64(2**63 + 5),
    "UInt64": (PANEL["g"].astype("uint64") + np.uint64(2**63 + 5)).astype("UInt64"),
    "Python": pd.Series([10**30 + g for g in PANEL["g"].tolist()], dtype=object),
    "whole decimals": pd.Series([Decimal(10**17 + g) for g in PANEL["g"].tolist()]),
    "fractions": pd.Series([1 + Decimal(g) / 10**20 for g in PANEL["g"].tolist()]),
    "integers and a float": pd.Series([10**18 + g if g else 0.5 for g in PANEL["g"].tolist()], dtype=object),
}


@pytest.mark.parametrize("name", LONG_IDS)
def test_long_ids_are_kept_apart(name):
    data = PANEL.assign(id=LONG_IDS[name])
    old, new = data.query("t < 4 and g != 3"), data.query("t == 4")
    for sigma in (lambda g: gm.AR1("t", g), lambda g: gm.AR1(group=g), lambda g: gm.CompoundSymmetry([g, g])):
        result, expected = fit(sigma("id"), old), fit(sigma("g"), old)
        assert result.llf == pytest.approx(expected.llf)
        for rows in (new, new[:1]):
            assert_allclose(*(each.predict(rows, conditional=True) for each in (result, expected)))
    assert_allclose(fit(None, data, "y ~ C(id)").params, fit(None, data, "y ~ C(g)").params)
    model = gm.OLS.from_formula("y ~ t", data)
    assert_allclose(*(model.fit(cov_type="cluster", cov_kwds={"groups": g}).bse for g in ("id", "g")))


def test_decimal_ids_from_polars():
    frame = pl.from_pandas(PANEL).with_columns(id=(pl.col("g") + 10**17).cast(pl.Decimal(18, 0)))
    assert fit(gm.AR1("t", "id"), frame).llf == pytest.approx(fit(gm.AR1("t", "g"), PANEL).llf)


def test_long_ids_beside_a_missing_one():
    data = {"id": [None, *(10**18 + PANEL["g"][1:]).tolist()], "t": PANEL["t"].tolist(), "y": PANEL["y"]}
    assert fit(gm.AR1("t", "id"), data).llf == pytest.approx(fit(gm.AR1("t", "g"), PANEL[1:]).llf)


def test_floats_cannot_name_long_ids():
    result = fit(gm.AR1("t", "g"), PANEL.assign(g=LONG_IDS["int64"]))
    with pytest.raises(gm.DataError, match="too long for floats"):
        result.predict({"g": [1e18], "t": [5]}, conditional=True)
    assert result.predict({"g": [3.0], "t": [5]}, conditional=True)[0] == pytest.approx(result.params.iloc[0])


@pytest.mark.parametrize("group", ["g", ["site", "g"]])
@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (PANEL["g"].astype(str), 7),
        (PANEL["g"].astype(str), 7.0),
        (PANEL["g"].astype(str), "7 "),
        (PANEL["g"].astype(str).str.zfill(3), 7),
        (PANEL["g"].astype(str).astype("category"), 7),
        (PANEL["g"].astype("category"), "7"),
        (PANEL["g"], "7"),
        (pd.Timestamp("2020-01-01") + pd.to_timedelta(PANEL["g"], "D"), "2020-01-08"),
    ],
    ids=lambda value: str(getattr(value, "dtype", value)),
)
def test_a_fitted_id_in_another_type_is_no_new_group(group, fitted, new):
    for sigma in (gm.AR1("t", group), gm.Identity() + gm.RandomIntercept(group)):
        result = fit(sigma, PANEL.assign(g=fitted, site="a"))
        with pytest.raises(gm.DataError, match="type"):
            result.predict({"g": [new], "t": [5], "site": ["a"]}, conditional=True)


def test_ids_that_are_equal_or_new():
    result = fit(gm.AR1("t", "g"), PANEL)
    expected = result.predict({"g": [7, 99], "t": 5}, conditional=True)
    assert expected[1] == pytest.approx(result.params.iloc[0])
    for ids in ([7.0, 99.0], pd.Categorical([7, 99]), [Decimal(7), Decimal(99)]):
        assert_allclose(result.predict({"g": ids, "t": 5}, conditional=True), expected)
    as_text = fit(gm.AR1("t", "g"), PANEL.astype({"g": str}))
    assert_allclose(as_text.predict({"g": ["7", "99"], "t": 5}, conditional=True), expected)
