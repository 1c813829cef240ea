"""The derivatives of a covariance in θ: from its forms where they have them, and else by differences."""

from functools import reduce
from typing import Any

import numpy as np

from ..linalg.arrays import Array
from ..linalg.differences import slopes
from .covariance import Kernel, Term
from .rows import Table


def log_weight_derivatives(kernel: Kernel, term: Term) -> tuple[Array, Array]:
    """The gradient and Hessian of the log of a term's weight, apart from any variance function's offset."""
    theta = kernel.theta
    first, second = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    if len(term.variances) == 1:
        first[term.variances] = 1
    elif slots := list(term.variances):
        first[slots] = np.exp(theta[slots]) / np.exp(theta[slots]).sum()
        second = np.diag(first) - np.outer(first, first)
    if term.remainder_of is not None:
        for parameter, at in kernel.covariance.leaves[term.remainder_of].slots.values():
            pull = -1 / (1 - parameter.link.value(theta[at]))
            first[at] = pull * parameter.link.tangents(theta[at])[0]
            second[at, at] = parameter.link.curvature(theta[at], pull)[0, 0] - first[at] ** 2
    return first, second


def entry_slopes(kernel: Kernel, a: Table, b: Table, free: Array, out: Array) -> Array:
    """Write into out[i] the derivative of V's entries in θ[free[i]], by the product rule."""
    covariance, place = kernel.covariance, np.full(len(kernel.theta), -1)
    place[free], is_written = np.arange(len(free)), np.zeros(len(free), bool)

    def add(slots: Any, changes: Array, factor: Any) -> None:
        for i, change in zip(np.atleast_1d(place[slots]), changes):
            if i >= 0 and is_written[i]:
                out[i] += change * factor
            elif i >= 0:
                np.multiply(change, factor, out=out[i])
                is_written[i] = True

    for term in covariance.terms:
        frame = kernel.frame(term, a, b)
        weight = log_weight_derivatives(kernel, term)[0]
        moving = np.flatnonzero((weight != 0) & (place >= 0))
        scalings = [i for i in term.scalings if covariance.leaves[i].slots]
        if len(moving) or scalings:
            value = reduce(np.multiply, (kernel.entries(i, a, b) for i in term.kernels), frame)
            add(moving, weight[moving], value)
            for i in scalings:
                for name, (_, at) in covariance.leaves[i].slots.items():
                    left = log_variance_slopes(kernel, term, i, name, a)
                    add(
                        at,
                        left if a is b else (left + log_variance_slopes(kernel, term, i, name, b)) / 2,
                        value,
                    )
        for i in (i for i in term.kernels if covariance.leaves[i].slots):
            others = reduce(np.multiply, (kernel.entries(j, a, b) for j in term.kernels if j != i), frame)
            for name, (_, at) in covariance.leaves[i].slots.items():
                if (place[at] >= 0).any():
                    add(at, _kernel_slopes(kernel, i, name, a, b), others)
    out[~is_written] = 0
    return out


def _kernel_slopes(kernel: Kernel, i: int, name: str, a: Table, b: Table) -> Array:
    leaf = kernel.covariance.leaves[i]
    (parameter, at), left, right = leaf.slots[name], a.parts[leaf.part], b.parts[leaf.part]
    own = kernel.form(i).slopes(name, parameter.link.tangents(kernel.theta[at]), left, right)
    if own is not None:
        return own
    return slopes(lambda theta: leaf.at(theta).form().cov(left, right), kernel.theta, _axes(kernel, at))


def scaling_slopes(kernel: Kernel, term: Term, rows: Table) -> Array:
    """The derivatives of the log of a term's variance functions: a line for each element of θ."""
    out = np.zeros((len(kernel.theta), len(rows)))
    for i in term.scalings:
        for name, (_, at) in kernel.covariance.leaves[i].slots.items():
            out[at] = log_variance_slopes(kernel, term, i, name, rows)
    return out


def log_variance_slopes(kernel: Kernel, term: Term, i: int, name: str, rows: Table) -> Array:
    """The derivatives in one parameter of the log of a variance function, as it scales a term."""
    leaf = kernel.covariance.leaves[i]
    (parameter, at), own, form = leaf.slots[name], rows.parts[leaf.part], kernel.form(i)
    keeps_offset = not term.variances
    if form.log_slopes and not keeps_offset:
        return form.log_slopes(parameter.link.tangents(kernel.theta[at]), own)

    def log_variance(theta: Array) -> Array:
        moved = leaf.at(theta).form()
        return np.log(moved.variance(own) * np.ones(rows.shape)) + keeps_offset * moved.log_offset

    return slopes(log_variance, kernel.theta, _axes(kernel, at))


def _axes(kernel: Kernel, at: int | slice) -> Array:
    return np.atleast_2d(np.eye(len(kernel.theta))[at])
