"""Robust covariances."""
