"""How often a fit ends more than 0.01 below the best known log-likelihood.

The data are small and unbalanced, with outliers. The best known is that of each submodel's fit, and of a
search that shares nothing with the package: a grid on the dense likelihood, refined around its best points.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

import glsmodels as gm

from .measure import header, row
from .workloads import random_tree

FITS, GRID, TOLERANCE = 100, 512, 0.01


class Study:
    """Groups of very different sizes, with a column for every family."""

    def __init__(self, random):
        sizes = np.append(random.integers(6, 11, 3), random.integers(1, 4, random.integers(2, 6)))
        sizes[-1] = 1
        g, n = np.repeat(np.arange(len(sizes)), sizes), sizes.sum()
        self.data = pd.DataFrame({"g": g, "visit": np.arange(n) - np.repeat(np.cumsum(sizes) - sizes, sizes)})
        self.data = self.data.assign(
            x=random.normal(size=n),
            t=np.cumsum(1 + (random.random(n) < 0.1)),
            clock=np.cumsum(random.exponential(size=n) ** 2 + 0.01),
            v=np.exp(np.append(1.5 * random.normal(size=n - 1), random.uniform(0, 6))),
            arm=g % 2,
            rater=random.permutation(n) % 5,
            triple=np.arange(n) // 3,
            third=np.arange(n) % 3,
            east=random.random(n),
            north=random.random(n),
            species=[f"t{i}" for i in range(n)],
        )
        self.eye, self.largest = np.eye(n), sizes.max()
        self.newick = random_tree(n, random)[0]
        self.columns = {name: values.to_numpy() for name, values in self.data.items()}
        self.v = self.columns["v"]

    def same(self, name):
        return 1.0 * np.equal.outer(self.columns[name], self.columns[name])

    def lag(self, name):
        return abs(np.subtract.outer(self.columns[name], self.columns[name]))

    @cached_property
    def distance(self):
        return np.hypot(self.lag("east"), self.lag("north"))

    @cached_property
    def shared(self):
        """The length of the path from the root that two species share."""
        fit = gm.GLS.from_formula("x ~ 1", self.data, gm.Phylogenetic(self.newick)).fit()
        return np.asarray(fit.sigma_matrix()) / fit.scale

    def symmetry(self, u):
        low = -1 / (self.largest - 1)
        return self.eye + (low + (1 - low) * (1 + signed(u)) / 2) * (self.same("g") - self.eye)

    def by_arm(self, u):
        return ratio(u) ** self.columns["arm"] * self.eye


# Maps from the unit interval onto a parameter's values.
def ratio(u):
    return np.exp(24 * (u - 0.5))


def signed(u):
    return np.sin(3.12 * (u - 0.5))


def part(u):
    return scipy.special.expit(16 * (u - 0.5))


def powers(base, lag):
    return (base[:, 0] ** np.arange(lag.max() + 1))[:, lag]


def arma(s, a, b):
    ar, ma = signed(a), signed(b)
    first = (1 + ar * ma) * (ar + ma) / (1 + 2 * ar * ma + ma**2)
    return s.eye + (1 - s.eye) * first * powers(ar, np.maximum(s.lag("t") - 1, 0))


def field(shape):
    def matrix(s, u, nugget=None):
        share = 0 if nugget is None else part(nugget)
        return (1 - share) * shape(s.distance / np.exp(7 * u - 5)) + share * s.eye

    return matrix


exponential, gaussian = field(lambda d: np.exp(-d)), field(lambda d: np.exp(-(d**2)))
spherical = field(lambda d: (d < 1) * (1 - d * (1.5 - 0.5 * d * d)))


def ornstein_uhlenbeck(s, u):
    depth = s.shared.diagonal()
    return np.exp(-np.exp(11 * u - 5) / depth.max() * (depth[:, None] + depth - 2 * s.shared))


def visits(s, first, second, across):
    table = np.concatenate([first**0, first, second, across], axis=2)[:, 0]
    third = s.columns["third"]
    return s.same("triple") * table[:, np.array([[0, 1, 3], [1, 0, 2], [3, 2, 0]])[np.ix_(third, third)]]


def slopes(s, a, b, c):
    x = s.columns["x"]
    first = np.sqrt(ratio(a)) + np.sqrt(ratio(b)) * signed(c) * x
    return s.eye + s.same("g") * (first * first.mT + ratio(b) * (1 - signed(c) ** 2) * np.outer(x, x))


@dataclass(frozen=True)
class Case:
    """The terms of Σ, and its dense matrices at points of the unit cube, an argument for each axis."""

    terms: Callable
    matrix: Callable
    is_exact: bool = False
    methods: tuple = ("reml", "ml")

    @property
    def size(self):
        return self.matrix.__code__.co_argcount - 1


XY = ["east", "north"]
NOISE, GROUP, RATER, ARM = (
    gm.Identity(),
    gm.RandomIntercept("g"),
    gm.RandomIntercept("rater"),
    gm.VarIdent("arm"),
)
SLOPES = gm.RandomEffects("x", "g")
SAMPLING, WITHIN = gm.Known("v", exact=True), gm.AR1("visit", "g")
CASES = {
    "Meta-analysis": Case(lambda s: [SAMPLING, NOISE], lambda s, a: s.eye * (s.v + ratio(a)), True),
    "Random intercept": Case(lambda s: [NOISE, GROUP], lambda s, a: s.eye + ratio(a) * s.same("g")),
    # Under ML it has no maximum: the mean fits the largest group's, whose variance then falls to 0.
    "CompoundSymmetry, REML": Case(
        lambda s: [gm.CompoundSymmetry("g")], lambda s, a: s.symmetry(a), methods=("reml",)
    ),
    "AR1": Case(lambda s: [WITHIN], lambda s, a: s.same("g") * powers(signed(a), s.lag("visit"))),
    "CAR1": Case(lambda s: [gm.CAR1("clock")], lambda s, a: np.exp(-s.lag("clock") * np.exp(14 * a - 7))),
    "VarIdent": Case(lambda s: [ARM], lambda s, a: s.by_arm(a)),
    "VarPower": Case(lambda s: [gm.VarPower("v")], lambda s, a: s.eye * s.v ** (8 * a - 4)),
    "VarExp": Case(lambda s: [gm.VarExp("east")], lambda s, a: s.eye * ratio(a) ** s.columns["east"]),
    "Exponential": Case(lambda s: [gm.Spatial(XY)], lambda s, a: exponential(s, a)),
    "Pagel's λ": Case(
        lambda s: [gm.Phylogenetic(s.newick, model="lambda")],
        lambda s, a: s.shared * (part(a) + (1 - part(a)) * s.eye),
    ),
    "Ornstein–Uhlenbeck": Case(lambda s: [gm.Phylogenetic(s.newick, model="ou")], ornstein_uhlenbeck),
    "Tree + noise": Case(
        lambda s: [gm.Phylogenetic(s.newick), NOISE], lambda s, a: s.eye + ratio(a) * s.shared
    ),
    "ARMA(1,1)": Case(lambda s: [gm.ARMA(1, 1, "t")], arma),
    "VarConstPower": Case(
        lambda s: [gm.VarConstPower("v")], lambda s, a, b: s.eye * (ratio(a) ** 0.5 + s.v ** (6 * b - 3)) ** 2
    ),
    "Antedependence": Case(
        lambda s: [gm.Antedependence("third", "triple")],
        lambda s, a, b: visits(s, signed(a), signed(b), signed(a) * signed(b)),
    ),
    "Toeplitz": Case(
        lambda s: [gm.Toeplitz("third", "triple")],
        lambda s, a, b: visits(s, signed(a), signed(a), signed(a) ** 2 + (1 - signed(a) ** 2) * signed(b)),
    ),
    "Unstructured, equal variances": Case(
        lambda s: [gm.Unstructured("third", "triple", equal_variance=True)],
        lambda s, a, b, c: visits(
            s,
            signed(a),
            signed(b),
            signed(a) * signed(b) + np.sqrt((1 - signed(a) ** 2) * (1 - signed(b) ** 2)) * signed(c),
        ),
    ),
    "Exponential with a nugget": Case(lambda s: [gm.Spatial(XY, nugget=True)], exponential),
    "Gaussian with a nugget": Case(lambda s: [gm.Spatial(XY, "gaussian", True)], gaussian),
    "Spherical with a nugget": Case(lambda s: [gm.Spatial(XY, "spherical", True)], spherical),
    "AR1 × VarPower": Case(
        lambda s: [WITHIN * gm.VarPower("v")],
        lambda s, a, b: s.same("g") * powers(signed(a), s.lag("visit")) * np.outer(s.v, s.v) ** (4 * b - 2),
    ),
    "AR1 + noise": Case(
        lambda s: [gm.AR1("t"), NOISE], lambda s, a, b: powers(signed(a), s.lag("t")) + ratio(b) * s.eye
    ),
    "AR1 + intercept": Case(
        lambda s: [WITHIN, GROUP],
        lambda s, a, b: s.same("g") * (powers(signed(a), s.lag("visit")) + ratio(b)),
    ),
    "Random slopes": Case(lambda s: [NOISE, SLOPES], slopes),
    "Multilevel meta-analysis": Case(
        lambda s: [SAMPLING, NOISE, GROUP],
        lambda s, a, b: s.eye * (s.v + ratio(a)) + ratio(b) * s.same("g"),
        True,
    ),
    "Crossed intercepts": Case(
        lambda s: [NOISE, GROUP, RATER],
        lambda s, a, b: s.eye + ratio(a) * s.same("g") + ratio(b) * s.same("rater"),
    ),
    "CompoundSymmetry + VarIdent": Case(
        lambda s: [gm.CompoundSymmetry("g"), ARM], lambda s, a, b, c: s.symmetry(a) + ratio(b) * s.by_arm(c)
    ),
    "Noise + two intercepts + exponential": Case(
        lambda s: [NOISE, GROUP, RATER, gm.Spatial(XY)],
        lambda s, a, b, c, d: (
            s.eye + ratio(a) * s.same("g") + ratio(b) * s.same("rater") + ratio(c) * exponential(s, d)
        ),
    ),
}


def loglikelihoods(matrices, z, is_restricted, is_exact):
    """One Cholesky factor of [[V, Z], [Zᵀ, ∞]] gives |V| and the whitened Z."""
    n, q = z.shape
    bordered = np.empty((len(matrices), n + q, n + q))
    bordered[:, :n, :n], bordered[:, n:, :n], bordered[:, n:, n:] = matrices, z.T, 1e30 * np.eye(q)
    lower = np.linalg.cholesky(bordered)
    r = abs(np.linalg.qr(lower[:, n:, :n].mT, mode="r").diagonal(axis1=1, axis2=2))
    df, rss = n - is_restricted * (q - 1), r[:, -1] ** 2
    logdets = np.log(lower.diagonal(axis1=1, axis2=2)[:, :n]).sum(1) + is_restricted * np.log(r[:, :-1]).sum(
        1
    )
    return -logdets - (df * np.log(2 * np.pi) + (rss if is_exact else df * (1 + np.log(rss / df)))) / 2


def thorough(objective, size, random):
    """The highest value on a grid in the unit cube, and in ever smaller clouds around its best peaks."""
    points = scipy.stats.qmc.Sobol(size, seed=random).random(GRID if size > 1 else GRID // 4)
    values = objective(points)
    near = scipy.spatial.KDTree(points).query(points, 2 * size + 1)[1]
    peaks = np.lexsort((-values, values < values[near].max(axis=1)))[:3]
    points, values, radius = points[peaks], values[peaks], len(points) ** (-1 / size)
    for _ in range(5 * size):
        cloud = np.clip(points[:, None] + radius * random.normal(size=(3, 5 * size, size)), 0, 1)
        heights = objective(cloud.reshape(-1, size)).reshape(3, -1)
        is_higher = heights.max(axis=1) > values
        points[is_higher] = cloud[np.arange(3), heights.argmax(axis=1)][is_higher]
        values, radius = np.maximum(values, heights.max(axis=1)), radius * 0.5 ** (1 / size)
    return values.max()


def fit(terms, data, method):
    with warnings.catch_warnings(action="ignore", category=gm.GLSWarning):
        result = gm.GLS.from_formula("y ~ x", data, sum(terms[1:], terms[0])).fit(method)
    return result.llf_reml if method == "reml" else result.llf, result.converged


def simulate(case, random):
    """Heavy tails, and in most cases an outlying group of one row."""
    study = Study(random)
    n = len(study.eye)
    sigma = case.matrix(study, *random.uniform(0.2, 0.6, (case.size, 1, 1, 1)))[0]
    error = np.linalg.cholesky(sigma) @ random.standard_t(6, n)
    error[-1] += (random.random() < 0.7) * random.uniform(2.5, 6) * np.sqrt(sigma[-1, -1])
    study.data["y"] = 1 + study.data["x"] + error
    return study


def shortfall(case, method, seed):
    """How far the fit ends below the best known log-likelihood, and whether it converged."""
    random = np.random.default_rng(seed)
    study = simulate(case, random)
    z = np.column_stack([np.ones(len(study.eye)), study.data[["x", "y"]]])

    def objective(points):
        matrices = case.matrix(study, *points.T[:, :, None, None])
        return loglikelihoods(matrices, z, method == "reml", case.is_exact)

    terms, best = case.terms(study), thorough(objective, case.size, random)
    for i in range(case.is_exact, len(terms)):
        rest = terms[:i] + terms[i + 1 :]
        if any(term not in (GROUP, RATER, SLOPES) for term in rest):
            best = max(best, fit(rest, study.data, method)[0])
    found, converged = fit(terms, study.data, method)
    return best - found, converged


def main(wanted):
    header("Σ", "Parameters", f"Misses in {FITS}", "Largest shortfall", "Not converged")
    for name, case in CASES.items():
        if wanted(name):
            gaps, converged = np.array(
                [
                    shortfall(case, method, i)
                    for i, method in enumerate(np.resize(case.methods, FITS).tolist())
                ]
            ).T
            row(
                name, case.size, (gaps > TOLERANCE).sum(), f"{max(gaps.max(), 0):.2g}", (converged == 0).sum()
            )
