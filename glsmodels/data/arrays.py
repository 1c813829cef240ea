"""A design given as arrays."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from ..linalg.arrays import Array
from .bars import Group, groups
from .coding import Block, Coding, Shape
from .columns import Column, clean
from .design import Design, absorbed_key, finite
from .frames import as_frame, has_column, has_labels, match_rows, read_labels, read_vector, unlabelled
from .rows import Columns, spread


class ArrayDesign(Design):
    """`endog` and `exog` as they are: each column is a term, and no intercept is added.

    `data` is the frame from which Σ reads its columns, and whose index labels the rows. `absorb`
    names absorbed factors among its columns, or gives their labels as vectors or a frame.
    """

    def __init__(self, endog: Any, exog: Any, data: Any, absorb: Any = None) -> None:
        endog, exog = (as_frame(a) if hasattr(a, "columns") else a for a in (endog, exog))
        data = None if data is None else as_frame(data)
        self.is_labelled = any(isinstance(a, pd.Series | pd.DataFrame) for a in (endog, exog))
        y, x = _matrix(endog, "endog"), _matrix(exog, "exog")
        if y.shape[1] != 1:
            raise DataError(f"endog has {y.shape[1]} columns. Fit one response at a time.")
        index = next((a.index for a in (endog, exog, data) if has_labels(a)), None)
        if has_labels(exog) and not exog.index.equals(index):
            x = x[match_rows(exog.index, index, "exog")]
        if has_labels(data) and not data.index.equals(index):
            data = data.iloc[match_rows(data.index, index, "data")]
        if len(x) != len(y) or (data is not None and len(data) != len(y)):
            lengths = f"endog has {len(y)} rows and exog {len(x)}"
            raise DataError(lengths + ("." if data is None else f", and data {len(data)}."))
        self.data = unlabelled(pd.DataFrame(index=range(len(y)))) if data is None else data
        if index is not None and not has_labels(self.data):
            self.data = self.data.set_axis(index)
            self.data.attrs.clear()
        self.formula, self.response = None, _names(endog, ["y"])[0]
        self._named = isinstance(exog, pd.DataFrame) or getattr(exog, "name", None) is not None
        self._name_columns(_names(exog, _default_names(x)))
        self.outside = {"endog": _column("endog", y), "exog": _column("exog", x)}
        if absorb is not None:
            factors = dict(_absorbed(absorb, self.data))
            self.absorbed = tuple(factors)
            self.outside |= {absorbed_key(group): labels for group, labels in factors.items()}

    def _name_columns(self, names: list[str]) -> None:
        if len(set(names)) < len(names):
            raise DataError(f"exog has columns with the same name: {listing(names)}.")
        blocks = tuple(Block((name,), slice(j, j + 1), {name: None}) for j, name in enumerate(names))
        self.coding, self.terms = Coding(tuple(names), blocks), tuple(block.term for block in blocks)
        self.shapes, self.levels = dict.fromkeys(names, Shape()), {}
        self.variables, self.evaluators = [], {}

    def contents(self, z: Array, variables: Columns) -> dict[str, Any]:
        """The arguments from which `restored` makes the design again, given the rows that it kept."""
        return {
            "z": z,
            "names": [*self.names, self.response],
            "absorbed": dict(zip(self.absorbed, self.absorbed_labels(variables))),
            "is_labelled": self.is_labelled,
            "is_named": self._named,
        }

    @classmethod
    def restored(
        cls,
        data: pd.DataFrame,
        kept: Array | None,
        z: Array,
        names: list[str],
        absorbed: dict[Group, Column],
        is_labelled: bool,
        is_named: bool,
    ) -> ArrayDesign:
        """The design whose values lie in the rows of the mask `kept`, and are missing in the others."""
        design = cls.__new__(cls)
        design.data, design.is_labelled, design._named = data, is_labelled, is_named
        design.formula, design.response, design.absorbed = None, names[-1], tuple(absorbed)
        design._name_columns(names[:-1])
        columns = {"endog": _column("endog", z[:, -1:]), "exog": _column("exog", z[:, :-1])}
        columns |= {absorbed_key(group): labels for group, labels in absorbed.items()}
        design.outside = columns if kept is None else {n: spread(c, kept) for n, c in columns.items()}
        return design

    def frame(self, exog: Any, data: Any) -> pd.DataFrame:
        """New rows as one frame: the design's columns under their names, then those of `data`."""
        names = self.names
        if isinstance(exog, pd.Series) and set(names) <= set(exog.index.map(str)):
            exog = exog.to_frame().T.infer_objects()
        if hasattr(exog, "columns") or isinstance(exog, dict):
            rows = as_frame(exog).rename(columns=str)
            if not self._named and len(rows.columns) == len(names) and set(rows.columns) != set(names):
                rows = rows.set_axis(names, axis=1)
        else:
            x = _matrix(exog, "exog")
            x = x.T if np.ndim(exog) == 1 and len(names) > 1 else x
            if x.shape[1] != len(names):
                raise DataError(f"The new rows have {x.shape[1]} columns, and the model has {len(names)}.")
            index = exog.index if isinstance(exog, pd.Series) and len(names) == 1 else None
            rows = pd.DataFrame(x, index, names, copy=False)
        if data is None:
            return rows
        data = as_frame(data)
        if len(data) != len(rows):
            raise DataError(f"There are {len(rows)} new rows, and data has {len(data)}.")
        if has_labels(exog) and has_labels(data):
            data = data.iloc[match_rows(data.index, rows.index, "data")]
        return pd.concat([rows, data.drop(columns=names, errors="ignore").set_axis(rows.index)], axis=1)

    def read(
        self, data: pd.DataFrame, new: bool = False, structures: Sequence[Any] | None = None
    ) -> dict[str, Column]:
        if not new:
            columns, self.outside = self.outside, {}
            del self.data  # the selection keeps what is in use of it
            return columns
        if absent := [name for name in self.names if name not in data.columns]:
            raise DataError(f"The new rows lack the columns {listing(absent)}.")
        return {"exog": _column("exog", _matrix(data[self.names], "exog"))} | self._read_absorbed(data)

    def matrix(self, columns: Columns, index: pd.Index, response: bool = True) -> Array:
        x = columns["exog"].values
        out = np.empty((len(x), x.shape[1] + response), order="F")
        for start in range(0, len(x), 2048):  # a transposing copy is several times faster in cache
            out[start : start + 2048, : x.shape[1]] = x[start : start + 2048]
        finite(out[:, : x.shape[1]], "exog", index)
        if response:
            out[:, -1:] = finite(columns["endog"].values, "endog", index)
        return out

    def require_rowwise(self, columns: Columns, size: int, factors: Iterable[str]) -> None:
        pass

    def snapshot(self, columns: Columns) -> dict[str, Column]:
        return {key: columns[key] for key in map(absorbed_key, self.absorbed)}  # the matrix is the rest


