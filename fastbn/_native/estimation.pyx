# cython: cdivision=True
"""Estimates and scores of many dense tables in one call.

A family's counts are cells[start:stop], with the given shape. Its pseudo-counts are None, an array
that broadcasts to that shape, or (alpha, log(alpha)) for the same alpha in every cell.
"""

from cpython.object cimport PyObject
from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t

cimport numpy as cnp

from .array_views cimport create_view
from .borrowed cimport get_integer, get_list_item, get_tuple_item, to_integer
from .float_buffers cimport count_rows, floats_t, get_floats

import numpy as np

cnp.import_array()

cdef extern from "family_scores.h" nogil:
    double bic_penalty "compute_bic_penalty"(double weight)
    double compute_log_rising_factorial(double alpha, double log_alpha, double count)


cdef enum:
    MAX_DIMENSIONS = 64


cdef struct table_t:
    const double *counts
    int64_t row_count, state_count
    const double *alphas  # NULL if every cell has `alpha`
    double alpha, log_alpha


cdef object read_table(
    table_t *table, floats_t cells, int64_t start, int64_t stop, tuple shape, pseudo_counts
):
    """Fill `table`, and return the array that `table.alphas` points into, if any."""
    cdef floats_t alphas
    table.state_count = to_integer(get_tuple_item(<PyObject *>shape, len(shape) - 1))
    table.row_count = count_rows(cells, start, stop, table.state_count)
    table.counts, table.alphas, table.alpha = cells.data + start, NULL, 0
    if pseudo_counts is None:
        return None
    if isinstance(pseudo_counts, tuple):
        table.alpha, table.log_alpha = pseudo_counts
        return None
    if pseudo_counts.shape != shape:
        pseudo_counts = np.broadcast_to(pseudo_counts, shape)
    pseudo_counts = np.ascontiguousarray(pseudo_counts, np.float64)
    alphas = get_floats(pseudo_counts)
    if alphas.size != table.row_count * table.state_count:
        raise ValueError(f"cells[{start}:{stop}] does not have the shape {shape}")
    table.alphas = alphas.data
    return pseudo_counts


cdef inline double sum_floats(const double *values, int64_t count) noexcept nogil:
    cdef double total = 0
    cdef int64_t index
    for index in range(count):
        total += values[index]
    return total


cdef inline void normalize_rows(
    const double *mass, double *out, int64_t size, int64_t state_count
) noexcept nogil:
    """A row of zeros becomes uniform."""
    cdef int64_t cell, first = 0
    cdef double total, is_empty, left, right
    while first < size:
        total = sum_floats(mass + first, state_count)
        is_empty = total == 0  # A branch on it would be mispredicted in a table with few rows.
        total += is_empty * state_count
        cell, first = first, first + state_count
        while cell + 1 < first:  # The compiler divides a pair in one vector.
            left, right = mass[cell] + is_empty, mass[cell + 1] + is_empty
            out[cell], out[cell + 1] = left / total, right / total
            cell += 2
        if cell < first:
            out[cell] = (mass[cell] + is_empty) / total


cdef void estimate_table(table_t table, bint is_mode, double *out) noexcept nogil:
    """Write the posterior mean or mode. A row without a mode gets its mean."""
    cdef int64_t state_count = table.state_count, size = table.row_count * state_count, row, cell
    cdef const double *mass = table.counts
    cdef bint has_mode
    if table.alphas or table.alpha:
        for cell in range(size):
            out[cell] = table.counts[cell] + (table.alphas[cell] if table.alphas else table.alpha)
        mass = out
    if is_mode:
        for row in range(table.row_count):
            has_mode = False
            for cell in range(row * state_count, (row + 1) * state_count):
                has_mode |= mass[cell] > 1
            for cell in range(row * state_count, (row + 1) * state_count):
                out[cell] = max(mass[cell] - 1, 0) if has_mode else mass[cell]
        mass = out
    # The compiler unrolls the rows of the usual state counts.
    if state_count == 2:
        normalize_rows(mass, out, size, 2)
    elif state_count == 3:
        normalize_rows(mass, out, size, 3)
    elif state_count == 4:
        normalize_rows(mass, out, size, 4)
    else:
        normalize_rows(mass, out, size, state_count)


cdef int read_shape(tuple shape, int64_t size, Py_ssize_t *extents) except -1:
    """Copy `shape`, which must have `size` cells, and return its length."""
    cdef int axis, ndim = len(shape)
    cdef double cell_count = 1
    if ndim > MAX_DIMENSIONS:
        raise ValueError(f"an array has at most {MAX_DIMENSIONS} axes, not {ndim}")
    for axis in range(ndim):
        extents[axis] = to_integer(get_tuple_item(<PyObject *>shape, axis))
        cell_count *= extents[axis]
    if cell_count != size:
        raise ValueError(f"{size} cells do not have the shape {shape}")
    return ndim


