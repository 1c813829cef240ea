"""Seasonal and subset ARMA against R's arima, and the likelihoods of series against dense matrices."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.arima_process import arma_acf

import glsmodels as gm
from benchmarks import orders, workloads
from glsmodels.linalg.banded import Banded, band_cholesky
from glsmodels.linalg.presample import Presample
from glsmodels.solvers.arma import ArmaPiece
from glsmodels.solvers.markov import MarkovPiece
from glsmodels.solvers.pieces import Request, Whole

from .. import dense
from ..catalogue import frame, public

pytestmark = pytest.mark.filterwarnings("ignore::glsmodels.BoundaryWarning")

#: Series, formula and Σ; then arima's log-likelihood, coefficients, and forecasts 1, 2, 12 and 14 steps
#: ahead with their standard errors, from R 4 with method = "ML" and reltol = 1e-14.
ARIMA = [
    ("AirPassengers", "log(value) ~ t", gm.ARMA(1, 1, "t", seasonal=(1, 1, 12)), 259.402753,
     [0.866858, -0.250838, 0.988181, -0.551111, 4.803082, 0.009892],
     [6.11613, 6.06742, 6.21168, 6.20298], [0.035787, 0.042033, 0.05614, 0.061202]),
    ("nottem", "value ~ 1", gm.ARMA(1, 0, "t", seasonal=(2, 0, 12)), -572.584652,
     [0.335550, 0.301156, 0.645526, 49.528303],
     [41.48326, 41.4867, 39.32906, 41.53673], [2.478476, 2.614286, 2.631016, 2.74629]),
    ("UKDriverDeaths", "log(value) ~ 1", gm.ARMA(0, 2, seasonal=(0, 2, 12)), 163.080232,
     [0.453066, 0.429240, 0.486741, 0.286672, 7.398786],
     [7.37895, 7.24066, 7.39359, 7.37051], [0.102299, 0.112309, 0.120588, 0.1324]),
    ("presidents", "value ~ 1", gm.ARMA(2, 0, "t", seasonal=(1, 1, 4)), -415.159873,
     [0.753339, 0.072900, -0.251032, 0.392882, 56.398914],
     [28.5418, 33.36455, 52.3431, 53.54359], [9.10932, 11.400287, 16.554824, 16.633988]),
    ("presidents", "value ~ 1", gm.ARMA(3, 0, "t", ar=[None, 0, None]), -416.43176,
     [0.874308, 0, -0.077988, 56.239450],
     [30.48852, 36.23947, 55.35953, 55.77485], [9.196373, 12.21566, 16.277833, 16.283111]),
    ("LakeHuron", "value ~ 1", gm.ARMA(2, 3, "t", ar=[1.1, None], ma=[None, 0, None]), -103.664661,
     [1.1, -0.275070, -0.034951, 0, -0.060800, 579.052974],
     [579.8516, 579.63854, 579.07321, 579.06334], [0.691916, 1.010844, 1.339311, 1.339564]),
    ("lh", "value ~ 1", gm.ARMA(0, 0, "t"), -39.0464542, [2.4], [2.4] * 4, [0.545817] * 4),
]  # fmt: skip


def series(name):
    return public("datasets", name).assign(t=lambda data: np.arange(len(data)))


@pytest.mark.parametrize(("name", "formula", "sigma", "llf", "params", "means", "errors"), ARIMA)
def test_fits_and_forecasts_are_arimas(name, formula, sigma, llf, params, means, errors):
    data = series(name)
    fit = pickle.loads(pickle.dumps(gm.GLS.from_formula(formula, data, sigma).fit("ml")))
    assert fit.llf == pytest.approx(llf, abs=1e-5)
    assert_allclose([*fit.sigma_params, *fit.params], params, rtol=2e-5, atol=1e-4)
    future, steps = pd.DataFrame({"t": len(data) + np.arange(14)}), [0, 1, 11, 13]
    assert_allclose(fit.predict(future, conditional=True).iloc[steps], means, rtol=2e-5)

    # arima's errors take every estimate as known, and divide by n.
    held = {
        part: fit.sigma_params.filter(regex=rf"^{part}\d").tolist() or None
        for part in ("ar", "ma", "sar", "sma")
    }
    known = gm.GLS.from_formula("u ~ 1", data.assign(u=fit.resid), replace(sigma, **held))
    known = known.fit_constrained("Intercept = 0", method="ml")
    assert_allclose(
        np.asarray(known.get_prediction(future, conditional=True).se_obs)[steps], errors, rtol=1e-4
    )


def test_only_free_coefficients_count_and_have_intervals():
    sigma = gm.ARMA(3, 0, "t", ar=[None, 0, None], seasonal=(1, 1, 4), sar=[0.2], sma=[None])
    fit = gm.GLS.from_formula("value ~ 1", series("presidents"), sigma).fit("ml")
    assert list(fit.sigma_params.index) == ["ar1", "ar2", "ar3", "sar1", "sma1"]
    assert fit.aic == pytest.approx(-2 * fit.llf + 2 * 5)
    assert fit.sigma_conf_int().iloc[:5, 0].isna().tolist() == [False, True, False, True, False]
    assert fit.model.fit("ml", start=fit.sigma_params).llf == pytest.approx(fit.llf)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seasonal": (1, 1, 1, 12)}, "diff"),
        ({"seasonal": (1, 0, 1)}, "period"),
        ({"sar": [0.5]}, "seasonal="),
        ({"ar": [None, 0]}, "3 numbers"),
        ({"ar": [None, None, 1.5]}, "no stationary"),
        ({"seasonal": (1, 0, 12), "sar": [1.2]}, "sar must be"),
    ],
)
def test_what_is_no_arma_process(options, message):
    with pytest.raises(gm.GLSError, match=message):
        gm.GLS.from_formula("value ~ 1", series("lh"), gm.ARMA(3, 0, **options))


def test_higher_orders_never_end_lower():
    data = orders.monthly("nottem")
    llf = {
        order: gm.GLS.from_formula("y ~ t + month", data, gm.ARMA(*order, "t")).fit("ml").llf
        for order in [(2, 2), (3, 1), (3, 2), (3, 3)]
    }
    assert (
        np.array(list(llf.values())) > np.array([-517.9481, -526.0398, -516.9378, -513.1957]) - 1e-3
    ).all()
    assert llf[3, 3] >= llf[3, 2] >= max(llf[2, 2], llf[3, 1])


@pytest.mark.parametrize("kept", [1, 0.9])
def test_a_long_series_is_searched_on_its_spectrum(kept):
    data = workloads.arma(0.15, kept).data
    fit = gm.GLS.from_formula("y ~ x1", data, gm.ARMA(2, 1, "t")).fit()
    assert fit.llf_reml >= fit.model.fit(start={"ar1": 0.6, "ar2": 0.2, "ma1": 0.4}).llf_reml - 1e-5


@pytest.mark.parametrize(("unit", "name"), [("min", "1 minute"), ("s", "1 second")])
def test_car1_on_close_times_reports_a_correlation_that_can_be_read(unit, name):
    data = frame().assign(when=lambda d: pd.Timestamp("2020") + pd.to_timedelta(d["clock"], unit))
    fit, expected = (gm.GLS.from_formula("y ~ x", data, gm.CAR1(time)).fit() for time in ("when", "clock"))
    assert_allclose(fit.sigma_params, expected.sigma_params, rtol=1e-6)
    assert_allclose(fit.sigma_conf_int(), expected.sigma_conf_int(), rtol=1e-5)
    assert f"Lag unit: {name}" in str(fit.summary())
    held = gm.CAR1("when", rho=fit.sigma_params["rho"] ** 2, step=f"2{unit}")
    assert gm.GLS.from_formula("y ~ x", data, held).fit().llf_reml == pytest.approx(fit.llf_reml)


@pytest.mark.parametrize(
    ("sigma", "kind"),
    [
        (gm.AR1("t"), MarkovPiece),
        (gm.AR1("visit", "g", by="arm"), MarkovPiece),
        (gm.CAR1("clock", "site"), MarkovPiece),
        (gm.ARMA(2, 1, "t"), ArmaPiece),
        (gm.ARMA(0, 2, "t", "site"), ArmaPiece),
        (gm.ARMA(3, 0, "visit", "g", ar=[None, 0, None], by="arm"), ArmaPiece),
        (gm.ARMA(1, 1, "t", "site", seasonal=(1, 1, 4)), ArmaPiece),
        (gm.ARMA(1, 1, "t") + gm.VarPower("v"), ArmaPiece),
        (gm.AR1("t") + gm.Identity(), ArmaPiece),
    ],
    ids=str,
)
@pytest.mark.parametrize(("groups", "kept"), [(6, 0.8), (7, 1), (60, 0.9)])
def test_pieces_have_the_moments_and_derivatives_of_the_dense_matrix(sigma, kind, groups, kept, monkeypatch):
    monkeypatch.setattr("glsmodels.solvers.limits.SEVERAL_BLOCKS", np.inf)
    sample = gm.GLS.from_formula("y ~ x", frame(groups, kept=kept), sigma)._data
    theta = sample.covariance.space.start + np.random.default_rng(0).uniform(
        -0.3, 0.4, len(sample.covariance.space.start)
    )
    pool = sample.pool()
    assert all(isinstance(piece, kind) for piece in pool.pieces)
    v = sample.covariance.at(theta).matrix(sample.rows)
    logdet, root = pool.triangle(theta)
    assert logdet == pytest.approx(np.linalg.slogdet(v)[1], abs=2e-7)
    assert_allclose(root.T @ root, sample.z.T @ np.linalg.solve(v, sample.z), rtol=1e-8)

    basis = np.linalg.inv(root) * [1, 1, np.sqrt(len(v))]
    request = Request(theta, np.arange(len(theta)), basis, np.array([1.0, 0, 1]), is_final=True)
    expected = Whole(sample.covariance, sample.solver.factor, sample.z).expand(request)
    for found, wanted in zip(zip(*(piece.expand(request)[:3] for piece in pool.pieces)), expected):
        assert_allclose(sum(found), wanted, atol=1e-4 * abs(wanted).max())


@pytest.mark.parametrize("most_states", [0, np.inf])
def test_seasonal_series_with_gaps_are_factored_either_way(most_states, monkeypatch):
    monkeypatch.setattr("glsmodels.sigma.forms.chain.MOST_STATES", most_states)
    sigma = gm.ARMA(1, 1, "t", "site", 0.6, 0.3, seasonal=(1, 1, 4), sar=0.8, sma=-0.5)
    sample = gm.GLS.from_formula("y ~ x", frame(), sigma)._data
    theta, eye = sample.covariance.space.start, np.eye(sample.nobs)
    v, factor = sample.covariance.at(theta).matrix(sample.rows), sample.solver.factor(theta)
    assert factor.logdet == pytest.approx(np.linalg.slogdet(v)[1], abs=1e-5)
    assert_allclose(factor.color(factor.color(eye, transpose=True)), v, atol=1e-6)
    assert_allclose(factor.solve(v), eye, atol=1e-6)
    assert_allclose(factor.precision_diagonal(), np.linalg.inv(v).diagonal(), rtol=1e-6)


def test_the_banded_and_the_kalman_factor_agree_beside_a_double_unit_root():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"t": np.arange(500), "y": random.normal(size=500).cumsum().cumsum()})
    sample = gm.GLS.from_formula("y ~ 1", data.sample(frac=0.9, random_state=0), gm.ARMA(2, 1, "t"))._data
    theta = np.array([14.0, -9.0, 1.0])
    (logdet, root), factor = sample.pool().triangle(theta), sample.solver.factor(theta)
    assert logdet == pytest.approx(factor.logdet, abs=1e-3)
    assert root[-1, -1] ** 2 == pytest.approx(factor.triangle(sample.z)[-1, -1] ** 2, rel=1e-6)


@pytest.mark.parametrize("width", [0, 1, 4, 5, 40])
def test_the_bands_of_an_inverse(width):
    n, random = 70, np.random.default_rng(width)
    matrix = dense.random_covariance(n, random) * np.maximum(
        1 - abs(np.subtract.outer(*[np.arange(n)] * 2)) / (width + 1), 0
    )
    bands, expected = (
        np.array([np.append(m.diagonal(d), np.zeros(d)) for d in range(width + 1)])
        for m in (matrix, np.linalg.inv(matrix))
    )
    assert_allclose(Banded(band_cholesky(bands)).precision_bands(), expected, atol=1e-10)


@pytest.mark.parametrize(("p", "q"), [(2, 3), (3, 1), (0, 2), (2, 0)])
@pytest.mark.parametrize("is_restricted", [False, True])
def test_the_search_sees_the_exact_deviance_and_gradient(p, q, is_restricted):
    random, lengths, place = (
        np.random.default_rng(0),
        np.array([20, 2, 15]),
        np.delete(np.arange(37), [3, 4, 30]),
    )
    z, group, df = (
        random.normal(size=(3, 34)),
        np.repeat(np.arange(3), lengths)[place],
        34 - 2 * is_restricted,
    )

    def deviance(c):
        correlations = arma_acf(np.append(1, c[:p]), np.append(1, c[p:]), 37)
        v = correlations[abs(place[:, None] - place)] * (group[:, None] == group)
        logs = 2 * np.log(np.linalg.cholesky(z @ np.linalg.solve(v, z.T)).diagonal())
        return np.linalg.slogdet(v)[1] + is_restricted * logs[:2].sum() + df * logs[2]

    c, axes = 0.3 * random.normal(size=p + q), np.eye(p + q)
    series = Presample(z, place, lengths, p, q, df, is_restricted)
    scores = series.scores(c[None, :p], c[None, p:], axes[None, :, :p], axes[None, :, p:])
    assert scores.value[0] == pytest.approx(deviance(c), abs=1e-9)
    assert_allclose(
        scores.gradient[0], [(deviance(c + h) - deviance(c - h)) / 2e-6 for h in 1e-6 * axes], atol=1e-6
    )
