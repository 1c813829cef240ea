"""Seasonal and subset ARMA against R's arima, and the likelihoods of series against dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.arima_process import arma_acf

import glsmodels as gm
from glsmodels.linalg.banded import Banded, band_cholesky
from glsmodels.linalg.presample import Presample
from glsmodels.solvers.arma import ArmaPiece
from glsmodels.solvers.markov import MarkovPiece
from glsmodels.solvers.pieces import Request, Whole

from .. import dense
from ..catalogue import frame

pytestmark = pytest.mark.filterwarnings("ignore::glsmodels.BoundaryWarning")


@pytest.mark.parametrize(
    ("sigma", "kind"),
    [
        (gm.AR1("t"), MarkovPiece),
        (gm.AR1("visit", "g", by="arm"), MarkovPiece),
        (gm.CAR1("clock", "site"), MarkovPiece),
        (gm.ARMA(2, 1, "t"), ArmaPiece),
        (gm.ARMA(0, 2, "t", "site"), ArmaPiece),
        (gm.ARMA(3, 0, "visit", "g", ar=[None, 0, None], by="arm"), ArmaPiece),
        (gm.ARMA(1, 1, "t", "site", seasonal=(1, 1, 4)), ArmaPiece),
        (gm.ARMA(1, 1, "t") + gm.VarPower("v"), ArmaPiece),
        (gm.AR1("t") + gm.Identity(), ArmaPiece),
    ],
    ids=str,
)
@pytest.mark.parametrize(("groups", "kept"), [(6, 0.8), (7, 1), (130, 0.9)])
def test_pieces_have_the_moments_and_derivatives_of_the_dense_matrix(sigma, kind, groups, kept, monkeypatch):
    monkeypatch.setattr("glsmodels.solvers.limits.SEVERAL_BLOCKS", np.inf)
    sample = gm.GLS.from_formula("y ~ x", frame(groups, kept=kept), sigma)._data
    theta = sample.covariance.space.start + np.random.default_rng(0).uniform(
        -0.3, 0.4, len(sample.covariance.space.start)
    )
    pool = sample.pool()
    assert all(isinstance(piece, kind) for piece in pool.pieces)
    v = sample.covariance.at(theta).matrix(sample.rows)
    logdet, root = pool.triangle(theta)
    assert logdet == pytest.approx(np.linalg.slogdet(v)[1], abs=2e-7)
    assert_allclose(root.T @ root, sample.z.T @ np.linalg.solve(v, sample.z), rtol=1e-8)

    basis = np.linalg.inv(root) * [1, 1, np.sqrt(len(v))]
    request = Request(theta, np.arange(len(theta)), basis, np.array([1.0, 0, 1]), is_final=True)
    expected = Whole(sample.covariance, sample.solver.factor, sample.z).expand(request)
    for found, wanted in zip(zip(*(piece.expand(request)[:3] for piece in pool.pieces)), expected):
        assert_allclose(sum(found), wanted, atol=1e-4 * abs(wanted).max())


@pytest.mark.parametrize("width", [0, 1, 4, 5, 40])
def test_the_bands_of_an_inverse(width):
    n, random = 70, np.random.default_rng(width)
    matrix = dense.random_covariance(n, random) * np.maximum(
        1 - abs(np.subtract.outer(*[np.arange(n)] * 2)) / (width + 1), 0
    )
    bands, expected = (
        np.array([np.append(m.diagonal(d), np.zeros(d)) for d in range(width + 1)])
        for m in (matrix, np.linalg.inv(matrix))
    )
    assert_allclose(Banded(band_cholesky(bands)).precision_bands(), expected, atol=1e-10)


@pytest.mark.parametrize(("p", "q"), [(2, 3), (3, 1), (0, 2), (2, 0)])
@pytest.mark.parametrize("is_restricted", [False, True])
def test_the_search_sees_the_exact_deviance_and_gradient(p, q, is_restricted):
    random, lengths, place = (
        np.random.default_rng(0),
        np.array([20, 2, 15]),
        np.delete(np.arange(37), [3, 4, 30]),
    )
    z, group, df = (
        random.normal(size=(3, 34)),
        np.repeat(np.arange(3), lengths)[place],
        34 - 2 * is_restricted,
    )

    def deviance(c):
        correlations = arma_acf(np.append(1, c[:p]), np.append(1, c[p:]), 37)
        v = correlations[abs(place[:, None] - place)] * (group[:, None] == group)
        logs = 2 * np.log(np.linalg.cholesky(z @ np.linalg.solve(v, z.T)).diagonal())
        return np.linalg.slogdet(v)[1] + is_restricted * logs[:2].sum() + df * logs[2]

    c, axes = 0.3 * random.normal(size=p + q), np.eye(p + q)
    series = Presample(z, place, lengths, p, q, df, is_restricted)
    scores = series.scores(c[None, :p], c[None, p:], axes[None, :, :p], axes[None, :, p:])
    assert scores.value[0] == pytest.approx(deviance(c), abs=1e-9)
    assert_allclose(
        scores.gradient[0], [(deviance(c + h) - deviance(c - h)) / 2e-6 for h in 1e-6 * axes], atol=1e-6
    )
