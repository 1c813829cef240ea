"""The structures that users name: a file for each family."""
