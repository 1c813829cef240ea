"""The bars of a formula: random terms such as ``(x | g)``, and absorbed factors after ``|``."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import patsy

from ..errors import FormulaError

#: The columns whose combinations are the levels of a factor.
type Group = tuple[str, ...]

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\|\||[|()\[\]{}]""")
_NAME = re.compile(r"""(C\()?(?:(?P<plain>[^\W\d]\w*)|Q\((?P<mark>['"])(?P<quoted>.*)(?P=mark)\))(?(1)\))""")


@dataclass(frozen=True)
class RandomTerm:
    """``(terms | group)``, or ``(terms || group)`` if the effects are not `correlated`."""

    terms: str
    group: Group
    correlated: bool = True


def split_bars(text: str) -> tuple[str, tuple[RandomTerm, ...], tuple[Group, ...]]:
    """The formula without its bars, its random terms, and its absorbed factors."""
    if "|" not in text:
        return text, (), ()
    mean, *absorbed = split_at_bars(text)
    if len(absorbed) > 2 or "~" in "".join(absorbed):
        raise FormulaError(
            f"{text!r} has a | too many. Write absorbed factors as 'y ~ x | a + b', random effects as "
            "'(x | g)' and a logical or as I(a | b). Instruments are not supported."
        )
    if absorbed and absorbed[0] == "||":
        raise FormulaError(f"In {text!r}, put the random term in brackets: (x ||{absorbed[1]}).")
    random: list[RandomTerm] = []
    for start, stop in reversed(list(_brackets(mean))):
        terms, *rest = split_at_bars(mean[start + 1 : stop - 1])
        if not rest:
            continue
        before, term, after = mean[:start].rstrip(), mean[start:stop], mean[stop:].lstrip()
        is_added = before[-1:] in ("+", "~") and after[:1] in ("", "+", "-") and "~" not in after
        if len(rest) > 2 or not terms.strip() or not is_added:
            raise FormulaError(
                f"Cannot read {term} in {text!r}. Add a random term with +, as in 'y ~ x + (1 + x | g)', "
                "and write a logical or as I(a | b)."
            )
        random[:0] = [RandomTerm(terms.strip(), group, rest[0] == "|") for group in groups(rest[1])]
        mean = f"{before[:-1]} {after}" if before.endswith("+") else f"{before} 1 {after}"
    return mean, tuple(dict.fromkeys(random)), groups(absorbed[1]) if absorbed else ()


def groups(text: str) -> tuple[Group, ...]:
    """The factors that text such as ``a + b:c`` or ``a/b`` names."""
    terms = [term.factors for term in patsy.ModelDesc.from_formula(text).rhs_termlist if term.factors]
    if not terms:
        raise FormulaError(f"Name a grouping column after the |, not {text.strip()!r}.")
    return tuple(tuple(_column(factor.code) for factor in factors) for factors in terms)


def _column(code: str) -> str:
    if match := _NAME.fullmatch(code):
        return match["plain"] or match["quoted"]
    raise FormulaError(
        f"After a | come the names of grouping columns, as in a + b, a:b, a/b or Q('my col'), not {code}. "
        "Add a computed grouping to the data as a column, and write a logical or as I(a | b)."
    )


def _marks(text: str) -> Iterator[tuple[re.Match, int]]:
    """Each bracket and bar outside quotes, with the number of brackets around it."""
    depth = 0
    for mark in _TOKEN.finditer(text):
        depth -= mark[0] in ")]}"
        yield mark, depth
        depth += mark[0] in "([{"


def split_at_bars(text: str) -> list[str]:
    """The text before the first bar outside brackets, then each bar and the text after it."""
    bars = [mark.span() for mark, depth in _marks(text) if mark[0][0] == "|" and not depth]
    cuts = [0, *(*span for span in bars), len(text)]
    return [text[start:stop] for start, stop in pairwise(cuts)]


def _brackets(text: str) -> Iterator[tuple[int, int]]:
    """Where the outermost round brackets are, but for those of calls."""
    outer = [mark for mark, depth in _marks(text) if mark[0] in "()" and not depth]
    for opening, closing in zip(outer[::2], outer[1::2]):
        if not re.search(r"[\w)\]]\s*$", text[: opening.start()]):
            yield opening.start(), closing.end()
