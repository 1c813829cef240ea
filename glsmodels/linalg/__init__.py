"""How Σ is factored, and least squares. Arrays only.

SciPy's subpackages are reached as attributes of ``scipy``, which imports each on first use.
"""
