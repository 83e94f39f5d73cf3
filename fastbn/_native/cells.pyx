# cython: boundscheck=False, cdivision=True
"""Arithmetic on tables whose cells are counts or moments (moment_layout.h)."""

from libc.stdint cimport int32_t, int64_t

from .columns cimport MAX_AXES, Families, family_t

import numpy as np

cdef extern from "moment_layout.h" nogil:
    int64_t get_cell_width(int64_t p)
    int64_t get_merge_scratch_size(int64_t p)
    void merge_moments(double *destination, const double *other, int p, double *scratch)

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) nogil

cdef enum:
    # Sorting many labels scatters a table's rows, so each would otherwise miss the cache.
    PREFETCH_STATES = 16


cdef struct axis_t:
    const int32_t *positions  # for each old state, the new one or -1
    int32_t old_size, new_size


cdef inline void add_cell(
    double *destination, const double *cell, int p, double *scratch
) noexcept nogil:
    if p:
        merge_moments(destination, cell, p, scratch)
    else:
        destination[0] += cell[0]


cdef inline void add_counts(double *destination, const double *counts, axis_t axis) noexcept nogil:
    cdef int32_t state
    for state in range(axis.old_size):
        if axis.positions[state] >= 0:
            destination[axis.positions[state]] += counts[state]


cdef void add_table(
    double *destination, const double *table, const axis_t *axes, int remaining_axes,
    int64_t new_cell, int64_t old_cell, int p, double *scratch,
) noexcept nogil:
    cdef int32_t state
    cdef int64_t width = get_cell_width(p), new, old, ahead
    if not remaining_axes:
        add_cell(destination, table, p, scratch)
        return
    if remaining_axes == 1 and not p:
        destination += new_cell * axes.new_size
        add_counts(destination, table + old_cell * axes.old_size, axes[0])
        return
    for state in range(axes.old_size):
        if axes.positions[state] < 0:
            continue
        new = new_cell * axes.new_size + axes.positions[state]
        old = old_cell * axes.old_size + state
        if remaining_axes == 2 and state + PREFETCH_STATES < axes.old_size:
            ahead = new_cell * axes.new_size + max(axes.positions[state + PREFETCH_STATES], 0)
            prefetch(destination + ahead * axes[1].new_size * width)
            prefetch(destination + (ahead + 1) * axes[1].new_size * width - 1)
        if remaining_axes == 2 and not p:
            add_counts(
                destination + new * axes[1].new_size, table + old * axes[1].old_size, axes[1]
            )
        elif remaining_axes > 1:
            add_table(destination, table, axes + 1, remaining_axes - 1, new, old, p, scratch)
        else:
            add_cell(destination + new * width, table + old * width, p, scratch)


cdef copy_positions(positions, int32_t *destination, int64_t count, int32_t size):
    """Copy `count` positions below `size`. An array or a range takes no Python objects."""
    cdef const int32_t[:] array
    cdef int64_t index, start, step
    if isinstance(positions, range):
        start, step = positions.start, positions.step
        for index in range(count):
            destination[index] = start + index * step
    elif isinstance(positions, list):
        for index in range(count):
            destination[index] = positions[index]
    else:
        array = np.asarray(positions, np.int32)
        for index in range(count):
            destination[index] = array[index]
    for index in range(count):
        if destination[index] >= size:
            raise IndexError(f"position {destination[index]} is out of range for {size} states")


def add_tables(
    Families families not None, double[::1] destination, new_sizes, const double[::1] cells,
    positions,
):
    """Add each family's table in `cells` to its table in `destination`, unless it is sparse in
    either.

    `positions` gives, for each code column, the new position of each old state, or -1 to drop it.
    """
    old_sizes = [len(column_positions) for column_positions in positions]
    cdef const int64_t[::1] old = families.compute_offsets(old_sizes)[0]
    cdef const int64_t[::1] new = families.compute_offsets(new_sizes)[0]
    if old[families.count] != cells.shape[0] or new[families.count] != destination.shape[0]:
        raise ValueError("the length of cells or destination does not match families")
    cdef const int32_t[::1] sizes = np.array([*new_sizes, 0], np.int32)
    cdef const int64_t[::1] starts = np.cumsum([0, *old_sizes])
    cdef int32_t[::1] flat_positions = np.zeros(starts[families.code_count] + 1, np.int32)
    cdef axis_t axes[MAX_AXES]
    cdef const family_t *family
    cdef int32_t family_index, axis, column, max_value_count = 0
    for column in range(families.code_count):
        copy_positions(
            positions[column], &flat_positions[starts[column]], old_sizes[column], sizes[column]
        )
    for family_index in range(families.count):
        max_value_count = max(max_value_count, families.items[family_index].value_count)
    cdef double[::1] scratch = np.empty(get_merge_scratch_size(max_value_count) + 1)
    with nogil:
        for family_index in range(families.count):
            if old[family_index] == old[family_index + 1] or new[family_index] == new[
                family_index + 1
            ]:
                continue
            family = &families.items[family_index]
            for axis in range(family.axis_count):
                column = family.axes[axis]
                axes[axis].positions = &flat_positions[starts[column]]
                axes[axis].old_size = starts[column + 1] - starts[column]
                axes[axis].new_size = sizes[column]
            add_table(
                &destination[new[family_index]], &cells[old[family_index]],
                axes, family.axis_count, 0, 0, family.value_count, &scratch[0],
            )


def merge_cells(const double[:, ::1] cells, const int32_t[::1] groups, int64_t group_count, int p):
    """Merge `cells`, of `p` value columns each, by group. Cells with group -1 are skipped."""
    if cells.shape[0] != groups.shape[0] or cells.shape[1] != get_cell_width(p):
        raise ValueError("cells must have shape (len(groups), cell width for p value columns)")
    merged = np.zeros((group_count, cells.shape[1]))
    cdef double[:, ::1] destination = merged
    cdef double[::1] scratch = np.empty(get_merge_scratch_size(p) + 1)
    cdef int64_t row
    for row in range(cells.shape[0]):
        if groups[row] >= group_count:
            raise IndexError("a group index is out of range")
        if groups[row] >= 0:
            add_cell(&destination[groups[row], 0], &cells[row, 0], p, &scratch[0])
    return merged
