"""What every part of `Results` shares."""

from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..data.design import Design
from ..data.frames import match_rows
from ..errors import DataError
from ..estimation.fit import Fit, FittedRows
from ..inference.hypotheses.uncertainty import Uncertainty
from ..inference.options import Options
from ..linalg.arrays import Array
from ..sigma.structure import Structure


class Modelled(Protocol):
    """What results ask of their model."""

    formula: str | None
    sigma: Any
    hasconst: bool | None
    structure: Structure
    _design: Design

    @property
    def exog_names(self) -> list[str]: ...

    @property
    def endog_names(self) -> str: ...

    @property
    def _names(self) -> pd.Index: ...

    def fit(self, method: str = ..., *, df: str = ...) -> Any: ...

    def _with_response(self, sample: Any) -> Any: ...

    def _updated(self, formula: Any, sigma: Any, data: Any, subset: Any, namespace: Any) -> Any: ...


class Base:
    """An immutable fit, which labels its answers if its data had labels."""

    model: Modelled
    _options: Options
    method: str
    cov_type: str
    _fit: Fit
    _uncertainty: Uncertainty

    def __init__(self, model: Modelled, fit: Fit, options: Options) -> None:
        with fit.data.head.frame.keeping():  # columns that the options name are in use too
            uncertainty = options.uncertainty(fit, [model.exog_names[j] for j in model._design.response_lags])
        vars(self).update(
            model=model,
            method=fit.method,
            cov_type=options.cov_type,
            _fit=fit,
            _options=options,
            _uncertainty=uncertainty,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("Results are immutable.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("Results are immutable.")

    @property
    def _rows(self) -> FittedRows:
        return self._fit.rows("This")

    @property
    def _is_labelled(self) -> bool:
        return self.model._design.is_labelled

    def _label(self, values: Array, *axes: pd.Index) -> Any:
        """A copy that the user is free to change."""
        if not self._is_labelled:
            return np.array(values)
        return (pd.Series if values.ndim == 1 else pd.DataFrame)(
            np.array(values), *(axis.view() for axis in axes), copy=False
        )

    def _by_name(self, values: Array) -> Any:
        return self._label(values, *[self.model._names] * values.ndim)

    def _by_row(self, function: Any, needs_groups: bool = False) -> Any:
        values = self._fit.label(function, needs_groups)
        return values if self._is_labelled else np.array(values)

    def _row_values(self, values: Any, what: str) -> Array:
        """A value for each fitted row: matched by label, or in order, with or without the dropped rows."""
        sample = self._rows.sample
        if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(sample.frame.index):
            return values.to_numpy(float)[match_rows(values.index, sample.selection.index, what)]
        values = np.asarray(values, float)
        if values.ndim not in (1, 2) or len(values) not in (sample.nobs, len(sample.frame)):
            raise DataError(f"{what} has shape {values.shape}, and the fit has {sample.nobs} rows.")
        return values if len(values) == sample.nobs else values[sample.selection.kept]

    def _coefficient_values(self, values: Any, what: str) -> Array:
        """Values with a coefficient on each place of the last axis, matched by name if they have names."""
        names = self.model._names
        labels = values.columns if isinstance(values, pd.DataFrame) else getattr(values, "index", None)
        if isinstance(labels, pd.Index) and not isinstance(labels, pd.RangeIndex):
            if not labels.isin(names).all():
                raise DataError(
                    f"{what} has the labels {list(labels)}, and the coefficients are {list(names)}."
                )
            values = values.reindex(names, axis=values.ndim - 1, fill_value=0)
        values = np.asarray(values, float)
        if values.shape[-1:] != (len(names),):
            raise DataError(f"{what} has shape {values.shape}, and the model has {len(names)} coefficients.")
        return values
