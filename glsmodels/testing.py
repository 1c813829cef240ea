"""A conformance test for covariance structures, built-in or your own."""

import pickle
import sys
from typing import Any

import numpy as np
import pandas as pd

from .data.columns import name_list
from .data.frames import as_frame
from .estimation.likelihood import Likelihood
from .estimation.sample import Sample
from .linalg.arrays import Array
from .linalg.lstsq import Solution
from .model import GLS
from .sigma.families.known import Known
from .sigma.structure import Sources, Structure

MOST_ROWS = 1200  # the checks are dense


def check_structure(structure: Structure, data: Any = None, *, seed: int = 0) -> None:
    """Hold a structure against its own dense matrix, at random values of its parameters.

    It checks that the matrix is symmetric and positive definite; that the factor, the likelihood and
    its gradient match the textbook formulas; that neither row order nor dropped rows change the
    other entries; and that the structure pickles.

    Parameters
    ----------
    structure : Structure
        Any structure, sum or product.
    data : DataFrame, optional
        The columns that it names, of which the first 1,200 rows are used. By default they are made up.
    seed : int, default 0

    Raises
    ------
    AssertionError
        Naming the check that failed.
    """
    random = np.random.default_rng(seed)
    frame = _made_up(structure, random) if data is None else as_frame(data)
    n = len(frame)
    frame = frame.assign(_y=random.normal(3, 1, n), _x=random.normal(size=n))
    sample = _sample(structure, frame)
    space = sample.covariance.space
    points = [space.clip(space.start + size * random.uniform(-1, 1, len(space.start))) for size in (0.1, 0.7)]
    _require(np.linalg.eigvalsh(_dense(sample, points[0]))[0] > 0, "the matrix is not positive definite")
    for theta in points:
        if np.linalg.eigvalsh(matrix := _dense(sample, theta))[0] > 0:
            _check_factor(sample, theta, matrix, random)
            _check_likelihood(sample, theta)
    _check_rows(structure, frame, sample, points[0], random)
    if _is_importable(structure):
        _close(
            _dense(_sample(pickle.loads(pickle.dumps(structure)), frame), points[0]),
            _dense(sample, points[0]),
            "a pickled copy",
        )
        _close(
            _dense(pickle.loads(pickle.dumps(sample)), points[0]),
            _dense(sample, points[0]),
            "a pickled model",
        )


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(f"check_structure: {fault}.")


def _close(got: Any, wanted: Any, what: str, tolerance: float = 1e-8) -> None:
    error = np.max(abs(got - wanted), initial=0) / max(np.max(np.abs(wanted), initial=0), 1e-300)
    _require(error <= tolerance, f"{what} differs from the dense matrix's by {error:.1e}")


def _sample(structure: Structure, frame: pd.DataFrame) -> Sample:
    sample = GLS.from_formula(
        "_y ~ _x", frame, structure, subset=np.arange(len(frame)) < MOST_ROWS
    )._data.head
    return (
        sample.following(lambda own: own.z[:, :-1] @ [3.0, 0.3]) if sample.covariance.uses_fitted else sample
    )


def _dense(sample: Sample, theta: Array) -> Array:
    matrix = sample.covariance.at(theta).matrix(sample.rows)
    _require(np.isfinite(matrix).all(), "the matrix has entries that are not finite")
    _require(np.allclose(matrix, matrix.T, rtol=1e-10, atol=0), "cov(a, b) is not symmetric")
    if sample.solver.problem.is_approximate:  # an approximation is its own standard
        root = sample.solver.factor(theta).color(np.eye(sample.nobs))
        return root @ root.T
    _close(sample.covariance.at(theta).variance(sample.rows), matrix.diagonal(), "the variance of a row")
    return matrix


def _check_factor(sample: Sample, theta: Array, matrix: Array, random: np.random.Generator) -> None:
    factor, a = sample.solver.factor(theta), random.normal(size=(sample.nobs, 3))
    tolerance = max(1e-9, 1e-14 * np.linalg.cond(matrix))
    solved = np.linalg.solve(matrix, a)
    _close(
        np.exp((factor.logdet - np.linalg.slogdet(matrix)[1]) / len(a)),
        1,
        "the factor's determinant",
        tolerance,
    )
    _close(factor.whiten(a).T @ factor.whiten(a), a.T @ solved, "the factor's whitening", tolerance)
    _close(factor.solve(a), solved, "the factor's solve", tolerance)
    _close(factor.color(factor.color(a, transpose=True)), matrix @ a, "the factor's colouring", tolerance)
    _close(factor.color(factor.whiten(a)), a, "the factor's round trip", tolerance)
    _close(factor.precision_diagonal(), np.linalg.inv(matrix).diagonal(), "the factor's precision", tolerance)


