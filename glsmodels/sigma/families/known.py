"""A supplied Σ: structures with no parameters."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from ...data.columns import Column, Names, any_missing
from ...data.frames import align, read, read_vector
from ...errors import SigmaError, listing
from ...linalg.arrays import Array
from ..forms.entries import Form
from ..forms.supplied import Supplied
from ..rows import Rows
from ..structure import Description, Refuse, Sources, Structure, learnt
from ..supplied import StoredMatrix, snapshot
from .components import Identity
from .variance import VarianceFunction, positive_values


@dataclass(frozen=True, eq=False, repr=False)
class Known(Structure):
    """A covariance that you supply.

    Parameters
    ----------
    values : float, str, vector or matrix
        A variance for all rows, the name of a column of variances, a vector of variances, or a
        matrix (array, DataFrame or SciPy sparse). A Series or DataFrame is matched to the data's
        index by label. A model copies the values when it is built.
    on : str, optional
        Match the labels of `values` to this column instead. A label may serve several rows.
    exact : bool, default False
        Whether `values` is Σ itself. Otherwise Σ is σ² times it, and σ² is estimated.
    singular : bool, default False
        Whether Σ may have deficient rank, or zero variances. The combinations of rows that have no
        variance then hold exactly, as constraints on the coefficients.
    """

    values: Any
    on: str | None = None
    exact: bool = False
    singular: bool = False

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __post_init__(self) -> None:
        shape: tuple[int, ...] = getattr(self.values, "shape", ())
        if len(shape) == 2 and shape[0] > shape[1] == 1:  # a column of variances
            vars(self)["values"] = self.values.squeeze()
        if self.on is not None and not isinstance(self.values, pd.Series | pd.DataFrame):
            raise SigmaError("on= matches labels, so the values must be a Series or a DataFrame.")
        if self.by is not None:
            raise SigmaError(f"Known has no parameters to vary. Write Known(...) * VarIdent({self.by!r}).")

    def expand(self, leaves: list[Structure]) -> list[tuple[int, ...]]:
        shape = self._shape
        if len(shape) > 2 or (len(shape) == 2 and shape[0] != shape[1]):
            raise SigmaError(
                f"sigma has shape {shape}. It must be a square matrix, or a flat vector of variances."
            )
        kind = _Matrix if len(shape) == 2 else Variances
        return Structure.expand(kind(self.values, self.on, self.exact, self.singular), leaves)

    @property
    def _shape(self) -> tuple[int, ...]:
        try:
            return np.shape(self.values)
        except ValueError as error:
            raise SigmaError("sigma has rows of different lengths.") from error

    def describe(self) -> Description:
        return Description("Known")

    def roles(self) -> dict[str, Names]:
        name = self.values if isinstance(self.values, str) else self.on
        return {} if name is None else {"values": name}

    @property
    def is_positional(self) -> bool:
        """Whether it knows rows by their place in the data, so that moving them changes Σ."""
        return self.on is None and bool(self._shape)

    def _positions(self, data: pd.DataFrame) -> Column:
        """The position of each row among the labels of the values."""
        labels = self.values.index
        if self.on is None:
            return Column("sigma", "int", align(labels, data, "sigma"))
        if not labels.is_unique:
            raise SigmaError(f"sigma has repeated labels: {listing(labels[labels.duplicated()])}.")
        return read(data, self.on)

    def _locate(self, column: Column) -> Array:
        if self.on is None:
            return column.values
        positions = self.values.index.get_indexer(column.labels())
        if (positions < 0).any():
            raise SigmaError(
                f"sigma has no label for {self.on} = {listing(column[positions < 0].used_levels())}. "
                f"Its labels are {listing(self.values.index)}."
            )
        return positions

    def __repr__(self) -> str:
        shape = self._shape
        what = repr(self.values)
        if shape:
            what = f"{shape[0]:,} variances" if len(shape) == 1 else f"{shape[0]:,} × {shape[1]:,} matrix"
        options = ", exact=True" * self.exact + ", singular=True" * self.singular
        return f"Known({what}{f', on={self.on!r}' * (self.on is not None)}{options})"

    __str__ = __repr__


def _unknown_for_new_rows() -> SigmaError:
    return SigmaError(
        "The model cannot know the variance of new rows, as Σ was supplied for the fitted rows only. "
        "Pass their variances to get_prediction as sigma= (or weights=). To predict conditionally, fit "
        "with a column name or Known(..., on=)."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Variances(Known, VarianceFunction):
    """One variance, a column of them, or a vector."""

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        if self.on is not None:
            return {"label": self._positions(data)}
        if isinstance(self.values, str):
            return {"values": read(data, self.values)}
        if self._shape and new:
            raise _unknown_for_new_rows()
        if self._shape:
            return {"values": read_vector(self.values, data, "sigma")}
        if np.asarray(self.values).dtype.kind not in "fiu" or not self.values > 0:
            raise SigmaError(
                "sigma must be a positive number, a column name, a vector, a matrix or a structure such as "
                f"AR1('t'), not {self.values!r}."
            )
        return {"values": Column("sigma", "float", np.full(len(data), float(self.values)))}

    def learn(self, columns: Sources) -> Self:
        return self if self.on is None else self._replace(values=self.values.astype(float).copy())

    def features(self, columns: Sources) -> dict[str, Array]:
        if self.on is None:
            return {"values": self._checked(columns["values"])}
        values = self.values.to_numpy()[self._locate(columns["label"])]
        if np.isnan(values).any():
            raise SigmaError(f"sigma is NaN for {listing(columns['label'][np.isnan(values)].used_levels())}.")
        return {"values": self._checked(Column("sigma", "float", values))}

    def _checked(self, column: Column) -> Array:
        values = column.numbers()
        if values.min() != 0:
            return positive_values(column)
        if not self.singular:
            raise SigmaError(
                f"Every variance must be positive, and {column.name} is zero in {(values == 0).sum():,} of "
                "the rows. Correct them, leave those rows out with subset=, or, if they are free of error, "
                "pass Known(..., singular=True)."
            )
        return values

    def variance(self, rows: Rows) -> Array:
        return rows.values


@dataclass(frozen=True, eq=False, repr=False)
class Weights(Variances):
    """Inverse variances, for `WLS`."""

    def expand(self, leaves: list[Structure]) -> list[tuple[int, ...]]:
        if len(self._shape) > 1:
            raise SigmaError("weights must be a vector. For a matrix, use GLS with sigma=.")
        return Structure.expand(self, leaves)

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        """As in R, a row of weight 0 is no observation: it counts in no degrees of freedom."""
        column = super().sources(data, new)["values"]
        if column.levels is None and (is_zero := column.values == 0).any():
            column = replace(column, missing=is_zero | any_missing([column], len(column)))
        return {"values": column}

    def features(self, columns: Sources) -> dict[str, Array]:
        values = columns["values"]
        name = values.name if isinstance(self.values, str) else "weights"
        return {
            "values": 1 / positive_values(Column(name, values.kind, values.values, values.levels), "weight")
        }

    def __repr__(self) -> str:
        return f"weights {self.values!r}" if isinstance(self.values, str) else "weights"

    __str__ = __repr__


@dataclass(frozen=True, eq=False, repr=False)
class _Matrix(Known):
    """A matrix. Without `on`, only the fitted rows are kept, in their order."""

    entries: StoredMatrix = learnt()

    def sources(self, data: pd.DataFrame, new: bool = False) -> dict[str, Column]:
        if new and self.on is None:
            raise _unknown_for_new_rows()
        if isinstance(self.values, pd.DataFrame):
            return {"label": self._positions(data)}
        if self._shape[0] != len(data):
            raise SigmaError(f"sigma has shape {self._shape}, and the data have {len(data)} rows.")
        return {"label": Column("sigma", "int", np.arange(len(data)))}

    def learn(self, columns: Sources) -> Self:
        values, used = self.values, self._locate(columns["label"])
        labels = pd.RangeIndex(self._shape[0])
        if isinstance(values, pd.DataFrame):
            labels, values = values.index, _square(values).to_numpy(float, na_value=np.nan)
        elif not scipy.sparse.issparse(values):
            values = np.asarray(values, float)
        if self.on is None:
            return self._replace(entries=snapshot(values, used, labels, self.singular))
        entries = snapshot(values, np.arange(len(labels)), labels, self.singular, np.unique(used))
        return self._replace(entries=entries, values=pd.DataFrame(index=labels.copy()))

    def features(self, columns: Sources) -> dict[str, Array]:
        label = columns["label"]
        position = np.arange(len(label)) if self.on is None else self._locate(label)
        return {"position": position, "group": self.entries.groups[position]}

    def check(self, rows: Rows, refuse: Refuse, is_alone: bool) -> None:
        if is_alone and self.on is not None and not self.singular:
            refuse(rows.position, "A repeated label makes Σ singular. Add + Identity(), or singular=True.")

    def form(self) -> Form:
        return Supplied(self.entries)

    def __repr__(self) -> str:
        return f"Known(matrix{', singular=True' * self.singular})"


def _square(frame: pd.DataFrame) -> pd.DataFrame:
    """A labelled matrix with its columns in the order of its rows."""
    if frame.columns.equals(frame.index):
        return frame
    rows, columns = frame.index.map(str), frame.columns.map(str)  # a CSV file's header is always text
    if not (columns.is_unique and rows.is_unique and rows.isin(columns).all()):
        raise SigmaError(
            f"sigma must have the same labels on its rows ({listing(frame.index, 3)}) and columns "
            f"({listing(frame.columns, 3)}). Read a file with index_col=0, or pass a plain array."
        )
    return frame.iloc[:, columns.get_indexer(rows)]


def as_structure(sigma: Any) -> Structure:
    """Any form of ``sigma=`` as a structure."""
    if isinstance(sigma, type) and issubclass(sigma, Structure):
        raise SigmaError(f"sigma is the class {sigma.__name__}. Call it: {sigma.__name__}(...).")
    return Identity() if sigma is None else sigma if isinstance(sigma, Structure) else Known(sigma)
