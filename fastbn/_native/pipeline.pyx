"""Encodes all the columns of a block in one call, which releases the GIL once.

A column of an unsupported type, or with a cell that may be invalid, is left to the caller's
validating encoder. So nothing here reports an error in the data.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, malloc

cimport numpy as cnp

from .arrow_input cimport ArrowInput
from .borrowed cimport find_item, get_list_item, get_tuple_item
from .columns cimport FLOAT32, FLOAT64, INT8, UINT8, UINT64, Columns, column_t, type_t
from .declared cimport DeclaredStates
from .strings cimport StringDictionary, encode_string_array

import numpy as np

from .cpu import ACTIVE_INDEX
from .string_columns import encode_object_strings, encode_padded_strings

cdef extern from *:
    """
    static int isa;
    """
    int isa

isa = ACTIVE_INDEX
cnp.import_array()

cdef enum:
    # The range of integer states that a lookup table covers, besides 4 entries for each state.
    MIN_LOOKUP_STATE = -128
    MAX_LOOKUP_STATE = 4096

cdef object ndarray = np.ndarray
cdef tuple TYPE_NUMBERS = tuple([np.dtype(code).num for code in "bBhHiIqQfd"])  # by type_t
cdef tuple BOOLEANS = (False, True)
cdef frozenset NO_ORDERS = frozenset()


cdef void run_encode_columns(block_job_t *job) noexcept nogil:
    encode_kernel(job)


cdef class BlockMemory:
    """Owns or references all that the encoded columns of a block point into."""

    def __dealloc__(self):
        free_block(&self.job)


cdef class EncodedColumns(Columns):
    """A sequence of read-only arrays, which a kernel takes without creating them.

    The caller assigns each column that was not encoded.
    """

    cdef BlockMemory memory
    cdef list arrays

    def __len__(self):
        return self.count

    def __iter__(self):
        return iter(self[:])

    def __reduce__(self):
        return list, (self[:],)

    def __getitem__(self, index):
        if isinstance(index, slice):
            return [self.get_array(column) for column in range(self.count)[index]]
        return self.get_array(range(self.count)[index])

    def __setitem__(self, int32_t index, array):
        cdef Columns column = Columns([array], self.row_count)
        self.arrays[index] = array
        self.items[index] = column.items[0]

    def get_item_sizes(self):
        cdef int32_t index
        return [get_item_bytes(self.items[index].type) for index in range(self.count)]

    cdef get_array(self, int32_t index):
        cdef const column_t *column = &self.items[index]
        cdef cnp.npy_intp length = self.row_count if column.data else 0
        array = self.arrays[index]
        if array is None:
            array = self.arrays[index] = cnp.PyArray_New(
                cnp.ndarray, 1, &length, TYPE_NUMBERS[<int>column.type], NULL, <void *>column.data,
                0, 0, None,
            )
            if column.data:
                cnp.set_array_base(array, self.memory)
        return array


cdef EncodedColumns wrap_outputs(BlockMemory memory, int32_t start, int32_t stop):
    cdef EncodedColumns columns = EncodedColumns((), memory.job.row_count)
    cdef int32_t index
    columns.reserve(stop - start)
    columns.memory, columns.count, columns.arrays = memory, stop - start, [None] * (stop - start)
    for index in range(start, stop):
        if memory.job.columns[index].is_encoded:
            columns.items[index - start] = memory.job.columns[index].out
    return columns


cdef class ColumnPlan:
    """The columns of a `ScanSchema`, and how to encode each. Threads can share it."""

    def __init__(
        self, discrete, continuous, coded_columns, type codes_type, type levels_type
    ):
        self.names, self.domains = [*discrete, *continuous], [*discrete.values()]
        self.coded_flags = [name in coded_columns for name in discrete]
        self.integer_lookups = {}
        self.codes_type, self.levels_type = codes_type, levels_type
        self.levels_defaults = tuple(levels_type._field_defaults.values())[1:]
        self.boolean_levels = self.create_levels(BOOLEANS, False)

    def encode_columns(self, list layers, int64_t row_count, untyped_columns, bint validate):
        """Return the codes, their levels, the values, the remaining columns and a row's size.

        The remaining columns are left to the caller. They are indices among the discrete columns
        followed by the continuous ones. The size is a pair: the bytes read and the bytes allocated.

        A column comes from the first of `layers` that has it. A layer is a mapping of columns with
        the index of their first row, or a mapping of field indices with an `ArrowInput`.
        """
        cdef int32_t index, count = len(self.names), discrete_count = len(self.domains)
        cdef BlockMemory memory = self.bind_columns(layers, row_count, untyped_columns, True)
        cdef block_job_t *job = &memory.job
        cdef column_job_t *column
        cdef list inputs = memory.inputs, levels = memory.levels
        cdef list string_tables = memory.string_tables
        memory.string_tables, job.validate = None, validate
        cdef list addresses = [<size_t>job.columns[index].data for index in range(count)]

        with nogil:
            encode_kernel(job)

        cdef list remaining = []
        memory.inputs = []
        for index in range(count):
            column = &job.columns[index]
            if column.is_encoded and index < discrete_count and levels[index] is None:
                levels[index] = self.get_levels(column, self.domains[index], string_tables[index])
                column.is_encoded = levels[index] is not None
            if not column.is_encoded:
                remaining.append(index)
            elif <size_t>column.out.data == <size_t>addresses[index]:
                memory.inputs.append(inputs[index])
        codes = wrap_outputs(memory, 0, discrete_count)
        values = wrap_outputs(memory, discrete_count, count)
        return codes, levels, values, remaining, (job.input_row_bytes, job.allocated_row_bytes)

    cdef BlockMemory bind_columns(
        self, list layers, int64_t row_count, untyped_columns, bint encodes_strings
    ):
        """Return the job that encodes the block, in which a column may be UNSUPPORTED.

        NumPy strings are encoded here if `encodes_strings`, and are otherwise unsupported.
        """
        cdef int32_t index, count = len(self.names), discrete_count = len(self.domains)
        cdef BlockMemory memory = BlockMemory.__new__(BlockMemory)
        cdef block_job_t *job = &memory.job
        cdef column_job_t *column
        job.columns = <column_job_t *>calloc(count + 1, sizeof(column_job_t))
        if not job.columns:
            raise MemoryError
        job.row_count, job.column_count = row_count, count
        job.encode_strings = <void *>encode_string_array

        cdef list inputs = [None] * count, levels = [None] * discrete_count
        cdef list string_tables = [None] * discrete_count
        cdef DeclaredStates domain
        cdef bint is_coded
        cdef Input source = Input.__new__(Input)
        source.plan, source.row_count, source.encodes_strings = self, row_count, encodes_strings
        for index in range(count if row_count else 0):
            column = &job.columns[index]
            if not source.bind_column(column, layers, <object>get_list_item(self.names, index)):
                continue
            inputs[index] = source.owner
            if index >= discrete_count:
                if source.levels is None:
                    column.kind = FLOAT_VALUES
                continue
            domain = <object>get_list_item(self.domains, index)
            is_coded = <object>get_list_item(self.coded_flags, index)
            if (domain is None or is_coded) and self.names[index] in untyped_columns:
                continue
            if source.levels is not None:
                levels[index] = self.plan_codes(column, source.levels, domain, is_coded)
                column.min_code = -1
            elif column.storage == STRING_STORAGE:
                string_tables[index] = plan_strings(column, domain)
            elif column.storage == NUMBER_STORAGE:
                self.plan_numbers(column, domain, is_coded and not column.is_ordered)
        memory.inputs, memory.levels, memory.string_tables = inputs, levels, string_tables
        return memory

    cdef create_levels(self, labels, bint is_ordered):
        """Return `Levels`, without a call of its Python constructor."""
        orders = frozenset((labels,)) if is_ordered else NO_ORDERS
        return tuple.__new__(self.levels_type, (labels, orders) + self.levels_defaults)

    cdef plan_codes(self, column_job_t *column, levels, DeclaredStates domain, bint is_coded):
        """Plan a column of indices in `levels.labels`, and return the levels of its codes."""
        labels = (<tuple>levels)[0]
        cdef int32_t code, size = len(labels)
        if (is_coded or domain is None) and type(labels) is tuple and not (<tuple>levels)[1]:
            # The validating encoder reads coded integers as indices, and rejects fractions.
            for label in <tuple>labels:
                if type(label) is float or (is_coded and type(label) is int):
                    return None
        if domain is not None:
            if not domain.has_labels(labels):
                if type(labels) is not tuple:
                    return None
                allocate_lookup(column, size)
                code_by_label = <dict>domain.code_by_label
                for code in range(size):
                    column.lookup[code] = code_by_label.get((<tuple>labels)[code], INVALID_ENTRY)
            levels, size = domain.levels, len(domain.states)
        column.kind, column.out.size = MAPPED_NUMBERS, size
        return levels

    cdef int plan_numbers(
        self, column_job_t *column, DeclaredStates domain, bint is_coded
    ) except -1:
        cdef int32_t[::1] lookup
        cdef int32_t entry
        column.min_code = -is_coded
        if domain is None:
            column.kind = UNSUPPORTED if column.is_ordered else INFERRED_RANGE
            return 0
        may_have_bins = not (is_coded or domain.has_only_integers or domain.has_only_strings)
        if may_have_bins and domain.binning is not None:
            return plan_bins(column, domain.binning)
        if not (is_coded or domain.counts_from_zero):
            if domain not in self.integer_lookups:
                self.integer_lookups[domain] = build_integer_lookup(domain.states)
            column.low, entries = self.integer_lookups[domain]
            if entries is None or (column.low and column.type == UINT64):
                return 0
            lookup = entries
            allocate_lookup(column, lookup.shape[0])
            for entry in range(lookup.shape[0]):
                column.lookup[entry] = lookup[entry]
        column.kind, column.out.size = MAPPED_NUMBERS, len(domain.states)
        return 0

    cdef get_levels(self, const column_job_t *column, domain, StringDictionary strings):
        """Return the levels of an encoded column, or None if its strings are not UTF-8."""
        cdef int32_t code
        if domain is not None:
            return (<DeclaredStates?>domain).levels
        if strings is not None:
            labels = strings.get_labels()
            return None if labels is None else self.create_levels(labels, column.is_ordered)
        if column.used_codes:
            labels = [column.low + column.used_codes[code] for code in range(column.out.size)]
        else:
            labels = range(column.low, column.low + column.out.size)
        return self.create_levels(tuple(labels), False)


cdef StringDictionary plan_strings(column_job_t *column, DeclaredStates domain):
    cdef StringDictionary strings = (
        StringDictionary() if domain is None else domain.get_string_dictionary()
    )
    if strings is not None:
        column.kind, column.labels = STRING_LABELS, &strings.table
        column.is_declared = domain is not None
    return strings


cdef int plan_bins(column_job_t *column, binning) except -1:
    """The plan's domain keeps the thresholds alive."""
    cdef const double[::1] thresholds = binning.thresholds
    cdef const int32_t[::1] slot_codes
    cdef int32_t slot
    if binning.has_integer_edges and <int>column.type < <int>FLOAT32:
        return 0  # The kernel would round the integers to float64.
    column.threshold_count = thresholds.shape[0]
    if column.threshold_count:
        column.thresholds = &thresholds[0]
    if not binning.is_identity:
        slot_codes = binning.slot_codes
        allocate_lookup(column, slot_codes.shape[0])
        for slot in range(slot_codes.shape[0]):
            column.lookup[slot] = slot_codes[slot] if slot_codes[slot] >= 0 else INVALID_ENTRY
    column.kind, column.out.size = BINNED_NUMBERS, len(binning.bins)
    return 0


