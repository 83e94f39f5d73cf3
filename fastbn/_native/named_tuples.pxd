"""Instances of named tuples, without a call of their Python constructor."""

from cpython.object cimport PyObject

cdef extern from "Python.h":
    enum: Py_tp_new
    void *PyType_GetSlot(type cls, int slot)

ctypedef object (*new_slot_t)(cls, arguments, PyObject *keywords)


cdef inline object create_named_tuple(cls, tuple fields):
    """`cls` must be a subclass of tuple. Its slot takes half the time of `tuple.__new__`."""
    return (<new_slot_t>PyType_GetSlot(tuple, Py_tp_new))(cls, (fields,), NULL)


cdef inline object create_declared_levels(levels_type, tuple states):
    """Return `levels_type.from_declared(states)`."""
    defaults = tuple(levels_type._field_defaults.values())[1:]
    return create_named_tuple(levels_type, (states, frozenset((states,))) + defaults)
