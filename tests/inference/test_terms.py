"""Tests of terms, marginal means, and comparisons of fits."""

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.inference.hypotheses.distributions import tukey_pvalue, tukey_quantile

from ..catalogue import fitted, frame

DATA = frame().assign(dose=lambda d: d["rater"] % 3)
SIGMA = gm.AR1("visit", "g")


def fit(formula, data=DATA, sigma=SIGMA, **options):
    return gm.GLS.from_formula(formula, data, sigma).fit(**options)


@pytest.mark.parametrize("typ", [1, 2, 3])
def test_anova_of_ols_is_statsmodels(typ):
    table = fit("y ~ arm * C(dose)", sigma=None).anova(typ)
    expected = sm.stats.anova_lm(smf.ols("y ~ C(arm, Sum) * C(dose, Sum)", DATA).fit(), typ=typ)
    assert_allclose(table[["F", "pvalue"]], expected[["F", "PR(>F)"]][-4:-1])


@pytest.mark.parametrize("typ", [1, 2, 3])
def test_anova_does_not_depend_on_the_coding(typ):
    expected = fit("y ~ arm * C(dose) + x * C(dose)").anova(typ)
    assert_allclose(
        fit("y ~ C(arm, Sum) * C(dose, Helmert) + x * C(dose, Helmert)").anova(typ), expected, rtol=1e-5
    )


def test_sequential_tests_follow_the_formula():
    table = fit("y ~ x + arm", sigma=None).anova(1)
    first = fit("y ~ x", sigma=None)
    assert list(table.index) == ["x", "arm"]
    assert table.loc["x", "F"] * fit("y ~ x + arm", sigma=None).scale == pytest.approx(first.ess)


@pytest.mark.filterwarnings("ignore::glsmodels.EstimabilityWarning")
def test_an_empty_cell():
    data = DATA.query("arm == 'a' or dose != 1")
    full, table = fit("y ~ arm * C(dose)", data, "v"), fit("y ~ arm * C(dose)", data, "v").anova()
    ssr = {terms: fit(f"y ~ {terms}", data, "v").ssr for terms in ("arm", "C(dose)", "arm + C(dose)")}
    gains = np.array([ssr["C(dose)"], ssr["arm"], 2 * ssr["arm + C(dose)"] - full.ssr]) - ssr["arm + C(dose)"]
    assert table["df_num"].tolist() == [1, 2, 1]
    assert_allclose(table["F"], gains / [1, 2, 1] / full.scale)
    assert full.anova(3)["df_num"].tolist() == [0, 1, 1]
    means = full.marginal_means("arm").summary_frame()
    assert means["estimate"].isna().tolist() == [False, True]
    assert full.marginal_means(["arm", "dose"]).contrast(by="dose").summary_frame()[
        "pvalue"
    ].isna().tolist() == [False, True, False]


def test_means_average_predictions_over_a_grid():
    result = fit("y ~ arm * C(dose) + log(v) * arm + C(visit) + x")
    grid = pd.MultiIndex.from_product(
        [["a", "b"], range(3), range(5)], names=["arm", "dose", "visit"]
    ).to_frame(index=False)
    for at, v in (({}, DATA["v"].mean()), ({"v": 2}, 2)):
        expected = (
            result.predict(grid.assign(v=v, x=DATA["x"].mean())).groupby([grid["dose"], grid["arm"]]).mean()
        )
        table = result.marginal_means(["dose", "arm"], at=at).summary_frame().set_index(["dose", "arm"])
        assert_allclose(table["estimate"], expected[table.index])
    assert result.marginal_means("v", at={"v": [1, 2]}).summary_frame()["v"].tolist() == [1, 2]
    with pytest.raises(gm.FormulaError, match="'visit'"):
        result.marginal_means("vist")


def test_the_treatment_difference_at_each_visit():
    result = fit("y ~ arm * C(visit)")
    table = result.marginal_means(["arm", "visit"]).contrast("control", by="visit").summary_frame()
    assert table.loc[4, ["visit", "contrast"]].tolist() == [4, "b - a"]
    assert_allclose(
        table.iloc[4, 2:].astype(float),
        result.t_test("arm[T.b] + arm[T.b]:C(visit)[T.4]").summary_frame().iloc[0],
    )


def test_adjustments():
    means = fit("y ~ C(dose)", sigma=None).marginal_means("dose")
    expected = scipy.stats.tukey_hsd(*(rows["y"] for _, rows in DATA.groupby("dose")))
    pairs, tukey = np.triu_indices(3, 1), means.contrast().summary_frame()
    assert_allclose(
        tukey[["estimate", "pvalue", "lower"]].T,
        [a[pairs] for a in (expected.statistic, expected.pvalue, expected.confidence_interval().low)],
        rtol=1e-6,
    )
    for adjust in ("holm", "bonferroni"):
        raw = means.contrast(adjust=None).pvalue
        assert_allclose(means.contrast(adjust=adjust).pvalue, sm.stats.multipletests(raw, method=adjust)[1])
    assert means.contrast("control", control=2).grid["contrast"].tolist() == ["0 - 2", "1 - 2"]
    for options in (
        {"method": "control", "adjust": "tukey"},
        {"by": "dose"},
        {"method": "control", "control": 9},
    ):
        with pytest.raises(gm.OptionError):
            means.contrast(**options)


