/* Sorts the rows of a stripe by configuration. Consecutive families with equal axes, as in a
 * grouped fit, share the order and the sorted columns. */
#pragma once

#include "../cell_index.h"
#include "block.h"

#define MAX_HARDWARE_STREAMS 32 /* with more buckets, their next lines are prefetched */
#define MAX_SHARED_COLUMNS 32
#define MAX_SHARED_BYTES (16 << 20) /* of sorted columns that are kept for later families */

typedef struct {
    int32_t column; /* an index in the job's values, or -1 */
    int64_t last_use;
} sorted_slot_t;

typedef struct {
    const family_t *family; /* whose axes gave the current order, or NULL */
    int64_t stripe_rows, use_count;
    int32_t row_count, bucket_count, slot_count;
    /* Bucket 0 has the rows with a missing code, and the others a cell each. `occupied` lists
     * those in use, in sorted order; `ends` has each one's end, and is 0 for the others. */
    int32_t *occupied, *ends;
    int32_t *cells, *sorted_indices; /* of each row */
    sorted_slot_t *slots;
    double *columns; /* one for each slot */
} row_sorter_t;

static bool have_equal_axes(const family_t *left, const family_t *right) {
    return left && left->axis_count == right->axis_count &&
           !memcmp(left->axes, right->axes, right->axis_count * sizeof *right->axes);
}

/* A counting sort by the cells of `family`. Returns false if a code is out of range. */
static bool sort_rows(row_sorter_t *sorter, const column_t *codes, const family_t *family,
                      int64_t start, int32_t row_count) {
    int32_t *restrict cells = sorter->cells, *restrict ends = sorter->ends,
                      *restrict occupied = sorter->occupied,
                      *restrict indices = sorter->sorted_indices, count = 0;
    if (!compute_cell_indices(codes, family, start, row_count, cells)) return false;
    for (int32_t index = 0; index < sorter->bucket_count; index++) ends[occupied[index]] = 0;
    for (int32_t row = 0; row < row_count; row++) {
        const int32_t bucket = cells[row] + 1, rank = ends[bucket]++;
        indices[row] = rank;
        if (!rank) occupied[count++] = bucket;
    }
    for (int32_t index = 0, total = 0; index < count; index++)
        ends[occupied[index]] = total += ends[occupied[index]];
    for (int32_t row = 0; row < row_count; row++)
        indices[row] = ends[cells[row] + 1] - 1 - indices[row];
    sorter->family = family, sorter->row_count = row_count, sorter->bucket_count = count;
    for (int32_t slot = 0; slot < sorter->slot_count; slot++)
        sorter->slots[slot] = (sorted_slot_t){-1, 0};
    return true;
}

static void permute_column(const row_sorter_t *sorter, column_t column, double *restrict sorted) {
    const int32_t *restrict indices = sorter->sorted_indices;
    const int64_t row_count = sorter->row_count;
    if (sorter->bucket_count <= MAX_HARDWARE_STREAMS) {
#pragma GCC unroll 4
        for (int64_t row = 0; row < row_count; row++)
            sorted[indices[row]] = get_value(&column, row);
        return;
    }
#pragma GCC unroll 4
    for (int64_t row = 0; row < row_count; row++) {
        double *destination = sorted + indices[row];
        /* A bucket is filled from its end. */
        __builtin_prefetch((const void *)((uintptr_t)destination - CACHE_LINE), 1);
        *destination = get_value(&column, row);
    }
}

/* Returns the sorted `rows` of value column `index`. Unless a slot has them, they replace those of
 * the least recently used slot. */
static column_t sort_column(row_sorter_t *sorter, int32_t index, column_t rows) {
    sorted_slot_t *slots = sorter->slots;
    int32_t chosen = 0;
    for (int32_t slot = 0; slot < sorter->slot_count && slots[chosen].column != index; slot++)
        if (slots[slot].column == index || slots[slot].last_use < slots[chosen].last_use)
            chosen = slot;
    double *sorted = sorter->columns + chosen * sorter->stripe_rows;
    if (slots[chosen].column != index) permute_column(sorter, rows, sorted);
    slots[chosen] = (sorted_slot_t){index, ++sorter->use_count};
    return (column_t){sorted, FLOAT64, 0};
}
