from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef extern from "patterns.h" nogil:
    ctypedef struct patterns_t:
        uint32_t *words
        uint64_t *slots
        int64_t word_count, count, slot_count
        int32_t cell_bits

    int64_t get_pattern_length(const uint32_t *entry)
    bint merge_pattern_sets(patterns_t *destination, const patterns_t *other)
    bint sort_patterns(patterns_t *patterns)


cdef class MissingnessPatterns:
    cdef patterns_t patterns
    cdef bytes shape
    cdef list partition_offsets
    cdef bint is_busy

    cdef int acquire_lock(self) except -1
