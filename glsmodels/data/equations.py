"""The formulas of a system of equations, read on the rows that are complete in all of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..errors import FormulaError, listing
from ..linalg.arrays import Array
from .coding import Block, Coding
from .design import Design
from .formula import parse
from .kept import KeptFrame
from .rows import Columns
from .selection import Reader, Selection

#: The columns that tell Σ the equation of a stacked row, and the row of the data that it came from.
EQUATION, RECORD = "system's equation", "system's row"


class SystemDesign:
    """A design for each equation. Side by side, their columns are the system's coefficients."""

    is_labelled = True
    absorbed, random = (), ()

    def __init__(self, formulas: Any, data: pd.DataFrame, namespace: Mapping[str, Any]) -> None:
        if not isinstance(formulas, Mapping) or len(formulas) < 2:
            raise FormulaError(
                "A system needs a dict of two or more formulas by name, as in "
                "{'demand': 'q ~ price + income', 'supply': 'q ~ price + cost'}."
            )
        self.equations = pd.Index([str(name) for name in formulas])
        self.designs = [Design(parse(text, data.columns), data, namespace) for text in formulas.values()]
        for name, design in zip(self.equations, self.designs):
            if design.absorbed or design.random:
                raise FormulaError(
                    f"The equation {name!r} has a |. In a system, write a factor's effects as C(firm), or "
                    "share random ones among the equations with sigma=RandomIntercept('firm') + Identity()."
                )
        self.formula = "; ".join(f"{name}: {own.formula}" for name, own in zip(self.equations, self.designs))
        self.response = ", ".join(design.response for design in self.designs)

    @property
    def namespace(self) -> dict[str, Any]:
        return {name: value for design in self.designs for name, value in design.namespace.items()}

    def select(
        self, structures: Sequence[Reader], data: pd.DataFrame, subset: Any, missing: str
    ) -> list[Selection]:
        """Each equation's variables, on the rows that no equation loses."""
        with KeptFrame.of(data).keeping() as frame:
            own = [Selection.of(design, structures, frame, subset, missing) for design in self.designs]
            if not any(selection.dropped for selection in own):
                return own
            uses = np.zeros(len(data), int)
            for selection in own:
                uses[slice(None) if selection.kept is None else selection.kept] += 1
            common = [Selection.of(d, structures, frame, uses == len(own), missing) for d in self.designs]
        dropped = len(own[0].index) + own[0].dropped - len(common[0].index)
        incomplete = list(dict.fromkeys(*selection.incomplete for selection in own))
        return [replace(s, dropped=dropped, incomplete=incomplete, wanted=own[0].wanted) for s in common]

    def table(self, selections: list[Selection]) -> tuple[Array, list[Array]]:
        """The distinct columns of all equations, and where each equation's [X y] is among them."""
        columns: dict[str | int, Array] = {}
        places = []
        for i, (design, selection) in enumerate(zip(self.designs, selections)):
            z = design.matrix(selection.variables, selection.index)
            keys: list[str | int] = [*design.names, i]
            columns |= {key: column for key, column in zip(keys, z.T) if key not in columns}
            position = dict(zip(columns, range(len(columns))))
            places.append(np.array([position[key] for key in keys]))
        self._name_coefficients()
        self.variables = [selection.variables for selection in selections]
        return np.array(list(columns.values())).T, places

    def _name_coefficients(self) -> None:
        widths = accumulate((len(design.names) for design in self.designs), initial=0)
        #: The coefficients of each equation.
        self.slices = [slice(*ends) for ends in pairwise(widths)]
        self.names, blocks = [], []
        for name, design, own in zip(self.equations, self.designs, self.slices):
            self.names += [f"{name}_{column}" for column in design.names]
            for block in design.coding.blocks:
                columns = slice(own.start + block.columns.start, own.start + block.columns.stop)
                blocks.append(Block((f"{name}_{':'.join(block.term) or 'Intercept'}",), columns, {}))
        if (repeated := pd.Index(self.names).duplicated()).any():
            shared = listing(pd.Index(self.names)[repeated])
            raise FormulaError(f"Two equations give a coefficient the name {shared}. Rename an equation.")
        self.coding = Coding(tuple(self.names), tuple(blocks))
        self.terms = tuple(dict.fromkeys(block.term for block in blocks))

    @property
    def response_lags(self) -> dict[int, int | None]:
        """The columns of X that hold other rows' responses of their own equation."""
        return {
            own.start + column: steps
            for design, own in zip(self.designs, self.slices)
            for column, steps in design.response_lags.items()
        }

    @property
    def intercepts(self) -> list[int]:
        """The positions of the equations' intercepts."""
        return [own.start for design, own in zip(self.designs, self.slices) if () in design.terms]


class EquationDesign:
    """One equation's design, which codes new rows with zeros for the other equations' coefficients."""

    def __init__(self, system: SystemDesign, position: int, size: int) -> None:
        self._design, self._position = system.designs[position], position
        self.names, self._columns = system.names, system.slices[position]
        self._variables, self._size = system.variables[position], size

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_design"), name)

    def require_rowwise(self, columns: Columns, size: int, factors: Iterable[str]) -> None:
        self._design.require_rowwise(self._variables, self._size, factors)

    def frame(self, exog: Any, data: Any) -> pd.DataFrame:
        return self._design.frame(exog, data).assign(**{EQUATION: self._position, RECORD: -1})

    def matrix(self, columns: Columns, index: pd.Index, response: bool) -> Array:
        x = np.zeros((len(index), len(self.names)))
        x[:, self._columns] = self._design.matrix(columns, index, response)
        return x
