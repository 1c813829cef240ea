"""Tests of coefficients, terms and whole models, given a covariance and a reference distribution."""
