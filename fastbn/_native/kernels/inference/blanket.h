/* Predicts a discrete target in the rows where its Markov blanket is observed. Its posterior is
 * then the product of one line of each of its families' tables, which needs no plan. */
#pragma once

#include "complete.h"
#include "sweeps.h"

#define MAX_BLANKET_STATES 128

/* Returns whether the job predicts a discrete node whose families are all dense tables. */
static bool can_use_blanket(const model_t *model, const job_t *job) {
    if ((job->task != PREDICT && job->task != IMPUTE) || job->target < 0 || job->is_joint)
        return false;
    const node_t *target = &model->nodes[job->target];
    bool is_dense = target->type == TABLE;
    for (int32_t child = 0; child < target->child_count; child++)
        is_dense &= model->nodes[target->children[child]].type == TABLE;
    return is_dense && target->size <= MAX_BLANKET_STATES;
}

/* Sets the bits of the nodes that a row must have: the blanket, and each family with zeros, since
 * its missing values could hide that the row is impossible. `bits` must be zeroed. */
static void mark_required_nodes(const model_t *model, int32_t target, uint64_t *bits) {
    for (int32_t node = 0; node < model->count; node++) {
        const family_t *family = &model->nodes[node].family;
        bool is_required = model->nodes[node].has_zeros;
        for (int axis = 0; axis < family->axis_count; axis++)
            is_required |= family->axes[axis] == target;
        /* A family's values follow its axes in memory. */
        for (int index = 0; is_required && index < family->axis_count + family->value_count;
             index++)
            bits[family->axes[index] / 64] |= 1ull << family->axes[index] % 64;
    }
    bits[target / 64] &= ~(1ull << target % 64);
}

/* Multiplies `size` products for each of `rows` by the line of the node's table along `target`. */
INLINE void multiply_lines(const block_t *block, int32_t node_index, int32_t target,
                           const int32_t size, const int32_t *rows, int count,
                           double *restrict products) {
    const node_t *node = &block->nodes[node_index];
    const int32_t *cells = get_cells(block, node_index);
    int64_t stride = 1;
    for (int axis = node->family.axis_count - 1; node->family.axes[axis] != target; axis--)
        stride *= block->nodes[node->family.axes[axis]].size;
    for (int index = 0; index < count; index++, products += size) {
        const double *line = node->parameters + cells[rows[index]];
        KEEP_SCALAR;
        for (int32_t state = 0; state < size; state++) products[state] *= line[state * stride];
    }
}

/* Writes the results of the rows that have the `required` nodes, and sets `is_solved` of each. A
 * row whose product underflows is left unsolved. `products` has a posterior for each row. */
static void predict_from_blanket(const block_t *block, const model_t *model, const job_t *job,
                                 const scores_t *scores, const uint64_t *required, int64_t start,
                                 double *products, bool *is_solved) {
    const node_t *target = &model->nodes[job->target];
    const int32_t state_count = target->size;
    int32_t rows[BLOCK_ROWS], count = 0, *codes = get_codes(block, job->target);
    uint64_t absent[BLOCK_ROWS] = {0};
    for (int word = 0; word < (model->count + 63) / 64; word++)
        for (int row = 0; row < BLOCK_ROWS; row++)
            absent[row] |= scores->missing_bits[word * BLOCK_ROWS + row] & required[word];
    for (int row = 0; row < block->row_count; row++) {
        rows[count] = row;
        count += !absent[row] & (codes[row] < 0) & (scores->totals[row] > -INFINITY);
    }
    for (int32_t cell = 0; cell < count * state_count; cell++) products[cell] = 1;
    for (int32_t child = -1; child < target->child_count; child++) {
        const int32_t node = child < 0 ? job->target : target->children[child];
        SPECIALIZE_SIZE(state_count,
                        multiply_lines(block, node, job->target, size, rows, count, products))
    }
    for (int index = 0; index < count; index++, products += state_count) {
        double total = 0;
        int32_t mode = 0;
        for (int32_t state = 0; state < state_count; state++) {
            KEEP_SCALAR;
            total += products[state];
        }
        if (!(total >= MIN_LINEAR_TOTAL && total < INFINITY)) continue;
        is_solved[rows[index]] = true;
        double *posterior =
            job->task == PREDICT ? job->out + (start + rows[index]) * state_count : products;
        for (int32_t state = 0; state < state_count; state++) {
            KEEP_SCALAR;
            posterior[state] = products[state] / total;
        }
        if (job->task == PREDICT) continue;
        for (int32_t state = 1; state < state_count; state++)
            mode = posterior[state] > posterior[mode] ? state : mode;
        codes[rows[index]] = mode;
    }
}
