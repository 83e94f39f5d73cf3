"""The comparison of two fits: distances, significance tests and the result."""
