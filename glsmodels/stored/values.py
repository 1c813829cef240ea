"""Values as JSON with arrays beside it. Only the types named here are ever built from a file."""

import datetime
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from decimal import Decimal
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ..data.areas import Areas, read_areas
from ..data.columns import Column
from ..data.newick import read_tree
from ..data.provided import CONTRASTS
from ..data.trees import Tree
from ..errors import StorageError
from ..linalg.arrays import Array
from ..sigma.structure import Structure

MODULES = {"numpy": np, "pandas": pd}
_ZONE = re.compile(r"(?!dateutil)[A-Za-z][\w+:-]*(/[\w+-]+)*")


class Writer:
    """Turns values into JSON. What JSON lacks becomes an object with one key, which names its type."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def __call__(self, value: Any, name: str | None = None) -> Any:
        """The value; or, if it cannot be stored, the `name` under which `load` must be given it."""
        if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.timedelta64):
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": [str(value)]}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufmM" and not np.ma.is_masked(value):
            self.arrays.append(np.asarray(value))
            return {"array": [f"{len(self.arrays) - 1}.npy"]}
        if found := _collection(value) or _scalar(value) or _specification(value):
            return {found[0]: [self(part) for part in found[1:]]}
        if name := name or getattr(value, "__name__", None):
            return {"given": [name]}
        raise StorageError(
            f"The model holds a {type(value).__name__}, which cannot be stored: {value!r:.80}."
        )


def _collection(value: Any) -> tuple | None:
    match value:
        case tuple():
            return "tuple", *value
        case set() | frozenset():
            return "set", *sorted(value, key=repr)
        case range():
            return "range", value.start, value.stop, value.step
        case Mapping():
            return "dict", *map(list, value.items())
        case np.ndarray():
            return "objects", list(value.shape), value.ravel().tolist()
        case pd.Index():
            return *_index(value), list(value.names)
        case pd.Series():
            return "series", pd.Index(value, tupleize_cols=False), value.index, value.name
        case pd.DataFrame() if all(dtype == np.float64 for dtype in value.dtypes):
            return "matrix", value.to_numpy(), value.index, value.columns
        case pd.DataFrame():
            columns = [pd.Index(series, tupleize_cols=False) for _, series in value.items()]
            return "frame", columns, value.index, value.columns
        case pd.api.extensions.ExtensionArray():
            return _collection(pd.Index(value))
        case Column(name, kind, values, levels, missing, original, precision):
            return "column", name, kind, values, levels, missing, original, precision and precision.__name__
    if hasattr(value, "tocsr"):
        matrix = scipy.sparse.csr_array(value)
        return "sparse", matrix.data, matrix.indices, matrix.indptr, matrix.shape
    return None


def _index(index: pd.Index) -> tuple:
    match index:
        case pd.RangeIndex():
            return "range index", index.start, index.stop, index.step
        case pd.MultiIndex():
            return "multi index", list(index.levels), list(index.codes)
        case pd.CategoricalIndex():
            return "category index", index.codes, index.categories, index.ordered
        case pd.IntervalIndex():
            return "interval index", index.left, index.right, index.closed
        case pd.PeriodIndex():
            return "period index", index.asi8, index.freqstr
        case pd.DatetimeIndex():
            return "date index", index.asi8.view(f"M8[{index.unit}]"), _zone(index.tz)
    if isinstance(index.dtype, np.dtype):
        return "index", index.to_numpy()
    return "index", index.tolist()


def _zone(zone: Any) -> str | None:
    if zone is None:
        return None
    name = getattr(zone, "key", None) or str(zone)
    if not _ZONE.fullmatch(name):
        raise StorageError(f"The time zone {name} has no name to store. Convert it: .dt.tz_convert('UTC').")
    return name


def _scalar(value: Any) -> tuple | None:
    if value is pd.NA or value is pd.NaT:
        return ("NA" if value is pd.NA else "NaT",)
    match value:
        case Decimal():
            return "decimal", str(value)
        case datetime.datetime() | np.datetime64():
            stamp = pd.Timestamp(value)
            return "timestamp", stamp.isoformat(), _zone(stamp.tz)
        case datetime.date() | datetime.time():
            return type(value).__name__, value.isoformat()
        case datetime.timedelta() | np.timedelta64():
            return "timedelta", pd.Timedelta(value).isoformat()
        case pd.Period():
            return "period", value.ordinal, value.freqstr
        case pd.Interval():
            return "interval", value.left, value.right, value.closed
        case pd.offsets.BaseOffset():
            return "offset", value.freqstr
    return None


def _specification(value: Any) -> tuple | None:
    name = type(value).__name__
    match value:
        case Structure():
            arguments = {item.name: getattr(value, item.name) for item in fields(value) if item.init}
            return "structure" if type(value) in _structures() else "own structure", name, arguments
        case Tree():
            return "tree", value.parent, value.length, value.labels.tolist()
        case Areas():
            return "areas", value.weights, value.labels if value.is_labelled else None
        case ModuleType() if value in MODULES.values():
            return "module", value.__name__
    return ("contrast", name, vars(value)) if type(value) in CONTRASTS.values() else None


def _structures(base: type = Structure) -> Iterator[type]:
    """The package's own structures."""
    kind: type
    for kind in base.__subclasses__():
        if kind.__module__.startswith("glsmodels.sigma."):
            yield from (kind, *_structures(kind))


