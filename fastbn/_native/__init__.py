"""Compiled kernels over arrays and integers, independent of labels and graphs."""
