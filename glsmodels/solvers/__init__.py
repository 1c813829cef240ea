"""How V is factored: one table that picks a solver from the forms, and a file for each solver."""
