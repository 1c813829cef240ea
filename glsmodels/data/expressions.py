"""The Python expressions inside a formula, as trees whose nodes are evaluated one by one."""

import ast
import keyword
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

from ..errors import FormulaError
from .arithmetic import as_number, exactly

type Role = Literal[
    "variable", "function", "call", "method", "arithmetic", "comparison", "subscript", "scope", "other"
]

_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare)
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Starred, ast.Slice, ast.Constant)
#: These bind names of their own, or run only some of their parts.
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.JoinedStr, ast.IfExp)
#: What is passed under these names describes a transform, even if it has as many values as there are rows.
_SETTINGS = ("levels", "knots", "contrast", "bins", "labels")


@dataclass(frozen=True, eq=False)
class Expression:
    """A node of a factor. Variables and functions have separate namespaces, as in R.

    Its value is `apply` of the values of its `parts`. In a call, the first part is the function, or the
    owner of the method `name`, and `apply` arranges the others as arguments.
    """

    code: str
    role: Role
    name: str = ""
    parts: tuple[Expression, ...] = ()
    apply: Callable[..., Any] = tuple

    @property
    def bare(self) -> str | None:
        """The variable's name, if it is nothing more."""
        return self.name if self.role == "variable" else None

    @property
    def key(self) -> str:
        """The name under which a column may hold its value."""
        return self.name if self.role == "variable" else self.code

    def walk(self) -> Iterator[Expression]:
        """Every node, each after its parts."""
        for part in self.parts:
            yield from part.walk()
        yield self

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.walk() if node.role == "variable"))

    @cached_property
    def functions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in self.walk() if node.role == "function"))

    @cached_property
    def tables(self) -> frozenset[str]:
        """The variables that serve as settings or are looked up in, and so have no value for each row."""
        nodes = list(ast.walk(ast.parse(self.code, mode="eval")))
        tables = [n.value for n in nodes if isinstance(n, ast.keyword) and n.arg in _SETTINGS]
        tables += [n.value for n in nodes if isinstance(n, ast.Subscript) and _is_lookup(n)]
        return frozenset(*_names(table) for table in tables)

    @property
    def is_plain_category(self) -> bool:
        """Whether it is ``C(variable, ...)``, which makes each value of a number a level."""
        return self.role == "call" and self.parts[0].code == "C" and any(p.bare for p in self.parts[1:2])

    def __reduce__(self) -> tuple:
        return _from_text, (self.code,)


@lru_cache(maxsize=4096)
def compile_expression(code: str) -> Expression:
    """Compile one factor; raises `SyntaxError` if it is not Python."""
    if code.isascii() and code.isidentifier() and not keyword.iskeyword(code):
        return Expression(code, "variable", code)
    tree = ast.parse(code, mode="eval").body
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitOr):
        raise FormulaError(
            f"Cannot read ({code}) here. Add a random term to the formula with +, as in "
            "'y ~ x + (1 | g)', and write a logical or as I(a | b)."
        )
    if "^" in code and any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
        power = code.replace(" ", "").replace("^", "**")
        raise FormulaError(
            f"In {code}, ^ is not a power. Write {power if power.endswith(')') else f'I({power})'}."
        )
    return replace(_compile(tree), code=code)


@lru_cache(maxsize=4096)
def _from_text(code: str) -> Expression:
    return replace(_compile(ast.parse(code, mode="eval").body), code=code)


def _compile(node: ast.expr) -> Expression:
    code = ast.unparse(node)
    if (name := _variable(node)) is not None:
        return Expression(code, "variable", name)
    if isinstance(node, _SCOPES):
        scope = _Scope(node)
        body = scope.visit(node)
        return Expression(code, "scope", "", tuple(scope.parts), _function(len(scope.parts), body))
    if isinstance(node, ast.Call):
        return _compile_call(code, node, node.func)
    # One of a function's several results, as in pd.factorize(f)[0], is no choice among rows.
    is_choice = isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant)
    role: Role = "subscript" if is_choice else "other"
    if isinstance(node, _OPERATORS):
        role = "arithmetic" if _computes(node) else "comparison"
    holes = _Holes(isinstance(node, _OPERATORS))
    body = holes.fill(node)
    return Expression(code, role, "", tuple(map(_compile, holes.taken)), _function(len(holes.taken), body))


