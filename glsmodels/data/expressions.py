"""The Python expressions inside a formula: what they use, and how they compile."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from ..errors import FormulaError

#: Methods that must see the rows that are about to be dropped: to look across rows, or to fill gaps.
_ACROSS_ROWS = {"shift", "diff", "pct_change", "roll", "cumsum", "cumprod", "ffill", "bfill", "interpolate"}
_WINDOWS = {"rolling", "ewm", "expanding"}
_ON_GAPS = {"fillna", "isna", "notna", "isnull", "notnull", "nan_to_num"}


@dataclass(frozen=True)
class Expression:
    """One factor of a formula, compiled. Variables and functions have separate namespaces, as in R."""

    code: str
    compiled: CodeType
    variables: tuple[str, ...]
    functions: tuple[str, ...]
    #: The variables outside keyword arguments: only these can be the caller's own per-row arrays.
    operands: frozenset[str]
    bare: str | None
    #: Those of the variables that are calls such as ``x.shift(1)``, computed before any row is dropped.
    early: tuple[str, ...]
    uses_other_rows: bool
    is_early: bool

    @property
    def is_plain_category(self) -> bool:
        """Whether it is ``C(variable, ...)``, which makes each value of a number a level."""
        call = ast.parse(self.code, mode="eval").body
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) == "C" and call.args):
            return False
        return compile_expression(ast.unparse(call.args[0])).bare is not None

    def __reduce__(self) -> tuple:
        return compile_expression, (self.code, self.is_early)


class _Rewriter(ast.NodeTransformer):
    """Turn names into look-ups, so that a column called ``C`` or ``my col`` is a variable like any other."""

    def __init__(self, code: str, is_early: bool) -> None:
        self.code, self.is_early = code, is_early
        self.early: list[str] = []
        self.bound: set[str] = set()
        self.variables: dict[str, None] = {}
        self.functions: dict[str, None] = {}
        self.operands: set[str] = set()
        self.in_keyword = self.uses_other_rows = False
        self.calls = 0

    def variable(self, name: str) -> ast.expr:
        self.variables[name] = None
        if not self.in_keyword:
            self.operands.add(name)
        return ast.parse(f"variables[{name!r}]", mode="eval").body

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self.bound else self.variable(node.id)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        outer, self.in_keyword = (
            self.in_keyword,
            node.arg in ("levels", "knots", "contrast", "bins", "labels"),
        )
        self.generic_visit(node)
        self.in_keyword = outer
        return node

    def visit_BitXor(self, node: ast.BitXor) -> ast.AST:
        power = self.code.replace(" ", "").replace("^", "**")
        power = power if power.endswith(")") else f"I({power})"
        raise FormulaError(f"In {self.code}, ^ is not a power. Write {power}.")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        name = function.id if isinstance(function, ast.Name) else getattr(function, "attr", "")
        if (
            isinstance(function, ast.Name)
            and name == "Q"
            and node.args
            and isinstance(node.args[0], ast.Constant)
        ):
            return self.variable(str(node.args[0].value))
        receiver = getattr(getattr(function, "value", None), "func", None)
        looks_across = isinstance(function, ast.Attribute) and (
            name in _ACROSS_ROWS or getattr(receiver, "attr", "") in _WINDOWS
        )
        self.uses_other_rows |= looks_across
        if not self.is_early and (looks_across or (name in _ON_GAPS and isinstance(function, ast.Attribute))):
            self.early.append(ast.unparse(node))
            return self.variable(self.early[-1])
        self.calls += 1
        site = self.calls
        if isinstance(function, ast.Name):
            self.functions[name] = None
            node.func = ast.Constant(name)
        self.generic_visit(node)
        arguments = [ast.Constant(site), ast.Constant(name), node.func, *node.args]
        return ast.Call(ast.Name("call", ast.Load()), arguments, node.keywords)


@lru_cache(maxsize=4096)
def compile_expression(code: str, is_early: bool = False) -> Expression:
    """Compile one factor; raises `SyntaxError` if it is not Python."""
    tree = ast.parse(code, mode="eval")
    if isinstance(tree.body, ast.BinOp) and isinstance(tree.body.op, ast.BitOr):
        raise FormulaError(
            f"Cannot read ({code}) here. Add a random term to the formula with +, as in "
            "'y ~ x + (1 | g)', and write a logical or as I(a | b)."
        )
    quoted = isinstance(tree.body, ast.Call) and ast.unparse(tree.body.func) == "Q"
    is_bare = quoted or isinstance(tree.body, ast.Name)
    rewriter = _Rewriter(code, is_early)
    for node in ast.walk(tree):  # the variables of lambdas and comprehensions are not columns
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)):
            rewriter.bound.add(node.arg if isinstance(node, ast.arg) else node.id)
    compiled = compile(ast.fix_missing_locations(rewriter.visit(tree)), "<formula>", "eval")
    variables, functions = tuple(rewriter.variables), tuple(rewriter.functions)
    bare = variables[0] if is_bare and variables else None
    return Expression(
        code,
        compiled,
        variables,
        functions,
        frozenset(rewriter.operands),
        bare,
        tuple(rewriter.early),
        rewriter.uses_other_rows,
        is_early,
    )