def _dense_deviance(sample: Sample, theta: Array, is_restricted: bool) -> float:
    matrix, x, y = _dense(sample, theta), sample.z[:, :-1], sample.z[:, -1]
    information = x.T @ np.linalg.solve(matrix, x)
    residual = y - x @ np.linalg.solve(information, x.T @ np.linalg.solve(matrix, y))
    rss, df = residual @ np.linalg.solve(matrix, residual), len(y) - x.shape[1] * is_restricted
    fit = rss if sample.covariance.is_exact else df * (1 + np.log(rss / df))
    return (
        df * np.log(2 * np.pi)
        + np.linalg.slogdet(matrix)[1]
        + is_restricted * np.linalg.slogdet(information)[1]
        + fit
    )


def _check_likelihood(sample: Sample, theta: Array) -> None:
    pool, free = sample.pool(), sample.covariance.space.free(theta)
    solution = Solution.of(pool.triangle(theta)[1], np.arange(2))
    slack = max(1, 1e-6 * np.linalg.cond(_dense(sample, theta)))
    for is_restricted in (True, False):
        likelihood = Likelihood(pool, solution, sample.nobs, is_restricted, sample.covariance.is_exact)
        _close(
            likelihood.value(theta),
            _dense_deviance(sample, theta, is_restricted),
            "the likelihood",
            1e-8 * slack,
        )
        if len(free):
            steps = 1e-5 * np.eye(len(theta))[free]
            up, down = (
                np.array([_dense_deviance(sample, theta + s, is_restricted) for s in side])
                for side in (steps, -steps)
            )
            gradient = likelihood.derivatives(theta, free, is_final=False).gradient[: len(free)]
            _close(np.append(gradient, 1), np.append((up - down) / 2e-5, 1), "the gradient", 2e-4 * slack)


def _check_rows(
    structure: Structure, frame: pd.DataFrame, sample: Sample, theta: Array, random: np.random.Generator
) -> None:
    covariance = sample.covariance
    matrix, n = covariance.at(theta).matrix(sample.rows), sample.nobs
    for what, rows in (
        ("row order", random.permutation(n)),
        ("dropping rows", np.flatnonzero(random.random(n) < 0.8)),
    ):
        part = sample.take(rows)
        _close(
            covariance.at(theta).matrix(part.rows), matrix[np.ix_(rows, rows)], f"after {what}, the matrix"
        )
        _check_factor(part, theta, _dense(part, theta), random)
    if not any(map(_is_positional, covariance.structures, sample.selection.columns)):
        complete = frame if sample.selection.kept is None else frame.iloc[sample.selection.kept]
        order = random.permutation(n)
        shuffled = _sample(structure, complete.iloc[order])
        _close(
            covariance.at(theta).matrix(shuffled.rows),
            matrix[np.ix_(order, order)],
            "on shuffled data, the matrix",
        )


def _is_positional(structure: Structure, columns: Sources) -> bool:
    """Whether it reads something of the rows that no column holds, such as their order."""
    return len(columns) > len(structure.roles())


def _is_importable(structure: Structure) -> bool:
    """A class that is defined inside a function cannot be pickled, through no fault of its own."""
    leaves: list[Structure] = []
    structure.expand(leaves)
    return all(
        getattr(sys.modules.get(type(s).__module__), type(s).__qualname__, None) is type(s) for s in leaves
    )


def _made_up(structure: Structure, random: np.random.Generator) -> pd.DataFrame:
    """Groups with missing visits, or one series with gaps; other columns are positive numbers."""
    leaves: list[Structure] = []
    structure.expand(leaves)
    _require(
        not any(isinstance(leaf, Known) and leaf.is_positional for leaf in leaves), "a supplied Σ needs data="
    )
    named = [
        (name, role) for leaf in leaves for role, names in leaf.roles().items() for name in name_list(names)
    ]
    roles = dict(sorted(named, key=lambda pair: pair[1] == "time"))
    cell = np.flatnonzero(random.random(60) < 0.85)
    labels = next(filter(None, map(_labels, leaves)), None)
    cell = cell if labels is None else cell[: len(labels)]
    times = [name for name, role in roles.items() if role == "time"]
    made = {
        "group": cell // 5,
        "by": cell // 30,
        "time": 1 + (cell % 5 if "group" in roles.values() else cell),
    }
    index = (
        range(len(cell)) if labels is None else pd.Index(labels)[random.permutation(len(labels))[: len(cell)]]
    )
    made |= dict.fromkeys(("tip", "area"), np.array(index))
    columns = {name: made.get(role, random.uniform(1, 5, len(cell))) for name, role in roles.items()}
    if len(times) == 2 and "group" not in roles.values():  # the two axes of a grid
        columns |= dict(zip(times, np.divmod(cell, 6)))
    return pd.DataFrame(columns, index)


def _labels(structure: Any) -> list | None:
    """The tips of its tree, or the areas of its map."""
    if hasattr(structure, "tree"):
        return list(structure.tree.names)
    return list(structure.areas.labels) if hasattr(structure, "areas") else None
