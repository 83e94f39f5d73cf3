# cython: boundscheck=False
"""Gaussian moments, in the layout of moment_layout.h."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from .columns cimport (
    OUT_OF_MEMORY, STATUS_OK, Tabulation, check_status, family_t, status_t, tabulation_t,
)

import numpy as np

from .cpu import ACTIVE_INDEX

cdef extern from "moments.h" nogil:
    """
    static int isa;
    """
    int isa
    enum: RESIDUAL_WIDTH, MARGINAL_WIDTH
    status_t accumulate_with_marginals "DISPATCH(accumulate_with_marginals, isa)"(
        const tabulation_t *job, double *residuals, double *marginals, const int32_t *groups,
        int64_t group_stride,
    )
    status_t accumulate_moments_kernel "DISPATCH(accumulate_moments, isa)"(
        const tabulation_t *job, double *residuals
    )

cdef extern from "moment_layout.h" nogil:
    enum: MOMENTS_WEIGHT
    int64_t get_cell_width(int64_t p)
    void merge_moments(double *destination, const double *other, int p, double *scratch)

cdef enum:
    SUM_LANES = 8

isa = ACTIVE_INDEX


cdef status_t run_accumulate_moments(const tabulation_t *job) noexcept nogil:
    return accumulate_moments_kernel(job, NULL)


cdef status_t run_accumulate_with_marginals(
    const tabulation_t *job, double *residuals, double *marginals
) noexcept nogil:
    return accumulate_with_marginals(job, residuals, marginals, NULL, 0)


cdef double *get_column_rows(Tabulation tabulation, double[:, ::1] array, int width) except NULL:
    """Return the data of `array`, which must have `width` floats for each value column."""
    cdef const family_t *family
    cdef int32_t index
    if array.shape[1] != width or not array.shape[0]:
        raise ValueError(f"expected rows of {width} floats")
    for index in range(tabulation.job.family_count):
        family = &tabulation.job.families[index]
        if family.value_count and family.values[family.value_count - 1] >= array.shape[0]:
            raise ValueError("expected a row for each value column")
    return &array[0, 0]


def accumulate_moments(
    Tabulation tabulation not None, residuals=None, double[:, ::1] marginals=None,
    const int32_t[::1] groups=None,
):
    """Fill the moments of the families that have value columns.

    Each family also adds to the row of `residuals` for its last value column. One that omits rows
    writes the moments of that whole column to its row of `marginals`. With `groups`, which has a
    code for each row that is constant in each cell, `residuals` has a first axis for the groups.
    """
    cdef double *summaries = NULL
    cdef double *column_moments = NULL
    cdef const int32_t *group_codes = NULL
    cdef double[:, :, ::1] by_group
    cdef int64_t group_stride = 0
    if groups is not None:
        by_group = residuals
        if groups.shape[0] != tabulation.job.row_count:
            raise ValueError("groups must have a code for each row")
        if np.max(groups, initial=-1) >= len(residuals):
            raise IndexError("a group is out of range")
        if groups.shape[0] and by_group.shape[0]:
            summaries = get_column_rows(tabulation, by_group[0], RESIDUAL_WIDTH)
            group_codes, group_stride = &groups[0], by_group.shape[1] * RESIDUAL_WIDTH
    elif residuals is not None:
        summaries = get_column_rows(tabulation, residuals, RESIDUAL_WIDTH)
    if marginals is not None:
        column_moments = get_column_rows(tabulation, marginals, MARGINAL_WIDTH)
    with nogil:
        status = accumulate_with_marginals(
            &tabulation.job, summaries, column_moments, group_codes, group_stride
        )
    check_status(status)


def complete_marginals(Tabulation tabulation not None, double[:, ::1] marginals not None, weight):
    """Fill the row of `marginals` for each family's last value column, after `accumulate_moments`.

    `weight` is the total weight of the rows.
    """
    cdef double *column_moments = get_column_rows(tabulation, marginals, MARGINAL_WIDTH)
    cdef double total_weight = weight
    with nogil:
        status = run_complete_marginals(&tabulation.job, column_moments, total_weight)
    check_status(status)


cdef status_t run_complete_marginals(
    const tabulation_t *job, double *marginals, double weight
) noexcept nogil:
    cdef int32_t index, column
    cdef double *marginal
    cdef status_t status = STATUS_OK
    cdef char *is_pooled = <char *>calloc(job.family_count + 1, 1)
    if not is_pooled:
        return OUT_OF_MEMORY
    # The kernel has filled the marginal of each family that omits rows.
    for index in range(job.family_count):
        column = get_last_column(&job.families[index])
        is_pooled[index] = column >= 0 and not marginals[column * MARGINAL_WIDTH]
    for index in range(job.family_count):
        if is_pooled[index]:
            column = get_last_column(&job.families[index])
            pool_last_column(job, index, marginals + column * MARGINAL_WIDTH)
    for index in range(job.family_count):
        if is_pooled[index] and status == STATUS_OK:
            column = get_last_column(&job.families[index])
            marginal = marginals + column * MARGINAL_WIDTH
            if marginal[MOMENTS_WEIGHT] < weight * (1 - 1e-10):  # Its table is sparse or empty.
                status = scan_column(job, column, marginal)
    free(is_pooled)
    return status


cdef inline int32_t get_last_column(const family_t *family) noexcept nogil:
    return family.values[family.value_count - 1] if family.value_count else -1


cdef void pool_last_column(const tabulation_t *job, int32_t family, double *pooled) noexcept nogil:
    """Merge the moments of the family's last value column, in each of its cells, into `pooled`."""
    cdef int64_t row, p = job.families[family].value_count
    cdef const double *cell = job.out + job.offsets[family]
    cdef double marginal[5]
    cdef double scratch[3]
    while cell < job.out + job.offsets[family + 1]:
        marginal[0], marginal[1] = cell[0], cell[1]
        marginal[2], marginal[3], marginal[4] = cell[1 + p], cell[1 + 2 * p], 0
        for row in range(p):
            marginal[4] += cell[1 + (3 + row) * p] * cell[1 + (3 + row) * p]
        marginal[4] = sqrt(marginal[4])
        merge_moments(pooled, marginal, 1, scratch)
        cell += get_cell_width(p)


