"""Random effects: lme4's ``(terms | group)``."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.bars import RandomTerm
from ...data.columns import Column, Names, name_list
from ...data.design import Design
from ...data.formula import parse_terms
from ...data.frames import read_labels
from ...errors import LimitError, OptionError, SigmaError, listing
from ...linalg.arrays import Array
from ...linalg.grouping import representatives
from ...linalg.lstsq import independent_columns, invert_upper, triangle
from ...linalg.pergroup import GroupBasis, cholesky, times
from ..forms.effects import Effects
from ..forms.entries import Form
from ..parameters import FISHER, Link, Log, Parameter, Value, column
from ..rows import Rows
from ..structure import Description, Product, Refuse, Report, Sources, Structure, Sum, Tabulated, learnt

#: A direction of the effects with less than this share of the other terms' variance has none.
SINGULAR = 1e-9
INTERCEPT = "Intercept"
#: Sets a term's variables apart from the other columns that it reads.
VARIABLE = "variable "


@cache
def _triangle(q: int) -> tuple[Array, Array, Array]:
    """The places of a lower triangle, and where θ = 0 lies in each: at equal variances that add up to 1."""
    row, place = np.tril_indices(q)
    return row, place, np.arcsinh((row == place) / np.sqrt(q))


@dataclass(frozen=True)
class _Cholesky(Link):
    """LLᵀ, with sinh θ in L: like a log far out, yet a singular matrix is an ordinary point."""

    q: int
    domain = "a covariance matrix"

    def _root(self, theta: Array) -> Array:
        row, place, origin = _triangle(self.q)
        root = np.zeros((self.q, self.q))
        root[row, place] = np.sinh(theta + origin)
        return root

    def value(self, theta: Any) -> Any:
        root = self._root(theta)
        return root @ root.T

    def theta(self, value: Any) -> Any:
        row, place, origin = _triangle(self.q)
        return np.arcsinh(np.linalg.cholesky(value)[row, place]) - origin

    def tangents(self, theta: Any) -> Array:
        row, place, origin = _triangle(self.q)
        half = np.zeros((len(theta), self.q, self.q))
        half[np.arange(len(theta)), row] = (self._root(theta)[:, place] * np.cosh(theta + origin)).T
        return half + half.mT

    def curvature(self, theta: Any, weights: Array) -> Array:
        (row, place, origin), root = _triangle(self.q), self._root(theta)
        pace = np.cosh(theta + origin)
        pairs = weights[row[:, None], row] * (place[:, None] == place) * pace[:, None] * pace
        return 2 * (pairs + np.diag(((weights @ root) * root)[row, place]))


@dataclass(frozen=True)
class _Variances(Link):
    """A diagonal matrix, from the logs of its variances."""

    q: int
    domain = "positive"

    def value(self, theta: Any) -> Any:
        return np.diag(np.exp(theta) / self.q)

    def theta(self, value: Any) -> Any:
        return np.log(value.diagonal() * self.q)

    def tangents(self, theta: Any) -> Array:
        return np.eye(self.q)[:, :, None] * self.value(theta)

    def curvature(self, theta: Any, weights: Array) -> Array:
        return weights * self.value(theta)


@dataclass(frozen=True)
class RandomEffects(Structure, Tabulated):
    """Coefficients that vary from group to group: a term for sums, and lme4's ``(terms | group)``.

    Parameters
    ----------
    terms : str
        The right-hand side of a formula. It has an intercept unless it starts with ``0 +``.
    group : str or list of str
        The grouping. A list gives the combinations, as for plots nested in blocks.
    correlated : bool, default True
        Whether the effects of a group are correlated. If not, each coded column has just a variance.
    by : str or list of str, optional
        Gives each level its own covariance matrix.

    Examples
    --------
    >>> import glsmodels as gm
    >>> gm.AR1("week", "rat") + gm.RandomEffects("week", "rat")
    AR1(time='week', group='rat') + RandomEffects('week', 'rat')
    """

    terms: str
    group: Names = column()
    correlated: bool = True
    design: Design = learnt()
    #: The loadings are the coded columns times this, which makes the fit free of their units and origins.
    basis: Array = learnt()
    #: The covariance of the effects of those loadings. One effect has the term's variance instead.
    psi: Value = learnt()

    def __post_init__(self) -> None:
        if not isinstance(self.terms, str) or not isinstance(self.correlated, bool | np.bool_):
            raise OptionError(
                "RandomEffects takes terms as text, then the group: RandomEffects('1 + x', 'id')."
            )

    @property
    def names(self) -> list[str]:
        """The effects."""
        return [INTERCEPT] if self.design is None else self.design.names

    @property
    def grouping(self) -> str:
        return ":".join(map(str, name_list(self.group)))

    def form(self) -> Form:
        return Effects(np.ones((1, 1)) if self.psi is None else self.psi)

    def roles(self) -> dict[str, Names]:
        if self.design is None:
            variables = [*e.variables for e in parse_terms(self.terms, ()).expressions]
        else:
            variables = self.design.variables
        return super().roles() | {VARIABLE + name: name for name in variables}

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        labels = {role: read_labels(data, names) for role, names in super().roles().items()}
        variables = {} if self.design is None else self.design.read(data, new)
        return labels | {VARIABLE + name: values for name, values in variables.items()}

    def witnesses(self, columns: Sources) -> Iterable[Array]:
        groups = columns["group"].codes()
        if self.design is None:
            return [representatives(groups)[:2]]
        design = copy.deepcopy(self.design)
        levels = design.categories(_variables(columns), len(groups))
        if design.lagged or any(evaluator.memory for evaluator in design.evaluators.values()):
            raise LimitError(f"{self} learns from all rows, which lie in partitions. Make its terms columns.")
        return [representatives(groups)[:2], *(representatives(own.codes()) for own in levels)]

    def learn(self, columns: Sources) -> Self:
        if not columns["group"].codes().any():
            raise SigmaError(
                f"{self.grouping} has one level, and the variance of its random effects needs several. "
                "Leave the term out."
            )
        if self.design is None:
            return self._replace(basis=np.ones((1, 1)))
        z = self._coded(columns)
        root, q = triangle(z) / np.sqrt(len(z)), z.shape[1]
        is_spanning = len(independent_columns(root)) == q if self.correlated else root.any(axis=0).all()
        if not is_spanning:
            raise SigmaError(
                f"The columns of the random term ({self.terms} | {self.grouping}) are collinear or empty: "
                f"{listing(self.names)}. Drop one."
            )
        if q == 1:
            return self._replace(basis=np.ones((1, 1)))
        scaling = np.diag(1 / np.linalg.norm(root, axis=0))
        return self._replace(
            basis=invert_upper(root) * np.sign(root.diagonal()) if self.correlated else scaling
        )

    def _coded(self, columns: Sources) -> Array:
        size = len(next(iter(columns.values())))
        return self.design.matrix(_variables(columns), pd.RangeIndex(size), response=False)

    def features(self, columns: Sources) -> dict[str, Array]:
        return {} if self.design is None else {"loadings": self._coded(columns) @ self.basis}

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if is_alone:
            raise SigmaError(f"Random effects alone are singular. Write Identity() + {self}.")

    def parameters(self) -> dict[str, Parameter]:
        q = len(self.basis)
        if q == 1:
            return {}
        if self.correlated:
            return {"psi": Parameter(_Cholesky(q), size=q * (q + 1) // 2, has_size=True)}
        return {"psi": Parameter(_Variances(q), edges=(-np.inf, 50.0), size=q, has_size=True)}

    def guess(self, rows: Rows, residual: Array) -> dict[str, Any]:
        """Rao's MINQUE from Ψ = I/2, relative to the variance within the groups."""
        loadings = rows.loadings if "loadings" in rows else np.ones((len(residual), 1))
        basis, q = GroupBasis(rows.group, loadings), len(self.basis)
        seen, size = basis.coordinates(residual[:, None]), np.vdot(loadings, loadings) / loadings.size
        spare = len(residual) - np.count_nonzero(basis.root.diagonal())
        noise = (residual @ residual - np.vdot(seen, seen)) / max(spare, 1)
        if not (spare > 0 and noise > 0):
            return {}
        whitener = cholesky(basis.covariance(np.eye(q) / (2 * size)))[1]
        spread = np.einsum("akg,kbg->abg", whitener, basis.root)
        pull, precision = (
            np.einsum("kag,kbg->abg", spread, whitener),
            np.einsum("kag,kbg->abg", spread, spread),
        )
        scores = times(pull, seen)[0]
        excess = scores @ scores.T / noise - np.einsum("akg,bkg->ab", pull, pull)
        information = np.einsum("acg,bdg->abcd", precision, precision).reshape(q * q, q * q)
        psi = np.linalg.lstsq(information, excess.ravel())[0].reshape(q, q)
        if q == 1:
            return {"variance": max(psi[0, 0] * size, 0.01)}
        values, vectors = np.linalg.eigh(psi)
        return {"psi": vectors * np.maximum(values, 0.01) @ vectors.T}

    def _psi(self) -> Array:
        """Ψ without what rounding leaves of a direction that has no variance."""
        if self.psi is None or not self.correlated:
            return np.ones((1, 1)) if self.psi is None else self.psi
        values, vectors = np.linalg.eigh(self.psi)
        return (vectors * np.where(values > 1e-3 * SINGULAR, values, 0)) @ vectors.T

    def _matrix(self, variance: float) -> Array:
        return variance * self.basis @ self._psi() @ self.basis.T

    def matrix(self, variance: float) -> pd.DataFrame:
        return pd.DataFrame(self._matrix(variance), self.names, self.names)

    def _label(self, *effects: str) -> str:
        return self.grouping if effects == (INTERCEPT,) else f"{', '.join(effects)}|{self.grouping}"

    def report(self, variance: float) -> Report:
        if self.psi is None:
            return {}
        matrix, names = self._matrix(variance), self.names
        out: Report = {
            f"var({self._label(name)})": (own, Log()) for name, own in zip(names, matrix.diagonal())
        }
        sd = np.sqrt(matrix.diagonal())
        for i, j in combinations(range(len(names)), 2) if self.correlated else ():
            correlation = min(max(matrix[i, j] / (sd[i] * sd[j] or 1.0), -1.0), 1.0)
            out[f"corr({self._label(names[i], names[j])})"] = correlation, FISHER
        return out

    def singular(self, converged: bool) -> list[str]:
        if not self.correlated or np.linalg.eigvalsh(self.psi)[0] > SINGULAR:
            return []
        return [name for name, (value, link) in self.report(1.0).items() if link is FISHER or not value]

    def describe(self) -> Description:
        return Description(self._label(*self.names) if len(self.names) == 1 else self.grouping)


