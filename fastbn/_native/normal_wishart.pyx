# cython: cdivision=True
"""The BGe priors of many Gaussian families in one call."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

cimport numpy as cnp

from .array_views cimport create_buffer, create_view
from .float_buffers cimport count_rows, floats_t, get_floats

import numpy as np

cnp.import_array()

cdef extern from "moment_layout.h" nogil:
    enum: MOMENTS_WEIGHT, MOMENTS_MEAN
    int MOMENTS_FACTOR(int p)
    int64_t get_cell_width(int64_t p)
    int64_t get_merge_scratch_size(int64_t p)
    void merge_moments(double *destination, const double *other, int p, double *scratch)


def compute_margins(cells, list starts not None, list stops not None, list counts not None):
    """Return the means and the variances of the `counts` columns of each family, concatenated."""
    cdef floats_t values = get_floats(cells)
    cdef Py_ssize_t index
    cdef int64_t row, row_count, column, offset = 0, max_p = max(counts, default=0)
    if min(counts, default=1) < 1:
        raise ValueError("a regression needs at least one value column")
    means, variances = np.empty(sum(counts)), np.zeros(sum(counts))
    workspace = np.empty(get_cell_width(max_p) + get_merge_scratch_size(max_p))
    cdef double *mean = get_floats(means).data
    cdef double *variance = get_floats(variances).data
    cdef double *total = get_floats(workspace).data
    cdef double *scratch = total + get_cell_width(max_p)
    cdef const double *factor
    cdef const double *moments
    cdef int p
    for index in range(len(counts)):
        p = counts[index]
        row_count = count_rows(values, starts[index], stops[index], get_cell_width(p))
        moments = values.data + <int64_t>starts[index]
        memset(total, 0, get_cell_width(p) * sizeof(double))
        for row in range(row_count):
            merge_moments(total, moments + row * get_cell_width(p), p, scratch)
        factor = total + MOMENTS_FACTOR(p)
        for column in range(p):
            mean[offset] = total[MOMENTS_MEAN + column]
            for row in range(p):
                variance[offset] += factor[row * p + column] ** 2
            if total[MOMENTS_WEIGHT]:
                variance[offset] /= total[MOMENTS_WEIGHT]
            offset += 1
    return means, variances


def build_normal_wishart_rows(means, diagonal, list counts not None, double mean_size):
    """Return each family's pseudo-observations, from its `counts` of `means` and of `diagonal`."""
    cdef floats_t mean = get_floats(means), scale = get_floats(diagonal)
    cdef int64_t p, column, size = 0, offset = 0, first = 0
    if min(counts, default=1) < 1 or not mean.size == scale.size == sum(counts):
        raise ValueError("means and diagonal must have an entry for each column in counts")
    for p in counts:
        size += p * (p + 1)
    cdef double *out
    values = create_buffer(size, &out)
    cdef list rows = []
    cdef Py_ssize_t shape[2]
    for p in counts:
        out[offset] = sqrt(mean_size)
        for column in range(p):
            out[offset + 1 + column] = sqrt(mean_size) * mean.data[first + column]
        for column in range(1, p):
            out[offset + column * (p + 2)] = sqrt(scale.data[first + column - 1])
        shape[0], shape[1] = p, p + 1
        rows.append(create_view(values, out + offset, 2, shape))
        offset, first = offset + p * (p + 1), first + p
    return rows
