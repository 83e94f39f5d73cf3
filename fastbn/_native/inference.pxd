from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from .patterns cimport patterns_t
from .columns cimport column_t, family_t, status_t


cdef extern from "moment_layout.h" nogil:
    int64_t get_cell_width(int64_t p)


cdef extern from "inference.h" nogil:
    """
    static int isa;
    """
    int isa

    ctypedef enum node_type_t:
        TABLE, SPARSE_TABLE, GAUSSIAN

    ctypedef struct sparse_index_t:
        const int32_t *keys
        int32_t *slots
        int32_t count
        uint32_t mask

    ctypedef struct node_t:
        node_type_t type
        int32_t size
        family_t family
        const int32_t *children
        int32_t child_count
        bint has_zeros
        const double *parameters
        const double *log_table
        sparse_index_t sparse_index
        const int32_t *first_cells
        const int32_t *cell_states

    ctypedef struct joint_t:
        const int32_t *axes
        int32_t axis_count
        const double *log_table

    ctypedef struct model_t:
        const node_t *nodes
        int32_t count
        const joint_t *joints
        int32_t joint_count

    ctypedef enum task_t:
        SCORE, SCORE_BY_NODE, PREDICT, IMPUTE, SAMPLE_POSTERIOR, EXPECTED_CELLS, COLLECT_PATTERNS

    ctypedef struct job_t:
        task_t task
        int64_t row_count
        const column_t *columns
        double *totals
        const column_t *outputs
        int32_t target
        double *out
        const int64_t *offsets
        const double *weights
        const uint64_t *streams
        int64_t first_row, rejected_row
        uint8_t *rejected_nodes
        patterns_t *patterns
        int64_t first_word, end_word
        int32_t max_cells
        bint is_joint
        const double *evidence
        const uint8_t *roles
        double *likelihoods
        bint checks_zeros
        int (*is_interrupted)() noexcept nogil

    ctypedef struct query_t

    ctypedef enum query_status_t:
        QUERY_SOLVED, QUERY_IMPOSSIBLE, QUERY_ABANDONED, QUERY_ABORTED

    ctypedef enum request_type_t:
        FORWARD, MARGINALS, JOINT, COVARIANCE, MODE, MODE_SEARCH

    ctypedef struct request_t:
        request_type_t type
        double *out
        const int32_t *targets
        int32_t target_count
        const int64_t *strides

    ctypedef struct plan_cache_t:
        int64_t count

    enum: MAX_GROUP_CELLS, MAX_GROUP_NODES, REQUESTED, RETAINED, WEIGHTED

    query_t *create_query "DISPATCH(create_query, isa)"(const model_t *model, const job_t *job)
    void free_query "DISPATCH(free_query, isa)"(query_t *query)
    double describe_query "DISPATCH(describe_query, isa)"(const query_t *query, uint8_t *is_solved)
    query_status_t solve_query "DISPATCH(solve_query, isa)"(
        query_t *query, const request_t *request
    )
    status_t sample_query "DISPATCH(sample_query, isa)"(const query_t *query, const job_t *job)

    status_t infer_rows "DISPATCH(infer_rows, isa)"(
        const model_t *model, plan_cache_t *plan_cache, job_t *job
    )
    void clear_plan_cache "DISPATCH(clear_plan_cache, isa)"(plan_cache_t *plan_cache)
    void build_sparse_index "DISPATCH(build_sparse_index, isa)"(
        sparse_index_t *sparse_index, int32_t width
    )
    void build_aliases "DISPATCH(build_aliases, isa)"(
        const double *table, int64_t row_count, int32_t size, uint32_t *slots,
        double *scaled_probabilities, int32_t *stack,
    )
    status_t sample_rows_kernel "DISPATCH(sample_rows, isa)"(
        const model_t *model, const uint32_t *slots, const char *is_fixed, const job_t *job
    )
    double order_elimination "DISPATCH(order_elimination, isa)"(
        int32_t count, int32_t eliminated_count, const int32_t *sizes, const uint64_t *adjacency,
        double limit, int32_t *order,
    )
