"""Builds the Python objects of many nodes in one call, from one list for each field."""

from cpython.object cimport PyObject

from .borrowed cimport get_list_item
from .named_tuples cimport Py_tp_new, PyType_GetSlot, create_named_tuple, new_slot_t

cdef extern from "Python.h":
    int set_attribute "PyObject_GenericSetAttr"(PyObject *owner, name, PyObject *value) except -1


def create_instances(cls, Py_ssize_t count, dict columns not None, dict constants not None):
    """Return `count` instances of a frozen dataclass, without calling `__init__`.

    `columns` has a list of `count` values for each attribute, and `constants` one for all.
    """
    cdef Py_ssize_t index
    cdef list values
    if not isinstance(cls, type) or cls.__new__ is not object.__new__:
        raise TypeError(f"expected a class without its own __new__, not {cls!r}")
    cdef new_slot_t create_object = <new_slot_t>PyType_GetSlot(object, Py_tp_new)
    cdef list instances = [create_object(cls, (), NULL) for _ in range(count)]
    for name, values in columns.items():
        if len(values) != count:
            raise ValueError(f"expected {count} values of {name}, not {len(values)}")
        for index in range(count):
            set_attribute(get_list_item(instances, index), name, get_list_item(values, index))
    for name, value in constants.items():
        for index in range(count):
            set_attribute(get_list_item(instances, index), name, <PyObject *>value)
    return instances


def create_named_tuples(cls, *columns):
    """Return an instance of the named tuple `cls` for each row of `columns`, one for each field."""
    if not issubclass(cls, tuple):
        raise TypeError(f"expected a named tuple, not {cls!r}")
    return [create_named_tuple(cls, fields) for fields in zip(*columns)]


def gather_items(list items not None, list index_tuples not None):
    """Return, for each tuple of indices, the tuple of those `items`."""
    cdef tuple indices
    cdef Py_ssize_t index
    return [tuple([items[index] for index in indices]) for indices in index_tuples]


def look_up_names(dict indices not None, name_tuples):
    """Return, for each tuple of names, the tuple of the `indices` of those that have one."""
    cdef tuple names
    if not indices:
        return [()] * len(name_tuples)
    return [tuple([indices[name] for name in names if name in indices]) for names in name_tuples]
