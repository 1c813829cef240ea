"""The stored format of a fit: what is written, and what reading allows."""
