"""Small-sample inference from dense matrices, for a V given as a function of its natural parameters."""

import itertools

import numpy as np
import scipy

from tests import dense


def derivatives(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([(function(point + move) - function(point - move)) / (2 * step) for move in moves])


def expected_information(x, sigma, changes):
    """tr(P dΣ P dΣ) / 2."""
    precision = np.linalg.inv(sigma)
    projector = precision - precision @ x @ np.linalg.solve(x.T @ precision @ x, x.T @ precision)
    return np.einsum("aij,bji->ab", projector @ changes, projector @ changes) / 2


def observed_information(x, y, sigma, point):
    def gradient(at):
        return derivatives(lambda own: dense.loglikelihood(x, y, sigma(own), True), at, 1e-4)

    return -derivatives(gradient, point, 1e-4)


def satterthwaite(variance, point, information):
    """The df of each of some variances, as functions of the parameters."""
    slopes = derivatives(variance, point)
    return 2 * variance(point) ** 2 / np.einsum("ai,ab,bi->i", slopes, np.linalg.inv(information), slopes)


def posterior(x, y, v, axes, is_exact=False):
    """A uniform grid, and its weights by the restricted likelihood times √det I. Also σ² at each point."""
    points, logs, scales = np.array(list(itertools.product(*axes))), [], []
    for point in points:
        matrix, changes = v(point), derivatives(v, point, 1e-3)
        scales.append(1.0 if is_exact else dense.gls(x, y, matrix)[2] / (len(y) - x.shape[1]))
        information = expected_information(x, matrix, changes if is_exact else np.array([*changes, matrix]))
        logs.append(
            dense.loglikelihood(x, y, scales[-1] * matrix, True) + np.linalg.slogdet(information)[1] / 2
        )
    return points, scipy.special.softmax(logs), np.array(scales)


def half_width(weights, shifts, variances, df, alpha=0.05):
    """Of the interval about 0 that holds 1 − alpha of a mixture of t distributions."""

    def outside(width):
        gaps = np.array([shifts - width, -shifts - width]) / np.sqrt(variances)
        return weights @ scipy.special.stdtr(df, gaps).sum(axis=0) - alpha

    return scipy.optimize.brentq(outside, 0, 1e6)
