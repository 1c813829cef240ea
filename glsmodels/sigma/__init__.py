"""What Σ is: one file for each family of structures, and the machinery that they share."""
