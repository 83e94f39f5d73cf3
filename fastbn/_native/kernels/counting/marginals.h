/* Marginalizes a table of counts to one of its axes. */
#pragma once

#include <stdbool.h>

#include "../simd.h"

/* Each of the axis's `size` states has `stride` consecutive cells. If has_missing, `stride` cells
 * for the missing code come first. */
static void marginalize_to_axis(const double *restrict cells, int64_t cell_count, bool has_missing,
                                int64_t size, int64_t stride, double *restrict sums) {
    for (int64_t first = has_missing * stride; first < cell_count;
         first += (size + has_missing) * stride) {
        if (stride == 1)
            for (int64_t state = 0; state < size; state++) sums[state] += cells[first + state];
        else /* Iterate over states innermost, so that additions are independent. */
            for (int64_t chunk_start = 0; chunk_start < size; chunk_start += 64)
                for (int64_t inner = 0; inner < stride; inner++)
                    for (int64_t state = chunk_start; state < MIN(chunk_start + 64, size); state++)
                        sums[state] += cells[first + state * stride + inner];
    }
}
