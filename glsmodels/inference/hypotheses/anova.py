"""F tests of the terms of a formula."""

import numpy as np
import pandas as pd

from ...data.coding import neutral_recoding
from ...data.design import Design
from ...errors import OptionError
from ...linalg.arrays import Array
from ...linalg.lstsq import column_norms, independent_columns
from .contrasts import joint_test
from .uncertainty import Uncertainty


def anova(uncertainty: Uncertainty, design: Design, typ: int | str) -> pd.DataFrame:
    """Test each term after those before it (1), those that do not contain it (2), or all others (3)."""
    kind = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}.get(str(typ).upper())
    if kind is None:
        raise OptionError(f"Unknown typ={typ!r}. Choose from 1, 2, 3.")
    if (mean := uncertainty.fit.mean).is_constrained:
        cause = "constraints" if mean.constraints else "a singular Σ, whose exact rows constrain β,"
        raise OptionError(f"Under {cause} a term cannot be dropped on its own. Test it with f_test().")
    solution = uncertainty.fit.solution
    columns = (
        solution.design @ neutral_recoding(design.coding, design.shapes) if design.levels else solution.design
    )
    terms = sorted(design.terms, key=len)  # R's order: main effects first, each degree as written
    owner = np.empty(columns.shape[1], np.intp)
    for block in design.coding.blocks:
        owner[block.columns] = terms.index(block.term)
    inverse = np.linalg.inv(columns) if solution.rank == len(owner) and kind > 1 else None
    rows = {}
    for i, term in enumerate(terms):
        if not term:
            continue
        if kind == 1:
            is_given = owner < i
        else:
            containing = [
                j for j, other in enumerate(terms) if j == i or (kind == 2 and set(term) <= set(other))
            ]
            is_given = ~np.isin(owner, containing)
        if inverse is not None and (is_given | (owner == i)).all():
            hypothesis = inverse[owner == i]
        else:
            hypothesis = _hypothesis(columns[:, is_given], columns[:, owner == i])
        test = joint_test(uncertainty, hypothesis, hypothesis @ solution.effects)
        rows[":".join(term)] = test.statistic, test.df_num, test.df_denom, test.pvalue
    return pd.DataFrame(list(rows.values()), list(rows), ["F", "df_num", "df_den", "pvalue"])


def _hypothesis(given: Array, own: Array) -> Array:
    """What is estimable of a term's coefficients, in a model with only the `given` columns beside it."""
    both = np.hstack([given, own])
    kept = independent_columns(both)
    before = int((kept < given.shape[1]).sum())
    added = np.linalg.qr(both[:, kept] / column_norms(both[:, kept]))[0][:, before:]
    return (
        np.linalg.pinv(added.T @ own, rtol=1e-14) @ added.T if len(kept) - before == own.shape[1] else added.T
    )
