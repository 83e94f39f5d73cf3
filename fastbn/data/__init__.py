"""Conversion of any source to batches of codes, floats and weights.

A source (`sources`) splits the data into partitions, which threads read as `Block`s of columns in
the source's types. `encoding` converts a block to a `Batch`, the only input of the kernels.
"""
