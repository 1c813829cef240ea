"""statsmodels' numbers, on its own data sets."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats import diagnostic, stattools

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
    "rsquared_adj fvalue f_pvalue llf fittedvalues resid wresid"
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
    return getattr(gm, kind).from_formula(formula, data, **extra).fit(**options), theirs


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
