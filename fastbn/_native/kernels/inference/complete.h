/* The vectorised part of a pass: validate each column, flag its missing values, and score complete
 * families. */
#pragma once

#include "block.h"

#define TABLE_BATCH_SIZE 4

typedef struct {
    _Alignas(CACHE_LINE) double totals[BLOCK_ROWS];
    double terms[BLOCK_ROWS];
    /* Pending tables, whose log probabilities are added to `totals` in one loop. */
    int32_t cell_buffers[TABLE_BATCH_SIZE][BLOCK_ROWS];
    const int32_t *cells[TABLE_BATCH_SIZE];
    const double *log_table[TABLE_BATCH_SIZE];
    int pending_count;
    bool *has_missing; /* by node */
    bool any_missing;
    uint64_t *missing_bits; /* [words][BLOCK_ROWS], a bit for each node */
} scores_t;

#define LOAD_CODES(type)                                                  \
    {                                                                     \
        const type *restrict source = (const type *)column->data + start; \
        type minimum = 0, maximum = 0;                                    \
        for (int row = 0; row < row_count; row++) {                       \
            codes[row] = source[row];                                     \
            minimum = MIN(minimum, source[row]);                          \
            maximum = MAX(maximum, source[row]);                          \
        }                                                                 \
        low = minimum, high = maximum;                                    \
    }

#define LOAD_VALUES(type)                                                 \
    {                                                                     \
        const type *restrict source = (const type *)column->data + start; \
        for (int row = 0; row < row_count; row++) {                       \
            values[row] = source[row];                                    \
            non_finite |= fabs(values[row]) < INFINITY ? 0 : 1;           \
        }                                                                 \
    }

INLINE status_t load_column(const block_t *block, int32_t node, const column_t *column,
                            int64_t start, bool *has_missing) {
    const int row_count = block->row_count;
    prefetch_block(column, start + BLOCK_ROWS);
    if (block->nodes[node].size) {
        int32_t *restrict codes = get_codes(block, node), low, high;
        if (column->type == INT8)
            LOAD_CODES(int8_t)
        else if (column->type == UINT8)
            LOAD_CODES(uint8_t)
        else
            LOAD_CODES(int32_t)
        *has_missing = low < 0;
        return low < -1 || high >= block->nodes[node].size ? CODE_OUT_OF_RANGE : STATUS_OK;
    }
    double *restrict values = get_values(block, node);
    int64_t non_finite = 0, infinite = 0;
    if (column->type == FLOAT64)
        LOAD_VALUES(double)
    else
        LOAD_VALUES(float)
    if ((*has_missing = non_finite))
        for (int row = 0; row < row_count; row++) infinite |= fabs(values[row]) == INFINITY ? 1 : 0;
    return infinite ? NOT_FINITE : STATUS_OK;
}

INLINE void set_missing_bits(const block_t *block, int32_t node, uint64_t *missing_bits) {
    uint64_t *restrict row_bits = missing_bits + node / 64 * BLOCK_ROWS;
    const uint64_t bit = 1ull << node % 64;
    const int row_count = block->row_count;
    const int32_t *restrict codes = get_codes(block, node);
    const double *restrict values = get_values(block, node);
    if (block->nodes[node].size)
        for (int row = 0; row < row_count; row++) row_bits[row] |= codes[row] < 0 ? bit : 0;
    else
        for (int row = 0; row < row_count; row++)
            row_bits[row] |= values[row] != values[row] ? bit : 0;
}

/* `cells`, or a copy in `scratch` that is -1 in the rows where an axis of the family is missing. */
INLINE const int32_t *mask_missing_cells(const block_t *block, const scores_t *scores,
                                         const family_t *family, const int32_t *cells,
                                         int32_t *scratch) {
    const int row_count = block->row_count;
    for (int axis = 0; axis < family->axis_count; axis++) {
        if (!scores->has_missing[family->axes[axis]]) continue;
        if (cells != scratch) cells = memcpy(scratch, cells, row_count * sizeof *scratch);
        const int32_t *restrict codes = get_codes(block, family->axes[axis]);
        for (int row = 0; row < row_count; row++) scratch[row] |= codes[row] >> 31;
    }
    return cells;
}

static void flush_pending_tables(scores_t *scores, int row_count) {
    double *restrict totals = scores->totals;
    const double *const *log_table = scores->log_table;
    const int32_t *const *cells = scores->cells;
    if (scores->pending_count == TABLE_BATCH_SIZE)
        for (int row = 0; row < row_count; row++)
            totals[row] += (log_table[0][cells[0][row]] + log_table[1][cells[1][row]]) +
                           (log_table[2][cells[2][row]] + log_table[3][cells[3][row]]);
    else
        for (int table = 0; table < scores->pending_count; table++)
            for (int row = 0; row < row_count; row++)
                totals[row] += log_table[table][cells[table][row]];
    scores->pending_count = 0;
}

/* score_family for a Gaussian node without discrete parents, whose terms it writes to `scores`.
 * Returns false if one of them was not finite. It is not inlined, so all rows are rounded
 * identically. */
