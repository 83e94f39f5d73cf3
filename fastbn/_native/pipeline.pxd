from libc.stdint cimport int32_t, int64_t, uint8_t

from .arrow_input cimport ArrowSchema, arrow_input_t
from .columns cimport column_t, type_t
from .declared cimport DeclaredStates
from .strings cimport StringDictionary, label_table_t


cdef extern from "pipeline.h" nogil:
    enum: INVALID_ENTRY

    ctypedef enum column_kind_t:
        UNSUPPORTED, MAPPED_NUMBERS, INFERRED_RANGE, STRING_LABELS, FLOAT_VALUES, BINNED_NUMBERS

    ctypedef enum storage_t:
        OTHER_STORAGE, NUMBER_STORAGE, BIT_STORAGE, STRING_STORAGE

    ctypedef struct validity_t:
        const uint8_t *bits
        int64_t offset

    ctypedef struct column_job_t:
        column_kind_t kind
        storage_t storage
        type_t type
        const char *data
        int64_t stride
        validity_t validity
        int64_t low
        int min_code
        int32_t *lookup
        int32_t lookup_size
        const double *thresholds
        int32_t threshold_count
        label_table_t *labels
        bint is_declared, is_ordered, is_encoded
        column_t out
        int32_t *used_codes

    ctypedef struct block_job_t:
        int64_t row_count
        column_job_t *columns
        int32_t column_count
        bint validate
        int32_t interleaved_stop
        void *encode_strings
        int64_t input_row_bytes, allocated_row_bytes

    void encode_kernel "DISPATCH(encode_columns, isa)"(block_job_t *block)


cdef extern from "pipeline/arrow_input.h" nogil:
    int get_item_bytes(type_t type)
    void set_arrow_input(
        column_job_t *column, arrow_input_t *arrow, const ArrowSchema *schema, int64_t child
    )
    void free_block(block_job_t *block)


cdef class BlockMemory:
    cdef block_job_t job
    cdef list inputs
    # For each discrete column, or None: the levels that are known before it is encoded, and the
    # table of its strings.
    cdef list levels, string_tables


cdef class ColumnPlan:
    cdef list names, domains, coded_flags
    cdef dict integer_lookups
    cdef type codes_type, levels_type
    cdef tuple levels_defaults
    cdef object boolean_levels

    cdef BlockMemory bind_columns(
        self, list layers, int64_t row_count, untyped_columns, bint encodes_strings
    )
    cdef create_levels(self, labels, bint is_ordered)
    cdef plan_codes(self, column_job_t *column, levels, DeclaredStates domain, bint is_coded)
    cdef int plan_numbers(
        self, column_job_t *column, DeclaredStates domain, bint is_coded
    ) except -1
    cdef get_levels(self, const column_job_t *column, domain, StringDictionary strings)


cdef void run_encode_columns(block_job_t *job) noexcept nogil
