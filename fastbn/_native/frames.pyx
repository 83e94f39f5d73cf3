"""The loops over all the columns of a dict or a pandas DataFrame."""

from cpython.object cimport PyObject
from libc.math cimport isnan
from libc.stdint cimport int32_t
from libc.string cimport memchr

cimport numpy as cnp

from .borrowed cimport find_item, get_integer, get_length, get_list_item, get_tuple_item
from .named_tuples cimport create_declared_levels, create_named_tuple

import weakref

cnp.import_array()


def find_other_columns(dict columns not None, type codes_type):
    """Return the names of the columns that are neither `codes_type` nor plain 1-D arrays."""
    return [
        name
        for name, column in columns.items()
        if type(column) is not codes_type
        and not (cnp.PyArray_CheckExact(column) and cnp.PyArray_NDIM(<cnp.ndarray>column) == 1)
    ]


def collect_lengths(dict columns not None, type codes_type):
    """Return the name of one column of each length, by length."""
    cdef dict names = {}
    cdef Py_ssize_t length, previous_length = -1
    cdef PyObject *values
    for name, column in columns.items():
        values = <PyObject *>column
        length = get_length(get_tuple_item(values, 0) if type(column) is codes_type else values)
        if length != previous_length:
            names[length], previous_length = name, length
    return names


def are_columns_complete(dict columns not None):
    """Return whether all `columns` are contiguous codes or floats, without -1 or NaN."""
    for column in columns.values():
        if not cnp.PyArray_Check(column) or not is_complete(<cnp.ndarray>column):
            return False
    return True


cdef bint is_complete(cnp.ndarray array) noexcept:
    cdef const void *data = cnp.PyArray_DATA(array)
    cdef Py_ssize_t row, row_count = cnp.PyArray_SIZE(array)
    cdef int item_type = cnp.PyArray_TYPE(array)
    cdef bint has_missing = False
    if not cnp.PyArray_ISCARRAY_RO(array):
        return False
    if item_type == cnp.NPY_INT8 or item_type == cnp.NPY_UINT8:
        return memchr(data, 0xff, row_count) == NULL
    if item_type == cnp.NPY_INT32:
        for row in range(row_count):
            has_missing |= (<const int32_t *>data)[row] == -1
    elif item_type == cnp.NPY_FLOAT32:
        for row in range(row_count):
            has_missing |= isnan((<const float *>data)[row]) != 0
    elif item_type == cnp.NPY_FLOAT64:
        for row in range(row_count):
            has_missing |= isnan((<const double *>data)[row]) != 0
    else:
        return False
    return not has_missing


cdef class CacheEntry:
    """The callback of a weak reference, which removes its entry when the categories are freed."""

    cdef dict entries
    cdef object key, levels, reference

    def __call__(self, _reference):
        self.entries.pop(self.key, None)
        self.reference = None


cdef class CategoryCache:
    """The levels of pandas categories, which are immutable, and which a frame's subsets share."""

    cdef dict entries
    cdef object levels_type, codes_type

    def __cinit__(self, levels_type, codes_type):
        if not (issubclass(levels_type, tuple) and issubclass(codes_type, tuple)):
            raise TypeError("levels_type and codes_type must be named tuples")
        self.entries, self.levels_type, self.codes_type = {}, levels_type, codes_type

    def __len__(self):
        return len(self.entries)

    cpdef get_levels(self, categories):
        """Return the stored levels, or those of plain strings and integers, or else None."""
        entry = find_item(self.entries, <size_t><PyObject *>categories)
        if entry is not None:
            return (<CacheEntry>entry).levels
        labels = read_plain_labels(categories)
        if labels is None:
            return None
        levels = create_declared_levels(self.levels_type, labels)
        self.store_levels(categories, levels)
        return levels

    cpdef store_levels(self, categories, levels):
        cdef CacheEntry entry = CacheEntry.__new__(CacheEntry)
        entry.entries, entry.levels = self.entries, levels
        entry.key = <size_t><PyObject *>categories
        entry.reference = weakref.ref(categories, entry)
        self.entries[entry.key] = entry


cdef tuple read_plain_labels(categories):
    """Return the labels of a pandas Index, if they need no conversion. `tolist` is much slower."""
    values = getattr(categories, "_data", None)
    if cnp.PyArray_CheckExact(values) and values.dtype.kind in "iuO":
        labels = tuple(values.tolist())
    elif type(values).__name__ == "ArrowStringArray" and hasattr(values, "_pa_array"):
        labels = tuple(values._pa_array.to_pylist())
    else:
        return None
    for label in labels:
        if type(label) is not str and type(label) is not int:
            return None
    return labels if len(set(labels)) == len(labels) else None


def read_pandas_blocks(
    manager, dict indices not None, categorical_type, CategoryCache cache not None
):
    """Return the columns at `indices` of a frame's block `manager`, without a copy.

    A Categorical becomes codes if `cache` has its levels.
    """
    cdef list blocks = list(manager.blocks)
    cdef list block_indices = manager.blknos.tolist(), positions = manager.blklocs.tolist()
    cdef dict columns = {}
    cdef Py_ssize_t index
    for name, index in indices.items():
        array = (<object>get_list_item(blocks, get_integer(block_indices, index))).values
        if type(array) is categorical_type:
            levels = cache.get_levels(array._dtype._categories)
            if levels is not None:
                array = create_named_tuple(cache.codes_type, (array._ndarray, levels))
        elif array.ndim > 1:
            array = array[positions[index]]
        columns[name] = array
    return columns
