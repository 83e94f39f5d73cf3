# cython: boundscheck=False, cdivision=True
"""Encodes, counts and adds the slices of a block's rows, on native threads and without the GIL.

A block with a sparse table, an unsupported column or an invalid cell is rejected as a whole, and is
left to the caller's validating path. So nothing here reports an error in the data.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, malloc

cimport numpy as cnp

from .array_views cimport copy_floats, create_writable_view
from .columns cimport (
    CODE_OUT_OF_RANGE, FLOAT32, OUT_OF_MEMORY, STATUS_OK, Families, column_t, compute_table_size,
    status_t, tabulation_t,
)
from .counting cimport run_count_tables
from .moments cimport run_accumulate_with_marginals, run_complete_marginals, run_sum_weights
from .pipeline cimport (
    INFERRED_RANGE, STRING_LABELS, UNSUPPORTED, BlockMemory, ColumnPlan, block_job_t, column_job_t,
    run_encode_columns,
)
from .strings cimport StringDictionary, label_table_t
from .thread_pool cimport run_tasks

from . import columns as column_module


cdef extern from "pipeline/slices.h" nogil:
    ctypedef struct shared_block_t:
        const block_job_t *job

    ctypedef struct block_slice_t:
        int64_t start, stop
        block_job_t job

    bint open_shared_block(shared_block_t *block, const block_job_t *job)
    void close_shared_block(shared_block_t *block)
    void release_read_chunks(const shared_block_t *block, int64_t stop)
    bint open_slice(block_slice_t *rows, const shared_block_t *block, bint is_last_use)
    bint reset_slice_job(block_slice_t *rows, const shared_block_t *block)
    int64_t estimate_allocated_row_bytes(const block_slice_t *sample, const shared_block_t *block)
    void release_slice_rows(block_slice_t *rows)
    void free_slice(block_slice_t *rows)

cdef extern from "moments.h" nogil:
    enum: RESIDUAL_WIDTH, MARGINAL_WIDTH

cdef extern from "moment_layout.h" nogil:
    int64_t get_cell_width(int64_t p)
    int64_t get_merge_scratch_size(int64_t p)
    void merge_moments(double *destination, const double *other, int p, double *scratch)

cdef extern from "table_memory.h" nogil:
    double *allocate_cells(int64_t count)

cdef enum:
    # The first fields of a residual summary add, and the others merge by their maximum.
    RESIDUAL_SUM_COUNT = 5
    # For each value column: its epsilon, its moments and its residual summary.
    SUMMARY_WIDTH = 1 + MARGINAL_WIDTH + RESIDUAL_WIDTH

cnp.import_array()
cdef status_t REJECTED = CODE_OUT_OF_RANGE


cdef struct slice_t:
    block_slice_t rows
    label_table_t **label_tables  # by discrete column: the slice's own, or NULL; itself may be NULL
    status_t status
    int64_t *offsets
    # The cells of the tables, and then the three arrays that follow.
    double *cells
    double *epsilons
    double *marginals
    double *residuals
    double weight_sums[2]  # of the weights and of their squares
    bint has_zero_weight
    slice_t *total  # the earlier slice to which this one is added, or NULL


cdef struct pass_t:
    shared_block_t block
    tabulation_t tables  # without the fields that describe a slice
    int32_t value_count
    double min_sparse_size, max_weight
    bint has_weights, has_column_statistics, may_retry
    slice_t **slices


cdef bint encode_slice(const pass_t *shared, slice_t *part, bint validate) noexcept nogil:
    cdef block_job_t *job = &part.rows.job
    cdef int32_t index
    if not reset_slice_job(&part.rows, &shared.block):
        return False
    for index in range(shared.tables.code_count if part.label_tables else 0):
        if part.label_tables[index]:
            job.columns[index].labels = part.label_tables[index]
    job.validate = validate
    job.interleaved_stop = shared.tables.code_count + shared.value_count
    run_encode_columns(job)
    for index in range(job.column_count):
        if not job.columns[index].is_encoded:
            return False
    return True


cdef bint compute_offsets(
    const pass_t *shared, const column_t *codes, int64_t *offsets
) noexcept nogil:
    """Return False if a table is sparse."""
    cdef int32_t index
    cdef int64_t size
    offsets[0] = 0
    for index in range(shared.tables.family_count):
        size = compute_table_size(&shared.tables.families[index], codes, shared.min_sparse_size)
        if size < 0:
            return False
        offsets[index + 1] = offsets[index] + size
    return True


cdef status_t fill_tables(const pass_t *shared, slice_t *part, tabulation_t *job) noexcept nogil:
    cdef int32_t index, value_count = shared.value_count
    cdef status_t status = STATUS_OK
    if not compute_offsets(shared, job.codes, part.offsets):
        return REJECTED
    free(part.cells)
    part.cells = allocate_cells(part.offsets[job.family_count] + SUMMARY_WIDTH * value_count)
    if not part.cells:
        return OUT_OF_MEMORY
    part.epsilons = part.cells + part.offsets[job.family_count]
    part.marginals = part.epsilons + value_count
    part.residuals = part.marginals + MARGINAL_WIDTH * value_count
    for index in range(value_count):
        part.epsilons[index] = FLT_EPSILON if job.values[index].type == FLOAT32 else DBL_EPSILON
    job.offsets, job.out = part.offsets, part.cells
    if job.code_count:
        status = run_count_tables(job)
    if status != STATUS_OK or not value_count:
        return status
    if not shared.has_column_statistics:
        return run_accumulate_with_marginals(job, NULL, NULL)
    status = run_accumulate_with_marginals(job, part.residuals, part.marginals)
    if status != STATUS_OK:
        return status
    return run_complete_marginals(job, part.marginals, part.weight_sums[0])


cdef bint summarize_weights(
    const pass_t *shared, slice_t *part, const double *weights, int64_t row_count
) noexcept nogil:
    """Return False if a weight is missing, negative or too large."""
    part.weight_sums[0] = part.weight_sums[1] = row_count
    if not weights:
        return True
    cdef double minimum = run_sum_weights(weights, row_count, part.weight_sums)
    part.has_zero_weight = minimum == 0
    return minimum >= 0 and part.weight_sums[0] <= shared.max_weight


cdef status_t count_slice(const pass_t *shared, slice_t *part) noexcept nogil:
    """Fill the tables of an encoded slice."""
    cdef const block_job_t *encoded = &part.rows.job
    cdef tabulation_t job = shared.tables
    cdef int64_t index, count = encoded.column_count
    cdef bint has_float32_weights = (
        shared.has_weights and encoded.columns[count - 1].out.type == FLOAT32
    )
    cdef int64_t converted_count = encoded.row_count if has_float32_weights else 0
    cdef column_t *columns = <column_t *>malloc(
        (count + 1) * sizeof(column_t) + converted_count * sizeof(double)
    )
    if not columns:
        return OUT_OF_MEMORY
    cdef double *converted = <double *>(columns + count)
    for index in range(count):
        columns[index] = encoded.columns[index].out
    for index in range(converted_count):
        converted[index] = (<const float *>columns[count - 1].data)[index]
    job.row_count, job.codes, job.values = encoded.row_count, columns, columns + job.code_count
    if shared.has_weights:
        job.weights = converted if has_float32_weights else <double *>columns[count - 1].data
    cdef status_t status = REJECTED
    if summarize_weights(shared, part, job.weights, job.row_count):
        status = fill_tables(shared, part, &job)
    free(columns)
    return status


cdef void tabulate_slice(void *context, int64_t index) noexcept nogil:
    cdef const pass_t *shared = <const pass_t *>context
    cdef slice_t *part = shared.slices[index]
    part.status = REJECTED
    if open_slice(&part.rows, &shared.block, True) and encode_slice(shared, part, False):
        part.status = count_slice(shared, part)
        # A sample may have missed labels. The validating path also omits rows of zero weight.
        if (
            part.status == CODE_OUT_OF_RANGE and shared.may_retry and not part.has_zero_weight
            and encode_slice(shared, part, True)
        ):
            part.status = count_slice(shared, part)
    release_slice_rows(&part.rows)


cdef void add_slice(const pass_t *shared, const slice_t *part, double *scratch) noexcept nogil:
    """Add `part` to `part.total`, which has the same labels."""
    cdef slice_t *total = part.total
    cdef int64_t index, cell, stop, p
    for index in range(shared.tables.family_count):
        p = shared.tables.families[index].value_count
        cell, stop = part.offsets[index], part.offsets[index + 1]
        if not p:
            add_floats(total.cells + cell, part.cells + cell, stop - cell)
        while p and cell < stop:
            merge_moments(total.cells + cell, part.cells + cell, p, scratch)
            cell += get_cell_width(p)
    for index in range(shared.value_count):
        cell = index * MARGINAL_WIDTH
        merge_moments(total.marginals + cell, part.marginals + cell, 1, scratch)
        cell = index * RESIDUAL_WIDTH
        add_floats(total.residuals + cell, part.residuals + cell, RESIDUAL_SUM_COUNT)
        for cell in range(cell + RESIDUAL_SUM_COUNT, cell + RESIDUAL_WIDTH):
            total.residuals[cell] = max(total.residuals[cell], part.residuals[cell])
    add_floats(total.weight_sums, part.weight_sums, 2)
    total.rows.stop = part.rows.stop


cdef inline void add_floats(double *sums, const double *terms, int64_t count) noexcept nogil:
    cdef int64_t index
    for index in range(count):
        sums[index] += terms[index]


cdef class Slice:
    """Owns the tables of consecutive rows."""

    cdef slice_t part
    cdef list levels, string_tables

    def __dealloc__(self):
        free_slice(&self.part.rows)
        free(self.part.label_tables)
        free(self.part.offsets)
        free(self.part.cells)


cdef class BlockTabulator:
    """Fills the tables of one block, whose rows must be given once and in order.

    If `max_weight` is not None, the last column of `plan` has the weights.
    """

    cdef pass_t shared
    cdef ColumnPlan plan
    cdef Families families
    cdef BlockMemory memory
    cdef list inferred_columns  # those whose labels depend on a slice's rows
    cdef Slice total  # of the last slices that have equal labels
    cdef readonly bint is_supported, infers_strings
    cdef readonly int64_t table_bytes  # of the largest slice so far; at first, a lower bound

    def __cinit__(
        self, ColumnPlan plan not None, Families families not None, list layers, int64_t row_count,
        untyped_columns, max_weight, bint has_column_statistics,
    ):
        cdef pass_t *shared = &self.shared
        self.plan, self.families = plan, families
        self.memory = plan.bind_columns(layers, row_count, untyped_columns, False)
        shared.has_weights, shared.max_weight = max_weight is not None, max_weight or 0
        shared.has_column_statistics = has_column_statistics
        shared.min_sparse_size = column_module.MIN_SPARSE_CELLS
        shared.tables.families, shared.tables.family_count = families.items, families.count
        shared.tables.code_count, shared.value_count = families.code_count, families.value_count
        if len(self.memory.levels) != families.code_count or self.memory.job.column_count != (
            families.code_count + families.value_count + shared.has_weights
        ):
            raise ValueError("the column counts of plan do not match families")
        if not open_shared_block(&shared.block, &self.memory.job):
            raise MemoryError
        self.is_supported = row_count > 0 and self.inspect_columns()

    def __dealloc__(self):
        close_shared_block(&self.shared.block)

    cdef bint inspect_columns(self) except -1:
        """Find the inferred columns. Return False if the block is known to be rejected."""
        cdef const block_job_t *job = &self.memory.job
        cdef const column_job_t *column
        cdef int32_t index, family_count = self.families.count
        cdef bint infers_ranges = False
        for index in range(job.column_count):
            if job.columns[index].kind == UNSUPPORTED:
                return False
        cdef bytearray scratch = bytearray(
            (family_count + 1) * sizeof(int64_t) + job.column_count * sizeof(column_t)
        )
        cdef int64_t *offsets = <int64_t *><char *>scratch
        cdef column_t *codes = <column_t *>(offsets + family_count + 1)
        self.inferred_columns = []
        for index in range(self.families.code_count):
            column = &job.columns[index]
            codes[index].size = column.out.size
            if column.kind == STRING_LABELS and column.is_declared:
                codes[index].size = column.labels.count
            elif column.kind == STRING_LABELS or column.kind == INFERRED_RANGE:
                codes[index].size = 1
                self.inferred_columns.append(index)
                self.infers_strings |= column.kind == STRING_LABELS
                infers_ranges |= column.kind == INFERRED_RANGE
        self.shared.may_retry = infers_ranges and not self.infers_strings
        if not compute_offsets(&self.shared, codes, offsets):
            return False
        self.table_bytes = offsets[family_count] * sizeof(double)
        return True

    @property
    def infers_labels(self):
        return bool(self.inferred_columns)

    def measure_row_bytes(self, int64_t sample_row_count):
        """Return the bytes that a row has and that its encoding allocates, from the first rows."""
        cdef Slice sample = self.create_slice(0, min(sample_row_count, self.memory.job.row_count))
        cdef slice_t *part = &sample.part
        with nogil:
            if open_slice(&part.rows, &self.shared.block, False):
                encode_slice(&self.shared, part, False)
        allocated_bytes = estimate_allocated_row_bytes(&part.rows, &self.shared.block)
        return part.rows.job.input_row_bytes, allocated_bytes

    def tabulate_rows(self, int64_t start, int64_t stop, int64_t step, int64_t thread_count):
        """Tabulate slices of `step` rows. Return the completed sums, or None to reject the block.

        Consecutive slices with equal labels are added in order, also across calls. A sum has its
        levels, cells, row count, epsilons, and the first four fields of `ColumnStatistics`.
        """
        cdef int64_t row, index, row_count = self.memory.job.row_count
        cdef int64_t next_row = 0 if self.total is None else self.total.part.rows.stop
        if not (next_row == start < stop <= row_count and 0 < step < 2**31 - 1):
            raise ValueError(f"cannot tabulate rows {start} to {stop} in steps of {step}")
        cdef list slices = [
            self.create_slice(row, min(row + step, stop)) for row in range(start, stop, step)
        ]
        cdef int64_t count = len(slices)
        cdef bytearray pointers = bytearray(count * sizeof(slice_t *))
        self.shared.slices = <slice_t **><char *>pointers
        for index in range(count):
            self.shared.slices[index] = &(<Slice>slices[index]).part
        with nogil:
            run_tasks(tabulate_slice, &self.shared, count, thread_count)
            release_read_chunks(&self.shared.block, stop)
        completed = self.add_slices(slices)
        if completed is None:
            self.is_supported = False
            return None
        if stop == row_count:
            completed.append(self.total)
            self.total, self.is_supported = None, False
        return [self.export_slice(total) for total in completed]

    cdef Slice create_slice(self, int64_t start, int64_t stop):
        if not self.is_supported:
            raise ValueError("the block was rejected, or all its rows were tabulated")
        cdef Slice result = Slice.__new__(Slice)
        cdef slice_t *part = &result.part
        cdef StringDictionary strings
        cdef int32_t index, code_count = self.families.code_count
        part.rows.start, part.rows.stop = start, stop
        part.offsets = <int64_t *>calloc(self.families.count + 1, sizeof(int64_t))
        if self.infers_strings:
            part.label_tables = <label_table_t **>calloc(code_count, sizeof(label_table_t *))
        if not part.offsets or (self.infers_strings and not part.label_tables):
            raise MemoryError
        result.string_tables = [None] * code_count
        for index in self.inferred_columns:
            if self.memory.job.columns[index].kind == STRING_LABELS:
                result.string_tables[index] = strings = StringDictionary()
                part.label_tables[index] = &strings.table
        return result

    cdef list add_slices(self, list slices):
        """Add `slices` to the total. Return the totals that other labels ended, or None."""
        cdef list completed = []
        cdef Slice item
        cdef int64_t index, count = len(slices), max_value_count = 1
        for item in slices:
            if item.part.status == OUT_OF_MEMORY:
                raise MemoryError
            if item.part.status != STATUS_OK or not self.read_levels(item):
                return None
            self.table_bytes = max(
                self.table_bytes, item.part.offsets[self.families.count] * <int64_t>sizeof(double)
            )
            if self.total is not None and self.have_equal_labels(self.total, item):
                item.part.total = &self.total.part
                continue
            if self.total is not None:
                completed.append(self.total)
            self.total = item
        if count == 1 and not self.shared.slices[0].total:
            return completed
        for index in range(self.families.count):
            max_value_count = max(max_value_count, self.families.items[index].value_count)
        cdef bytearray scratch = bytearray(get_merge_scratch_size(max_value_count) * sizeof(double))
        cdef double *floats = <double *><char *>scratch
        with nogil:
            for index in range(count):
                if self.shared.slices[index].total:
                    add_slice(&self.shared, self.shared.slices[index], floats)
        return completed

    cdef bint read_levels(self, Slice item) except -1:
        """Set the levels of the inferred columns. Return False if their strings are not UTF-8."""
        cdef int32_t index
        item.levels = self.memory.levels.copy()
        for index in self.inferred_columns:
            column = &item.part.rows.job.columns[index]
            item.levels[index] = self.plan.get_levels(column, None, item.string_tables[index])
            if item.levels[index] is None:
                return False
        item.string_tables = None
        return True

    cdef bint have_equal_labels(self, Slice left, Slice right) except -1:
        for index in self.inferred_columns:
            labels = left.levels[index][0]
            if type(labels) is not tuple or labels != right.levels[index][0]:
                return False
        return True

    cdef tuple export_slice(self, Slice total):
        cdef const slice_t *part = &total.part
        cdef int64_t index, count = self.shared.value_count
        cdef int64_t cell_count = part.epsilons - part.cells
        for index in range(self.families.code_count):
            if total.levels[index] is None:
                total.levels[index] = self.plan.get_levels(
                    &part.rows.job.columns[index], self.plan.domains[index], None
                )
        # The summaries are copied, since views would keep the cells alive.
        cdef const double *marginals = part.epsilons + count
        return (
            total.levels,
            create_writable_view(total, part.cells, cell_count),
            part.rows.stop - part.rows.start,
            copy_floats(part.epsilons, count, 0),
            (
                part.weight_sums[0], part.weight_sums[1],
                copy_floats(marginals, count, MARGINAL_WIDTH),
                copy_floats(marginals + MARGINAL_WIDTH * count, count, RESIDUAL_WIDTH),
            ),
        )
