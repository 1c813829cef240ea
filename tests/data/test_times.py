"""Times that are easy to misread."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.data.clock import Clock
from glsmodels.data.columns import clean

from .. import dense

N = 60
SERIES = pd.DataFrame(
    {
        "t": np.arange(N),
        "y": np.linalg.cholesky(dense.autoregressive(N, 0.8)) @ np.random.default_rng(0).normal(size=N),
    }
)
KEPT = np.delete(np.arange(N - 2), [5, 20, 21, 22, 50])
MONTHS, DAYS, HOURS = (pd.date_range("2001-10-01", periods=N, freq=freq) for freq in ("MS", "D", "h"))
NANOSECONDS = 1_700_000_000_000_000_000


def fit(sigma, data):
    return gm.GLS.from_formula("y ~ 1", data, sigma).fit()


def with_offsets(dates):
    """As `datetime.fromisoformat` reads local times across a change of the clocks."""
    return pd.Series([datetime.datetime.fromisoformat(date.isoformat()) for date in dates], dtype=object)


def paris(freq, start="2019-10-26"):
    return pd.date_range(start, periods=N, freq=freq, tz="Europe/Paris")


SAME_STEPS = {
    "integer categories": pd.Categorical(SERIES["t"]),
    "float categories": pd.Categorical(1990 + SERIES["t"] / 4),
    "digit categories": pd.Categorical(SERIES["t"].astype(str)),
    "decimal text": (SERIES["t"] / 2).astype(str),
    "date categories": pd.Categorical(DAYS),
    "nanoseconds": NANOSECONDS + 100 * SERIES["t"],
    "single nanoseconds": NANOSECONDS + SERIES["t"],
    "microseconds": NANOSECONDS // 1000 + SERIES["t"],
    "beyond int64": pd.Series([10**25 + t for t in range(N)], dtype=object),
    "decimals": pd.Series([decimal.Decimal(NANOSECONDS + t) for t in range(N)]),
    "hours with offsets": with_offsets(paris("h")),
    "a count like YYYYMM": 200_101 + SERIES["t"],
    "days since 1970": 20_001 + SERIES["t"],
    "YYYYMMDD by the year": 19_501_231 + 10_000 * SERIES["t"],
}
CALENDAR_STEPS = {
    "dates by the nanosecond": pd.to_datetime(NANOSECONDS + 10 * SERIES["t"]),
    "month categories": pd.Categorical(MONTHS),
    "period categories": pd.Categorical(MONTHS.to_period("M")),
    "days with offsets": with_offsets(paris("D")),
    "business days with offsets": with_offsets(paris("B")),
    "months with offsets": with_offsets(paris("MS")),
}


@pytest.mark.parametrize("name", SAME_STEPS | CALENDAR_STEPS)
def test_the_true_steps_are_found(name):
    data = SERIES.assign(when=(SAME_STEPS | CALENDAR_STEPS)[name])
    old = data.iloc[KEPT[::-1]]
    if old["when"].dtype == "category":
        old = old.assign(when=old["when"].cat.remove_unused_categories())
    result, expected = fit(gm.AR1("when"), old), fit(gm.AR1("t"), old)
    assert result.sigma_params["rho"] == pytest.approx(expected.sigma_params["rho"])
    assert_allclose(*(each.predict(data[-2:], conditional=True) for each in (result, expected)))


@pytest.mark.parametrize("name", SAME_STEPS)
def test_the_true_distances_are_found(name):
    data = SERIES.assign(when=SAME_STEPS[name]).iloc[KEPT]
    assert fit(gm.CAR1("when"), data).llf == pytest.approx(fit(gm.CAR1("t"), data).llf)


@pytest.mark.parametrize("structure", [gm.AR1, gm.CAR1])
@pytest.mark.parametrize(
    "labels",
    [
        MONTHS[:12].strftime("%b"),
        MONTHS[:12].strftime("%B"),
        MONTHS.strftime("%m/%Y"),
        MONTHS.strftime("%b %Y"),
        MONTHS.strftime("%b-%y"),
        MONTHS.strftime("%Y-%m"),
        DAYS.strftime("%d/%m/%Y"),
        DAYS[:7].strftime("%A"),
    ],
)
def test_the_alphabet_is_no_order(structure, labels):
    data = SERIES[: len(labels)].assign(when=pd.Categorical(labels))
    with pytest.raises(gm.DataError, match=r"pd\.to_datetime"):
        fit(structure("when"), data)


@pytest.mark.parametrize("layout", ["%b", "%m/%Y", "%b %Y"])
def test_ordered_categories_must_agree_with_the_calendar(layout):
    data, labels = SERIES[:12], MONTHS[:12].strftime(layout)
    with pytest.raises(gm.DataError, match="alphabet"):
        fit(gm.AR1("when"), data.assign(when=pd.Categorical(labels, ordered=True)))
    chosen = data.assign(when=pd.Categorical(labels, labels, ordered=True))
    assert fit(gm.AR1("when"), chosen).llf == pytest.approx(fit(gm.AR1("t"), data).llf)


@pytest.mark.parametrize("structure", [gm.AR1, gm.CAR1])
@pytest.mark.parametrize(
    "times",
    [
        MONTHS.strftime("%Y%m").astype(int),
        MONTHS.strftime("%Y%m").astype(float),
        MONTHS.strftime("%Y%m"),
        pd.Categorical(MONTHS.strftime("%Y%m").astype(int)),
        MONTHS.strftime("%Y.%m").astype(float),
        MONTHS.strftime("%Y%m%d").astype(int),
        DAYS.strftime("%Y%m%d").astype(int),
        MONTHS.strftime("%y%m").astype(int),
        MONTHS.strftime("%m%Y").astype(int),
        DAYS.strftime("%y%m%d").astype(int),
        DAYS.strftime("%d%m%Y").astype(int),
        pd.date_range("2001", periods=N, freq="10min").strftime("%H%M").astype(int),
        HOURS.strftime("%Y%m%d%H").astype(int),
        HOURS.strftime("%Y%m%d%H%M").astype(int),
        HOURS.strftime("%Y%m%d%H%M%S").astype(int),
        pd.date_range("2001-12-01", periods=N).strftime("%Y%j").astype(int),
        pd.date_range("2001-10-01", periods=N, freq="W").strftime("%G%V").astype(int),
        19_901 + 10 * (SERIES["t"] // 4) + SERIES["t"] % 4,
        1990.1 + SERIES["t"] // 4 + SERIES["t"] % 4 / 10,
    ],
)
def test_dates_packed_into_numbers_are_refused(structure, times):
    with pytest.raises(gm.DataError, match=r"as one number.*pd\.to_datetime"):
        fit(structure("when"), SERIES.assign(when=times))


def test_the_remedy_for_packed_dates_works():
    data = SERIES.assign(when=MONTHS.strftime("%Y%m").astype(int))
    with pytest.raises(gm.DataError) as error:
        fit(gm.AR1("when", step=1), data)
    dates = eval(str(error.value).split("Convert it with ")[1].split(". If")[0])
    assert fit(gm.AR1("when"), data.assign(when=dates)).llf == pytest.approx(fit(gm.AR1("t"), data).llf)


def test_a_forecast_does_not_jump_a_packed_year():
    data = SERIES[:13].assign(when=[*range(200_101, 200_113), 200_201])
    with pytest.raises(gm.DataError, match=r"pd\.to_datetime"):
        fit(gm.AR1("when"), data[:12]).predict(data[12:], conditional=True)


@pytest.mark.parametrize("row", [0, 31, N - 1])
@pytest.mark.parametrize(
    ("times", "slip"),
    [
        (HOURS, pd.Timedelta("30min")),
        (HOURS, pd.Timedelta("20min")),
        (HOURS, pd.Timedelta("-7min")),
        (DAYS, pd.Timedelta("12h")),
        (MONTHS, pd.Timedelta("14D")),
        (pd.date_range("2001-10-01", periods=N, freq="QS"), pd.DateOffset(months=1)),
        (pd.date_range("2001-10-01", periods=N, freq="W-MON"), pd.Timedelta("1D")),
        (2 * SERIES["t"], 1),
        (1.0 * SERIES["t"], 0.5),
    ],
)
def test_a_stray_time_is_named(times, slip, row):
    data = SERIES.assign(when=times)
    data.loc[row, "when"] += slip
    with pytest.raises(gm.DataError, match=rf"rows at {data.loc[row, 'when']}\. .*step="):
        fit(gm.ARMA(0, 1, "when"), data)


def test_a_stray_weekend_is_named():
    data = SERIES.assign(when=pd.bdate_range("2001-10-01", periods=N))
    data.loc[9, "when"] += pd.Timedelta("1D")
    with pytest.raises(gm.DataError, match="rows at 2001-10-13"):
        fit(gm.AR1("when"), data)
    assert "Lag unit: 1 day" in str(fit(gm.AR1("when", step="D"), data).summary())


@pytest.mark.parametrize(("per_year", "decimals"), [(52.18, 2), (52, 2), (26, 2), (12, 2), (365, 3), (4, 1)])
def test_rounded_years_never_give_a_finer_step(per_year, decimals):
    data = SERIES.assign(when=np.round(1990 + SERIES["t"] / per_year, decimals))
    for rows in (data, data.iloc[KEPT]):
        with pytest.raises(gm.DataError, match=r"rows at 199.*rounded"):
            fit(gm.AR1("when"), rows)


def test_uneven_designs_are_not_strays():
    def step(times, groups=1):
        return Clock.learn(
            clean(np.tile(times, groups), "t"), np.arange(groups).repeat(len(times)), None
        ).step

    assert step([0, 1, *range(2, 25, 2)], groups=5) == 1
    assert step(np.cumsum([2, 2, 3] * 10)) == 1
    assert step([1990, 1995, 2005]) == 5
    assert step([*range(1, 13), *range(103, 111)]) == 1
    assert step([*range(55), *range(100, 150), *range(200, 230)]) == 1
    random = np.random.default_rng(0)
    for share in (0.3, 0.5, 0.8) * 20:
        assert step(np.flatnonzero(random.random(200) < share) / 10) == pytest.approx(0.1)


def test_dates_with_and_without_a_zone():
    when = with_offsets(paris("h"))
    when[3] = when[3].replace(tzinfo=None)
    with pytest.raises(gm.DataError, match="with and without a time zone"):
        fit(gm.AR1("when"), SERIES.assign(when=when))


@pytest.mark.parametrize(
    ("times", "season"),
    [
        (MONTHS, 12),
        (MONTHS[::3], 4),
        (MONTHS[::12], None),
        (DAYS, 7),
        (DAYS[::7], 52),
        (DAYS[DAYS.day_of_week < 5], 5),
        (HOURS, 24),
        (MONTHS.to_period("M"), 12),
        (MONTHS[::3].to_period("Q"), 4),
        (1990 + SERIES["t"] / 12, 12),
        (SERIES["t"], None),
    ],
)
def test_the_season(times, season):
    assert Clock.learn(clean(times, "t"), np.zeros(len(times), int), None).season == season
