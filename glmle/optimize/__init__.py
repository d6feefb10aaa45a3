"""Finding the maximum, and whether there is one. This layer knows nothing of formulas or labels."""
