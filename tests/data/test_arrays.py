"""Models from arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glsmodels as gm

from ..catalogue import fitted, frame


def arrays():
    data = frame()
    return data["y"], pd.DataFrame({"one": 1, "b": data["arm"] == "b", "x": data["x"]})


def test_arrays_in_arrays_out():
    y, x = (a.to_numpy(float) for a in arrays())
    fit = gm.GLS(y, x, gm.AR1("t"), data=frame()).fit()
    for value in (
        fit.params,
        fit.cov_params(),
        fit.conf_int(),
        fit.resid,
        fit.predict(x[:2]),
        fit.sigma_matrix(),
    ):
        assert type(value) is np.ndarray
    assert fit.model.exog_names == ["const", "x1", "x2"]
    assert_allclose(fit.summary_frame(), fitted("ar1").summary_frame(), rtol=1e-7)
    assert_allclose(fit.predict(x[0]), fit.fittedvalues[:1])
    new = frame()[:3].assign(t=[200, 151, 152])
    assert_allclose(
        fit.predict(x[:3], conditional=True, data=new), fitted("ar1").predict(new, conditional=True)
    )


def test_pandas_is_matched_by_label():
    y, x = arrays()
    fit = gm.GLS(y, x.sort_index(), "v", data=frame()[::-1]).fit()
    assert list(fit.params.index) == ["one", "b", "x"]
    assert_allclose(fit.params, fitted("column").params)
    assert_allclose(fit.predict(x[["x", "one", "b"]]), fit.fittedvalues)
    with pytest.raises(gm.DataError, match="labels of exog"):
        gm.OLS(y, x.reset_index(drop=True))


def test_missing_rows_are_dropped():
    y, x = (a.to_numpy(float, copy=True) for a in arrays())
    weights = 1 / frame()["v"].to_numpy()
    expected = gm.WLS(y[3:], x[3:], weights[3:]).fit()
    y[0], x[1, 2], weights[2] = np.nan, np.nan, np.nan
    assert_allclose(gm.WLS(y, x, weights).fit().bse, expected.bse)


@pytest.mark.parametrize(
    ("y", "x", "message"),
    [
        ([1, 2, 3], [[1], [2]], "3 rows and exog 2"),
        ([[1, 2], [3, 4]], [1, 2], "one response"),
        ([1, 2, 3], ["a", "b", "c"], "labels"),
        ([1, 2, 3], [1, np.inf, 2], "infinite"),
        ("y ~ x", [1, 2], "from_formula"),
        ([], [], "no rows"),
    ],
)
def test_bad_arrays(y, x, message):
    with pytest.raises(gm.DataError, match=message):
        gm.OLS(y, x)
