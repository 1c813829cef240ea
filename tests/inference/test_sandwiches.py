"""Sandwiches for panels and systems, with absorbed effects and constraints."""

import warnings

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import fitted, frame, public

FIRMS = "np.log(emp) ~ np.log(wage) + np.log(capital)"


def robust(model, cov_type, **keywords):
    return model.fit(cov_type=cov_type, cov_kwds=keywords)


def quietly(model, cov_type, **keywords):
    with warnings.catch_warnings(action="ignore", category=gm.EstimabilityWarning):
        return robust(model, cov_type, **keywords)


def firms():
    return public("plm", "EmplUK").sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("cov_type", "keywords", "se", "df"),
    [
        ("PCSE", {"groups": "firm", "time": "year"}, [0.08249730103, 0.02806345177, 0.008299489161], 1028),
        ("driscoll-kraay", {"time": "year", "maxlags": 2}, [0.1084513455, 0.03973957554, 0.01156402288], 8),
        ("cluster", {"groups": "firm + year"}, [0.6410636843, 0.2052896412, 0.03162391503], 8),
        ("cluster", {"groups": "firm+year+sector"}, [1.304803488, 0.4161371073, 0.02438903804], 8),
        ("cluster-jk", {"groups": "firm"}, [0.7193497369, 0.2296631083, 0.03431075889], 139),
        ("cluster-crv3", {"groups": "firm"}, [0.7193610803, 0.2296663016, 0.03431083599], 139),
    ],
)
def test_an_unbalanced_panel_gives_rs_sandwich(cov_type, keywords, se, df):
    fit = robust(gm.OLS.from_formula(FIRMS, firms()), cov_type, **keywords)
    assert_allclose(fit.bse, se, rtol=1e-8)
    assert (fit.summary_frame()["df"] == df).all()


@pytest.mark.parametrize(
    ("cov_type", "keywords", "se"),
    [
        ("cluster", {"groups": "firm"}, [0.1273022741, 0.0498473242]),
        ("cluster", {"groups": "year"}, [0.1349992257, 0.03179025571]),
        ("cluster", {"groups": "sector"}, [0.1313751711, 0.05147584739]),
        ("cluster", {"groups": "firm + year"}, [0.1462781703, 0.05043229173]),  # G.df = "conventional"
        ("HC1", {}, [0.1103878104, 0.03047599386]),
    ],
)
def test_absorbed_effects_give_fixests(cov_type, keywords, se):
    model = gm.OLS.from_formula(f"{FIRMS} | firm + year", firms())
    assert_allclose(robust(model, cov_type, **keywords).bse, se, rtol=1e-7)


@pytest.mark.parametrize("use_t", [True, False])
@pytest.mark.parametrize(
    ("cov_type", "names", "keywords"),
    [
        ("hac-panel", {"groups": "firm"}, {"maxlags": 3}),
        ("nw-panel", {"time": "t"}, {"maxlags": 3, "use_correction": "cluster", "df_correction": False}),
        ("hac-groupsum", {"time": "t"}, {"maxlags": 2}),
        ("nw-groupsum", {"time": "t"}, {"maxlags": 1, "use_correction": "hac", "df_correction": False}),
        ("cluster-jk", {"groups": "firm"}, {"use_correction": False, "df_correction": False}),
        ("cluster-crv3", {"groups": "firm"}, {}),
        ("cluster", {"groups": "firm"}, {"df_correction": False}),
        (
            "HAC",
            {},
            {"maxlags": 3, "use_correction": True, "weights_func": lambda m: 0.5 ** np.arange(m + 1)},
        ),
        ("fixed scale", {}, {"scale": 2.0}),
    ],
)
def test_statsmodels_names_give_its_numbers(cov_type, names, keywords, use_t):
    data = public("plm", "Grunfeld").eval("t = year - 1935")
    keywords = keywords | {role: data[name].to_numpy() for role, name in names.items()}
    formula, weights = "inv ~ value + capital", 1 / data["value"]
    ours = robust(gm.WLS.from_formula(formula, data, weights), cov_type, use_t=use_t, **keywords)
    theirs = smf.wls(formula, data, weights=weights).fit().get_robustcov_results(cov_type, use_t, **keywords)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-8)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-8)


