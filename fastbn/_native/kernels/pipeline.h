/* Encodes all the columns of a block, from NumPy buffers and Arrow C data, as kernel inputs. */
#pragma once

#include "recode.h"
#include "strings.h"

/* What a column becomes. `ENCODERS` in pipeline.c has the function for each kind. */
typedef enum {
    UNSUPPORTED,     /* left to the validating encoder */
    MAPPED_NUMBERS,  /* codes of labels that are known beforehand */
    INFERRED_RANGE,  /* codes of the integers that occur */
    STRING_LABELS,   /* codes in a table of strings */
    FLOAT_VALUES,    /* float32 or float64 */
    BINNED_NUMBERS,  /* codes of the intervals that contain the numbers */
} column_kind_t;

typedef enum { OTHER_STORAGE, NUMBER_STORAGE, BIT_STORAGE, STRING_STORAGE } storage_t;

/* The chunks of an exported Arrow array, or of a table, whose columns are their children. */
typedef struct {
    arrow_stream_t *stream; /* the chunks that are still to be read, or NULL */
    arrow_array_t *chunks;
    int64_t count, capacity, row_count;
} arrow_input_t;

typedef struct {
    column_kind_t kind;

    /* The input. For a dictionary, `storage` and `type` describe its entries. */
    storage_t storage;
    type_t type;
    const char *data; /* without `arrow` only, as are `stride` and `validity` */
    int64_t stride;
    validity_t validity;
    arrow_input_t *arrow;
    const arrow_schema_t *schema;
    int64_t child; /* the column's index in a table, or -1 */

    /* A number's code is `number - low`, or that entry of `lookup`. */
    int64_t low;
    int min_code; /* -1 if that number means a missing value in a signed type, or else 0 */
    int32_t *lookup, lookup_size;
    /* BINNED_NUMBERS: the count of these that a number exceeds takes the role of `number - low`. */
    const double *thresholds;
    int32_t threshold_count;
    label_table_t *labels;
    bool is_declared; /* whether `labels` is complete and read-only */
    bool is_ordered;  /* whether every chunk must have the same dictionary */

    /* The result. `out.size` is an input for MAPPED_NUMBERS and BINNED_NUMBERS. */
    bool is_encoded;
    column_t out;
    int32_t *used_codes;    /* INFERRED_RANGE: each label minus `low`, or NULL if consecutive */
    arrow_array_t retained; /* the Arrow array that `out` points into, if any */
} column_job_t;

typedef struct slab {
    struct slab *previous;
} slab_t;

typedef struct {
    int64_t row_count;
    column_job_t *columns;
    int32_t column_count;
    /* If false, a code may be out of range and a value infinite: the next kernel checks them. */
    bool validate;
    /* Value columns before this index may stay in a row-major matrix, for the moment kernel. */
    int32_t interleaved_stop;
    /* `encode_array` of strings.h. It returns int, as a Cython function does. */
    int (*encode_strings)(encoder_t encoder, const arrow_schema_t *schema,
                          const arrow_array_t *array);

    /* The memory of the outputs. */
    slab_t *slab;
    char *free_memory;
    int64_t free_bytes;

    /* For each row, the bytes of the supported inputs and those of the allocated outputs. */
    int64_t input_row_bytes, allocated_row_bytes;

    int32_t column_index; /* of the column that is being encoded */
    bool scans_all_rows;  /* whether samples are known to miss labels */
} block_job_t;

/* Sets `is_encoded` for each column whose type is supported and whose cells are valid, and
 * releases the Arrow chunks that no output points into. */
DECLARE_KERNEL(void, encode_columns, (block_job_t *block));
