/* The tails of a regression's residuals, which its moments cannot show. The drift tests need them.
 *
 * A second pass over every row would slow the kernel. So the sums cover a sample of each batch, and
 * the maxima also cover each segment whose variance is high enough to contain an outlier. Such
 * segments join the sample until it is full. */
#pragma once

#include "../moments.h"
#include "../moment_layout.h"
#include "small.h"

/* z is a residual over its cell's standard deviation. Both include the square root of the row's
 * weight. */
enum {
    SAMPLE_ROWS,
    FOURTH_POWERS,          /* the sum of z^4 */
    NORMAL_FOURTH_POWERS,   /* its expectation under normal noise */
    NORMAL_FOURTH_VARIANCE, /* and its variance */
    LEVERAGED_SQUARES,      /* the sum of z^2 times the row's leverage over the mean leverage */
    MAX_STANDARD_SQUARE,    /* the maximum of z^2 */
    MAX_SQUARE,             /* the maximum squared residual */
};
_Static_assert(MAX_SQUARE + 1 == RESIDUAL_WIDTH, "moments.h has the width");

#define LIGHT_TAIL_SAMPLE_ROWS 1024
#define HEAVY_TAIL_SAMPLE_ROWS 8192
/* A pivot under this fraction of its column's magnitude is rounding error. */
#define NEGLIGIBLE_PIVOT 1e-13

typedef struct {
    double *summary;           /* RESIDUAL_WIDTH doubles */
    double squares, row_count; /* of the residuals that this batch has scanned */
} residuals_t;

static inline double get_residual_squares(const double *moments, int p) {
    const double pivot = moments[get_cell_width(p) - 1];
    return pivot * pivot;
}

static inline bool needs_sample(const double *summary) {
    const bool is_heavy = summary[FOURTH_POWERS] > 1.5 * summary[NORMAL_FOURTH_POWERS];
    return summary[SAMPLE_ROWS] < (is_heavy ? HEAVY_TAIL_SAMPLE_ROWS : LIGHT_TAIL_SAMPLE_ROWS);
}

/* The reciprocal of a pivot of the cell's factor, or 0 for a redundant column. */
static inline double invert_pivot(const double *moments, int p, int column) {
    const double *factor = moments + MOMENTS_FACTOR(p), pivot = factor[(int64_t)column * (p + 1)];
    double magnitude = fabs(moments[MOMENTS_MEAN + column]) * sqrt(moments[MOMENTS_WEIGHT]);
    for (int row = 0; row < column; row++) magnitude += fabs(factor[(int64_t)row * p + column]);
    return pivot > NEGLIGIBLE_PIVOT * magnitude && pivot * pivot > DBL_MIN ? 1 / pivot : 0;
}

/* Sums over whitened rows, whose last column is the residual over the norm of the residuals. */
typedef struct {
    doubles_v squares, fourth_powers, leveraged, maxima;
} residual_sums_t;

INLINE void add_residuals(residual_sums_t *sums, doubles_v residuals, doubles_v leverages) {
    const doubles_v square = residuals * residuals;
    sums->maxima = max_doubles(square, sums->maxima);
    sums->squares += square;
    sums->fourth_powers += square * square;
    sums->leveraged += square * leverages;
}

/* Whitens `columns` minus `shifts` in registers. `p` is at most MAX_SMALL_WIDTH. */
INLINE residual_sums_t sum_small_residuals(int p, const doubles_v *const *columns,
                                           const double *shifts, int64_t vector_count,
                                           const double *moments) {
    /* Scaled by the inverse pivots, so that each column is a chain of multiply-adds. */
    double inverses[MAX_SMALL_WIDTH], slopes[MAX_SMALL_WIDTH][MAX_SMALL_WIDTH] = {0};
    for (int i = 0; i < p; i++) {
        inverses[i] = invert_pivot(moments, p, i);
        for (int j = i + 1; j < p; j++)
            slopes[i][j] = moments[MOMENTS_FACTOR(p) + i * p + j] * inverses[i];
    }
    residual_sums_t sums = {0};
    for (int64_t vector = 0; vector < vector_count; vector++) {
        doubles_v values[MAX_SMALL_WIDTH], leverages = {0};
#pragma GCC unroll 4
        for (int j = 0; j < p; j++) {
            values[j] = columns[j][vector] - shifts[j];
#pragma GCC unroll 4
            for (int i = 0; i < j; i++) values[j] -= slopes[i][j] * values[i];
            const doubles_v whitened = values[j] * inverses[j];
            if (j < p - 1)
                leverages += whitened * whitened;
            else
                add_residuals(&sums, whitened, leverages);
        }
    }
    return sums;
}

/* Solves the centred rows against the cell's factor, in place. The last column becomes the
 * residuals over their norm, and column 0 the leverages. */
static inline void whiten_block(const block_t *block, const double *moments, int p) {
    const int64_t vector_count = block->vectors;
    const double *factor = moments + MOMENTS_FACTOR(p);
    doubles_v *leverages = get_block_column(block, 0);
    for (int64_t vector = 0; vector < vector_count; vector++) leverages[vector] = (doubles_v){0};
    for (int pivot = 0; pivot < p; pivot++) {
        doubles_v *basis = get_block_column(block, pivot + 1);
        const double inverse = invert_pivot(moments, p, pivot);
        for (int64_t vector = 0; vector < vector_count; vector++) {
            basis[vector] *= inverse;
            if (pivot < p - 1) leverages[vector] += basis[vector] * basis[vector];
        }
        for (int column = pivot + 1; column < p; column++) {
            doubles_v *later_column = get_block_column(block, column + 1);
            const double entry = factor[(int64_t)pivot * p + column];
            for (int64_t vector = 0; vector < vector_count; vector++)
                later_column[vector] -= entry * basis[vector];
        }
    }
}

