"""statsmodels' names for what a model knows before it is fitted."""

from functools import cached_property
from typing import Any

import numpy as np

from .data.design import Design
from .errors import DataError, GLSWarning, OptionError, warn
from .estimation.estimators import ordinary
from .estimation.mean import Constraints, Mean
from .estimation.sample import Dataset
from .inference.hypotheses.overall import constant_direction
from .linalg.arrays import Array


class Attributes:
    _data: Dataset
    _design: Design
    _constraints: Constraints | None
    #: Whether to count X as having a constant; None to find out.
    hasconst: bool | None = None

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._data.nobs

    @cached_property
    def rank(self) -> int:
        """rank X, with any absorbed effects."""
        return ordinary(self._data)[0]

    @property
    def k_constant(self) -> int:
        """1 if X spans a constant, else 0."""
        if self._design.absorbed or self.hasconst is not None:
            return int(bool(self._design.absorbed or self.hasconst))
        solution = Mean.of(self._data, self._constraints).ordinary(self._data)[0]
        return int(constant_direction(self._data, solution.kept, solution.substitution) is not None)

    @property
    def df_model(self) -> int:
        """rank X, less 1 if X spans a constant."""
        return ordinary(self._data, self._constraints)[0] - self.k_constant

    @df_model.setter
    def df_model(self, value: float) -> None:
        warn(f"df_model is counted from X, and stays {self.df_model}. See hasconst=.", GLSWarning)

    @property
    def df_resid(self) -> int:
        """n − rank X."""
        rank, size = ordinary(self._data, self._constraints)
        return max(size - rank, 0)

    @df_resid.setter
    def df_resid(self, value: float) -> None:
        raise OptionError(
            "df_resid is counted from X. To allow for effects that were taken out of the data, "
            "let the model absorb them: 'y ~ x | firm', or absorb=."
        )

    def predict(self, params: Any, exog: Any = None) -> Array:
        """Xb for coefficients of your own. For the fitted ones, see `Results.predict`.

        Parameters
        ----------
        params : vector
        exog : matrix, optional
            Rows of X; by default the model's.

        Returns
        -------
        ndarray
        """
        return np.dot(self._data.whole("predict()").z[:, :-1] if exog is None else exog, params)

    def whiten(self, x: Any) -> Array:
        """Tx, for a T with TᵀT = V⁻¹, if Σ has no parameter to estimate but its scale.

        Parameters
        ----------
        x : vector or matrix
            A row for each row that is used.

        Returns
        -------
        ndarray
        """
        sample, x = self._data.whole("whiten()"), np.asarray(x, float)
        if sample.covariance.freedom or sample.covariance.uses_fitted:
            raise OptionError("Σ is not known until the model is fitted. Use fit().whiten(model.exog).")
        if x.ndim not in (1, 2) or len(x) != sample.nobs:
            raise DataError(f"x has shape {x.shape}, and the model has {sample.nobs} rows.")
        factor = sample.solver.factor(sample.covariance.space.start)
        return factor.whiten(x.reshape(len(x), -1)).reshape(x.shape)

    @cached_property
    def _whitened(self) -> Array:
        z = self.whiten(self._data.whole("whiten()").z)
        z.flags.writeable = False
        return z

    @property
    def wexog(self) -> Array:
        """X whitened, read-only."""
        return self._whitened[:, :-1]

    @property
    def wendog(self) -> Array:
        """y whitened, read-only."""
        return self._whitened[:, -1]

    @property
    def weights(self) -> Array:
        """The inverse variances of the rows that are used, if Σ is diagonal and given."""
        sample = self._data.whole("weights")
        covariance = sample.covariance
        if covariance.kernels or covariance.freedom or covariance.uses_fitted:
            raise AttributeError("Only a model whose Σ is diagonal and given has weights.")
        return 1 / covariance.at(covariance.space.start).variance(sample.rows)
