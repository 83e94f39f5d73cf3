"""Borrowed items. Under the limited API, each change of a reference count is a function call."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

cdef extern from "Python.h":
    PyObject *get_list_item "PyList_GetItem"(list items, Py_ssize_t index) except NULL
    PyObject *get_tuple_item "PyTuple_GetItem"(PyObject *items, Py_ssize_t index) except NULL
    Py_ssize_t get_length "PyObject_Size"(PyObject *items) except -1
    int64_t to_integer "PyLong_AsLongLong"(PyObject *number) except? -1
    PyObject *PyDict_GetItemWithError(items, key) except? NULL


cdef inline int64_t get_integer(list items, Py_ssize_t index) except? -1:
    return to_integer(get_list_item(items, index))


cdef inline object find_item(items, key):
    """Return `items.get(key)` of an exact dict, without a method call."""
    cdef PyObject *value = PyDict_GetItemWithError(items, key)
    return <object>value if value else None
