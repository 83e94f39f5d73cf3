"""Wraps Python arrays in the C structs of columns.h, and validates lengths and indices."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uintptr_t
from libc.stdlib cimport calloc, free

import sys

import numpy as np

cdef extern from "moment_layout.h" nogil:
    int64_t get_cell_width(int64_t p)

MIN_SPARSE_CELLS = 2**22
cdef bytes NATIVE_ORDER = b"@=<" if sys.byteorder == "little" else b"@=>"


class InvalidBatchError(ValueError):
    """A kernel read an out-of-range code or a non-finite value."""


cdef int check_status(status_t status) except -1:
    if status == OUT_OF_MEMORY:
        raise MemoryError
    if status != STATUS_OK:
        raise InvalidBatchError(
            "a code is out of range" if status == CODE_OUT_OF_RANGE else "a value is not finite"
        )
    return 0


cdef int get_buffer_type(const Py_buffer *buffer) noexcept:
    """Return the `type_t` of the items, or -1 unless they are numbers in native byte order."""
    cdef char format_code = buffer.format[buffer.format[0] in NATIVE_ORDER]
    cdef int log2_item_size = (buffer.itemsize > 1) + (buffer.itemsize > 2) + (buffer.itemsize > 4)
    if format_code in b"bhilq":
        return INT8 + 2 * log2_item_size
    if format_code in b"BHILQ?":
        return UINT8 + 2 * log2_item_size
    if format_code in b"fd":
        return FLOAT32 if format_code == b"f" else FLOAT64
    return -1


cdef class Columns:
    """Contiguous arrays of equal length, whose buffers are held until deallocation."""

    def __cinit__(self, arrays, int64_t row_count):
        cdef Py_buffer *buffer
        cdef Py_ssize_t array_count = len(arrays)
        if not 0 <= row_count < INT32_MAX:
            raise ValueError("a batch must have fewer than 2**31 rows")
        self.row_count = row_count
        self.reserve(array_count)
        while self.count < array_count:
            buffer = &self.buffers[self.count]
            PyObject_GetBuffer(arrays[self.count], buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
            self.count += 1
            number_type = get_buffer_type(buffer)
            if number_type < 0:
                raise TypeError("a column must contain aligned numbers in native byte order")
            self.items[self.count - 1] = column_t(buffer.buf, <type_t>number_type, 0)
            if buffer.len != row_count * buffer.itemsize:
                raise ValueError("columns must have the same length")
            if row_count and <uintptr_t>buffer.buf % buffer.itemsize:
                raise TypeError("a column must be aligned")

    def __dealloc__(self):
        cdef int32_t column
        for column in range(self.count):
            PyBuffer_Release(&self.buffers[column])
        free(self.items)
        free(self.buffers)

    cdef int reserve(self, Py_ssize_t count) except -1:
        """Allocate `count` zero-initialized columns, in place of none."""
        free(self.items)
        free(self.buffers)
        self.items = <column_t *>calloc(count + 1, sizeof(column_t))
        self.buffers = <Py_buffer *>calloc(count + 1, sizeof(Py_buffer))
        if not self.items or not self.buffers:
            raise MemoryError
        return 0


cdef Columns wrap_columns(arrays, int64_t row_count):
    if isinstance(arrays, Columns) and (<Columns>arrays).row_count == row_count:
        return arrays
    return Columns(arrays, row_count)


cdef Columns wrap_code_columns(arrays, sizes, int64_t row_count):
    cdef Columns columns = wrap_columns(arrays, row_count)
    cdef int32_t column
    for column in range(columns.count):
        columns.items[column].size = sizes[column]
        if columns.items[column].type not in (INT8, UINT8, INT32) or columns.items[column].size < 0:
            raise TypeError("codes must be int8, uint8 or int32, with a size of at least 0")
    return columns


cdef Columns wrap_value_columns(arrays, int64_t row_count):
    cdef Columns columns = wrap_columns(arrays, row_count)
    cdef int32_t column
    for column in range(columns.count):
        if columns.items[column].type not in (FLOAT32, FLOAT64):
            raise TypeError("values must be float32 or float64")
    return columns


cdef int64_t compute_table_size(
    const family_t *family, const column_t *codes, double min_sparse_size
) noexcept nogil:
    """Return the number of floats in the dense table of `family`, or -1 if it is sparse."""
    cdef double size = 1
    cdef int32_t axis
    for axis in range(family.axis_count):
        size = min(size * codes[family.axes[axis]].size, 1e30)
    size *= get_cell_width(family.value_count)
    if family.axis_count > MAX_AXES or (family.axis_count > 1 and size >= min_sparse_size):
        return -1
    return <int64_t>size


cdef int copy_indices(tuple indices, int32_t limit, int32_t *out) except -1:
    cdef Py_ssize_t position
    for position in range(len(indices)):
        out[position] = indices[position]
        if not 0 <= out[position] < limit:
            raise IndexError(f"column index {out[position]} of a family is out of range")
    return 0


cdef class Families:
    """Pairs of (code column indices, value column indices)."""

    def __cinit__(self, families, int32_t code_count, int32_t value_count):
        cdef tuple axes, values
        cdef Py_ssize_t member_count = 0, axis, earlier
        self.code_count, self.value_count = code_count, value_count
        cdef list all_axes = [tuple(family[0]) for family in families]
        cdef list all_values = [tuple(family[1]) for family in families]
        for axes in all_axes + all_values:
            member_count += len(axes)
        self.items = <family_t *>calloc(len(all_axes) + 1, sizeof(family_t))
        self.members = <int32_t *>calloc(member_count + 1, sizeof(int32_t))
        if not self.items or not self.members:
            raise MemoryError
        cdef int32_t *members = self.members
        while self.count < len(all_axes):
            axes, values = all_axes[self.count], all_values[self.count]
            self.items[self.count] = family_t(members, members + len(axes), len(axes), len(values))
            self.count += 1
            copy_indices(axes, code_count, members)
            for axis in range(len(axes)):
                for earlier in range(axis):
                    if members[earlier] == members[axis]:
                        raise ValueError(f"a family has duplicate axes: {axes}")
            copy_indices(values, value_count, members + len(axes))
            members += len(axes) + len(values)

    def __dealloc__(self):
        free(self.items)
        free(self.members)

    def compute_offsets(self, sizes):
        """Return each table's offset in a flat array, and the sparse families, which have size 0.
        """
        cache_key, cached = (MIN_SPARSE_CELLS, tuple(sizes)), self.cached_offsets
        if cached is None or cached[0] != cache_key:  # This is called several times per block.
            cached = self.cached_offsets = cache_key, self.build_offsets(sizes)
        return cached[1]

    cdef build_offsets(self, sizes):
        cdef int32_t index
        if len(sizes) != self.code_count:
            raise ValueError(f"expected {self.code_count} sizes, one per code column")
        cdef Columns codes = Columns((), 0)
        codes.reserve(self.code_count)
        for index in range(self.code_count):
            codes.items[index].size = sizes[index]
        offsets = np.zeros(self.count + 1, np.int64)
        cdef int64_t[::1] starts = offsets
        cdef double limit = MIN_SPARSE_CELLS
        cdef int64_t size
        sparse_families = []
        for index in range(self.count):
            size = compute_table_size(&self.items[index], codes.items, limit)
            if size < 0:
                sparse_families.append(index)
            starts[index + 1] = starts[index] + max(size, 0)
        offsets.setflags(False)
        return offsets, tuple(sparse_families)


cdef class Tabulation:
    """A batch and the zero-initialized output cells of its tables."""

    def __cinit__(
        self, Families families not None, int64_t row_count, codes, sizes, values, weights
    ):
        cdef Columns code_list = wrap_code_columns(codes, sizes, row_count)
        cdef Columns value_list = wrap_value_columns(values, row_count)
        cdef Columns weight_list = wrap_value_columns(
            [] if weights is None else [weights], row_count
        )
        if code_list.count != families.code_count or value_list.count != families.value_count:
            raise ValueError("the code and value column counts do not match families")
        if weight_list.count and weight_list.items[0].type != FLOAT64:
            raise TypeError("weights must be float64")
        self.offsets = families.compute_offsets(sizes)[0]
        cdef Columns offsets = Columns([self.offsets], families.count + 1)
        cdef const int64_t *starts = <const int64_t *>offsets.items[0].data
        cdef Py_buffer cells
        self.cells = np.zeros(starts[families.count])
        PyObject_GetBuffer(self.cells, &cells, PyBUF_C_CONTIGUOUS)
        cdef double *out = <double *>cells.buf
        PyBuffer_Release(&cells)
        self.borrowed = (families, code_list, value_list, weight_list, offsets)
        self.job = tabulation_t(
            row_count, code_list.items, value_list.items, code_list.count,
            <const double *>weight_list.items[0].data, families.items, families.count,
            starts, out,
        )
