"""A supplied Σ."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels import errors

from .. import dense

N = 120
RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(RANDOM.normal(size=(N, 2)), [f"r{i}" for i in range(N)], ["x", "y"]).assign(
    v=RANDOM.uniform(1, 3, N)
)
FULL = dense.random_covariance(N, RANDOM) + 0.1 * np.eye(N)


def fit(sigma, data=DATA):
    return gm.GLS.from_formula("y ~ x", data, sigma).fit()


def assert_is_gls(result, matrix, data=DATA):
    x = np.column_stack([np.ones(len(data)), data["x"]])
    params, normalized, rss = dense.gls(x, data["y"].to_numpy(), matrix)
    assert_allclose(result.params, params, rtol=1e-9)
    assert_allclose(result.normalized_cov_params, normalized, rtol=1e-9)
    assert result.llf == pytest.approx(
        dense.loglikelihood(x, data["y"].to_numpy(), matrix * rss / len(x), False)
    )
    assert_allclose(result.sigma_matrix(), result.scale * matrix, rtol=1e-12)


def pattern(name, n):
    i, j = np.ogrid[:n, :n]
    near = {
        "diagonal": i == j,
        "blocks": i**0.6 // 1 == j**0.6 // 1,
        "interleaved": i % 31 == j % 31,
        "band": abs(i - j) <= 2,
        "shuffled band": abs(i * 37 % n - j * 37 % n) <= 2,
        "arrow": (i == j) | (i == 0) | (j == 0),
    }[name]
    return near * np.cos(i + j) + np.diag(near.sum(axis=1) + 1.0)


@pytest.mark.parametrize("n", [N, 1100])
@pytest.mark.parametrize("name", ["diagonal", "blocks", "interleaved", "band", "shuffled band", "arrow"])
def test_sparse_patterns(name, n):
    matrix = pattern(name, n)
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(n, 2)), columns=["x", "y"])
    data.loc[5, "y"] = np.nan
    kept = np.delete(np.delete(matrix, 5, 0), 5, 1)
    for sigma in (matrix, scipy.sparse.coo_matrix(matrix)):
        result = fit(sigma, data)
        assert result._fit.covariance.structures[0].entries.is_sparse
    assert_is_gls(result, kept, data.dropna())
    factor = result._rows.factor
    assert_allclose(factor.precision_diagonal(), np.linalg.inv(kept).diagonal())
    assert_allclose(factor.color(factor.color(kept[:, :2], transpose=True)), kept @ kept[:, :2], atol=1e-9)


def test_plain_forms():
    assert_is_gls(fit(None), np.eye(N))
    assert_is_gls(fit(2.5), 2.5 * np.eye(N))
    for sigma in ("v", DATA["v"], DATA["v"].tolist(), np.diag(DATA["v"]), gm.VarFixed("v")):
        assert_is_gls(fit(sigma), np.diag(DATA["v"]))
    for sigma in (FULL, FULL.tolist(), np.asfortranarray(FULL), scipy.sparse.csc_array(FULL), gm.Known(FULL)):
        assert_is_gls(fit(sigma), FULL)
    assert_is_gls(gm.WLS.from_formula("y ~ x", DATA, weights="v").fit(), np.diag(1 / DATA["v"]))
    assert_is_gls(fit(gm.Known(FULL) * gm.VarFixed("v")), FULL * np.sqrt(np.outer(DATA["v"], DATA["v"])))


def test_labels_are_matched():
    labelled = pd.DataFrame(FULL.copy(), DATA.index, DATA.index)
    assert_is_gls(fit(labelled.iloc[::-1, RANDOM.permutation(N)], DATA[10:]), FULL[10:, 10:], DATA[10:])
    assert_is_gls(fit(DATA["v"][::-1], DATA[10:]), np.diag(DATA["v"][10:]), DATA[10:])
    named = DATA[10:].rename_axis("name").reset_index()
    labelled.iloc[0] = labelled.iloc[:, 0] = np.nan
    assert_is_gls(fit(gm.Known(labelled, on="name"), named), FULL[10:, 10:], named)
    assert_is_gls(fit(gm.Known(DATA["v"], on="name"), named), np.diag(named["v"]), named)
    for sigma in (pd.DataFrame(FULL), DATA["v"][1:], gm.Known(labelled.iloc[1:, 1:], on="index")):
        with pytest.raises(gm.GLSError, match="'r0'"):
            fit(sigma, DATA.assign(index=DATA.index))


def spoilt(i, j, value, mirror=True):
    matrix = FULL.copy()
    matrix[i, j] = value
    matrix[j, i] = value if mirror else matrix[j, i]
    return matrix


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (spoilt(1, 2, 0.5, mirror=False), "not symmetric: between rows . ?, ."),
        (np.tril(FULL), "only one triangle"),
        (np.triu(FULL), "only one triangle"),
        (spoilt(1, 2, 5.0), "not positive definite"),
        (spoilt(1, 2, np.nan), "NaN"),
        (spoilt(1, 2, np.inf), "infinite"),
        (spoilt(3, 3, 0.0), "zero variance"),
        (spoilt(3, 3, -1.0), "negative variance"),
        (FULL[1:, 1:], "shape"),
        (FULL[1:], "shape"),
    ],
)
def test_invalid_matrices(matrix, message, container):
    with pytest.raises(gm.SigmaError, match=message):
        fit(container(matrix))


@pytest.mark.parametrize("seed", range(30))
def test_singular_matrices_never_pass(seed):
    root = np.random.default_rng(seed).normal(size=(N, N - 1))
    with pytest.raises(gm.SigmaError, match="singular"):
        fit(root @ root.T)


@pytest.mark.parametrize(
    "sigma",
    [0, -1.0, np.nan, True, np.zeros(N), -np.ones(N), np.full(N, np.inf), np.ones(3), gm.AR1, {}, "nope"],
)
def test_invalid_variances(sigma):
    with pytest.raises(gm.GLSError):
        fit(sigma)


def test_rounding_and_dropped_rows_are_forgiven():
    assert_allclose(fit(FULL * (1 + 1e-13 * RANDOM.normal(size=(N, N)))).params, fit(FULL).params)
    assert_is_gls(fit(spoilt(0, 2, np.nan), DATA.assign(y=DATA["y"][1:])), FULL[1:, 1:], DATA[1:])


def test_variances_over_twenty_orders_of_magnitude():
    sd = 10 ** RANDOM.uniform(-5, 5, N)
    x = np.column_stack([np.ones(N), DATA["x"]])
    y = x @ [1, 2] + sd * DATA["y"].to_numpy()
    for correlation in (np.eye(N), FULL):
        result = gm.GLS(y, x, correlation * np.outer(sd, sd)).fit()
        expected = gm.GLS(y / sd, x / sd[:, None], correlation).fit()
        assert_allclose([result.params, result.bse], [expected.params, expected.bse], rtol=1e-8)
    transform = result.whitening_matrix("eigen")
    assert_allclose(transform @ result.sigma_matrix() @ transform.T / result.scale, np.eye(N), atol=1e-7)


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_the_scale_of_sigma_matters_only_if_it_is_exact(size):
    assert_allclose(fit(FULL * size).summary_frame(), fit(FULL).summary_frame(), rtol=1e-9)
    exact = fit(gm.Known(FULL * size, exact=True))
    assert_allclose(exact.cov_params(), size * fit(FULL).normalized_cov_params, rtol=1e-9)


def test_an_exact_sigma_has_z_tests_and_a_test_of_fit():
    result = fit(gm.Known("v", exact=True))
    assert result.scale == 1
    assert_allclose(result.pvalues, 2 * scipy.stats.norm.sf(abs(result.tvalues)))
    assert result.chi2_test().pvalue == pytest.approx(
        scipy.stats.chi2.sf((result.resid**2 / DATA["v"]).sum(), N - 2)
    )
    assert result.wald_test("x = 0").distribution == "chi2"
    assert "is exact" in str(result.summary())
    with pytest.raises(gm.OptionError, match="exact=True"):
        fit("v").chi2_test()


@pytest.mark.parametrize("sigma", [FULL, DATA["v"], DATA["v"].to_numpy(), "v"])
def test_the_variance_of_new_rows_is_never_assumed(sigma):
    result, new = fit(sigma), pd.DataFrame({"x": [0.0, 1.0]})
    prediction = result.get_prediction(new)
    assert np.isfinite(prediction.conf_int()).all()
    with pytest.raises(gm.GLSError, match="sigma="):
        prediction.conf_int(obs=True)
    assert "obs_ci_lower" not in prediction.summary_frame()
    for given in ({"sigma": [2.0, 4.0]}, {"weights": [0.5, 0.25]}):
        assert_allclose(
            result.get_prediction(new, **given).se_obs ** 2,
            prediction.se_mean**2 + result.scale * np.array([2, 4]),
        )


def test_steps_beyond_memory_are_refused_at_once(monkeypatch):
    result = gm.GLS(np.arange(20_000) % 7, np.ones(20_000), np.ones(20_000)).fit()
    monkeypatch.setattr(errors, "machine_memory", lambda: 2**31)
    for step, remedy in ((result.sigma_matrix, "rows="), (result.whitening_matrix, "whiten")):
        with pytest.raises(gm.LimitError, match=f"GiB.*{remedy}"):
            step()
    assert result.sigma_matrix([3, 1]).shape == (2, 2)
    with pytest.raises(gm.LimitError, match="Absorb a factor"):
        gm.OLS.from_formula("y ~ C(y)", {"y": np.arange(20_000)})
