"""Structures among visits, and what they refuse."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import glsmodels as gm

from ..catalogue import frame


def trial(subjects, visits, kept=1.0):
    random = np.random.default_rng(0)
    subject, visit = np.divmod(np.arange(subjects * visits), visits)
    data = pd.DataFrame({"subject": subject, "visit": visit, "y": random.normal(size=len(visit))})
    return data[random.random(len(data)) < kept]


@pytest.mark.parametrize(
    "data",
    [trial(17, 48), trial(17, 48, 0.8), trial(60, 30).query("subject < 10 or visit < 20")],
    ids=["complete", "gaps", "dropouts"],
)
def test_too_few_subjects_are_refused_before_any_search(data):
    with pytest.raises(gm.SigmaError, match=r"unbounded.*simpler structure"):
        gm.GLS.from_formula("y ~ 1", data, gm.Unstructured("visit", "subject"))


def test_a_fixed_correlation_needs_no_replicates():
    sigma = gm.Unstructured("visit", "subject", corr=np.eye(8))
    assert gm.GLS.from_formula("y ~ 1", trial(5, 8), sigma).fit().converged


def test_a_plug_in_may_call_a_column_row():
    @dataclass(frozen=True)
    class AlongRows(gm.Structure):
        row: str = gm.column()

        def cov(self, a, b):
            return 0.5 ** abs(a.row - b.row)

    own, built_in = (
        gm.GLS.from_formula("y ~ x", frame(), s).fit() for s in (AlongRows("t"), gm.AR1("t", rho=0.5))
    )
    assert own.llf == pytest.approx(built_in.llf)


@pytest.mark.parametrize("family", [gm.VarExp, gm.VarPower, gm.VarConstPower, gm.VarFixed])
def test_a_variance_function_follows_one_column(family):
    with pytest.raises(gm.SigmaError, match="one column"):
        gm.GLS.from_formula("y ~ x", frame(), family(["v", "east"])).fit()


def test_parameters_that_clash_are_named_by_column():
    fit = gm.GLS.from_formula("y ~ x", frame(), gm.AR1("g") * gm.AR1("visit")).fit()
    assert list(fit.sigma_params.index) == ["rho[g]", "rho[visit]"]
