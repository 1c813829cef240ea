"""The values of a formula's expressions, and the functions that they may call."""

import builtins
import importlib
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
import patsy
import patsy.builtins

from ..errors import FormulaError, GLSError
from ..linalg.arrays import Array
from .columns import Column
from .expressions import Expression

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
        if self.expression.bare is not None:
            return columns[self.expression.bare]
        whole = "C" in self.expression.functions or ".astype(" in code
        own = {n: _operand(columns[n], whole) for n in self.expression.variables if n in columns}
        names = {"variables": ChainMap(own, self.constants, PROVIDED, vars(builtins)), "call": self._call}
        try:
            with np.errstate(all="ignore"):
                return eval(self.expression.compiled, names)
        except (GLSError, _Memorized):
            raise
        except NotImplementedError as error:  # patsy's way to say this
            raise FormulaError(
                f"{code} cannot reach beyond its knots. Set lower_bound= and upper_bound=."
            ) from error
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
        if name.removeprefix("nan") in _SUMMARIES and np.ndim(value) == 0:
            if self.pending is not None:
                raise FormulaError(
                    f"{self.expression.code} takes a {name} over rows that are in separate partitions. "
                    "Compute it first, or use center() or standardize()."
                )
            self.memory[site] = value
        return value

    def __getstate__(self) -> dict[str, Any]:
        # Modules do not pickle, and patsy's transforms and contrasts refuse to, though their state is plain.
        constants, memory = (
            {k: _portable(v) for k, v in own.items()} for own in (self.constants, self.memory)
        )
        return {**vars(self), "constants": constants, "memory": memory, "pending": None}


def _portable(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _Module(value.__name__)
    is_patsys = hasattr(value, "memorize_chunk") or hasattr(value, "code_with_intercept")
    return _State(value) if is_patsys and not isinstance(value, type) else value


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
