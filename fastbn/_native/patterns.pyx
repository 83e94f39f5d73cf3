"""The distinct groups of missing cells that a `Solver` collects from rows."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free


cdef class MissingnessPatterns:
    """Mergeable until partitioned. Any number of threads can then solve the partitions."""

    def __dealloc__(self):
        free(self.patterns.words)
        free(self.patterns.slots)

    def __len__(self):
        return self.patterns.count

    @property
    def nbytes(self):
        return 4 * self.patterns.word_count + 8 * self.patterns.slot_count

    def merge_patterns(self, MissingnessPatterns other not None):
        if self.shape != other.shape:
            raise ValueError("the patterns belong to different models")
        self.acquire_lock()
        try:
            other.acquire_lock()
            with nogil:
                succeeded = merge_pattern_sets(&self.patterns, &other.patterns)
            other.is_busy = False
        finally:
            self.is_busy = False
        if not succeeded:
            raise MemoryError

    def sort_and_partition(self, int64_t min_partition_bytes, int64_t max_partitions):
        """Return the number of partitions, which is at least 1. Their sizes are about equal."""
        cdef int64_t offset = 0, partition_start = 0
        cdef int64_t partition_words = max(
            min_partition_bytes // 4, self.patterns.word_count // max_partitions + 1
        )
        self.acquire_lock()
        with nogil:
            succeeded = sort_patterns(&self.patterns)
        if not succeeded:
            raise MemoryError
        partition_offsets = [0]
        while offset < self.patterns.word_count:
            if offset - partition_start >= partition_words:
                partition_start = offset
                partition_offsets.append(partition_start)
            offset += get_pattern_length(self.patterns.words + offset)
        self.partition_offsets = [*partition_offsets, offset]
        return len(partition_offsets)

    cdef int acquire_lock(self) except -1:
        if self.is_busy:
            raise RuntimeError("the patterns are already partitioned, or in use by another thread")
        self.is_busy = True
        return 0
