from libc.stdint cimport int32_t, int64_t


cdef extern from "strings.h" nogil:
    enum: MAX_BYTE_LABELS, MAX_LABELS

    ctypedef struct arrow_schema_t:
        const char *format
        arrow_schema_t *dictionary

    ctypedef struct arrow_array_t:
        int64_t length, null_count, offset
        const void **buffers
        arrow_array_t *dictionary

    ctypedef struct arrow_stream_t:
        pass

    ctypedef struct label_table_t:
        int32_t count
        int64_t *starts
        char *texts

    ctypedef struct encoder_t:
        label_table_t *labels
        int32_t limit
        bint is_int32
        void *codes
        int64_t row_count

    ctypedef struct field_encoder_t:
        encoder_t encoder
        int32_t index
        bint has_failed

    bint init_labels "DISPATCH(init_labels, isa)"(label_table_t *labels)
    void free_labels "DISPATCH(free_labels, isa)"(label_table_t *labels)
    bint copy_labels "DISPATCH(copy_labels, isa)"(
        label_table_t *destination, const label_table_t *source
    )
    bint sort_labels "DISPATCH(sort_labels, isa)"(
        const label_table_t *labels, int32_t *codes, int32_t count
    )
    bint encode_array "DISPATCH(encode_array, isa)"(
        encoder_t encoder, const arrow_schema_t *schema, const arrow_array_t *array
    )
    void encode_stream "DISPATCH(encode_stream, isa)"(
        field_encoder_t *fields, int32_t count, arrow_stream_t *stream
    )
    int64_t count_byte "DISPATCH(count_byte, isa)"(const char *text, int64_t size, char byte)
    bint encode_fixed_width "DISPATCH(encode_fixed_width, isa)"(
        encoder_t encoder, const char *items, int64_t width, int64_t stride
    )


cdef class StringDictionary:
    cdef label_table_t table
    cdef tuple decoded

    cdef bint encode_packed(
        self, const int64_t *starts, const char *text, int32_t[::1] codes, int32_t limit
    ) noexcept
    cdef int32_t find_code(self, label) except -2
    cdef str decode_label(self, int32_t code)
    cdef tuple decode_labels(self, const int32_t *codes, int32_t count)
    cdef bint is_utf8(self) except -1
    cpdef get_labels(self)


cdef bint encode_string_array(
    encoder_t encoder, const arrow_schema_t *schema, const arrow_array_t *array
) noexcept nogil
cdef bint encode_without_gil(
    encoder_t encoder, arrow_schema_t *schema, arrow_array_t *array
) noexcept
cdef int encode_fields(field_encoder_t *fields, int32_t count, data) except -1
cdef bint encode_padded_items(
    encoder_t encoder, const char *items, int64_t width, int64_t stride
) noexcept
