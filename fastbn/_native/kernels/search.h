/* Score-based structure search over resident rows. */
#pragma once

#include "columns.h"

typedef enum { SCORE_AIC, SCORE_BIC, SCORE_BDEU, SCORE_DIRICHLET, SCORE_BGE, SCORE_NORMAL } score_t;

typedef struct {
    int64_t type; /* a score_t */
    /* The multiplier of AIC's or BIC's penalty, BDeu's size, Dirichlet's alpha, or the prior
     * precision of a regression's value at the prior's center. */
    double size;
    /* Of a regression: each slope's prior mean, and the inverse gamma prior of the variance. For
     * BGe, `shape` is that without parents and `scale` multiplies a default variance. */
    double slope, shape, scale;
} criterion_t;

/* The kernels of the other modules that the search calls. */
typedef struct {
    status_t (*count_tables)(const tabulation_t *job);
    status_t (*accumulate_moments)(const tabulation_t *job);
    status_t (*group_rows)(const column_t *codes, int32_t code_count, int64_t row_count,
                           int32_t *groups, int32_t *first_rows, int32_t *group_count);
    void (*run_tasks)(void (*function)(void *context, int64_t index), void *context, int64_t count,
                      int64_t thread_count);
} kernels_t;

/* The discrete nodes precede the continuous ones. */
typedef struct {
    int32_t node_count, discrete_count, code_count, row_count;
    /* INT8 or INT32: the discrete nodes, and then row masks, each with a single state. */
    const column_t *codes;
    const column_t *values;
    const double *weights;       /* or NULL */
    const int32_t *mask_columns; /* by node, an index in `codes`, or -1 */
    const criterion_t *criteria; /* by node */
    /* [child][column], over the continuous nodes: the prior's center and the precision of each
     * slope. NaN selects BGe's default. */
    const double *centers, *precisions;
    const uint8_t *allowed, *required; /* [child][parent] */
    int32_t max_parents, thread_count;
    int64_t max_cache_bytes;
    kernels_t kernels;
    /* Called on the caller's thread about every POLL_SECONDS. Nonzero stops the search. */
    int (*poll)(void *context, int64_t step_count);
    void *poll_context;
} problem_t;

/* The occupied cells of a family's table. */
typedef struct {
    int32_t child, parent_count, discrete_parent_count, cell_count;
    const int32_t *parents; /* ascending */
    /* Each cell's code, for each discrete parent and then for a discrete child. */
    const column_t *keys;
    /* Counts, or the moments of the continuous parents and the child. */
    double *cells;
} family_table_t;

/* Of a node without parents. */
typedef struct {
    double weight, score;
} baseline_t;

typedef struct search search_t;

/* `problem` must outlive the search. `*search` must be destroyed even if the status is an error. */
DECLARE_KERNEL(status_t, create_search, (const problem_t *problem, search_t **search));
DECLARE_KERNEL(void, destroy_search, (search_t * search));

typedef struct {
    /* The search ends after this many restarts, or consecutive restarts without an improvement. */
    int64_t max_restarts, max_failures;
    /* A node is not moved further once the score has fallen by this much. */
    double max_loss;
    uint64_t seed;
} order_options_t;

/* Both replace the graph `edges`, [child][parent], which must be acyclic and satisfy the
 * constraints. If `poll` stops them, it is the best graph so far. */
DECLARE_KERNEL(status_t, search_orders,
               (search_t * search, uint8_t *edges, const order_options_t *options));
DECLARE_KERNEL(status_t, climb_hill, (search_t * search, uint8_t *edges, int64_t tabu_size));

/* Writes the family's score and, unless `gains` is NULL, the gain of adding each node. */
DECLARE_KERNEL(status_t, evaluate_family,
               (search_t * search, int32_t child, const int32_t *parents, int32_t parent_count,
                double *score, double *gains));

/* Scores a table of other rows, and overwrites its cells. A table without parents writes
 * `baseline`, and any other reads it. */
DECLARE_KERNEL(status_t, evaluate_table,
               (search_t * search, family_table_t *table, baseline_t *baseline, double *score));
