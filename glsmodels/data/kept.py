"""The frame that a fit keeps."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from ..errors import DataError
from .arithmetic import operand
from .columns import Column
from .frames import has_column, has_labels, read, read_numeric, unlabelled


class KeptFrame(pd.DataFrame):
    """A shallow copy of the user's frame, from which `read` gives the fit's own copy of a column in use.

    Only those columns are pickled.
    """

    # Without these defaults, pandas would take the attributes for columns.
    copies: Any = None
    #: Copies that are not yet in use: read ahead, or those of the fit whose frame this one was made from.
    spare: Any = None
    is_keeping = False
    #: The user's own frame, until the model has been read: pandas takes columns from a subclass slowly.
    origin: Any = None
    #: Whether it still has the columns that are not in use.
    is_whole = True

    @classmethod
    def of(cls, data: pd.DataFrame, expected: int = 0) -> KeptFrame:
        """A frame with nothing in use yet; or the same one, while a model is being read from it.

        At least `expected` columns are about to be read.
        """
        if isinstance(data, KeptFrame) and data.is_keeping:
            return data
        frame = cls(data, copy=False)
        frame.copies, frame.origin = {}, data
        if isinstance(data, KeptFrame):
            frame.spare, frame.is_whole = data.spare | data.copies, data.is_whole
        else:
            frame.spare = read_numeric(data) if expected > 2 else {}
        return frame if has_labels(data) else unlabelled(frame)

    @classmethod
    def holding(cls, copies: dict[Hashable, Column], index: pd.Index, is_labelled: bool) -> KeptFrame:
        """A frame of these columns alone."""
        frame = cls.of(pd.DataFrame(_series(copies, index), index, copy=False))
        frame.copies, frame.is_whole = copies, False
        return frame if is_labelled else unlabelled(frame)

    @contextmanager
    def keeping(self) -> Iterator[KeptFrame]:
        """Count the columns that are read meanwhile as in use."""
        before, self.is_keeping = self.is_keeping, True
        try:
            yield self
        finally:
            self.is_keeping, self.origin = before, self.origin if before else None

    def __reduce__(self) -> tuple:
        return KeptFrame.holding, (self.copies, self.index, has_labels(self))


def _series(copies: dict[Hashable, Column], index: pd.Index) -> dict[Hashable, Any]:
    values = {}
    for name, column in copies.items():
        if column.kind == "int" and column.missing is not None:
            values[name] = pd.arrays.IntegerArray(column.values, column.missing, copy=True)
        elif name not in index.names:
            values[name] = operand(column, pd.RangeIndex(len(index))).array
    return values


_read_afresh = read.dispatch(pd.DataFrame)


@read.register
def _read(data: KeptFrame, name: Hashable) -> Column:
    if not isinstance(name, Hashable):
        return _read_afresh(data, name)
    column = data.copies.get(name) or data.spare.get(name)
    if column is None:
        if not data.is_whole and not has_column(data, name):
            raise DataError(
                f"A fit that was pickled or saved keeps only the columns that it uses, and {name!r} is not "
                "among them. Pass its values in place of its name."
            )
        column = _read_afresh(data if data.origin is None else data.origin, name)
    if data.is_keeping:
        data.copies[name] = column
    return column
