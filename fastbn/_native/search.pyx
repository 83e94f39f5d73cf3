"""Score-based structure search over resident rows. See kernels/search.h."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .columns cimport (
    FLOAT64, UINT8, Columns, check_status, column_t, status_t, tabulation_t,
    wrap_code_columns, wrap_value_columns,
)
from .counting cimport run_count_tables, run_group_rows
from .moments cimport run_accumulate_moments
from .thread_pool cimport run_tasks, task_t

import numpy as np

from .cpu import ACTIVE_INDEX

cdef extern from "moment_layout.h" nogil:
    int64_t get_cell_width(int64_t p)

cdef extern from "search.h" nogil:
    """
    static int isa;
    """
    int isa
    enum: SCORE_AIC, SCORE_BIC, SCORE_BDEU, SCORE_DIRICHLET, SCORE_BGE, SCORE_NORMAL

    ctypedef struct criterion_t:
        pass

    ctypedef struct kernels_t:
        status_t (*count_tables)(const tabulation_t *job) noexcept nogil
        status_t (*accumulate_moments)(const tabulation_t *job) noexcept nogil
        status_t (*group_rows)(
            const column_t *, int32_t, int64_t, int32_t *, int32_t *, int32_t *
        ) noexcept nogil
        void (*run_tasks)(task_t *, void *, int64_t, int64_t) noexcept nogil

    ctypedef struct problem_t:
        int32_t node_count, discrete_count, code_count, row_count
        const column_t *codes
        const column_t *values
        const double *weights
        const int32_t *mask_columns
        const criterion_t *criteria
        const double *centers
        const double *precisions
        const uint8_t *allowed
        const uint8_t *required
        int32_t max_parents, thread_count
        int64_t max_cache_bytes
        kernels_t kernels
        int (*poll)(void *context, int64_t step_count) noexcept nogil
        void *poll_context

    ctypedef struct family_table_t:
        int32_t child, parent_count, discrete_parent_count, cell_count
        const int32_t *parents
        const column_t *keys
        double *cells

    ctypedef struct baseline_t:
        double weight, score

    ctypedef struct order_options_t:
        int64_t max_restarts, max_failures
        double max_loss
        uint64_t seed

    ctypedef struct search_t:
        pass

    status_t create_search "DISPATCH(create_search, isa)"(const problem_t *, search_t **)
    void destroy_search "DISPATCH(destroy_search, isa)"(search_t *)
    status_t search_orders "DISPATCH(search_orders, isa)"(
        search_t *, uint8_t *edges, const order_options_t *options
    )
    status_t climb_hill "DISPATCH(climb_hill, isa)"(search_t *, uint8_t *edges, int64_t tabu_size)
    status_t evaluate_family "DISPATCH(evaluate_family, isa)"(
        search_t *, int32_t child, const int32_t *parents, int32_t parent_count,
        double *score, double *gains,
    )
    status_t evaluate_table "DISPATCH(evaluate_table, isa)"(
        search_t *, family_table_t *table, baseline_t *baseline, double *score
    )

isa = ACTIVE_INDEX

SCORE_TYPES = {
    "aic": SCORE_AIC, "bic": SCORE_BIC, "bdeu": SCORE_BDEU, "dirichlet": SCORE_DIRICHLET,
    "bge": SCORE_BGE, "normal": SCORE_NORMAL,
}
CRITERION_DTYPE = np.dtype(
    [("type", "i8"), ("size", "f8"), ("slope", "f8"), ("shape", "f8"), ("scale", "f8")]
)


cdef int poll_search(void *context, int64_t step_count) noexcept with gil:
    cdef Search search = <Search>context
    try:
        PyErr_CheckSignals()
        return search.should_stop is not None and bool(search.should_stop(step_count))
    except BaseException as error:
        search.error = error
        return True


cdef class Search:
    """Indexed rows and a score cache. One thread at a time may use it.

    Nodes are the discrete columns and then the continuous ones. Edge matrices are indexed
    [parent, child]. `row_masks` has, by node, an int8 column that is -1 in the rows to omit.
    """

    cdef problem_t problem
    cdef search_t *search
    cdef list borrowed
    cdef object should_stop, error, required, allowed

    def __cinit__(
        self, int64_t row_count, codes, sizes, values, weights, row_masks, *, criteria, centers,
        precisions, allowed, required, int32_t max_parents, int32_t thread_count,
        int64_t max_cache_bytes,
    ):
        cdef problem_t *problem = &self.problem
        cdef int32_t node_count = len(codes) + len(values), column
        if node_count < 1 or thread_count < 1:
            raise ValueError("expected at least one node and one thread")
        mask_columns = np.full(node_count, -1, np.int32)
        mask_columns[[*row_masks]] = range(len(codes), len(codes) + len(row_masks))
        cdef Columns code_list = wrap_code_columns(
            [*codes, *row_masks.values()], [*sizes, *[1] * len(row_masks)], row_count
        )
        cdef Columns value_list = wrap_value_columns(values, row_count)
        cdef Columns weight_list = wrap_value_columns(
            [] if weights is None else [weights], row_count
        )
        for column in range(code_list.count):
            if code_list.items[column].type == UINT8:
                raise TypeError("codes must be int8 or int32")
        if weight_list.count and weight_list.items[0].type != FLOAT64:
            raise TypeError("weights must be float64")
        self.borrowed = [code_list, value_list, weight_list]
        self.allowed, self.required = np.array(allowed, bool), np.array(required, bool)
        graph_shape, prior_shape = (node_count, node_count), (len(values), len(values))
        is_continuous = np.arange(node_count) >= len(codes)
        invalid = np.outer(is_continuous, ~is_continuous) | np.eye(node_count, dtype=bool)
        if (self.allowed & invalid).any() or (self.required & ~self.allowed).any():
            raise ValueError("allowed must include required, and only valid edges")
        problem.node_count, problem.discrete_count = node_count, len(codes)
        problem.code_count, problem.row_count = code_list.count, row_count
        problem.codes, problem.values = code_list.items, value_list.items
        problem.weights = <const double *>weight_list.items[0].data
        problem.mask_columns = <const int32_t *>self.borrow_array(
            mask_columns, np.int32, (node_count,)
        )
        problem.criteria = <const criterion_t *>self.borrow_array(
            criteria, CRITERION_DTYPE, (node_count,)
        )
        problem.centers = <const double *>self.borrow_array(centers, np.float64, prior_shape)
        problem.precisions = <const double *>self.borrow_array(precisions, np.float64, prior_shape)
        problem.allowed = <const uint8_t *>self.borrow_array(self.allowed.T, bool, graph_shape)
        problem.required = <const uint8_t *>self.borrow_array(self.required.T, bool, graph_shape)
        problem.max_parents, problem.thread_count = max_parents, thread_count
        problem.max_cache_bytes = max_cache_bytes
        problem.kernels = kernels_t(
            run_count_tables, run_accumulate_moments, run_group_rows, run_tasks
        )
        problem.poll, problem.poll_context = poll_search, <void *>self
        with nogil:
            status = create_search(problem, &self.search)
        self.finish_call(status)

    def __dealloc__(self):
        destroy_search(self.search)

    cdef const void *borrow_array(self, array, dtype, tuple shape) except NULL:
        """Return the data of a contiguous array that lives as long as the search."""
        array = np.ascontiguousarray(array, dtype)
        if array.shape != shape:
            raise ValueError(f"expected the shape {shape}, not {array.shape}")
        self.borrowed.append(array)
        return <const void *><size_t>array.ctypes.data

    cdef int finish_call(self, status_t status) except -1:
        error, self.error, self.should_stop = self.error, None, None
        if error is not None:
            raise error
        return check_status(status)

    cdef uint8_t[:, ::1] copy_graph(self, start):
        """Return a valid starting graph, indexed [child, parent]."""
        start = np.asarray(start, bool)
        if start.shape != self.allowed.shape:
            raise ValueError(f"expected the shape {self.allowed.shape}, not {start.shape}")
        if (start & ~self.allowed).any() or (self.required & ~start).any():
            raise ValueError("start must have the required edges, and only allowed ones")
        parent_counts = start.sum(axis=0)
        while (roots := np.flatnonzero(parent_counts == 0)).size:
            parent_counts -= start[roots].sum(axis=0)
            parent_counts[roots] = -1
        if (parent_counts > 0).any():
            raise ValueError("start must be acyclic")
        return np.array(start.T, np.uint8, order="C")

    cdef const int32_t[::1] validate_family(self, int32_t child, parents):
        """Return the parents, followed by the child."""
        cdef int32_t limit = self.problem.node_count
        if child < self.problem.discrete_count:
            limit = self.problem.discrete_count
        if not 0 <= child < limit or [*parents] != sorted(
            {parent for parent in parents if 0 <= parent < limit and parent != child}
        ):
            raise ValueError("expected a node, and valid parents in ascending order")
        return np.array([*parents, child], np.int32)

    def search_orders(
        self, start, int64_t max_restarts, int64_t max_failures, uint64_t seed, should_stop=None,
        double max_loss=INFINITY,
    ):
        """Return the best graph. `should_stop` is polled with the number of restarts so far."""
        cdef uint8_t[:, ::1] edges = self.copy_graph(start)
        cdef uint8_t *data = &edges[0, 0]
        cdef order_options_t options = order_options_t(max_restarts, max_failures, max_loss, seed)
        self.should_stop = should_stop
        with nogil:
            status = search_orders(self.search, data, &options)
        self.finish_call(status)
        return np.asarray(edges).T.astype(bool)

    def climb_hill(self, start, int32_t tabu_size, should_stop=None):
        """Return the best graph. `should_stop` is polled with the number of moves so far."""
        cdef uint8_t[:, ::1] edges = self.copy_graph(start)
        cdef uint8_t *data = &edges[0, 0]
        if tabu_size < 0:
            raise ValueError("tabu_size must not be negative")
        self.should_stop = should_stop
        with nogil:
            status = climb_hill(self.search, data, tabu_size)
        self.finish_call(status)
        return np.asarray(edges).T.astype(bool)

    def evaluate_family(self, int32_t child, parents):
        """Return the family's score, and by node the gain of adding it, or -inf."""
        cdef const int32_t[::1] nodes = self.validate_family(child, parents)
        cdef double[::1] gains = np.empty(self.problem.node_count)
        cdef double score = 0
        self.finish_call(
            evaluate_family(self.search, child, &nodes[0], len(parents), &score, &gains[0])
        )
        return score, np.asarray(gains)

    def score_table(self, int32_t child, parents, keys, cells, baseline=(0, 0)):
        """Return the score of a family's occupied cells of other rows, and the child's baseline.

        `keys` has the cells' codes for each discrete column. A family with parents needs the
        baseline that the one without returned.
        """
        cdef const int32_t[::1] nodes = self.validate_family(child, parents)
        cdef int32_t discrete_count = self.problem.discrete_count
        axes = [node for node in (*parents, child) if node < discrete_count]
        width = get_cell_width(len(parents) + 1 - len(axes))
        if len(keys) != len(axes) or np.shape(cells) != (len(cells), width):
            raise ValueError("keys and cells do not match the family")
        cdef Columns key_list = wrap_code_columns(
            [np.ascontiguousarray(key, np.int32) for key in keys],
            [self.problem.codes[node].size for node in axes],
            len(cells),
        )
        if any([len(key) and np.min(key) < 0 for key in keys]):
            raise ValueError("keys must not be missing")
        cdef double[::1] copy = np.append(cells, 0.0)
        cdef family_table_t table = family_table_t(
            child, len(parents), len(axes) - (child < discrete_count), len(cells),
            &nodes[0], key_list.items, &copy[0],
        )
        cdef baseline_t result = baseline_t(baseline[0], baseline[1])
        cdef double score = 0
        self.finish_call(evaluate_table(self.search, &table, &result, &score))
        return score, (result.weight, result.score)
