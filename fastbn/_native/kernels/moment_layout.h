/* The moments of p columns over a set of rows, in a layout that merges without loss of accuracy:
 *
 *   row_count, weight, mean[p], remainder[p], factor[p][p]
 *
 * The exact mean is mean + remainder. The factor is upper triangular, and factor' factor is the
 * weighted scatter about the mean. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { MOMENTS_ROW_COUNT, MOMENTS_WEIGHT, MOMENTS_MEAN };

#define MOMENTS_REMAINDER(p) (MOMENTS_MEAN + (p))
#define MOMENTS_FACTOR(p) (MOMENTS_MEAN + 2 * (p))

/* Doubles in a cell of a family with p value columns. */
static inline int64_t get_cell_width(int64_t p) { return p ? MOMENTS_FACTOR(p) + p * p : 1; }

/* Doubles of scratch space that merge_moments needs. */
static inline int64_t get_merge_scratch_size(int64_t p) { return (p + 2) * p; }

static inline void set_mean(double *moments, int p, int column, double large, double small) {
    double sum = large + small, rounded_small = sum - large;
    moments[MOMENTS_MEAN + column] = sum;
    moments[MOMENTS_REMAINDER(p) + column] =
        (large - (sum - rounded_small)) + (small - rounded_small);
}

/* Householder QR of `factor` stacked over `new_rows`, whose row i + 1 starts at column i. */
static inline void update_qr(double *restrict factor, double *restrict new_rows, int p,
                             double *restrict steps) {
    for (int pivot = 0; pivot < p; pivot++) {
        double *pivot_row = factor + (int64_t)pivot * p, squares = 0;
        const double *end = new_rows + (int64_t)(pivot + 2) * p;
        for (const double *row = new_rows; row < end; row += p) squares += row[pivot] * row[pivot];
        if (squares < DBL_MIN) continue;
        double norm = sqrt(pivot_row[pivot] * pivot_row[pivot] + squares),
               head = pivot_row[pivot] + norm;
        pivot_row[pivot] = norm;
        for (int column = pivot + 1; column < p; column++) steps[column] = head * pivot_row[column];
        for (const double *row = new_rows; row < end; row += p)
            for (int column = pivot + 1; column < p; column++)
                steps[column] += row[pivot] * row[column];
        for (int column = pivot + 1; column < p; column++) {
            double reflected = steps[column] / norm;
            pivot_row[column] = reflected - pivot_row[column];
            steps[column] = reflected / head;
        }
        for (double *row = new_rows; row < end; row += p)
            for (int column = pivot + 1; column < p; column++)
                row[column] -= steps[column] * row[pivot];
    }
}

static inline void merge_moments(double *destination, const double *other, int p, double *scratch) {
    if (!(other[MOMENTS_WEIGHT] > 0)) return;
    if (!(destination[MOMENTS_WEIGHT] > 0)) {
        memcpy(destination, other, get_cell_width(p) * sizeof *destination);
        return;
    }
    double weight = destination[MOMENTS_WEIGHT] + other[MOMENTS_WEIGHT];
    double scale = sqrt(destination[MOMENTS_WEIGHT] * (other[MOMENTS_WEIGHT] / weight));
    /* Update the mean of the operand with more weight, so that the correction is small even if the
     * other mean is distant. */
    const double *heavy =
        destination[MOMENTS_WEIGHT] >= other[MOMENTS_WEIGHT] ? destination : other;
    const double *light = heavy == destination ? other : destination;
    double fraction = light[MOMENTS_WEIGHT] / weight;
    for (int column = 0; column < p; column++) {
        int mean = MOMENTS_MEAN + column, remainder = MOMENTS_REMAINDER(p) + column;
        double difference = (light[mean] - heavy[mean]) + (light[remainder] - heavy[remainder]);
        scratch[column] = scale * difference;
        set_mean(destination, p, column, heavy[mean], heavy[remainder] + fraction * difference);
    }
    destination[MOMENTS_ROW_COUNT] += other[MOMENTS_ROW_COUNT];
    destination[MOMENTS_WEIGHT] = weight;
    memcpy(scratch + p, other + MOMENTS_FACTOR(p), (size_t)p * p * sizeof *scratch);
    update_qr(destination + MOMENTS_FACTOR(p), scratch, p, scratch + (int64_t)(p + 1) * p);
}
