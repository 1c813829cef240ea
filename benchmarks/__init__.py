"""Benchmarks and simulation studies: ``python -m benchmarks --help``."""
