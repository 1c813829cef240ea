"""A loaded fit answers as the saved one did."""

import datetime
import decimal
import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.stored.values import Reader, Writer

from ..catalogue import STRUCTURES, DampedCycle, VarLinear, fitted, frame, kinship


@pytest.fixture
def reloaded(tmp_path, monkeypatch):
    def reload(result, functions=None):
        result.save(tmp_path / "fit.gls")
        with monkeypatch.context() as patch:
            patch.delattr("glsmodels.estimation.estimators._search")
            return gm.load(tmp_path / "fit.gls", functions)

    with warnings.catch_warnings(action="ignore", category=gm.GLSWarning):
        yield reload


def assert_same(loaded, result, new=None):
    assert type(loaded) is type(result)
    assert repr(loaded) == repr(result)
    assert str(loaded.summary()) == str(result.summary())
    assert type(loaded.params) is type(result.params)
    assert_allclose(loaded.summary_frame(), result.summary_frame(), 1e-4, 1e-9)
    assert_allclose(loaded.resid, result.resid, atol=1e-7)
    if hasattr(result.resid, "index"):
        pd.testing.assert_index_equal(loaded.resid.index, result.resid.index, exact=False)
    if new is not None:
        assert_allclose(loaded.predict(new), result.predict(new), 1e-7)


@pytest.mark.parametrize("name", STRUCTURES)
def test_every_structure(reloaded, name):
    result = fitted(name)
    loaded = reloaded(result, [DampedCycle, VarLinear])
    new = frame()[:3].assign(t=lambda d: d["t"] + 500)
    assert_allclose(loaded.sigma_params, result.sigma_params, 1e-7, 1e-12)
    assert_allclose(loaded.predict(new, conditional=True), result.predict(new, conditional=True), 1e-7)


def gappy():
    data = frame().assign(
        secret=1.0, when=lambda d: pd.Timestamp("2020", tz="Europe/Paris") + d["t"] * pd.Timedelta("1h")
    )
    data.loc[data.index[[2, 9]], "y"] = np.nan
    return data


def logit(values):
    return np.log(values / (10 - values))


@pytest.mark.parametrize(
    ("formula", "sigma", "options"),
    [
        ("log(y) ~ bs(v, df=4) + C(arm, Sum) * center(x) + I(x - x.mean()):v", "v", {}),
        ("y ~ C(visit, coding) + cr(v, knots=knots):arm + pd.cut(east, [0, 5, 10]) + when.dt.hour", 2, {}),
        ("y ~ lag(y) + diff(x) + np.where(np.isnan(v), 0, v)", gm.AR1("when", "site", rho=0), {}),
        ("y ~ x + (center(v) | site) + (1 | rater)", None, {"method": "ml"}),
        ("y ~ x + (logit(v) || site)", None, {"df": "kenward-roger"}),
        ("y ~ x + v | g + visit", None, {"cov_type": "cluster", "cov_kwds": {"groups": "site + rater"}}),
        ("y ~ x | site", gm.AR1("visit", "g"), {}),
        ("y ~ x", gm.AR1("visit", "g"), {"method": "two-step"}),
        ("y ~ x + I(2 * x)", gm.VarPower(), {"cov_type": "HC3"}),
        ("y ~ x", None, {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}, "use_t": False}),
    ],
)
def test_formulas_and_options(reloaded, formula, sigma, options):
    data, coding, knots = gappy(), patsy.Treatment(2), np.array([1.0, 2.0])  # noqa: F841
    result = gm.GLS.from_formula(formula, data, sigma, subset=data["g"] != 3).fit(**options)
    loaded = reloaded(result, {"logit": logit})
    assert_same(loaded, result, data[data["g"] > 20])
    assert "secret" not in loaded._fit.data.frame


def test_other_questions_need_no_data(reloaded):
    result = gm.GLS.from_formula("y ~ x + arm * C(visit)", gappy(), gm.AR1("visit", "g")).fit()
    loaded = reloaded(result)
    for question in (
        lambda r: r.marginal_means("arm").summary_frame().iloc[:, 1:],
        lambda r: r.anova(),
        lambda r: r.acf(2),
        lambda r: r.sigma_conf_int(),
        lambda r: r.simulate(2, seed=0),
        lambda r: r.get_robustcov_results("cluster", groups="g").bse,
        lambda r: r.model.fit("ml").params,
    ):
        assert_allclose(question(loaded), question(result), 1e-5)
    with pytest.raises(gm.DataError, match="Pass its values"):
        loaded.acf(2, group="site")


