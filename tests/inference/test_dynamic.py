"""A lagged response with correlated errors."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from tests import dense
from tests.inference import textbook


def panel(count, length):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, count, length))
    y = scipy.signal.lfilter([1], [1, -0.5], x + scipy.signal.lfilter([1], [1, -0.6], noise))
    g, t = np.divmod(np.arange(count * length), length)
    return pd.DataFrame({"y": y.ravel(), "x": x.ravel(), "g": g, "t": t})


@pytest.mark.parametrize("lag", ["lag(y)", "y.shift(1)"])
@pytest.mark.parametrize("df", ["auto", "residual"])
def test_errors_are_those_of_the_joint_information(lag, df):
    fit = gm.GLS.from_formula(f"y ~ x + {lag}", panel(1, 41), gm.AR1("t")).fit("ml", df=df)
    x, y, rho = fit.model.exog, fit.model.endog, fit.sigma_params["rho"]

    def loglikelihood(point):
        sigma, residual = point[4] * dense.autoregressive(40, point[3]), y - x @ point[:3]
        return -(np.linalg.slogdet(sigma)[1] + residual @ np.linalg.solve(sigma, residual)) / 2

    point = np.array([*fit.params, rho, fit.scale])
    hessian = textbook.derivatives(lambda at: textbook.derivatives(loglikelihood, at, 1e-4), point, 1e-4)
    # ML's standard errors carry n / (n − p) on the part that θ does not bring.
    expected = np.linalg.inv(-hessian)[:3, :3] + 3 / 37 * fit.scale * fit.normalized_cov_params
    assert_allclose(fit.cov_params(), expected, rtol=1e-3)
    assert ("integrated out" in str(fit.summary())) == (df == "auto")


def test_what_no_standard_error_can_mend_is_refused():
    with pytest.raises(gm.OptionError, match="10 short series"):
        gm.GLS.from_formula("y ~ lag(y)", panel(10, 8), gm.AR1("t", "g")).fit()
    model = gm.GLS.from_formula("y ~ x + lag(y)", panel(1, 41), gm.AR1("t"))
    for options in ({"cov_type": "HAC"}, {"method": "two-step"}):
        with pytest.raises(gm.OptionError, match="joint likelihood"):
            model.fit(**options)


def test_random_effects_of_short_series_warn():
    with pytest.warns(gm.EstimabilityWarning, match="correlated with their effects"):
        gm.GLS.from_formula("y ~ lag(y, time='t', group='g') + (1 | g)", panel(10, 8)).fit()