def _compile_call(code: str, call: ast.Call, callee: ast.expr) -> Expression:
    holes = _Holes(False)
    holes.fill(call := ast.Call(ast.Constant(None), call.args, call.keywords))
    call.func = ast.Name("_arguments", ast.Load())
    arguments, arrange = tuple(map(_compile, holes.taken)), _function(len(holes.taken), call)
    if isinstance(callee, ast.Attribute):
        return Expression(code, "method", callee.attr, (_compile(callee.value), *arguments), arrange)
    head = Expression(callee.id, "function", callee.id) if isinstance(callee, ast.Name) else _compile(callee)
    return Expression(code, "call", head.name, (head, *arguments), arrange)


class _Holes(ast.NodeTransformer):
    """Takes the parts out of a node, and leaves numbered parameters. A run of operators is one node."""

    def __init__(self, is_operator: bool) -> None:
        self.inline = _CONTAINERS + _OPERATORS if is_operator else _CONTAINERS
        self.taken: list[ast.expr] = []

    def fill(self, node: Any) -> Any:
        self.generic_visit(node)
        # A product of booleans is their "and", which is already right.
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Mult | ast.BitAnd | ast.BitOr):
            node.left, node.right = _call("_number", node.left), _call("_number", node.right)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            node.operand = _call("_number", node.operand)
        return node

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.expr) or isinstance(node, self.inline):
            return self.fill(node)
        self.taken.append(node)
        return _parameter(len(self.taken) - 1)


class _Scope(ast.NodeTransformer):
    """Turns the names that a lambda or comprehension does not bind into its parts. The rest is Python's."""

    def __init__(self, scope: ast.expr) -> None:
        self.bound: set[str] = set()
        self.callees = [node.func for node in ast.walk(scope) if isinstance(node, ast.Call)]
        self.parts: list[Expression] = []

    def _within(self, node: Any, binders: list[ast.AST]) -> Any:
        outer, nodes = self.bound, [*ast.walk(binder) for binder in binders]
        self.bound = outer | {n.arg for n in nodes if isinstance(n, ast.arg)}
        self.bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        self.generic_visit(node)
        self.bound = outer
        return node

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Lambda):
            return self._within(node, [node.args])
        if generators := getattr(node, "generators", None):
            # The first iterable lies outside, as the column does in [x + 1 for x in x].
            outermost, generators[0].iter = self.visit(generators[0].iter), ast.Constant(None)
            self._within(node, [generator.target for generator in generators])
            generators[0].iter = outermost
            return node
        if (name := _variable(node)) is not None and getattr(node, "id", None) not in self.bound:
            role: Role = "function" if node in self.callees else "variable"
            self.parts.append(Expression(ast.unparse(node), role, name))
            return _parameter(len(self.parts) - 1)
        if not (isinstance(node, _OPERATORS) and _computes(node)):
            return self.generic_visit(node)
        holes = _Holes(True)
        body = holes.fill(node)
        values = ast.List([self.visit(part) for part in holes.taken], ast.Load())
        return _call("_exactly", _lambda(len(holes.taken), body), values)


def _variable(node: ast.AST) -> str | None:
    """The name in ``x`` or ``Q("x")``."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(name)]):
            return str(name)
    return None


def _names(node: ast.AST) -> list[str]:
    return [name for part in ast.walk(node) if (name := _variable(part)) is not None]


def _is_lookup(node: ast.Subscript) -> bool:
    return bool(_names(node.slice)) and not isinstance(node.slice, ast.Tuple | ast.Slice | ast.Compare)


def _computes(node: ast.AST) -> bool:
    return any(isinstance(part, ast.BinOp | ast.USub) for part in ast.walk(node))


def _parameter(number: int) -> ast.Name:
    return ast.Name(f"_part{number}", ast.Load())


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _lambda(count: int, body: ast.expr) -> ast.Lambda:
    parameters = [ast.arg(_parameter(number).id) for number in range(count)]
    return ast.Lambda(ast.arguments([], parameters, None, [], [], None, []), body)


def _function(count: int, body: ast.expr) -> Callable[..., Any]:
    tree = ast.fix_missing_locations(ast.Expression(_lambda(count, body)))
    return eval(compile(tree, "<formula>", "eval"), _HELPERS)


_HELPERS = {
    "__builtins__": {},
    "_number": as_number,
    "_exactly": exactly,
    "_arguments": lambda *args, **kwargs: (args, kwargs),
}
