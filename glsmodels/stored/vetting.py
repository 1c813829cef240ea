"""What a stored formula may contain. It is checked as text, before anything is evaluated."""

import ast
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

from ..data.provided import PROVIDED
from ..errors import StorageError


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FUNCTIONS = frozenset(PROVIDED) - {"np", "pi", "balanced", "ContrastMatrix"} | _words(
    "abs bool float int len max min round str sum"
)
MODULE_NAMES = {
    "numpy": _words(
        """abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh array asarray cbrt ceil clip
        column_stack cos cosh cumsum deg2rad digitize divide e exp exp2 expm1 float32 float64 floor fmax fmin
        hypot inf int64 interp isfinite isin isnan log log10 log1p log2 logaddexp logical_and logical_not
        logical_or max maximum mean median min minimum mod multiply nan nan_to_num nanmax nanmean nanmedian
        nanmin nanstd nansum percentile pi power quantile rad2deg radians reciprocal rint roll round select
        sign sin sinh sqrt square std subtract sum tan tanh trunc var where"""
    ),
    "pandas": _words(
        "Categorical Timedelta Timestamp cut isna isnull notna notnull qcut to_datetime to_numeric"
    ),
}
METHODS = _words(
    """abs add astype between bfill clip combine_first contains count cumcount cummax cummin cumprod cumsum
    day_name diff div endswith eq ewm expanding ffill fillna ge groupby gt interpolate isin isna isnull le len
    lower lt map mask max mean median min month_name mul ne notna notnull nunique pct_change pow quantile rank
    replace rolling round shift startswith std strip sub sum to_numpy total_seconds upper var where"""
)
PROPERTIES = _words(
    """cat codes day day_of_week day_of_year dayofweek dayofyear days dt hour iloc index minute month quarter
    start_time str values weekday year"""
)
#: pandas takes text given to these as the name of any method, such as ``to_pickle``.
DISPATCHERS = _words("agg apply transform")
_DISPATCHED = METHODS | _words("first last size")

_SYNTAX = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Subscript, ast.Slice, ast.keyword, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
)


class Vetting:
    """The names that a formula has: of `columns`, and in its `namespace`, where some are the user's `own`."""

    def __init__(self, columns: Collection[str], namespace: Mapping[str, Any], own: Collection[str]) -> None:
        self._columns, self._namespace, self._own = columns, namespace, own

    def require(self, code: str) -> None:
        """Refuse an expression with anything that is off the lists."""
        if (fault := self._fault(ast.parse(code, mode="eval").body, frozenset())) is not None:
            raise StorageError(
                f"A stored formula may use only the listed functions and methods, and {code} has "
                f"{ast.unparse(fault)}. Make it a column, or a function of your own to pass to load()."
            )

    def _fault(self, node: ast.AST, bound: frozenset[str]) -> ast.AST | None:
        """The first node that is not allowed; `bound` are the parameters of lambdas around it."""
        parts: list[ast.AST] = list(ast.iter_child_nodes(node))
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(name)]):
                return None if self._is_data(str(name), frozenset()) else node
            case ast.Name(name):
                is_known = self._is_data(name, bound) or name in FUNCTIONS or name in ("np", "pi")
                return None if is_known else node
            case ast.Attribute(_, name):
                if self._is_member(node, bound):
                    return None
                is_allowed = name in PROPERTIES
            case ast.Lambda(ast.arguments(args=arguments) as signature, body):
                names = frozenset(argument.arg for argument in arguments)
                is_allowed = len(list(ast.iter_child_nodes(signature))) == len(arguments)
                is_allowed &= not any(name.startswith("_") and name != "_" for name in names)
                parts, bound = [body], bound | names
            case ast.Call(callee, arguments, keywords):
                parts = [*arguments, *keywords]
                if isinstance(callee, ast.Attribute) and not self._is_member(callee, bound):
                    parts.append(callee.value)
                    is_allowed = callee.attr in METHODS or self._dispatches_safely(node, callee.attr, bound)
                else:
                    is_allowed = self._is_function(callee, bound)
            case _:
                is_allowed = isinstance(node, _SYNTAX)
        faults = (self._fault(part, bound) for part in parts)
        return next((fault for fault in faults if fault is not None), None) if is_allowed else node

    def _is_data(self, name: str, bound: frozenset[str]) -> bool:
        return name in bound or name in self._columns or name in self._namespace

    def _is_function(self, node: ast.AST, bound: frozenset[str]) -> bool:
        if isinstance(node, ast.Name):
            return node.id not in bound and (node.id in FUNCTIONS or node.id in self._own)
        return self._is_member(node, bound)

    def _is_member(self, node: ast.AST, bound: frozenset[str]) -> bool:
        """Whether it is a listed member of NumPy or pandas, or a public one of the user's own object."""
        match node:
            case ast.Attribute(ast.Name(owner), name) if owner not in bound and owner not in self._columns:
                if owner in self._own:
                    return not name.startswith("_")
                module = self._namespace.get(owner, PROVIDED.get(owner))
                return isinstance(module, ModuleType) and name in MODULE_NAMES.get(module.__name__, ())
        return False

    def _dispatches_safely(self, call: ast.Call, method: str, bound: frozenset[str]) -> bool:
        if method not in DISPATCHERS or call.keywords or len(call.args) != 1:
            return False
        match call.args[0]:
            case ast.Constant(name):
                return name in _DISPATCHED
            case ast.Name(name) if name not in self._own and self._is_data(name, bound):
                return False
        return isinstance(call.args[0], ast.Lambda) or self._is_function(call.args[0], bound)
