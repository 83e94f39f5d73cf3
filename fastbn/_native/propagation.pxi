# One query on one row of evidence. inference.pyx includes this file, to share its kernel.


cdef class Propagation:
    """The plan of one query. It runs one request, which returns False for impossible evidence.

    `evidence` has a code, a value or NaN for each node, and `likelihoods` maps unknown nodes to
    weights of at most 1. `targets` are unknown nodes; if `is_joint`, they are eliminated last.
    """

    cdef Model model
    cdef query_t *query
    cdef const int32_t[::1] targets
    cdef object borrowed
    cdef int32_t target_count, discrete_count
    cdef bint is_joint, is_used, can_sample
    cdef readonly double cell_count
    cdef readonly object is_solved

    def __cinit__(
        self, Model model not None, evidence, likelihoods, targets, bint is_joint,
        int64_t max_cells, bint checks_zeros=True,
    ):
        cdef int32_t node, index, count = model.model.count
        cdef const double[::1] values = np.array(evidence, np.float64)
        cdef const int64_t[::1] offsets = model.result_offsets
        cdef uint8_t[::1] roles = np.zeros(count, np.uint8)
        cdef double[::1] weights = np.empty(offsets[count])
        if values.shape[0] != count:
            raise ValueError("evidence must have a value for each node")
        for node in range(count):
            if isinf(values[node]) or (
                model.nodes[node].size
                and not (isnan(values[node]) or 0 <= values[node] < model.nodes[node].size)
            ):
                raise ValueError(f"the evidence of node {node} is out of range")
        for node, node_weights in likelihoods.items():
            if not isnan(values[node]) or not model.nodes[node].size:
                raise ValueError("a likelihood needs an unknown discrete node")
            np.asarray(weights)[offsets[node]:offsets[node + 1]] = node_weights
            roles[node] = WEIGHTED
        self.targets, self.target_count = np.array([*targets, 0], np.int32), len(targets)
        for index in range(self.target_count):
            node = self.targets[index]
            if not isnan(values[node]) or roles[node] & (REQUESTED | RETAINED):
                raise ValueError("targets must be distinct unknown nodes")
            roles[node] |= RETAINED if is_joint else REQUESTED
            self.discrete_count += model.nodes[node].size > 0
        self.model, self.is_joint, self.borrowed = model, is_joint, (values, roles, weights)
        cdef job_t job = make_job(PREDICT, 1)
        job.evidence, job.roles, job.likelihoods = &values[0], &roles[0], &weights[0]
        job.offsets, job.max_cells = &offsets[0], min(max(max_cells, 0), MAX_GROUP_CELLS)
        job.checks_zeros, job.is_interrupted = checks_zeros, is_interrupted
        with nogil:
            self.query = create_query(&model.model, &job)
        if not self.query:
            raise MemoryError
        self.is_solved = np.zeros(count, bool)
        cdef uint8_t[::1] flags = self.is_solved.view(np.uint8)
        self.cell_count = describe_query(self.query, &flags[0])

    def __dealloc__(self):
        free_query(self.query)

    def write_marginals(self, double[::1] out not None):
        """Fill `out`, at `model.result_offsets`, for the targets and the solved discrete nodes."""
        if out.shape[0] != self.model.result_offsets[self.model.model.count]:
            raise ValueError("out must have each node's states or moments")
        return self.run_request(request_t(MARGINALS, &out[0], NULL, 0, NULL))

    def compute_joint(self):
        """Return the flat table of the targets, in which the last changes fastest, or None."""
        self.validate_joint_targets(self.target_count)
        cdef int64_t[::1] strides = np.zeros(self.model.model.count, np.int64)
        cell_count = 1
        for index in reversed(range(self.target_count)):
            strides[self.targets[index]] = cell_count
            cell_count *= self.model.nodes[self.targets[index]].size
        return self.compute_array(JOINT, cell_count, &strides[0])

    def compute_covariance(self):
        """Return the targets' means, then a flat matrix with only its lower triangle; or None."""
        self.validate_joint_targets(0)
        cdef int64_t count = self.target_count
        return self.compute_array(COVARIANCE, count * (count + 1), NULL)

    def compute_mode(self):
        """Return the most probable joint codes of the targets, as floats, or None."""
        self.validate_joint_targets(self.target_count)
        return self.compute_array(MODE, self.target_count, NULL)

    def search_mode(self):
        """As `compute_mode`, by branch and bound. Each target needs a likelihood."""
        roles = np.asarray(self.borrowed[1])[np.asarray(self.targets)[:self.target_count]]
        if (roles != REQUESTED | WEIGHTED).any() or self.target_count > MAX_GROUP_NODES:
            raise ValueError("search_mode needs at most 2**14 weighted targets, without is_joint")
        return self.compute_array(MODE_SEARCH, self.target_count, NULL)

    def prepare_sampling(self):
        self.can_sample = self.run_request(request_t(FORWARD, NULL, NULL, 0, NULL))
        return self.can_sample

    def sample_rows(self, streams, int64_t first_row, outputs):
        """Fill the columns of the observed and the solved nodes. Any thread may call it."""
        if not self.can_sample:
            raise RuntimeError("prepare_sampling must succeed first")
        cdef Columns columns = self.model.wrap_columns(outputs, len(outputs[0]), True)
        cdef const uint64_t[::1] keys = self.model.validate_streams(streams, first_row)
        cdef job_t job = make_job(SAMPLE_POSTERIOR, columns.row_count)
        job.outputs, job.streams, job.first_row = columns.items, &keys[0], first_row
        with nogil:
            status = sample_query(self.query, &job)
        check_status(status)

    cdef int validate_joint_targets(self, int32_t discrete_count) except -1:
        if not self.is_joint or self.discrete_count != discrete_count:
            raise ValueError("the request needs is_joint, and targets of its type")
        return 0

    cdef compute_array(self, request_type_t type, size, const int64_t *strides):
        array = np.zeros(size + 1)
        cdef double[::1] out = array
        request = request_t(type, &out[0], &self.targets[0], self.target_count, strides)
        return array[:size] if self.run_request(request) else None

    cdef bint run_request(self, request_t request) except -1:
        if self.is_used or self.cell_count == INFINITY:
            raise RuntimeError("a propagation runs one request, and only within max_cells")
        self.is_used = True
        with nogil:
            status = solve_query(self.query, &request)
        if status == QUERY_ABORTED:
            raise_pending_error()
        if status == QUERY_ABANDONED:
            raise SearchLimitError
        return status == QUERY_SOLVED


cdef int is_interrupted() noexcept nogil:
    with gil:
        return check_signals()


cdef int raise_pending_error() except -1:
    """Propagate the exception of a signal handler, or else raise MemoryError."""
    if PyErr_Occurred():
        return -1
    raise MemoryError
