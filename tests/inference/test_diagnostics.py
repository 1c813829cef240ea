"""Checks on residuals: autocorrelation, variograms, and the tests of `diagnostics`."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.stattools import levinson_durbin

import glsmodels as gm
from glsmodels.inference.residuals.plot_tables import sigma_view

from ..catalogue import STRUCTURES, XY, fitted, frame, public


def test_acf_counts_gaps_within_groups():
    fit, data = fitted("ar1-groups"), frame()
    wide = data.assign(e=fit.resid_pearson).pivot(index="visit", columns="g", values="e")
    products = np.array([np.nanmean(wide * wide.shift(lag)) for lag in range(5)])
    table = fit.acf(resid="pearson")
    assert_allclose(table["acf"], products / products[0])
    assert_allclose(table["fitted"], fit.sigma_params["rho"] ** np.arange(5))
    assert_allclose(fitted("identity").acf(time="visit", group="g")["pairs"], table["pairs"])


def test_variogram():
    fit = fitted("spatial")
    distance, squares = (scipy.spatial.distance.pdist(a) for a in (frame()[XY], fit.resid_pearson.to_frame()))
    cell = pd.cut(distance, np.linspace(0, 4, 5))
    table = fit.variogram(bins=4, max_distance=4)
    assert_allclose(table["semivariance"], pd.Series(squares**2 / 2).groupby(cell, observed=True).mean())
    curve = 1 - (1 - fit.sigma_params["nugget"]) * np.exp(-distance / fit.sigma_params["range"])
    assert_allclose(table["fitted"], pd.Series(curve).groupby(cell, observed=True).mean())


def test_diagnostics_see_what_sigma_has_missed():
    data = frame(200).sort_index()
    naive, better = (
        gm.GLS.from_formula("y ~ x", data, sigma).fit().diagnostics() for sigma in (None, gm.ARMA(2, 1, "t"))
    )
    assert naive.loc["Ljung-Box", "pvalue"] < 1e-6
    assert better.loc["Durbin-Watson", "statistic"] == pytest.approx(2, abs=0.1)
    assert better.loc["Ljung-Box", "df"] == 7


def shuffled(data):
    return data.sample(frac=1, random_state=5).reset_index(drop=True)


def test_pacf():
    fit = gm.GLS.from_formula("value ~ time", public("datasets", "LakeHuron"), gm.ARMA(2, 0, "time")).fit()
    table = fit.pacf(6, "pearson")
    assert_allclose(
        table["pacf"], levinson_durbin(fit.acf(6, "pearson")["acf"].to_numpy(), 6, isacov=True)[2]
    )
    assert_allclose(table["fitted"][2:], [fit.sigma_params["ar2"], 0, 0, 0, 0], atol=1e-10)
    assert_allclose(table["upper"], 1.959964 / np.sqrt(98 - np.arange(7)), rtol=1e-6)
    assert fitted("ar1-groups").pacf(7)["pacf"].isna().tolist() == [False] * 5 + [True] * 3


def test_a_time_that_is_named_puts_rows_in_order():
    data = frame(kept=1)
    fit, in_order = (gm.OLS.from_formula("y ~ x", d).fit() for d in (data, data.sort_index()))
    assert_allclose(fit.diagnostics(time="t"), in_order.diagnostics())
    assert_allclose(fit.diagnostics(time=data["t"] * 5 + 1990), in_order.diagnostics())
    assert_allclose(fit.diagnostics(time="visit", group="g"), in_order.diagnostics(group="g"))
    assert_allclose(
        fit.diagnostics(6, time="t").loc["Ljung-Box"].iloc[::2], acorr_ljungbox(in_order.resid, [6]).iloc[0]
    )
    with pytest.raises(gm.DataError, match=r"same visit.*group="):
        fit.diagnostics(time="visit")
    with pytest.raises(gm.DataError, match="rank"):
        fit.diagnostics(time="clock")


def test_a_named_time_runs_within_sigmas_groups():
    for name in ("symmetry", "crossed"):
        assert_allclose(fitted(name).acf(time="visit"), fitted(name).acf(time="visit", group="g"))
    assert_allclose(fitted("ar1-groups").acf(group="g"), fitted("ar1-groups").acf())


def test_each_place_of_a_product_has_its_own_series():
    data = frame(12, 8).assign(east=lambda d: d["g"] % 4, north=lambda d: d["g"] // 4)
    fit = gm.GLS.from_formula("y ~ x", data, gm.Spatial(XY, range=1) * gm.AR1("visit", rho=0.5)).fit()
    table = fit.acf(3, "pearson")
    assert_allclose(table, fit.acf(3, "pearson", time="visit", group="g"))
    assert_allclose(table["fitted"], 0.5 ** np.arange(4))


def test_dropped_rows_leave_a_gap_in_named_groups():
    data = frame(kept=1).sort_index().assign(y=lambda d: d["y"].mask(d["t"] % 7 == 2))
    fit = gm.OLS.from_formula("y ~ x", data).fit()
    assert_allclose(fit.acf(group="g"), fit.acf(time="visit", group="g"))


@pytest.mark.parametrize("name", ["spatial", "spatial-groups", "brownian", "labelled"])
def test_places_have_no_tests_of_order(name):
    fit = fitted(name)
    assert list(fit.diagnostics().index) == ["Breusch-Pagan", "Jarque-Bera"]
    assert fit.diagnostics(time="t").loc["Ljung-Box", "df"] == 10
    with pytest.raises(gm.OptionError, match="time="):
        fit.diagnostics(5)
    again = gm.GLS.from_formula("y ~ x + arm", shuffled(frame()), STRUCTURES[name])
    assert_allclose(again.fit().diagnostics(), fit.diagnostics(), rtol=1e-4)
    for cov_type in ("HC3", "HAC"):
        assert_allclose(again.fit(cov_type=cov_type).bse, fit.model.fit(cov_type=cov_type).bse, rtol=1e-4)


def test_a_plain_matrix_is_in_the_order_of_its_rows():
    data = frame(kept=1).sort_index()
    matrix, chain = (
        gm.GLS.from_formula("y ~ x", data, sigma).fit().diagnostics()
        for sigma in (scipy.linalg.toeplitz(0.5 ** np.arange(150)), gm.AR1(rho=0.5))
    )
    assert_allclose(matrix, chain)


def test_rotating_a_tree_changes_nothing():
    data = pd.DataFrame({"species": list("abcdefg"), "x": [1, 4, 2, 8, 5, 7, 3], "y": [2, 3, 9, 4, 1, 8, 5]})
    first, second = (
        gm.GLS.from_formula("y ~ x", d, gm.Phylogenetic(tree)).fit(cov_type="HC3")
        for tree, d in (
            ("(((a:1,b:2):1,c:2):1,((d:1,e:1,f:3):2,g:1):2);", data),
            ("((g:1,(f:3,d:1,e:1):2):2,(c:2,(b:2,a:1):1):1);", shuffled(data)),
        )
    )
    assert_allclose(first.bse, second.bse)
    assert_allclose(first.diagnostics(), second.diagnostics())


@pytest.mark.parametrize(
    ("data", "sigma"),
    [
        (
            frame().assign(east=lambda d: d["east"] // 3, north=lambda d: d["north"] // 3),
            gm.Spatial(XY, nugget=0.4, range=2),
        ),
        (frame(600), gm.CompoundSymmetry("g")),
    ],
)
def test_rows_that_sigma_cannot_tell_apart_may_come_in_any_order(data, sigma):
    first, second = (gm.GLS.from_formula("y ~ x", d, sigma).fit(cov_type="HC3") for d in (data, data[::-1]))
    assert_allclose(first.bse, second.bse, rtol=1e-6)
    assert_allclose(first.wresid, second.wresid[::-1], atol=1e-6)
    factor, a = first._rows.factor, np.random.default_rng(0).normal(size=(len(data), 2))
    assert_allclose(factor.whiten(factor.whiten(a), transpose=True), factor.solve(a), atol=1e-10)
    for transpose in (False, True):
        assert_allclose(factor.color(factor.whiten(a, transpose), transpose), a, atol=1e-10)


def monthly(n):
    noise = np.random.default_rng(0).normal(size=n + 12)
    dates = pd.date_range("1990", periods=n, freq="MS")
    return pd.DataFrame(
        {"y": noise[12:] + 0.9 * noise[:-12], "date": dates, "t": np.arange(n), "month": dates.month}
    )


@pytest.mark.parametrize(
    ("formula", "data", "sigma", "df"),
    [
        ("y ~ t", monthly(240), gm.AR1("date"), 23),
        ("y ~ t", monthly(240).set_index("date"), None, 24),
        ("y ~ t", monthly(240).eval("year = 1990 + t / 12"), gm.AR1("year"), 23),
        ("y ~ t", monthly(240), gm.CAR1("date", rho=0.5), 24),
        ("y ~ t", monthly(240), gm.ARMA(0, 0, "t", seasonal=(0, 1, 12)), 23),
        ("y ~ t", monthly(240), gm.ARMA(3, 0, "t", ar=[None, 0, None]), 8),
        ("y ~ C(month)", monthly(240), gm.AR1("t"), 23),
        ("y ~ sin(pi * t / 6)", monthly(240), None, 24),
        ("y ~ t", monthly(90), gm.AR1("date"), 17),
        ("y ~ t", monthly(48), gm.AR1("date"), 11),
        ("y ~ t", monthly(20), gm.AR1("date"), 3),
        ("y ~ t", monthly(240), gm.AR1("t"), 9),
    ],
)
def test_ljung_box_reaches_the_season(formula, data, sigma, df):
    test = gm.GLS.from_formula(formula, data, sigma).fit().diagnostics().loc["Ljung-Box"]
    assert test["df"] == df
    assert df < 12 or isinstance(sigma, gm.ARMA) or test["pvalue"] < 0.01


def test_the_variogram_pairs_rows_within_groups():
    data = public("nlme", "Orthodont")
    fit = gm.GLS.from_formula("distance ~ age", data, gm.AR1("age", "Subject")).fit()
    table = fit.variogram("age", resid="response")
    wide = data.assign(e=fit.resid).pivot(index="age", columns="Subject", values="e")
    assert_allclose(table[["distance", "pairs"]], [[2, 81], [4, 54], [6, 27]])
    assert_allclose(table["semivariance"], [np.nanmean(wide.diff(k) ** 2) / 2 for k in (1, 2, 3)])
    assert_allclose(table["fitted"], fit.scale * (1 - fit.sigma_params["rho"] ** np.arange(1, 4)))
    assert_allclose(fit.variogram(resid="response"), table)
    assert fit.variogram("age", group=False)["pairs"].sum() == 108 * 107 / 2
    assert fit.variogram("age", group="Sex")["pairs"].sum() == (64 * 63 + 44 * 43) / 2


def test_groups_that_lie_at_one_place_each_are_paired():
    fit = fitted("symmetry")
    assert_allclose(fit.variogram("site"), fit.variogram("site", group=False))


def test_the_variogram_by_direction_and_with_edges():
    fit, edges = fitted("power"), [1, 2, 3.5, 6]
    first, second = np.triu_indices(int(fit.nobs), 1)
    step, e, variance = frame()[XY].to_numpy(), fit.resid.to_numpy(), np.diag(fit.sigma_matrix())
    east, north = (step[first] - step[second]).T
    pairs = pd.DataFrame(
        {"semivariance": (e[first] - e[second]) ** 2 / 2, "fitted": (variance[first] + variance[second]) / 2}
    )
    table = fit.variogram(XY, edges, resid="response", direction=[0, 45], tolerance=30)
    for angle, (along, across) in {0: (east, north), 45: (east + north, east - north)}.items():
        inside = abs(across) <= np.tan(np.pi / 6) * abs(along)
        expected = pairs[inside].groupby(pd.cut(np.hypot(east, north)[inside], edges), observed=True).mean()
        assert_allclose(table.loc[table["direction"] == angle, list(expected)], expected)


def test_directions_on_a_sphere_start_from_east():
    data = pd.DataFrame({"lon": [10, 10.2, 10, 10.2], "lat": [60, 60, 60.1, 60.1], "y": [0, 1, 10, 12]})
    fit = gm.OLS.from_formula("y ~ 1", data).fit()
    table = fit.variogram(
        ["lon", "lat"], [0, 50], None, "response", "haversine", direction=[0, 45, 90], tolerance=2
    )
    assert_allclose(table["semivariance"], [(1 + 4) / 4, 144 / 2, (100 + 121) / 4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": [3, 1]}, "edges"),
        ({"bins": [0, 1], "max_distance": 1}, "max_distance"),
        ({"max_distance": 0}, "positive"),
        ({"direction": "north"}, "degrees"),
        ({"direction": 0, "tolerance": 0}, "tolerance"),
        ({"coords": "t", "direction": 0}, "two coordinates"),
    ],
)
def test_the_variogram_refuses(options, message):
    with pytest.raises(gm.OptionError, match=message):
        fitted("spatial").variogram(**options)


def lattice():
    """A 5 × 6 map, and its rook neighbours."""
    i = np.arange(30)
    data = pd.DataFrame({"area": i, "x": np.sin(i * 1.7), "y": np.cos(i * i * 0.37) + i // 6 * 0.3})
    return data, scipy.spatial.distance.cdist(*[np.column_stack(np.divmod(i, 6))] * 2) == 1


def test_morans_i_is_spregs():
    data, w = lattice()
    lists = {area: list(np.flatnonzero(w[area])) for area in range(29, -1, -1)}
    for d, options in ((data, {"neighbors": 1.0 * w}), (shuffled(data), {"neighbors": lists, "on": "area"})):
        table = gm.OLS.from_formula("y ~ x", d).fit().diagnostics(**options)
        assert list(table.index) == ["Moran's I", "Breusch-Pagan", "Jarque-Bera"]
        assert_allclose(table.iloc[0, ::2], [0.07406035131680969, 0.4925364325337732])
    with pytest.raises(gm.OptionError, match="neighbors="):
        fitted("identity").diagnostics(on="g")


def test_morans_i_without_some_areas_and_by_period():
    data, w = lattice()
    panel = pd.concat(
        [data.assign(t=0), data.assign(t=1, y=data["y"].to_numpy()[::-1] ** 2)], ignore_index=True
    )
    kept = np.arange(60) % 7 > 0
    fit = gm.OLS.from_formula("y ~ x", panel[kept]).fit()
    stacked = fit.diagnostics(neighbors=np.kron(np.eye(2), w)[kept][:, kept])
    by_period = fit.diagnostics(time="t", neighbors=1.0 * w, on="area")
    assert_allclose(by_period.loc["Moran's I"], stacked.loc["Moran's I"])
    assert by_period.loc["Ljung-Box", "df"] == 1


def test_morans_i_pools_the_rows_of_an_area():
    data, w = lattice()
    twice = pd.concat([data.eval("y = y + sin(area)"), data.eval("y = y - sin(area)")])
    test = gm.OLS.from_formula("y ~ x", twice).fit().diagnostics(neighbors=1.0 * w, on="area").iloc[0, ::2]
    assert_allclose(test, [0.07406035131680969, 0.4925364325337732])


@pytest.mark.parametrize("standardize", [True, False])
def test_morans_i_takes_areals_own_weights(standardize):
    data, w = lattice()
    panel = pd.concat(
        [data.assign(t=0), data.assign(t=1, y=data["y"].to_numpy()[::-1] ** 2)], ignore_index=True
    )
    fit = gm.GLS.from_formula(
        "y ~ x", panel, gm.Areal(1.0 * w, "area", "sar", standardize, 0.1, group="t")
    ).fit()
    w = np.kron(np.eye(2), w / w.sum(axis=1, keepdims=True) if standardize else w)
    e = fit.resid_normalized
    assert fit.diagnostics().loc["Moran's I", "statistic"] == pytest.approx(
        60 / w.sum() * (e @ w @ e) / (e @ e)
    )


def test_ljung_box_counts_the_pairs_at_each_lag():
    fit = fitted("ar1-groups")
    wide = (
        frame()
        .assign(e=fit.resid_normalized - fit.resid_normalized.mean())
        .pivot(index="visit", columns="g", values="e")
    )
    products = [(wide * wide.shift(lag)).stack().dropna() for lag in range(5)]
    terms = [(own.sum() / products[0].sum()) ** 2 / len(own) for own in products[1:]]
    assert_allclose(fit.diagnostics().loc["Ljung-Box"][:2], [fit.nobs * (fit.nobs + 2) * sum(terms), 3])


def test_ljung_box_keeps_degrees_of_freedom_beyond_a_high_order():
    fit = gm.GLS.from_formula("y ~ 1", monthly(100), gm.ARMA(6, 0, "t")).fit()
    assert fit.diagnostics().loc["Ljung-Box", "df"] == 5


def test_a_free_matrix_in_a_product_is_not_the_time():
    sigma = gm.Unstructured("g") * gm.AR1("visit", rho=0.5)
    fit = gm.GLS.from_formula("y ~ x", frame(3, 20, kept=1), sigma).fit()
    assert_allclose(fit.acf(2, "pearson")["fitted"], [1, 0.5, 0.25])


def test_the_variograms_bins_on_a_grid():
    data = lattice()[0].eval("row = area // 6").eval("column = area % 6")
    fit = gm.OLS.from_formula("y ~ x", pd.concat([data, data[:1]])).fit()
    assert fit.variogram(["row", "column"], [0, 1, 1.5])["pairs"].tolist() == [1 + 49 + 2, 40 + 1]
    assert fit.variogram(["row", "column"], [0, 0.5], direction=[0, 90])["pairs"].tolist() == [1, 1]
    assert fit.variogram(["row", "column"], 5)["distance"].max() < np.hypot(4, 5) / 2


def test_the_plot_of_variances_shows_standard_deviations():
    data = frame()
    result = gm.GLS.from_formula("y ~ x", data, gm.VarIdent("arm")).fit()
    sd = pd.Series(np.sqrt(np.diag(result.sigma_matrix())), data.index)
    spread = np.sqrt((result.resid**2).groupby(sd).mean())
    view = sigma_view(result._rows, is_plain=False)
    assert_allclose([view.index, view["fitted"], view["spread"]], [spread.index, spread.index, spread])


def test_the_lags_and_bands_of_the_acf():
    table = gm.OLS(np.random.default_rng(0).normal(size=100), np.ones(100)).fit().acf()
    band = scipy.stats.norm.ppf(0.975) / np.sqrt(100 - np.arange(21))  # R's 10 log₁₀ n lags
    assert_allclose([table["lower"], table["upper"]], [-band, band])


def test_normality_is_tested_about_the_mean_of_the_residuals():
    result = gm.OLS.from_formula("y ~ 0 + x", frame()).fit()
    statistic = result.diagnostics().filter(like="Jarque", axis=0)["statistic"].item()
    assert statistic == pytest.approx(scipy.stats.jarque_bera(result.resid).statistic)


def test_a_variograms_bins_are_equally_wide():
    data = frame()
    table = gm.OLS.from_formula("y ~ x", data).fit().variogram(XY, bins=6, max_distance=4.5)
    counts = np.histogram(scipy.spatial.distance.pdist(data[XY]), 6, (0, 4.5))[0]
    assert table["pairs"].tolist() == counts.tolist()
