"""The Python expressions inside a formula: what they use, and their values."""

import ast
import builtins
import importlib
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import patsy
import patsy.builtins

from ..errors import FormulaError, GLSError
from ..linalg.arrays import Array
from .columns import Column

_FROM_R = {
    "factor": "Write C(x) for a categorical term.",
    "as_factor": "Write C(x) for a categorical term.",
    "relevel": "Write C(x, Treatment('reference level')).",
    "poly": "Write x + I(x**2) for a polynomial, or bs(x, df=4) for a spline.",
    "ns": "Write cr(x, df=4, constraints='center') for a natural spline.",
    "offset": "Subtract the offset from the response: I(y - z) ~ x.",
    "ifelse": "Write np.where(condition, a, b).",
    "cbind": "Fit one response at a time.",
}
_ROW_METHODS = {"shift", "diff", "pct_change", "rolling", "ewm", "expanding", "cumsum", "cumprod"}
_SUMMARIES = {"min", "max", "mean", "median", "std", "var", "sum", "quantile"}


@dataclass(frozen=True)
class Categorical:
    """What ``C(...)`` returns. Unlike patsy's own box, it leaves the data open to vectorised coding."""

    data: Any
    contrast: Any = None
    levels: Any = None


class Standardize:
    """patsy's ``standardize``, without its loop over rows."""

    count = 0
    mean: Any = 0.0
    squares: Any = 0.0

    def memorize_chunk(self, x: Any, *args: Any, **kwargs: Any) -> None:
        x = np.asarray(x, float)
        shift, total = x.mean(axis=0) - self.mean, self.count + len(x)
        self.squares = self.squares + len(x) * (x.var(axis=0) + shift**2 * self.count / total)
        self.mean, self.count = self.mean + shift * len(x) / total, total

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0) -> Array:
        x = np.asarray(x, float) - (self.mean if center else 0)
        return x / np.sqrt(self.squares / (self.count - ddof)) if rescale else x


_NUMPY_NAMES = ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "sin", "cos", "tan", "floor", "ceil")
_standardize = patsy.stateful_transform(Standardize)
PROVIDED = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in _NUMPY_NAMES},
    "np": np,
    "pi": np.pi,
    "C": Categorical,
    "standardize": _standardize,
    "scale": _standardize,
}
_REPLACED = {id(patsy.builtins.C): Categorical, id(patsy.builtins.standardize): _standardize}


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
    uses_other_rows: bool

    @property
    def is_plain_category(self) -> bool:
        """Whether it is ``C(variable, ...)``, which makes each value of a number a level."""
        call = ast.parse(self.code, mode="eval").body
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) == "C" and call.args):
            return False
        return compile_expression(ast.unparse(call.args[0])).bare is not None

    def __reduce__(self) -> tuple:
        return compile_expression, (self.code,)


class _Rewriter(ast.NodeTransformer):
    """Turn names into look-ups, so that a column called ``C`` or ``my col`` is a variable like any other."""

    def __init__(self, code: str) -> None:
        self.code = code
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
        return self.variable(node.id)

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
        if isinstance(function, ast.Name) and name == "Q" and isinstance(node.args[0], ast.Constant):
            return self.variable(str(node.args[0].value))
        self.calls += 1
        site = self.calls
        if isinstance(function, ast.Name):
            self.functions[name] = None
            node.func = ast.Constant(name)
        else:
            self.uses_other_rows |= name in _ROW_METHODS
        self.generic_visit(node)
        arguments = [ast.Constant(site), ast.Constant(name), node.func, *node.args]
        return ast.Call(ast.Name("call", ast.Load()), arguments, node.keywords)


@lru_cache(maxsize=4096)
def compile_expression(code: str) -> Expression:
    """Compile one factor; raises `SyntaxError` if it is not Python."""
    tree = ast.parse(code, mode="eval")
    if isinstance(tree.body, ast.BinOp) and isinstance(tree.body.op, ast.BitOr):
        raise FormulaError(
            f"({code}) is a random effect, which belongs in Σ. For an intercept, pass "
            f"sigma=Identity() + RandomIntercept({ast.unparse(tree.body.right)!r})."
        )
    quoted = isinstance(tree.body, ast.Call) and ast.unparse(tree.body.func) == "Q"
    is_bare = quoted or isinstance(tree.body, ast.Name)
    rewriter = _Rewriter(code)
    compiled = compile(ast.fix_missing_locations(rewriter.visit(tree)), "<formula>", "eval")
    variables, functions = tuple(rewriter.variables), tuple(rewriter.functions)
    bare = variables[0] if is_bare else None
    return Expression(
        code, compiled, variables, functions, frozenset(rewriter.operands), bare, rewriter.uses_other_rows
    )


