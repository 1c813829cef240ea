"""From a frame and a formula to y, X and the rows that are kept."""
