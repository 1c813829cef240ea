"""The textbook formulas, with dense inverses: the standard that every fast path is held to."""

import numpy as np


def gls(x, y, v):
    """Coefficients, (XᵀV⁻¹X)⁻¹ and the whitened residual sum of squares."""
    precision = np.linalg.inv(v)
    normalized = np.linalg.inv(x.T @ precision @ x)
    params = normalized @ x.T @ precision @ y
    return params, normalized, (y - x @ params) @ precision @ (y - x @ params)


def loglikelihood(x, y, sigma, is_restricted):
    _, cov, form = gls(x, y, sigma)
    count = len(y) - is_restricted * x.shape[1]
    logdets = np.linalg.slogdet(sigma)[1] - is_restricted * np.linalg.slogdet(cov)[1]
    return -(count * np.log(2 * np.pi) + logdets + form) / 2


def blup(x, y, sigma, x_new):
    """Means and variances of prediction errors. `sigma` covers the old rows, then the new."""
    n = len(y)
    params, cov, _ = gls(x, y, sigma[:n, :n])
    weights = np.linalg.solve(sigma[:n, :n], sigma[:n, n:]).T
    gap = x_new - weights @ x
    variance = sigma[n:, n:] - weights @ sigma[:n, n:] + gap @ cov @ gap.T
    return x_new @ params + weights @ (y - x @ params), variance.diagonal()


def autoregressive(n, rho):
    return rho ** abs(np.subtract.outer(np.arange(n), np.arange(n)))


def random_covariance(n, random):
    root = random.normal(size=(n, n + 5))
    return root @ root.T / n