@pytest.mark.parametrize("means", [2, 4, 30])
def test_the_studentized_range_is_scipys(means):
    t, df = np.array([0.3, 2.0, 3.0, 4.0, 5.0]), np.array([1.0, 2.5, 11, 400, np.inf])
    assert_allclose(
        tukey_pvalue(t, df, means), scipy.stats.studentized_range.sf(2**0.5 * t, means, df), atol=1e-8
    )
    assert_allclose(tukey_pvalue(tukey_quantile(0.05, df, means), df, means), 0.05)


def test_compare_keeps_reml_for_the_same_mean():
    small, large = fit("y ~ x + arm", sigma=None), fit("y ~ arm + x", DATA[::-1])
    table = gm.compare(small, large, names=["ols", "ar1"])
    assert table["method"].tolist() == ["reml", "reml"]
    assert table.loc["ar1", "pvalue"] == pytest.approx(
        scipy.stats.chi2.sf(2 * (large.llf_reml - small.llf_reml), 1)
    )


def test_compare_refits_by_ml_where_the_means_differ():
    table = gm.compare(fit("y ~ x + C(dose)"), fit("y ~ x"), fit("y ~ arm + v"))
    assert_allclose(
        table["llf"][:2], [fit(formula, method="ml").llf for formula in ("y ~ x + C(dose)", "y ~ x")]
    )
    assert table.loc[1, "df"] == 2
    assert np.isnan(table.loc[2, "pvalue"])


@pytest.mark.parametrize(
    "other", [lambda: fit("y ~ x", DATA[1:]), lambda: fit("log(y) ~ x"), lambda: fit("y ~ x", DATA[:-1])]
)
def test_compare_refuses_other_rows_or_responses(other):
    for first in (fit("y ~ 1", DATA[2:]), fit("v ~ 1", DATA[1:])):
        with pytest.raises(gm.DataError, match="cannot be compared"):
            gm.compare(first, other())


def test_kenward_roger_matches_the_dense_formula():
    plain = fitted("ar1-noise")
    estimate, x = plain._fit, plain.model.exog

    def sigma(move):
        theta = estimate.theta.copy()
        theta[estimate.free] += move[:-1]
        return plain.scale * np.exp(move[-1]) * estimate.covariance.at(theta).matrix(estimate.data.rows)

    weights, cov = 2 * np.linalg.inv(estimate.derivatives.hessian), plain.cov_params().to_numpy()
    precision = np.linalg.inv(plain.sigma_matrix())
    spare = precision - precision @ x @ cov @ x.T @ precision
    moves = np.array([(sigma(h) - sigma(-h)) / 2e-5 @ precision @ x for h in 1e-5 * np.eye(len(weights))])
    inflation = np.einsum("kl,kia,ij,ljb->ab", weights, moves, spare, moves, optimize=True)
    assert_allclose(
        plain.model.fit(df="kenward-roger").cov_params(), cov + 2 * cov @ inflation @ cov, rtol=1e-6
    )
    with pytest.raises(gm.OptionError, match="reml"):
        plain.model.fit("ml", df="kenward-roger")


def test_satterthwaite_gives_welchs_test():
    a, b = (rows["y"] for _, rows in DATA.groupby("arm"))
    welch, row = (
        scipy.stats.ttest_ind(b, a, equal_var=False),
        fit("y ~ arm", sigma=gm.VarIdent("arm")).summary_frame().iloc[1],
    )
    assert_allclose(row[["statistic", "df", "pvalue"]], [welch.statistic, welch.df, welch.pvalue], rtol=1e-5)


def test_a_factor_made_from_a_number_is_weighted_equally():
    derived, plain = fit("y ~ arm * C(rater % 3)"), fit("y ~ arm * C(dose)")
    assert_allclose(derived.marginal_means("arm").effect, plain.marginal_means("arm").effect)


def test_a_labelled_hypothesis_is_matched_by_name():
    result, hypothesis = fit("y ~ x + v"), pd.DataFrame([[1, -1]], columns=["v", "x"])
    assert result.t_test((hypothesis, 2)).pvalue == result.t_test("v - x = 2").pvalue


def test_the_overall_test_with_a_constant_that_is_not_one():
    data = DATA.assign(five=5.0)
    assert fit("y ~ 0 + five + x + v", data).fvalue == pytest.approx(fit("y ~ x + v").fvalue, rel=1e-6)
