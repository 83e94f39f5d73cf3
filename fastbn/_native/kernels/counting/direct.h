/* Tables too large for a group: one increment per row, directly in the output. */
#pragma once

#include "plan.h"
#include "marginals.h"

static status_t count_directly(const plan_t *plan, int32_t family_index, int64_t start,
                               int64_t stop) {
    const tabulation_t *job = plan->job;
    const bool has_missing = family_has_missing(plan, &job->families[family_index]);
    double *table = job->out + job->offsets[family_index];
    int32_t cells[INDEX_ROWS];
    for (; start < stop; start += INDEX_ROWS) {
        int32_t row_count = MIN(INDEX_ROWS, stop - start), sign_bits = 0;
        if (!compute_cell_indices(job->codes, &job->families[family_index], start, row_count,
                                  cells))
            return CODE_OUT_OF_RANGE;
        for (int32_t row = 0; row < row_count; row++) sign_bits |= cells[row];
        if (sign_bits < 0 && !has_missing) return CODE_OUT_OF_RANGE;
        for (int32_t row = 0; row < row_count; row++)
            if (cells[row] >= 0) table[cells[row]] += job->weights ? job->weights[start + row] : 1;
    }
    return STATUS_OK;
}

/* Fills a one-column table by marginalizing the table of that column's source family. */
static void marginalize_source(const plan_t *plan, int32_t family_index) {
    const tabulation_t *job = plan->job;
    const int32_t column = job->families[family_index].axes[0],
                  source_family = plan->columns[column].source_family;
    const family_t *family = &job->families[source_family];
    int64_t stride = 1;
    for (int axis = family->axis_count - 1; family->axes[axis] != column; axis--)
        stride *= job->codes[family->axes[axis]].size;
    marginalize_to_axis(job->out + job->offsets[source_family],
                        job->offsets[source_family + 1] - job->offsets[source_family], false,
                        job->codes[column].size, stride, job->out + job->offsets[family_index]);
}
