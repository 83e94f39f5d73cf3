"""The readers of each type of data. `opening` selects one from `registry`."""
