"""The functions that a formula may call without an import."""

import builtins
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import patsy
import patsy.builtins

from ..errors import FormulaError
from ..linalg.arrays import Array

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


def lag(x: Any, k: int = 1, time: Any = None, group: Any = None) -> NoReturn:
    """x, k steps earlier. Calls are computed by `Lag`, so this is reached only where they cannot be."""
    raise FormulaError("lag() and diff() take whole columns, outside any lambda, as in lag(x).")


def diff(x: Any, k: int = 1, time: Any = None, group: Any = None) -> NoReturn:
    """x less its lag."""
    lag(x)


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
    "lag": lag,
    "diff": diff,
}
CONTRASTS = {name: PROVIDED[name] for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")}
REPLACED = {id(patsy.builtins.C): Categorical, id(patsy.builtins.standardize): _standardize}


def find_function(name: str, namespace: Mapping[str, Any]) -> Callable | None:
    """The caller's own function of that name, or None if the formula language provides it."""
    own = namespace.get(name)
    if callable(own) and id(own) not in REPLACED and own is not PROVIDED.get(name):
        return own
    if name in PROVIDED or hasattr(builtins, name):
        return None
    raise FormulaError(f"There is no function {name}(). {_FROM_R.get(name, 'Import or define it first.')}")


def is_stateful(function: Any) -> bool:
    """Whether it is a transform that learns from the fitted rows, as ``center`` does."""
    return hasattr(function, "__patsy_stateful_transform__")
