"""The likelihood's reductions, the search, and what the optimiser reports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm
from benchmarks import workloads
from glsmodels.estimation import newton, progress, search
from glsmodels.solvers import blocks, diagonal, limits
from glsmodels.testing import check_structure

from ..catalogue import GROUPED, STRUCTURES, fitted, frame, public


@pytest.mark.parametrize("name", [name for name in GROUPED if name not in ("spatial-groups", "own")])
def test_compressed_rows_give_the_likelihood_of_the_full_factor(name):
    data = frame(700, kept=0.97)
    sample = gm.GLS.from_formula("y ~ x", data.assign(v=data["v"].round()), GROUPED[name])._data
    sample = (
        sample.following(lambda s: s.z[:, :-1] @ [10.0, 1.0]) if sample.covariance.uses_fitted else sample
    )
    theta = sample.covariance.space.start + 0.3
    factor, (logdet, root) = sample.solver.factor(theta), sample.pool().triangle(theta)
    assert logdet == pytest.approx(factor.logdet, abs=1e-7)
    assert_allclose(root.T @ root, sample.z.T @ factor.solve(sample.z), rtol=1e-9)


@pytest.mark.parametrize("name", ["unstructured", "toeplitz", "ar1-groups", "symmetry", "nested"])
def test_compressed_gradients(name, monkeypatch):
    monkeypatch.setattr(limits, "MANY_BLOCKS", 100)
    check_structure(STRUCTURES[name], frame(150, 2, kept=0.99))


@pytest.mark.parametrize("make", [workloads.ar1, workloads.panel, workloads.nested])
def test_an_evaluation_touches_a_small_part_of_the_rows(make):
    fit = make().fit()
    assert fit._fit.likelihood.work < fit.model.exog.size / 8


@pytest.mark.parametrize(
    "sigma", [gm.ARMA(1, 1, ma=0.995), gm.ARMA(3, 2), gm.ARMA(0, 1, ma=-0.9), gm.ARMA(4, 0)]
)
def test_long_arma_series(sigma):
    check_structure(sigma, pd.DataFrame(index=range(300)))


@pytest.mark.parametrize(("name", "size"), [("arma", 3000), ("ar1", 3000), ("ar1-noise", 400)])
def test_long_series_predict_from_their_neighbours(name, size):
    data = frame(size // 5)
    fit, new = gm.GLS.from_formula("y ~ x", data[40:], STRUCTURES[name]).fit(), data[:40]
    held = fit._fit.covariance.at(fit._fit.theta)
    sigma = fit.scale * held.matrix(
        held.covariance.rows([s.sources(data) for s in held.covariance.structures], len(data))
    )
    expected = fit.predict(new) + sigma[:40, 40:] @ np.linalg.solve(sigma[40:, 40:], fit.resid)
    assert_allclose(fit.predict(new, conditional=True), expected, rtol=1e-9)


@pytest.mark.parametrize("workload", [workloads.arma(0.5), workloads.spatial(500), workloads.pagel(0.5)])
def test_a_pilot_fit_changes_only_the_start(workload, monkeypatch):
    piloted = workload.fit()
    monkeypatch.setattr(search, "CHEAP", np.inf)
    assert_allclose(workload.fit().sigma_params, piloted.sigma_params, rtol=1e-5)


@pytest.mark.parametrize("name", ["spatial-groups", "own", "unstructured"])
def test_threads_change_no_number(name, monkeypatch):
    plain = fitted(name)
    monkeypatch.setattr(blocks, "MANY_PARTS", 0)
    threaded = gm.GLS.from_formula(plain.model.formula, frame(), STRUCTURES[name]).fit()
    assert_allclose(threaded.summary_frame(), plain.summary_frame(), rtol=1e-12)


def test_short_steps_on_many_rows_reach_the_same_optimum(monkeypatch):
    workload = workloads.power(0.2)
    quick = workload.fit()
    monkeypatch.setattr(diagonal, "ROWS_PER_COLUMN", np.inf)
    assert_allclose(workload.fit().sigma_params, quick.sigma_params, rtol=1e-6)


def test_no_convergence_is_reported(monkeypatch):
    monkeypatch.setattr(newton, "MOST_ITERATIONS", 1)
    with pytest.warns(gm.ConvergenceWarning):
        fit = gm.GLS.from_formula("y ~ x", frame(), STRUCTURES["unstructured"]).fit()
    assert not fit.converged
    assert "did not converge" in str(fit.summary())


def test_a_likelihood_that_ends_in_a_singular_matrix_has_not_converged():
    smooth = frame().assign(y=lambda d: np.sin(d["east"] / 4) + np.cos(d["north"] / 5))
    with pytest.warns(gm.ConvergenceWarning):
        fit = gm.GLS.from_formula("y ~ 1", smooth, gm.Spatial(["east", "north"], "gaussian")).fit()
    assert "NOT converged" in str(fit.summary())


@pytest.mark.parametrize("name", ["arma", "unstructured", "nested", "meta", "spatial", "car1"])
def test_start_takes_the_names_of_sigma_params(name):
    first = fitted(name)
    again = first.model.fit(start=first.sigma_params)
    assert_allclose(again.sigma_params, first.sigma_params, rtol=1e-4, atol=1e-6)
    assert again._fit.iterations <= 3


@pytest.mark.parametrize("start", [{"phi": 0.5}, {"rho": 2}, [0.5]])
def test_bad_starts(start):
    with pytest.raises(gm.OptionError, match="rho"):
        fitted("ar1").model.fit(start=start)


def test_progress_shows_when_asked_or_when_a_watched_fit_is_slow(capsys, monkeypatch):
    model = fitted("arma").model
    monkeypatch.setattr(progress, "PATIENCE", 0)
    for is_terminal, option, shows in [
        (False, None, False),
        (False, True, True),
        (True, None, True),
        (True, False, False),
    ]:
        monkeypatch.setattr("sys.stderr.isatty", lambda is_terminal=is_terminal: is_terminal)
        model.fit(progress=option)
        assert ("Fitting" in capsys.readouterr().err) == shows


def test_a_high_order_arma_finds_the_best_known_optimum():
    with pytest.warns(gm.BoundaryWarning):  # a root of the moving average is on the unit circle
        fit = gm.GLS.from_formula("value ~ 1", public("datasets", "WWWusage"), gm.ARMA(3, 2)).fit("ml")
    assert fit.llf == pytest.approx(-253.522, abs=1e-3)  # statsmodels' ARIMA
