"""The counts of many groups of rows, and the objects that view their tables."""

from cpython.object cimport PyObject_GenericSetAttr
from libc.stdint cimport int32_t, int64_t, uint8_t

cimport numpy as cnp

from .array_views cimport create_view
from .columns cimport (
    CODE_OUT_OF_RANGE, INT8, INT32, Columns, check_status, column_t, status_t, wrap_code_columns,
)
from .named_tuples cimport Py_tp_new, PyType_GetSlot, new_slot_t

import numpy as np

from .cpu import ACTIVE_INDEX

cdef extern from "grouped.h" nogil:
    """
    static int isa;
    """
    int isa

    ctypedef struct joint_count_t:
        int64_t row_count
        const int32_t *groups
        int32_t group_count
        const column_t *codes
        const uint8_t *has_missing
        int32_t code_count, slot_count, family_count
        const int32_t *cells
        const int64_t *offsets
        const int64_t *cell_counts
        double *out

    status_t count_joint_kernel "DISPATCH(count_joint, isa)"(const joint_count_t *job)

cnp.import_array()
isa = ACTIVE_INDEX
cdef new_slot_t create_object = <new_slot_t>PyType_GetSlot(object, Py_tp_new)


def count_joint(
    const int32_t[::1] groups not None, int32_t group_count, codes, sizes, has_missing,
    const int32_t[:, ::1] cells not None, const int64_t[::1] offsets not None,
    double[::1] out not None,
):
    """Count the byte columns `codes` jointly in each group, and write some families to `out`.

    A column that `has_missing` has a first slot for the missing code. `cells` has, for each family,
    its cell for each combination of slots, or -1. Its table starts at its entry of `offsets`, with
    the group as the first axis. Return False, with nothing written, if a code or a group has no
    slot. There must be at least one row and one family.
    """
    cdef Columns columns = wrap_code_columns(codes, sizes, groups.shape[0])
    cdef int64_t slot_count = 1
    cdef int32_t index
    cdef bytes flags = bytes(map(bool, has_missing))
    cdef const uint8_t *shifts = flags
    if len(flags) != columns.count:
        raise ValueError("has_missing must have an entry for each column")
    for index in range(columns.count):
        if columns.items[index].type == INT32:
            raise TypeError("codes must be int8 or uint8")
        if shifts[index] and columns.items[index].type != INT8:
            raise TypeError("codes that have missing values must be int8")
        slot_count = min(slot_count * (<int64_t>columns.items[index].size + shifts[index]), 2**17)
    if not (0 < slot_count <= 2**16 and 0 < slot_count * group_count < 2**31):
        raise ValueError("the joint table is empty or too large")
    if cells.shape[1] != slot_count or cells.shape[0] != offsets.shape[0]:
        raise ValueError("cells must have a row for each offset and a column for each slot")
    cdef int64_t[::1] cell_counts = np.max(cells, axis=1).astype(np.int64) + 1
    for index in range(offsets.shape[0]):
        if not 0 <= offsets[index] <= out.shape[0] - cell_counts[index] * group_count:
            raise IndexError("a table does not fit in out")
    if np.min(cells) < -1 or np.max(cell_counts) > slot_count:
        raise IndexError("a cell is out of range")
    cdef joint_count_t job = joint_count_t(
        groups.shape[0], &groups[0], group_count, columns.items, shifts, columns.count, slot_count,
        cells.shape[0], &cells[0, 0], &offsets[0], &cell_counts[0], &out[0],
    )
    with nogil:
        status = count_joint_kernel(&job)
    if status == CODE_OUT_OF_RANGE:
        return False
    check_status(status)
    return True


cdef class StackedInstances:
    """A sequence of frozen dataclass instances, each of which is built when it is read.

    `columns` has a float64 array with `count` rows for each attribute that differs, and
    `constants` the other attributes.
    """

    cdef object cls
    cdef list columns
    cdef dict constants
    cdef Py_ssize_t count

    def __cinit__(self, cls, Py_ssize_t count, dict columns not None, dict constants not None):
        if not isinstance(cls, type) or cls.__new__ is not object.__new__:
            raise TypeError(f"expected a class without its own __new__, not {cls!r}")
        self.cls, self.count = cls, count
        self.columns = [(name, np.ascontiguousarray(x, np.float64)) for name, x in columns.items()]
        for name, values in self.columns:
            if len(values) != count:
                raise ValueError(f"expected {count} rows of {name}, not {len(values)}")
        self.constants = constants | dict.fromkeys(columns)

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t index):
        cdef cnp.ndarray values
        cdef const double *row
        if not 0 <= index < self.count:
            raise IndexError("index is out of range")
        cdef dict attributes = self.constants.copy()
        for name, values in self.columns:
            row = <double *>cnp.PyArray_GETPTR1(values, index)
            attributes[name] = create_view(
                values, row, cnp.PyArray_NDIM(values) - 1,
                <Py_ssize_t *>cnp.PyArray_DIMS(values) + 1,
            )
        instance = create_object(self.cls, (), NULL)
        PyObject_GenericSetAttr(instance, "__dict__", attributes)
        return instance