cdef int allocate_lookup(column_job_t *column, int32_t size) except -1:
    column.lookup, column.lookup_size = <int32_t *>malloc((size + 1) * sizeof(int32_t)), size
    if not column.lookup:
        raise MemoryError
    return 0


cdef tuple build_integer_lookup(tuple states):
    """Return an integer `low`, and the code of each integer from it on, or None for too many."""
    for state in states:
        if not isinstance(state, int):
            return 0, None
    low, high = min(min(states, default=0), 0), max(max(states, default=0), 0)
    if low < MIN_LOOKUP_STATE or high > MAX_LOOKUP_STATE + 4 * len(states):
        return 0, None
    entries = np.empty(high - low + 1, np.int32)
    cdef int32_t[::1] lookup = entries
    cdef int32_t code
    lookup[:] = INVALID_ENTRY
    for code in range(len(states)):
        lookup[<Py_ssize_t>(states[code] - low)] = code
    return int(low), entries


cdef int get_number_type(cnp.ndarray array) noexcept:
    """Return the `type_t` of the items, or -1. The buffer protocol would take ten times as long."""
    cdef int item_type = cnp.PyArray_TYPE(array), size = cnp.PyArray_ITEMSIZE(array)
    cdef int log2_size = (size > 1) + (size > 2) + (size > 4)
    if cnp.PyArray_ISBYTESWAPPED(array):
        return -1
    if cnp.PyTypeNum_ISSIGNED(item_type):
        return INT8 + 2 * log2_size
    if cnp.PyTypeNum_ISUNSIGNED(item_type) or item_type == cnp.NPY_BOOL:
        return UINT8 + 2 * log2_size
    if item_type == cnp.NPY_FLOAT or item_type == cnp.NPY_DOUBLE:
        return FLOAT32 if size == 4 else FLOAT64
    return -1


