"""Works on the `Levels` of many columns in one call."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from .borrowed cimport get_length, get_list_item, get_tuple_item
from .float_buffers cimport count_rows, floats_t, get_floats

cdef enum:
    MAX_COMPARED_LABELS = 128  # Comparing more is slower than what a match would save.

cdef enum:
    LABELS, ORDERS, UNTYPED  # the first fields of `Levels`


cdef inline list to_list(items):
    return items if type(items) is list else list(items)


def count_labels(levels):
    """Return the number of labels of each of `levels`."""
    cdef list columns = to_list(levels)
    cdef Py_ssize_t index
    return [
        get_length(get_tuple_item(get_list_item(columns, index), LABELS))
        for index in range(len(columns))
    ]


def have_states(levels, list states not None):
    """Return whether the labels of each of `levels` can be replaced by that tuple of `states`."""
    cdef list columns = to_list(levels)
    cdef Py_ssize_t index
    cdef PyObject *labels
    for index in range(len(columns)):
        labels = get_tuple_item(get_list_item(columns, index), LABELS)
        if labels != get_list_item(states, index):
            if not are_interchangeable(<object>labels, states[index]):
                return False
    return True


cdef bint are_interchangeable(labels, tuple states) except -1:
    """Equal labels of other types may still differ, as 0 and False, or two time zones, do."""
    if type(labels) is not tuple or len(states) > MAX_COMPARED_LABELS or labels != states:
        return False
    for label in <tuple>labels + states:
        if type(label) is not str and type(label) is not int:
            return False
    return True


cdef tuple sort_labels(tuple labels, const double *weights):
    """Return the states and each label's index in them, unless the labels need conversion."""
    cdef Py_ssize_t code
    label_type = type(labels[0])
    for label in labels:
        if type(label) is not label_type:
            return None
    cdef list seen = [labels[code] for code in range(len(labels)) if weights[code] > 0]
    if label_type is int or label_type is str:
        seen.sort()
    elif label_type is bool and seen:
        seen = [False, True]
    else:
        return None
    cdef tuple states = tuple(seen)
    if states == labels:
        return labels, None
    cdef dict positions = {label: code for code, label in enumerate(seen)}
    return states, [positions.get(label, -1) for label in labels]


cdef inline bint is_only_order(labels, orders) except -1:
    """A test of membership would hash all the labels."""
    order = next(iter(orders))
    return order is labels or order == labels


def resolve_simple_levels(
    levels, cells, list offsets not None, Py_ssize_t first_table, shared, Py_ssize_t max_labels
):
    """Resolve the columns whose labels are declared, or are few, of one type and not parsed.

    The weights of column i's labels start at cells[offsets[first_table + i]]. Return every column's
    levels; by column, the index in the states of each label, where any differs from its code; and
    the columns, other than `shared`, that are left to `data.levels.resolve_shared_states`.
    """
    cdef floats_t weights = get_floats(cells)
    cdef list resolved = list(levels), unresolved = []
    cdef dict label_indices = {}
    cdef Py_ssize_t column
    cdef PyObject *fields
    cdef int64_t start
    cdef tuple result
    cdef bint has_shared = shared
    for column in range(len(resolved)):
        if has_shared and column in shared:
            continue
        fields = get_list_item(resolved, column)
        labels = <object>get_tuple_item(fields, LABELS)
        orders = <object>get_tuple_item(fields, ORDERS)
        result = None
        if type(labels) is tuple:
            order_count = len(orders)
            if order_count == 1 and is_only_order(labels, orders):
                continue
            is_untyped = <object>get_tuple_item(fields, UNTYPED)
            if not (order_count or is_untyped) and 0 < len(labels) <= max_labels:
                start = offsets[first_table + column]
                count_rows(weights, start, start + len(labels), 1)
                result = sort_labels(labels, weights.data + start)
        if result is None:
            unresolved.append(column)
            continue
        states, indices = result
        if indices is not None:
            label_indices[column] = indices
            column_levels = resolved[column]
            resolved[column] = tuple.__new__(type(column_levels), (states,) + column_levels[1:])
    return resolved, label_indices, unresolved
