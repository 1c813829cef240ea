"""The result of a fit. It holds the record, and hands each question to the floor below."""

from .compatibility import Compatibility
from .covariance import FittedSigma
from .displays import Displays
from .effects import PredictedEffects
from .panels import Panels
from .predictions import Predictions
from .refits import Refits
from .storing import Storing


class Results(Storing, Displays, PredictedEffects, Panels, Compatibility, FittedSigma, Predictions, Refits):
    """A fitted model, from `Model.fit`. It is immutable, and anything costly is computed on first use.

    Answers are labelled pandas objects if the data were, and arrays otherwise.

    Attributes
    ----------
    model : Model
    method : {"reml", "ml", "two-step"}
    cov_type : str
    """

    def __repr__(self) -> str:
        return f"<Results of {self.model!r}; print summary() to see them>"
