"""The parameters of a covariance by name, on the scale on which users read them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.columns import name_list
from ..errors import OptionError, listing
from ..linalg.arrays import Array
from ..linalg.differences import slopes
from .covariance import Covariance, Kernel, Leaf, Term
from .parameters import Log
from .structure import Report, Structure, Tabulated


def labels(covariance: Covariance) -> list[str]:
    """A short, unique name for each structure."""
    names = [structure.describe().label for structure in covariance.structures]
    seen: Counter[str] = Counter()
    out = []
    for name in names:
        seen[name] += 1
        out.append(name if names.count(name) == 1 else f"{name}#{seen[name]}")
    return out


def variance_name(covariance: Covariance, term: Term) -> str:
    """The name of a term's variance."""
    leaves, names = [covariance.leaves[i] for i in term.leaves], labels(covariance)
    label = f"({'*'.join(names[leaf.part] for leaf in leaves)})" if covariance.is_sum else ""
    return f"var{label}{''.join(leaf.suffix for leaf in leaves)}"


def report(covariance: Covariance, theta: Array, scale: float) -> Report:
    """Every parameter, fixed ones included, and the variance of each term that has its own."""
    kernel = covariance.at(theta)
    own = [structure.report(variance) for structure, variance in _estimates(kernel, scale)]
    out = {
        full_name: entry
        for entries, names in zip(own, _full_names(covariance, own))
        for full_name, entry in zip(names.values(), entries.values())
    }
    for term in covariance.terms:
        if term.slot is not None and len(covariance.terms) > 1:
            out[variance_name(covariance, term)] = scale * kernel.stated_weight(term), Log()
    return out


def _estimates(kernel: Kernel, scale: float) -> Iterator[tuple[Structure, float]]:
    """Each leaf's structure with its parameters filled in, and the variance of its term."""
    for i in range(len(kernel.covariance.leaves)):
        term = next(term for term in kernel.covariance.terms if i in term.leaves)
        yield kernel.structure(i), scale * kernel.stated_weight(term)


def _full_names(covariance: Covariance, own: list[Report]) -> list[dict[str, str]]:
    """What each leaf's parameters are called. Names that clash get the structure's, or else its column's."""
    leaves, unique = covariance.leaves, labels(covariance)
    plain = [structure.describe().label for structure in covariance.structures]
    columns = [_first_column(structure) for structure in covariance.structures]
    counts = Counter(name + leaf.suffix for leaf, entries in zip(leaves, own) for name in entries)

    def full_name(name: str, leaf: Leaf) -> str:
        if counts[name + leaf.suffix] == 1:
            return name + leaf.suffix
        alike = [column for label, column in zip(plain, columns) if label == plain[leaf.part]]
        if 1 < len(alike) == len(set(alike) - {""}):
            return f"{name}[{columns[leaf.part]}]{leaf.suffix}"
        return f"{unique[leaf.part]}.{name}{leaf.suffix}"

    return [{name: full_name(name, leaf) for name in entries} for leaf, entries in zip(leaves, own)]


def _first_column(structure: Structure) -> str:
    named = (names for role, names in structure.roles().items() if role != "by")
    return ", ".join(map(str, name_list(next(named, ()))))


class NamedMatrix(NamedTuple):
    """The covariance matrix of a leaf, and the parameters of the `report` for which it stands."""

    title: str
    cov: pd.DataFrame
    parameters: list[str]
    leaf: int


def matrices(covariance: Covariance, theta: Array, scale: float) -> list[NamedMatrix]:
    """The parameters that read best as covariance matrices."""
    estimates = list(_estimates(covariance.at(theta), scale))
    names = _full_names(covariance, [structure.report(variance) for structure, variance in estimates])
    return [
        NamedMatrix(
            labels(covariance)[leaf.part] + leaf.suffix, structure.matrix(variance), [*names[i].values()], i
        )
        for i, (leaf, (structure, variance)) in enumerate(zip(covariance.leaves, estimates))
        if isinstance(structure, Tabulated) and names[i]
    ]


def singular_parameters(covariance: Covariance, theta: Array, converged: bool) -> list[str]:
    """The parameters that make an estimated matrix singular; an error where that leaves no estimate."""
    found = {
        i: own
        for i, leaf in enumerate(covariance.leaves)
        if leaf.slots
        and isinstance(structure := leaf.at(theta), Tabulated)
        and (own := structure.singular(converged))
    }
    if not found:
        return []
    names = _full_names(covariance, [leaf.at(theta).report(1.0) for leaf in covariance.leaves])
    return [names[i][name] for i, own in found.items() for name in own]


def linked_report(covariance: Covariance, theta: Array, scale: float) -> Array:
    """The reported parameters, each on the scale of its link."""
    with np.errstate(all="ignore"):
        return np.array([link.theta(value) for value, link in report(covariance, theta, scale).values()])


def report_slopes(covariance: Covariance, theta: Array, scale: float, directions: Array) -> Array:
    """How the linked report changes along each row of `directions`, which are in (θ, log scale)."""

    def linked(point: Array) -> Array:
        return linked_report(covariance, point[:-1], scale * np.exp(point[-1]))

    if not len(directions):
        return np.zeros((0, len(report(covariance, theta, scale))))
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(slopes(linked, np.append(theta, 0.0), directions), posinf=0, neginf=0)


def theta_from(covariance: Covariance, start: Mapping[str, float]) -> Array:
    """The θ whose report comes nearest to the named values, by Gauss-Newton."""
    space = covariance.space
    theta, log_scale = space.start.copy(), 0.0
    entries = report(covariance, theta, 1.0)
    if unknown := [name for name in start if name not in entries]:
        raise OptionError(
            f"start has unknown parameters {listing(unknown)}. They are {listing(entries, 20)}."
        )
    chosen = [list(entries).index(name) for name in start]
    with np.errstate(all="ignore"):
        wanted = np.array([entries[name][1].theta(np.float64(value)) for name, value in start.items()])
    if np.isnan(wanted).any():
        name = list(start)[np.isnan(wanted).argmax()]
        raise OptionError(f"The start of {name} must be {entries[name][1].domain}, not {start[name]}.")
    wanted = np.where(np.isinf(wanted), np.sign(wanted) * 10, wanted)
    directions = np.eye(len(theta) + 1)[: len(theta) + (not covariance.is_exact)]
    for _ in range(30):
        gap = np.nan_to_num(
            wanted - linked_report(covariance, theta, np.exp(log_scale))[chosen], posinf=1, neginf=-1
        )
        jacobian = report_slopes(covariance, theta, np.exp(log_scale), directions)[:, chosen]
        move = np.linalg.lstsq(jacobian.T, gap, rcond=1e-8)[0] @ directions
        move /= max(1, abs(move).max() / 3)
        theta, log_scale = np.clip(theta + move[:-1], space.lower, space.upper), log_scale + move[-1]
        if abs(move).max() < 1e-8:
            break
    return space.clip(theta)
