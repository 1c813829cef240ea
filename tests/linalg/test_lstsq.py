"""Least squares against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import glsmodels as gm
from glsmodels.linalg import lstsq
from glsmodels.linalg.lstsq import independent_columns, triangle


def exact(x, y):
    """Coefficients and standard errors, by Gauss-Jordan elimination on fractions."""
    x, y, p = np.vectorize(Fraction)(x), np.vectorize(Fraction)(y), x.shape[1]
    table = np.column_stack([x.T @ x, x.T @ y, np.eye(p, dtype=int)])
    for j in range(p):
        table[j] /= table[j, j]
        others = np.arange(p) != j
        table[others] -= np.outer(table[others, j], table[j])
    residual = y - x @ table[:, p]
    return table[:, p].astype(float), np.sqrt(
        (table[:, p + 1 :].diagonal() * (residual @ residual) / (len(y) - p)).astype(float)
    )


def problems():
    random, longley = np.random.default_rng(0), sm.datasets.longley.load_pandas()
    yield sm.add_constant(longley.exog).to_numpy(), longley.endog.to_numpy()
    quintic = np.vander(np.arange(21.0), 6)
    noise = np.linalg.qr(quintic, mode="complete")[0][:, 6:] @ random.normal(size=15)
    yield quintic, quintic.sum(axis=1) + np.round(1e7 * noise)
    yield np.vander(random.uniform(-9, -3, 60), 11), random.normal(size=60)
    yield np.vander(1.7e9 + np.arange(40.0), 2), 1e9 + random.normal(size=40)


@pytest.mark.parametrize(("x", "y"), list(problems()))
def test_ill_conditioned_problems_keep_their_digits(x, y):
    fit, (params, bse) = gm.OLS(y, x).fit(), exact(x, y)
    assert_allclose(fit.params, params, rtol=1e-12 if x.shape[1] < 10 else 1e-9)
    assert_allclose(fit.bse, bse, rtol=1e-13)


@pytest.mark.parametrize("shape", [(3, 5), (40, 5), (30_000, 7), (3000, 70)])
def test_the_triangle_keeps_the_cross_products(shape):
    random = np.random.default_rng(0)
    a, weight = random.normal(size=shape), random.random((shape[0], 1))
    root = triangle(a, weight)
    assert_allclose(root.T @ root, (a * weight).T @ (a * weight), atol=1e-9)
    assert not np.tril(root, -1).any()


def test_later_columns_give_way():
    a, b, c = np.random.default_rng(0).normal(size=(3, 100_000))
    x = np.column_stack([a, 0 * a, 1e9 * b, a - 3 * b, 1e-9 * c, 7 * a])
    assert independent_columns(triangle(x)).tolist() == [0, 2, 4]


@pytest.mark.parametrize(("offset", "is_taken"), [(3, True), (1e3, False), (np.nan, False)])
def test_cross_products_are_used_only_where_they_keep_their_digits(offset, is_taken):
    a = np.random.default_rng(0).normal(size=(200, 3)) * [1e-9, 1, 1e9]
    a += offset * a.std(axis=0)
    root = lstsq.root_of(a.T @ a, np.square(a).sum(axis=0))
    assert (root is not None) == is_taken
    if is_taken:
        np.testing.assert_allclose(abs(root), abs(np.linalg.qr(a, "r")), 1e-12)


@pytest.mark.parametrize("repeats", [0, 1])
def test_the_rank_of_a_wide_design(repeats):
    a = np.random.default_rng(0).normal(size=(200, 60))
    a = np.hstack([a, a[:, :repeats] + a[:, 5 : 5 + repeats]])
    assert lstsq.independent_columns(lstsq.triangle(a)).tolist() == list(range(60))


def test_extreme_weights_do_not_lower_the_rank():
    x = np.column_stack([np.ones(6), np.arange(1.0, 7)])
    fit = gm.WLS([1, 3.1, 4.9, 7.2, 8.8, 11], x, [1e26, 1, 1, 1, 1, 1]).fit()
    assert fit.df_resid == 4 and abs(fit.params[1] - 1.9945454545) < 1e-6


@pytest.mark.parametrize(("offset", "unit"), [(1, 1), (1e6, 1), (1, 1e-160), (1, 1e160)])
def test_tall_matrices_keep_their_digits_by_either_way(offset, unit):
    random = np.random.default_rng(0)
    a, weight = (random.normal(size=(30_000, 3)) + offset) * unit, random.uniform(1, 2, (30_000, 1))
    assert_allclose(abs(triangle(a, weight)), abs(np.linalg.qr(a * weight, "r")), 1e-12 * offset)
