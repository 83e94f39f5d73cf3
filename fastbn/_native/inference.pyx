"""Exact inference and sampling over batches."""

from cpython.exc cimport PyErr_Occurred
from libc.math cimport INFINITY, isinf, isnan
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from .patterns cimport MissingnessPatterns
from .columns cimport FLOAT32, FLOAT64, INT8, INT32, UINT8, Columns, check_status

from math import prod

import numpy as np

from .cpu import ACTIVE_INDEX

isa = ACTIVE_INDEX
GROUP_CELLS, GROUP_NODES = MAX_GROUP_CELLS, MAX_GROUP_NODES
DEFAULT_CELLS = 2**27


cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()  # It leaves its exception pending.


class TreewidthError(Exception):
    """A group exceeds the size limits. The arguments are the row and the group's nodes."""


class SearchLimitError(Exception):
    """The search for a mode reached its limit on work."""


cdef class Model:
    """Nodes in topological order, each as (state count or 0, axes, values, factor).

    Axes and values are the indices of the family's discrete and continuous nodes, with the child
    last. `joints` is empty, or has (axes, summed log probabilities) that together cover every
    family.
    """

    cdef model_t model
    cdef node_t *nodes
    cdef joint_t *joints
    cdef list borrowed
    cdef bytes shape
    cdef bint has_sparse
    cdef object aliases
    cdef readonly object offsets, result_offsets

    def __cinit__(self, nodes, joints=()):
        cdef node_t *node
        self.nodes = <node_t *>calloc(len(nodes) + 1, sizeof(node_t))
        self.joints = <joint_t *>calloc(len(joints) + 1, sizeof(joint_t))
        if not self.nodes or not self.joints:
            raise MemoryError
        self.model, self.borrowed = model_t(self.nodes, len(nodes), self.joints, 0), []
        children, cells, shape = [[] for _ in nodes], [0], []
        for node_index, (size, axes, values, factor) in enumerate(nodes):
            node = &self.nodes[<int32_t>node_index]
            node.size = size
            parents = {*axes, *values} - {node_index}
            if (
                node_index not in (axes if size else values)[::-1][:1]
                or (size and values)
                or len(parents) + 1 != len(axes) + len(values)
                or not all([0 <= parent < node_index for parent in parents])
                or not all([nodes[axis][0] > 0 for axis in axes])
                or any([nodes[value][0] for value in values])
            ):
                raise ValueError(
                    "a family must list distinct earlier nodes by type, then the child"
                )
            node.family.axes = self.retain_integers([*axes, *values], len(parents) + 1)
            node.family.values = node.family.axes + <int>len(axes)
            node.family.axis_count, node.family.value_count = len(axes), len(values)
            extents = [nodes[axis][0] for axis in axes if axis != node_index]
            cells.append(self.set_factor(node, extents, factor))
            shape.append((node.type, size, axes, values))
            for parent in parents:
                children[parent].append(node_index)
        for node_index, node_children in enumerate(children):
            node = &self.nodes[<int32_t>node_index]
            node.children = self.retain_integers(node_children, len(node_children))
            node.child_count = len(node_children)
        self.shape, self.offsets = repr(shape).encode(), np.cumsum(cells, dtype=np.int64)
        self.result_offsets = np.cumsum([0, *[item[0] or 2 for item in nodes]], dtype=np.int64)
        for axes, log_table in joints:
            self.add_joint(axes, [nodes[axis][0] if axis >= 0 else 0 for axis in axes], log_table)

    def __dealloc__(self):
        free(self.nodes)
        free(self.joints)

    cdef int add_joint(self, axes, extents, log_table) except -1:
        if not 0 < prod(extents) <= 2**16 or max(extents) > 127:
            raise ValueError(
                "a joint table must have 1 to 2**16 cells, and at most 127 states per axis"
            )
        self.joints[self.model.joint_count] = joint_t(
            self.retain_integers(axes, len(axes)), len(axes), self.retain_floats(
                log_table, prod(extents)
            )
        )
        self.model.joint_count += 1
        return 0

    cdef int64_t set_factor(self, node_t *node, extents, factor) except -1:
        """Return the number of floats in the family's statistic."""
        cdef int64_t row_count, p = node.family.value_count
        if factor.keys is None:
            row_count = prod(extents)
        else:
            row_count = self.set_keys(&node.sparse_index, factor.keys, len(extents)) + 1
            self.has_sparse = True
        if row_count * (p + 2 if p else node.size if factor.keys is None else 1) > INT32_MAX:
            raise ValueError("a factor must have fewer than 2**31 parameters")
        if p:
            node.type, node.parameters = GAUSSIAN, self.retain_floats(
                factor.parameters, row_count * (p + 2)
            )
            return row_count * get_cell_width(p)
        node.has_zeros = -np.inf in (factor.log_parameters.min(), factor.parameters.min(initial=0))
        if factor.keys is None:
            node.type, node.parameters = TABLE, self.retain_floats(
                factor.parameters, row_count * node.size
            )
            padded_logs = np.append(0, factor.log_parameters)
            node.log_table = self.retain_floats(padded_logs, row_count * node.size + 1) + 1
            return row_count * node.size
        first_cells, states = factor.first_cells, factor.cell_states
        node.type = SPARSE_TABLE
        node.parameters = self.retain_floats(factor.parameters, len(states))
        node.log_table = self.retain_floats(factor.log_parameters, row_count)
        node.first_cells = self.retain_integers(first_cells, row_count + 1)
        node.cell_states = self.retain_integers(states, len(states))
        if (
            first_cells[0]
            or first_cells[row_count] != len(states)
            or np.diff(first_cells).min() < 0
        ):
            raise ValueError("each configuration's cells must follow those before it")
        if len(states) and not 0 <= states.min() <= states.max() < node.size:
            raise ValueError("a cell's state is out of range")
        return 0

    cdef int64_t set_keys(self, sparse_index_t *sparse_index, keys, int32_t width) except -1:
        count = len(keys)
        slots = 2 << count.bit_length()
        sparse_index.keys = self.retain_integers(keys, count * width)
        sparse_index.count, sparse_index.mask = count, slots - 1
        sparse_index.slots = <int32_t *>self.retain_integers(np.full(slots, -1, np.int32), slots)
        build_sparse_index(sparse_index, width)
        return count

    cdef const int32_t *retain_integers(self, source, int64_t count) except NULL:
        cdef const int32_t[::1] view = self.retain_array(source, count, np.int32)
        return &view[0]

    cdef const double *retain_floats(self, source, int64_t count) except NULL:
        cdef const double[::1] view = self.retain_array(source, count, np.float64)
        return &view[0]

    cdef retain_array(self, source, int64_t count, dtype):
        array = np.ascontiguousarray(source, dtype).ravel()
        if len(array) != count:
            raise ValueError(f"a factor has {len(array)} items, but its family needs {count}")
        self.borrowed.append(array if count else np.zeros(1, dtype))
        return self.borrowed[len(self.borrowed) - 1]

    cdef Columns wrap_columns(
        self, arrays, int64_t row_count, bint is_output, int32_t single_node=-1
    ):
        """Wrap one column per node, or only that of `single_node`, and validate the dtypes."""
        cdef Columns columns = Columns(arrays, row_count)
        cdef int32_t node_index, size
        if columns.count != (self.model.count if single_node < 0 else 1):
            raise ValueError("expected a column for each node")
        for node_index in range(columns.count):
            size = self.nodes[max(node_index, single_node)].size
            type = columns.items[node_index].type
            if not size:
                is_valid = type == FLOAT64 or (type == FLOAT32 and not is_output)
            elif is_output:
                is_valid = type == INT32 or (type == INT8 and size <= 127)
            else:
                is_valid = type in (INT8, UINT8, INT32)
            if not is_valid or (is_output and columns.buffers[node_index].readonly):
                raise TypeError("a column's type does not match its node")
        return columns

    cdef list mask_target(self, arrays, int32_t target, int64_t row_count):
        """Return the columns, with the target's replaced by missing values."""
        if not 0 <= target < self.model.count:
            raise IndexError(f"target index {target} is out of range")
        missing_value = np.int8(-1) if self.nodes[target].size else np.float32(np.nan)
        return [*arrays[:target], np.full(row_count, missing_value), *arrays[target + 1:]]

    cdef const uint64_t[::1] validate_streams(self, const uint64_t[::1] streams, int64_t first_row):
        if streams.shape[0] != self.model.count or first_row < 0:
            raise ValueError("expected a stream for each node, and first_row >= 0")
        return streams

    def sample_rows(self, streams, int64_t first_row, outputs, bytes is_fixed=None):
        """Fill a column for each node with the rows from `first_row` on.

        The columns of the nodes that are flagged in `is_fixed` are read instead.
        """
        if is_fixed is not None and len(is_fixed) != self.model.count:
            raise ValueError("is_fixed must have a flag for each node")
        cdef const char *flags = NULL
        if is_fixed is not None:
            flags = is_fixed
        cdef Columns columns = self.wrap_columns(outputs, len(outputs[0]), True)
        cdef const uint32_t[::1] aliases = self.get_alias_tables()
        cdef const uint32_t *slots = &aliases[0]
        cdef const int64_t[::1] offsets = self.offsets
        cdef const uint64_t[::1] keys = self.validate_streams(streams, first_row)
        cdef job_t job
        job.row_count, job.outputs, job.offsets = columns.row_count, columns.items, &offsets[0]
        job.streams, job.first_row = &keys[0], first_row
        with nogil:
            status = sample_rows_kernel(&self.model, slots, flags, &job)
        check_status(status)

    cdef get_alias_tables(self):
        cdef const node_t *node
        cdef int32_t node_index
        cdef uint32_t[::1] aliases
        cdef double[::1] scaled_probabilities
        cdef int32_t[::1] stack
        cdef const int64_t[::1] offsets = self.offsets
        if self.aliases is None:
            aliases = np.empty(2 * offsets[self.model.count] + 1, np.uint32)
            for node_index in range(self.model.count):
                node = &self.nodes[node_index]
                if node.type == TABLE:
                    scaled_probabilities, stack = np.empty(2 * node.size), np.empty(
                        2 * node.size, np.int32
                    )
                    row_count = (offsets[node_index + 1] - offsets[node_index]) // node.size
                    slots = &aliases[2 * offsets[node_index]]
                    build_aliases(
                        node.parameters, row_count, node.size, slots, &scaled_probabilities[0],
                        &stack[0],
                    )
            self.aliases = aliases
        return self.aliases