/* Returns the sums of the block of rows from `start`, and sets `block->row_count`. */
static residual_sums_t sum_residuals(block_t *block, const segment_t *segment, int64_t start,
                                     bool has_missing, const double *moments) {
    const int p = segment->column_count;
    const int64_t row_count = MIN(BLOCK_ROWS, segment->stop - start);
    bool is_direct =
        p <= MAX_SMALL_WIDTH && !has_missing && !segment->weights && row_count % DOUBLE_LANES == 0;
    for (int j = 0; is_direct && j < p; j++) is_direct = segment->columns[j].type == FLOAT64;
    if (is_direct)
        block->row_count = row_count, block->vectors = row_count / DOUBLE_LANES;
    else
        stage_block(block, segment, start, moments + MOMENTS_MEAN, has_missing);
    if (p > MAX_SMALL_WIDTH) {
        residual_sums_t sums = {0};
        const doubles_v *leverages = get_block_column(block, 0),
                        *residuals = get_block_column(block, p);
        whiten_block(block, moments, p);
        for (int64_t vector = 0; vector < block->vectors; vector++)
            add_residuals(&sums, residuals[vector], leverages[vector]);
        return sums;
    }
    const doubles_v *columns[MAX_SMALL_WIDTH];
    double shifts[MAX_SMALL_WIDTH];
    for (int j = 0; j < p; j++) {
        columns[j] = is_direct ? (const doubles_v *)((double *)segment->columns[j].data + start)
                               : get_block_column(block, j + 1);
        shifts[j] = is_direct ? moments[MOMENTS_MEAN + j] : 0;
    }
    switch (p) {
        case 1: return sum_small_residuals(1, columns, shifts, block->vectors, moments);
        case 2: return sum_small_residuals(2, columns, shifts, block->vectors, moments);
        case 3: return sum_small_residuals(3, columns, shifts, block->vectors, moments);
        default: return sum_small_residuals(4, columns, shifts, block->vectors, moments);
    }
}

/* Adds the sums of a block of the cell's rows. */
static inline void add_residual_block(residuals_t *residuals, const block_t *block,
                                      residual_sums_t sums, const double *moments, int p) {
    double maximum = 0, *summary = residuals->summary;
    for (int lane = 0; lane < DOUBLE_LANES; lane++) maximum = MAX(maximum, sums.maxima[lane]);
    maximum = MIN(maximum, 1);
    const double row_count = moments[MOMENTS_ROW_COUNT],
                 total_squares = get_residual_squares(moments, p);
    summary[MAX_STANDARD_SQUARE] = MAX(summary[MAX_STANDARD_SQUARE], maximum * row_count);
    summary[MAX_SQUARE] = MAX(summary[MAX_SQUARE], maximum * total_squares);
    residuals->squares += sum_lanes(sums.squares) * total_squares;
    residuals->row_count += block->row_count;

    const double n = row_count - p + 1; /* The moments of the kurtosis of n normal values follow. */
    if (n < 4 || summary[SAMPLE_ROWS] >= HEAVY_TAIL_SAMPLE_ROWS) return;
    summary[SAMPLE_ROWS] += block->row_count;
    summary[FOURTH_POWERS] += MIN(sum_lanes(sums.fourth_powers), 1) * row_count * row_count;
    summary[NORMAL_FOURTH_POWERS] += block->row_count * 3 * (n - 1) / (n + 1);
    /* In a subset of a cell's rows the sum of z^2 varies too, which adds up to 72 for each row. */
    summary[NORMAL_FOURTH_VARIANCE] +=
        block->row_count * (24 + 72 * MAX(1 - block->row_count / row_count, 0)) * n * n * (n - 2) *
        (n - 3) / ((n + 1) * (n + 1) * (n + 3) * (n + 5));
    if (p > 1)
        summary[LEVERAGED_SQUARES] +=
            MIN(sum_lanes(sums.leveraged), 1) * row_count * row_count / (p - 1);
}

/* `moments` already includes the segment. `variance` is that of the segment's residuals, and
 * `previous_variance` that of the cell's other rows, or 0 if they are too few to estimate it. */
static inline void scan_residuals(residuals_t *residuals, block_t *block, const segment_t *segment,
                                  bool has_missing, const double *moments, double variance,
                                  double previous_variance) {
    const int p = segment->column_count;
    const double tolerance = 1.2 + 4 / sqrt(segment->stop - segment->start);
    for (int64_t start = segment->start; start < segment->stop; start += BLOCK_ROWS) {
        const double reference = previous_variance
                                     ? previous_variance
                                     : residuals->squares / MAX(residuals->row_count, 1);
        if (!needs_sample(residuals->summary) && variance <= tolerance * reference) return;
        if (moments[MOMENTS_ROW_COUNT] <= p || !invert_pivot(moments, p, p - 1)) return;
        const residual_sums_t sums = sum_residuals(block, segment, start, has_missing, moments);
        add_residual_block(residuals, block, sums, moments, p);
    }
}
