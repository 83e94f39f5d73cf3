/* Value columns that are still interleaved in a row-major matrix. They are transposed a stripe at a
 * time, so that the copy never leaves the cache.
 *
 * The `size` of such a column is the bytes of a row; that of a contiguous one is 0. All of them
 * must be aligned, and belong to one matrix. */
#pragma once

#include "../columns.h"
#include "../pipeline/transpose.h"

typedef struct {
    matrix_t matrix; /* all rows; `data` is NULL if no column is interleaved */
    int item_bytes;
    int32_t output_count;
    char **outputs; /* for each column of `matrix`: its transposed stripe, or NULL */
    void *memory;
} row_major_t;

static int64_t get_matrix_position(const row_major_t *input, const column_t *column) {
    return ((const char *)column->data - input->matrix.data) / input->item_bytes;
}

/* Finds the interleaved columns of the families, and marks their outputs. Returns false if out of
 * memory. */
static bool find_interleaved_columns(row_major_t *input, const tabulation_t *job) {
    const family_t *end = job->families + job->family_count;
    const char *left = NULL, *right = NULL;
    for (const family_t *family = job->families; family < end; family++)
        for (int32_t index = 0; index < family->value_count; index++) {
            const column_t *column = &job->values[family->values[index]];
            const char *data = column->data;
            if (!column->size) continue;
            left = left ? MIN(left, data) : data, right = right ? MAX(right, data) : data;
            input->item_bytes = column->type == FLOAT64 ? sizeof(double) : sizeof(float);
            input->matrix = (matrix_t){left, job->row_count, column->size,
                                       (right - left) / input->item_bytes + 1,
                                       job->row_count - TILE_BYTES};
        }
    if (!left) return true;
    input->outputs = calloc(input->matrix.column_count, sizeof *input->outputs);
    for (const family_t *family = job->families; input->outputs && family < end; family++)
        for (int32_t index = 0; index < family->value_count; index++) {
            const column_t *column = &job->values[family->values[index]];
            if (!column->size) continue;
            char **output = &input->outputs[get_matrix_position(input, column)];
            input->output_count += !*output;
            *output = (char *)input; /* any pointer, until allocate_stripes */
        }
    return input->outputs;
}

static bool allocate_stripes(row_major_t *input, int64_t stripe_rows) {
    if (!input->output_count) return true;
    /* An odd number of cache lines avoids cache set conflicts between columns. */
    const int64_t bytes = ((stripe_rows * input->item_bytes / CACHE_LINE + 1) | 1) * CACHE_LINE;
    if (!(input->memory = malloc(CACHE_LINE + input->output_count * bytes))) return false;
    char *next = align_to_cache_line(input->memory);
    for (int64_t position = 0; position < input->matrix.column_count; position++)
        if (input->outputs[position]) input->outputs[position] = next, next += bytes;
    return true;
}

static void transpose_stripe(const row_major_t *input, int64_t start, int64_t stop) {
    if (!input->output_count) return;
    matrix_t stripe = input->matrix;
    stripe.data += start * stripe.row_bytes;
    stripe.row_count = stop - start;
    stripe.tiled_row_count = MIN(stripe.tiled_row_count, stop) - start;
    if (input->item_bytes == sizeof(double))
        transpose_items(stripe, sizeof(double), input->outputs, 0);
    else
        transpose_items(stripe, sizeof(float), input->outputs, 0);
}

/* Returns the contiguous rows of `column` from `start`, the first row of the current stripe. */
static column_t get_stripe_column(const row_major_t *input, column_t column, int64_t start) {
    const int64_t item_bytes = column.type == FLOAT64 ? sizeof(double) : sizeof(float);
    const char *data = column.size ? input->outputs[get_matrix_position(input, &column)]
                                   : (const char *)column.data + start * item_bytes;
    return (column_t){data, column.type, 0};
}

/* As get_stripe_column, for an earlier stripe. `buffer` has room for its rows. */
static column_t gather_column(const row_major_t *input, column_t column, int64_t start,
                              int64_t stop, double *buffer) {
    if (!column.size) return get_stripe_column(input, column, start);
    for (int64_t row = start; row < stop; row++) {
        const void *item = (const char *)column.data + row * column.size;
        buffer[row - start] = column.type == FLOAT64 ? *(const double *)item : *(const float *)item;
    }
    return (column_t){buffer, FLOAT64, 0};
}