cdef class Solver:
    """Runs tasks on one thread at a time. Plans are cached until the model's shape changes."""

    cdef plan_cache_t plan_cache
    cdef bytes shape
    cdef bint is_busy
    cdef public int64_t max_cells

    def __cinit__(self):
        self.max_cells = DEFAULT_CELLS

    def __dealloc__(self):
        clear_plan_cache(&self.plan_cache)

    @property
    def plan_count(self):
        return self.plan_cache.count

    def score_rows(self, Model model not None, columns, totals, terms=None):
        """Fill each row's log-likelihood and, if given, a column of terms for each node."""
        cdef job_t job = make_job(SCORE if terms is None else SCORE_BY_NODE, len(totals))
        cdef Columns outputs = wrap_float64_columns(
            [totals, *(() if terms is None else terms)], job.row_count
        )
        if terms is not None and len(terms) != model.model.count:
            raise ValueError("terms must have a column for each node")
        job.totals, job.outputs = <double *>outputs.items[0].data, outputs.items + 1
        self.run_job(model, columns, &job)

    def compute_posterior(self, Model model not None, columns, int32_t target, out):
        """Fill each row of `out` with the target's probabilities, or its mean and variance."""
        cdef job_t job = make_job(PREDICT, len(out))
        columns = model.mask_target(columns, target, job.row_count)
        cdef Columns outputs = wrap_float64_columns(
            [out], job.row_count * (model.nodes[target].size or 2)
        )
        job.target, job.out = target, <double *>outputs.items[0].data
        self.run_job(model, columns, &job)

    def impute_rows(
        self, Model model not None, columns, output_columns, target=None, bint is_joint=False,
        bint checks_zeros=False,
    ):
        """Fill a column for each node or, ignoring its input column, only for `target`."""
        cdef job_t job = make_job(IMPUTE, len(output_columns[0]))
        job.is_joint, job.checks_zeros = is_joint, checks_zeros
        if target is not None:
            job.target, columns = target, model.mask_target(columns, target, job.row_count)
        cdef Columns outputs = model.wrap_columns(output_columns, job.row_count, True, job.target)
        job.outputs = outputs.items
        self.run_job(model, columns, &job)

    def sample_posterior(
        self, Model model not None, columns, totals, output_columns, streams, int64_t first_row
    ):
        cdef job_t job = make_job(SAMPLE_POSTERIOR, len(totals))
        cdef Columns outputs = model.wrap_columns(output_columns, job.row_count, True)
        cdef Columns sums = wrap_float64_columns([totals], job.row_count)
        cdef const uint64_t[::1] keys = model.validate_streams(streams, first_row)
        job.totals, job.outputs = <double *>sums.items[0].data, outputs.items
        job.streams, job.first_row = &keys[0], first_row
        self.run_job(model, columns, &job)

    def compute_expected_cells(self, Model model not None, columns, totals, weights):
        """Return the expected cells of the families with missing values, at `model.offsets`."""
        cdef job_t job = make_job(EXPECTED_CELLS, len(totals))
        cdef Columns sums = wrap_float64_columns([totals], job.row_count)
        cdef Columns weight_columns = wrap_float64_columns(
            [] if weights is None else [weights], job.row_count, False
        )
        cdef const int64_t[::1] offsets = model.offsets
        if model.has_sparse:
            raise ValueError("expected statistics are unsupported for a sparse family")
        cells = np.zeros(offsets[model.model.count])
        cdef double[::1] out = cells
        job.totals = <double *>sums.items[0].data
        job.weights = <const double *>weight_columns.items[0].data
        job.out, job.offsets = &out[0], &offsets[0]
        self.run_job(model, columns, &job)
        return cells

    def collect_patterns(self, Model model not None, columns, weights):
        """Return the rows' distinct patterns, or None unless all nodes are dense tables that fit.
        """
        cdef job_t job = make_job(COLLECT_PATTERNS, len(columns[0]))
        cdef Columns weight_columns = wrap_float64_columns(
            [] if weights is None else [weights], job.row_count, False
        )
        cdef MissingnessPatterns patterns = MissingnessPatterns()
        bits = int(np.diff(model.offsets).max()).bit_length()
        if model.model.count << bits > 2**31 or any(
            [model.nodes[node_index].type != TABLE for node_index in range(model.model.count)]
        ):
            return None
        patterns.shape, patterns.patterns.cell_bits = model.shape, bits
        job.weights, job.patterns = <const double *>weight_columns.items[0].data, &patterns.patterns
        self.run_job(model, columns, &job)
        return patterns

    def compute_expected_pattern_cells(
        self, Model model not None, MissingnessPatterns patterns not None, size_t partition
    ):
        """Return the weighted log probability and the expected cells of one partition."""
        cdef job_t job = make_job(EXPECTED_CELLS, 0)
        cdef const int64_t[::1] offsets = model.offsets
        cdef double total = 0
        if patterns.shape != model.shape or patterns.partition_offsets is None:
            raise ValueError("patterns must be partitioned, and match the model's shape")
        cells = np.zeros(offsets[model.model.count])
        cdef double[::1] out = cells
        job.totals, job.out, job.offsets = &total, &out[0], &offsets[0]
        job.patterns = &patterns.patterns
        job.first_word = patterns.partition_offsets[partition]
        job.end_word = patterns.partition_offsets[partition + 1]
        self.run_job(model, [np.empty(0, np.int8)] * model.model.count, &job)
        return total, cells

    cdef int run_job(self, Model model, arrays, job_t *job) except -1:
        cdef Columns columns = model.wrap_columns(arrays, job.row_count, False)
        rejected_nodes = np.zeros(model.model.count, np.uint8)
        cdef uint8_t[::1] flags = rejected_nodes
        job.columns, job.rejected_nodes = columns.items, &flags[0]
        job.max_cells = min(max(self.max_cells, 0), MAX_GROUP_CELLS)
        if self.is_busy:
            raise RuntimeError("a solver can be used by only one thread at a time")
        if self.shape != model.shape:
            clear_plan_cache(&self.plan_cache)
        self.shape, self.is_busy = model.shape, True
        with nogil:
            status = infer_rows(&model.model, &self.plan_cache, job)
        self.is_busy = False
        check_status(status)
        if job.rejected_row >= 0:
            raise TreewidthError(job.rejected_row, np.flatnonzero(rejected_nodes).tolist())
        return 0


