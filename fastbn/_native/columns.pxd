from libc.stdint cimport int32_t, int64_t


cdef extern from "columns.h" nogil:
    ctypedef enum type_t:
        INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT32, FLOAT64

    ctypedef struct column_t:
        const void *data
        type_t type
        int32_t size

    ctypedef struct family_t:
        const int32_t *axes
        const int32_t *values
        int32_t axis_count, value_count

    ctypedef struct tabulation_t:
        int64_t row_count
        const column_t *codes
        const column_t *values
        int32_t code_count
        const double *weights
        const family_t *families
        int32_t family_count
        const int64_t *offsets
        double *out

    ctypedef enum status_t:
        STATUS_OK, CODE_OUT_OF_RANGE, NOT_FINITE, OUT_OF_MEMORY

    enum: MAX_AXES


cdef class Columns:
    cdef column_t *items
    cdef Py_buffer *buffers
    cdef readonly int32_t count
    cdef readonly int64_t row_count

    cdef int reserve(self, Py_ssize_t count) except -1


cdef class Families:
    cdef family_t *items
    cdef int32_t *members
    cdef tuple cached_offsets
    cdef readonly int32_t count, code_count, value_count

    cdef build_offsets(self, sizes)


cdef class Tabulation:
    cdef tabulation_t job
    cdef tuple borrowed
    cdef readonly object offsets, cells


cdef int get_buffer_type(const Py_buffer *buffer) noexcept
cdef Columns wrap_code_columns(arrays, sizes, int64_t row_count)
cdef Columns wrap_value_columns(arrays, int64_t row_count)
cdef int check_status(status_t status) except -1
cdef int64_t compute_table_size(
    const family_t *family, const column_t *codes, double min_sparse_size
) noexcept nogil
