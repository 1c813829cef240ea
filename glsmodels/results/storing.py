"""Keeping a fit."""

import os

import numpy as np

from ..stored.description import save
from .coefficients import Coefficients
from .covariance import FittedSigma
from .measures import Measures


class Storing(Coefficients, Measures, FittedSigma):
    def save(self, path: str | os.PathLike) -> None:
        """Write the fit to one file, from which `load` restores it without the data.

        The file holds the specification, the columns in use and the estimates, and no code.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only once the new one is complete.
        """
        save(path, self.model, self._fit, self._options, self._estimates)

    @property
    def _estimates(self) -> dict[str, object]:
        return {
            "names": self.model.exog_names,
            "params": np.asarray(self.params).tolist(),
            "bse": np.asarray(self.bse).tolist(),
            "sigma_params": dict(self.sigma_params),
            "llf": self.llf,
        }