def test_ways_of_clustering_may_be_spelt_in_several_ways():
    data = frame()
    model = gm.OLS.from_formula("y ~ x", data)
    expected = robust(model, "cluster", groups="g + rater").bse
    pair = data[["g", "rater"]]
    for groups in (pair.sort_index(), pair.to_numpy(), (data["g"], data["rater"].tolist()), "site:g + rater"):
        assert_allclose(robust(model, "cluster", groups=groups).bse, expected)
    partitioned = gm.OLS.from_formula("y ~ x", dd.from_pandas(data, 3))
    assert_allclose(robust(partitioned, "cluster", groups="g + rater").bse, expected)
    for cov_type in ("CR2", "cluster-jk"):
        with pytest.raises(gm.OptionError, match="one way"):
            robust(model, cov_type, groups="g + rater")


@pytest.mark.parametrize("cov_type", ["cluster", "CR2", "cluster-crv3"])
def test_combinations_that_are_single_rows_are_refused(cov_type):
    model = gm.OLS.from_formula(FIRMS, firms())
    with pytest.raises(gm.OptionError, match=r"'firm \+ year'"):
        robust(model, cov_type, groups=["firm", "year"])
    with pytest.raises(gm.DataError, match="at least 2 clusters"):
        robust(model, cov_type, groups=np.zeros(1031))


def scores_of(fit):
    return fit.whiten(fit.model.exog) @ fit.normalized_cov_params.to_numpy() * fit.wresid.to_numpy()[:, None]


def test_lags_go_by_time_and_units_by_label():
    data = frame().query("t % 11 > 0").assign(year=lambda d: 1900 + 2 * d["t"])  # one unit follows another
    model = gm.OLS.from_formula("y ~ x", data)
    scores, t, g = scores_of(model.fit()), data["t"].to_numpy(), data["g"].to_numpy()
    weights = np.maximum(1 - abs(t[:, None] - t) / 4, 0)
    within = scores.T @ (weights * (g[:, None] == g)) @ scores
    options = {"time": "year", "maxlags": 3, "use_correction": False}
    assert_allclose(robust(model, "HAC", **options).cov_params(), scores.T @ weights @ scores)
    assert_allclose(robust(model, "driscoll-kraay", **options).cov_params(), scores.T @ weights @ scores)
    assert_allclose(robust(model, "HAC", groups="g", **options).cov_params(), within)
    assert_allclose(robust(model, "hac-panel", groups="g", **options).cov_params(), within)
    with pytest.raises(gm.OptionError, match="groups"):
        robust(model, "hac-panel", time="visit")


@pytest.mark.parametrize(("groups", "visits", "kept"), [(12, 6, 1), (4, 12, 1), (12, 9, 0.9)])
def test_panel_sandwiches_default_to_sigmas_columns(groups, visits, kept):
    data = frame(groups, visits, kept=kept)
    model = gm.GLS.from_formula("y ~ x", data, gm.AR1("visit", "g"))
    fit, t, g = model.fit(), data["visit"].to_numpy(), data["g"].to_numpy()
    scores, x = scores_of(fit), fit.whiten(model.exog) @ fit.normalized_cov_params.to_numpy()
    weights = np.maximum(1 - abs(t[:, None] - t) / (int(4 * (visits / 100) ** (2 / 9)) + 1), 0)
    assert_allclose(robust(model, "driscoll-kraay").cov_params(), scores.T @ weights @ scores)
    wide = data.assign(e=fit.wresid).pivot(index="g", columns="visit", values="e").to_numpy()
    pairwise = np.nanmean(wide[:, None] * wide, axis=2)
    assert_allclose(
        robust(model, "PCSE").cov_params(), x.T @ (pairwise[np.ix_(g, g)] * (t[:, None] == t)) @ x
    )


@pytest.mark.parametrize(
    ("cov_type", "keywords", "message"),
    [
        ("PCSE", {"groups": "g"}, "needs a time"),
        ("PCSE", {"time": "visit"}, "same visit.*groups"),
        ("PCSE", {"time": "one", "groups": "t"}, "2 periods"),
        ("driscoll-kraay", {"time": "one"}, "2 periods"),
        ("driscoll-kraay", {"time": "visit", "groups": "g"}, "does not know"),
        ("HAC", {"use_correction": "cluster"}, "2 series"),
        ("fixed scale", {"scale": 0}, "positive"),
    ],
)
def test_what_is_missing_is_named(cov_type, keywords, message):
    with pytest.raises(gm.GLSError, match=message):
        robust(gm.OLS.from_formula("y ~ x", frame().assign(one=1)), cov_type, **keywords)


EVERY = [
    ("HC1", {}),
    ("HC2", {}),
    ("HC3", {}),
    ("HAC", {"time": "visit", "groups": "g", "use_correction": True}),
    ("cluster", {"groups": "site", "use_correction": False}),
    ("CR2", {"groups": "site"}),
    ("cluster-crv3", {"groups": "site"}),
    ("PCSE", {"time": "visit", "groups": "g"}),
    ("driscoll-kraay", {"time": "visit"}),
]


