"""A structure bound to data: a sum of weighted products, with one vector θ of free parameters."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import Column
from ..errors import SigmaError, listing
from ..linalg.arrays import Array
from ..linalg.grouping import argsort, connect, joint_codes, run_starts, sort_order
from .families.known import Known
from .families.variance import FollowsCovariate, VarianceFunction
from .forms.entries import Form
from .parameters import Log, Parameter, Space
from .rows import ROW, Rows, Table, columns_of, features, row_numbers
from .structure import Correlation, Sources, Structure, group_codes, level_name


@dataclass(frozen=True)
class Leaf:
    """One simple structure, or its copy for one level of ``by``."""

    structure: Structure
    #: Its position in a `Table`.
    part: int
    level: int | None
    suffix: str
    slots: dict[str, tuple[Parameter, int | slice]]

    def at(self, theta: Array) -> Any:
        if not self.slots:
            return self.structure
        return self.structure._replace(
            **{name: p.link.value(theta[at]) for name, (p, at) in self.slots.items()}
        )


@dataclass(frozen=True)
class Term:
    """A weight times a product of leaves. Without kernels it is diagonal."""

    kernels: tuple[int, ...]
    scalings: tuple[int, ...]
    is_exact: bool
    slot: int | None = None
    unit: float = 1.0
    #: For a term whose own parameters set its size: the slots of the variances whose sum is its unit.
    follows: tuple[int, ...] = ()
    #: An exchangeable leaf of which this term is the part that a row does not share.
    remainder_of: int | None = None

    @property
    def variances(self) -> tuple[int, ...]:
        """The slots of the log variances that add up to its weight."""
        return self.follows if self.slot is None else (self.slot,)

    @property
    def leaves(self) -> tuple[int, ...]:
        return self.kernels + self.scalings + (() if self.remainder_of is None else (self.remainder_of,))


class Covariance:
    """V(θ) for a structure that has learnt from the data.

    Parameters
    ----------
    structures, products : list
        The simple structures, and the products of their positions that are added.
    columns : list of dict
        The complete rows of each structure's columns.
    response : ndarray
        Stands in for the fitted values, where a variance depends on them.
    """

    def __init__(
        self,
        structures: list[Structure],
        products: list[tuple[int, ...]],
        columns: list[Sources],
        response: Array,
    ) -> None:
        self.uses_fitted = any(map(_uses_fitted, structures))
        self.structures = [s.learn(_with_fitted(s, c, response)) for s, c in zip(structures, columns)]
        self.levels = [c["by"].used_levels() if "by" in c else None for c in columns]
        self._parameters: list[Parameter] = []
        self.leaves = [*self._leaves(part) for part in range(len(structures))]
        self.terms = [*self._terms(product) for product in products]
        self.is_exact = any(term.is_exact for term in self.terms)
        self.is_sum = len(products) > 1
        self._set_space([])
        if len(self.terms) > 1 or any(
            leaf.slots and isinstance(leaf.structure, FollowsCovariate) for leaf in self.leaves
        ):
            self._weigh(self.rows(columns, len(response), np.ones(len(response))))

    def _claim(self, parameter: Parameter) -> Any:
        start = sum(1 if p.size is None else p.size for p in self._parameters)
        self._parameters.append(parameter)
        return start if parameter.size is None else slice(start, start + parameter.size)

    def _leaves(self, part: int) -> list[Leaf]:
        structure, levels = self.structures[part], self.levels[part]
        parameters = structure.parameters()
        fixed = {
            name: _fixed(structure, name, p)
            for name, p in parameters.items()
            if getattr(structure, name) is not None
        }
        structure = structure._replace(**fixed)
        copies: list[tuple[int | None, str]] = [(None, "")]
        if levels is not None and not isinstance(structure, VarianceFunction):
            copies = [(i, f"[{level_name(level)}]") for i, level in enumerate(levels)]
        free = {name: p for name, p in parameters.items() if name not in fixed}
        return [
            Leaf(structure, part, level, suffix, {name: (p, self._claim(p)) for name, p in free.items()})
            for level, suffix in copies
        ]

    def _terms(self, product: tuple[int, ...]) -> list[Term]:
        choices = [[i for i, leaf in enumerate(self.leaves) if leaf.part == part] for part in product]
        is_exact = any(isinstance(s := self.structures[part], Known) and s.exact for part in product)
        terms = []
        for chosen in itertools.product(*choices):
            scalings = tuple(i for i in chosen if isinstance(self.leaves[i].structure, VarianceFunction))
            terms.append(Term(tuple(i for i in chosen if i not in scalings), scalings, is_exact))
        return terms

    def _weigh(self, rows: Table) -> None:
        """Give each term that is not exact a variance, in units that make the terms comparable."""
        start = self.at(self.space.start)
        sizes = []
        for term in self.terms:
            variance = start.variance(rows, [term])
            sizes.append(_middle(variance[variance > 0]) if variance.any() else 1.0)
        level = sum(size for size, term in zip(sizes, self.terms) if term.is_exact) or 1.0
        weight = Parameter(Log(), edges=(-np.inf, 300.0), tries=(-3.0, 0.0, 3.0) if self.is_exact else ())
        slots = {
            i: self._claim(weight)
            for i, term in enumerate(self.terms)
            if not (term.is_exact or self._has_size(term))
        }
        relative = () if self.is_exact else tuple(slots.values())
        for i, term in enumerate(self.terms):
            if not term.is_exact:
                follows = () if i in slots else relative
                self.terms[i] = replace(term, slot=slots.get(i), unit=level / sizes[i], follows=follows)
        self._set_space(relative)

    def _has_size(self, term: Term) -> bool:
        return any(p.has_size for i in term.leaves for p, _ in self.leaves[i].slots.values())

    def _set_space(self, relative: Sequence[int]) -> None:
        self.space = Space.of(self._parameters, relative)

    def only(self, terms: Sequence[Term]) -> Covariance:
        """Some of the terms, with the same θ."""
        part = object.__new__(Covariance)
        vars(part).update(vars(self), terms=list(terms))
        for name in ("used", "freedom"):
            vars(part).pop(name, None)
        return part

    def replacing(self, part: int, structure: Structure) -> Covariance:
        """With another structure in place of one that has no parameters."""
        other = copy.copy(self)
        other.structures = [structure if i == part else own for i, own in enumerate(self.structures)]
        other.leaves = [
            replace(leaf, structure=structure) if leaf.part == part else leaf for leaf in self.leaves
        ]
        return other

    @cached_property
    def used(self) -> Array:
        """Which elements of θ the terms depend on."""
        used = np.zeros(len(self.space.start), bool)
        for term in self.terms:
            used[list(term.variances)] = True
            for i in term.leaves:
                for _, at in self.leaves[i].slots.values():
                    used[at] = True
        return used

    @cached_property
    def freedom(self) -> int:
        """How many parameters the terms have, apart from the scale."""
        return int(self.used.sum() - (len(self.space.relative) > 0 and self.used[self.space.relative].all()))

    @property
    def kernels(self) -> list[Leaf]:
        """The leaves that correlate rows."""
        return [self.leaves[i] for i in dict.fromkeys(*term.kernels for term in self.terms)]

    @property
    def parts(self) -> list[int]:
        """The structures in use, kernels first."""
        others = [self.leaves[i] for term in self.terms for i in term.leaves]
        return list(dict.fromkeys(leaf.part for leaf in self.kernels + others))

    def at(self, theta: Array) -> Kernel:
        """V at given parameters."""
        return Kernel(self, theta)

    def rows(
        self,
        columns: Sequence[Sources | None],
        size: int,
        fitted: Array | None = None,
        variances_only: bool = False,
    ) -> Table:
        """The features of complete rows; a structure whose columns are None gets none."""
        parts, row = [], np.arange(size)
        for structure, own, levels in zip(self.structures, columns, self.levels):
            found = {}
            if own is not None and not (variances_only and isinstance(structure, Correlation)):
                found = structure.features(_with_fitted(structure, own, fitted))
            if own and levels is not None:
                found["by"] = own["by"].positions_in(levels)
            if own and not isinstance(structure, VarianceFunction) and ("group" in own or "by" in own):
                found["group"] = group_codes(own)
            parts.append(Rows({**found, ROW: row}))
        return Table(parts)

    def groups(self, rows: Table, term: Term) -> Array:
        """Codes of the groups outside which a term is zero."""
        if not term.kernels:
            return np.arange(len(rows))
        parts = (rows.parts[self.leaves[i].part] for i in term.kernels)
        return joint_codes([part.group for part in parts if "group" in part], len(rows))

    def blocks(self, rows: Table) -> Array:
        """Codes of the groups of rows that are independent of all others."""
        distinct = {tuple(self.leaves[i].part for i in t.kernels): t for t in self.terms if t.kernels}
        return connect([self.groups(rows, term) for term in distinct.values() or self.terms[:1]])

    def keys(self, rows: Table) -> list[Array]:
        """The features that order rows within a block."""
        found = (*features(rows.parts[part]).values() for part in self.parts)
        return [*columns_of(values) for values in found]

    def order(self, rows: Table, blocks: Array) -> Array | None:
        """The order in which rows are factored, or None if they are in it."""
        return sort_order([blocks, *self.keys(rows)], len(rows))

    def check(self, rows: Table, columns: Sequence[Sources], index: pd.Index) -> None:
        """Refuse rows that a structure cannot tell apart."""
        alone = {self.leaves[term.kernels[0]].part for term in self.terms if len(term.kernels) == 1}
        for part in alone:
            refuse = partial(_refuse_repeats, rows.parts[part], columns[part], index)
            self.structures[part].check(rows.parts[part], refuse, not self.is_sum)


class Kernel:
    """A covariance at one value of θ."""

    def __init__(self, covariance: Covariance, theta: Array) -> None:
        self.covariance, self.theta = covariance, theta
        self._forms: dict[int, Form] = {}

    def structure(self, leaf: int) -> Any:
        """A leaf's structure with its parameters filled in."""
        return self.covariance.leaves[leaf].at(self.theta)

    def form(self, leaf: int) -> Any:
        """A leaf's form."""
        if leaf not in self._forms:
            self._forms[leaf] = self.structure(leaf).form()
        return self._forms[leaf]

    def weight(self, term: Term) -> float:
        """The term's variance, relative to the scale."""
        if not term.variances:
            weight = term.unit * np.exp(self.log_offset(term)) if term.scalings else term.unit
        else:
            weight = term.unit * sum(np.exp(self.theta[slot]) for slot in term.variances)
        if term.remainder_of is not None:
            weight *= 1 - self.form(term.remainder_of).matrix[0, 0]
        return weight

    def log_offset(self, term: Term) -> float:
        """The log of the factor that a term's variance functions leave to its weight."""
        return sum(self.form(i).log_offset for i in term.scalings)

    def stated_weight(self, term: Term) -> float:
        """The weight for the variance functions as documented, unless that would overflow, as with years."""
        offset = self.log_offset(term)
        return self.weight(term) * (np.exp(-offset) if abs(offset) < 100 else 1.0)

    def scaling(self, term: Term, rows: Table) -> Any:
        """The product of a term's variance functions, and 0 outside its ``by`` level."""
        factors = []
        for i in term.leaves:
            leaf = self.covariance.leaves[i]
            if i in term.scalings:
                factors.append(self.form(i).variance(rows.parts[leaf.part]))
            elif leaf.level is not None:
                factors.append(1.0 * (rows.parts[leaf.part].by == leaf.level))
        return reduce(np.multiply, factors) if factors else 1.0

    def variance(self, rows: Table, terms: Sequence[Term] | None = None) -> Array:
        """The diagonal of V, or of some of its terms."""
        total = np.zeros(rows.shape)
        for term in self.covariance.terms if terms is None else terms:
            variance = _times(self.weight(term), self.scaling(term, rows))
            for i in term.kernels:
                if not isinstance(self.covariance.leaves[i].structure, Correlation):
                    variance = variance * self.entries(i, rows, rows)
            total += variance
        return total

    def cov(self, a: Table, b: Table) -> Array:
        """The entries of V between two sets of rows that broadcast."""
        total = reduce(np.add, (self._term(term, a, b) for term in self.covariance.terms))
        shape = a.parts[0].remember(b.parts[0], "shape", _shape)
        return total if np.shape(total) == shape else np.broadcast_to(total, shape)

    def matrix(self, rows: Table) -> Array:
        """V among the rows."""
        return np.array(self.cov(rows[:, None], rows[None, :]), float)

    def _term(self, term: Term, a: Table, b: Table) -> Array:
        return reduce(_times, (self.entries(i, a, b) for i in term.kernels), self.frame(term, a, b))

    def entries(self, leaf: int, a: Table, b: Table) -> Array:
        """One leaf's own entries."""
        part = self.covariance.leaves[leaf].part
        return self.form(leaf).cov(a.parts[part], b.parts[part])

    def frame(self, term: Term, a: Table, b: Table) -> Any:
        """What multiplies the entries of a term's kernels: its weight and scaling, and 0 between groups."""
        value = _times(
            self.weight(term), _times(np.sqrt(self.scaling(term, a)), np.sqrt(self.scaling(term, b)))
        )
        if not term.kernels:
            return value * a.parts[0].same(b.parts[0])
        for part in (self.covariance.leaves[i].part for i in term.kernels):
            left, right = a.parts[part], b.parts[part]
            if "group" in left and not left.remember(right, "one group", _one_group):
                value = value * left.same(right, "group")
        return value


