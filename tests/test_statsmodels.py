"""statsmodels' numbers, on its own data sets."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from statsmodels.stats import diagnostic, sandwich_covariance, stattools

import glsmodels as gm

from .dense import autoregressive

STACKLOSS, GRUNFELD = sm.datasets.stackloss.load_pandas().data, sm.datasets.grunfeld.load_pandas().data
CASES = [
    ("STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", STACKLOSS),
    ("STACKLOSS ~ AIRFLOW + WATERTEMP - 1", STACKLOSS),
    ("TOTEMP ~ GNP + UNEMP + POP", sm.datasets.longley.load_pandas().data),
    ("np.log(invest) ~ value + firm", GRUNFELD),
    ("invest ~ 0 + firm + capital", GRUNFELD),
]
SAME = (
    "params bse tvalues pvalues normalized_cov_params scale ssr ess nobs df_model df_resid rsquared "
    "rsquared_adj fvalue f_pvalue llf fittedvalues resid wresid mse_model mse_resid mse_total centered_tss "
    "uncentered_tss HC0_se HC1_se HC2_se HC3_se cov_HC0 cov_HC3 k_constant use_t"
)


def close(got, wanted):
    assert_allclose(got, np.squeeze(wanted), rtol=1e-8, atol=1e-10 * np.abs(np.asarray(wanted)).max())


def pair(kind, formula, data, **options):
    weights = np.linspace(1, 3, len(data))
    extra = {
        "OLS": {},
        "WLS": {"weights": weights},
        "GLS": {"sigma": autoregressive(len(data), 0.5) * np.outer(weights, weights)},
    }[kind]
    theirs = getattr(smf, kind.lower())(formula, data, **extra).fit(use_t=True, **options)
    return getattr(gm, kind.lower())(formula, data, **extra).fit(**options), theirs


@pytest.mark.parametrize("kind", ["OLS", "WLS", "GLS"])
@pytest.mark.parametrize(("formula", "data"), CASES)
def test_results(kind, formula, data):
    ours, theirs = pair(kind, formula, data)
    assert list(ours.params.index) == list(theirs.params.index)
    for name in SAME.split():
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.conf_int(0.1), theirs.conf_int(0.1))
    close(ours.cov_params(), theirs.cov_params())
    close([ours.aic, ours.bic], [theirs.aic + 2, theirs.bic + np.log(len(data))])
    close(ours.condition_number, np.linalg.cond(theirs.model.wexog))
    close(ours.eigenvals, theirs.eigenvals)
    for name in ("aic", "aicc", "bic", "hqic"):
        close(ours.info_criteria(name, dk_params=-1), theirs.info_criteria(name))
    close(ours.aicc, theirs.info_criteria("aicc", dk_params=1))
    for name in ("nobs", "rank", "k_constant", "df_model", "df_resid", "wexog", "wendog"):
        close(getattr(ours.model, name), getattr(theirs.model, name))
    close(ours.model.predict(ours.params), theirs.fittedvalues)
    weights = {} if kind == "OLS" else {"weights": np.arange(1.0, 6)}
    close(*(fit.get_prediction(data[:5], **weights).summary_frame() for fit in (ours, theirs)))


@pytest.mark.parametrize(
    "hypothesis", ["AIRFLOW = WATERTEMP", "2 * AIRFLOW = 1, ACIDCONC", np.eye(4)[1:], ([[0, 1, 1, 0]], [2])]
)
def test_hypotheses(hypothesis):
    ours, theirs = pair("GLS", *CASES[0])
    for name in ("effect", "sd", "tvalue", "pvalue"):
        close(getattr(ours.t_test(hypothesis), name), getattr(theirs.t_test(hypothesis), name))
    for name in ("fvalue", "pvalue", "df_num", "df_denom"):
        close(getattr(ours.f_test(hypothesis), name), getattr(theirs.f_test(hypothesis), name))
    close(*(fit.wald_test(hypothesis, use_f=False, scalar=True).pvalue for fit in (ours, theirs)))


FIRM, YEAR = (GRUNFELD[name].factorize()[0] for name in ("firm", "year"))


@pytest.mark.parametrize("kind", ["OLS", "WLS"])
@pytest.mark.parametrize(
    ("cov_type", "keywords"),
    [
        *[(f"HC{i}", None) for i in range(4)],
        ("HAC", {"maxlags": 3}),
        ("HAC", {"maxlags": 2, "kernel": "uniform", "use_correction": True}),
        ("cluster", {"groups": FIRM}),
        ("cluster", {"groups": FIRM, "use_correction": False, "df_correction": False}),
        ("cluster", {"groups": np.column_stack([FIRM, YEAR])}),
    ],
)
def test_robust_errors(kind, cov_type, keywords):
    ours, theirs = pair(kind, "invest ~ value + capital", GRUNFELD, cov_type=cov_type, cov_kwds=keywords)
    for name in ("bse", "pvalues", "fvalue", "f_pvalue"):
        close(getattr(ours, name), getattr(theirs, name))


def test_diagnostics_and_influence():
    ours, theirs = pair("OLS", *CASES[0])
    table, residual = ours.diagnostics(lags=4), theirs.resid
    close(table.loc["Durbin-Watson", "statistic"], stattools.durbin_watson(residual))
    close(
        table.loc["Ljung-Box", ["statistic", "pvalue"]], diagnostic.acorr_ljungbox(residual, [4]).to_numpy()
    )
    close(
        table.loc["Breusch-Pagan", ["statistic", "pvalue"]],
        diagnostic.het_breuschpagan(residual, theirs.model.exog)[:2],
    )
    close(table.loc["Jarque-Bera", ["statistic", "pvalue"]], stattools.jarque_bera(residual)[:2])
    for name in (
        "hat_matrix_diag",
        "resid_press",
        "resid_studentized_internal",
        "resid_studentized_external",
        "cooks_distance",
        "dfbetas",
    ):
        close(getattr(ours.get_influence(), name), getattr(theirs.get_influence(), name))


@pytest.mark.parametrize("use_t", [True, False])
def test_another_covariance_after_the_fit(use_t):
    ours, theirs = (
        fit.get_robustcov_results("cluster", groups=FIRM, use_t=use_t)
        for fit in pair("WLS", "invest ~ value + capital", GRUNFELD)
    )
    for name in ("bse", "pvalues", "use_t"):
        close(getattr(ours, name), getattr(theirs, name))
    assert ours.df_resid_inference == (theirs.df_resid_inference if use_t else np.inf)
    close(sandwich_covariance.cov_cluster(ours, FIRM), theirs.cov_params())
    close(ours.model.weights, theirs.model.weights)


@pytest.mark.parametrize("kind", ["OLS", "WLS", "GLS"])
def test_nested_models(kind):
    large, small = pair(kind, *CASES[0]), pair(kind, "STACKLOSS ~ AIRFLOW", STACKLOSS)
    for name in ("compare_f_test", "compare_lr_test"):
        close(*(tuple(getattr(full, name)(restricted)) for full, restricted in zip(large, small)))
        with pytest.raises(gm.OptionError, match="nested"):
            getattr(small[0], name)(large[0])
    with pytest.warns(gm.GLSWarning, match="HC1"):
        large[0].get_robustcov_results().compare_f_test(small[0])


def test_nested_models_with_an_estimated_sigma():
    sigma = gm.AR1("year", "firm")
    large, small = (
        gm.gls(f"invest ~ {terms}", GRUNFELD, sigma).fit() for terms in ("value + capital", "value")
    )
    close(large.compare_lr_test(small).statistic, 2 * (large.model.fit("ml").llf - small.model.fit("ml").llf))
    with pytest.raises(gm.OptionError, match="f_test"):
        large.compare_f_test(small)
    with pytest.raises(gm.OptionError, match="fitted"):
        large.model.whiten(large.resid)
    assert (large.model.df_resid, hasattr(large.model, "weights")) == (217, False)


def test_sums_of_squares_need_the_same_sigma():
    with pytest.raises(gm.OptionError, match="one Σ"):
        pair("WLS", *CASES[0])[0].compare_f_test(gm.ols("STACKLOSS ~ 1", STACKLOSS).fit())


@pytest.mark.parametrize("options", [{}, {"skip_single": True, "combine_terms": ["value"]}])
def test_terms(options):
    ours, theirs = (
        fit.wald_test_terms(scalar=True, **options) for fit in pair("OLS", "invest ~ firm * value", GRUNFELD)
    )
    assert_frame_equal(ours.summary_frame(), theirs.summary_frame(), check_dtype=False)


@pytest.mark.parametrize("method", ["bonf", "sidak", "holm", "fdr_bh"])
def test_outliers(method):
    for options in ({}, {"order": True, "cutoff": 0.9}):
        assert_frame_equal(*(fit.outlier_test(method, **options) for fit in pair("OLS", *CASES[0])))


@pytest.mark.parametrize(("hasconst", "prepend"), [(None, True), (True, True), (False, True), (True, False)])
def test_hasconst(hasconst, prepend):
    y, x = STACKLOSS["STACKLOSS"], STACKLOSS[["AIRFLOW", "ACIDCONC"]]
    x = sm.add_constant(x) if prepend else x
    ours, theirs = (package.OLS(y, x, hasconst=hasconst).fit(method="qr") for package in (gm, sm))
    for name in ("params", "rsquared", "rsquared_adj", "df_model", "ess"):
        close(getattr(ours, name), getattr(theirs, name))
    assert ours.model.df_model == theirs.model.df_model


@pytest.mark.parametrize("options", [{}, {"prepend": False}, {"has_constant": "add"}])
@pytest.mark.parametrize(
    "data",
    [
        [1, 2, 4],
        np.eye(3),
        np.ones((3, 2)),
        np.zeros(3),
        STACKLOSS,
        STACKLOSS["AIRFLOW"],
        STACKLOSS.assign(k=2),
    ],
)
def test_add_constant(data, options):
    ours, theirs = gm.add_constant(data, **options), sm.add_constant(data, **options)
    assert type(ours) is type(theirs)
    assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs), check_dtype=False)


def test_rows_of_weight_zero_are_no_observations():
    weights = np.arange(21) % 4
    ours = gm.wls(*CASES[0], weights=weights).fit()
    close(ours.params, smf.wls(*CASES[0], weights=weights).fit().params)
    close(ours.bse, smf.wls(CASES[0][0], STACKLOSS[weights > 0], weights=weights[weights > 0]).fit().bse)
    assert "15 used, 6 dropped" in str(ours.summary())


def test_degrees_of_freedom_cannot_be_set():
    model = gm.ols(*CASES[0])
    with pytest.warns(gm.GLSWarning, match="stays 3"):
        model.df_model += 1
    with pytest.raises(gm.OptionError, match="absorb"):
        model.df_resid -= 5


def test_the_manuals_other_rows():
    """Its table pairs these calls, whose names differ."""
    formula, sigma = "invest ~ value + capital", gm.Identity() + gm.RandomIntercept("firm")
    data = GRUNFELD.assign(invest=GRUNFELD["invest"] / 100)
    ours, theirs = gm.gls(formula, data, sigma).fit(), smf.mixedlm(formula, data, groups="firm").fit()
    assert_allclose(ours.params, theirs.fe_params, rtol=1e-4)
    assert_allclose([ours.llf_reml, ours.scale], [theirs.llf, theirs.scale], rtol=1e-4)
    ours, theirs = pair("OLS", "invest ~ firm * value", GRUNFELD)
    close(ours.anova(2)["F"], sm.stats.anova_lm(theirs, typ=2)["F"][:-1])


def test_a_constrained_fit_is_a_restricted_model():
    model, hypothesis = gm.ols(*CASES[0]), "AIRFLOW = 1, ACIDCONC = WATERTEMP"
    full, constrained = model.fit(), model.fit_constrained(hypothesis)
    close(full.compare_f_test(constrained).statistic, smf.ols(*CASES[0]).fit().f_test(hypothesis).fvalue)
    assert (constrained.model.df_resid, constrained.model.df_model, model.df_resid) == (19, 1, 17)


@pytest.mark.parametrize("kind", ["OLS", "WLS"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_score_test(kind, cov_type):
    large, small = pair(kind, *CASES[0], cov_type=cov_type), pair(kind, "STACKLOSS ~ AIRFLOW", STACKLOSS)
    for options in ({}, {"demean": False}, {"use_lr": True}):
        wanted = large[1].compare_lm_test(small[1]._results, **options)
        close(large[0].compare_lm_test(small[0], **options), wanted)


def test_score_test_matches_rows_by_label():
    large, order = gm.ols(*CASES[0]).fit(cov_type="HC0"), np.roll(np.arange(len(STACKLOSS)), 5)
    smalls = (gm.ols("STACKLOSS ~ AIRFLOW", data).fit() for data in (STACKLOSS, STACKLOSS.iloc[order]))
    close(*map(large.compare_lm_test, smalls))


def test_constraints_leave_the_eigenvalues_of_the_design():
    model = gm.ols(*CASES[0])
    close(model.fit_constrained("AIRFLOW = WATERTEMP").eigenvals, smf.ols(*CASES[0]).fit().eigenvals)


def test_summary_as_data_and_csv():
    fit = gm.ols("invest ~ I(np.maximum(value, 100)) + capital", GRUNFELD).fit()
    table = fit.summary().tables[1]
    read = pd.read_csv(io.StringIO(table.as_csv()), index_col=0)
    assert read.index.tolist() == fit.model.exog_names == [row[0] for row in table.data[1:]]
    assert_allclose(read["coef"], fit.params, rtol=1e-3)
    assert table.as_csv() in fit.summary().as_csv()


def test_fits_side_by_side_say_what_was_done_to_the_mean():
    model = gm.ols("invest ~ value + capital | firm", GRUNFELD)
    notes = gm.summary_table([model.fit(), model.fit_constrained("value = capital")]).notes
    assert "least squares. Absorbed: firm (11)" in notes[1]
    assert "Constraints: value - capital = 0" in notes[2]


def test_influence_table_and_chi_squared_tests():
    plant = sm.datasets.stackloss.load_pandas().data
    ours, theirs = (
        package.ols("STACKLOSS ~ AIRFLOW + WATERTEMP", plant).fit(use_t=False) for package in (gm, smf)
    )
    names = ["dffits", "dffits_internal"]
    close(ours.get_influence().summary_frame()[names], theirs.get_influence().summary_frame()[names])
    both = "AIRFLOW = 0.6, WATERTEMP = 1"
    wald, reference = ours.wald_test(both), theirs.wald_test(both, scalar=True)
    close([wald.statistic, wald.pvalue], [reference.statistic, reference.pvalue])
    close(wald.fvalue, reference.statistic / 2)
    known = gm.gls("STACKLOSS ~ AIRFLOW + WATERTEMP", plant, gm.Known(np.full(21, theirs.scale), exact=True))
    close(known.fit().f_test(both).pvalue, reference.pvalue)