static __attribute__((noinline)) bool score_regression(const block_t *block, scores_t *scores,
                                                       int32_t node_index, const column_t *columns,
                                                       int64_t start) {
    const node_t *node = &block->nodes[node_index];
    const int p = node->family.value_count;
    const double precision_root = node->parameters[PRECISION_ROOT(p)],
                 log_constant = node->parameters[LOG_CONSTANT(p)];
    words_v non_finite = {0};
    for (int row = 0; row < block->row_count; row += TILE_ROWS) {
        const doubles_v *values = get_tile(block, columns, node_index, start + row);
        doubles_v *totals = (doubles_v *)(scores->totals + row), means[TILE_VECTORS];
        compute_tile_means(block, columns, node, start + row, means);
#pragma GCC unroll 8
        for (int index = 0; index < TILE_VECTORS; index++) {
            if (index * VECTOR_BYTES % CACHE_LINE == 0)
                prefetch(values + index, sizeof scores->totals);
            const doubles_v z_score = (values[index] - means[index]) * precision_root;
            doubles_v term = log_constant - z_score * z_score / 2;
            non_finite |= ~(words_v)(term > -INFINITY);
            term = (doubles_v)((words_v)term & (words_v)(term == term));
            totals[index] += ((doubles_v *)(scores->terms + row))[index] = term;
        }
    }
    return !has_set_bit(non_finite);
}

/* Scores a full block of a Gaussian network with no copy, if it has no NaN or infinity. */
INLINE bool score_in_place(const block_t *block, const model_t *model, const job_t *job,
                           int64_t start, scores_t *scores) {
    if (job->task != SCORE || block->row_count < BLOCK_ROWS) return false;
    for (int32_t node_index = 0; node_index < model->count; node_index++)
        if (job->columns[node_index].type != FLOAT64) return false;
    memset(scores->totals, 0, sizeof scores->totals);
    for (int32_t node_index = 0; node_index < model->count; node_index++)
        if (!score_regression(block, scores, node_index, job->columns, start)) return false;
    return true;
}

/* Adds the node's log density to the totals of the rows in which its family is fully observed.
 * `terms`, unless NULL, gets what was added. */
INLINE void score_family(const block_t *block, scores_t *scores, int32_t node_index,
                         double *terms) {
    const node_t *node = &block->nodes[node_index];
    const int row_count = block->row_count, p = node->family.value_count;
    int32_t *scratch = scores->cell_buffers[scores->pending_count];
    double *restrict node_terms = scores->terms;
    if (node->type == TABLE) {
        const int32_t *cells =
            mask_missing_cells(block, scores, &node->family, get_cells(block, node_index), scratch);
        if (terms)
            for (int row = 0; row < row_count; row++) terms[row] = node->log_table[cells[row]];
        scores->cells[scores->pending_count] = cells;
        scores->log_table[scores->pending_count++] = node->log_table;
        if (scores->pending_count == TABLE_BATCH_SIZE) flush_pending_tables(scores, row_count);
        return;
    }
    if (!node->family.axis_count) {
        score_regression(block, scores, node_index, NULL, 0);
        if (terms) memcpy(terms, scores->terms, row_count * sizeof *terms);
        return;
    }
    if (node->type == SPARSE_TABLE) {
        for (int row = 0; row < row_count; row++)
            node_terms[row] = get_sparse_log_probability(block, node_index, row);
    } else {
        const int32_t *offsets = compute_regression_offsets(block, node, scratch);
        const double *restrict values = get_values(block, node_index);
        compute_regression_means(block, node, offsets, node_terms);
        FOR_EACH_REGRESSION(block, node, offsets, {
            double z_score = (values[row] - node_terms[row]) * regression[PRECISION_ROOT(p)];
            double term = regression[LOG_CONSTANT(p)] - z_score * z_score / 2;
            node_terms[row] = term == term ? term : 0;
        });
    }
    for (int axis = 0; axis < node->family.axis_count; axis++) {
        const int32_t *restrict codes = get_codes(block, node->family.axes[axis]);
        if (scores->has_missing[node->family.axes[axis]])
            for (int row = 0; row < row_count; row++)
                node_terms[row] = codes[row] < 0 ? 0 : node_terms[row];
    }
    for (int row = 0; row < row_count; row++) scores->totals[row] += node_terms[row];
    if (terms) memcpy(terms, node_terms, row_count * sizeof *node_terms);
}

static status_t score_complete(const block_t *block, const model_t *model, const job_t *job,
                               int64_t start, scores_t *scores) {
    scores->any_missing = false;
    if (score_in_place(block, model, job, start, scores)) return STATUS_OK;
    memset(scores->totals, 0, sizeof scores->totals);
    for (int32_t node_index = 0; node_index < model->count; node_index++) {
        const node_t *node = &model->nodes[node_index];
        status_t status = load_column(block, node_index, &job->columns[node_index], start,
                                      &scores->has_missing[node_index]);
        if (status != STATUS_OK) return status;
        if (scores->has_missing[node_index]) {
            if (!scores->any_missing)
                memset(scores->missing_bits, 0,
                       (model->count + 63) / 64 * sizeof(uint64_t[BLOCK_ROWS]));
            scores->any_missing = true;
            set_missing_bits(block, node_index, scores->missing_bits);
        }
        if (node->type == TABLE)
            compute_block_cells(block, node->family.axes, node->family.axis_count,
                                get_cells(block, node_index));
        /* If no totals are requested, only zero probabilities matter. */
        if (!job->totals && !node->has_zeros) continue;
        bool by_node = job->task == SCORE_BY_NODE;
        score_family(block, scores, node_index,
                     by_node ? (double *)job->outputs[node_index].data + start : NULL);
    }
    flush_pending_tables(scores, block->row_count);
    return STATUS_OK;
}