def estimate_tables(
    cells, list starts not None, list stops not None, list shapes not None,
    list pseudo_counts not None, bint is_mode,
):
    """Return each family's probabilities and counts, as read-only views of its shape."""
    cdef floats_t counts = get_floats(cells)
    cdef Py_ssize_t index, count = len(starts)
    cdef int64_t size = 0, offset = 0, start, stop
    cdef tuple shape
    cdef table_t table
    for index in range(count):
        size += count_rows(counts, get_integer(starts, index), get_integer(stops, index), 1)
    cdef cnp.npy_intp length = size
    cdef cnp.ndarray probabilities = cnp.PyArray_EMPTY(1, &length, cnp.NPY_FLOAT64, False)
    cnp.PyArray_CLEARFLAGS(probabilities, cnp.NPY_ARRAY_WRITEABLE)
    cdef double *out = <double *>cnp.PyArray_DATA(probabilities)
    cdef Py_ssize_t extents[MAX_DIMENSIONS]
    cdef int ndim
    cdef list tables = [], count_views = []
    for index in range(count):
        start, stop = get_integer(starts, index), get_integer(stops, index)
        shape = <object>get_list_item(shapes, index)
        prior = <object>get_list_item(pseudo_counts, index)
        _alphas = read_table(&table, counts, start, stop, shape, prior)
        estimate_table(table, is_mode and prior is not None, out + offset)
        size = table.row_count * table.state_count
        ndim = read_shape(shape, size, extents)
        tables.append(create_view(probabilities, out + offset, ndim, extents))
        count_views.append(create_view(cells, table.counts, ndim, extents))
        offset += size
    return tables, count_views


cdef double compute_row_likelihood(
    const table_t *table, int64_t first, double total
) noexcept nogil:
    cdef double score = 0
    cdef int64_t cell
    for cell in range(first, first + table.state_count):
        if table.counts[cell] > 0:
            score += table.counts[cell] * log(table.counts[cell] / total)
    return score


cdef double compute_row_evidence(const table_t *table, int64_t first, double total) noexcept nogil:
    cdef double score = 0, alpha = table.alpha, log_alpha = table.log_alpha
    cdef int64_t cell
    for cell in range(first, first + table.state_count):
        if not table.counts[cell] > 0:
            continue
        if table.alphas:
            alpha, log_alpha = table.alphas[cell], log(table.alphas[cell])
            if not alpha:
                return -INFINITY
        score += compute_log_rising_factorial(alpha, log_alpha, table.counts[cell])
    if table.alphas:
        alpha = sum_floats(table.alphas + first, table.state_count)
        log_alpha = log(alpha)
    else:
        alpha, log_alpha = alpha * table.state_count, log_alpha + log(table.state_count)
    return score - compute_log_rising_factorial(alpha, log_alpha, total)


def score_tables(
    cells, list starts not None, list stops not None, list shapes not None,
    list pseudo_counts not None,
):
    """Return each family's score, and the total weight of its rows.

    The score is the log marginal likelihood or, without pseudo-counts, the maximum log-likelihood.
    """
    cdef floats_t counts = get_floats(cells)
    cdef Py_ssize_t index
    cdef int64_t row, first
    cdef long double score, weight
    cdef double total
    cdef table_t table
    cdef list scores = [], weights = []
    for index in range(len(starts)):
        prior = pseudo_counts[index]
        _alphas = read_table(&table, counts, starts[index], stops[index], shapes[index], prior)
        score = weight = 0
        for row in range(table.row_count):
            first = row * table.state_count
            total = sum_floats(table.counts + first, table.state_count)
            weight += total
            if prior is None:
                score += compute_row_likelihood(&table, first, total)
            elif total > 0:
                score += compute_row_evidence(&table, first, total)
        scores.append(<double>score)
        weights.append(<double>weight)
    return scores, weights


def sum_log_rising_factorials(double alpha, double log_alpha, const double[:] counts):
    """Return the sum of log(gamma(alpha + n) / gamma(alpha)) over the positive `counts` n."""
    cdef long double total = 0
    cdef Py_ssize_t index
    for index in range(counts.shape[0]):
        if counts[index] > 0:
            total += compute_log_rising_factorial(alpha, log_alpha, counts[index])
    return <double>total


def compute_bic_penalty(double weight):
    """Return the penalty for each free parameter of a family whose rows have this total weight."""
    return bic_penalty(weight)


def sum_cells(cells, int64_t start):
    """Return the sum of cells[start:]. A NumPy reduction takes longer to set up than to run."""
    cdef floats_t values = get_floats(cells)
    return sum_floats(values.data + start, count_rows(values, start, values.size, 1))


def find_empty_tables(cells, list offsets not None, Py_ssize_t count):
    """Return the indices, of the first `count` tables, of those whose cells are all zero."""
    cdef floats_t values = get_floats(cells)
    cdef Py_ssize_t index
    cdef int64_t cell, stop
    cdef list empty = []
    for index in range(count):
        cell, stop = get_integer(offsets, index), get_integer(offsets, index + 1)
        count_rows(values, cell, stop, 1)
        while cell < stop and not values.data[cell]:
            cell += 1
        if cell == stop:
            empty.append(index)
    return empty
