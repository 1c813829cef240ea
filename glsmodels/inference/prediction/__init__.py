"""New rows, random effects and ancestors, predicted or simulated."""
