"""What every form gives, and the form of a matrix that has no other shape."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...linalg.arrays import Array
from ...linalg.factor import Factor
from ..rows import Rows


class Form(ABC):
    """One structure's matrix, at given values of its parameters. Its type does not depend on them."""

    @abstractmethod
    def cov(self, a: Rows, b: Rows) -> Array:
        """The entries between rows that broadcast, old or new."""

    def slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array | None:
        """The derivatives of those entries along `tangents`, a stack of changes in the parameter `name`.

        With None, they are found by differences.
        """
        return None


@dataclass(frozen=True)
class Entries(Form):
    """Entries that follow no pattern, from a function. `derivatives` is `Form.slopes`."""

    function: Callable[[Rows, Rows], Array]
    derivatives: Callable[[str, Array, Rows, Rows], Array | None] | None = None

    def cov(self, a: Rows, b: Rows) -> Array:
        return self.function(a, b)

    def slopes(self, name: str, tangents: Array, a: Rows, b: Rows) -> Array | None:
        return self.derivatives(name, tangents, a, b) if self.derivatives else None


class Factored(Form):
    """A form that has a factor of its own, quicker than the dense one."""

    @abstractmethod
    def layout(self, rows: Rows, noisy: bool) -> Any:
        """What `factor` needs to know of sorted rows, at any parameters; None if it cannot serve them."""

    @abstractmethod
    def factor(self, layout: Any, noise: Array | None) -> Factor:
        """Factor the matrix plus a diagonal of `noise`."""


class Smoothed(Factored):
    """One whose factor with noise has ``signal_variance()``, so that a pass predicts any number of rows."""
