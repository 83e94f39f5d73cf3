/* Fast path for scoring complete rows of a network of small tables. Families are merged into joint
 * tables of summed log probabilities, which are indexed directly by the byte codes. */
#pragma once

#include "block.h"

#define JOINT_BATCH_SIZE 4

static bool can_use_joints(const model_t *model, const job_t *job) {
    for (int32_t node = 0; node < model->count; node++)
        if (job->columns[node].type > UINT8) return false;
    return job->task == SCORE && model->joint_count;
}

/* Clamps a missing or out-of-range code to the last state, and then returns false. */
INLINE bool compute_joint_cells(const model_t *model, const job_t *job, const joint_t *joint,
                                int64_t start, int row_count, uint16_t *restrict cells) {
    uint8_t out_of_range = 0;
    memset(cells, 0, row_count * sizeof *cells);
    for (int axis = 0; axis < joint->axis_count; axis++) {
        const column_t *column = &job->columns[joint->axes[axis]];
        const uint8_t *restrict codes = (const uint8_t *)column->data + start;
        const uint8_t size = model->nodes[joint->axes[axis]].size, last = size - 1;
        for (int line = 0; line < BLOCK_ROWS; line += CACHE_LINE)
            prefetch(codes, BLOCK_ROWS + line);
        for (int row = 0; row < row_count; row++) {
            const uint8_t code = MIN(codes[row], last);
            out_of_range |= code ^ codes[row];
            cells[row] = cells[row] * size + code;
        }
    }
    return !out_of_range;
}

/* Returns false if a row has a missing or out-of-range code. The totals of such rows are
 * invalid. */
INLINE bool score_joints(const model_t *model, const job_t *job, int64_t start,
                         const int row_count) {
    static const double zero = 0;
    static const joint_t padding = {NULL, 0, &zero};
    _Alignas(CACHE_LINE) uint16_t cells[JOINT_BATCH_SIZE][BLOCK_ROWS];
    double *restrict totals = memset(job->totals + start, 0, row_count * sizeof *totals);
    bool is_complete = true;
    for (int32_t first = 0; first < model->joint_count; first += JOINT_BATCH_SIZE) {
        const double *log_table[JOINT_BATCH_SIZE];
        for (int index = 0; index < JOINT_BATCH_SIZE; index++) {
            const joint_t *joint =
                first + index < model->joint_count ? &model->joints[first + index] : &padding;
            is_complete &= compute_joint_cells(model, job, joint, start, row_count, cells[index]);
            log_table[index] = joint->log_table;
        }
        for (int row = 0; row < row_count; row++) {
            totals[row] += (log_table[0][cells[0][row]] + log_table[1][cells[1][row]]) +
                           (log_table[2][cells[2][row]] + log_table[3][cells[3][row]]);
            KEEP_SCALAR;
        }
    }
    return is_complete;
}