@dataclass(frozen=True)
class RandomIntercept(RandomEffects):
    """An effect shared by the rows of a group: ``RandomEffects("1", group)``.

    Parameters
    ----------
    group : str or list of str
        The grouping. A list gives the combinations, as for plots nested in blocks.
    by : str or list of str, optional
        Gives each level its own variance.
    """

    terms: str = field(default="1", init=False, repr=False)
    correlated: bool = field(default=True, init=False, repr=False)


def _variables(columns: Sources) -> dict[str, Column]:
    return {role.removeprefix(VARIABLE): own for role, own in columns.items() if role.startswith(VARIABLE)}


def with_terms(structure: Structure, terms: Iterable[RandomTerm]) -> Structure:
    """The structure plus a formula's random terms."""
    for term in terms:
        group = term.group[0] if len(term.group) == 1 else list(term.group)
        structure += RandomEffects(term.terms, group, term.correlated)
    return structure


def with_designs(structure: Structure, data: pd.DataFrame, namespace: Mapping[str, Any]) -> Structure:
    """The structure with the names in its random terms looked up, in the data and among the caller's."""
    if isinstance(structure, Sum | Product):
        left, right = (with_designs(part, data, namespace) for part in structure.parts)
        return replace(structure, parts=(left, right))
    if isinstance(structure, RandomEffects) and structure.terms.strip() != "1":
        design = Design.of_terms(structure.terms, data, namespace)
        return structure._replace(design=design) if any(design.terms) else structure
    return structure
