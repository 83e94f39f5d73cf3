#pragma once

#include "columns.h"

typedef struct {
    int64_t change_count;
    bool has_decrease;
} id_comparison_t;

/* Compares each of `row_count` ids, from the one at `lag` on, with the id `lag` rows before it.
 * `transition_mask` gets 0 where they are equal and -1 elsewhere, and `initial_mask` the
 * reverse. */
DECLARE_KERNEL(id_comparison_t, compare_ids,
               (const column_t *ids, int64_t lag, int64_t row_count, int8_t *transition_mask,
                int8_t *initial_mask));

/* A column of the sample, lagged by `lag` rows. */
typedef struct {
    const void *data;
    type_t type;
    int32_t size, lag;
} parent_t;

/* For each configuration of the discrete parents, `parameters` has a table's cumulative
 * probabilities, or a Gaussian node's intercept, coefficients and standard deviation.
 *
 * A sparse family has `stored_count` sorted rows of `keys`: the discrete parents' codes, then the
 * configuration index. One extra configuration represents all unstored ones. In a sparse table, a
 * configuration's cumulative sums start at its `first_cells` entry: first the probability mass that
 * is uniform over all states, then the excess of each of its `cell_states`. */
typedef struct {
    const double *parameters;
    const parent_t *parents;
    int32_t parent_count, discrete_count, width, stored_count;
    const int32_t *keys, *first_cells, *cell_states;
} sampling_factor_t;

/* `initial` applies to the steps before `max_lag`, and `transition` to the others. */
typedef struct {
    sampling_factor_t initial, transition;
    void *out;
    type_t type;
    int32_t max_lag;
    uint64_t stream;
} sequence_node_t;

/* Fills rows [start, stop) of the columns, whose row 0 is row `origin` of sequences of `length`. */
DECLARE_KERNEL(void, sample_steps,
               (const sequence_node_t *nodes, int32_t count, int64_t start, int64_t stop,
                int64_t origin, int64_t length));
