"""Loading a stored fit."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .data.arrays import ArrayDesign
from .data.design import Design
from .data.equations import SystemDesign
from .data.formula import parse
from .data.kept import KeptFrame
from .data.rows import Rows
from .errors import LimitError, OptionError, StorageError, within_memory
from .estimation.estimators import fit_at
from .inference.options import Options
from .model import GLS, OLS, WLS, Model
from .results import Results
from .sigma.families.effects import with_designs, with_terms
from .sigma.families.known import as_structure
from .sigma.structure import Structure
from .stored import archive
from .stored.description import RECORD, designs_of, own_names, vet
from .stored.values import Reader
from .system import SUR

_MODELS = {kind.__name__: kind for kind in (Model, GLS, WLS, OLS, SUR)}


def load(path: str | os.PathLike, functions: Mapping[str, Any] | Iterable[Any] | None = None) -> Results:
    """Read a fit that `Results.save` wrote. Nothing is searched for again, and no code in the file runs.

    Parameters
    ----------
    path : str or path
    functions : dict or list, optional
        Your own functions, objects and structure classes that the fit uses: by name, or in a list
        if they have those names.

    Returns
    -------
    Results

    Raises
    ------
    StorageError
        If the file is cut short, altered or from a later version, or needs a function that is not given.
    """
    given = _by_name(functions)
    description, arrays = archive.read(path)
    try:
        return _restore(description, Reader(arrays, given))
    except StorageError, LimitError:
        raise
    except Exception as error:  # its checksum holds, so another program wrote it
        raise StorageError(f"{path} does not describe a fit: {type(error).__name__}: {error}") from error


def _by_name(functions: Any) -> Mapping[str, Any]:
    if isinstance(functions, Mapping | None):
        return functions or {}
    if not isinstance(functions, list | tuple) or not all(hasattr(own, "__name__") for own in functions):
        raise OptionError("functions must be a dict by name, as in functions={'logit': logit}, or a list.")
    return {own.__name__: own for own in functions}


@within_memory("Loading the fit")
def _restore(description: dict[str, Any], reader: Reader) -> Results:
    spec, data, options, found, estimates, namespace = (
        {key: reader(value) for key, value in description[section].items()}
        for section in ("model", "data", "options", "fit", "estimates", "namespace")
    )
    model = _model(spec, data, namespace, own_names(description["namespace"]))
    fit = fit_at(model._data, found["method"], found["theta"], model._constraints)
    fit = replace(fit, **{name: found[name] for name in RECORD})
    results = model._results(model, fit, Options(**options))
    _require_estimates(results, estimates)
    return results


def _model(spec: dict[str, Any], data: dict[str, Any], namespace: dict[str, Any], own: list[str]) -> Model:
    frame = KeptFrame.holding(data["columns"], data["index"], data["is_labelled"])
    design: Any
    if "arrays" in spec:
        design = ArrayDesign.restored(frame, data["kept"], **spec["arrays"])
    elif isinstance(spec["formula"], dict):
        design = SystemDesign(spec["formula"], frame, namespace)
    else:
        design = Design(parse(spec["formula"], frame.columns), frame, namespace)
    leaves: list[Structure] = []
    with_designs(with_terms(as_structure(spec["sigma"]), design.random), frame, namespace).expand(leaves)
    vet(designs_of(design, leaves), frame, namespace, own)
    model = object.__new__(_MODELS[spec["class"]])
    with frame.keeping():
        if "taught" in spec and not np.array_equal(spec["taught"], data["kept"]):
            rows = slice(None) if spec["taught"] is None else spec["taught"]
            taught = Rows(design.read(frame, structures=leaves), frame.index).take(rows)
            design.matrix(taught.columns, taught.index)
        model._build(design, frame, spec["sigma"], data["kept"], spec["missing"], namespace)
    sample: Any = model._data
    vars(sample.selection).update(
        wanted=data["subset"], dropped=data["dropped"], incomplete=data["incomplete"]
    )
    if spec["response"] is not None:
        model._data, model._is_refitted = sample.with_response(spec["response"]), True
    model.hasconst, model._constraints = spec["hasconst"], spec["constraints"]
    return model


def _require_estimates(results: Results, stored: dict[str, Any]) -> None:
    """The estimates are computed anew at the stored θ. They differ if the model is not the one saved."""
    params, errors = np.array(stored["params"], float), np.nan_to_num(stored["bse"], posinf=0)
    slack = 1e-3 * errors + 1e-9 * np.nan_to_num(abs(params)).max(initial=0)
    if not (
        results.model.exog_names == stored["names"]
        and np.isclose(results.params, params, 1e-7, slack, equal_nan=True).all()
        and np.isclose(results.llf, stored["llf"], 1e-7, 1e-4, equal_nan=True)
    ):
        raise StorageError(
            "The stored model does not give the stored estimates. If you pass functions or structures of "
            "your own, they must be the ones that it was fitted with."
        )