@pytest.mark.parametrize(("cov_type", "keywords"), EVERY)
@pytest.mark.parametrize("sigma", [None, "v", gm.AR1("visit", "g", rho=0.4)])
@pytest.mark.parametrize("factors", [["g", "visit"], ["rater"]])
def test_absorbing_equals_dummies(cov_type, keywords, sigma, factors):
    data = frame(kept=0.97)
    absorbed = gm.GLS.from_formula(f"y ~ x + east | {' + '.join(factors)}", data, sigma)
    dummies = gm.GLS.from_formula(f"y ~ x + east + {' + '.join(f'C({f})' for f in factors)}", data, sigma)
    fit = robust(absorbed, cov_type, **keywords)
    if cov_type == "PCSE":  # the dummies' own variances are negative, and clipping them moves the slopes'
        x = fit.whiten(dummies.exog)
        weights = np.linalg.pinv(x)[-2:]
        wide = data.assign(e=fit.wresid).pivot(index="g", columns="visit", values="e").to_numpy()
        t, g = data["visit"].to_numpy(), data["g"].to_numpy()
        omega = np.nanmean(wide[:, None] * wide, axis=2)[np.ix_(g, g)] * (t[:, None] == t)
        assert_allclose(fit.cov_params(), weights @ omega @ weights.T, rtol=1e-7)
    else:
        expected = quietly(dummies, cov_type, **keywords)
        assert_allclose(fit.summary_frame(), expected.summary_frame().loc[["x", "east"]], rtol=1e-6)
        assert fit.f_test("x, east").pvalue == pytest.approx(expected.f_test("x, east").pvalue, rel=1e-5)


@pytest.mark.parametrize(("cov_type", "keywords"), [*EVERY, ("cluster", {"groups": "g + rater"})])
def test_constraining_equals_substituting(cov_type, keywords):
    data = frame(kept=1)
    constrained = gm.GLS.from_formula("y ~ x + east + north + v", data, "v").fit_constrained(
        "east = north, v = 0.5", cov_type=cov_type, cov_kwds=keywords
    )
    substituted = robust(
        gm.GLS.from_formula("I(y - v / 2) ~ x + I(east + north)", data, "v"), cov_type, **keywords
    )
    assert_allclose(constrained.summary_frame()[:3], substituted.summary_frame(), rtol=1e-7)
    assert constrained.bse["v"] == 0


@pytest.mark.parametrize(
    ("cov_type", "groups"), [("HC3", None), ("cluster", "g"), ("cluster", "rater"), ("CR2", "g")]
)
def test_absorbed_effects_in_partitions(cov_type, groups):
    whole, parts = (
        robust(
            gm.OLS.from_formula("y ~ x | g + visit", d), cov_type, **({"groups": groups} if groups else {})
        )
        for d in (frame(), dd.from_pandas(frame(), 3))
    )
    assert_allclose(parts.summary_frame(), whole.summary_frame(), rtol=1e-7)


@pytest.mark.parametrize("cov_type", ["cluster", "CR2", "cluster-crv3"])
def test_a_dense_matrix_may_have_blocks(cov_type):
    data = frame(6, 6)
    grouped = gm.GLS.from_formula("y ~ x", data, gm.AR1("visit", "g", rho=0.6))
    dense = gm.GLS.from_formula("y ~ x", data, grouped.fit().sigma_matrix().to_numpy())
    assert_allclose(
        robust(dense, cov_type, groups="g").summary_frame(), robust(grouped, cov_type).summary_frame()
    )
    with pytest.raises(gm.SigmaError, match="cut through"):
        robust(dense, cov_type, groups="visit")


def test_the_jackknife_deletes_each_cluster():
    model, data = fitted("ar1-groups").model, frame()
    sigma = gm.AR1("visit", "g", rho=fitted("ar1-groups").sigma_params["rho"])
    estimates = [
        gm.GLS.from_formula(model.formula, data[data["site"] != s], sigma).fit().params for s in range(10)
    ]
    assert_allclose(
        robust(model, "cluster-jk", groups="site").cov_params(), 9 * np.cov(estimates, rowvar=False, ddof=0)
    )


def system(sigma=None, unit=1):
    data = frame(kept=1).assign(w=lambda d: unit * (d["y"] / 2 + d["north"] * d["v"]).mask(d["t"] == 3))
    return gm.SUR.from_formula({"a": "y ~ x", "b": "w ~ x + east"}, data, sigma)