def caller_namespace(eval_env: Any, depth: int) -> Mapping[str, Any]:
    """The names visible `eval_env` frames above the caller `depth` frames up, as patsy finds them."""
    return patsy.EvalEnvironment.capture(eval_env, reference=depth + 1).namespace


def find_function(name: str, namespace: Mapping[str, Any]) -> Callable | None:
    """The caller's own function of that name, or None if the formula language provides it."""
    own = namespace.get(name)
    if callable(own) and id(own) not in _REPLACED and own is not PROVIDED.get(name):
        return own
    if name in PROVIDED or hasattr(builtins, name):
        return None
    raise FormulaError(f"There is no function {name}(). {_FROM_R.get(name, 'Import or define it first.')}")


class _Memorized(Exception):
    """A transform has seen this chunk, and must see the rest before the expression can go on."""


@dataclass
class Evaluator:
    """Evaluates an expression, and remembers what it learnt from the fitted rows.

    That is the state of transforms such as ``center``, and summaries such as ``x.mean()``, so that
    new rows are coded like the old.
    """

    expression: Expression
    constants: dict[str, Any]
    functions: dict[str, Callable]
    memory: dict[int, Any] = field(default_factory=dict)
    pending: dict[int, Any] | None = None

    def __call__(self, columns: Mapping[str, Column]) -> Any:
        code = self.expression.code
        if code in columns:  # a plain variable, or one computed before rows were dropped
            return columns[code]
        if self.expression.bare is not None:
            return columns[self.expression.bare]
        whole = "C" in self.expression.functions
        own = {n: _operand(columns[n], whole) for n in self.expression.variables if n in columns}
        names = {"variables": ChainMap(own, self.constants, PROVIDED, vars(builtins)), "call": self._call}
        try:
            with np.errstate(all="ignore"):
                return eval(self.expression.compiled, names)
        except (GLSError, _Memorized):
            raise
        except Exception as error:
            raise FormulaError(f"{code} cannot be evaluated: {type(error).__name__}: {error}") from error

    def _call(self, site: int, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, str):
            function = self.functions.get(name) or PROVIDED.get(name) or getattr(builtins, name)
        function = _REPLACED.get(id(function), function)
        stateful = getattr(function, "__patsy_stateful_transform__", None)
        if stateful and site not in self.memory:
            transform = stateful() if self.pending is None else self.pending.setdefault(site, stateful())
            transform.memorize_chunk(*args, **kwargs)
            if self.pending is not None:
                raise _Memorized
            transform.memorize_finish()
            self.memory[site] = transform
        if site in self.memory:
            return self.memory[site].transform(*args, **kwargs) if stateful else self.memory[site]
        value = function(*args, **kwargs)
        if name in _SUMMARIES and np.ndim(value) == 0:
            if self.pending is not None:
                raise FormulaError(
                    f"{self.expression.code} takes a {name} over rows that are in separate partitions. "
                    "Compute it first, or use center() or standardize()."
                )
            self.memory[site] = value
        return value

    def __getstate__(self) -> dict[str, Any]:
        # Modules do not pickle, and patsy's transforms refuse to, though their state is plain.
        constants = {
            n: _Module(v.__name__) if isinstance(v, ModuleType) else v for n, v in self.constants.items()
        }
        memory = {s: _State(v) if hasattr(v, "memorize_chunk") else v for s, v in self.memory.items()}
        return {**vars(self), "constants": constants, "memory": memory, "pending": None}


def _operand(column: Column, whole: bool) -> Any:
    return column.values if np.ndim(column.values) > 1 else column.series(whole)


def memorize(evaluators: list[Evaluator], chunks: Callable[[], Iterable[Mapping[str, Column]]]) -> None:
    """Teach the transforms from data that come in chunks: one pass for each level of nesting."""
    while evaluators:
        for evaluator in evaluators:
            evaluator.pending = {}
        for columns in chunks():
            for evaluator in evaluators:
                try:
                    evaluator(columns)
                except _Memorized:
                    continue
            if not any(evaluator.pending for evaluator in evaluators):
                break
        learning = [evaluator for evaluator in evaluators if evaluator.pending]
        for evaluator in evaluators:
            for site, transform in (evaluator.pending or {}).items():
                transform.memorize_finish()
                evaluator.memory[site] = transform
            evaluator.pending = None
        evaluators = learning


@dataclass
class _Module:
    name: str

    def __reduce__(self) -> tuple:
        return importlib.import_module, (self.name,)


@dataclass
class _State:
    transform: Any

    def __reduce__(self) -> tuple:
        return object.__new__, (type(self.transform),), vars(self.transform)
