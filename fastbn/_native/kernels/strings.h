/* Encodes string columns as integer codes. */
#pragma once

#include "arrow.h"
#include "columns.h"

#define MAX_BYTE_LABELS 127
#define MAX_LABELS (1 << 28)

typedef struct {
    uint64_t low, high;
} label_key_t;

/* Distinct labels, indexed from 0, in a hash table. */
typedef struct {
    int32_t count, capacity;
    uint32_t mask, *slots; /* indices into `keys` */
    label_key_t *keys;     /* keys[0] is a sentinel for empty slots and matches nothing */
    int64_t *starts;       /* of each label in `texts`, and the end of the last */
    char *texts;
    int64_t text_capacity;
} label_table_t;

/* The output of an encoding, with -1 for a null. New labels are inserted until there are `limit`,
 * so a table that is at its limit is read-only and can be shared between threads. */
typedef struct {
    label_table_t *labels;
    int32_t limit;
    bool is_int32; /* whether codes are int32, not int8 */
    void *codes;
    int64_t row_count;
} encoder_t;

/* The encoding of one column of a stream. */
typedef struct {
    encoder_t encoder;
    int32_t index;   /* of the field in a stream of record batches, or -1 in a stream of arrays */
    bool has_failed; /* if it is true already, the column is skipped */
} field_encoder_t;

/* Returns false if out of memory. `labels` must be zero-initialized, and freed after use. */
DECLARE_KERNEL(bool, init_labels, (label_table_t *labels));
DECLARE_KERNEL(void, free_labels, (label_table_t *labels));

/* Replaces the content of an initialized table. Returns false if out of memory. */
DECLARE_KERNEL(bool, copy_labels, (label_table_t *destination, const label_table_t *source));

/* Sorts distinct `codes` by the bytes of their labels. Returns false if out of memory. */
DECLARE_KERNEL(bool, sort_labels, (const label_table_t *labels, int32_t *codes, int32_t count));

/* Encodes strings or bytes, plain or dictionary-encoded. Returns false for any other type, if the
 * label limit is exceeded, or if the array is malformed. */
DECLARE_KERNEL(bool, encode_array,
               (encoder_t encoder, const arrow_schema_t *schema, const arrow_array_t *array));

/* The same for each of `fields`, a chunk at a time. Each output is advanced past its rows. */
DECLARE_KERNEL(void, encode_stream,
               (field_encoder_t *fields, int32_t count, arrow_stream_t *stream));

/* The same for items of `width` bytes that are `stride` bytes apart. */
DECLARE_KERNEL(bool, encode_fixed_width,
               (encoder_t encoder, const char *items, int64_t width, int64_t stride));

DECLARE_KERNEL(int64_t, count_byte, (const char *text, int64_t size, char byte));