cdef class Input:
    """Describes one column after another to the kernel."""

    cdef ColumnPlan plan
    cdef int64_t row_count
    cdef bint encodes_strings
    cdef object owner  # keeps the column's buffers alive
    cdef object levels  # of a column of indices in known labels, or None

    cdef bint bind_column(self, column_job_t *column, list layers, name) except -1:
        """Set the input of `column`. Return False if it is absent or has an unsupported type."""
        self.owner = self.levels = None
        cdef Py_ssize_t index
        cdef PyObject *layer
        for index in range(len(layers)):
            layer = get_list_item(layers, index)
            columns, origin = <object>get_tuple_item(layer, 0), <object>get_tuple_item(layer, 1)
            value = find_item(columns, name) if type(columns) is dict else columns.get(name)
            if value is None:
                continue
            if type(origin) is ArrowInput:
                return self.bind_arrow(column, origin, value)
            return self.bind_object(column, value, origin)
        return False

    cdef bint bind_object(self, column_job_t *column, value, int64_t start) except -1:
        if type(value) is ndarray:
            return self.bind_array(column, value, start)
        if type(value) is ArrowInput:
            return self.bind_arrow(column, value, -1)
        if type(value) is self.plan.codes_type:
            is_bound = self.bind_array(column, (<tuple>value)[0], start)
            self.levels = (<tuple>value)[1]
            return is_bound
        if hasattr(value, "_mask") and hasattr(value, "_data"):  # NumPy's and pandas' masked arrays
            return self.bind_masked(column, value._data, value._mask, start)
        if isinstance(value, ndarray):
            return self.bind_array(column, value, start)
        if getattr(getattr(value, "dtype", None), "storage", None) == "pyarrow":  # pandas
            value = value.__arrow_array__()
        if not hasattr(value, "null_count") or not hasattr(value, "type"):
            return False
        if start or len(value) != self.row_count:
            value = value.slice(start, self.row_count)
        return self.bind_arrow(column, ArrowInput(value), -1)

    cdef bint bind_arrow(self, column_job_t *column, ArrowInput arrow, int64_t child) except -1:
        if arrow.schema:
            set_arrow_input(column, &arrow.arrow, arrow.schema, child)
        self.owner = arrow
        if column.storage == BIT_STORAGE:
            self.levels = self.plan.boolean_levels
        return column.storage != OTHER_STORAGE

    cdef bint bind_masked(self, column_job_t *column, values, mask, int64_t start) except -1:
        cdef const uint8_t[::1] bits
        if values.dtype.kind not in "biuf" or not self.bind_array(column, values, start):
            return False
        if mask.ndim:
            mask = mask[start:start + self.row_count]
            bits = validity = np.invert(np.packbits(mask, bitorder="little"))
            column.validity, self.owner = validity_t(&bits[0], 0), (values, validity)
        return True

    cdef bint bind_array(self, column_job_t *column, value, int64_t start) except -1:
        if not cnp.PyArray_Check(value):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>value
        if array.ndim != 1 or not 0 <= start <= array.shape[0] - self.row_count:
            return False
        cdef int number_type = get_number_type(array)
        if number_type < 0:
            return self.encodes_strings and array.dtype.kind in "OSU" and self.bind_strings(
                column, array[start:start + self.row_count]
            )
        column.storage, column.type = NUMBER_STORAGE, <type_t>number_type
        column.stride = array.strides[0]
        column.data = cnp.PyArray_BYTES(array) + start * column.stride
        self.owner = array
        if cnp.PyArray_ISBOOL(array):
            self.levels = self.plan.boolean_levels
        return True

    cdef bint bind_strings(self, column_job_t *column, array) except -1:
        encode = encode_object_strings if array.dtype.kind == "O" else encode_padded_strings
        result = encode(array, np.empty(self.row_count, np.int8))
        if result is None or not self.bind_array(column, result[0], 0):
            return False
        self.levels = self.plan.create_levels(result[1], False)
        return True