def test_constraints_systems_and_weights(reloaded):
    data = gappy()
    equations = {"first": "y ~ x + arm", "second": "east ~ v + north"}
    for result in (
        gm.GLS.from_formula("y ~ x + v", data, gm.AR1("t")).fit_constrained("x + v = 1"),
        gm.SUR.from_formula(equations, data).fit("two-step"),
        gm.SUR.from_formula(equations, data, data["v"]).fit_constrained("first_x = second_v"),
        gm.SUR.from_formula(equations, data, gm.AR1("visit", "g")).fit(),
        gm.WLS.from_formula("y ~ x", data, (data["v"] * (data["g"] > 2)).to_numpy()).fit(),
        gm.OLS.from_formula("y ~ x + arm", data).fit().refit(np.arange(len(data)) % 7),
    ):
        assert_same(reloaded(result), result, data)


def test_fits_made_from_other_fits(reloaded):
    data = gappy()
    data.loc[data["g"] < 4, "visit"] = np.nan
    model = gm.GLS.from_formula("y ~ center(x) + (1 | site)", data)
    chosen = model.select_sigma([gm.Identity(), gm.AR1("t")])["results"]
    on_fewer_rows = model.fit().refit(data["east"]).update(sigma=gm.AR1("visit", "g"))
    for result in (*chosen, on_fewer_rows, model.fit().update(". ~ . + v", gm.VarPower("v"))):
        assert_same(reloaded(result), result, data)
    loaded = reloaded(model.fit())
    assert_allclose(loaded.update(". ~ . + I(x**2)").params, model.fit().update(". ~ . + I(x**2)").params)


def test_arrays(reloaded):
    data = gappy()
    y, x = data["y"], data[["x", "v"]]
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": data["site"].to_numpy()}}
    for result in (
        gm.OLS(y.to_numpy(), x.to_numpy(), hasconst=True).fit(**clusters),
        gm.GLS(y, x, gm.AR1("visit", "g"), data=data).fit(),
        gm.WLS(y, x, data["v"].sort_index()).fit(),
    ):
        assert_same(reloaded(result), result, x.to_numpy())
    result = gm.OLS(y, x, absorb=[data["arm"], data["visit"].to_numpy()]).fit()
    assert_same(reloaded(result), result)


def test_supplied_values_are_those_of_the_fit(reloaded):
    data = gappy()
    variances, dense = data["v"].to_numpy(copy=True), np.eye(len(data)) + 0.3
    sparse, labelled = scipy.sparse.diags_array([variances], offsets=[0], format="csr"), kinship()
    own = data[["east", "north"]].to_numpy(copy=True)
    sigmas = [variances, dense, sparse, gm.Known(labelled, on="species") + gm.Known(variances)]
    names = patsy.EvalEnvironment([{"own": own}])
    results = [gm.GLS.from_formula("y ~ own", data, sigma, eval_env=names).fit() for sigma in sigmas]
    variances[:], dense[:], sparse.data[:], labelled.iloc[:], own[:] = 1, 1, 1, 1.0, 1
    for result in results:
        assert_same(reloaded(result), result)


def test_own_functions_are_passed_by_name(reloaded):
    result = gm.GLS.from_formula("y ~ logit(v)", frame(), VarLinear("v")).fit()
    with pytest.raises(gm.StorageError, match=r"functions=\{'VarLinear'"):
        reloaded(result, [logit])
    with pytest.raises(gm.StorageError, match=r"functions=\{'logit'"):
        reloaded(result, [VarLinear])
    with pytest.raises(gm.StorageError, match="the ones that it was fitted with"):
        reloaded(result, {"logit": np.sqrt, "VarLinear": VarLinear})


def test_what_cannot_be_loaded_is_not_saved(tmp_path):
    path = tmp_path / "fit.gls"
    path.write_bytes(b"earlier")
    with pytest.raises(gm.StorageError, match=r"has x\.nlargest\(3\)"):
        gm.OLS.from_formula("y ~ I(x - x.nlargest(3).mean())", frame()).fit().save(path)
    with pytest.raises(gm.LimitError, match=r"save\(\) needs all rows"):
        gm.OLS.from_formula(
            "y ~ x", pytest.importorskip("dask.dataframe").from_pandas(frame(), 2)
        ).fit().save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2, 8, 2, name="row"),
        pd.Index(["a", None, "c"], dtype=object),
        pd.Index([("a", 1), ("b", 2)], tupleize_cols=False),
        pd.Index([1, "1", 10**30, decimal.Decimal("0.10"), datetime.date(2020, 1, 1), pd.Timedelta("36h")]),
        pd.MultiIndex.from_product([["a", "b"], pd.date_range("2020", periods=2)], names=["g", None]),
        pd.DatetimeIndex(["2020-10-25 01:30", None], tz="UTC").tz_convert("Europe/Paris"),
        pd.period_range("2020", periods=3, freq="Q"),
        pd.to_timedelta([1, 2], "D"),
        pd.Index(pd.cut([1, 5], [0, 2, 9])),
    ],
)
def test_labels_keep_their_types(index):
    writer = Writer()
    stored = writer(index)
    arrays = {f"{i}.npy": array for i, array in enumerate(writer.arrays)}
    pd.testing.assert_index_equal(Reader(arrays, {})(stored), index)