def _middle(values: Array) -> float:
    """The median, without NumPy's checks, which take longer than sorting a few values."""
    places = [(len(values) - 1) // 2, len(values) // 2]
    return float(sum(np.partition(values, places)[places]) / 2)


def _times(a: Any, b: Any) -> Any:
    """a · b, without a pass over b when a is the number 1."""
    return b if isinstance(a, float) and a == 1 else a * b


def _shape(a: Rows, b: Rows) -> Any:
    return np.broadcast_shapes(row_numbers(a).shape, row_numbers(b).shape)


def _one_group(a: Rows, b: Rows) -> Any:
    return (a.group == b.group).all()


def _uses_fitted(structure: Structure) -> bool:
    return isinstance(structure, FollowsCovariate) and structure.on is None


def _with_fitted(structure: Structure, columns: Sources, fitted: Array | None) -> Sources:
    if _uses_fitted(structure):
        return {**columns, "on": Column("the fitted value", "float", fitted)}
    return columns


def _fixed(structure: Structure, name: str, parameter: Parameter) -> Any:
    """A value that the user gave, checked against the parameter's domain."""
    given = getattr(structure, name)
    try:
        value = np.array(given, float, ndmin=int(parameter.size is not None))[()]
        with np.errstate(all="ignore"):
            theta = np.asarray(parameter.link.theta(value))
    except TypeError, ValueError:
        theta = np.array(np.nan)
    shape = () if parameter.size is None else (parameter.size,)
    if theta.shape != shape or not (np.isfinite(theta) | np.isin(theta, parameter.edges)).all():
        count = f" ({parameter.size} free value{'s' * (parameter.size != 1)})" if shape else ""
        raise SigmaError(
            f"{type(structure).__name__}: {name} must be {parameter.link.domain}{count}, not {given!r}."
        )
    return value


def _refuse_repeats(rows: Rows, columns: Sources, index: pd.Index, values: Array, reason: str) -> None:
    keys = [*([rows.group] if "group" in rows else []), *columns_of(values)]
    order = argsort(keys, len(index))
    repeats = ~reduce(np.logical_or, (run_starts(key[order]) for key in keys))
    if repeats.any():
        pair = order[repeats.argmax() - 1 :][:2]
        shared = " and ".join(f"{column.name} = {_shown(column, pair[0])}" for column in columns.values())
        more = f", and {repeats.sum() - 1:,} more rows repeat others" if repeats.sum() > 1 else ""
        raise SigmaError(f"Rows {listing(index[pair])} both have {shared}{more}. {reason}")


def _shown(column: Column, row: int) -> str:
    return (
        listing(column.values[row]) if np.ndim(column.values) > 1 else listing(column[row : row + 1].labels())
    )
