"""Fits that follow from a fit: of another response, another model, draws, and added columns."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data.evaluator import caller_namespace
from ..data.wide import Wide
from ..errors import DataError, OptionError, listing
from ..estimation.fit import Fit
from ..estimation.responses import fit_again, with_responses
from ..estimation.sample import Sample
from ..estimation.warnings import warn_of_faults
from ..inference import bootstrap
from ..inference.prediction.ancestors import ancestral_states
from ..inference.scan import scan
from ..linalg.arrays import Array
from ..sigma.families.known import Known
from ..sigma.naming import report
from .base import Base


class _Same(Enum):
    """Stands for an argument that is not given, where None has a meaning of its own."""

    SAME = "as before"

    def __repr__(self) -> str:
        return "<as before>"


SAME = _Same.SAME


class Refits(Base):
    def refit(self, y: Any) -> Self:
        """Fit another response with the same design, Σ and options, starting from this fit.

        Parameters
        ----------
        y : vector
            A value for each row, on the scale of the formula's left side. A Series is matched by label.

        Returns
        -------
        Results
        """
        self._require_fixed_design("refit()")
        sample = self._rows.sample.with_response(self._response(y))
        fit = fit_again(self._fit, sample)
        warn_of_faults(fit, self.model._names)
        return self._of_response(sample, fit)

    def update(self, formula: Any = None, sigma: Any = SAME, data: Any = None, *, subset: Any = SAME) -> Self:
        """Fit a changed model with the same options. What is not given stays as it was.

        Parameters
        ----------
        formula : str, optional
            A dot stands for the old response, terms or absorbed factors, as in ``". ~ . + x"``.
        sigma : optional
            None is independent errors.
        data : DataFrame or dict, optional
        subset : vector, optional
            None is all rows.

        Returns
        -------
        Results
        """
        model = self.model._updated(formula, sigma, data, subset, caller_namespace(0, depth=1))
        if data is not None:
            supplied = self._fit.covariance.structures if sigma is SAME else []
            values = {str(own): own.values for own in supplied if isinstance(own, Known)}
            self._require_same_order(model._data.head.frame.index, values | dict(self._options.cov_kwds))
        return model.fit(self.method, **vars(self._options))

    def bootstrap(
        self,
        size: int,
        statistic: Callable[[Self], Any] | None = None,
        seed: Any = None,
        *,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Refit responses that are drawn from the fitted model, as by `simulate`.

        Parameters
        ----------
        size : int
            The number of draws.
        statistic : callable, optional
            From a draw's `Results` to a number, a vector, a Series or a dict. By default `params` and
            `sigma_params`.
        seed : int or numpy.random.Generator, optional
        progress : bool, optional
            As for `Model.fit`.

        Returns
        -------
        DataFrame
            A row for each draw. One whose fit failed is NaN, with a warning; ``attrs["failed"]`` counts them.
        """
        self._require_fixed_design("bootstrap()")
        if statistic is None:
            names, draws = self._parameter_names(), bootstrap.parameter_draws(self._fit, size, seed, progress)
        else:
            names, samples = _labelled(statistic, self).index, partial(with_responses, self._rows.sample)
            function = partial(self._statistic, statistic, names)
            draws = bootstrap.over_draws(self._fit, size, seed, progress, samples, function)
        values = np.full((size, len(names)), np.nan)
        values[list(draws)] = np.reshape(list(draws.values()), (len(draws), len(names)))
        table = pd.DataFrame(values, pd.RangeIndex(size, name="draw"), names)
        table.attrs["failed"] = size - len(draws)
        return table

    def scan(self, columns: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Test many columns, each added alone to the model.

        Σ's parameters are held, and the scale is estimated again. A column's missing values leave out
        those rows, for that column.

        Parameters
        ----------
        columns : DataFrame, matrix or list of str
            Numbers with a row for each row of the data, or the names of its columns.
        alpha : float, default 0.05
            One minus the coverage of the intervals.

        Returns
        -------
        DataFrame
            The columns of `summary_frame`, with a row for each column; NaN if it is collinear with X.
        """
        wide = Wide.of(columns, self._fit.data.whole("scan()").frame)
        rows = self._row_values(wide.row_numbers, "columns").astype(np.intp)
        return scan(self._fit, self._options, partial(wide.take, rows), wide.names, alpha)

    def ancestral_states(self) -> pd.DataFrame:
        """The trait at each inner node of the tree, for a mean that is an intercept alone.

        Returns
        -------
        DataFrame
            A row for each node of the pruned tree, the root first: the best linear unbiased ``estimate``,
            its ``se``, the node's ``depth``, its count of ``species``, and the ``first`` and ``last`` of
            them. The index has the node's label or, failing that, its number in R's ape.
        """
        return ancestral_states(self._fit)

    def _require_fixed_design(self, purpose: str) -> None:
        self._fit.data.whole(purpose)
        designs = getattr(self.model._design, "designs", [self.model._design])  # a system has several
        if any(design.formula and design.response_lags for design in designs):
            raise OptionError(
                f"X holds lags of the response, which would change with it, so {purpose} cannot keep the "
                "design. Use update(data=...) with the new response."
            )

    def _require_same_order(self, index: pd.Index, supplied: dict[str, Any]) -> None:
        """Values without labels belong to the rows by position, and would not move with them."""
        old = self._fit.data.head.frame.index
        if len(index) != len(old) or index.equals(old) or not index.isin(old).all():
            return
        for name, values in supplied.items():
            if not isinstance(values, pd.Series | pd.DataFrame) and np.shape(values)[:1] == old.shape:
                raise OptionError(
                    f"The new data have the same rows in another order, and {name} was given by position. "
                    "Keep the order, or give it as a column or with labels."
                )

    def _response(self, y: Any) -> Array:
        try:
            values = self._row_values(y, "y")
        except DataError:
            raise
        except (TypeError, ValueError) as error:
            raise DataError(f"y must hold numbers: {error}.") from error
        if values.size != len(values):
            raise DataError(f"y has {values.shape[1]} columns. Refit one response at a time.")
        if not np.isfinite(values).all():
            rows = self._rows.sample.selection.index[~np.isfinite(values.ravel())]
            raise DataError(
                f"y is missing or infinite in the fitted rows {listing(rows)}. "
                "For other rows, use update(data=...)."
            )
        return values.ravel()

    def _of_response(self, sample: Sample, fit: Fit) -> Self:
        return type(self)(self.model._with_response(sample), fit, self._options)

    def _parameter_names(self) -> pd.Index:
        own = self.model.exog_names
        sigma = report(self._fit.covariance, self._fit.theta, self._fit.scale)
        return pd.Index([*own, *(f"sigma.{name}" if name in own else name for name in sigma)])

    def _statistic(self, statistic: Callable[[Self], Any], names: pd.Index, sample: Sample) -> Array:
        values = _labelled(statistic, self._of_response(sample, bootstrap.draw_fit(self._fit, sample)))
        return (values if values.index.equals(names) else values.reindex(names)).to_numpy()


def _labelled(statistic: Callable[[Any], Any], results: Any) -> pd.Series:
    if not callable(statistic):
        raise OptionError("statistic must be a function of the results, such as lambda fit: fit.params['x'].")
    value = statistic(results)
    if isinstance(value, pd.DataFrame):
        value = pd.Series(value.to_numpy().ravel(), pd.MultiIndex.from_product([value.index, value.columns]))
    elif not isinstance(value, pd.Series | dict):
        value = np.ravel(value) if np.ndim(value) else {"statistic": value}
    try:
        return pd.Series(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise OptionError(f"statistic must give numbers: {error}.") from error


def bootstrap_pvalue(
    null: Refits, other: Refits, positions: Array, size: int, seed: Any, progress: bool | None = None
) -> float:
    """The p-value of the likelihood ratio from draws of `null`, whose rows are at `positions` in `other`."""
    for results in (null, other):
        results._require_fixed_design("A bootstrap")
    return bootstrap.likelihood_ratio_pvalue(null._fit, other._fit, positions, size, seed, progress)
