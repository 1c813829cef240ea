"""High orders, seasons and gaps against R's arima; wide and irregular first-order series."""

from dataclasses import replace

import numpy as np
import pandas as pd

import glsmodels as gm

from .. import workloads as w
from ..race import Race, answers, in_python, in_r

MONTHS = "model.matrix(~ month + x1 + x2 + x3 + x4, d)[, -1]"


def seasonal_terms(*coefficients, period=12):
    return np.kron(coefficients, np.eye(period)[-1])


def monthly(p, q, n=192):
    random, t = np.random.default_rng(20), np.arange(n)
    errors = w.arma_errors(random, (n,), [0.9, -0.4], [0.5, 0.4, 0.3])
    data = w.regression(errors, random, t=t, month=[f"m{i:02}" for i in t % 12])
    return w.Workload(data, lambda: gm.ARMA(p, q, "t"), "ml", w.FORMULA + " + month")


def seasonal(n=600, period=12, kept=1.0):
    random = np.random.default_rng(21)
    ar = -np.convolve([1, -0.5], [1, *seasonal_terms(-0.8, period=period)])[1:]
    errors = w.arma_errors(random, (n + 200,), ar, seasonal_terms(-0.4, period=period))[200:]
    data = w.regression(errors, random, t=np.arange(n))[random.random(n) < kept]
    return w.Workload(data, lambda: gm.ARMA(1, 0, "t", seasonal=(1, 1, period)), "ml")


def wide(n=4000, columns=500):
    random = np.random.default_rng(22)
    x = pd.DataFrame(random.normal(size=(n, columns))).add_prefix("x")
    data = x.assign(y=x.sum(axis=1) + w.arma_errors(random, (n,), [0.6]))
    return w.Workload(data, gm.AR1, formula=f"y ~ {' + '.join(x)}")


def irregular(n=1_000_000):
    random = np.random.default_rng(23)
    data = w.regression(w.arma_errors(random, (n,), [0.6]), random, t=np.cumsum(random.uniform(0.2, 2, n)))
    return w.Workload(data, lambda: gm.CAR1("t"))


def arima(p, q, x="x()", seasonal=(0, 0, 1)):
    """On every step of the series, with NA where it has no row."""
    seasonal_p, seasonal_q, period = seasonal
    call = (
        f"arima(d$y, c({p}, 0, {q}), list(order = c({seasonal_p}, 0, {seasonal_q}), period = {period}), "
        f"xreg = {x}, method = 'ML')"
    )
    setup = "d <- d[match(min(d$t):max(d$t), d$t), ]"
    return {"R arima": in_r("stats", f"wald({call})[-(1:{p + q + seasonal_p + seasonal_q}), ]", setup)}


@in_python
def least_squares(workload):
    """A yardstick, whose answers differ, as do those of the next."""
    return answers(replace(workload, sigma=lambda: None).fit())


def without_gaps(workload):
    whole = w.arma()
    return in_python(lambda _: answers(whole.fit()))(workload)


CASES = [
    Race("ARMA(2,3), month dummies, n = 192", lambda: monthly(2, 3), arima(2, 3, MONTHS)),
    Race("ARMA(1,12), month dummies, n = 192", lambda: monthly(1, 12), arima(1, 12, MONTHS)),
    Race("ARMA(1,0) × (1,1)₁₂, n = 600", seasonal, arima(1, 0, seasonal=(1, 1, 12))),
    Race(
        "ARMA(1,0) × (1,1)₂₄, n = 3,000, 5% missing",
        lambda: seasonal(3000, 24, 0.95),
        arima(1, 0, seasonal=(1, 1, 24)),
    ),
    Race(
        "ARMA(2,1), n = 20,000, 10% missing",
        lambda: w.arma(kept=0.9),
        arima(2, 1) | {"ours, no gaps": without_gaps},
    ),
    Race("AR(1), 500 columns, n = 4,000", wide, {"our OLS": least_squares}),
    Race("CAR1, n = 1,000,000", irregular, {"our OLS": least_squares}),
]
