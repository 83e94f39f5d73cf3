"""Kernels for sequences, in which a row depends on the preceding rows."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free

from .columns cimport FLOAT64, INT8, INT16, INT32, INT64, Columns, column_t, type_t

import numpy as np

from .cpu import ACTIVE_INDEX

cdef extern from "sequences.h" nogil:
    """
    static int isa;
    """
    int isa

    ctypedef struct id_comparison_t:
        int64_t change_count
        bint has_decrease

    ctypedef struct parent_t:
        const void *data
        type_t type
        int32_t size, lag

    ctypedef struct sampling_factor_t:
        const double *parameters
        const parent_t *parents
        int32_t parent_count, discrete_count, width, stored_count
        const int32_t *keys
        const int32_t *first_cells
        const int32_t *cell_states

    ctypedef struct sequence_node_t:
        sampling_factor_t initial, transition
        void *out
        type_t type
        int32_t max_lag
        uint64_t stream

    id_comparison_t compare_ids_kernel "DISPATCH(compare_ids, isa)"(
        const column_t *ids, int64_t lag, int64_t row_count, int8_t *transition_mask,
        int8_t *initial_mask,
    )
    void sample_steps_kernel "DISPATCH(sample_steps, isa)"(
        const sequence_node_t *nodes, int32_t count, int64_t start, int64_t stop, int64_t origin,
        int64_t length,
    )

isa = ACTIVE_INDEX


def compare_ids(ids, int64_t lag):
    """Compare each id, from row `lag` on, with the id `lag` rows before it.

    Returns a row mask that selects equal ids, one that selects unequal ids, the number of unequal
    ids, and whether any id decreases.
    """
    cdef Columns column = Columns([ids], len(ids))
    if column.items[0].type not in (INT8, INT16, INT32, INT64) or lag < 1:
        raise ValueError("ids must be signed integers, and the lag positive")
    cdef int64_t row_count = max(column.row_count - lag, 0)
    row_masks = np.empty((2, row_count + 1), np.int8)
    cdef int8_t[:, ::1] view = row_masks
    cdef int8_t *transition_mask = &view[0, 0]
    cdef int8_t *initial_mask = &view[1, 0]
    with nogil:
        comparison = compare_ids_kernel(column.items, lag, row_count, transition_mask, initial_mask)
    return (
        row_masks[0, :row_count], row_masks[1, :row_count],
        comparison.change_count, comparison.has_decrease,
    )


cdef class SparseFactorIndex:
    """A sparse family's `keys` and, for a table of `size` states, its cells. See sequences.h."""

    cdef const int32_t[:, ::1] keys
    cdef const int32_t[::1] first_cells, cell_states
    cdef int32_t stored_count, size, row_count

    def __cinit__(self, keys, first_cells=(), cell_states=(), size=0):
        self.stored_count, self.size = len(keys), size
        self.row_count = len(cell_states) if size else len(keys) + 1
        if not is_in_range(keys[:, -1], self.stored_count):
            raise ValueError("a configuration index in keys is out of range")
        if size and not (
            len(first_cells) == self.stored_count + 2
            and (first_cells[0], first_cells[self.stored_count + 1]) == (0, self.row_count)
            and np.diff(first_cells).min() > 0
            and is_in_range(cell_states, size)
        ):
            raise ValueError("first_cells must increase strictly, and cell_states be below size")
        # Pad each array by one element, so that none is empty.
        self.keys = np.ascontiguousarray(np.pad(keys, [(0, 1), (0, 0)]), np.int32)
        self.first_cells = np.concatenate([first_cells, [0]]).astype(np.int32)
        self.cell_states = np.concatenate([cell_states, [0]]).astype(np.int32)


cdef bint is_in_range(indices, limit) except -1:
    return ((indices >= 0) & (indices < limit)).all()