class Reader:
    """Builds values from what `Writer` wrote. `given` has the user's functions and structures, by name."""

    def __init__(self, arrays: Mapping[str, Array], given: Mapping[str, Any]) -> None:
        self._given = given
        self._builders: dict[str, Callable[..., Any]] = _BUILDERS | {
            "array": arrays.__getitem__,
            "given": self.given,
            "own structure": self._own_structure,
        }

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, parts),) = value.items()
        return self._builders[kind](*map(self, parts))

    def given(self, name: str) -> Any:
        if name not in self._given:
            raise StorageError(
                f"The fit uses your own {name}, and a stored fit holds no code. "
                f"Pass it by name: load(path, functions={{{name!r}: ...}})."
            )
        return self._given[name]

    def _own_structure(self, name: str, arguments: dict[str, Any]) -> Structure:
        kind = self.given(name)
        if not (isinstance(kind, type) and issubclass(kind, Structure)):
            raise StorageError(f"functions[{name!r}] must be the class of that structure, not {kind!r}.")
        return _structure(kind, arguments)


def _structure(kind: type, arguments: dict[str, Any]) -> Structure:
    if kind.__name__ == "Phylogenetic" and not isinstance(arguments["tree"], Tree):
        raise ValueError("a tree is given as a path")  # a file must not make the loader open others
    return kind(**arguments)


def _tree(parent: Array, length: Array, labels: list) -> Tree:
    """In the shape of a Biopython tree, so that the reader of trees checks it."""
    nodes = [SimpleNamespace(clades=[], branch_length=b, name=name) for b, name in zip(length, labels)]
    if not ((parent >= 0) & (parent < np.arange(len(nodes))))[1:].all():
        raise ValueError("the nodes of a tree are not in preorder")
    for node, above in zip(nodes[1:], parent[1:].tolist()):
        nodes[above].clades.append(node)
    return read_tree(SimpleNamespace(root=nodes[0]))


def _areas(weights: Any, labels: pd.Index | None) -> Areas:
    areas = read_areas(weights)
    return areas if labels is None else Areas(areas.weights, labels, True)


def _sparse(data: Array, indices: Array, starts: Array, shape: tuple[int, int]) -> Any:
    matrix = scipy.sparse.csr_array((data, indices, starts), shape)
    matrix.check_format()  # compiled code would follow a bad index out of the array
    return matrix


def _objects(shape: list[int], items: list) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _column(name: str, kind: Any, values: Any, *others: Any) -> Column:
    levels, missing, original, precision = others
    narrow = {None: None, "float16": np.float16, "float32": np.float32}[precision]
    return Column(name, kind, values, levels, missing, original, narrow)


def _in_zone(dates: Any, zone: str | None) -> Any:
    if zone is None:
        return dates
    return (dates.tz_localize("UTC") if dates.tz is None else dates).tz_convert(_zone(zone))


def _named(build: Callable[..., pd.Index]) -> Callable[..., pd.Index]:
    return lambda *parts: build(*parts[:-1]).set_names(parts[-1])


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "range": range,
    "dict": lambda *items: dict(items),
    "objects": _objects,
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "matrix": pd.DataFrame,
    "frame": lambda own, index, names: pd.DataFrame(dict(enumerate(own)), index).set_axis(names, axis=1),
    "column": _column,
    "sparse": _sparse,
    "index": _named(lambda values: pd.Index(values, getattr(values, "dtype", None), tupleize_cols=False)),
    "range index": _named(pd.RangeIndex),
    "multi index": _named(pd.MultiIndex),
    "category index": _named(lambda *parts: pd.Index(pd.Categorical.from_codes(*parts))),
    "interval index": _named(pd.IntervalIndex.from_arrays),
    "period index": _named(lambda ordinals, freq: pd.PeriodIndex.from_ordinals(ordinals, freq=freq)),
    "date index": _named(lambda dates, zone: _in_zone(pd.DatetimeIndex(dates), zone)),
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "decimal": Decimal,
    "timestamp": lambda text, zone: _in_zone(pd.Timestamp(text), zone),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": pd.Timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": pd.Interval,
    "offset": pd.tseries.frequencies.to_offset,
    "structure": lambda name, given: _structure({k.__name__: k for k in _structures()}[name], given),
    "tree": _tree,
    "areas": _areas,
    "module": MODULES.__getitem__,
    "contrast": lambda name, arguments: CONTRASTS[name](**arguments),
}
