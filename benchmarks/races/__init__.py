"""The cases of the `peers` suite: a file of `CASES` for each topic."""
