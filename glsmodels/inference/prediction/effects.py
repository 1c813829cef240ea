"""Predicted random effects, and the variances of the terms of a sum."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from ...errors import OptionError
from ...estimation.fit import Fit
from ...estimation.rows import FittedRows
from ...linalg.arrays import Array, total
from ...linalg.grouping import group_sums, representatives
from ...sigma.covariance import Covariance, Term
from ...sigma.families.effects import INTERCEPT, RandomEffects
from ...sigma.naming import variance_name
from ...sigma.structure import level_name
from ...solvers.conditioning import Targets
from ...solvers.loadings import Effect

#: The group of effects that each row has to itself, as the studies of a meta-analysis do.
ROWS = "row"


def _structure(covariance: Covariance, term: Term) -> RandomEffects | None:
    structures = [covariance.leaves[i].structure for i in term.kernels]
    return structures[0] if len(structures) == 1 and isinstance(structures[0], RandomEffects) else None


def random_terms(covariance: Covariance) -> list[Term]:
    """Random effects; and beside exact sampling variances, a variance of each row's own."""
    return [
        term
        for term in covariance.terms
        if _structure(covariance, term) or (covariance.is_exact and not term.is_exact and not term.kernels)
    ]


def _required_terms(fit: Fit) -> list[Term]:
    if not (terms := random_terms(fit.covariance)):
        raise OptionError(
            "The model has no random effects. Add a term such as (1 | group) to the formula; for the "
            "prediction of a row from correlated ones, use predict(conditional=True)."
        )
    return terms


def _group_name(covariance: Covariance, term: Term) -> str:
    structure = _structure(covariance, term)
    return (structure.grouping if structure else ROWS) + "".join(
        covariance.leaves[i].suffix for i in term.leaves
    )


def _pull(rows: FittedRows) -> Array:
    return rows.factor.whiten(rows.whitened_residual[:, None], transpose=True)[:, 0]


def _random_part(terms: list[Term], rows: FittedRows) -> Array:
    pull = _pull(rows)

    def of(term: Term) -> Array:
        if not term.kernels:
            return rows.kernel.variance(rows.sample.rows, [term]) * pull
        return Effect.of(rows.sample.solver.problem, term).shared(rows.kernel, pull[:, None])[:, 0]

    return total(map(of, terms))


def conditional_fitted(rows: FittedRows) -> Array:
    """Xβ̂ plus the predicted random effects, if there are any."""
    terms = random_terms(rows.sample.covariance)
    return rows.fitted + _random_part(terms, rows) if terms else rows.fitted


def conditional_residual(rows: FittedRows) -> Array:
    """The residuals less the predicted random effects."""
    terms = random_terms(rows.sample.covariance)
    return rows.residual - _random_part(terms, rows) if terms else rows.residual


def ranef(fit: Fit) -> pd.DataFrame:
    """Each effect's best linear unbiased prediction, and its standard deviation given the data and β̂."""
    parts = fit.map(partial(_tables, _required_terms(fit)))
    by_term = (pd.concat(tables) for tables in zip(*parts))
    return pd.concat(by_term, ignore_index=True)


def _tables(terms: list[Term], rows: FittedRows) -> list[pd.DataFrame]:
    pull, tables = _pull(rows), []
    for term in terms:
        levels, names, estimate, variance = (_by_group if term.kernels else _by_row)(rows, term, pull)
        columns = {
            "group": _group_name(rows.sample.covariance, term),
            "level": levels.repeat(len(names)),
            "term": np.tile(names, len(levels)),
            "estimate": estimate.ravel(),
            "se": np.sqrt(rows.scale * np.maximum(variance, 0)).ravel(),
        }
        tables.append(pd.DataFrame(columns))
    return tables


def _by_row(rows: FittedRows, term: Term, pull: Array) -> tuple[pd.Index, list[str], Array, Array]:
    prior = rows.kernel.variance(rows.sample.rows, [term])
    levels = rows.sample.selection.index.to_flat_index()
    return levels, [INTERCEPT], prior * pull, prior - prior**2 * rows.factor.precision_diagonal()


