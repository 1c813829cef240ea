"""Generalized least squares with formulas and a pluggable error covariance."""

from . import testing
from .errors import (
    BoundaryWarning,
    ConvergenceWarning,
    DataError,
    EstimabilityWarning,
    FormulaError,
    GLSError,
    GLSWarning,
    LimitError,
    OptionError,
    SigmaError,
)
from .model import GLS, OLS, WLS, Model
from .results import Results, compare, summary_table
from .sigma.components import Identity, RandomIntercept
from .sigma.known import Known
from .sigma.parameters import column, correlation, positive, proportion, real
from .sigma.phylogenetic import Phylogenetic
from .sigma.repeated import Antedependence, CompoundSymmetry, Toeplitz, Unstructured
from .sigma.serial import AR1, ARMA, CAR1
from .sigma.spatial import Spatial
from .sigma.structure import Structure
from .sigma.variance import VarConstPower, VarExp, VarFixed, VarianceFunction, VarIdent, VarPower

__version__ = "0.1.0"

__all__ = [
    "AR1",
    "ARMA",
    "CAR1",
    "GLS",
    "OLS",
    "WLS",
    "Antedependence",
    "BoundaryWarning",
    "CompoundSymmetry",
    "ConvergenceWarning",
    "DataError",
    "EstimabilityWarning",
    "FormulaError",
    "GLSError",
    "GLSWarning",
    "Identity",
    "Known",
    "LimitError",
    "Model",
    "OptionError",
    "Phylogenetic",
    "RandomIntercept",
    "Results",
    "SigmaError",
    "Spatial",
    "Structure",
    "Toeplitz",
    "Unstructured",
    "VarConstPower",
    "VarExp",
    "VarFixed",
    "VarIdent",
    "VarPower",
    "VarianceFunction",
    "column",
    "compare",
    "correlation",
    "positive",
    "proportion",
    "real",
    "summary_table",
    "testing",
]
