from .strings cimport StringDictionary


cdef class DeclaredStates:
    cdef readonly tuple states
    cdef readonly object levels
    cdef readonly bint counts_from_zero, has_only_strings, has_only_integers
    cdef object last_equal
    cdef StringDictionary dictionary

    cpdef bint has_labels(self, labels) except -1
    cdef StringDictionary get_string_dictionary(self)
