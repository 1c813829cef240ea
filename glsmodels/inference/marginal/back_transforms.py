"""Undoing a transformation of the response."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from ...errors import OptionError
from ...linalg.arrays import Array

LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0, "log1p": np.e}


@dataclass(frozen=True)
class Inverse:
    """An increasing function that gives `name`, and its slope."""

    name: str
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    #: The base whose power turns a difference into a ratio, of values or of odds.
    base: float | None = None

    def of_differences(self) -> Inverse:
        if self.base is None:
            raise OptionError(
                "Only differences of log(y) or logit(y) are ratios on the scale of the response. "
                "Keep scale='link' for these contrasts."
            )
        return _power("ratio", self.base, 0.0)


def inverse(response: str) -> Inverse | None:
    """The inverse of a log, square root or logit; None if the response is a plain variable."""
    node = ast.parse(response, mode="eval").body
    while _function(node) == "I":
        node = _argument(node)
    function = _function(node)
    if isinstance(node, ast.Name) or function == "Q":
        return None
    if function not in (*LOG_BASES, "sqrt", "logit"):
        raise OptionError(f"scale='response' undoes a log, a square root or a logit, and not {response}.")
    inner = _argument(node)
    if function == "logit" or (function == "log" and (odds := _odds_of(inner)) and (inner := odds)):
        expit = scipy.special.expit
        return Inverse(ast.unparse(inner), expit, lambda x: expit(x) * expit(-x), np.e)
    name, shift = _without_shift(inner)
    if function == "sqrt":
        return Inverse(name, lambda x: np.maximum(x, 0) ** 2 - shift, lambda x: 2 * np.maximum(x, 0))
    return _power(name, LOG_BASES[function], shift + (function == "log1p"))


def _power(name: str, base: float, shift: float) -> Inverse:
    return Inverse(name, lambda x: base**x - shift, lambda x: np.log(base) * base**x, None if shift else base)


def _function(node: ast.expr) -> str:
    """The last part of the name of a function of one argument."""
    is_call = isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords
    return ast.unparse(node.func).rpartition(".")[2] if is_call else ""  # type: ignore[attr-defined]


def _argument(node: ast.expr) -> ast.expr:
    return node.args[0]  # type: ignore[attr-defined]


def _odds_of(node: ast.expr) -> ast.expr | None:
    """p, if this is p / (1 - p)."""
    match node:
        case ast.BinOp(p, ast.Div(), ast.BinOp(ast.Constant(1), ast.Sub(), q)) if ast.dump(p) == ast.dump(q):
            return p
    return None


def _without_shift(node: ast.expr) -> tuple[str, float]:
    match node:
        case ast.BinOp(y, ast.Add(), ast.Constant(int() | float() as shift)):
            return ast.unparse(y), shift
        case ast.BinOp(ast.Constant(int() | float() as shift), ast.Add(), y):
            return ast.unparse(y), shift
        case ast.BinOp(y, ast.Sub(), ast.Constant(int() | float() as shift)):
            return ast.unparse(y), -shift
    return ast.unparse(node), 0.0
