/* Makes strided columns contiguous. The columns of a row-major matrix are copied in one pass. */
#pragma once

#include "chunks.h"
#include "transpose.h"

/* If fewer than one column in this many is required, the others are not downcast. */
#define MAX_WIDTH_RATIO 8
#define DOWNCAST_BAND_BYTES 32768

/* Returns whether the column's output is its strided input. */
static bool is_interleaved(const column_job_t *column) {
    return column->kind == FLOAT_VALUES && column->out.size;
}

static bool is_strided(const column_job_t *column) {
    if (column->kind == UNSUPPORTED || column->arrow || is_interleaved(column)) return false;
    const int item_bytes = get_item_bytes(column->type);
    return column->stride != item_bytes || (uintptr_t)column->data & (item_bytes - 1);
}

/* Transposes integers as int8, a band of rows at a time. Returns false if one does not fit. */
static bool downcast_matrix(matrix_t matrix, type_t type, char *const *outputs) {
    const int64_t width = matrix.row_bytes / get_item_bytes(type);
    const int64_t band = MAX(DOWNCAST_BAND_BYTES / width / BAND_BYTES, 1) * BAND_BYTES;
    char *bytes = calloc(MIN(band, matrix.row_count) * width + TILE_BYTES, 1);
    bool in_range = bytes;
    for (int64_t top = 0; in_range && top < matrix.row_count; top += band) {
        const int64_t row_count = MIN(band, matrix.row_count - top);
        in_range = KERNEL(downcast_values)(
            (column_t){matrix.data + top * matrix.row_bytes, type, 0},
            (row_count - 1) * width + matrix.column_count, 0, -is_signed_integer(type),
            (validity_t){0}, bytes, INT8);
        transpose_matrix((matrix_t){bytes, row_count, width, matrix.column_count, row_count}, 1,
                         outputs, top);
    }
    free(bytes);
    return in_range;
}

/* Lists `first` and the later columns whose items are in the same rows of one matrix. */
static int32_t find_matrix_columns(const block_job_t *block, column_job_t *first,
                                   column_job_t **members, matrix_t *matrix) {
    const int item_bytes = get_item_bytes(first->type);
    uintptr_t left = (uintptr_t)first->data, right = left;
    int32_t count = 1;
    members[0] = first;
    /* Interleaved columns of several rows share an allocation, so all between them is readable. */
    const bool may_interleave = block->row_count > 1 && first->stride > item_bytes;
    for (column_job_t *other = first + 1;
         may_interleave && other < block->columns + block->column_count; other++) {
        const uintptr_t address = (uintptr_t)other->data;
        if (other->stride == first->stride && other->type == first->type && is_strided(other) &&
            !((address - left) & (item_bytes - 1)) &&
            MAX(right, address) - MIN(left, address) + item_bytes <= (uintptr_t)first->stride) {
            left = MIN(left, address), right = MAX(right, address);
            members[count++] = other;
        }
    }
    *matrix = (matrix_t){(const char *)left, block->row_count, first->stride,
                         (right - left) / item_bytes + 1,
                         count > 1 ? block->row_count - TILE_BYTES : 0};
    return count;
}

/* Copies the `count` columns of `matrix` as `type`, and makes the copies their inputs. */
static bool copy_matrix(block_job_t *block, column_job_t **members, int32_t count, matrix_t matrix,
                        type_t type) {
    const type_t source_type = members[0]->type;
    const int item_bytes = get_item_bytes(source_type);
    char **outputs = calloc(matrix.column_count, sizeof *outputs);
    bool succeeded = outputs;
    for (int32_t member = 0; succeeded && member < count; member++) {
        char **out = &outputs[(members[member]->data - matrix.data) / item_bytes];
        succeeded = *out || (*out = allocate_column(block, type));
    }
    if (succeeded && type != source_type)
        succeeded = downcast_matrix(matrix, source_type, outputs);
    else if (succeeded)
        transpose_matrix(matrix, item_bytes, outputs, 0);
    for (int32_t member = 0; succeeded && member < count; member++) {
        column_job_t *column = members[member];
        column->data = outputs[(column->data - matrix.data) / item_bytes];
        column->type = type, column->stride = get_item_bytes(type);
    }
    free(outputs);
    return succeeded;
}

/* Leaves a matrix of floats to the moment kernel, which transposes it in cache, if the block allows
 * that. Returns whether it did. */
static bool keep_interleaved(block_job_t *block, column_job_t **members, int32_t count,
                             matrix_t matrix) {
    const type_t type = members[0]->type;
    if (block->validate || count < 2 || type < FLOAT32 || matrix.row_bytes > INT32_MAX ||
        ((uintptr_t)matrix.data | matrix.row_bytes) & (get_item_bytes(type) - 1))
        return false;
    for (int32_t member = 0; member < count; member++)
        if (members[member]->kind != FLOAT_VALUES || members[member]->validity.bits ||
            members[member] - block->columns >= block->interleaved_stop)
            return false;
    for (int32_t member = 0; member < count; member++)
        members[member]->out = (column_t){members[member]->data, type, matrix.row_bytes};
    block->interleaved_stop = 0; /* The kernel takes one matrix. */
    return true;
}

/* Makes `column` contiguous, with the rest of its matrix. Returns false if out of memory. */
static bool make_contiguous(block_job_t *block, column_job_t *column) {
    column_job_t **members = malloc(block->column_count * sizeof *members);
    if (!members) return false;
    matrix_t matrix;
    const int32_t count = find_matrix_columns(block, column, members, &matrix);
    const int item_bytes = get_item_bytes(column->type);
    /* Small integer labels transpose faster as bytes. */
    bool may_downcast = count > 1 && item_bytes > 1 && column->type < FLOAT32 &&
                        !(((uintptr_t)matrix.data | matrix.row_bytes) & (item_bytes - 1)) &&
                        matrix.row_bytes / item_bytes <= (int64_t)MAX_WIDTH_RATIO * count;
    for (int32_t member = 0; member < count; member++)
        may_downcast &= members[member]->kind != FLOAT_VALUES &&
                        members[member]->kind != BINNED_NUMBERS;
    bool succeeded = keep_interleaved(block, members, count, matrix) ||
                     (may_downcast && copy_matrix(block, members, count, matrix, INT8)) ||
                     copy_matrix(block, members, count, matrix, column->type);
    free(members);
    return succeeded;
}
