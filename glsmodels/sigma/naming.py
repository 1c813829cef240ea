"""The parameters of a covariance by name, on the scale on which users read them."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ..errors import OptionError, listing
from ..linalg.arrays import Array
from .covariance import Covariance, Term
from .parameters import Log
from .structure import Report


def labels(covariance: Covariance) -> list[str]:
    """A short, unique name for each structure."""
    names = [structure.short_name for structure in covariance.structures]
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
    variances = [scale * kernel.stated_weight(term) for term in covariance.terms]
    own = []
    for i in range(len(covariance.leaves)):
        variance = next(v for v, term in zip(variances, covariance.terms) if i in term.leaves)
        own.append(kernel.structure(i).report(variance))
    counts = Counter(name + leaf.suffix for leaf, entries in zip(covariance.leaves, own) for name in entries)
    names, out = labels(covariance), {}
    for leaf, entries in zip(covariance.leaves, own):
        for name, entry in entries.items():
            prefix = f"{names[leaf.part]}." if counts[name + leaf.suffix] > 1 else ""
            out[prefix + name + leaf.suffix] = entry
    for term, variance in zip(covariance.terms, variances):
        if term.slot is not None and len(covariance.terms) > 1:
            out[variance_name(covariance, term)] = variance, Log()
    return out


def linked_report(covariance: Covariance, theta: Array, scale: float) -> Array:
    """The reported parameters, each on the scale of its link."""
    with np.errstate(all="ignore"):
        return np.array([link.theta(value) for value, link in report(covariance, theta, scale).values()])


def report_slopes(covariance: Covariance, theta: Array, scale: float, directions: Array) -> Array:
    """How the linked report changes along each row of `directions`, which are in (θ, log scale)."""
    step = 1e-5
    slopes = np.zeros((len(directions), len(report(covariance, theta, scale))))
    for slope, move in zip(slopes, step * directions):
        up, down = (
            linked_report(covariance, theta + s * move[:-1], scale * np.exp(s * move[-1])) for s in (1, -1)
        )
        finite = np.isfinite(up) & np.isfinite(down)
        slope[finite] = (up[finite] - down[finite]) / (2 * step)
    return slopes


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
        slopes = report_slopes(covariance, theta, np.exp(log_scale), directions)[:, chosen]
        move = np.linalg.lstsq(slopes.T, gap, rcond=1e-8)[0] @ directions
        move /= max(1, abs(move).max() / 3)
        theta, log_scale = np.clip(theta + move[:-1], space.lower, space.upper), log_scale + move[-1]
        if abs(move).max() < 1e-8:
            break
    return space.clip(theta)
