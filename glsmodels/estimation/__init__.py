"""From a covariance and rows to an estimate: plan, likelihood, optimiser."""