cdef status_t scan_column(const tabulation_t *job, int32_t column, double *marginal) noexcept nogil:
    """Replace `marginal` by the moments of a value column, from its rows."""
    cdef family_t family = family_t(NULL, &column, 0, 1)
    cdef int64_t[2] offsets = [0, MARGINAL_WIDTH]
    cdef tabulation_t scan = job[0]
    scan.families, scan.family_count, scan.offsets, scan.out = &family, 1, offsets, marginal
    memset(marginal, 0, MARGINAL_WIDTH * sizeof(double))
    return accumulate_moments_kernel(&scan, NULL)


def sum_weights(const double[::1] weights not None):
    """Return the sum of `weights` and the sum of their squares, from one pass."""
    cdef double sums[2]
    with nogil:
        run_sum_weights(&weights[0], weights.shape[0], sums)
    return sums[0], sums[1]


cdef double run_sum_weights(const double *weights, int64_t count, double *totals) noexcept nogil:
    """Write the sum of `weights` and that of their squares to `totals`. Return their minimum."""
    cdef double minima[SUM_LANES]
    cdef double sums[SUM_LANES]
    cdef double squares[SUM_LANES]
    cdef int64_t group, row, lane, group_count = count // SUM_LANES
    cdef const double *values
    for lane in range(SUM_LANES):
        sums[lane] = squares[lane] = 0
        minima[lane] = INFINITY
    for group in range(group_count):
        values = &weights[group * SUM_LANES]
        for lane in range(SUM_LANES):
            sums[lane] += values[lane]
            squares[lane] += values[lane] * values[lane]
            minima[lane] = min(minima[lane], values[lane])
    for row in range(group_count * SUM_LANES, count):
        sums[0] += weights[row]
        squares[0] += weights[row] * weights[row]
        minima[0] = min(minima[0], weights[row])
    totals[0] = totals[1] = 0
    for lane in range(SUM_LANES):
        totals[0] += sums[lane]
        totals[1] += squares[lane]
        minima[0] = min(minima[0], minima[lane])
    return minima[0]
