"""The result of a fit. It holds the estimate, and hands each question to the floor below."""

from .fits import Results, compare, summary_table
from .predictions import MarginalMeans

__all__ = ["MarginalMeans", "Results", "compare", "summary_table"]