def _absorbed(absorb: Any, data: pd.DataFrame) -> Iterator[tuple[Group, Column]]:
    """Each factor's names and labels. Vectors without a name are called absorb1, absorb2, …"""
    if hasattr(absorb, "columns") or isinstance(absorb, dict):
        frame = as_frame(absorb)
        absorb = [series if has_labels(frame) else pd.Index(series) for _, series in frame.items()]
    elif isinstance(absorb, np.ndarray) and absorb.ndim == 2:
        absorb = list(absorb.T)
    elif not isinstance(absorb, list | tuple) or (len(absorb) == len(data) and np.isscalar(absorb[0])):
        absorb = [absorb]
    taken = set()
    for number, factor in enumerate(absorb, 1):
        if isinstance(factor, str | int):
            is_name = has_column(data, factor) or not re.search(r"[+:/]", str(factor))
            for group in [(factor,)] if is_name else groups(str(factor)):
                yield tuple(map(str, group)), read_labels(data, group)
        else:
            name = getattr(factor, "name", None)
            name = name if isinstance(name, str) and name and name not in taken else f"absorb{number}"
            taken.add(name)
            yield (name,), read_vector(factor, data, name)


def _matrix(values: Any, what: str) -> Array:
    if hasattr(values, "toarray"):
        values = values.toarray()
    if np.ndim(values) not in (1, 2):
        raise DataError(f"{what} must be a vector or a matrix. For a formula, use from_formula.")
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values.astype(float, copy=False).reshape(len(values), -1 if values.size else 1)
    frame = pd.DataFrame(values if np.ndim(values) == 2 else pd.Series(values))
    if all(dtype == np.float64 for dtype in frame.dtypes):
        return frame.to_numpy()
    out = np.full(frame.shape, np.nan, order="F")
    for target, (name, series) in zip(out.T, frame.items()):
        column = clean(series, name if isinstance(name, str) else f"Column {name} of {what}")
        known = slice(None) if column.missing is None else ~column.missing
        target[known] = column[known].numbers()
    return out


def _column(name: str, matrix: Array) -> Column:
    has_gaps = np.isnan(matrix.min(initial=0))
    return Column(name, "float", matrix, None, np.isnan(matrix.min(axis=1)) if has_gaps else None)


def _names(values: Any, default: list[str]) -> list[str]:
    if isinstance(values, pd.DataFrame):
        return [str(name) for name in values.columns]
    return [str(values.name)] if isinstance(values, pd.Series) and values.name is not None else default


def _default_names(x: Array) -> list[str]:
    """statsmodels' names: const, x1, x2, …"""
    head = x[:8]
    likely = np.flatnonzero((head == head[:1]).all(axis=0) & head.any(axis=0))
    constant = next((j for j in likely if np.nanmin(x[:, j]) == np.nanmax(x[:, j])), None)
    names = [f"x{j + 1}" for j in range(x.shape[1] - (constant is not None))]
    if constant is not None:
        names.insert(constant, "const")
    return names