@pytest.mark.parametrize(("cov_type", "keywords"), EVERY)
@pytest.mark.parametrize("sigma", [None, gm.AR1("visit", "g", rho=0.3)])
def test_the_units_of_an_equation_do_not_matter(cov_type, keywords, sigma):
    first, second = (
        system(sigma, unit).fit("two-step", cov_type=cov_type, cov_kwds=keywords) for unit in (1, 1e5)
    )
    assert_allclose(first.pvalues, second.pvalues, rtol=1e-5)


def test_a_row_of_a_system_is_a_cluster():
    model, kept = system(), frame(kept=1).query("t != 3")
    fit, t = model.fit(), kept["t"].to_numpy()
    scores = (fit.estimator_matrix() * fit.resid.to_numpy().ravel()).to_numpy().reshape(5, -1, 2).sum(axis=2)
    assert_allclose(robust(model, "HC0").cov_params(), scores @ scores.T)
    weights = np.maximum(1 - abs(t[:, None] - t) / 3, 0)
    assert_allclose(robust(model, "HAC", time="t", maxlags=2).cov_params(), scores @ weights @ scores.T)
    assert_allclose(robust(model, "HC2").bse, robust(model, "CR2", groups=t).bse)
    assert_allclose(
        robust(model, "HC3").bse, robust(model, "cluster-crv3", groups="t", use_correction=False).bse
    )
    assert_allclose(fit.cross_validate(), fit.cross_validate("t"))
    assert_allclose(fit.get_influence().dfbetas.loc[kept.index], fit.get_influence("t").dfbetas.loc[t])
    assert fit.acf(1, time="visit", group="g")["pairs"].tolist() == [2 * 149, 2 * 118]
    with pytest.raises(gm.DataError, match="same visit"):
        robust(model, "HAC", time="visit")


def test_sigma_reads_its_own_time():
    data = frame(kept=1).sort_index().eval("uneven = visit ** 1.5")
    for sigma, time, maxlags in (
        (gm.AR1(group="g"), "visit", 1),
        (gm.Unstructured("uneven", "g"), "uneven", 1),
        (gm.CAR1("uneven", "g"), "uneven", 1),
        (gm.AR1("visit", "g", step=0.5), "visit", 3),
    ):
        model = gm.GLS.from_formula("y ~ x", data, sigma)
        scores, t, g = scores_of(model.fit()), data["visit"].to_numpy(), data["g"].to_numpy()
        weights = np.maximum(1 - abs(t[:, None] - t) / 2, 0)
        for cov_type, mask in (("driscoll-kraay", 1), ("HAC", g[:, None] == g)):
            for named in (None, time):
                fit = robust(model, cov_type, time=named, maxlags=maxlags)
                assert_allclose(fit.cov_params(), scores.T @ (weights * mask) @ scores)


@pytest.mark.parametrize(("cov_type", "keywords"), EVERY)
def test_fits_with_nothing_to_test(cov_type, keywords):
    assert robust(gm.OLS.from_formula("y ~ 1 | g", frame()), cov_type, **keywords).bse.empty
    saturated = gm.OLS.from_formula("y ~ x + east + north", frame(kept=1).query("t in (0, 1, 15, 16)"))
    assert quietly(saturated, cov_type, **keywords).bse.isna().all()


def test_nested_factors_count_as_one_constant_together():
    data = frame()
    once, twice = (
        robust(gm.OLS.from_formula(f"y ~ x | {factors}", data), "cluster", groups="site").bse
        for factors in ("g", "g + site")
    )
    assert_allclose(once, twice)


def test_a_level_that_spans_partitions_is_not_nested():
    data = frame().eval("half = rater % 2")
    whole, parts = (
        robust(gm.OLS.from_formula("y ~ x | g", d), "cluster", groups="half").bse
        for d in (data, dd.from_pandas(data, 7))
    )
    assert_allclose(parts, whole)


def test_the_default_lags_of_a_system_count_its_rows():
    model = gm.SUR.from_formula({"a": "y ~ x", "b": "v ~ east"}, frame(16, kept=1))
    assert_allclose(robust(model, "HAC").bse, robust(model, "HAC", maxlags=3).bse)


def test_cr2s_degrees_of_freedom():
    model = gm.OLS.from_formula("y ~ x + east + north + v", frame())
    fit = model.fit(df="residual", cov_type="CR2", cov_kwds={"groups": "g"})
    assert fit.t_test("x").df_denom == fit.f_test("x, east").df_denom == fit.df_resid
    uneven = robust(model, "CR2", groups=np.minimum(frame()["g"], 5))
    with pytest.warns(gm.EstimabilityWarning, match="too few clusters for 4"):
        assert np.isnan(uneven.f_test("x, east, north, v").pvalue)
