"""The mathematical shapes that a structure's matrix can have. Solvers know these, and no structure."""
