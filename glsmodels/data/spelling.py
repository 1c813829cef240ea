"""Labels that differ, and were probably meant to be the same."""

import re
import unicodedata
from collections.abc import Hashable

import numpy as np
import pandas as pd

from ..errors import DataError
from ..linalg.arrays import Array

_PADDING = re.compile(r"^0+(?=\d)|(?<=\d)\.0*$|[ T]00:00:00$")


def refuse_misspellings(name: str, codes: Array, levels: pd.Index) -> None:
    """Refuse labels that differ only invisibly, or a rare one that differs only in case or a full stop."""
    labels = [str(level) for level in levels.tolist()]
    joined = unicodedata.normalize("NFKC", "\x1f".join(labels))
    seen = list(map(str.strip, joined.split("\x1f")))
    keys = [label.casefold().rstrip(".") for label in seen]
    if len(set(keys)) == len(keys) or len(keys) != len(labels):
        return
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    commonest: dict[str, int] = {}
    for i in np.argsort(-counts, kind="stable").tolist():
        usual = commonest.setdefault(keys[i], i)
        is_slip = len(keys[i]) > 3 and 5 * counts[i] <= counts[usual]  # AA and Aa are genotypes
        if usual != i and (seen[i] == seen[usual] or is_slip):
            raise DataError(
                f"{name} has the labels {levels[usual]!a} and {levels[i]!a}, which look like one. Make them "
                "the same or, if they do differ, say so with .astype('category')."
            )


def refuse_lookalikes(name: str, unknown: pd.Index, levels: pd.Index) -> None:
    """Refuse a new label that is a fitted one in another type or with other padding, as 7 is of "7"."""
    if pd.api.types.is_numeric_dtype(unknown) and pd.api.types.is_numeric_dtype(levels):
        return
    if unknown.inferred_type == levels.inferred_type == "string":
        wanted, known = unknown.str.strip(), levels.str.strip()
    else:
        wanted, known = (pd.Index(map(_bare, each), tupleize_cols=False) for each in (unknown, levels))
    if (alike := wanted.isin(known)).any():
        new, old = unknown[alike].tolist()[0], levels[known.isin(wanted[alike][:1])].tolist()[0]
        raise DataError(
            f"{name} has {new!r} in the new rows, where the fit had {old!r}. "
            "Give it the type and the spelling that it had in the fit."
        )


def _bare(label: Hashable) -> Hashable:
    return tuple(map(_bare, label)) if isinstance(label, tuple) else _PADDING.sub("", str(label).strip())
