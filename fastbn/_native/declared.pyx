"""What the native encoder reads of a `Domain`, without a Python call or an attribute lookup."""

from .named_tuples cimport create_declared_levels
from .strings cimport StringDictionary


cdef class DeclaredStates:
    """A subclass sets `levels_type` to the named tuple `Levels`."""

    def __cinit__(self, tuple states not None):
        cdef Py_ssize_t code
        self.states = self.last_equal = states
        self.levels = create_declared_levels(self.levels_type, states)
        self.counts_from_zero = True
        self.has_only_strings = self.has_only_integers = len(states) > 0
        for code in range(len(states)):
            state = states[code]
            self.has_only_strings &= type(state) is str
            self.has_only_integers &= type(state) is int
            self.counts_from_zero = self.counts_from_zero and state == code

    @classmethod
    def __class_getitem__(cls, _type_arguments):
        return cls

    def __reduce__(self):
        return type(self), (self.states,)

    @property
    def string_dictionary(self):
        """The lookup table of the string encoder, if all the states are strings."""
        return self.get_string_dictionary()

    cpdef bint has_labels(self, labels) except -1:
        """Return whether `labels` equals the states. The last match is cached by identity."""
        if labels is not self.states and labels is not self.last_equal:
            if labels != self.states:
                return False
            self.last_equal = labels
        return True

    cdef StringDictionary get_string_dictionary(self):
        cdef StringDictionary dictionary
        if self.dictionary is None and self.has_only_strings:
            dictionary = StringDictionary(self.states)
            if self.dictionary is None:  # Another thread may be reading the one that it set.
                self.dictionary = dictionary
        return self.dictionary
