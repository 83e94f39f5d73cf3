/* Matrix transposition, in square tiles that are 16 bytes wide. */
#pragma once

#include "../simd.h"

#define TILE_BYTES 16
#define BAND_BYTES 256 /* of each column at a time: full cache lines */

typedef VECTOR_OF(uint8_t, TILE_BYTES) tile_row_v;

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (tile_row_v){__VA_ARGS__})
#endif

/* The source byte for `position` when one half of two rows is interleaved, item by item. */
#define SOURCE(position, size, half)                                                        \
    ((position) / (size) % 2 * TILE_BYTES + (half) * 8 + (position) / (size) / 2 * (size) + \
     (position) % (size))
#define SOURCES(position, size, half)                               \
    SOURCE(position, size, half), SOURCE(position + 1, size, half), \
        SOURCE(position + 2, size, half), SOURCE(position + 3, size, half)
#define INTERLEAVE(a, b, size, half)                                                      \
    SHUFFLE(a, b, SOURCES(0, size, half), SOURCES(4, size, half), SOURCES(8, size, half), \
            SOURCES(12, size, half))
#define INTERLEAVE_ITEMS(a, b, size, half)   \
    (size == 1   ? INTERLEAVE(a, b, 1, half) \
     : size == 2 ? INTERLEAVE(a, b, 2, half) \
     : size == 4 ? INTERLEAVE(a, b, 4, half) \
                 : INTERLEAVE(a, b, 8, half))

/* Writes each of the first `column_count` columns of the tile that has an output. */
INLINE void transpose_tile(const char *tile_start, int64_t row_bytes, int size, int column_count,
                           char *const *outputs, int64_t offset) {
    const int tile_size = TILE_BYTES / size;
    tile_row_v rows[TILE_BYTES], interleaved[TILE_BYTES];
#pragma GCC unroll 16
    for (int row = 0; row < tile_size; row++)
        rows[row] = *(const tile_row_v *)(tile_start + row * row_bytes);
#pragma GCC unroll 4
    for (int round = 1; round < tile_size; round *= 2) {
#pragma GCC unroll 8
        for (int row = 0; row < tile_size / 2; row++) {
            interleaved[2 * row] = INTERLEAVE_ITEMS(rows[row], rows[row + tile_size / 2], size, 0);
            interleaved[2 * row + 1] =
                INTERLEAVE_ITEMS(rows[row], rows[row + tile_size / 2], size, 1);
        }
#pragma GCC unroll 16
        for (int row = 0; row < tile_size; row++) rows[row] = interleaved[row];
    }
#pragma GCC unroll 16
    for (int column = 0; column < tile_size; column++)
        if (column < column_count && outputs[column])
            *(tile_row_v *)(outputs[column] + offset) = rows[column];
}

typedef struct {
    const char *data;
    int64_t row_count, row_bytes, column_count;
    /* A tile at the right edge reads into the following rows, so it must end before this row. */
    int64_t tiled_row_count;
} matrix_t;

INLINE void transpose_items(matrix_t matrix, int size, char *const *outputs, int64_t first_row) {
    const int tile_size = TILE_BYTES / size, band = BAND_BYTES / size;
    const int64_t row_bytes = matrix.row_bytes, column_count = matrix.column_count;
    const int64_t tiled_stop = MAX(matrix.tiled_row_count, 0) / tile_size * tile_size;
    for (int64_t top = 0; top < tiled_stop; top += band) {
        int64_t prefetch_offset = (top + band) * row_bytes, bottom = MIN(top + band, tiled_stop);
        for (int64_t left = 0; left < column_count; left += tile_size)
            for (int64_t row = top; row < bottom; row += tile_size) {
                for (int line = 0; line < tile_size * TILE_BYTES; line += CACHE_LINE)
                    prefetch(matrix.data, prefetch_offset + line);
                prefetch_offset += MIN(tile_size, column_count - left) * TILE_BYTES;
                transpose_tile(matrix.data + row * row_bytes + left * size, row_bytes, size,
                               MIN(tile_size, column_count - left), outputs + left,
                               (first_row + row) * size);
            }
    }
    for (int64_t column = 0; column < column_count; column++) {
        char *out = outputs[column];
        for (int64_t row = tiled_stop; out && row < matrix.row_count; row++)
            memcpy(out + (first_row + row) * size, matrix.data + row * row_bytes + column * size,
                   size);
    }
}

/* Copies each column of items of `size` bytes to its output, if not NULL, from `first_row` on. */
static inline void transpose_matrix(matrix_t matrix, int size, char *const *outputs,
                                    int64_t first_row) {
    switch (size) {
        case 1: transpose_items(matrix, 1, outputs, first_row); break;
        case 2: transpose_items(matrix, 2, outputs, first_row); break;
        case 4: transpose_items(matrix, 4, outputs, first_row); break;
        default: transpose_items(matrix, 8, outputs, first_row);
    }
}
