/* Maps each row's codes to its cell index in a table. */
#pragma once

#include "columns.h"
#include "simd.h"

/* Extends each row's cell index by one axis. The index is negative if any code is missing. */
#define DEFINE_EXTEND(name, cell_type, unsigned_cell_type)                     \
    INLINE bool name(const column_t *column, int64_t start, int64_t row_count, \
                     cell_type *restrict cells) {                              \
        const int32_t size = column->size;                                     \
        int32_t out_of_range = 0;                                              \
        if (column->type == INT32)                                             \
            EXTEND_LOOP(int32_t, cell_type, unsigned_cell_type)                \
        else if (column->type == INT8)                                         \
            EXTEND_LOOP(int8_t, cell_type, unsigned_cell_type)                 \
        else                                                                   \
            EXTEND_LOOP(uint8_t, cell_type, unsigned_cell_type)                \
        return !out_of_range;                                                  \
    }

#define EXTEND_LOOP(code_type, cell_type, unsigned_cell_type)                           \
    {                                                                                   \
        const code_type *restrict codes = (const code_type *)column->data + start;      \
        for (int64_t row = 0; row < row_count; row++) {                                 \
            int32_t code = codes[row];                                                  \
            out_of_range |= (code < -1) | (code >= size);                               \
            cell_type cell = (cell_type)((unsigned_cell_type)cells[row] * size + code); \
            cells[row] = (cells[row] | code) < 0 ? -1 : cell;                           \
        }                                                                               \
    }

DEFINE_EXTEND(extend_cells, int32_t, uint32_t)
DEFINE_EXTEND(extend_keys, int64_t, uint64_t)

/* Writes each row's cell index in the family's table, or -1. Returns false if a code is out of
 * range. */
static inline bool compute_cell_indices(const column_t *codes, const family_t *family,
                                        int64_t start, int64_t row_count, int32_t *cells) {
    memset(cells, 0, row_count * sizeof *cells);
    for (int axis = 0; axis < family->axis_count; axis++)
        if (!extend_cells(&codes[family->axes[axis]], start, row_count, cells)) return false;
    return true;
}

static inline int64_t get_cell_count(const column_t *codes, const family_t *family) {
    int64_t cells = 1;
    for (int axis = 0; axis < family->axis_count; axis++) cells *= codes[family->axes[axis]].size;
    return cells;
}