def _by_group(rows: FittedRows, term: Term, pull: Array) -> tuple[pd.Index, list[str], Array, Array]:
    """An effect is a new row of its group, which has the one loading and nothing else."""
    sample, kernel, (leaf,) = rows.sample, rows.kernel, term.kernels
    structure, part = sample.covariance.leaves[leaf].structure, sample.covariance.leaves[leaf].part
    assert isinstance(structure, RandomEffects)
    effect = Effect.of(sample.solver.problem, term)
    predicted = group_sums(effect.groups, effect.loadings(kernel) * pull[:, None]) @ effect.covariance(kernel)
    first = representatives(effect.groups)
    scaling = np.broadcast_to(kernel.scaling(term, sample.rows), sample.nobs)[first]
    used, q = (
        np.flatnonzero(scaling),
        effect.width,
    )  # a copy for one level of `by` has only that level's groups
    both = np.append(np.arange(sample.nobs), first[used].repeat(q))
    joint = sample.rows[both].numbered(np.arange(len(both)))
    if "loadings" in joint.parts[part]:
        units = np.tile(structure.basis, (len(used), 1))
        joint = joint.changed(part, loadings=np.vstack([sample.rows.parts[part].loadings, units]))
    targets = Targets(sample.covariance.only([term]), joint, rows.blocks[both], sample.z[:, :0], [rows.theta])
    explained = sample.solver.condition(targets).explained.reshape(-1, q) / scaling[used, None]
    prior = np.diag(structure.basis @ effect.covariance(kernel) @ structure.basis.T)
    levels = sample.selection.columns[part]["group"][first[used]].labels()
    levels = levels.map(level_name) if isinstance(levels[0], tuple) else levels
    # The weight leaves out a variance function's offset, which belongs to the rows and not to the effects.
    size = kernel.stated_weight(term) / (kernel.weight(term) or 1.0)
    return (
        levels,
        structure.names,
        np.sqrt(size) * predicted[used] @ structure.basis.T,
        size * (prior - explained),
    )


def _census(rows: FittedRows) -> list[tuple[int, float, float]]:
    """For each term: its groups, and the least and greatest variance that it gives a row."""
    covariance, table, found = rows.sample.covariance, rows.sample.rows, []
    for term in covariance.terms:
        variance = rows.kernel.variance(table, [term])
        reached = np.broadcast_to(rows.kernel.scaling(term, table), len(table)) > 0
        found.append(
            (len(np.unique(covariance.groups(table, term)[reached])), variance.min(), variance.max())
        )
    return found


def _components(fit: Fit) -> Iterator[tuple[int, str, pd.DataFrame]]:
    """Each estimated term's position, name and covariance matrix."""
    covariance = fit.covariance
    kernel, random = covariance.at(fit.theta), random_terms(covariance)
    for i, term in enumerate(covariance.terms):
        variance = fit.scale * kernel.stated_weight(term)
        if _structure(covariance, term):
            yield i, _group_name(covariance, term), kernel.structure(term.kernels[0]).matrix(variance)
        elif term in random:
            yield i, _group_name(covariance, term), pd.DataFrame(variance, [INTERCEPT], [INTERCEPT])
        elif not term.is_exact:
            is_only = len(covariance.terms) - len(random) == 1
            name = (
                "Residual"
                if is_only
                else variance_name(covariance, term).replace("var(", "").replace(")", "")
            )
            yield i, name, pd.DataFrame(variance, [""], [""])


def variance_components(fit: Fit) -> pd.DataFrame:
    """Variances, standard deviations and correlations by group and term."""
    census = np.array(fit.map(_census))
    levels, least, most = (
        census[:, :, 0].sum(axis=0),
        census[:, :, 1].min(axis=0),
        census[:, :, 2].max(axis=0),
    )
    shares = most / most.sum() if np.allclose(least, most, rtol=1e-9, atol=0) else np.full(len(most), np.nan)
    random, table = random_terms(fit.covariance), []
    for i, group, matrix in _components(fit):
        values = matrix.to_numpy()
        sd, structure = (
            np.sqrt(values.diagonal()),
            _structure(fit.covariance, term := fit.covariance.terms[i]),
        )
        for j, name in enumerate(matrix.index):
            earlier = range(j) if structure and structure.correlated else ()
            row = {
                "group": group,
                "term": name,
                "levels": int(levels[i]) if term in random else None,
                "variance": values[j, j],
                "sd": sd[j],
                "share": shares[i] if len(sd) == 1 else np.nan,
            }
            correlations = np.clip(values[j] / np.where(sd * sd[j] > 0, sd * sd[j], np.nan), -1, 1)
            table.append(
                (term not in random, row | {f"corr[{matrix.index[k]}]": correlations[k] for k in earlier})
            )
    if not table:
        raise OptionError("Σ is exact, so no variance is estimated.")
    return pd.DataFrame([row for _, row in sorted(table, key=lambda pair: pair[0])]).astype(
        {"levels": "Int64"}
    )
