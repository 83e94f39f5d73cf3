# cython: boundscheck=False, cdivision=True
"""The sparse 0/1 matrix of a noisy-MAX node: for each row, the causes that are active."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef extern from "inference/random.h" nogil:
    uint64_t generate_random_bits(uint64_t stream, uint64_t position)
    double bits_to_uniform(uint64_t bits)

ctypedef fused code_t:
    int8_t
    int32_t

cdef enum:
    BLOCK_ROWS = 512


cdef struct column_t:
    const void *codes
    const int32_t *lookup
    int32_t state_count
    bint is_int8


cdef bint append_causes(
    const code_t *codes, const column_t *column, int64_t row_count, int32_t *causes,
    int64_t *ends,
) noexcept nogil:
    """Store each row's cause, if it has one, at its end in `causes`, or only advance `ends` if that
    is NULL. Return whether every code is a state."""
    cdef int64_t row = 0, stop
    cdef int64_t word_rows = sizeof(uint64_t) // sizeof(code_t)
    cdef uint64_t word
    cdef int32_t cause
    while row < row_count:
        stop = min(row + word_rows, row_count)
        if stop - row == word_rows and not column.lookup[0]:
            memcpy(&word, codes + row, sizeof(word))
            if not word:  # Most parents are absent in most rows.
                row = stop
                continue
        for row in range(row, stop):
            if not 0 <= codes[row] < column.state_count:
                return False
            cause = column.lookup[codes[row]]
            if cause and causes:
                causes[ends[row]] = cause
            ends[row] += cause > 0
        row = stop
    return True


cdef bint append_columns(
    const column_t *columns, int64_t column_count, int64_t row_count, int32_t *causes,
    int64_t *ends,
) noexcept nogil:
    """Call `append_causes` on each column, for one block of rows at a time."""
    cdef int64_t start = 0, index, size
    cdef const column_t *column
    cdef bint is_valid = True
    while start < row_count:
        size = min(<int64_t>BLOCK_ROWS, row_count - start)
        for index in range(column_count):
            column = columns + index
            if column.is_int8:
                is_valid &= append_causes(
                    <const int8_t *>column.codes + start, column, size, causes, ends + start
                )
            else:
                is_valid &= append_causes(
                    <const int32_t *>column.codes + start, column, size, causes, ends + start
                )
        start += size
    return is_valid


cdef column_t describe_column(codes, const int32_t[::1] lookup, int64_t row_count) except *:
    cdef const int8_t[::1] int8_codes
    cdef const int32_t[::1] int32_codes
    if len(codes) != row_count or not len(lookup):
        raise ValueError(f"Each column must have states, and {row_count} rows.")
    if codes.itemsize == 1:
        int8_codes = codes.view(np.int8)
        return column_t(&int8_codes[0], &lookup[0], len(lookup), True)
    int32_codes = codes
    return column_t(&int32_codes[0], &lookup[0], len(lookup), False)


cdef class CauseMatrix:
    """In compressed rows. Cause 0, the leak, is active in every row.

    `lookups` has, for each column of codes, the cause of each state, or 0 if it has none.
    """

    cdef readonly int64_t row_count, cause_count
    cdef int64_t[::1] offsets
    cdef int32_t[::1] causes

    def __init__(self, int64_t row_count, list columns, list lookups):
        cdef int64_t index, column_count = len(columns)
        cdef uint8_t[::1] storage = np.empty(column_count * sizeof(column_t), np.uint8)
        cdef column_t *described = <column_t *>&storage[0]
        for index in range(column_count):
            described[index] = describe_column(columns[index], lookups[index], row_count)
        self.row_count = row_count
        self.cause_count = 1 + np.concatenate([[0], *lookups]).max()

        cdef int64_t[::1] ends = np.ones(row_count, np.int64)
        cdef bint is_valid
        with nogil:
            is_valid = append_columns(described, column_count, row_count, NULL, &ends[0])
        if not is_valid:
            raise ValueError("A code is outside the states of its column.")
        offsets = np.cumulative_sum(ends, include_initial=True)
        self.offsets, self.causes = offsets, np.zeros(offsets[row_count], np.int32)
        ends = offsets[:row_count] + 1
        with nogil:
            append_columns(described, column_count, row_count, &self.causes[0], &ends[0])

    def sum_by_row(self, const double[::1] values):
        """Return the sum of `values` over the causes of each row."""
        self.require_length(len(values), self.cause_count)
        result = np.empty(self.row_count)
        cdef double[::1] sums = result
        cdef double total
        cdef int64_t row, index
        with nogil:
            for row in range(self.row_count):
                total = 0
                for index in range(self.offsets[row], self.offsets[row + 1]):
                    total += values[self.causes[index]]
                sums[row] = total
        return result

    def sum_by_cause(self, const double[::1] weights):
        """Return the sum of `weights` over the rows of each cause."""
        self.require_length(len(weights), self.row_count)
        result = np.zeros(self.cause_count)
        cdef double[::1] sums = result
        cdef int64_t row, index
        with nogil:
            for row in range(self.row_count):
                for index in range(self.offsets[row], self.offsets[row + 1]):
                    sums[self.causes[index]] += weights[row]
        return result

    def sum_by_pair(self, const double[::1] weights):
        """Return the symmetric matrix of the sum of `weights` over the rows of each pair."""
        self.require_length(len(weights), self.row_count)
        result = np.zeros((self.cause_count, self.cause_count))
        cdef double[:, ::1] sums = result
        cdef double *sums_row
        cdef double weight
        cdef int64_t row, first, second
        with nogil:
            for row in range(self.row_count):
                weight = weights[row]
                for first in range(self.offsets[row], self.offsets[row + 1]):
                    sums_row = &sums[self.causes[first], 0]
                    for second in range(self.offsets[row], first + 1):
                        sums_row[self.causes[second]] += weight
        return result + result.T - np.diag(result.diagonal())

    cdef require_length(self, int64_t actual, int64_t expected):
        if actual != expected:
            raise ValueError(f"Expected {expected} values, not {actual}.")


def generate_uniforms(uint64_t stream, uint64_t first_row, int64_t row_count):
    """Return a number in [0, 1) for each row, which depends only on `stream` and its index."""
    result = np.empty(row_count)
    cdef double[::1] uniforms = result
    cdef int64_t row
    with nogil:
        for row in range(row_count):
            uniforms[row] = bits_to_uniform(generate_random_bits(stream, first_row + row))
    return result
