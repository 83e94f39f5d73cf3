# cython: boundscheck=False, cdivision=True
"""Cholesky factors of singular matrices, which LAPACK rejects, and of small ones, where calling it
costs more than the arithmetic.
"""

from libc.math cimport fabs, hypot, sqrt, INFINITY

import numpy as np


def factor_products(const double[:, :] products not None, double tolerance):
    """Return an upper triangular R with R'R = `products`.

    A row is zero if its squared pivot is at most `tolerance` times its diagonal entry.
    """
    cdef Py_ssize_t size = products.shape[0], pivot, earlier, column
    cdef double entry
    cdef double *row
    if products.shape[1] != size:
        raise ValueError("products must be square")
    result = np.zeros((size, size))
    cdef double[:, ::1] factor = result
    for pivot in range(size):
        row = &factor[pivot, 0]
        for column in range(pivot, size):
            row[column] = products[pivot, column]
        for earlier in range(pivot):
            entry = factor[earlier, pivot]
            for column in range(pivot, size):
                row[column] -= entry * factor[earlier, column]
        entry = sqrt(row[pivot]) if row[pivot] > tolerance * products[pivot, pivot] else 0
        for column in range(pivot, size):
            row[column] = row[column] / entry if entry > 0 else 0
    return result


def invert_factor(const double[:, :] factor not None):
    """Return the inverse of the upper triangular `factor`."""
    cdef Py_ssize_t size = factor.shape[0], pivot, other, column
    if factor.shape[1] != size:
        raise ValueError("factor must be square")
    result = np.zeros((size, size))
    cdef double[:, ::1] inverse = result
    for pivot in range(size - 1, -1, -1):
        inverse[pivot, pivot] = 1
        for other in range(pivot + 1, size):
            for column in range(other, size):
                inverse[pivot, column] -= factor[pivot, other] * inverse[other, column]
        for column in range(pivot, size):
            inverse[pivot, column] /= factor[pivot, pivot]
    return result


def compute_column_scaling(const double[:, :] factor not None, double multiplier):
    """Return the diagonal matrix that gives unit length to each nonzero column of the upper
    triangular `factor` times `multiplier`, and the magnitude of the product's smallest pivot.
    """
    cdef Py_ssize_t size = factor.shape[0], row, column
    cdef double norm, min_pivot = INFINITY
    if factor.shape[1] != size:
        raise ValueError("factor must be square")
    result = np.zeros((size, size))
    cdef double[:, ::1] scaling = result
    for column in range(size):
        norm = 0
        for row in range(column + 1):
            norm = hypot(norm, factor[row, column] * multiplier)
        scaling[column, column] = 1 / norm if norm > 0 else 1
        min_pivot = min(
            min_pivot, fabs(factor[column, column] * multiplier) * scaling[column, column]
        )
    return result, min_pivot


def solve_factored(const double[:, :] factor not None, const double[:] values not None):
    """Return x such that R'R x = `values`, where R is the upper triangular `factor`."""
    cdef Py_ssize_t size = values.shape[0], pivot, other
    cdef double total
    if not factor.shape[0] == factor.shape[1] == size:
        raise ValueError("factor must be square, with a row for each value")
    result = np.empty(size)
    cdef double[::1] solution = result
    for pivot in range(size):
        total = values[pivot]
        for other in range(pivot):
            total -= factor[other, pivot] * solution[other]
        solution[pivot] = total / factor[pivot, pivot]
    for pivot in range(size - 1, -1, -1):
        total = solution[pivot]
        for other in range(pivot + 1, size):
            total -= factor[pivot, other] * solution[other]
        solution[pivot] = total / factor[pivot, pivot]
    return result
