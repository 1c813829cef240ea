"""The trait at the inner nodes of a tree."""

import numpy as np
import pandas as pd

from ...data.trees import Tree
from ...errors import OptionError
from ...estimation.fit import Fit
from ...linalg.arrays import Array
from ...sigma.covariance import Term
from ...sigma.forms.tree import Branching
from ...solvers.conditioning import Targets


def ancestral_states(fit: Fit) -> pd.DataFrame:
    """The best linear unbiased prediction at each fork, as for a new row that sat there."""
    rows, term = fit.rows("ancestral_states()"), _tree_term(fit)
    sample, (leaf,) = rows.sample, term.kernels
    x, n = sample.z[:, :-1], sample.nobs
    if x.shape[1] != 1 or np.ptp(x) or fit.df_resid < n - 1:
        raise OptionError(
            "Ancestors have no covariates, so ancestral_states() needs a mean that is an intercept alone, "
            "as in 'y ~ 1'."
        )
    tree, linked = rows.kernel.form(leaf).tree, fit.covariance.only([term])
    forks = np.flatnonzero(tree.is_fork)
    forks = forks[np.argsort(tree.written[forks])]
    part = fit.covariance.leaves[leaf].part
    joint = sample.rows.take(np.append(np.arange(n), np.zeros_like(forks))).numbered(
        np.arange(n + len(forks))
    )
    joint = joint.changed(part, tip=np.append(sample.rows.parts[part].tip, forks))
    data = np.column_stack([x, rows.residual])
    explained, carried = sample.solver.condition(
        Targets(linked, joint, linked.blocks(joint), data, [fit.theta])
    )
    unexplained = np.maximum(linked.at(fit.theta).variance(joint[n:]) - explained[0], 0)
    of_the_mean = np.square((x[0] - carried[:, :1]) @ fit.solution.root).sum(axis=1)
    states = {
        "estimate": x[0] @ fit.solution.coefficients + carried[:, 1],
        "se": np.sqrt(fit.unbiased_scale * (unexplained + of_the_mean)),
    }
    return pd.DataFrame(states | _places(tree, forks), _names(tree, forks))


def _tree_term(fit: Fit) -> Term:
    kernel = fit.covariance.at(fit.theta)
    terms = [t for t in fit.covariance.terms if any(isinstance(kernel.form(i), Branching) for i in t.kernels)]
    if len(terms) != 1 or len(terms[0].leaves) != 1:
        raise OptionError(
            "ancestral_states() needs a Σ with one Phylogenetic term. Others may be added to it, but it "
            "cannot have by= or be multiplied, as ancestors have no columns."
        )
    return terms[0]


def _places(tree: Tree, forks: Array) -> dict[str, Array]:
    """Where the forks are: `first` and `last` are two species whose last common ancestor each is."""
    species = np.sort(tree.tips[tree.sampled[tree.tips] > 0])
    first = np.searchsorted(species, forks)
    return {
        "depth": tree.depth[forks],
        "species": tree.sampled[forks],
        "first": tree.labels[species[first]],
        "last": tree.labels[species[first + tree.sampled[forks] - 1]],
    }


def _names(tree: Tree, forks: Array) -> pd.Index:
    """The tree's own labels where they are unique, and otherwise the numbers that R's ape gives."""
    labels = pd.Index(tree.labels[forks], dtype=object)
    numbers = tree.sampled[0] + 1 + np.arange(len(forks))
    return pd.Index(
        np.where(labels.isna() | labels.duplicated(keep=False), numbers, labels).tolist(), name="node"
    )
