"""Models that differ from another in their response, formula, Σ or data."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from .data.design import Design
from .data.evaluator import caller_namespace
from .data.formula import parse
from .data.frames import as_frame
from .data.partitions import is_partitioned, schema
from .data.revisions import reselected, revised
from .errors import DataError, FormulaError, OptionError, listing
from .estimation.mean import Constraints
from .estimation.partitioned import Partitions
from .estimation.sample import Dataset, Sample
from .results.refits import SAME
from .results.selection import ranking
from .sigma.covariance import Covariance
from .sigma.families.effects import with_designs, with_terms
from .sigma.families.known import as_structure
from .sigma.structure import Structure


class Variants:
    sigma: Any
    structure: Structure
    fit: Callable[..., Any]
    _build: Callable[..., None]
    _data: Dataset
    _design: Design
    _constraints: Constraints | None
    _missing = "drop"
    #: Whether the response is one that `Results.refit` was given, and not the data's.
    _is_refitted = False

    def select_sigma(
        self, candidates: Iterable[Any] | Mapping[Any, Any], criterion: str = "aicc", **options: Any
    ) -> pd.DataFrame:
        """Fit each of several Σ's to this model's mean and rows, and rank them.

        Parameters
        ----------
        candidates : list or dict
            Anything that ``sigma`` takes. Random terms of the formula are added to each. A dict's keys
            label the rows.
        criterion : {"aicc", "aic", "bic", "aic_reml", "bic_reml"}
            The first three come from ``llf``, which ``method="ml"`` maximises.
        **options
            As for `fit`.

        Returns
        -------
        DataFrame
            Best first: ``sigma, llf, aic, aicc, bic``, Akaike's ``weight`` under the criterion, the
            ``results``, and the ``reason`` why a fit failed or needs a second look. A failure has NaN.
        """
        namespace, progress = caller_namespace(0, depth=1), options.pop("progress", None)
        return ranking(partial(self._fit_candidate, namespace, options), candidates, criterion, progress)

    def _fit_candidate(self, namespace: Mapping[str, Any], options: dict[str, Any], sigma: Any) -> Any:
        if self._shares_design:
            model = self._with_sigma(sigma, namespace)
        else:
            model = self._updated(None, sigma, None, SAME, namespace)
        here, there = (own._data.head.selection for own in (self, model))
        if model._data.nobs != self._data.nobs or (
            self._data.head is self._data and not here.index.equals(there.index)
        ):
            lacking = there.incomplete or here.incomplete
            raise DataError(
                f"It uses other rows ({model._data.nobs:,} for {self._data.nobs:,}), so its likelihood "
                f"cannot be compared. First drop those that lack {listing(lacking)}."
            )
        return model.fit(**options, progress=False)

    @property
    def _shares_design(self) -> bool:
        """Whether X stays as it is under another Σ. Lags do not, as they follow Σ's time."""
        is_plain = isinstance(self._data, Sample) and self._data.records is None
        return is_plain and not (self._design.formula and self._design.lagged)

    def _general(self) -> type:
        """The class of this model once it has another Σ."""
        return type(self)

    def _copy(self, has_own_sigma: bool = True) -> Self:
        """Without what it has worked out for itself."""
        kind = type(self) if has_own_sigma else self._general()
        model: Self = object.__new__(kind)
        for name, value in vars(self).items():
            if not isinstance(getattr(kind, name, None), cached_property):
                vars(model)[name] = value
        return model

    def _with_response(self, sample: Sample) -> Self:
        model = self._copy()
        model._data, model._is_refitted = sample, True
        return model

    def _with_sigma(self, sigma: Any, namespace: Mapping[str, Any]) -> Self:
        """The same [X y], on those of its rows that have the columns of `sigma`."""
        model, sample = self._copy(has_own_sigma=False), self._data.head
        model.sigma, model.structure = sigma, with_terms(as_structure(sigma), self._design.random)
        structures: list[Structure] = []
        products = with_designs(model.structure, sample.frame, self._names_for(namespace)).expand(structures)
        selection, rows = reselected(sample.selection, self._design, structures, self._missing)
        selection.require_rows()
        z = sample.z if len(rows) == sample.nobs else np.asfortranarray(sample.z[rows])
        model._data = Sample.of(z, selection, Covariance(structures, products, selection.columns, z[:, -1]))
        return model

    def _updated(
        self, formula: Any, sigma: Any, data: Any, subset: Any, namespace: Mapping[str, Any]
    ) -> Self:
        is_sigma_alone = formula is None and data is None and subset is SAME
        if self._design.formula is None or (self._is_refitted and data is None):
            if not (is_sigma_alone and self._shares_design):
                cause = "came from refit()" if self._design.formula else "and design are arrays"
                raise OptionError(
                    f"This model's response {cause}, which update() cannot read again. Build a new model."
                )
            return self if sigma is SAME else self._with_sigma(sigma, namespace)
        data, subset = self._source(data, subset)
        model, namespace = self._copy(has_own_sigma=sigma is SAME), self._names_for(namespace)
        design = self._redesign(formula, schema(data), namespace)
        model._build(
            design, data, self._own_sigma() if sigma is SAME else sigma, subset, self._missing, namespace
        )
        model.sigma, model._is_refitted = self.sigma if sigma is SAME else sigma, False
        if self._constraints is not None:
            model._constraints = _by_name(self._constraints, self._design.names, design.names)
        return model

    def _redesign(self, formula: Any, columns: pd.DataFrame, namespace: Mapping[str, Any]) -> Design:
        return Design(
            parse(revised(self._design.formula or "", formula), columns.columns), columns, namespace
        )

    def _names_for(self, namespace: Mapping[str, Any]) -> Mapping[str, Any]:
        """What the formula's names meant when it was first read, and then the caller's."""
        return ChainMap(self._design.namespace if self._design.formula else {}, namespace)  # type: ignore[arg-type]

    def _own_sigma(self) -> Structure:
        """The model's copy of `sigma`, which is its structure without the formula's random terms."""
        structure: Any = self.structure
        for _ in self._design.random:
            structure = structure.parts[0]
        return structure

    def _source(self, data: Any, subset: Any) -> tuple[Any, Any]:
        """The data and the subset of a new model, which are by default this one's."""
        if isinstance(self._data, Partitions):
            own, wanted = self._data.source.origin
        else:
            own, wanted = self._data.head.frame, self._data.head.selection.wanted
        if data is None:
            return own, wanted if subset is SAME else subset
        data = data if is_partitioned(data) else as_frame(data)
        if subset is SAME and wanted is not None:
            if is_partitioned(data) or is_partitioned(own) or not data.index.equals(own.index):
                raise OptionError(
                    "The model has a subset, and the new data have other rows. Pass their subset=, or "
                    "subset=None for all rows."
                )
            return data, wanted
        return data, None if subset is SAME else subset


def _by_name(constraints: Constraints, old: list[str], new: list[str]) -> Constraints:
    matrix = pd.DataFrame(constraints[0], columns=old)
    if lost := [name for name in old if name not in new and matrix[name].any()]:
        raise FormulaError(
            f"The fit is constrained in {listing(lost)}, which the new model lacks. Update the fit "
            "without constraints, and then call fit_constrained() on its model."
        )
    return matrix.reindex(columns=new, fill_value=0.0).to_numpy(), constraints[1]
