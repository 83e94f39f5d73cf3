/* Exact inference and sampling over batches. docs/engine.md describes the scheme. */
#pragma once

#include "columns.h"
#include "patterns.h"

typedef enum { TABLE, SPARSE_TABLE, GAUSSIAN } node_type_t;

/* The configurations that a sparse family stores, in a hash table. */
typedef struct {
    const int32_t *keys; /* [count][discrete parents] */
    int32_t *slots;      /* -1 if empty; NULL if the family is dense */
    int32_t count;
    uint32_t mask;
} sparse_index_t;

/* Nodes are indexed in topological order. A family lists node indices, with the child last. */
typedef struct {
    node_type_t type;
    int32_t size; /* 0 if continuous */
    family_t family;
    const int32_t *children;
    int32_t child_count;
    bool has_zeros;
    /* TABLE: `parameters` has the cells and `log_table` their logs, with log_table[-1] = 0.
     * SPARSE_TABLE: `parameters` has the logs of the stored cells, and `log_table` the log of any
     * unstored cell of each configuration.
     * GAUSSIAN: for each configuration, `parameters` has the intercept, the coefficients,
     * 1 / standard deviation and the log constant. */
    const double *parameters, *log_table;
    sparse_index_t sparse_index;
    const int32_t *first_cells, *cell_states; /* SPARSE_TABLE: by configuration; sorted by state */
} node_t;

/* The summed log probabilities of several families, in at most 2**16 cells. Each axis has under 128
 * states. */
typedef struct {
    const int32_t *axes;
    int32_t axis_count;
    const double *log_table;
} joint_t;

typedef struct {
    const node_t *nodes;
    int32_t count;
    const joint_t *joints; /* none, or enough to cover every family */
    int32_t joint_count;
} model_t;

typedef enum {
    SCORE,
    SCORE_BY_NODE,
    PREDICT,
    IMPUTE,
    SAMPLE_POSTERIOR,
    EXPECTED_CELLS,
    COLLECT_PATTERNS
} task_t;

/* The flags of an unknown node in a query. A node with any of them is not barren. */
enum {
    REQUESTED = 1,
    RETAINED = 2, /* eliminated after all other nodes: in a joint distribution, or maximized */
    WEIGHTED = 4  /* it has likelihood evidence */
};

typedef struct {
    task_t task;
    int64_t row_count;
    const column_t *columns; /* one for each node */
    double *totals;          /* each row's log-likelihood; NULL in PREDICT and IMPUTE */
    /* By node: its terms in SCORE_BY_NODE; its cells in IMPUTE, SAMPLE_POSTERIOR. */
    const column_t *outputs;
    int32_t target; /* PREDICT, and IMPUTE of one output: an all-missing node. Else -1. */
    /* PREDICT: [row_count][states, or 2 moments]. EXPECTED_CELLS: zeroed cells. */
    double *out;
    const int64_t *offsets;  /* EXPECTED_CELLS: where each family's cells start */
    const double *weights;   /* EXPECTED_CELLS; or NULL */
    const uint64_t *streams; /* SAMPLE_POSTERIOR: a random stream for each node */
    int64_t first_row;       /* SAMPLE_POSTERIOR: the first row's position in the streams */
    int64_t rejected_row;    /* output: the first row with a group that exceeds the size limits */
    uint8_t *rejected_nodes; /* output: by node, whether it is in that group */
    /* COLLECT_PATTERNS adds to `patterns`. If it is not NULL, EXPECTED_CELLS solves the patterns in
     * words [first_word, end_word) instead of rows, and writes the weighted sum of their log
     * probabilities to totals[0]. */
    patterns_t *patterns;
    int64_t first_word, end_word;
    int32_t max_cells; /* the limit for one group, at most MAX_GROUP_CELLS */
    bool is_joint;     /* IMPUTE: the most probable combination, not each node's mode */
    /* IMPUTE: use is_joint where the modes are impossible together. A query: also solve the groups
     * without a requested node, if they have zeros. */
    bool checks_zeros;
    /* The rest is for a query, in which `offsets` locates each node's states, or 2 moments. */
    const double *evidence;    /* by node: a code, a value or NaN */
    const uint8_t *roles;      /* by node */
    double *likelihoods;       /* at `offsets`; each is at most 1. MODE_SEARCH overwrites them. */
    int (*is_interrupted)(void);
} job_t;

/* One thread's cache of plans, valid for models of one shape. Must be zero-initialized. */
typedef struct {
    struct page *pages;
    struct plan **slots;
    int64_t bytes, count;
    int32_t max_cells; /* the limit under which its plans were built */
} plan_cache_t;

typedef struct query query_t;
typedef enum { QUERY_SOLVED, QUERY_IMPOSSIBLE, QUERY_ABANDONED, QUERY_ABORTED } query_status_t;
typedef enum { FORWARD, MARGINALS, JOINT, COVARIANCE, MODE, MODE_SEARCH } request_type_t;

typedef struct {
    request_type_t type;
    /* MARGINALS: at the job's offsets. JOINT: a table of zeros. COVARIANCE: zeros, for the means
     * and then the lower triangle of a square matrix. MODE, MODE_SEARCH: the targets' codes. */
    double *out;
    const int32_t *targets; /* the retained nodes; in MODE_SEARCH, requested and weighted ones */
    int32_t target_count;
    const int64_t *strides; /* JOINT: by node */
} request_t;

#define MAX_GROUP_CELLS (1 << 30)
#define MAX_GROUP_NODES (1 << 14)

DECLARE_KERNEL(status_t, infer_rows, (const model_t *model, plan_cache_t *plan_cache, job_t *job));
/* Plans a query, or returns NULL if out of memory. The job's arrays must outlive it. */
DECLARE_KERNEL(query_t *, create_query, (const model_t *model, const job_t *job));
DECLARE_KERNEL(void, free_query, (query_t *query));
/* Flags the unknown nodes of the plan. Returns its cells, or infinity if it exceeds the limit. */
DECLARE_KERNEL(double, describe_query, (const query_t *query, uint8_t *is_solved));
/* At most once for a query. It is aborted by an interrupt, or if out of memory. */
DECLARE_KERNEL(query_status_t, solve_query, (query_t *query, const request_t *request));
/* After a FORWARD request, on any number of threads: fills all columns but the barren ones. */
DECLARE_KERNEL(status_t, sample_query, (const query_t *query, const job_t *job));
DECLARE_KERNEL(void, clear_plan_cache, (plan_cache_t *plan_cache));
DECLARE_KERNEL(void, build_sparse_index, (sparse_index_t *sparse_index, int32_t width));
DECLARE_KERNEL(void, build_aliases,
               (const double *table, int64_t row_count, int32_t size, uint32_t *slots,
                double *scaled_probabilities, int32_t *stack));
DECLARE_KERNEL(status_t, sample_rows,
               (const model_t *model, const uint32_t *slots, const char *is_fixed,
                const job_t *job));
DECLARE_KERNEL(double, order_elimination,
               (int32_t count, int32_t eliminated_count, const int32_t *sizes,
                const uint64_t *adjacency, double limit, int32_t *order));
