"""Marginal means and their contrasts, against emmeans."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy.special import logit  # noqa: F401

import glsmodels as gm
from glsmodels.inference.hypotheses.distributions import t_pvalue, tukey_pvalue
from glsmodels.inference.hypotheses.simultaneous import LargestT


def trial():
    """Unbalanced, with three sites in one region and two in the other."""
    random, n = np.random.default_rng(3), 90
    data = pd.DataFrame({"arm": random.choice(list("abcd"), n, p=[0.4, 0.2, 0.25, 0.15])})
    data["sex"] = np.where(random.random(n) < 0.7, "f", "m")
    data["site"] = random.choice(["s1", "s2", "s3", "s4", "s5"], n, p=[0.3, 0.15, 0.15, 0.2, 0.2])
    data["region"] = np.where(data["site"] < "s4", "north", "south")
    data["age"] = random.uniform(20, 70, n)
    shift = data["arm"].map({"a": 0, "b": 0.1, "c": 0.35, "d": 0.5})
    data["y"] = np.exp(
        1 + shift * data["age"] / 45 + 0.2 * (data["sex"] == "m") + 0.4 * random.normal(size=n)
    )
    return data.assign(p=data["y"] / (4 + data["y"]), plot=(data["site"].str[1].astype(int) - 1) % 3)


DATA = trial()
FIT = gm.OLS.from_formula("y ~ arm * sex + site + arm * age", DATA).fit()
MEANS = FIT.marginal_means("arm")


def fit(formula, data=DATA):
    return gm.OLS.from_formula(formula, data).fit()


def holds(table, rtol=2e-7, **columns):
    for name, values in columns.items():
        assert_allclose(table[name], values, rtol=rtol, err_msg=name)


def test_proportional_weights():
    table = FIT.marginal_means("arm", weights="proportional").summary_frame()
    holds(table, estimate=[3.1760617, 3.3553090, 4.3784218, 6.7438177])
    holds(table, se=[0.23897086, 0.44126269, 0.27502732, 0.49580574])
    table = FIT.marginal_means("arm", {"site": ["s1", "s4"]}, "proportional").summary_frame()
    holds(table, estimate=[3.0974328, 3.2933471, 4.2982916, 6.6405957])


def test_the_proportional_mean_of_all_rows_is_the_sample_mean():
    means = fit("y ~ arm * sex + I(age > 40)").marginal_means(weights="proportional")
    assert means.effect == pytest.approx([DATA["y"].mean()])


def test_the_covariance():
    assert_allclose(
        MEANS.cov_params().iloc[0], [0.0922948004, 0.001215495265, -0.00111882952, -0.000130931861]
    )
    differences = MEANS.contrast()
    assert_allclose(np.diag(differences.cov_params()), differences.sd**2)


def test_trends():
    slopes = fit("y ~ arm * age + I(age**2) + sex").marginal_means("arm", {"age": 30}, trend="age")
    assert_allclose(slopes.effect, [-0.040606987, 0.031246851, 0.036793177, 0.011985449], atol=1e-7)
    holds(slopes.summary_frame(), 1e-5, se=[0.031466266, 0.036882245, 0.033831452, 0.037481618])
    assert FIT.marginal_means("arm", trend="age").contrast("control").effect[0] == pytest.approx(
        FIT.params["arm[T.b]:age"], rel=1e-9
    )


def test_trends_are_derivatives_at_any_scale():
    data = DATA.assign(x=np.exp(DATA["age"] / 3 - 10), stamp=1.7e9 + DATA["age"])
    result, x = fit("y ~ log(x) + I(x > 1)", data), np.array([data["x"].min(), 1, data["x"].max()])
    assert_allclose(
        result.marginal_means("x", {"x": x}, trend="x").effect, result.params["log(x)"] / x, rtol=1e-5
    )
    result = fit("y ~ stamp", data)
    assert result.marginal_means(trend="stamp").effect == pytest.approx(result.params["stamp"], rel=1e-9)
    ends = {"age": [DATA["age"].min(), DATA["age"].max()]}
    spline, cubic = (fit(f"y ~ {terms}") for terms in ("bs(age, df=3)", "age + I(age**2) + I(age**3)"))
    assert_allclose(
        *(own.marginal_means("age", ends, trend="age").effect for own in (spline, cubic)), rtol=1e-6
    )


@pytest.mark.filterwarnings("ignore::glsmodels.EstimabilityWarning")
def test_nested_factors():
    result = fit("y ~ arm + sex + region + site")
    holds(
        result.marginal_means("region").summary_frame(),
        estimate=[4.2846935, 4.9124145],
        se=[0.27047191, 0.25183564],
    )
    assert_allclose(result.marginal_means("arm").effect, [3.2841630, 3.3538534, 4.4959736, 7.2602259])
    sites = result.marginal_means("site")
    assert sites.grid["region"].tolist() == 3 * ["north"] + 2 * ["south"]
    assert_allclose(sites.effect, [4.4877841, 4.4569513, 3.9093450, 4.4402921, 5.3845369])
    assert sites.contrast(by="region").grid["contrast"].tolist() == [
        "s1 - s2",
        "s1 - s3",
        "s2 - s3",
        "s4 - s5",
    ]
    assert result.marginal_means("region", {"site": ["s1", "s2"]}).effect == pytest.approx(
        [sites.effect[:2].mean()]
    )
    assert_allclose(result.marginal_means("region", weights="proportional").effect, [3.7343433, 4.5035436])
    assert_allclose(
        result.marginal_means("arm", weights="proportional").effect,
        [3.1667666, 3.2364570, 4.3785772, 7.1428294],
    )
    means = fit("y ~ arm + region / C(plot)").marginal_means("region")
    holds(means.summary_frame(), estimate=[4.2142084, 4.8535453], se=[0.25268162, 0.23845686])


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("log(y)", [2.9694826, 0.19171479, 2.6117535, 3.3762096]),
        ("I(np.log10(y))", [2.9694826, 0.19171479, 2.6117535, 3.3762096]),
        ("sqrt(y)", [3.0543092, 0.21494893, 2.6418834, 3.4966355]),
        ("log(y + 1)", [3.0145326, 0.19770542, 2.6400734, 3.4275130]),
        ("np.log1p(y)", [3.0145326, 0.19770542, 2.6400734, 3.4275130]),
        ("logit(p)", [0.42606931, 0.015787543, 0.39501677, 0.45771606]),
        ("log(p / (1 - p))", [0.42606931, 0.015787543, 0.39501677, 0.45771606]),
    ],
)
def test_the_scale_of_the_response(response, expected):
    means = fit(f"{response} ~ arm + age").marginal_means("arm")
    table = means.summary_frame(scale="response")
    assert_allclose(table[["estimate", "se", "lower", "upper"]].iloc[0], expected)
    assert_allclose(table["pvalue"], means.pvalue)


def test_differences_of_logs_are_ratios():
    differences = fit("log(y) ~ arm + age").marginal_means("arm").contrast("control", adjust=None)
    table = differences.summary_frame(scale="response")
    assert table["contrast"].tolist() == ["b / a", "c / a", "d / a"]
    holds(table, estimate=[1.0281686, 1.3456314, 2.3060657], se=[0.12669568, 0.13135352, 0.29880512])
    holds(table, lower=[0.80474934, 1.10824642, 1.78232020])


def test_consecutive_and_polynomial_contrasts():
    table = MEANS.contrast("consecutive", adjust=None).summary_frame()
    assert table["contrast"].tolist() == ["b - a", "c - b", "d - c"]
    holds(
        table,
        estimate=[-0.068797233, 1.293499749, 2.709056198],
        pvalue=[0.91511099, 0.052153908, 4.7219147e-6],
    )
    table = MEANS.contrast("poly").summary_frame()
    assert table["contrast"].tolist() == ["linear", "quadratic", "cubic"]
    holds(
        table,
        estimate=[13.094775889, 2.777853431, 0.053259466],
        pvalue=[6.6641164e-11, 1.2897081e-3, 0.97938963],
    )


def test_polynomials_of_many_levels():
    means = fit("y ~ C(level)", DATA.assign(level=np.arange(90) % 12)).marginal_means("level")
    assert means.contrast("poly").effect[-1] == pytest.approx(
        means.effect @ [11, -31, 11, 25, 4, -20, -20, 4, 25, 11, -31, 11]
    )


def test_contrasts_of_your_own():
    table = MEANS.contrast(
        {"mix": [-1, 1 / 3, 1 / 3, 1 / 3], "bd": {"d": 1, "b": -1}}, adjust="sidak"
    ).summary_frame()
    holds(
        table,
        estimate=[1.6965547, 4.0025559],
        pvalue=[1.3893663e-4, 5.1716327e-7],
        lower=[0.77798297, 2.39162791],
    )


def test_one_sided_tests():
    table = MEANS.contrast("control", adjust="bonferroni", alternative="larger").summary_frame()
    holds(
        table, lower=[-1.4636161, 0.2700118, 2.7706222], upper=np.inf, pvalue=[1, 0.010280035, 3.4978561e-10]
    )
    table = MEANS.contrast(adjust="fdr", alternative="smaller").summary_frame()[:3]
    holds(table, lower=-np.inf, upper=[1.64442024, -0.14625949, -2.61985004])
    holds(table, pvalue=[0.5424445, 5.1400176e-3, 6.9957122e-10])


def test_dunnett():
    """The numbers are mvtnorm's, at a far tighter tolerance than emmeans asks of it."""
    both = MEANS.contrast("control", adjust="dunnett")
    assert_allclose(both.pvalue[:2], [0.999274863, 0.0196996], rtol=2e-5)
    assert both.conf_int()[1] == pytest.approx([0.15806, 2.29134], abs=1e-3)
    larger = MEANS.contrast("control", adjust="dunnett", alternative="larger")
    assert_allclose(larger.pvalue, [0.829540453, 9.85139956e-3, 3.49734131e-10], rtol=2e-5)
    assert_allclose((larger.effect - larger.conf_int()[:, 0]) / larger.sd, 2.128239, rtol=1e-5)
    assert (MEANS.contrast("control", adjust="dunnett").pvalue == both.pvalue).all()


