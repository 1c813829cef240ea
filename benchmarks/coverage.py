"""Coverage and width of 95% intervals in seeded simulations.

A width is a multiple of that of the z interval with Σ known. For a joint test, it is the radius of the
confidence region towards the estimate, against that of the χ² region.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

import glsmodels as gm

from .measure import header, row
from .workloads import random_tree

FITS = 2000
DF = "auto"
Z = scipy.special.ndtri(0.975)


@dataclass
class Trial:
    """A model of seeded data, how to read an interval off its fit, the truth, and the best half-width."""

    model: gm.Model
    interval: Callable
    truth: float
    best: float


def draw(covariance, random):
    return np.linalg.cholesky(covariance) @ random.normal(size=len(covariance))


def autoregressive(n, rho):
    return scipy.linalg.toeplitz(rho ** np.arange(n))


def same(labels):
    return 1.0 * np.equal.outer(labels, labels)


def modelled(formula, columns, covariance, sigma, random):
    """A model of pure noise, and the covariance of its coefficients with Σ known."""
    model = gm.GLS.from_formula(formula, pd.DataFrame(columns | {"y": draw(covariance, random)}), sigma)
    return model, np.linalg.inv(model.exog.T @ np.linalg.solve(covariance, model.exog))


def last_coefficient(*arguments):
    model, known = modelled(*arguments)
    return Trial(model, lambda fit: fit.conf_int().iloc[-1], 0.0, Z * np.sqrt(known[-1, -1]))


def last_row(formula, columns, covariance, sigma, random):
    data = pd.DataFrame(columns | {"y": draw(covariance, random)})
    model = gm.GLS.from_formula(formula, data[:-1], sigma)
    x, precision = gm.OLS.from_formula(formula, data).exog, np.linalg.inv(covariance)
    # The prediction error is that of a dummy for the last row.
    both = np.column_stack([x, np.arange(len(x)) == len(x) - 1])
    best = Z * np.sqrt(np.linalg.inv(both.T @ precision @ both)[-1, -1])

    def interval(fit):
        return fit.get_prediction(data[-1:], conditional=True).conf_int(obs=True)[0]

    return Trial(model, interval, data["y"].iloc[-1], best)


def series(formula, n, rho):
    return lambda random: last_coefficient(
        formula, {"t": np.arange(n)}, autoregressive(n, rho), gm.AR1("t"), random
    )


def clusters(random):
    cluster = np.repeat(np.arange(4), 30)
    covariance, sigma = 0.1 * same(cluster) + 0.9 * np.eye(120), gm.Identity() + gm.RandomIntercept("cluster")
    return last_coefficient("y ~ arm", {"cluster": cluster, "arm": cluster % 2}, covariance, sigma, random)


def meta_analysis(count):
    v, sigma = np.linspace(0.01, 0.2, count), gm.Known("v", exact=True) + gm.Identity()
    return lambda random: last_coefficient("y ~ 1", {"v": v}, np.diag(v + 0.1), sigma, random)


def power(random):
    x = np.linspace(1, 10, 15)
    return last_coefficient("y ~ x", {"x": x}, np.diag(x**2), gm.VarPower("x"), random)


def field(read, n):
    def study(random):
        points = random.random((n, 2))
        covariance = 0.8 * np.exp(-scipy.spatial.distance.cdist(points, points) / 0.2) + 0.2 * np.eye(n)
        columns = {"a": points[:, 0], "b": points[:, 1]}
        return read("y ~ a", columns, covariance, gm.Spatial(["a", "b"], nugget=True), random)

    return study


def slopes(random):
    group = np.repeat(np.arange(6), [4, 5, 6, 8, 10, 12])
    x = random.normal(size=len(group))
    z = np.column_stack([np.ones(len(x)), x])
    covariance = same(group) * (z @ [[0.5, 0.1], [0.1, 0.2]] @ z.T) + np.eye(len(x))
    return last_coefficient("y ~ x + (x | group)", {"group": group, "x": x}, covariance, None, random)


def trial(random):
    subject, visit = np.divmod(np.arange(64), 4)
    sd = 1 + 0.1 * np.arange(4)
    covariance = np.kron(np.eye(16), (0.3 + 0.7 * autoregressive(4, 0.6)) * np.outer(sd, sd))
    kept = visit < random.geometric(0.07, 16)[subject]  # about a fifth drop out
    columns = {"subject": subject[kept], "visit": visit[kept], "arm": subject[kept] % 2}
    sigma = gm.Unstructured("visit", "subject")
    return last_coefficient(
        "y ~ C(visit) + C(visit):arm", columns, covariance[np.ix_(kept, kept)], sigma, random
    )


def species(random):
    tree, names = random_tree(20, random)[0], [f"t{i}" for i in range(20)]
    columns = {"species": names, "x": random.normal(size=20)}
    shared = gm.GLS.from_formula("x ~ 1", columns, gm.Phylogenetic(tree)).fit().sigma_matrix().to_numpy()
    shared = shared / shared[0, 0]
    columns["x"], sigma = draw(shared, random), gm.Phylogenetic(tree, model="lambda")
    return last_coefficient("y ~ x", columns, 0.6 * shared + 0.4 * np.eye(20), sigma, random)


def arms(random):
    cluster = np.repeat(np.arange(9), [3, 5, 20, 4, 8, 25, 6, 10, 15])
    covariance = 0.15 * same(cluster) + 0.85 * np.eye(len(cluster))
    columns, sigma = {"cluster": cluster, "arm": cluster // 3}, gm.Identity() + gm.RandomIntercept("cluster")
    model, known = modelled("y ~ C(arm)", columns, covariance, sigma, random)

    def interval(fit):
        test, estimate = fit.f_test(np.eye(3)[1:]), fit.params.to_numpy()[1:]
        distance = np.sqrt(estimate @ np.linalg.solve(known[1:, 1:], estimate))
        critical = scipy.special.fdtri(2, min(test.df_denom, 1e9), 0.95)
        return distance * (1 + np.array([-1, 1]) * np.sqrt(critical / test.statistic))

    return Trial(model, interval, 0.0, np.sqrt(scipy.special.chdtri(2, 0.05)))


def forecast(random):
    t = np.append(np.arange(25), 27)
    return last_row("y ~ t", {"t": t}, autoregressive(28, 0.7)[np.ix_(t, t)], gm.AR1("t"), random)


def second_order(random):
    t = np.arange(40)
    covariance = 0.7 * autoregressive(40, 0.85) + 0.3 * autoregressive(40, 0.2)
    return last_coefficient("y ~ t", {"t": t}, covariance, gm.ARMA(2, 1, "t"), random)


STUDIES = {
    "Trend, AR(1) 0.8, n = 30": series("y ~ t", 30, 0.8),
    "Mean, AR(1) 0.85, n = 40": series("y ~ 1", 40, 0.85),
    "4 clusters of 30, two arms, ICC 0.1": clusters,
    "Meta-analysis, 3 studies": meta_analysis(3),
    "Meta-analysis, 5 studies": meta_analysis(5),
    "Slope, VarPower, n = 15": power,
    "Trend in a field of 50 points": field(last_coefficient, 50),
    "Random slopes, 6 unequal groups": slopes,
    "Last visit, 16 subjects × 4 visits": trial,
    "Slope, Pagel's λ 0.6, 20 species": species,
    "Joint F, 3 arms in 9 unequal clusters": arms,
    "Forecast 3 steps ahead, n = 25": forecast,
    "Kriging from 40 points": field(last_row, 41),
    "Trend, ARMA(2, 1), n = 40": second_order,
}


def replicate(study, seed):
    """Whether the interval covers, its width, and whether the fit is flagged; None if it is refused."""
    own = study(np.random.default_rng(seed))
    try:
        fit = own.model.fit(df=DF)
    except gm.GLSError:
        return None
    lower, upper = own.interval(fit)
    return lower <= own.truth <= upper, (upper - lower) / (2 * own.best), bool(fit.sigma_flags)


def main(wanted):
    warnings.simplefilter("ignore", gm.GLSWarning)
    header("Study", "Fits", "Cover", "Median width", "Over 10×", "On an edge", "Cover there")
    for name, study in STUDIES.items():
        if wanted(name):
            results = [own for seed in range(FITS) if (own := replicate(study, seed)) is not None]
            covers, widths, flagged = np.transpose(results)
            row(
                name,
                f"{len(results):,}",
                f"{covers.mean():.1%}",
                f"{np.median(widths):.2f}",
                f"{np.mean(widths > 10):.1%}",
                f"{flagged.mean():.0%}",
                f"{np.average(covers, weights=flagged):.1%}" if flagged.any() else "",
            )
