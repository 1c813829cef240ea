"""Every form's solver against the dense matrix: factor, likelihood, derivatives and conditioning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.linalg import coupling
from glsmodels.sigma.forms.entries import Form
from glsmodels.solvers import crossproducts, effects
from glsmodels.solvers.conditioning import Targets
from glsmodels.solvers.table import solver_for
from glsmodels.testing import check_structure

from ..catalogue import STRUCTURES, fitted, frame

SEVERAL_TERMS = ["nested", "crossed", "ar1-crossed", "slopes-nested", "slopes-crossed", "slopes-tree"]


def sample_of(name, data):
    sample = gm.GLS.from_formula("y ~ x", data, STRUCTURES[name])._data
    return (
        sample.following(lambda own: own.z[:, :-1] @ [10.0, 1.0]) if sample.covariance.uses_fitted else sample
    )


def check_conditioning(name):
    sample, held = sample_of(name, frame(40)), 12
    covariance, n = sample.covariance, sample.nobs - held
    thetas = [covariance.space.clip(covariance.space.start + move) for move in (0.3, -0.2)]
    linked = covariance.only([term for term in covariance.terms if term.kernels])
    if not linked.terms:
        return
    targets = Targets(linked, sample.rows, linked.blocks(sample.rows), sample.z[:n], thetas)
    explained, carried = solver_for(covariance, sample.rows.take(np.arange(n))).condition(targets)
    for i, theta in enumerate(thetas):
        v = covariance.at(theta).matrix(sample.rows)
        weights = np.linalg.solve(v[:n, :n], v[:n, n:])
        assert_allclose(explained[i], (weights * v[:n, n:]).sum(axis=0), rtol=1e-7, atol=1e-10)
        if i == 0:
            assert_allclose(carried, weights.T @ sample.z[:n], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", STRUCTURES)
def test_solver_conforms(name):
    check_structure(STRUCTURES[name], frame())
    check_structure(STRUCTURES[name], frame(12, kept=1), seed=1)
    check_conditioning(name)


def test_the_catalogue_has_every_form():
    def leaves(kind):
        return {leaf for sub in kind.__subclasses__() for leaf in leaves(sub)} or {kind}

    seen = set()
    for name in STRUCTURES:
        covariance = sample_of(name, frame(12)).covariance
        seen |= {type(covariance.at(covariance.space.start).form(i)) for i in range(len(covariance.leaves))}
    assert {kind.__name__ for kind in leaves(Form) - seen} <= {
        "Neighbors"
    }  # it approximates the dense matrix


@pytest.mark.parametrize("name", SEVERAL_TERMS)
@pytest.mark.parametrize("limit", ["sparse pairs", "no dense corner"])
def test_large_effects_conform(name, limit, monkeypatch):
    monkeypatch.setattr(crossproducts, "FEW_EFFECTS", 0)
    monkeypatch.setattr(effects, "LONG_EFFECTS_BLOCK", 0)
    if limit == "sparse pairs":
        monkeypatch.setattr(coupling, "DENSE_ADVANTAGE", -1e9)
    else:
        monkeypatch.setattr(crossproducts, "DENSE_EFFECTS", 0)
    check_structure(STRUCTURES[name], frame(40).assign(rater=lambda d: d["t"] * 7 % 31))
    check_conditioning(name)


def test_structure_has_few_public_names():
    assert len([name for name in dir(gm.Structure) if not name.startswith("_")]) <= 14


@pytest.mark.parametrize("name", SEVERAL_TERMS)
@pytest.mark.parametrize("method", ["reml", "ml"])
def test_the_exact_hessian_of_effects_is_the_slope_of_their_gradient(name, method, monkeypatch):
    fit = fitted(name, method)._fit
    theta = fit.covariance.space.start + 0.2 * np.cos(np.arange(len(fit.theta)))
    free = fit.covariance.space.free(theta)
    exact = fit.likelihood.derivatives(theta, free, is_final=True).hessian
    monkeypatch.setattr(crossproducts, "ALL_PAIRS", 0)
    assert_allclose(
        fit.likelihood.derivatives(theta, free, is_final=True).hessian, exact, rtol=1e-4, atol=1e-4
    )
