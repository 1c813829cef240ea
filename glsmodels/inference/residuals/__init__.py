"""Checks on residuals, and what deleting rows or groups would do."""
