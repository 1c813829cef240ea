"""Changes to a model: a formula with dots for what it had, and other columns for the same rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..errors import FormulaError
from ..linalg.arrays import Array
from .bars import split_at_bars
from .design import Design
from .selection import Reader, Selection, take

_DOT = re.compile(r"""('[^']*'|"[^"]*")|(?<![\w.)\]])\.(?![\w.])""")
_BRACKET = re.compile(r"(^|\s*[-+])\s*(\((?:[^()]|\([^()]*\))*\))")
#: A design that reads no variable.
_NOTHING: Any = SimpleNamespace(variables=(), read=lambda frame, structures: {})


def revised(old: str, new: Any) -> str:
    """`new`, with each dot replaced by `old`'s response, terms or absorbed factors."""
    if new is None:
        return old
    if not isinstance(new, str) or "~" not in new:
        raise FormulaError(
            f"A new formula is text such as 'y ~ x + z', or '. ~ . + z' to add a term, not {new!r}."
        )
    (old_response, old_terms, old_absorbed), (response, terms, absorbed) = _parts(old), _parts(new)
    filled = _fill(terms, old_terms)
    if not absorbed and filled != terms:
        absorbed = old_absorbed
    text = f"{_fill(response or '.', old_response)} ~ {_without_subtracted(filled)}"
    return f"{text} | {_fill(absorbed, old_absorbed or '1')}" if absorbed else text


def _parts(formula: str) -> tuple[str, str, str]:
    response, _, right = formula.partition("~")
    terms, *rest = split_at_bars(right)
    return response.strip(), terms.strip(), "".join(rest[1:]).strip()


def _fill(text: str, old: str) -> str:
    def replacement(match: re.Match) -> str:
        before, after = text[: match.start()].rstrip()[-1:], text[match.end() :].lstrip()[:1]
        is_safe = old.isidentifier() or (before, after) in (("", ""), ("", "+"), ("", "-"), ("(", ")"))
        return match[1] or (old if is_safe else f"({old})")

    return _DOT.sub(replacement, text)


def _without_subtracted(terms: str) -> str:
    """Take away the random terms that are subtracted, which a formula itself cannot."""
    bars = [(match, "".join(match[2].split())) for match in _BRACKET.finditer(terms) if "|" in match[2]]
    gone = {term for match, term in bars if "-" in match[1]} & {
        term for match, term in bars if "-" not in match[1]
    }
    for match, term in reversed(bars):
        if term in gone:
            terms = terms[: match.start()] + "1" * (not match[1]) + terms[match.end() :]
    return terms


def reselected(
    old: Selection, design: Design, structures: Sequence[Reader], missing: str
) -> tuple[Selection, Array]:
    """The same variables beside other structures' columns, and which of the old rows have those."""
    before = np.arange(len(old.frame)) if old.kept is None else old.kept
    is_old = None if old.kept is None else np.bincount(before, minlength=len(old.frame)) > 0
    new = Selection.of(_NOTHING, structures, old.frame, is_old, missing)
    names = old.frame.copies if design.formula is None else design.variables
    new.frame.copies |= {name: column for name, column in old.frame.copies.items() if name in names}
    rows = before if new.kept is None else np.searchsorted(before, new.kept)
    return replace(
        new,
        variables=old.variables if len(rows) == len(before) else take(old.variables, rows),
        dropped=old.dropped + new.dropped,
        incomplete=list(dict.fromkeys(old.incomplete + new.incomplete)),
        wanted=old.wanted,
    ), rows
