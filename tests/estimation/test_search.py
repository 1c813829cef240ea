"""The search ends on the highest peak, and says how it got there."""

import numpy as np
import pandas as pd
import pytest

import glsmodels as gm
from benchmarks import optima
from glsmodels.estimation import newton

from ..catalogue import frame

pytestmark = pytest.mark.filterwarnings("ignore::glsmodels.GLSWarning")


@pytest.mark.parametrize(
    ("y", "v", "expected"),
    [
        (
            [0.21, -0.18, 0.15, 0.17, 0.16, -0.09, 2.83],
            [0.0027, 0.0625, 0.0011, 0.0011, 0.0023, 0.0241, 0.1818],
            [0.8136, 0.4095, 0.3483],
        ),
        ([4.65, 0.07, 0.17], [1.455, 0.005, 0.011], [5.3013, 1.398]),
    ],
)
def test_an_outlying_study_makes_a_second_peak(y, v, expected):
    fit = gm.GLS.from_formula("y ~ 1", {"y": y, "v": v}, gm.Known("v", exact=True) + gm.Identity()).fit()
    found = [fit.sigma_params.iloc[0], fit.params.iloc[0], fit.bse.iloc[0]]
    assert found[: len(expected)] == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("sigma", [gm.Identity() + gm.RandomIntercept("g"), gm.CompoundSymmetry("g")])
def test_a_few_large_groups_and_an_outlying_group_of_one(sigma):
    g = np.repeat(np.arange(4), [30, 25, 20, 1])
    ratios = np.append(0, np.exp(np.linspace(-8, 5, 60)))[:, None, None]
    matrices = np.eye(len(g)) + ratios * np.equal.outer(g, g)
    for seed in range(20):
        y = np.random.default_rng(seed).normal(size=len(g))
        y[-1] = 3.5 + seed / 10
        best = optima.loglikelihoods(matrices, np.column_stack([np.ones(len(g)), y]), True, False).max()
        assert gm.GLS.from_formula("y ~ 1", {"y": y, "g": g}, sigma).fit().llf_reml > best - 1e-6


@pytest.mark.parametrize("seed", range(10))
def test_a_sum_never_ends_below_a_submodel(seed):
    random, subject = np.random.default_rng(seed), np.arange(32) // 4
    y = random.normal(size=8)[subject] + random.normal(size=32) * (1 + 3 * (subject % 2))
    data = pd.DataFrame({"y": y, "id": subject, "arm": subject % 2})
    terms = gm.CompoundSymmetry("id"), gm.VarIdent("arm")
    whole, *parts = (gm.GLS.from_formula("y ~ arm", data, s).fit() for s in (terms[0] + terms[1], *terms))
    assert whole.llf_reml > max(part.llf_reml for part in parts) - 1e-6


@pytest.mark.parametrize("name", optima.CASES)
def test_every_family_reaches_the_best_of_a_dense_grid(name):
    assert optima.shortfall(optima.CASES[name], "reml", 1000)[0] < optima.TOLERANCE


def test_nelder_mead_is_recorded_and_stated(monkeypatch):
    def fail(*arguments):
        raise np.linalg.LinAlgError

    model = gm.GLS.from_formula("y ~ x", frame(), gm.AR1("t"))
    expected = model.fit()
    assert "Nelder" not in str(expected.summary())
    monkeypatch.setattr(newton, "_propose", fail)
    fit = model.fit(start={"rho": 0.1})
    assert fit.llf_reml == pytest.approx(expected.llf_reml)
    assert "Nelder" in str(fit.summary())
