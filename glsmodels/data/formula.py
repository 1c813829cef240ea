"""Parsing a formula, and refusing what patsy would silently read as something else."""

import itertools
import keyword
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import patsy
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula

from ..errors import FormulaError
from .bars import Group, RandomTerm, split_bars
from .expressions import Expression, compile_expression

type Term = tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    """A response and terms, each term a tuple of factors; the intercept is the empty term.

    With `absorbed` factors there is no intercept. A right-hand side alone has the response "".
    """

    text: str
    response: str
    terms: tuple[Term, ...]
    expressions: tuple[Expression, ...]
    random: tuple[RandomTerm, ...] = ()
    absorbed: tuple[Group, ...] = ()


def parse(text: str, columns: Iterable[Hashable]) -> Formula:
    """Parse a formula; the data's `columns` help to word an error."""
    return _explained(_parse, text, columns)


def parse_terms(text: str, columns: Iterable[Hashable]) -> Formula:
    """Parse a right-hand side alone, such as ``1 + x``."""
    return _explained(_parse_terms, text, columns)


def _explained(parser: Callable[[str], Formula], text: str, columns: Iterable[Hashable]) -> Formula:
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text such as 'y ~ x1 + x2', not {type(text).__name__}.")
    try:
        return parser(text)
    except (SyntaxError, patsy.PatsyError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error.message
        raise FormulaError(f"Cannot read {text!r}: {reason}. {_remedy(text, columns)}".strip()) from error


@lru_cache(maxsize=256)
def _parse(text: str) -> Formula:
    mean, random, absorbed = split_bars(text)
    tree = parse_formula(mean)
    if len(tree.args) != 2:
        raise FormulaError(f"{text!r} has no response. Write it as 'y ~ {text.lstrip('~ ')}'.")
    left, right = tree.args
    if left.type != "PYTHON_EXPR":
        written = text.split("~")[0].strip()
        raise FormulaError(
            f"The response must be one expression. Write I({written}) for arithmetic, "
            "or fit one response at a time."
        )
    response, terms = left.token.extra, _terms(right)
    if absorbed:
        terms = tuple(term for term in terms if term)
    elif not terms:
        raise FormulaError(f"{text!r} has no terms. Write '{response} ~ 1' for a mean alone.")
    return Formula(text, response, terms, _expressions([(response,), *terms]), random, absorbed)


@lru_cache(maxsize=256)
def _parse_terms(text: str) -> Formula:
    *left, right = parse_formula(text).args
    if left or not (terms := _terms(right)):
        raise FormulaError(f"Expected terms such as '1', 'x' or '0 + x', not {text!r}.")
    return Formula(text, "", terms, _expressions(terms))


def _terms(node: Any) -> tuple[Term, ...]:
    node = _shallow(node)
    _check_operators(node)
    description = patsy.ModelDesc.from_formula(ParseNode("~", None, [node], node.origin))
    return tuple(tuple(factor.code for factor in term.factors) for term in description.rhs_termlist)


def _expressions(terms: Iterable[Term]) -> tuple[Expression, ...]:
    return tuple(map(compile_expression, dict.fromkeys(*term for term in terms)))


def _shallow(node: Any) -> Any:
    """Bracket runs of plain terms. patsy recurses once for each +, and overflows at 500 terms."""
    links = []
    while node.type in ("+", "-") and len(node.args) == 2:
        links.append(node)
        node = node.args[0]
    for is_plain, run in itertools.groupby(reversed(links), _adds_plain_term):
        chain = list(run)
        size = 32 if is_plain else 1
        for first, *rest in (chain[start : start + size] for start in range(0, len(chain), size)):
            bracket = first.args[1]
            for link in rest:
                bracket = ParseNode("+", link.token, [bracket, link.args[1]], link.origin)
            node = ParseNode(first.type, first.token, [node, bracket], first.origin)
    return node


def _adds_plain_term(link: Any) -> bool:
    return link.type == "+" and link.args[1].type in ("PYTHON_EXPR", ":", "*")


def _factors(node: Any) -> set[str]:
    if node.type == "PYTHON_EXPR":
        return {node.token.extra}
    return set().union(*map(_factors, node.args))


def _check_operators(node: Any) -> None:
    is_square = node.type in ("*", ":") and all(side.type == "PYTHON_EXPR" for side in node.args)
    if (node.type == "**" or is_square) and len(_factors(node)) == 1:
        raise FormulaError(
            f"In a formula, {node.type} crosses terms, and does nothing to a single one. "
            f"For a power, write I({_factors(node).pop()}**{2 if is_square else node.args[1].token.extra})."
        )
    if (
        node.type == "-"
        and len(node.args) == 2
        and (absent := _factors(node.args[1]) - _factors(node.args[0]))
    ):
        name = min(absent)
        raise patsy.PatsyError(f"'- {name}' removes a term that is not in the model")
    for child in node.args:
        _check_operators(child)


def quote(name: Hashable) -> str:
    """A column's name as a formula must spell it."""
    name = str(name)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"Q({name!r})"


def _remedy(text: str, columns: Iterable[Hashable]) -> str:
    names = [str(column) for column in columns]
    if re.search(r"(^|[\s~+(*:])\.($|[\s+)*:^-])", text):
        response = text.split("~")[0].strip()
        others = " + ".join(quote(name) for name in names if name not in re.findall(r"\w+", response))
        return f"'.' does not stand for the other columns. Name them: {response} ~ {others}"
    awkward = [quote(name) for name in names if quote(name) != name and name in text]
    if awkward:
        return f"Write {' and '.join(awkward)} for a column whose name is not a Python name."
    if "^" in text:
        return "Write (a + b)**2 to cross terms, and I(x**2) for a power."
    if "as.factor" in text:
        return "Write C(x) for a categorical term."
    return "Put arithmetic inside I(), as in I(x / 2) or I(x - z)."


def parse_hypothesis(hypothesis: Any, names: list[str]) -> tuple[Any, Any]:
    """L and c in Lβ = c, from text such as ``"x1 = x2"``, a matrix, or a pair (L, c)."""
    try:
        constraint = patsy.DesignInfo(names).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError, IndexError) as error:
        raise FormulaError(
            f"Cannot read the hypothesis: {getattr(error, 'message', error)}. "
            f"It must be linear in the {len(names)} coefficients {', '.join(names)}."
        ) from error
    return constraint.coefs, constraint.constants[:, 0]
