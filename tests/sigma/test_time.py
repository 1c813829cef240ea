"""Times, dates, visits and groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from .. import dense
from ..catalogue import frame

RANDOM = np.random.default_rng(0)
SERIES = pd.DataFrame(
    {"t": np.arange(83), "y": np.linalg.cholesky(dense.autoregressive(83, 0.7)) @ RANDOM.normal(size=83)}
)
KEPT = np.delete(np.arange(80), [5, 20, 21, 22, 50])


def fit(sigma, data, formula="y ~ 1"):
    return gm.GLS.from_formula(formula, data, sigma).fit()


def test_gaps_count():
    expected = fit(gm.AR1("t"), SERIES.iloc[KEPT])
    assert_allclose(
        expected.sigma_matrix(),
        expected.scale * dense.autoregressive(80, expected.sigma_params["rho"])[np.ix_(KEPT, KEPT)],
    )
    blanked = SERIES[:80].assign(y=SERIES["y"].iloc[KEPT])
    for sigma in (gm.AR1(), gm.ARMA(1, 0), gm.CAR1("t")):
        result = fit(sigma, blanked)
        assert result.llf_reml == pytest.approx(expected.llf_reml)
        assert_allclose(
            result.predict(SERIES[80:], conditional=True),
            expected.predict(SERIES[80:], conditional=True),
            rtol=1e-5,
        )


def dates(freq, start="2019-03-01", **options):
    return pd.date_range(start, periods=83, freq=freq, **options)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (2 * np.arange(83), "2"),
        (1990 + 5 * np.arange(83), "5"),
        (1990 + np.arange(83) / 4, "0.25"),
        (np.round(1990 + np.arange(83) / 12, 3), "0.0833"),
        (1e-9 * np.arange(83), "1e-09"),
        (1_700_000_000 + 3600 * np.arange(83), "3600"),
        (dates("h"), "1 hour"),
        (dates("h", "2019-10-25", tz="Europe/Paris"), "1 hour"),
        (dates("15min"), "15 minutes"),
        (dates("D"), "1 day"),
        (dates("D", tz="America/New_York"), "1 day"),
        (dates("D", tz="America/New_York").tz_convert("UTC").tz_convert("America/New_York"), "1 day"),
        (dates("D", tz="UTC").tz_convert("America/New_York"), "1 day"),
        (dates("D").date, "1 day"),
        (dates("B"), "1 business day"),
        (dates("W"), "1 week"),
        (dates("W-WED"), "1 week"),
        (dates("28D"), "4 weeks"),
        (dates("MS"), "1 month"),
        (dates("ME"), "1 month"),
        (dates("BME"), "1 month"),
        (dates("MS") + pd.Timedelta(days=14), "1 month"),
        (dates("QE", tz="Europe/Paris"), "3 months"),
        (dates("YS"), "12 months"),
        (pd.period_range("2001", periods=83, freq="Q"), "1 period"),
        (pd.to_timedelta(np.arange(83), "D"), "1 day"),
    ],
)
def test_every_regular_clock_is_the_same(times, unit):
    data = SERIES.assign(when=times)
    result, expected = (fit(gm.ARMA(1, 1, time), data.iloc[KEPT[::-1]]) for time in ("when", "t"))
    assert result.llf_reml == pytest.approx(expected.llf_reml)
    assert f"Lag unit: {unit}" in str(result.summary())
    assert_allclose(
        result.predict(data[80:], conditional=True), expected.predict(data[80:], conditional=True)
    )


def test_step_overrides_the_common_step():
    data = SERIES.assign(t=2 * SERIES["t"], when=dates("2D"))
    rho = fit(gm.AR1("t"), data).sigma_params["rho"]
    for sigma in (gm.AR1("t", step=1), gm.AR1("when", step="D"), gm.AR1("when", step=pd.Timedelta(days=1))):
        assert fit(sigma, data).sigma_params["rho"] == pytest.approx(rho**0.5, rel=1e-5)
    with pytest.raises(gm.DataError, match="whole steps"):
        fit(gm.AR1("t", step=3), data)


@pytest.mark.parametrize(
    ("times", "remedy"),
    [
        (np.cumsum(RANDOM.uniform(0.5, 2, 83)), "CAR1"),
        (np.cumsum(RANDOM.uniform(0.05, 2, 83)).round(2), "CAR1"),
        (pd.to_datetime(np.cumsum(RANDOM.integers(1000, 90_000, 83)), unit="s"), "CAR1"),
        (dates("D").strftime("%Y-%m-%d"), "pd.to_datetime"),
        (dates("D").strftime("%d/%m/%Y"), "pd.to_datetime"),
        (dates("MS").strftime("%b %Y"), "pd.to_datetime"),
    ],
)
def test_times_that_are_not_steps(times, remedy):
    with pytest.raises(gm.DataError, match=remedy):
        fit(gm.AR1("when"), SERIES.assign(when=times))


@pytest.mark.parametrize("unit", [1e-7, 1 / 365.25, 86_400, 1e9])
def test_continuous_structures_ignore_units(unit):
    data = frame()
    moved = data.assign(
        clock=data["clock"] * unit, east=(data["east"] + 500) * unit, north=data["north"] * unit
    )
    for sigma in (gm.CAR1("clock"), gm.Spatial(["east", "north"], nugget=True)):
        assert_allclose(fit(sigma, moved).summary_frame(), fit(sigma, data).summary_frame(), rtol=2e-5)


@pytest.mark.parametrize(
    "sigma", [gm.AR1("visit"), gm.CAR1("visit"), gm.ARMA(1, 1, "visit"), gm.Unstructured("visit", "arm")]
)
def test_two_rows_at_one_time(sigma):
    with pytest.raises(gm.SigmaError, match=r"Rows \d+, \d+ both have .*visit = 0.*group="):
        fit(sigma, frame())


@pytest.mark.parametrize("structure", [gm.AR1, gm.Toeplitz, gm.Antedependence, gm.Unstructured])
def test_visit_labels(structure):
    data = frame()
    weeks = data["visit"].map({0: "Week 2", 1: "Week 4", 2: "Week 10", 3: "Week 12", 4: "Week 100"})
    words = data["visit"].map(dict(enumerate(order := ["screening", "early", "middle", "late", "end"])))
    expected = fit(structure("visit", "g"), data).llf_reml
    for labels in (weeks, weeks.astype("category"), pd.Categorical(words, order)):
        assert fit(structure("visit", "g"), data.assign(visit=labels)).llf_reml == pytest.approx(expected)
    if structure is gm.Unstructured:
        assert fit(structure("visit", "g"), data.assign(visit=words)).llf_reml == pytest.approx(expected)
    else:
        with pytest.raises(gm.DataError, match=r"no evident order.*Categorical"):
            fit(structure("visit", "g"), data.assign(visit=words))


def test_a_categorical_keeps_its_spacing():
    data = frame().query("visit != 2")
    labelled = data.assign(visit=pd.Categorical.from_codes(data["visit"], list("edcba")))
    assert fit(gm.AR1("visit", "g"), labelled).llf_reml == pytest.approx(
        fit(gm.AR1("visit", "g"), data).llf_reml
    )
    assert len(fit(gm.Toeplitz("visit", "g"), labelled).sigma_params) == 4


def test_one_huge_group_among_singletons():
    random = np.random.default_rng(1)
    g = np.concatenate([np.zeros(50_000, int), 1 + np.arange(600) // 3, 1000 + np.arange(200)])
    data = pd.DataFrame({"g": g, "y": random.normal(size=len(g)) + random.normal(size=2000)[g]})
    symmetry, intercept = (
        fit(gm.CompoundSymmetry("g"), data),
        fit(gm.Identity() + gm.RandomIntercept("g"), data),
    )
    assert symmetry.llf_reml == pytest.approx(intercept.llf_reml, abs=1e-6)
    assert symmetry.sigma_params["rho"] == pytest.approx(0.5, abs=0.06)
    assert_allclose(symmetry.summary_frame(), intercept.summary_frame(), rtol=1e-3)


@pytest.mark.parametrize(
    ("sigma", "name"),
    [
        (gm.AR1("visit", "t"), "'rho'"),
        (gm.CompoundSymmetry("t"), "'rho'"),
        (gm.Identity() + gm.RandomIntercept("t"), r"'var\(t\)'"),
        (gm.CompoundSymmetry("g") + gm.RandomIntercept("g"), "'rho'"),
        (gm.VarPower("constant"), "'power'"),
    ],
)
def test_parameters_that_nothing_identifies(sigma, name):
    with pytest.warns(gm.EstimabilityWarning, match=f"Not identified: .*{name}"):
        result = fit(sigma, frame().assign(constant=3.0))
    assert np.isfinite(result.pvalues).all()
    assert "not identified" in str(result.summary())


def test_two_visits_never_seen_together():
    data = frame(80).query("visit != 1 + 2 * (g % 2)")
    with pytest.warns(gm.EstimabilityWarning, match=r"Not identified: 'corr\[1, 3\]'\."):
        fit(gm.Unstructured("visit", "g"), data)


@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("seed", range(3))
def test_unstructured_with_too_few_subjects(method, seed):
    for data in (frame(4, 6, seed, kept=1), frame(12, 6, seed, kept=1).query("visit < 4 or g < 4")):
        with pytest.raises(gm.SigmaError, match=r"unbounded.*simpler"):
            gm.GLS.from_formula("y ~ C(visit)", data, gm.Unstructured("visit", "g")).fit(method)


def test_a_unit_root_warns():
    walk = pd.DataFrame({"y": np.cumsum(np.cumsum(np.random.default_rng(2).normal(size=60)))})
    with pytest.warns(gm.BoundaryWarning, match="'rho'"):
        result = fit(gm.AR1(), walk)
    assert result.sigma_params["rho"] > 0.9999
    assert "at its limit" in str(result.summary())
    assert result.conf_int().diff(axis=1).iloc[0, 1] > np.ptp(walk["y"])


def test_fixed_parameters():
    data = frame()
    for sigma, values in [
        (gm.AR1("t"), lambda p: {"rho": p["rho"]}),
        (gm.CAR1("clock"), lambda p: {"rho": p["rho"]}),
        (gm.ARMA(2, 1, "t"), lambda p: {"ar": p[:2].tolist(), "ma": p["ma1"]}),
        (gm.Toeplitz("visit", "g"), lambda p: {"rho": p.tolist()}),
        (gm.VarIdent("arm"), lambda p: {"ratio": {"b": p.iloc[0]}}),
        (gm.VarPower("v", "arm"), lambda p: {"power": p.tolist()}),
    ]:
        free = fit(sigma, data)
        held = fit(sigma._replace(**values(free.sigma_params)), data)
        assert held.llf_reml == pytest.approx(free.llf_reml)
        assert_allclose(held.sigma_params, free.sigma_params)
        assert held.aic == pytest.approx(free.aic - 2 * len(free.sigma_params))
        assert (held.summary_frame()["df"] == held.df_resid).all()
    for sigma in (
        gm.AR1("t", rho=1),
        gm.ARMA(2, 0, "t", ar=[0.9, 0.5]),
        gm.CompoundSymmetry("g", -0.5),
        gm.CAR1("t", rho=-0.1),
    ):
        with pytest.raises(gm.SigmaError, match="must be"):
            fit(sigma, data)


def test_by_fits_each_level_separately():
    data = frame(60)
    joint = fit(gm.AR1("visit", "g", by="arm"), data, "y ~ 0 + arm")
    for arm, rows in data.groupby("arm"):
        own = fit(gm.AR1("visit", "g"), rows)
        assert_allclose(
            joint.sigma_params[[f"rho[{arm}]", f"var[{arm}]"]],
            [own.sigma_params["rho"], own.scale],
            rtol=1e-5,
        )
        assert_allclose(joint.summary_frame().loc[f"arm[{arm}]"], own.summary_frame().iloc[0], rtol=1e-3)