@pytest.mark.parametrize("means", [3, 8])
def test_the_largest_t_of_all_pairs_is_tukeys(means):
    pairs = np.subtract(*np.eye(means)[list(np.triu_indices(means, 1)),])
    largest, t, df = (
        LargestT(pairs @ pairs.T, two_sided=True),
        np.array([1.0, 3, 9]),
        np.array([2.5, 30, np.inf]),
    )
    assert_allclose([largest.tail(*own) for own in zip(t, df)], tukey_pvalue(t, df, means), rtol=5e-4)


def test_the_largest_t_of_independent_and_of_repeated_tests():
    assert LargestT(np.eye(12), False).tail(2.5, np.inf) == pytest.approx(
        1 - scipy.special.ndtr(2.5) ** 12, rel=5e-4
    )
    assert LargestT(np.ones((3, 3)), True).tail(2.0, 7) == pytest.approx(t_pvalue(2.0, 7), rel=1e-5)
    assert LargestT(np.ones((3, 3)), False).tail(-1.0, 7) == pytest.approx(1 - t_pvalue(1.0, 7) / 2, rel=1e-5)


@pytest.mark.parametrize("alternative", ["two-sided", "larger"])
@pytest.mark.parametrize("adjust", ["dunnett", "sidak", "none"])
def test_an_interval_ends_at_zero_where_its_test_is_marginal(adjust, alternative):
    result = gm.GLS.from_formula("y ~ arm + age", DATA, gm.VarIdent("arm")).fit()
    differences = result.marginal_means("arm").contrast("control", adjust=adjust, alternative=alternative)
    assert differences.conf_int(differences.pvalue[1])[1, 0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MEANS.contrast("poly", adjust="tukey"), "pairwise"),
        (lambda: MEANS.contrast(adjust="tukey", alternative="larger"), "two-sided"),
        (lambda: MEANS.contrast({"short": [1, -1]}), "4 levels"),
        (lambda: MEANS.contrast({"typo": {"e": 1}}), "Unknown level 'e'"),
        (lambda: MEANS.contrast(alternative="greater"), "larger"),
        (lambda: FIT.marginal_means("arm", weights="cells"), "proportional"),
        (lambda: FIT.marginal_means("arm", trend="sex"), "'age'"),
        (lambda: FIT.marginal_means("arm", {"age": np.nan}), "missing"),
        (lambda: FIT.marginal_means("arm", {"site": "s9"}), "'s9'"),
        (lambda: fit("I(1 / y) ~ arm").marginal_means("arm").summary_frame(scale="response"), "1 / y"),
        (
            lambda: fit("sqrt(y) ~ arm").marginal_means("arm").contrast().summary_frame(scale="response"),
            "ratios",
        ),
        (lambda: fit("log(y) ~ age").marginal_means(trend="age").summary_frame(scale="response"), "slope"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gm.GLSError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::glsmodels.EstimabilityWarning")
def test_partitions_give_the_same_weights():
    fits = [fit("y ~ arm * age + region + site", data) for data in (DATA, dd.from_pandas(DATA, 4))]
    for options in ({"weights": "proportional"}, {"trend": "age"}):
        assert_allclose(*(own.marginal_means("region", **options).effect for own in fits), rtol=1e-8)


@pytest.mark.parametrize("weights", ["equal", "proportional"])
@pytest.mark.parametrize("sigma", [None, gm.VarIdent("sex"), gm.CompoundSymmetry("batch")])
def test_absorbed_factors_are_averaged_as_their_dummies_are(weights, sigma):
    data = DATA.assign(y=DATA["y"] + 2 * np.sin(DATA.index % 15), batch=DATA.index % 15)
    fits = [
        gm.gls(formula, data, sigma).fit(df="satterthwaite")
        for formula in ("y ~ arm * age | sex + site", "y ~ arm * age + sex + site")
    ]
    means = [own.marginal_means("arm", weights=weights) for own in fits]
    custom = [own.contrast({"sum": [1, 1, 0, 0], "less": [-2, 0, 1, 0]}, adjust="dunnett") for own in means]
    slopes = [own.marginal_means("arm", trend="age") for own in fits]
    for got, wanted in (means, custom, slopes, [own.contrast() for own in means]):
        holds(got.summary_frame(), 1e-3, **wanted.summary_frame()[["estimate", "se", "df", "upper"]])
        assert_allclose(got.cov_params(), wanted.cov_params(), rtol=1e-3, atol=1e-8)


def test_absorbed_factors_that_are_nested_or_hold_a_regressor():
    wanted = fit("y ~ arm + site").marginal_means("arm", weights="proportional")
    data = DATA.assign(size=DATA["site"].str[1].astype(float) ** 2)
    with pytest.warns(gm.EstimabilityWarning):
        spanned = fit("y ~ arm + size | site", data)
    for own in (fit("y ~ arm | region + site"), fit("y ~ arm | site", dd.from_pandas(DATA, 3)), spanned):
        got = own.marginal_means("arm", weights="proportional")
        assert_allclose([got.effect, got.sd], [wanted.effect, wanted.sd])
    with pytest.raises(gm.OptionError, match="proportional"):
        fit("y ~ arm | region + site").marginal_means("arm")
    with pytest.raises(gm.OptionError, match="as a term"):
        spanned.marginal_means("site")


def test_lazy_predictions_include_absorbed_effects():
    lazy = fit("y ~ age | site").predict(dd.from_pandas(DATA, 3))
    assert_allclose(lazy.compute(), fit("y ~ age + site").fittedvalues)


@pytest.mark.parametrize(("response", "shift"), [("sqrt(y + 3)", 3), ("sqrt(y - 2)", -2)])
def test_a_shifted_root_is_undone(response, shift):
    data = pd.DataFrame({"arm": list("aabb"), "y": np.array([1.0, 9, 16, 36]) - shift})
    means = gm.OLS.from_formula(f"{response} ~ arm", data).fit().marginal_means("arm")
    assert_allclose(means.summary_frame(scale="response")["estimate"], np.array([4, 25]) - shift)


def test_a_date_is_held_at_its_mean():
    days = np.array([0, 3, 4, 9, 11, 21])
    data = pd.DataFrame({"arm": list("ababab"), "days": days, "y": [1, 4, 2, 7, 3, 12.0]})
    data["date"] = pd.Timestamp("2020-03-01") + pd.to_timedelta(days, "D")
    dated, plain = (
        gm.OLS.from_formula(f"y ~ arm + {term}", data).fit().marginal_means("arm").summary_frame()
        for term in ("I((date - date.min()).dt.days)", "days")
    )
    assert_allclose(dated["estimate"], plain["estimate"])