cdef class SequenceSampler:
    """Samples into `columns`, one per node in topological order, with `sizes` states (0 if float).

    A node has two factors: initial and transition. A factor is a tuple of its parameters (see
    sequences.h) and its parents as (node, lag), with the discrete parents first. A sparse family's
    factor has a third item, a `SparseFactorIndex`.
    """

    cdef sequence_node_t *nodes
    cdef parent_t *parents
    cdef parent_t *next_parent
    cdef Columns columns
    cdef tuple sizes, factors
    cdef int32_t max_lag

    def __cinit__(self, columns, sizes, factors, streams):
        cdef sequence_node_t *node
        cdef int32_t node_index
        self.columns = Columns(columns, len(columns[0]))
        self.sizes, self.factors = tuple(sizes), tuple([tuple(pair) for pair in factors])
        edge_count = sum([len(factor[1]) for pair in self.factors for factor in pair])
        self.nodes = <sequence_node_t *>calloc(self.columns.count, sizeof(sequence_node_t))
        self.next_parent = self.parents = <parent_t *>calloc(edge_count + 1, sizeof(parent_t))
        if not self.nodes or not self.parents:
            raise MemoryError
        for node_index in range(self.columns.count):
            node, size = &self.nodes[node_index], self.sizes[node_index]
            node.out = <void *>self.columns.items[node_index].data
            node.type, node.stream = self.columns.items[node_index].type, streams[node_index]
            if node.type != (FLOAT64 if not size else INT8 if size < 128 else INT32):
                raise TypeError("a column's dtype does not match its node's type")
            initial, transition = self.factors[node_index]
            node.max_lag = max([0] + [lag for _, lag in transition[1]])
            self.max_lag = max(self.max_lag, node.max_lag)
            node.initial = self.build_factor(node_index, initial, 0)
            node.transition = self.build_factor(node_index, transition, node.max_lag)

    cdef sampling_factor_t build_factor(self, int32_t node_index, spec, max_lag) except *:
        cdef const double[:, ::1] parameters = spec[0]
        cdef SparseFactorIndex sparse = spec[2] if len(spec) > 2 else None
        parents = spec[1]
        cdef sampling_factor_t factor = sampling_factor_t(
            &parameters[0, 0], self.next_parent, len(parents), 0, parameters.shape[1],
            0, NULL, NULL, NULL,
        )
        cdef column_t column
        configuration_count, term_count = 1, 2
        for parent, lag in parents:
            if not (
                0 <= lag <= max_lag and 0 <= parent < (self.columns.count if lag else node_index)
            ):
                raise IndexError("a parent is out of range, or is not sampled before its child")
            column, size = self.columns.items[<int32_t>parent], self.sizes[parent]
            if term_count > 2 if size else self.sizes[node_index]:
                raise ValueError("continuous parents must come last, and require a Gaussian node")
            configuration_count *= size or 1
            term_count += not size
            self.next_parent[0] = parent_t(column.data, column.type, size, lag)
            self.next_parent += 1
        factor.discrete_count = len(parents) + 2 - term_count
        shape = (configuration_count, self.sizes[node_index] or term_count)
        if sparse is not None:
            if (sparse.size, sparse.keys.shape[1]) != (
                self.sizes[node_index], factor.discrete_count + 1
            ):
                raise ValueError("a factor's keys do not match its family")
            shape = (sparse.row_count, 1 if sparse.size else term_count)
            factor.width = sparse.size or term_count
            factor.stored_count, factor.keys = sparse.stored_count, &sparse.keys[0, 0]
            factor.first_cells, factor.cell_states = &sparse.first_cells[0], &sparse.cell_states[0]
        if (parameters.shape[0], parameters.shape[1]) != shape:
            raise ValueError("a factor's parameters do not match its parents")
        return factor

    def __dealloc__(self):
        free(self.nodes)
        free(self.parents)

    def sample_steps(self, int64_t start, int64_t stop, int64_t origin, int64_t length):
        """Fill rows `start` to `stop`, where row 0 is row `origin` of sequences of `length`.

        The lagged rows before `start` must already contain their samples.
        """
        if not (0 <= start <= stop <= self.columns.row_count and origin >= 0 and length > 0):
            raise IndexError("start, stop, origin or length is out of range")
        if start < min(self.max_lag, (origin + start) % length):
            raise IndexError("the lagged rows before start are not in the columns")
        with nogil:
            sample_steps_kernel(self.nodes, self.columns.count, start, stop, origin, length)
