"""What follows from an estimate: tests, means, robust errors, predictions and diagnostics."""
