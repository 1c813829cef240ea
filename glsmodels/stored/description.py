"""What is stored of a fit: its specification, the columns in use and the estimates, but no derived state."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from ..data.arrays import ArrayDesign
from ..data.design import Design
from ..data.frames import has_labels
from ..data.kept import KeptFrame
from ..estimation.fit import Fit
from ..estimation.sample import Sample
from ..inference.options import Options
from ..linalg.arrays import Array
from .archive import Location, write
from .supplied import as_fitted
from .values import Writer
from .vetting import Vetting

#: The fields of a `Fit` that record its search, and so do not follow from θ.
RECORD = ("converged", "iterations", "flags", "used_simplex")


def save(path: Location, model: Any, fit: Fit, options: Options, estimates: Mapping[str, Any]) -> None:
    """Write a fit. `estimates` are for the loader to check, and for any reader of JSON."""
    sample, writer = fit.data.whole("save()"), Writer()
    selection, designs = sample.selection, designs_of(model._design, sample.covariance.structures)
    namespace = {name: value for design in designs for name, value in design.namespace.items()}
    stored = {name: writer(value, name) for name, value in namespace.items()}
    vet(designs, selection.frame, namespace, own_names(stored))
    sections = {
        "model": {
            "class": next(c.__name__ for c in type(model).__mro__ if c.__module__.startswith("glsmodels.")),
            **_mean(model._design, sample),
            "sigma": as_fitted(model.sigma, sample),
            "constraints": fit.mean.constraints,
            "missing": model._missing,
            "hasconst": model.hasconst,
            "response": sample.residual(np.zeros(len(model.exog_names))) if model._is_refitted else None,
        },
        "data": {
            "columns": selection.frame.copies,
            "index": selection.frame.index,
            "is_labelled": has_labels(selection.frame),
            "kept": _mask(selection.kept, len(selection.frame)),
            "subset": selection.wanted,
            "dropped": selection.dropped,
            "incomplete": selection.incomplete,
        },
        "options": {item.name: getattr(options, item.name) for item in fields(options)},
        "fit": {"method": fit.method, "theta": fit.theta} | {name: getattr(fit, name) for name in RECORD},
        "estimates": estimates,
    }
    description = {name: {key: writer(v) for key, v in own.items()} for name, own in sections.items()}
    write(path, description | {"namespace": stored}, writer.arrays)


def _mean(design: Any, sample: Sample) -> dict[str, Any]:
    if isinstance(design, ArrayDesign):
        return {"arrays": design.contents(sample.z, sample.selection.variables)}
    if isinstance(design, Design):
        return {"formula": design.formula, "taught": _mask(design.taught, len(sample.frame))}
    return {"formula": {name: own.formula for name, own in zip(design.equations, design.designs)}}


def _mask(rows: Array | None, size: int) -> Array | None:
    return None if rows is None else np.bincount(rows, minlength=size) > 0


def own_names(stored: Mapping[str, Any]) -> list[str]:
    """The names in a stored namespace whose values the user must give."""
    return [name for name, value in stored.items() if isinstance(value, dict) and "given" in value]


def designs_of(mean: Any, structures: Iterable[Any]) -> list[Design]:
    """Every formula of a model: its mean's, or its equations', and those of its random terms."""
    designs = [*getattr(mean, "designs", [mean]), *(getattr(s, "design", None) for s in structures)]
    return [design for design in designs if isinstance(design, Design) and design.formula is not None]


def vet(designs: list[Design], frame: KeptFrame, namespace: Mapping[str, Any], own: list[str]) -> None:
    """Refuse formulas that a stored fit may not have."""
    vetting = Vetting({*frame.columns, *frame.index.names}, namespace, own)
    for code in (*design.evaluators for design in designs):
        vetting.require(code)