include "propagation.pxi"


cdef job_t make_job(task_t task, int64_t row_count) noexcept:
    cdef job_t job
    memset(&job, 0, sizeof(job))
    job.task, job.row_count, job.target, job.rejected_row = task, row_count, -1, -1
    return job


cdef Columns wrap_float64_columns(arrays, int64_t row_count, bint is_output=True):
    cdef Columns columns = Columns(arrays, row_count)
    cdef int32_t column
    for column in range(columns.count):
        if columns.items[column].type != FLOAT64 or (
            is_output and columns.buffers[column].readonly
        ):
            raise TypeError("results and weights must be float64, and results writable")
    return columns


def compute_elimination_order(scopes, sizes, int32_t eliminated_count, double limit):
    """Order the first `eliminated_count` variables. Return None if tables exceed `limit` cells."""
    cdef const int32_t[::1] extents = np.array([*sizes, 1], np.int32)
    cdef int32_t count = len(sizes)
    cdef uint64_t[:, ::1] adjacency = np.zeros((count + 1, max((count + 63) // 64, 1)), np.uint64)
    cdef int32_t[::1] order = np.empty(count + 1, np.int32)
    cdef int32_t first, second
    if not 0 <= eliminated_count <= count or min(sizes, default=1) < 1:
        raise ValueError("expected 0 <= eliminated_count <= len(sizes), and sizes of at least 1")
    for scope in [*scopes, *zip(range(count))]:
        for first in scope:
            for second in scope:
                if not 0 <= second < count:
                    raise IndexError(f"variable index {second} in scopes is out of range")
                adjacency[first, second // 64] |= <uint64_t>1 << second % 64
    cells = order_elimination(
        count, eliminated_count, &extents[0], &adjacency[0, 0], limit, &order[0]
    )
    if cells < 0:
        raise MemoryError
    return None if cells > limit else list(order[:eliminated_count])
