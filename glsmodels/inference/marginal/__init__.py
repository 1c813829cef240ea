"""Marginal means, and contrasts among them."""
