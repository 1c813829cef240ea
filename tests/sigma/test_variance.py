"""Variance functions in awkward units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import public

CHICKS = public("datasets", "ChickWeight").eval("w = Time + 1")


def fit(sigma, **columns):
    return gm.GLS.from_formula("weight ~ Time", CHICKS.assign(**columns), sigma).fit()


@pytest.mark.parametrize("unit", [1e-6, 1e8])
@pytest.mark.parametrize(
    "sigma", [gm.VarPower("w") + gm.RandomIntercept("Chick"), gm.VarConstPower("w"), gm.VarExp("w", "Diet")]
)
def test_units_do_not_matter(sigma, unit):
    assert_allclose(
        fit(sigma, w=CHICKS["w"] * unit).summary_frame()[["estimate", "se", "df"]],
        fit(sigma).summary_frame().iloc[:, :3],
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("sigma", "sd"),
    [
        (gm.VarPower("w"), lambda p, w: w ** p["power"]),
        (gm.VarPower("w", power=0.7), lambda p, w: w**0.7),
        (gm.VarExp("w"), lambda p, w: np.exp(p["rate"] * w)),
        (gm.VarConstPower("w"), lambda p, w: p["const"] + w ** p["power"]),
        (gm.VarConstPower("w", const=3), lambda p, w: 3 + w ** p["power"]),
        (gm.VarPower("w", "Diet"), lambda p, w: w ** p.to_numpy()[CHICKS["Diet"] - 1]),
    ],
)
def test_the_scale_goes_with_the_documented_function(sigma, sd):
    result = fit(sigma)
    assert_allclose(np.diag(result.sigma_matrix()), result.scale * sd(result.sigma_params, CHICKS["w"]) ** 2)


def test_years_do_not_overflow():
    assert_allclose(
        fit(gm.VarExp("w"), w=CHICKS["w"] + 1e6).summary_frame(),
        fit(gm.VarExp("w")).summary_frame(),
        rtol=1e-3,
    )


def test_a_power_of_zero_is_refused():
    with pytest.raises(gm.SigmaError, match="VarConstPower"):
        fit(gm.VarPower("Time"))
