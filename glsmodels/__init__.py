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
    StorageError,
)
from .model import GLS, OLS, WLS, Model
from .results import Results
from .results.comparisons import compare, summary_table
from .results.hausman import hausman
from .shorthand import add_constant, gls, ols, wls
from .sigma.families.areal import Areal
from .sigma.families.arma import ARMA
from .sigma.families.components import Identity
from .sigma.families.effects import RandomEffects, RandomIntercept
from .sigma.families.known import Known
from .sigma.families.phylogenetic import Phylogenetic
from .sigma.families.repeated import Antedependence, CompoundSymmetry, Toeplitz
from .sigma.families.serial import AR1, CAR1
from .sigma.families.spatial import Spatial
from .sigma.families.unstructured import Unstructured
from .sigma.families.variance import VarConstPower, VarExp, VarFixed, VarianceFunction, VarIdent, VarPower
from .sigma.parameters import column, correlation, positive, proportion, real
from .sigma.structure import Structure
from .storage import load
from .system import SUR

__version__ = "0.2.0"

__all__ = [
    "AR1",
    "ARMA",
    "CAR1",
    "GLS",
    "OLS",
    "SUR",
    "WLS",
    "Antedependence",
    "Areal",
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
    "RandomEffects",
    "RandomIntercept",
    "Results",
    "SigmaError",
    "Spatial",
    "StorageError",
    "Structure",
    "Toeplitz",
    "Unstructured",
    "VarConstPower",
    "VarExp",
    "VarFixed",
    "VarIdent",
    "VarPower",
    "VarianceFunction",
    "add_constant",
    "column",
    "compare",
    "correlation",
    "gls",
    "hausman",
    "load",
    "ols",
    "positive",
    "proportion",
    "real",
    "summary_table",
    "testing",
    "wls",
]
