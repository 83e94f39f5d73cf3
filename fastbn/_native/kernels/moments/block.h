/* A block of a family's rows, staged in L1 cache as a matrix to be factored.
 *
 * Column 0 contains the square root of each row's weight, or zero if the row has a missing value.
 * The other columns contain the values, minus a shift near their mean, times that square root.
 * Eliminating column 0 centres them. */
#pragma once

#include <math.h>

#include "../columns.h"
#include "../simd.h"

#define BLOCK_ROWS 512
#define BLOCK_STRIDE (BLOCK_ROWS + CACHE_LINE / 8) /* so that columns do not share cache sets */

/* Rows that all belong to one cell. */
typedef struct {
    const column_t *columns;
    int32_t column_count;
    const double *weights; /* or NULL */
    int64_t start, stop;
} segment_t;

typedef struct {
    double *matrix;
    int32_t vectors; /* in each column, padded with zeros */
    double row_count, weight;
} block_t;

INLINE double get_value(const column_t *column, int64_t row) {
    return column->type == FLOAT64 ? ((const double *)column->data)[row]
                                   : ((const float *)column->data)[row];
}

INLINE doubles_v *get_block_column(const block_t *block, int32_t column) {
    return (doubles_v *)(block->matrix + (int64_t)column * BLOCK_STRIDE);
}

INLINE doubles_v load_values(const void *data, bool is_float32, int64_t row) {
    typedef VECTOR_OF(float, VECTOR_BYTES / 2) floats_v;
    if (is_float32)
        return __builtin_convertvector(*(const floats_v *)((const float *)data + row), doubles_v);
    return *(const doubles_v *)((const double *)data + row);
}

INLINE void shift_typed(const column_t *column, bool is_float32, int64_t start, int32_t row_count,
                        double shift, const doubles_v *scales, doubles_v *out) {
    const void *data = column->data;
    const int64_t full_vectors = row_count / DOUBLE_LANES;
#pragma GCC unroll 4
    for (int64_t vector = 0; vector < full_vectors; vector++) {
        doubles_v values = load_values(data, is_float32, start + vector * DOUBLE_LANES) - shift;
        if (scales) values *= scales[vector];
        out[vector] = values;
    }
    if (row_count % DOUBLE_LANES == 0) return;
    out[full_vectors] = (doubles_v){0};
    for (int64_t row = full_vectors * DOUBLE_LANES; row < row_count; row++)
        ((double *)out)[row] = get_value(column, start + row) - shift;
    if (scales) out[full_vectors] *= scales[full_vectors];
}

/* Writes the values minus `shift`, times `scales` unless that is NULL. */
INLINE void scale_column(const column_t *column, int64_t start, int32_t row_count, double shift,
                         const doubles_v *scales, doubles_v *out) {
    if (column->type == FLOAT32)
        shift_typed(column, true, start, row_count, shift, scales, out);
    else
        shift_typed(column, false, start, row_count, shift, scales, out);
}

INLINE void shift_column(const column_t *column, int64_t start, int32_t row_count, double shift,
                         doubles_v *out) {
    scale_column(column, start, row_count, shift, NULL, out);
}

/* All ones in the lanes in which neither value is NaN. */
INLINE words_v are_ordered(doubles_v left, doubles_v right) {
#if VECTOR_BYTES == 32
    return (words_v)_mm256_cmp_pd((__m256d)left, (__m256d)right, _CMP_ORD_Q);
#else
    return (words_v)(left == left) & (words_v)(right == right);
#endif
}

INLINE doubles_v apply_mask(words_v mask, doubles_v values) {
    return (doubles_v)(mask & (words_v)values);
}

/* Takes the lane of `right` if either is NaN. */
INLINE doubles_v max_doubles(doubles_v left, doubles_v right) {
#if VECTOR_BYTES == 32
    return (doubles_v)_mm256_max_pd((__m256d)left, (__m256d)right);
#else
    const words_v is_larger = (words_v)(left > right);
    return (doubles_v)((is_larger & (words_v)left) | (~is_larger & (words_v)right));
#endif
}

INLINE doubles_v compute_square_roots(doubles_v values) {
#if VECTOR_BYTES == 32
    return (doubles_v)_mm256_sqrt_pd((__m256d)values);
#else
    for (int lane = 0; lane < DOUBLE_LANES; lane++) values[lane] = sqrt(values[lane]);
    return values;
#endif
}

/* Replaces the weights in column 0 by their square roots, and scales the rows by them. */
INLINE void apply_weights(block_t *block, int32_t column_count, bool weighted) {
    doubles_v *sqrt_weights = get_block_column(block, 0), weight = {0};
    words_v row_count = {0};
    const block_t layout = *block; /* a copy, which the stores cannot alias */
    for (int64_t vector = 0; vector < layout.vectors; vector++) {
        doubles_v sqrt_weight = sqrt_weights[vector];
        words_v is_included = (words_v)(sqrt_weight > 0);
        for (int32_t column = 1; column <= column_count; column++) {
            const doubles_v value = get_block_column(&layout, column)[vector];
            is_included &= (words_v)(value == value);
        }
        row_count -= is_included;
        weight += sqrt_weight = apply_mask(is_included, sqrt_weight);
        if (weighted) sqrt_weight = compute_square_roots(sqrt_weight);
        sqrt_weights[vector] = sqrt_weight;
        for (int32_t column = 1; column <= column_count; column++) {
            doubles_v *cell = &get_block_column(&layout, column)[vector];
            if (weighted) *cell *= sqrt_weight;
            *cell = apply_mask(is_included, *cell);
        }
    }
    block->row_count = 0;
    block->weight = sum_lanes(weight);
    for (int lane = 0; lane < DOUBLE_LANES; lane++) block->row_count += row_count[lane];
}

/* Without `has_missing`, a NaN stays in the block and propagates to its products. */
static inline void stage_block(block_t *block, const segment_t *segment, int64_t start,
                               const double *shifts, bool has_missing) {
    const int32_t row_count = MIN(BLOCK_ROWS, segment->stop - start),
                  column_count = segment->column_count;
    block->vectors = (row_count + DOUBLE_LANES - 1) / DOUBLE_LANES;
    block->row_count = block->weight = row_count;
    doubles_v *first = get_block_column(block, 0);
    if (segment->weights)
        shift_column(&(column_t){segment->weights, FLOAT64, 0}, start, row_count, 0, first);
    if (segment->weights && !has_missing) {
        apply_weights(block, 0, true);
        for (int32_t column = 0; column < column_count; column++)
            scale_column(&segment->columns[column], start, row_count, shifts[column], first,
                         get_block_column(block, column + 1));
        return;
    }
    for (int32_t column = 0; column < column_count; column++)
        shift_column(&segment->columns[column], start, row_count, shifts[column],
                     get_block_column(block, column + 1));
    if (segment->weights) {
        apply_weights(block, column_count, true);
        return;
    }
    for (int64_t vector = 0, count = block->vectors; vector < count; vector++)
        first[vector] = (doubles_v){0} + 1;
    for (int32_t row = row_count; row % DOUBLE_LANES; row++) block->matrix[row] = 0;
    if (!has_missing) return;
    /* Constant widths let the loops over columns unroll. */
    switch (column_count) {
        case 1: apply_weights(block, 1, false); break;
        case 2: apply_weights(block, 2, false); break;
        case 3: apply_weights(block, 3, false); break;
        default: apply_weights(block, column_count, false);
    }
}
